"""The first unhealthy unit halts the roll, and whatever dies, the end is the same."""

import pytest

from rigs.operator import APP, CONTROLLER

C0, C1, C2 = (f"nova-compute/{number}" for number in range(3))
SECOND = "nova-cloud-controller/1"


@pytest.fixture
def halted(upgraded):
    operator = upgraded(options={"health_timeout": 20})
    operator.cloud.break_service(C0, "nova-compute")
    operator.run("unpin-rpc")
    return operator


def test_nobody_else_gets_a_turn_while_a_unit_stays_unhealthy(halted):
    halted.cloud.pass_time(1800)

    assert halted.status() == f"blocked: {C0}: nova-compute did not come back; fix it, then run unpin-rpc"
    assert halted.restarted() == [CONTROLLER, C0] and halted.pin_on(C1) == "6.4"


@pytest.mark.parametrize("slow", [False, True], ids=["cleanly", "by-a-kill"])
def test_a_service_that_the_operator_stops_after_a_halt_stays_stopped(upgraded, slow):
    operator = upgraded(computes=1)
    machine = operator.cloud.machine(C0)
    machine.systemd.services["nova-compute"].slow_to_stop = slow
    operator.unpin_until_restarted(C0)
    machine.hung.add("ask_nova.py")
    operator.cloud.settle()
    machine.hung.clear()
    operator.cloud.pass_time(600)

    machine.systemd.systemctl(["stop", "nova-compute"])
    operator.cloud.settle()
    operator.run("unpin-rpc")

    assert not operator.cloud.services(C0)["nova-compute"].active


def test_continuing_without_a_fix_halts_again(halted):
    halted.run("unpin-rpc")

    assert halted.status().startswith(f"blocked: {C0}") and C1 not in halted.restarted()


def test_after_the_fix_unpin_rpc_finishes_the_roll(halted):
    halted.cloud.repair_service(C0, "nova-compute")

    halted.run("unpin-rpc")

    assert halted.caps(C0) == {None} and halted.in_force() == {"6.5"}
    assert halted.restarted() == [CONTROLLER, C0, C1]


def test_replaying_an_old_grant_restarts_nothing(upgraded):
    operator = upgraded(options={"health_timeout": 20})
    operator.cloud.break_service(C0, "nova-compute")
    operator.unpin_until_restarted(C0)
    grant = operator.peers.bags[APP]
    operator.cloud.settle()
    log = list(operator.cloud.world.service_log)

    operator.cloud.model.write_bag(operator.peers, operator.cloud.model.app(APP), grant)
    operator.tick()

    assert operator.cloud.world.service_log == log and operator.pin_on(C1) == "6.4"


def test_an_api_that_listens_but_gives_500_halts_before_the_next_controller(upgraded):
    operator = upgraded(controllers=2, computes=1, options={"health_timeout": 20})
    operator.cloud.break_service(CONTROLLER, "apache2")

    operator.run("unpin-rpc")

    assert operator.status().startswith(f"blocked: {CONTROLLER}: http") and "answers 500" in operator.status()
    assert operator.restarted() == [CONTROLLER]


def test_a_controller_is_not_restarted_while_the_other_is_down(upgraded):
    operator = upgraded(controllers=2, computes=1)
    operator.run("pause", SECOND)

    operator.run("unpin-rpc")

    assert "no other controller is healthy" in operator.status() and operator.restarted() == []


def test_a_unit_that_loses_power_in_its_turn_halts_the_roll_at_the_deadline(upgraded):
    operator = upgraded()
    operator.unpin_until_restarted(C0)

    operator.cloud.power_off(C0)
    operator.cloud.pass_time(1200)
    assert operator.status().startswith(f"blocked: {C0} did not finish its turn in time")
    assert C1 not in operator.restarted()

    operator.cloud.power_on(C0)
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.5"} and operator.restarted() == [CONTROLLER, C0, C1]


