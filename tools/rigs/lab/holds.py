"""Keeps an operation in flight, through the files that `wait_while_held` in `files/driver.py` checks."""

from __future__ import annotations

from .system.machine import Machine
from .system.shell import LabError

# `migration` is the source's disk copy, in a cold migration or a resize.
OPERATIONS = ("live_migration", "migration", "snapshot", "attach_volume")
STATE = "/var/lib/nova"


class Hold:
    def __init__(self, machine: Machine, operation: str):
        if operation not in OPERATIONS:
            raise LabError(f"the driver cannot hold {operation!r}, only {', '.join(OPERATIONS)}")
        self._machine, self._operation = machine, operation
        self._file = machine.path(f"{STATE}/hold-{operation}")

    def place(self) -> None:
        self._file.touch()

    def lift(self) -> None:
        self._file.unlink(missing_ok=True)

    def has_caught(self) -> bool:
        """Return whether a running nova-compute is blocked by this hold.

        A killed nova-compute leaves its marker files behind, so each file's name ends with the process ID.
        """
        marks = self._machine.path(STATE).glob(f"held-{self._operation}-*")
        processes = (mark.name.rpartition("-")[2] for mark in marks)
        return any(self._machine.path(f"/proc/{pid}").exists() for pid in processes)
