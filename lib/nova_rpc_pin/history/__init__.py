"""What the leader has decided, and why. No decision depends on it."""
