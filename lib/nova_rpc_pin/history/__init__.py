"""The record of what the leader has decided, and why. No decision depends on this record."""
