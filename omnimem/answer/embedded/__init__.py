"""The answerer that needs no chat model: two small models read and look, and code does the arithmetic."""
