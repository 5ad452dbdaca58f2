"""From the lines of a log to what went wrong between two releases, and what to do about it."""
