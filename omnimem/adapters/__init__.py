"""Other programs' interfaces, as thin callers of `Memory`."""
