"""The routes under /v1. Each calls one method of `Memory`."""
