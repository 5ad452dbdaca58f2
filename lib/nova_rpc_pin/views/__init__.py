"""Every status line, table and result that an operator reads. The words for a fault are in `findings.py`."""
