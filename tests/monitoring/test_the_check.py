"""What Nagios is told, by the plugin that the charm has put on each machine."""

import json

import pytest

from nova_rpc_pin.juju.keys import ORDER, REPORT
from nova_rpc_pin.juju.monitoring.programs import plugin
from rigs.monitors import mishaps
from rigs.monitors.charms import NAGIOS_EXPORT
from rigs.monitors.mishaps import FIRST, LAST
from rigs.operator import APP, CONTROLLER

UNWATCHED = "UNKNOWN: the cloud as a whole is not monitored"
STALE = "UNKNOWN: the charm has written nothing for"


def exported(operator, unit):
    disk = operator.cloud.machine(unit).disk
    return [name for name in disk.names(NAGIOS_EXPORT) if name.startswith("service__")]


def test_a_healthy_cloud_is_ok(watched):
    operator = watched()

    assert operator.check(CONTROLLER) == "OK: epoxy on 3 units, not pinned"
    assert operator.check(FIRST) == f"OK: see the check on {APP}/leader for the cloud"


def test_a_halted_roll_is_critical_on_the_leader_alone(watched):
    operator = watched()
    mishaps.halt(operator)

    operator.wait(5)
    assert operator.check(CONTROLLER) == (
        f"CRITICAL: nova: {FIRST}: nova-compute did not come back; fix it, then run unpin-rpc"
    )
    assert operator.check(LAST).startswith("OK")

    operator.cloud.repair_service(FIRST, "nova-compute")
    operator.run("unpin-rpc")
    assert operator.check(CONTROLLER) == "OK: gazpacho on 3 units, not pinned"


def test_a_missing_cap_is_critical_on_the_leader_and_on_its_own_unit(stock):
    operator = stock()
    mishaps.come_too_late(operator)

    operator.wait(6)
    line = f"CRITICAL: nova: {FIRST} runs nova-compute above the cap of epoxy; run pin-rpc"
    assert operator.check(FIRST) == line
    assert operator.check(CONTROLLER) == f"{line} (1 more in rpc-status)"

    operator.run("pin-rpc")
    assert {operator.check(unit)[:2] for unit in operator.principals()} == {"OK"}


def test_a_pin_left_on_warns_after_a_day_with_no_hook_to_say_so(watched):
    operator = watched(computes=1)
    operator.upgrade_all()

    operator.wait_hours(23)
    assert operator.check(CONTROLLER).startswith("OK: WARNING in 60 min, if this lasts: nova: all 2 units")
    operator.cloud.world.now += 61 * 60

    assert operator.check(CONTROLLER) == (
        "WARNING: nova: all 2 units run gazpacho, but the pin is still on; run unpin-rpc"
    )


def test_a_unit_that_cannot_be_read_warns_only_if_it_stays_so(watched):
    operator = watched()
    mishaps.garble(operator)
    operator.wait(20)
    operator.resume_hooks(LAST)

    mishaps.garble(operator)
    operator.wait(20)
    assert operator.check(CONTROLLER).startswith("OK")
    operator.wait(11)

    assert operator.check(CONTROLLER).startswith(
        f"WARNING: nova: the report of {operator.ours(LAST)} is unread"
    )


def test_a_unit_that_cannot_read_its_own_machine_warns_until_it_is_excluded(watched):
    operator = watched()
    operator.cloud.machine(LAST).hung.add("dpkg-query")
    operator.wait(36)
    assert operator.check(LAST).startswith(f"WARNING: nova: {LAST}: ")

    operator.configure(excluded_hosts=LAST)

    assert operator.check(LAST).startswith("OK: see the check")


def test_the_worst_problem_sets_the_state(watched):
    operator = watched()
    mishaps.halt(operator)
    mishaps.garble(operator)

    operator.wait(31)

    assert operator.check(CONTROLLER).startswith("CRITICAL") and "is unreadable" in operator.check(CONTROLLER)


def test_the_alarm_moves_with_the_leadership(watched):
    operator = watched()
    mishaps.halt(operator)
    operator.wait(5)

    operator.lead_from(LAST)
    assert operator.check(CONTROLLER).startswith("OK")
    operator.wait(5)

    assert operator.check(LAST).startswith("CRITICAL")


def test_a_leader_that_runs_no_hooks_is_unknown(watched):
    operator = watched()
    operator.stop_hooks(CONTROLLER)

    operator.wait(75)
    assert operator.check(CONTROLLER).startswith("OK")
    operator.wait(20)

    assert operator.check(CONTROLLER).startswith(f"{STALE} 95 minutes")


def test_a_leader_with_no_nrpe_beside_it_is_unknown_on_the_other_units(deployed):
    operator = deployed()
    operator.watch("nova-compute")
    assert operator.check(FIRST).startswith(UNWATCHED)

    operator.lead_from(LAST)
    assert operator.check(FIRST).startswith("OK")
    operator.lead_from(CONTROLLER)
    assert operator.check(FIRST).startswith(UNWATCHED)
    operator.put_beside("nrpe", "nova-cloud-controller")
    assert operator.check(FIRST).startswith("OK")


