"""One fake Ubuntu machine: its disk, apt, systemd and processes."""
