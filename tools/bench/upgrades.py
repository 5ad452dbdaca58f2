"""Times `nova-rpc-pin upgrade` of 300 hosts through a hub on the simulated cloud's clock, and times `plan`."""

from __future__ import annotations

import contextlib
import functools
import heapq
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Sequence

from rigs import statuses
from rigs.cloud import Layout
from rigs.juju.in_process import bystander
from rigs.juju.status import status
from rigs.operator import APP, LEADER, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.openstack.operations import Operation
from rigs.timed.charges import RESTART_SECONDS, UPGRADE_SECONDS, Costs, Timed
from rigs.timed.workstation import TimedWorkstation
from rigs.workstation import SimulatedWorkstation

CONTROLLERS, COMPUTES, ZONES, BUDGET = 3, 300, 3, 30
SIGMA = 0.5  # The times of the computes' upgrades are log-normal, with the median UPGRADE_SECONDS.
DRAWS = 2000
_LIB = Path(__file__).parents[2] / "lib"


@dataclass(frozen=True)
class Upgrade:
    seconds: float
    # The time of the same hosts, in the same order and under the same budgets, with no overhead.
    limit_seconds: float
    # The time from the end of the last controller's turn to the end of the last compute's.
    computes_seconds: float
    computes_limit_seconds: float
    waves_seconds: float  # The time of the same computes in whole waves, with no overhead and no canary.
    juju_calls: int
    operations: int
    operations_lost: int
    most_upgrade_actions: int  # The most `openstack-upgrade` actions that ran on any one unit.


def upgrade(source: str, target: str, costs: Costs, seed: int, busy_share: float = 0) -> Upgrade:
    """Time the command from start to end, while users keep `busy_share` of the computes busy."""
    drawn = draw(seed)
    times = {f"nova-compute/{number}": seconds for number, seconds in enumerate(drawn)}
    with simulated_cloud(Layout(source, target, CONTROLLERS, COMPUTES, ZONES)) as cloud:
        deploy_a_hub(cloud)
        timed, began = Timed(cloud, costs), cloud.world.now
        timed.upgrade_seconds = lambda unit: times.get(unit, UPGRADE_SECONDS)
        users = _Users(cloud, timed, round(busy_share * COMPUTES))
        station = TimedWorkstation(cloud, timed)
        ended = station.upgrade(f"--to={target}", "--yes", f"--batch-size={BUDGET}", "--format=json")

        shown = cloud.model.app(APP).status.message
        assert ended.code == 0, ended.err
        assert shown == f"{target} on {CONTROLLERS + COMPUTES} units, not pinned", shown
        assert cloud.nova.disabled() == {}
        done = [event for event in map(json.loads, ended.out.splitlines()) if event["event"] == "host-done"]
        first, last = (
            datetime.strptime(done[at]["time"], "%Y-%m-%dT%H:%M:%SZ") for at in (CONTROLLERS - 1, -1)
        )
        zones = _by_zone(drawn)
        return Upgrade(
            round(cloud.world.now - began, 1),
            round(CONTROLLERS * UPGRADE_SECONDS + ideal(zones) + ideal_unpin(), 1),
            (last - first).total_seconds(),
            round(ideal(zones), 1),
            round(in_waves(zones), 1),
            len(station.calls),
            len(users.operations),
            sum(operation.ruined for operation in users.operations),
            max(Counter(words[4] for words in station.calls if "openstack-upgrade" in words).values()),
        )


def draw(seed: int) -> list[float]:
    """Return a random duration for each compute's upgrade."""
    rng = random.Random(seed)
    return [UPGRADE_SECONDS * rng.lognormvariate(0, SIGMA) for _ in range(COMPUTES)]


def _by_zone(times: list[float]) -> list[list[float]]:
    return [times[zone::ZONES] for zone in range(ZONES)]


def in_waves(zones: list[list[float]]) -> float:
    """Return how long these hosts take in whole waves, where each wave waits for its slowest host."""
    return sum(max(zone[at : at + BUDGET]) for zone in zones for at in range(0, len(zone), BUDGET))


def means_without_overhead() -> tuple[float, float]:
    """Return the computes' mean total time under nova-rpc-pin's scheduling rules, and in whole waves.

    One slow canary moves the ratio of the two by a tenth, so the means need far more draws than can be simulated.
    """
    draws = [_by_zone(draw(seed)) for seed in range(DRAWS)]
    return statistics.mean(map(ideal, draws)), statistics.mean(map(in_waves, draws))


def ideal(zones: list[list[float]]) -> float:
    """Return how long hosts with these durations take if each begins as soon as the scheduling rules allow.

    The rules are written out again here, so that a slower scheduler cannot raise the limit that it is judged by.
    """
    now, done = 0.0, 0
    for zone in zones:
        waiting, ends = list(zone), []
        while waiting or ends:
            while waiting and len(ends) < (1 if done == 0 else 5 if done < 3 else BUDGET):
                heapq.heappush(ends, now + waiting.pop(0))
            now, done = heapq.heappop(ends), done + 1
    return now


def ideal_unpin() -> float:
    return CONTROLLERS * RESTART_SECONDS + ideal(ZONES * [COMPUTES // ZONES * [RESTART_SECONDS]])


@dataclass(frozen=True)
class Load:
    """The load that one run of the command puts on Juju, from its start until every host is upgraded."""

    juju_calls: int
    status_units_read: int


def load(units: int) -> Load:
    """Count the command's calls of `juju` in an upgrade of this many units.

    Only nova-rpc-pin's leader gets `update-status`. On the other units it would take hours to simulate, and would cause
    no call.
    """
    with simulated_cloud(Layout("epoxy", "gazpacho", CONTROLLERS, units - CONTROLLERS, ZONES)) as cloud:
        deploy_a_hub(cloud)
        model, station, read = cloud.model, SimulatedWorkstation(cloud), []
        model.update_status = functools.partial(model.update_status, [model.unit(LEADER)])

        def count(words: Sequence[str]) -> None:
            if words[0] == "status":
                shown = status(model, words[3:])["applications"].values()
                read.extend(
                    1 + len(unit["subordinates"]) for app in shown for unit in app.get("units", {}).values()
                )

        station.observers.append(count)
        ended = station.upgrade("--to=gazpacho", "--yes", "--batch-size=5", "--pause-after=computes")

        assert ended.err.startswith("nova-rpc-pin: paused after the computes"), ended.err
        return Load(len(station.calls), sum(read))


def deploy_a_hub(cloud: SimulatedCloud) -> None:
    """Deploy a hub and one member, as `plan` advises.

    Joining the hub is not part of an upgrade, so the hub's leader skips those hooks and catches up afterwards.
    """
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
    """Users who keep `busy` hosts busy. When an operation ends, another begins on an idle host that is enabled."""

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
    """Return the median time of five real `plan` processes for each number of hosts. The sizes alternate."""
    inputs = {size: statuses.of_nova(size, "25.2.1", "yoga/stable").printed("json") for size in sizes}
    times: dict[int, list[float]] = {size: [] for size in sizes}
    for _ in range(5):
        for size, text in inputs.items():
            began = time.perf_counter()
            command = [sys.executable, "-m", "nova_rpc_pin", "plan", "--to=zed", "-"]
            subprocess.run(command, input=text, cwd=_LIB, text=True, stdout=subprocess.DEVNULL, check=True)
            times[size].append(time.perf_counter() - began)
    return {size: round(statistics.median(seconds), 3) for size, seconds in times.items()}
