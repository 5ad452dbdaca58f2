"""Metrics and alerts, for COS and for Nagios. None of this is loaded unless one of them is related.

At the end of a hook `monitors.py` takes a reading (`reading.py`), and `cos.py` and `nagios.py` each write it to a file.
A short program (`programs/`) serves that file on request. Nothing else runs between hooks, so each file says when it
was written, and its reader works out the ages.

Only the leader that decides for the cloud knows the whole cloud's state. If no monitor watches that leader, the silence
must not look like health. So it tells the other units which monitors watch it (`watched.py`), and they raise an alert
if none does.
"""
