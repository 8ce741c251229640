"""The answerer that a chat model drives, with tools."""
