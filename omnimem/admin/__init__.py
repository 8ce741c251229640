"""Check, export, re-embed and count a store, and check the machine."""
