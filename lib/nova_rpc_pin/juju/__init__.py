"""The code that talks to Juju in a hook. `rpc_pin.py` receives the events, and `reconciler.py` does the work."""
