"""The pin on one machine: what is on disk, and what each running service has loaded."""
