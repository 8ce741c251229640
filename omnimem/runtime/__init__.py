"""The config, plug-ins, the configured models and the decoding processes."""
