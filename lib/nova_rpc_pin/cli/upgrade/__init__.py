"""`nova-rpc-pin upgrade`: run a plan's own steps through `juju`. `driver.py` is the loop."""
