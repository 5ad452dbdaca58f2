"""The edge to Juju. `rpc_pin.py` takes the events, and `reconciler.py` does each hook's work."""
