"""From hits to evidence that a model can read."""
