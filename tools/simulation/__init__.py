"""Random faults, against the promises of `nova_rpc_pin/protocol/__init__.py`, judged by the machines' true state.

`pin_promises.py` checks 1, 2 and 7, and `restart_promises.py` 3, 4 and 5, on every side effect. `run.py` checks 6,
`dangers.py` 8, and `advice.py` 9.
"""


class Broken(AssertionError):
    def __init__(self, promise: int, what: str) -> None:
        super().__init__(f"promise {promise} is broken: {what}")
        self.promise = promise
