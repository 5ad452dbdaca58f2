"""The real promtool runs the rules that the charm sent, as an agent passes them on, over what the charm wrote."""

import json

import pytest

from nova_rpc_pin.juju.keys import REPORT
from rigs.juju.context import MODEL_UUID
from rigs.monitors import agent, mishaps, programs
from rigs.monitors.mishaps import FIRST, LAST
from rigs.monitors.operator import AGENT
from rigs.monitors.promtool import Promtool
from rigs.operator import APP, CONTROLLER

MEMBER = "pin-computes"


def alert(name, severity="warning", app=APP, **labels):
    return {"alertname": f"NovaRpcPin{name}", "severity": severity, "juju_application": app, **labels}


UNCAPPED = alert("Uncapped", "critical", project="nova")
HALTED = alert("RollHalted", "critical", project="nova")
UNREADABLE = alert("UnitUnreadable", project="nova")
BLOCKED = alert("Blocked", project="nova")
LEFT_ON = alert("LeftOn", project="nova")
NO_LEADER = alert("LeaderMissing")


@pytest.fixture
def record(tmp_path):
    def start(operator):
        return Promtool(operator.cloud, tmp_path)

    return start


def test_a_healthy_upgrade_raises_no_alert_at_any_time(watched, record):
    operator = watched(ironic_conductors=1)
    prometheus = record(operator)

    operator.run("pin-rpc")
    prometheus.wait_hours(25)
    for unit in operator.principals():
        operator.upgrade(unit)
        prometheus.wait_hours(1)
    operator.run("unpin-rpc")
    prometheus.wait_hours(2)

    prometheus.expect_of('count_over_time(ALERTS{alertstate="firing"}[1w])', [])
    prometheus.expect_of("sum(up)", [{"labels": "{}", "value": 5}])
    assert prometheus.objections() == ""


def test_promtool_objects_to_an_alert_that_does_not_fire(watched, record):
    prometheus = record(watched())
    prometheus.wait(10)

    prometheus.expect(HALTED)

    assert "NovaRpcPinRollHalted" in prometheus.objections()


def test_a_mixed_cloud_without_a_cap(stock, record):
    operator = stock()
    mishaps.come_too_late(operator)
    prometheus = record(operator)

    prometheus.wait(4)
    prometheus.expect()
    prometheus.wait(40)
    prometheus.expect(UNCAPPED)
    operator.run("pin-rpc")
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_a_halted_roll(watched, record):
    operator = watched()
    prometheus = record(operator)

    mishaps.halt(operator)
    prometheus.wait(7)
    prometheus.expect(HALTED)
    topology = {"juju_model": "openstack", "juju_model_uuid": MODEL_UUID, "juju_application": APP}
    prometheus.expect_words(
        "NovaRpcPinRollHalted",
        {**topology, "juju_charm": AGENT, "severity": "critical", "project": "nova"},
        {
            "summary": "Nova: the rolling restart has halted",
            "description": "No other unit restarts until you act. `juju status` gives the cause, and the "
            f"action that resumes it. Units: {FIRST}",
        },
    )
    operator.cloud.repair_service(FIRST, "nova-compute")
    operator.run("unpin-rpc")
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_each_harmed_guest_is_named_for_a_day(watched, record):
    operator = watched()
    prometheus = record(operator)
    operator.run("drain-host", operator.ours(FIRST), stop="if-idle")
    guest = operator.cloud.guests.on("nova-compute-0")[0]
    operator.cloud.guests.request(guest, "createImage")

    for action in ("resume", "enable-host"):
        operator.run(action, operator.ours(FIRST))
    prometheus.wait(3)

    prometheus.expect(alert("GuestHarmed", project="nova"))
    about = {"guest": guest.name, "tenant": "tenant-1", "action": "createImage", "outcome": "failed"}
    labels = ",".join(f'{key}="{value}"' for key, value in about.items())
    prometheus.expect_of(f'count(ALERTS{{unit="{FIRST}",{labels}}})', [{"labels": "{}", "value": 1}])
    prometheus.wait_hours(26)
    prometheus.expect()
    assert prometheus.objections() == ""


