"""The web page in real Chromium, against a real server with the toy models."""
