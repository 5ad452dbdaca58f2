"""One machine's turn in a roll: drain, stop, start, and check. Begin with `turns.py`."""
