"""Access to the operating system. Only `host.py` touches it directly, and nothing here knows about rolls."""
