"""Sends a steady load of operations to real Nova while it unpins, and then while its controllers restart in turn."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, Callable

from rigs.cloud import Layout, Settings
from rigs.lab import settings
from rigs.lab.cloud import LabCloud
from rigs.lab.system.shell import wait_for
from rigs.operator import Operator
from rigs.traffic import Traffic

LAYOUT = Layout(controllers=2, computes=3, settings=Settings.STOCK)
OPERATIONS, RESTARTS = 1500, 20  # A valid run has at least this many operations and controller restarts.
LOGS = Path(__file__).parents[3] / "build/bench-logs"
TOPICS = ("conductor", "scheduler")


def restart(cloud: LabCloud, controller: str) -> None:
    """Restart a controller with nova-rpc-pin's `pause` and `resume`. Wait for every conductor and scheduler worker."""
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
    """Restart the controllers in turn until the run is valid. Return the number of restarts, including the roll's."""
    restarts = len(controllers)
    while restarts < RESTARTS or len(traffic.operations) < OPERATIONS:
        lost = len(traffic.losses())
        say(f"  {restarts} controller restarts, {len(traffic.operations)} operations, {lost} lost")
        restart(cloud, controllers[restarts % len(controllers)])
        restarts += 1
    return restarts


def measure(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    """Upgrade a cloud that has nova-rpc-pin deployed, then unpin it and restart its controllers under load."""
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
    for compute in computes:  # The roll must leave every compute able to take new guests.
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
        "sent_during_roll": sum(operation.sent <= roll_seconds for operation in traffic.operations),
        **traffic.summary(),
        "lost": losses,
        "logs": f"build/{LOGS.name}/{began}" if losses else None,
    }
