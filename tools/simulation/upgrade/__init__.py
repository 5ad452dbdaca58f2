"""The stories in which `nova-rpc-pin upgrade` takes the cloud through its upgrade.

`run.py` tells them, `mishaps.py` adds the faults that only the command can meet, `promises.py` checks what it does to
the machines and what it says of that, and `reader.py` is the operator, who does only what its output says.
"""
