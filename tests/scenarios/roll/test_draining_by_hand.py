"""drain-host, check-host and enable-host, which go around a unit's upgrade."""

import pytest

from rigs.operator import APP, CONTROLLER

HOST, SECOND = "nova-compute/0", "nova-cloud-controller/1"


def test_a_drained_compute_is_out_of_scheduling_until_it_is_enabled_and_status_says_so(deployed):
    operator = deployed()

    operator.run("drain-host", operator.ours(HOST))
    operator.cloud.power_off(HOST)
    operator.cloud.power_on(HOST)
    operator.tick()
    assert "drain-host" in operator.cloud.nova.disabled()[HOST]
    assert operator.status().endswith(f"out of service until enable-host: {HOST}")
    assert operator.status_beside(HOST) == "maintenance: epoxy, not pinned, out of service until enable-host"

    operator.run("enable-host", operator.ours(HOST))
    assert (
        operator.cloud.nova.disabled() == {} and operator.status() == "active: epoxy on 3 units, not pinned"
    )


def test_a_busy_compute_is_told_of_and_stays_disabled(deployed):
    operator = deployed()
    migration = operator.cloud.operations.begin("live migration", "nova-compute/1", HOST)

    answer = operator.ask("drain-host", operator.ours(HOST), wait=1, stop="if-idle")

    assert (
        answer.failed and answer.results["busy"] == str(migration) and HOST in operator.cloud.nova.disabled()
    )
    assert operator.cloud.services(HOST)["nova-compute"].active
    migration.finish()
    assert operator.run("drain-host", operator.ours(HOST))["result"].endswith("and idle")


@pytest.mark.parametrize("is_busy", [False, True])
def test_with_no_wait_it_only_tells(deployed, is_busy):
    operator = deployed()
    before = operator.status()
    if is_busy:
        operator.cloud.operations.begin("snapshot", HOST)

    answer = operator.ask("drain-host", operator.ours(HOST), wait=0)
    operator.cloud.settle()

    assert answer.failed == ("busy" in answer.results) == is_busy
    assert operator.cloud.nova.disabled() == {} and operator.status() == before


def test_the_hook_that_finds_a_compute_idle_also_stops_it(deployed):
    operator, hooks = deployed(), {}
    operator.cloud.world.observers.append(lambda e: hooks.update({(e.kind, e.subject): e.context}))

    operator.run("drain-host", operator.ours(HOST), stop="if-idle")

    assert hooks["drain", "nova-compute-0"] is hooks["stop", "nova-compute"] is not None


def test_a_stopped_compute_is_not_waited_for(deployed):
    operator = deployed()
    operator.run("pause", HOST)
    operator.cloud.operations.begin("stop", HOST)

    assert "busy" not in operator.run("drain-host", operator.ours(HOST))


def test_it_fails_when_nova_cannot_tell(deployed):
    operator = deployed()
    operator.run("pause", CONTROLLER)

    assert "Nova cannot say whether" in operator.refused("drain-host", operator.ours(HOST))


def test_a_compute_that_its_operator_disabled_stays_so(deployed):
    operator = deployed()
    operator.cloud.nova.disable(HOST, "a bad disk")

    operator.run("drain-host", operator.ours(HOST))
    operator.run("enable-host", operator.ours(HOST))

    assert operator.cloud.nova.disabled() == {HOST: "a bad disk"}


def test_a_roll_does_not_enable_it(upgraded):
    operator = upgraded()
    operator.run("drain-host", operator.ours(HOST))

    operator.run("unpin-rpc")

    assert HOST in operator.restarted() and list(operator.cloud.nova.disabled()) == [HOST]


def test_auto_unpin_waits_until_the_last_host_is_back_in_service(upgraded):
    operator = upgraded(but=HOST, options={"auto_unpin": True})
    operator.run("drain-host", operator.ours(HOST))

    operator.upgrade(HOST)
    assert operator.restarted() == []

    operator.run("enable-host", operator.ours(HOST))
    assert operator.pins() == {None}