def test_a_leader_that_cannot_decide_is_unknown(watched):
    operator = watched()
    model = operator.cloud.model

    model.write_bag(operator.peers, model.app(APP), {**operator.peers.bags[APP], ORDER: '{"format":3}'})
    operator.tick()

    assert operator.check(CONTROLLER).startswith(UNWATCHED) and operator.check(FIRST).startswith(UNWATCHED)


def test_a_member_is_unknown_unless_its_hub_is_watched(hub):
    operator = hub()
    operator.watch(ours=("pin-computes",), by=("nrpe",))
    assert operator.check(FIRST).startswith(UNWATCHED)

    operator.integrate(f"{APP}:nrpe-external-master", "nrpe")
    operator.cloud.settle()
    assert operator.check(FIRST) == f"OK: see the check on {APP}/leader for the cloud"

    operator.juju.remove_relation(f"{APP}:nrpe-external-master", "nrpe")
    operator.cloud.settle()
    assert operator.check(FIRST).startswith(UNWATCHED)


def test_a_member_that_joins_later_learns_that_its_hub_is_watched(stock):
    operator = stock()
    operator.deploy("nova-cloud-controller")
    operator.deploy("nova-compute", app="pin-computes")
    operator.watch(ours=(APP, "pin-computes"))

    operator.integrate("pin-computes:member", f"{APP}:coordinator")
    operator.cloud.settle()

    assert operator.check(FIRST) == operator.check(LAST) == f"OK: see the check on {APP}/leader for the cloud"


def test_commands_are_spelled_for_the_models_juju(watched):
    operator = watched(juju="2.9")
    mishaps.garble(operator)

    operator.wait(31)

    assert "`juju run --unit" in operator.check(CONTROLLER)


def test_text_from_a_databag_stays_one_plain_line(watched):
    operator = watched()
    report = json.loads(operator.peers.bags[operator.ours(LAST)][REPORT])
    report["nova"]["problem"] = "no dpkg | load=1 ü" + "!" * 300
    mishaps.garble(operator, json.dumps(report))

    operator.wait(31)

    assert operator.check(CONTROLLER).startswith(f"WARNING: nova: {LAST}: no dpkg / load=1 ?!!")


def test_a_long_verdict_fits_one_packet():
    alerts = [{"state": "WARNING", "due": 0, "text": "x\n" * 450}] * 3

    code, line = plugin.check(json.dumps({"written": 1, "stale_after": 9, "alerts": alerts}), 1)

    assert code == 1 and len(line.encode()) < 1023 and line.isprintable()


@pytest.mark.parametrize(
    "text",
    [
        *("", "[]", "{}", "null", "[" * 100_000),
        '{"written": 1e999, "stale_after": 9}',
        '{"written": 1, "stale_after": 9, "alerts": [{"state": "FINE", "due": 0, "text": ""}]}',
        '{"written": 99, "stale_after": 9, "alerts": [], "summary": "from before the clock was set back"}',
    ],
    ids=lambda text: text[:20],
)
def test_a_verdict_that_cannot_be_trusted_is_unknown(text):
    assert plugin.check(text, 1)[0] == 3


def test_a_nagios_outside_juju_finds_the_service_under_the_hosts_present_name(watched):
    operator = watched()
    name = operator.ours(FIRST).replace("-", "_").replace("/", "_")
    assert exported(operator, FIRST) == [f"service__juju-nova-compute-0_check_{name}.cfg"]

    tell_from_nrpe(operator, nagios_hostname="site-c0", nagios_host_context="site")

    assert exported(operator, FIRST) == [f"service__site-c0_check_{name}.cfg"]
    lines = operator.cloud.read(FIRST, f"{NAGIOS_EXPORT}/{exported(operator, FIRST)[0]}").splitlines()
    words = [line.split() for line in lines]
    assert ["check_command", f"check_nrpe!check_{name}"] in words and ["servicegroups", "site"] in words


@pytest.mark.parametrize("hostname", ["../../../../etc/cron.d/x", "a\n}", "a b", "a" * 300, "a\n"])
def test_a_host_name_that_is_no_plain_name_is_written_nowhere(watched, hostname):
    operator = watched(computes=1)

    tell_from_nrpe(operator, nagios_hostname=hostname)

    assert exported(operator, FIRST) == [] and operator.check(FIRST).startswith("OK")
    assert "is not a plain name" in operator.logs()


def tell_from_nrpe(operator, **bag):
    nrpe = next(unit for unit in operator.cloud.model.unit(FIRST).subordinates if unit.app.name == "nrpe")
    (relation,) = (each for each in nrpe.app.relations if not each.makes_units)
    operator.cloud.model.write_bag(relation, nrpe, bag)
    operator.cloud.settle()
