"""Guests and their locks, and the outcome of an operation that is requested while the guest's host is down.

The outcomes are those that `K=fence` sees on real Nova. `ask` answers as `fence_guests.py` does.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rigs.cloud import OperationFailed

from ..world import Effect, World
from .operations import Operations

if TYPE_CHECKING:
    from ..ubuntu.machine import Machine
    from .databases import Databases

PROJECT = "tenant-1"
_PAST_A_LOCK = ("createImage",)
# These are the outcomes of operations requested while the host is down. Any other operation waits for the host, and
# then succeeds.
_IN_A_WINDOW = {
    "resize": "error",
    "rebuild": "error",
    "createImage": "failed",
    "snapshot": "failed",
    "migration": "failed",
    "pause": "failed",
    "delete": "deleted",
}


@dataclass(eq=False)
class Guest:
    name: str
    host: str
    locked_by: str | None = None  # One of `owner`, `fence` and None.
    fenced_on: str = ""
    lapses: float = 0
    # The time, action and outcome of each operation that went wrong.
    harms: list[tuple[float, str, str]] = field(default_factory=list)
    memory: int = 2048
    status: str = "ACTIVE"
    specs: dict[str, str] = field(default_factory=dict)


class Guests:
    """All the guests. Each compute starts with two, and the second is locked by its owner."""

    def __init__(self, world: World, operations: Operations, databases: Databases) -> None:
        self._world, self._operations, self._databases = world, operations, databases
        self.all: list[Guest] = []
        self._by_host: dict[str, list[Guest]] = {}
        world.observers.append(self._on_effect)

    def on(self, host: str) -> list[Guest]:
        if host not in self._by_host:
            self._by_host[host] = [Guest(f"{host}-a", host), Guest(f"{host}-b", host, "owner")]
            self.all += self._by_host[host]
        return list(self._by_host[host])

    def add(self, guest: Guest) -> Guest:
        self._by_host[guest.host] = [*self.on(guest.host), guest]
        self.all.append(guest)
        return guest

    def remove(self, guest: Guest) -> None:
        self._by_host[guest.host].remove(guest)
        self.all.remove(guest)

    def move(self, guest: Guest, host: str) -> None:
        self.remove(guest)
        guest.host = host
        self.add(guest)

    def fenced(self) -> list[Guest]:
        return [guest for guest in self.all if guest.locked_by == "fence"]

    def request(self, guest: Guest, action: str) -> None:
        """Request an action as the guest's owner. A lock refuses every action but a snapshot."""
        if guest.locked_by and action not in _PAST_A_LOCK:
            raise OperationFailed(f"409: Instance {guest.name} is locked")
        self.request_as_admin(guest, action)

    def request_as_admin(self, guest: Guest, action: str) -> None:
        if not self._world.machines[guest.host].serving("nova-compute") and action in _IN_A_WINDOW:
            guest.harms.append((self._world.now, action, _IN_A_WINDOW[action]))

    def _on_effect(self, effect: Effect) -> None:
        if (effect.kind, effect.subject) == ("stop", "nova-compute"):
            for operation in self._operations.last_ruined:
                harm = (effect.time, operation.kind, _IN_A_WINDOW.get(operation.kind, "failed"))
                self.add(Guest(operation.guest, effect.machine.hostname, harms=[harm]))

    def ask(self, machine: Machine, question: str, arguments: list[str]) -> dict[str, Any]:
        if question == "sweep":
            return self._sweep(machine, *arguments)
        if not self._databases.answers(machine):
            self._databases.unanswered.add(machine)
            return {"fault": "no answer in 150 s"}
        return {"lock": self._lock, "renew": self._renew, "unlock": self._unlock}[question](
            machine, *arguments
        )

    def _lock(self, machine: Machine, host: str, _: str, __: str, lease: str, if_busy: str) -> dict[str, Any]:
        locked = [guest for guest in self.on(host) if not guest.locked_by]
        for guest in locked:
            guest.locked_by, guest.fenced_on, guest.lapses = "fence", host, self._world.now + int(lease)
        machine.effect("lock", host)
        under_way = self._operations.on(host)
        answer: dict[str, Any] = {"busy": str(under_way[0])} if under_way else {}
        if under_way and if_busy != "stay":
            self._lift(machine, locked)
            return answer
        lines = [f"{guest.name}{' locked' * (guest in locked)}" for guest in self.on(host)]
        return {**answer, "locked": len(locked), "guests": lines + [f"{op.guest} busy" for op in under_way]}

    def _renew(self, _: Machine, host: str, lease: str) -> dict[str, Any]:
        for guest in self.fenced():
            if guest.host == host:
                guest.lapses = self._world.now + int(lease)
        return {}

    def _unlock(self, machine: Machine, host: str, since: str, *lines: str) -> dict[str, Any]:
        before = {line.split()[0]: line.split()[1:] for line in lines}
        found = [guest for guest in self.all if guest.host == host or guest.name in before]
        harmed = [
            {
                "guest": guest.name,
                "project": PROJECT,
                "action": action,
                "outcome": outcome,
                "was_busy": "busy" in before.get(guest.name, ()),
            }
            for guest in found
            for at, action, outcome in guest.harms[-1:]
            if at >= int(since)
        ]
        return {"unlocked": self._lift(machine, found), "harmed": harmed}

    def _sweep(self, machine: Machine, which: str) -> dict[str, Any]:
        if not self._databases.api.reachable:
            return {"fault": "DBConnectionError"}
        cells = [cell for cell in self._databases.cells.values() if cell.reachable]
        rows = {row.host: row for cell in cells for row in cell.rows.values() if row.binary == "nova-compute"}
        due = [
            guest
            for guest in self.fenced()
            if guest.host in rows
            and (
                which == "all"
                or guest.lapses < self._world.now
                or guest.host != guest.fenced_on
                or rows[guest.host].forced_down
            )
        ]
        return {"unlocked": self._lift(machine, due), "unfinished": len(cells) < len(self._databases.cells)}

    def _lift(self, machine: Machine, guests: list[Guest]) -> int:
        ours = [guest for guest in guests if guest.locked_by == "fence"]
        for guest in ours:
            guest.locked_by = None
        for host in sorted({guest.fenced_on for guest in ours}):
            machine.effect("unlock", host)
        return len(ours)