def test_leader_elected_alone_continues_the_roll_of_a_force_removed_leader(upgraded):
    operator = upgraded(computes=3)
    operator.lead_from(C2)
    operator.unpin_until_restarted(C0)
    beats = operator.cloud.model.hooks["update-status"]

    operator.juju.remove_unit(C2, force=True)
    operator.cloud.settle()

    assert operator.restarted() == [CONTROLLER, C0, C1] and operator.in_force() == {"6.5"}
    assert operator.cloud.model.hooks["update-status"] == beats


def test_a_hook_killed_between_pause_and_resume_leaves_nothing_masked(upgraded):
    operator = upgraded()
    operator.cloud.kill_hook_once_masked(C0, "nova-compute")

    operator.run("unpin-rpc")

    assert operator.cloud.hooks_killed() == 1 and operator.cloud.machine(C0).systemd.masked == set()
    assert operator.caps(C0) == {None} and operator.restarted() == [CONTROLLER, C0, C1]


def test_wiped_local_state_and_upgrade_charm_mid_roll_give_the_same_plan(upgraded):
    operator = upgraded(computes=3)
    operator.unpin_until_restarted(C0)

    for unit in operator.principals():
        operator.cloud.machine(unit).disk.remove_tree("/var/lib/nova-rpc-pin")
    operator.refresh(APP, operator.cloud.charm())

    assert operator.waves() == [[CONTROLLER], [C0], [C1], [C2]] and operator.in_force() == {"6.5"}
    assert operator.status() == "active: gazpacho on 4 units, not pinned"


def test_a_failed_service_is_started_again_though_its_repair_reset_it(upgraded):
    operator, unit = upgraded(), "nova-compute/0"
    operator.cloud.break_service(unit, "nova-compute")
    operator.run("unpin-rpc")
    operator.cloud.repair_service(unit, "nova-compute")
    operator.cloud.machine(unit).systemd.systemctl(["reset-failed", "nova-compute"])

    operator.run("unpin-rpc")

    assert operator.status() == "active: gazpacho on 3 units, not pinned"
    assert operator.cloud.services(unit)["nova-compute"].active


def test_a_service_that_a_dead_hook_masked_is_started_though_the_packages_cannot_be_read(upgraded):
    operator, unit = upgraded(), "nova-compute/0"
    operator.cloud.kill_hook_once_masked(unit, "nova-compute")
    operator.ask("unpin-rpc")
    operator.until(operator.cloud.hooks_killed)

    operator.cloud.machine(unit).hung.add("dpkg-query")
    operator.cloud.settle()

    service = operator.cloud.services(unit)["nova-compute"]
    assert service.active and not service.masked


def test_a_roll_cannot_turn_manual_while_a_failed_unit_is_still_down(halted):
    assert f"{C0}: nova-compute has not come back" in halted.refused("unpin-rpc", restart="manual")

    halted.cloud.repair_service(C0, "nova-compute")
    halted.cloud.machine(C0).systemd.systemctl(["restart", "nova-compute"])
    halted.cloud.settle()
    halted.run("unpin-rpc", restart="manual")
    assert "run pause, then resume" in halted.status()


@pytest.mark.parametrize("pause_after", ["canary", "each"])
def test_a_turn_that_fails_also_pauses_the_roll_and_is_named(upgraded, pause_after):
    operator = upgraded(options={"health_timeout": 20})
    operator.cloud.break_service(C0, "nova-compute")

    while C0 not in operator.restarted():
        operator.run("unpin-rpc", max_failures=2, pause_after=pause_after)

    assert operator.restarted() == [CONTROLLER, C0] and f"; failed: {C0};" in operator.status()


def test_a_roll_that_halted_behind_ironic_can_go_on_once_ironic_is_done(upgraded):
    operator, conductor = upgraded(ironic_conductors=2, computes=1), "ironic-conductor/0"
    operator.cloud.break_service(conductor, "ironic-conductor")
    operator.run("unpin-rpc")
    operator.ask("unpin-rpc", project="nova")
    operator.cloud.repair_service(conductor, "ironic-conductor")

    operator.run("unpin-rpc", project="ironic")

    assert "no known fault remains; run unpin-rpc" in operator.status()
