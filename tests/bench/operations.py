"""Operations on real Nova, sent steadily while its controllers and computes unpin."""

from __future__ import annotations

import functools
import threading
import time
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Callable

from rigs.cloud import Layout, OperationFailed
from rigs.lab.cloud import LabCloud
from rigs.operator import Operator

LAYOUT = Layout(controllers=2, computes=3)
AT_LEAST = 100
SECONDS_BETWEEN_GUESTS = 2.0
# Beyond this many, more guests would only measure how the lab's own host is overloaded.
GUESTS_AT_ONCE = 8


@dataclass(frozen=True)
class Operation:
    name: str
    sent: float  # Seconds after `unpin-rpc`.
    seconds: float
    fault: str


class Traffic:
    """Guests that are each booted, stopped, started and deleted, wherever the scheduler puts them."""

    def __init__(self, cloud: LabCloud) -> None:
        self.operations: list[Operation] = []
        self._nova = cloud.nova
        self._began, self._over = time.monotonic(), threading.Event()
        self._guests: list[threading.Thread] = []
        self._arrivals = threading.Thread(target=self._arrive, daemon=True)

    def __enter__(self) -> Traffic:
        self._arrivals.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._arrivals.join()
        for guest in self._guests:
            guest.join()

    def now(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def _arrive(self) -> None:
        while not self._over.is_set():
            if sum(guest.is_alive() for guest in self._guests) < GUESTS_AT_ONCE:
                self._guests.append(threading.Thread(target=self.guest, daemon=True))
                self._guests[-1].start()
            self._over.wait(SECONDS_BETWEEN_GUESTS)

    def guest(self, compute: str | None = None) -> None:
        try:
            server = self._send("boot", functools.partial(self._nova.boot, compute))
            for operation in (self._nova.stop, self._nova.start, self._nova.delete):
                self._send(operation.__name__, functools.partial(operation, server))
        except OperationFailed:
            return  # It is on record, and whatever followed would fail for the same cause.

    def _send(self, name: str, operation: Callable[[], Any]) -> Any:
        sent, fault = self.now(), ""
        try:
            return operation()
        except Exception as error:
            fault = " ".join(str(error).split()) or repr(error)
            raise
        finally:
            self.operations.append(Operation(name, sent, round(self.now() - sent, 1), fault))


def measure(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    """Upgrade a cloud that has our charm, and unpin it under load."""
    operator, target = Operator(cloud), cloud.layout.target
    computes = operator.units("nova-compute")
    units = [*operator.units("nova-cloud-controller"), *computes]
    say(f"Upgrading {len(units)} units to {target}")
    operator.run("pin-rpc")
    operator.upgrade(*units)
    before = operator.runs(*units)
    for compute in computes:  # Nova loads much of its code at the first request.
        cloud.nova.delete(cloud.nova.boot(compute))

    say("Unpinning, with boots, stops, starts and deletes under way")
    with Traffic(cloud) as traffic:
        operator.run("unpin-rpc")
        seconds = traffic.now()

    status, after = operator.status(), operator.runs(*units)
    assert status == f"active: {target} on {len(units)} units, not pinned", status
    spared = [service for service, run in before.items() if after[service] == run]
    assert not spared, f"the roll did not restart {spared}, so it proves nothing of them"
    for compute in computes:  # The roll must leave each of them open to new guests.
        traffic.guest(compute)
    during = [operation for operation in traffic.operations if operation.sent <= seconds]
    return {
        "roll_seconds": seconds,
        "services_restarted": len(before),
        "sent": len(traffic.operations),
        "sent_during_roll": len(during),
        "by_kind": Counter(operation.name for operation in during),
        "slowest_seconds": max(operation.seconds for operation in traffic.operations),
        "lost": [asdict(operation) for operation in traffic.operations if operation.fault],
    }
