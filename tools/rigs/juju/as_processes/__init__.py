"""Runs each hook as a real process, with hook tools that call back into the model."""
