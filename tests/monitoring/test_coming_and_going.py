"""Relating, removing, sharing a machine and failing. Monitoring leaves nothing, and never stands in the pin's way."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nova_rpc_pin.juju.monitoring import cos, nagios, places, reading
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import HostError
from rigs.juju.in_process import Killed
from rigs.monitors import agent
from rigs.monitors.mishaps import FIRST, LAST
from rigs.monitors.operator import AGENT
from rigs.operator import APP, CONTROLLER
from rigs.simulated.witness import CONF

CHECKOUT = Path(__file__).parents[2]
RELATIONS = ((f"{APP}:cos-agent", AGENT), (f"{APP}:nrpe-external-master", "nrpe"))


def traces(operator, unit):
    """All of ours that is on a machine, or that runs there."""
    machine = operator.cloud.machine(unit)
    names = [*machine.disk.times, *machine.systemd.listening, *machine.systemd.enabled_sockets]
    return {name for name in [*names, *machine.systemd.nrpe_commands] if re.search("nova.rpc.pin", name)}


def unrelate(operator, **how):
    for ends in RELATIONS:
        operator.cloud.model.remove_relation(*ends, **how)
    operator.cloud.settle()


def hook_on(operator, unit):
    ours = operator.agent(unit)
    operator.cloud.model.update_status([ours])
    return operator.cloud.step(ours)


def works(operator, unit):
    return "unit_timestamp_seconds" in operator.metrics(unit) and operator.check(unit).startswith("OK")


@pytest.mark.parametrize("unit", [CONTROLLER, FIRST])
def test_with_nothing_related_a_hook_asks_juju_nothing_about_monitors(deployed, unit):
    operator = deployed()
    asked_before = hook_on(operator, unit).calls
    assert asked_before["relation-ids"] == 3  # The peers, the hub and the members.

    operator.watch()
    unrelate(operator)

    assert hook_on(operator, unit).calls == asked_before


def test_with_nothing_related_no_hook_loads_monitoring():
    story = """
import sys
from rigs.cloud import Layout
from rigs.simulated import simulated_cloud
from rigs.simulated.witness import Witness
with simulated_cloud(Layout(computes=1)) as cloud:
    operator = Witness(cloud)
    operator.deploy()
    operator.upgrade_all()
    operator.refresh("nova-rpc-pin", cloud.charm())
    operator.run("unpin-rpc")
    operator.remove("nova-rpc-pin")
    cloud.settle()
