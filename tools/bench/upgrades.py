"""`nova-rpc-pin upgrade` of 300 hosts through a hub, on the simulated cloud's clock, and the time that `plan` takes."""

from __future__ import annotations

import contextlib
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rigs import statuses
from rigs.cloud import Layout
from rigs.juju.in_process import bystander
from rigs.operator import APP, LEADER, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.operations import Operation
from rigs.timed.charges import Costs, Timed
from rigs.timed.workstation import TimedWorkstation

CONTROLLERS, COMPUTES, ZONES = 3, 300, 3
_LIB = Path(__file__).parents[2] / "lib"


@dataclass(frozen=True)
class Upgrade:
    seconds: float
    juju_calls: int
    operations: int
    operations_lost: int
    most_upgrade_actions: int  # For any one unit.
    summary: list[str]


def upgrade(source: str, target: str, costs: Costs, busy_share: float = 0) -> Upgrade:
    """From the command's start until its end, in waves of 10%."""
    with simulated_cloud(Layout(source, target, CONTROLLERS, COMPUTES, ZONES)) as cloud:
        _deploy_a_hub(cloud)
        timed, began = Timed(cloud, costs), cloud.world.now
        users = _Users(cloud, timed, round(busy_share * COMPUTES))
        station = TimedWorkstation(cloud, timed)
        ended = station.upgrade(f"--to={target}", "--yes")

        status = cloud.model.app(APP).status.message
        assert ended.code == 0, ended.err
        assert status == f"{target} on {CONTROLLERS + COMPUTES} units, not pinned", status
        assert cloud.nova.disabled() == {}
        upgrades = Counter(
            word for words in station.calls if "openstack-upgrade" in words for word in words[4:-1]
        )
        return Upgrade(
            round(cloud.world.now - began, 1),
            len(station.calls),
            len(users.operations),
            sum(operation.ruined for operation in users.operations),
            max(upgrades.values()),
            ended.out.rpartition("\n\n")[2].splitlines(),
        )


def _deploy_a_hub(cloud: SimulatedCloud) -> None:
    """As `plan` has it. Meeting is no part of an upgrade, so the leader sleeps through it."""
    model, member = cloud.model, "pin-nova-compute"
    Operator(cloud).deploy("nova-cloud-controller")
    leader = model.unit(LEADER)
    cloud.hooks.skip = lambda unit, hook: unit is leader or bystander(unit, hook)
    with contextlib.ExitStack() as stack:
        cloud.juju.deploy(cloud.charm(), member)
        stack.enter_context(model.forming(member))
        model.integrate(f"{member}:member", f"{APP}:coordinator")
        model.integrate(f"{member}:juju-info", "nova-compute")
        cloud.settle()
    cloud.hooks.skip = bystander
    cloud.pass_time(300)


class _Users:
    """They keep this many hosts busy. As one operation ends, another begins on an idle host that is in service."""

    def __init__(self, cloud: SimulatedCloud, timed: Timed, busy: int) -> None:
        self._cloud, self._clock, self._rng = cloud, timed.clock, random.Random(0)
        self._rows = [
            row for row in cloud.databases.cells["cell1"].rows.values() if row.binary == "nova-compute"
        ]
        self.operations: list[Operation] = []
        for _ in range(busy):
            self._begin()

    def _begin(self) -> None:
        operations, seconds = self._cloud.operations, self._rng.uniform(10, 180)
        free = [row for row in self._rows if not row.disabled and not operations.on(row.host)]
        self.operations.append(operations.begin("snapshot", self._rng.choice(free).host, seconds=seconds))
        self._clock.after(seconds, self._begin)


def plan_seconds(sizes: tuple[int, ...]) -> dict[int, float]:
    """Medians of five real processes for each number of hosts, in turn."""
    inputs = {size: statuses.of_nova(size, "25.2.1", "yoga/stable").printed("json") for size in sizes}
    times: dict[int, list[float]] = {size: [] for size in sizes}
    for _ in range(5):
        for size, status in inputs.items():
            began = time.perf_counter()
            command = [sys.executable, "-m", "nova_rpc_pin", "plan", "--to=zed", "-"]
            subprocess.run(command, input=status, cwd=_LIB, text=True, stdout=subprocess.DEVNULL, check=True)
            times[size].append(time.perf_counter() - began)
    return {size: round(statistics.median(seconds), 3) for size, seconds in times.items()}
