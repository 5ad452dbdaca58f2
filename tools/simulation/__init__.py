"""Injects random faults, and checks the promises of `nova_rpc_pin/protocol/__init__.py` against the true state.

`pin_promises.py` checks promises 1, 2 and 7, and `restart_promises.py` checks 3, 4, 5 and 11, on every side effect.
`run.py` checks 6, `dangers.py` checks 8, and `advice.py` checks 9. `upgrade/` checks the command, including promise 10.
"""


class Broken(AssertionError):
    def __init__(self, promise: int, what: str) -> None:
        super().__init__(f"promise {promise} is broken: {what}")
        self.promise = promise
