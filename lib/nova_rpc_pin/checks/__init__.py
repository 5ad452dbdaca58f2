"""Checks of the cloud's current state and of a planned upgrade. Each check returns findings, and changes nothing."""
