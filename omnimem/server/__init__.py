"""The HTTP server: thin routes over `Memory`, and what guards them."""
