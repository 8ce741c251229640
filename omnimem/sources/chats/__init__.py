"""Chat exports, read as messages. docs/imports.md describes them."""
