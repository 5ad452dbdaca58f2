"""The operating system as we see it. Only `host.py` touches it, and nothing here knows of rolls."""
