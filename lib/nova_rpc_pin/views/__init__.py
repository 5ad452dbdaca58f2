"""Every status line, table and action result that an operator reads. The messages for faults are in `findings.py`."""
