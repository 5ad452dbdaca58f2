"""`make simulate STORY=killed`: `nova-rpc-pin upgrade`, killed at random moments and run again."""
