"""All code that talks to Juju from a hook. `rpc_pin.py` receives the events, and `reconciler.py` does each hook's work."""
