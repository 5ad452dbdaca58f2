"""Facts about Nova and Ironic: their releases, their versions, and what a pin disables.

To add an OpenStack release, add one row to `table.py`, and record its changes in `changes.py` and `interfaces.py`.
"""
