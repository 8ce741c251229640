"""Check a store, and carry a namespace out of one and into another."""
