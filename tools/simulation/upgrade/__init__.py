"""The simulations in which `nova-rpc-pin upgrade` upgrades the cloud.

`run.py` plays them, and `mishaps.py` adds the faults that only the command can meet. `promises.py` checks what the
command does to the machines and what it reports. `reader.py` is an operator who does only what the output says.
"""
