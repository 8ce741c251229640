"""All that runs in the sandboxed process. Our side trusts nothing that it says."""
