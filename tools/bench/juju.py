"""Measures how long real Juju and the real stock charms take for each operation that an upgrade needs."""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable

from rigs.cloud import Layout
from rigs.judges import Judges
from rigs.lab.cloud import LabCloud, lab_cloud
from rigs.lab.system.shell import wait_for
from rigs.operator import APP, CONTROLLER, Operator
from rigs.probe import PRINCIPAL, Probe, probing

ROUNDS = 11
SMALL, LARGE = 5, 50
# The extra units share a few machines, since fifty machines with a Juju agent each would not fit in memory. Nothing is
# timed on the shared machines.
SHARED_MACHINES = 5
BARE = Layout("antelope", "antelope", controllers=0, computes=0)
STOCK = Layout("bobcat", "caracal", controllers=2)
PEERS = '-r "$peers"'
TOOLS = {
    "is-leader": "is-leader",
    "config-get": "config-get",
    "juju-log": "juju-log --log-level INFO timing",
    "relation-ids": "relation-ids peers",
    "relation-list": f"relation-list {PEERS}",
    # An application's databag is never cached, so this is the cost of a read that reaches the controller.
    "relation-get": f"relation-get {PEERS} --app - {APP}",
    "relation-set": f"relation-set {PEERS} timing=",
    "status-set": "status-set active timing",
    "goal-state": "goal-state",
}


def measure(judges: Judges, say: Callable[[str], None]) -> dict[str, Any]:
    with lab_cloud(judges.adapt(BARE), say, judges) as cloud, probing(cloud) as probe:
        by_size = _of_juju(probe, say)
    with lab_cloud(judges.adapt(STOCK), say, judges) as cloud:
        say("Timing the stock charms")
        return {"juju": judges.version, "by_size": by_size, "stock_charms": _of_the_stock_charms(cloud)}


def _of_juju(probe: Probe, say: Callable[[str], None]) -> dict[int, dict[str, Any]]:
    cloud, principals, operator = probe.cloud, probe.principals, Operator(probe.cloud)
    principals.deploy_units(probe.pack(PRINCIPAL), "main", SMALL)
    operator.deploy("main")
    cloud.elect("main/0")
    say(f"Timing Juju with {SMALL} units of ours")
    small = _of_this_model(probe, operator)

    say(f"Adding {LARGE - SMALL} more")
    principals.deploy_units(probe.pack({"name": "bare"}), "bare", SHARED_MACHINES)
    machines = [unit.machine for unit in cloud.juju.status().apps["bare"].units.values()]
    more = LARGE - SMALL - SHARED_MACHINES
    cloud.juju.add_unit(
        "bare", num_units=more, to=[machines[number % SHARED_MACHINES] for number in range(more)]
    )
    operator.integrate(f"{APP}:juju-info", "bare")
    cloud.settle()
    assert len(cloud.juju.status().get_units(APP)) == LARGE
    say(f"Timing Juju with {LARGE} units of ours")
    return {SMALL: small, LARGE: _of_this_model(probe, operator)}


def _of_this_model(probe: Probe, operator: Operator) -> dict[str, Any]:
    ours, machine = operator.ours("main/1"), probe.cloud.machine("main/1")
    program = "juju-run" if probe.is_juju_2 else "juju-exec"

    def tool(line: str) -> float:
        """Time a hook tool. Each call gets its own hook context, so that the agent cannot answer from its cache."""
        script = f"peers=$(relation-ids peers); began=$EPOCHREALTIME; {line} >/dev/null; echo $began $EPOCHREALTIME"
        spans = (machine.run([program, ours, script]).split() for _ in range(ROUNDS))
        return _median([float(ended) - float(began) for began, ended in spans])

    return {
        "tools": {name: tool(line) for name, line in TOOLS.items()},
        "wake_up": _timed(lambda: machine.run([program, ours, "true"])),
        "between_hooks": _between_queued_hooks(probe),
        "news": _from_a_write_to_its_hook(probe),
        "status": _timed(probe.status),
        "run": _timed(lambda: probe.output("main/1", "true")),
        "rpc_status": _timed(lambda: operator.ask("rpc-status")),
    }


def _between_queued_hooks(probe: Probe) -> float:
    """Return the agent's overhead for each hook in a queue, measured with hooks that do almost nothing."""
    probe.on_hook("main/0", "peers-relation-changed", "date +%s.%N >>/run/times")
    gaps = []
    for number in range(3):
        probe.cloud.write("main/0", "/run/times", "")
        with probe.occupy("main/0"):
            others = " ".join(f"main/{each}" for each in range(1, SMALL))
            probe.run(others, f'relation-set -r "$(relation-ids peers)" word={time.time()}-{number}')
            time.sleep(2)
        probe.cloud.settle()
        gaps += _gaps(probe.cloud.read("main/0", "/run/times"))
    return _median(gaps)


def _from_a_write_to_its_hook(probe: Probe) -> float:
    """Return the time from a databag write to the hook that it causes. This includes `between_hooks`.

    The leader's write to the application's peer databag wakes the leader itself, so each hook causes the next.
    """
    write = 'relation-set -r "$(relation-ids peers)" --app word="$(date +%s.%N)"'
    chain = f'date +%s.%N >>/run/times; [ "$(wc -l </run/times)" -gt {ROUNDS} ] || {write}'
    probe.on_hook("main/0", "peers-relation-changed", chain)
    probe.cloud.write("main/0", "/run/times", "")
    probe.run("main/0", write)
    wait_for("the hooks", lambda: len(probe.cloud.read("main/0", "/run/times").split()) > ROUNDS, 0.5)
    probe.cloud.settle()
    return _median(_gaps(probe.cloud.read("main/0", "/run/times")))


def _of_the_stock_charms(cloud: LabCloud) -> dict[str, dict[str, float]]:
    """Time the stock charms' hooks and actions. An action's time includes the overhead of `juju run`."""
    operator, found = Operator(cloud), {}
    program = "juju-run" if cloud.layout.juju == "2.9" else "juju-exec"

    def hook(unit: str, name: str) -> float:
        line = f"JUJU_HOOK_NAME={name} hooks/{name}"
        return _timed(lambda: cloud.machine(unit).run([program, unit, line]), rounds=3)

    def action(unit: str, name: str) -> float:
        results = []
        seconds = _timed(lambda: results.append(operator.ask(name, unit)), rounds=1)
        assert not results[0].failed, results[0]
        cloud.settle()
        return seconds

    for unit in (CONTROLLER, "nova-compute/0"):
        app = unit.partition("/")[0]
        operator.refresh_by_channel(app, cloud.layout.target)
        operator.configure(app, openstack_origin=cloud.origin(cloud.layout.target))
        found[app] = {name: hook(unit, name) for name in ("update-status", "config-changed")}
        found[app].update({name: action(unit, name) for name in ("pause", "openstack-upgrade", "resume")})
    return found


def _timed(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return _median(seconds)


def _gaps(lines: str) -> list[float]:
    times = [float(line) for line in lines.split()]
    return [later - earlier for earlier, later in zip(times, times[1:])]


def _median(seconds: list[float]) -> float:
    return round(statistics.median(seconds), 4)
