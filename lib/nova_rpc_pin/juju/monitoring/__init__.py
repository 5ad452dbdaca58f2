"""Metrics and alerts, for COS and for Nagios. None of this is loaded unless one of them is related.

At the end of a hook `monitors.py` takes a reading (`reading.py`), and `cos.py` and `nagios.py` write it to a file
each. A short program (`programs/`) hands that file on when it is asked. Nothing else runs between hooks, so each file
says when it was written, and its reader works out the ages.

Only the leader that decides knows the whole cloud. Its silence must not look like health, so it tells the other
units who watches it (`watched.py`), and they raise the alarm if nobody does.
"""