def test_a_pin_left_on_through_a_change_of_leader(watched, record):
    operator = watched()
    prometheus = record(operator)

    operator.upgrade_all()
    prometheus.wait_hours(23)
    prometheus.expect()
    operator.cloud.model.elect(operator.agent(LAST))
    operator.stop_hooks(LAST)  # For some minutes nobody writes the leader's metrics.
    prometheus.wait(2)
    operator.resume_hooks(LAST)
    prometheus.wait(65)
    prometheus.expect(LEFT_ON)
    operator.run("unpin-rpc")
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_a_unit_that_cannot_be_read(watched, record):
    operator = watched()
    prometheus = record(operator)

    mishaps.garble(operator)
    prometheus.wait(25)
    prometheus.expect()
    prometheus.wait(10)
    prometheus.expect(UNREADABLE)
    operator.resume_hooks(LAST)
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_a_roll_that_was_stopped_and_forgotten(watched, record):
    operator = watched()
    prometheus = record(operator)

    operator.upgrade_all()
    operator.run("unpin-rpc", pause_after="first")
    prometheus.wait(35)
    prometheus.expect(BLOCKED)
    operator.run("unpin-rpc")
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_ironic_has_alerts_of_its_own(watched, record):
    operator = watched(computes=1, ironic_conductors=1)
    prometheus = record(operator)

    operator.upgrade("ironic-conductor/0", "ironic-api/0")
    operator.cloud.break_service("ironic-conductor/0", "ironic-conductor")
    operator.run("unpin-rpc")
    prometheus.wait(7)
    prometheus.expect({**HALTED, "project": "ironic"})

    assert prometheus.objections() == ""


def test_the_file_of_a_hung_leader_does_not_go_on_alerting(stock, record):
    operator = stock()
    mishaps.come_too_late(operator)
    operator.lead_from(LAST)
    prometheus = record(operator)
    prometheus.wait(7)

    operator.stop_hooks(LAST)
    operator.lead_from(CONTROLLER)
    prometheus.wait(2)
    prometheus.expect(UNCAPPED)
    for unit in (CONTROLLER, FIRST):
        operator.run("pause", operator.ours(unit))
        operator.run("resume", operator.ours(unit))
    prometheus.wait(2)
    prometheus.expect()

    assert operator.metrics(LAST)['problem{project="nova",problem="uncapped"}'] == 1
    assert prometheus.objections() == ""


def test_the_file_of_a_hung_leader_masks_nothing(watched, record):
    operator = watched()
    prometheus = record(operator)
    operator.stop_hooks(CONTROLLER)
    prometheus.wait(1)

    operator.lead_from(FIRST)
    mishaps.garble(operator)
    prometheus.wait(35)
    prometheus.expect(UNREADABLE)

    assert prometheus.objections() == ""


def test_a_leader_that_runs_no_hooks_is_not_health(watched, record):
    operator = watched()
    prometheus = record(operator)

    operator.stop_hooks(CONTROLLER)
    prometheus.wait(85)  # Juju may leave 72 minutes between two of `update-status`.
    prometheus.expect()
    prometheus.wait(20)
    prometheus.expect(NO_LEADER, alert("UnitStale", juju_unit=operator.ours(CONTROLLER)))
    operator.resume_hooks(CONTROLLER)
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_a_leader_with_no_agent_beside_it_is_not_health(deployed, record):
    operator = deployed()
    operator.watch("nova-compute")
    prometheus = record(operator)

    prometheus.wait(12)
    prometheus.expect(NO_LEADER)
    operator.put_beside(AGENT, "nova-cloud-controller")
    prometheus.wait(2)
    prometheus.expect()

    assert prometheus.objections() == ""


def test_a_port_that_is_taken(deployed, record):
    operator = deployed()
    taken = operator.cloud.machine(LAST).systemd.taken
    taken.add("127.0.0.1:19774")
    operator.watch()
    prometheus = record(operator)

    prometheus.wait(12)
    prometheus.expect(alert("UnitStale", juju_unit=operator.ours(LAST)))
    taken.clear()
    prometheus.wait(7)
    prometheus.expect()

    assert prometheus.objections() == ""


@pytest.mark.parametrize("cross_model", [False, True])
def test_a_member_alerts_only_while_its_hub_is_not_watched(hub, record, cross_model):
    operator = hub(cross_model)
    operator.watch("nova-compute", ours=(MEMBER,))
    prometheus = record(operator)
    prometheus.wait(12)
    prometheus.expect(alert("LeaderMissing", app=MEMBER))
    assert prometheus.objections() == ""

    operator.watch("nova-cloud-controller")
    prometheus = record(operator)
    mishaps.halt(operator)
    prometheus.wait(15)
    prometheus.expect(HALTED)

    assert prometheus.objections() == ""


@pytest.mark.parametrize("name", ['a"} 1', "a\\", "{{ query }} ü"])
def test_promtool_reads_the_metrics_whatever_a_databag_calls_a_unit(watched, name):
    operator = watched()
    report = json.loads(operator.peers.bags[operator.ours(LAST)][REPORT])
    report["nova"].update(unit=name, problem="no dpkg")
    mishaps.garble(operator, json.dumps(report))
    operator.run("pin-rpc")

    texts = [text for _, text in agent.scrape(operator.cloud)]

    assert any("problem_unit{" in text for text in texts)
    for text in texts:
        done = programs.run("promtool", "check", "metrics", input=text)
        assert (done.returncode, done.stderr) == (0, "")
