"""Operations on real Nova, sent steadily while it unpins, and then while its controllers restart in turn."""

from __future__ import annotations

import copy
import functools
import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

from rigs.cloud import Layout, OperationFailed, Settings
from rigs.lab import settings
from rigs.lab.cloud import LabCloud
from rigs.lab.system.shell import wait_for
from rigs.operator import Operator

LAYOUT = Layout(controllers=2, computes=3, settings=Settings.STOCK)
OPERATIONS, RESTARTS = 1500, 20  # The least of each that makes a run count.
LOGS = Path(__file__).parents[2] / "build/bench-logs"
TOPICS = ("conductor", "scheduler")
SHORT_OPERATIONS = ("stop", "start", "pause", "unpause")
LONG_OPERATIONS = ("live_migrate", "snapshot", "cold_migrate")
SHORT_ROUNDS = 4  # For each long operation, which costs the lab's host as much as ten short ones.
# Beyond this many, more guests would only measure how the lab's own host is overloaded.
GUESTS_AT_ONCE = 6
# Asking after a short operation costs a fifth of what it does.
SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_UNTIL_LOST = 120


@dataclass(frozen=True)
class Operation:
    name: str
    server: str | None  # None for a boot.
    sent: float  # Seconds after `unpin-rpc`.
    seconds: float
    fault: str


class Traffic:
    """Guests with short lives, wherever the scheduler puts them. As one is deleted, the next is booted."""

    def __init__(self, cloud: LabCloud) -> None:
        self.operations: list[Operation] = []
        self._nova = copy.copy(cloud.nova)
        self._nova.timeout, self._nova.seconds_between_looks = SECONDS_UNTIL_LOST, SECONDS_BETWEEN_LOOKS
        self._long_operations = itertools.cycle(LONG_OPERATIONS)
        self._began, self._over = time.monotonic(), threading.Event()
        self._users = [threading.Thread(target=self._use, daemon=True) for _ in range(GUESTS_AT_ONCE)]

    def __enter__(self) -> Traffic:
        for user in self._users:
            user.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for user in self._users:
            user.join()

    def now(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def losses(self) -> list[dict[str, Any]]:
        return [asdict(operation) for operation in self.operations if operation.fault]

    def summary(self, roll_seconds: float) -> dict[str, Any]:
        return {
            "sent": len(self.operations),
            "sent_during_roll": sum(operation.sent <= roll_seconds for operation in self.operations),
            "by_kind": Counter(operation.name for operation in self.operations),
            "slowest_seconds": max(operation.seconds for operation in self.operations),
        }

    def _use(self) -> None:
        while not self._over.is_set():
            self.guest()

    def guest(self, compute: str | None = None) -> None:
        """Once the traffic is over, it is only booted and deleted."""
        try:
            server = self._send("boot", None, functools.partial(self._nova.boot, compute))
            for name in self._life():
                self._send(name, server, functools.partial(getattr(self._nova, name), server))
        except OperationFailed:
            # It is on record, and whatever followed would fail for the same cause.
            self._over.wait(1)

    def _life(self) -> Iterator[str]:
        """About a minute, in a random order, so that the guests do not all migrate at once."""
        steps = [[next(self._long_operations)], *[list(SHORT_OPERATIONS)] * SHORT_ROUNDS]
        for step in random.sample(steps, len(steps)):
            if self._over.is_set():
                break
            yield from step
        yield "delete"

    def _send(self, name: str, server: str | None, operation: Callable[[], Any]) -> Any:
        sent, fault = self.now(), ""
        try:
            return operation()
        except Exception as error:
            fault = " ".join(str(error).split()) or repr(error)
            raise
        finally:
            self.operations.append(Operation(name, server, sent, round(self.now() - sent, 1), fault))


def restart(cloud: LabCloud, controller: str) -> None:
    """By our `pause` and `resume`. It returns once every worker of the conductor and scheduler is back."""
    operator, machine = Operator(cloud), cloud.machine(controller)

    def workers_started() -> int:
        logs = {topic: machine.read(f"/var/log/nova/nova-{topic}.log") or "" for topic in TOPICS}
        return sum(log.count(f"Starting {topic} node") for topic, log in logs.items())

    def run(action: str) -> None:
        result = operator.ask(action, operator.ours(controller))
        assert not result.failed, f"{action} beside {controller} failed: {result.message}"

    run("pause")
    wanted = workers_started() + len(TOPICS) * settings.workers(cloud.layout.settings)
    run("resume")
    wait_for(f"the workers of {controller}", lambda: workers_started() >= wanted, 0.5, machine.journal)


def _restart_until_there_are_enough(
    cloud: LabCloud, controllers: list[str], traffic: Traffic, say: Callable[[str], None]
) -> int:
    """Returns their number, with those of the roll."""
    restarts = len(controllers)
    while restarts < RESTARTS or len(traffic.operations) < OPERATIONS:
        lost = len(traffic.losses())
        say(f"  {restarts} controller restarts, {len(traffic.operations)} operations, {lost} lost")
        restart(cloud, controllers[restarts % len(controllers)])
        restarts += 1
    return restarts


def measure(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    """Upgrade a cloud that has our charm, then unpin it and restart its controllers under load."""
    operator, target = Operator(cloud), cloud.layout.target
    controllers, computes = operator.units("nova-cloud-controller"), operator.units("nova-compute")
    units = [*controllers, *computes]
    say(f"Upgrading {len(units)} units to {target}")
    operator.run("pin-rpc")
    operator.upgrade(*units)
    before = operator.runs(*units)
    for compute in computes:  # Nova loads much of its code at the first request.
        cloud.nova.delete(cloud.nova.boot(compute))

    say("Unpinning, with boots, migrations, snapshots and shorter operations under way")
    began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    with Traffic(cloud) as traffic:
        operator.run("unpin-rpc")
        roll_seconds, status, after = traffic.now(), operator.status(), operator.runs(*units)
        assert status == f"active: {target} on {len(units)} units, not pinned", status
        spared = [service for service, run in before.items() if after[service] == run]
        assert not spared, f"the roll did not restart {spared}, so it proves nothing of them"

        restarts = _restart_until_there_are_enough(cloud, controllers, traffic, say)
    cloud.settle()
    assert operator.status() == status, operator.statuses()
    for compute in computes:  # The roll must leave each of them open to new guests.
        traffic.guest(compute)

    losses = traffic.losses()
    if losses:
        cloud.keep_logs(LOGS / began)
    return {
        "began": began,
        "seconds": traffic.now(),
        "roll_seconds": roll_seconds,
        "services_restarted": len(before),
        "controller_restarts": restarts,
        **traffic.summary(roll_seconds),
        "lost": losses,
        "logs": f"build/{LOGS.name}/{began}" if losses else None,
    }
