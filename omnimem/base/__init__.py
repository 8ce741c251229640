"""Types, errors, times, limits and what a store must offer. It imports no other layer."""
