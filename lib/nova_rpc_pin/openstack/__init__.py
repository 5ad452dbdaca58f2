"""What is true of Nova and Ironic: their releases, their versions, and what a pin disables.

A new OpenStack release is one row of `table.py`, and what it changes in `changes.py` and `interfaces.py`.
"""