print(*sys.modules)
"""
    environment = {"PYTHONPATH": "lib:src:tools"}
    done = subprocess.run([sys.executable, "-c", story], cwd=CHECKOUT, env=environment, capture_output=True)

    loaded = done.stdout.decode()
    assert "nova_rpc_pin.juju.rpc_pin" in loaded, done.stderr
    assert re.findall(r"nova_rpc_pin\.\w+\.(?:monitoring|metrics|problems)", loaded) == []


def test_a_hook_with_no_news_writes_nothing_and_asks_juju_no_more(watched):
    operator = watched()
    operator.tick()
    hook_on(operator, FIRST)
    effects = []
    operator.cloud.world.observers.append(effects.append)

    context = hook_on(operator, FIRST)

    assert effects == [] and context.calls["relation-ids"] == 3


def test_a_review_with_no_news_wakes_nobody_and_reloads_nothing(watched):
    operator = watched()
    before, effects = operator.cloud.model.hooks["relation-changed"], []
    operator.cloud.world.observers.append(effects.append)

    operator.wait(10)

    assert operator.cloud.model.hooks["relation-changed"] == before
    assert {effect.kind for effect in effects} <= {"write", "remove", "launch"}


def test_a_unit_that_meets_no_monitor_sets_nothing_up(deployed):
    operator = deployed()

    operator.watch("nova-cloud-controller")

    assert operator.cloud.machine(FIRST).systemd.listening == {}
    assert operator.cloud.modified(FIRST, places.PROGRAMS) is None


def test_relating_restarts_nothing_and_stands_in_no_upgrades_way(watched):
    operator = watched()

    operator.run("pre-upgrade-check", target="gazpacho")

    assert operator.status() == "active: epoxy on 3 units, not pinned" and operator.restarted() == []


@pytest.mark.parametrize("force", [False, True])
def test_removing_the_relations_leaves_nothing_of_monitoring(deployed, force):
    operator = deployed()
    operator.tick()
    before = {unit: traces(operator, unit) for unit in operator.principals()}, set(operator.peers.bags[APP])
    operator.watch()

    unrelate(operator, force=force)
    if force:  # No hook tells of it.
        operator.tick()

    assert ({unit: traces(operator, unit) for unit in before[0]}, set(operator.peers.bags[APP])) == before


def test_removing_one_relation_leaves_the_other_at_work(watched):
    operator = watched()

    operator.juju.remove_relation(*RELATIONS[0])
    operator.cloud.settle()

    assert operator.cloud.machine(FIRST).systemd.listening == {} and operator.check(FIRST).startswith("OK")


def test_a_monitor_that_leaves_a_principal_takes_our_files_with_it(watched):
    operator = watched()

    operator.juju.remove_relation(f"{AGENT}:juju-info", "nova-compute")
    operator.cloud.settle()

    assert not [name for name in traces(operator, FIRST) if re.search("metrics|prom|exporter", name)]
    assert works(operator, CONTROLLER)


@pytest.mark.parametrize("hooks_for_the_relations", [True, False])
def test_removing_the_charm_leaves_nothing(watched, hooks_for_the_relations):
    operator = watched()
    for ends in () if hooks_for_the_relations else RELATIONS:
        operator.cloud.model.remove_relation(*ends, force=True)

    operator.remove(APP)
    operator.cloud.settle()

    assert [traces(operator, unit) for unit in operator.principals()] == [set()] * 3


def test_two_of_our_units_share_a_machine_until_the_last_leaves(watched):
    operator = watched()
    conf, machine = operator.cloud.read(FIRST, CONF), operator.cloud.model.unit(FIRST).machine
    origin = {"openstack-origin": operator.cloud.origin("epoxy")}
    operator.juju.deploy("nova-compute", "twin", to=machine.id, config=origin)
    operator.cloud.settle()
    operator.cloud.write(FIRST, CONF, conf)  # Both principals write this file.
    operator.integrate(f"{APP}:juju-info", "twin")
    operator.cloud.settle()
    for monitor in (AGENT, "nrpe"):
        operator.put_beside(monitor, "twin")

    operator.lead_from("twin/0")
    assert "leader_timestamp_seconds" in operator.metrics("twin/0")
    assert "leader_timestamp_seconds" not in operator.metrics(FIRST)
    assert operator.check("twin/0") != operator.check(FIRST)

    operator.juju.remove_relation(f"{APP}:juju-info", "twin")
    operator.cloud.settle()
    assert works(operator, FIRST)


def test_it_works_after_a_reboot_before_any_hook(watched):
    operator = watched()
    operator.cloud.power_off(FIRST)

    operator.cloud.power_on(FIRST)

    assert works(operator, FIRST)


def test_update_status_puts_back_what_was_deleted(watched):
    operator = watched()
    machine = operator.cloud.machine(FIRST)
    for path in (paths.CACHE, places.PROGRAMS, places.SERVICE):
        machine.disk.remove_tree(path)

    operator.tick()

    assert works(operator, FIRST)


def test_a_refresh_renews_the_rules_the_programs_and_the_socket(watched, monkeypatch):
    operator = watched()
    operator.cloud.write(FIRST, places.PLUGIN, "of the last revision")
    monkeypatch.setattr(cos, "ADDRESS", "127.0.0.1:1")

    operator.refresh(APP, operator.cloud.charm())

    assert {labels["instance"] for labels, _ in agent.scrape(operator.cloud)} == {"127.0.0.1:1"}
    assert works(operator, FIRST)


def test_a_hook_that_dies_after_any_step_ends_the_same(deployed):
    """Each time, it gets one side effect further."""
    operator = deployed(computes=1)
    before, seen = traces(operator, FIRST), set()

    def kill(effect):
        step = (effect.kind, effect.subject)
        if effect.cause == "charm" and effect.machine is operator.cloud.machine(FIRST) and step not in seen:
            seen.add(step)
            operator.agent(FIRST).failures = 0  # Or the stand-in would give up on it.
            raise Killed

    operator.cloud.world.observers.append(kill)
    operator.watch()
    assert works(operator, FIRST) and len(seen) > 10
    unrelate(operator)
    operator.tick()

    assert {name for name in traces(operator, FIRST) - before if not name.startswith(paths.RUN)} == set()


@pytest.mark.parametrize("owner, name", [(reading, "take"), (cos, "install"), (nagios, "withdraw")])
def test_a_bug_in_monitoring_fails_no_hook_and_no_upgrade(deployed, monkeypatch, owner, name):
    operator = deployed()
    operator.expects_monitoring_to_fail = True
    monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    operator.watch()

    operator.run("pin-rpc")
    operator.upgrade_all()
    operator.run("unpin-rpc")
    assert operator.status() == "active: gazpacho on 3 units, not pinned"
    operator.remove(APP)
    operator.cloud.settle()

    assert APP not in operator.cloud.model.apps and operator.cloud.read(LAST, paths.APT_CONF) is None


def test_a_file_that_cannot_be_written_keeps_neither_the_other_monitor_nor_the_pin_back(
    deployed, monkeypatch
):
    operator = deployed()
    host = operator.cloud.machine(CONTROLLER).host
    write = host.write

    def refuse(path, text):
        if path.endswith(".prom") or "nova-rpc-pin-metrics" in path:
            raise HostError(f"cannot write {path}: Read-only file system")
        write(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(host, "write", refuse)
        operator.watch()
        operator.run("pin-rpc")
    assert operator.check(CONTROLLER) == "OK: pinned to epoxy (6.4) on 3 units; safe to upgrade"
    assert "Cannot write the metrics for COS" in operator.logs()

    operator.tick()
    assert works(operator, CONTROLLER)


@pytest.mark.parametrize("text", ["", "{", json.dumps({"format": 1, "present": ["snmp"]})])
def test_a_damaged_memory_is_made_again(watched, text):
    operator = watched()
    operator.cloud.write(CONTROLLER, places.of_unit(operator.ours(CONTROLLER), places.MEMORY), text)

    operator.run("pin-rpc")

    assert operator.check(CONTROLLER).startswith("OK: pinned")


def test_the_commands_of_the_manual_set_it_up_and_take_it_away(deployed):
    operator = deployed()
    for monitor in (AGENT, "nrpe"):
        operator.juju.deploy(monitor)
    operator.put_beside("nrpe", "nova-cloud-controller", "nova-compute")
    page = (CHECKOUT / "docs/how-to/monitoring.md").read_text()
    before = traces(operator, FIRST)

    for command in re.findall("^juju integrate .*", page, re.MULTILINE):
        operator.paste(command)
    assert all(works(operator, unit) for unit in operator.principals())
    for command in re.findall("^juju remove-relation .*", page, re.MULTILINE):
        operator.paste(command)

    assert traces(operator, FIRST) == before
