"""Times the charm's hooks as real `dispatch` processes on lab machines, against a hook of an empty ops charm."""

from __future__ import annotations

import functools
import statistics
import tempfile
import time
import timeit
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Callable

from bench.crowd import COMPUTE, Crowd, Sample
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.programs.ask_nova import QUIET_SECONDS
from rigs.juju.as_processes.processes import Processes, Record
from rigs.juju.charms import load_charm
from rigs.juju.entities import Unit
from rigs.lab.cloud import LabCloud
from rigs.lab.hosts import host_name
from rigs.operator import CONTROLLER
from rigs.timed.charges import Costs

ROUNDS, LOOKS, GUESTS = 11, 3, 30
_KINDS = ("bare", "bystander", "follower", "leader", "leader_afresh")
_EMPTY_CHARM = {
    "metadata.yaml": "name: bare\n",
    "dispatch": '#!/bin/sh\nPYTHONPATH="$PWD/venv" exec python3 src/charm.py\n',
    "src/charm.py": "import ops\n\nops.main(ops.CharmBase)\n",
}
_LOOK = f"""
import sys, time
sys.path.insert(0, "{paths.JOBS}")
from nova_rpc_pin.machine.restart import drain, fence
from nova_rpc_pin.machine.system.host import Host

host, name = Host(), sys.argv[1]
began = time.monotonic()
found = drain.look(host, drain.Drain(0, name), 0, drain.Why.TURN)
looked = time.monotonic()
found = drain.fenced(host, found, drain.Why.TURN, fence.IfBusy.UNLOCK)
locked = time.monotonic()
fence.lift(host)
unlocked = time.monotonic()
drain.enable(host, name, drain.Why.TURN)
print(looked - began, locked - looked, unlocked - locked, time.monotonic() - unlocked)
sys.exit(found.busy or found.fault or None)
"""


def measure(
    cloud: LabCloud, fleets: dict[str, tuple[int, bool]], say: Callable[[str], None]
) -> dict[str, Costs]:
    """Return the hook costs of each fleet, by its name.

    `fleets` gives each fleet's size, and whether it uses a hub. This closes the cloud's own Juju stand-in, so the cloud
    runs no hooks afterwards.
    """
    say("Timing a compute's look at Nova")
    look = _time_a_look(cloud)
    sample, packed = Sample.of(cloud.agents.model), cloud.charm()
    cloud.agents.close()
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        empty = _empty_charm(packed, Path(scratch))
        for name, (size, hub) in fleets.items():
            say(f"Timing hooks among {size} {'units with a hub' if hub else 'peers'}")
            crowd = Crowd(sample, load_charm(packed), size, hub)
            crowd.model.deploy(load_charm(empty))
            bare = crowd.model.add_unit("bare", crowd.leader.machine)
            crowd.pass_over()
            with Processes(crowd.model, lambda machine: cloud.machine(machine.hostname)) as agents:
                costs = found[name] = _time(cloud, crowd, agents, bare, look)
            say(f"  bare {costs.bare:.3f} s, non-leader {costs.follower:.3f} s, leader {costs.leader:.3f} s")
    return found


def _time_a_look(cloud: LabCloud) -> dict[str, float]:
    """Time a compute's check for operations in progress, the locking and unlocking of its guests, and enabling it."""
    cloud.cell("cell1").copy_guest(cloud.nova.boot(COMPUTE), GUESTS - 1)
    program = ["/usr/bin/python3", "-ISc", _LOOK, host_name(COMPUTE)]
    rounds = []
    for _ in range(LOOKS):
        time.sleep(QUIET_SECONDS + 1)
        rounds.append(map(float, cloud.machine(COMPUTE).run(program).split()))
    return dict(
        zip(
            ("look", "lock", "unlock", "enable"), (round(statistics.median(each), 2) for each in zip(*rounds))
        )
    )


def _empty_charm(packed: Path, directory: Path) -> Path:
    """Write an empty charm to `directory`, with the same copy of ops that the packed charm carries."""
    with zipfile.ZipFile(packed) as archive:
        archive.extractall(directory, [name for name in archive.namelist() if name.startswith("venv/")])
    (directory / "src").mkdir()
    for name, text in _EMPTY_CHARM.items():
        (directory / name).write_text(text)
    (directory / "dispatch").chmod(0o755)
    return directory


def _time(cloud: LabCloud, crowd: Crowd, agents: Processes, bare: Unit, look: dict[str, float]) -> Costs:
    model, leader, follower = crowd.model, crowd.leader, crowd.follower
    records: dict[str, list[Record]] = defaultdict(list)

    def run(kind: str, unit: Unit, hook: str) -> None:
        with agents.changing():
            while unit.tasks:  # A wake-up from the machine would overtake the hook that is to be timed.
                model.finish(model.begin(unit), 0)
            if hook == "update-status":
                crowd.pass_over()
                model.update_status([unit])
        record = agents.step(unit)
        assert not record.code and record.hook.endswith(hook), f"{record}\n{unit.log[-3:]}"
        records[kind].append(record)

    # A unit's first hook is not counted, since it compiles the code and fills the leader's report cache.
    for unit in (follower, leader, bare):
        run("first", unit, "update-status")
    for number in range(ROUNDS):
        with agents.changing():
            crowd.pass_over()
            crowd.report()
        run("leader", leader, "relation-changed")
        if follower.app is leader.app:  # Under a hub, a report does not reach the other members at all.
            run("bystander", follower, "relation-changed")
        run("bare", bare, "update-status")
        if number % 3 == 0:
            run("follower", follower, "update-status")
        if number % 6 == 0:
            run("leader_afresh", leader, "update-status")
    assert leader.app.status.message.startswith("unpinning"), leader.app.status

    failed = _failures_of_rpc_status(agents, crowd)

    def median(kind: str) -> float:
        return round(statistics.median(record.seconds for record in records[kind]), 4) if records[kind] else 0

    calls, all_calls = (sum(records[kind][-1].calls.values()) for kind in ("leader", "leader_afresh"))
    census = functools.partial(cloud.machine(CONTROLLER).run, [*paths.RUN_JOB, "census", 0])
    return Costs(
        **{kind: median(kind) for kind in _KINDS},
        **look,
        leader_calls=calls,
        call=round((median("leader_afresh") - median("leader")) / (all_calls - calls), 5),
        census=round(statistics.median(timeit.repeat(census, number=1, repeat=2)), 2),
        peak_rss=max(record.peak_rss for record in agents.records),
        failed_actions=tuple(failed),
    )


def _failures_of_rpc_status(agents: Processes, crowd: Crowd) -> list[str]:
    """Run `rpc-status` in each format, and return the failures. These runs count towards `Costs.peak_rss`."""
    failed = []
    for form in ("table", "json"):
        with agents.changing():
            task = crowd.model.run_action(crowd.leader.name, "rpc-status", {"format": form})
        while not task.done:
            agents.step(crowd.leader)
        if task.status != "completed":
            failed.append(f"rpc-status format={form}: {(task.stderr or task.message).strip()[-200:]}")
    return failed
