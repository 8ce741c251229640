"""EndpointChat against a scripted server."""
