"""A memory as the tools of the Model Context Protocol."""