def test_it_refuses_during_the_hosts_turn(upgraded):
    operator = upgraded()
    operator.unpin_until_restarted(HOST)

    assert "a rolling restart is working on this host" in operator.refused("drain-host", operator.ours(HOST))


def drained(operator):
    return [operator.cloud.machine(unit).haproxy.states for unit in (CONTROLLER, SECOND)]


def on_both(operator, action, **params):
    return [operator.ask(action, operator.ours(unit), **params) for unit in (CONTROLLER, SECOND)]


def test_an_api_comes_out_of_every_haproxy_once_its_connections_end(deployed):
    operator = deployed(controllers=2)
    world = operator.cloud.world
    ends = operator.cloud.machine(CONTROLLER).haproxy.connections["nova-cloud-controller-1"] = world.now + 9

    on_both(operator, "drain-host", api=SECOND)
    assert drained(operator) == 2 * [{"nova-cloud-controller-1": "drain"}] and ends <= world.now < ends + 2

    operator.run("pause", SECOND)  # haproxy now shows it as down, and not as drained.
    on_both(operator, "enable-host", api=SECOND)
    assert drained(operator) == [{}, {}]


def test_the_last_api_that_is_up_stays_in(deployed):
    operator = deployed(controllers=2)
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["stop", "apache2"])

    assert all("no other unit" in answer.message for answer in on_both(operator, "drain-host", api=SECOND))
    assert drained(operator) == [{}, {}] and "enable-host" not in operator.status_beside(SECOND)


def test_a_server_that_its_operator_took_out_of_haproxy_stays_out(deployed):
    operator = deployed(controllers=2)
    operator.cloud.machine(CONTROLLER).haproxy.states["nova-cloud-controller-1"] = "maint"

    on_both(operator, "drain-host", api=SECOND)
    on_both(operator, "enable-host")

    assert drained(operator) == [{"nova-cloud-controller-1": "maint"}, {}]


@pytest.mark.parametrize("unit", ["nova-compute/0", "", "nova-cloud-controller/0; shutdown sessions"])
def test_a_wrong_unit_changes_nothing(deployed, unit):
    operator = deployed(controllers=2)

    assert "api: " in operator.refused("drain-host", operator.ours(CONTROLLER), api=unit)
    assert drained(operator) == [{}, {}]


def test_removal_puts_everything_back(deployed):
    operator = deployed(controllers=2)
    operator.run("drain-host", operator.ours(HOST))
    on_both(operator, "drain-host", api=SECOND)

    operator.remove(APP)
    operator.cloud.settle()

    assert operator.cloud.nova.disabled() == {} and drained(operator) == [{}, {}]
    assert operator.files_of_ours(HOST) == operator.files_of_ours(SECOND) == []


def test_a_drain_that_removal_could_not_end_is_ended_by_enable_host_in_the_next_deployment(deployed):
    operator = deployed()
    operator.run("drain-host", operator.ours(HOST))
    operator.cloud.machine(HOST).hung.add("ask_nova.py")
    operator.remove(APP)
    operator.cloud.settle()
    operator.cloud.machine(HOST).hung.clear()
    operator.deploy()
    assert list(operator.cloud.nova.disabled()) == [HOST]

    operator.run("enable-host", operator.ours(HOST))

    assert operator.cloud.nova.disabled() == {}


def test_the_check_goes_by_what_runs(deployed):
    operator = deployed(options={"health_timeout": 10})

    def check():
        return operator.ask("check-host", operator.ours(HOST), release="2026.1").message

    operator.upgrade(CONTROLLER)
    assert "has epoxy installed, and not gazpacho" in check()
    operator.cloud.machine(HOST).apt.upgrade("gazpacho", restart=False)
    assert "nova-compute started before that" in check()
    operator.run("pause", HOST)
    assert "is not running nova-compute" in check()
    operator.run("resume", HOST)
    operator.cloud.cell("cell1").cut_off()
    assert "has not reported to Nova's database" in check()
    operator.cloud.cell("cell1").reconnect()
    assert check() == ""
