"""Run a memory program, which a model may have written, in a sandbox. docs/evolution.md has its interface."""
