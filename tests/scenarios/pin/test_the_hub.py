"""Members report to a coordinator in place of their peers, and no change in that lifts a pin."""

import pytest

from rigs.operator import APP, CONTROLLER

FIRST, LAST = "nova-compute/0", "nova-compute/1"
MEMBER = "pin-computes"


def join(operator, cross_model=False):
    operator.deploy("nova-compute", app=MEMBER)
    operator.cloud.model.integrate(f"{MEMBER}:member", f"{APP}:coordinator", cross_model=cross_model)
    operator.cloud.settle()


@pytest.fixture
def hub(stock):
    def start(cross_model=False, **how):
        operator = stock(**how)
        operator.deploy("nova-cloud-controller")
        join(operator, cross_model)
        return operator

    return start


def test_a_members_hook_does_not_list_its_peers(hub):
    operator = hub()
    ours = operator.agent(LAST)
    operator.cloud.model.update_status([ours])

    assert not ours.is_leader and operator.cloud.step(ours).calls["relation-list"] == 1


@pytest.mark.parametrize("cross_model", [False, True])
def test_a_whole_upgrade(hub, cross_model):
    operator = hub(cross_model)
    assert operator.status() == "active: epoxy on 3 units, not pinned"
    operator.run("pre-upgrade-check", target="gazpacho")
    operator.run("pin-rpc")
    assert operator.pins() == {"6.4"}

    operator.upgrade_all(but=LAST)
    assert f"{LAST} still runs epoxy" in operator.refused("unpin-rpc")
    operator.upgrade(LAST)
    operator.run("unpin-rpc")

    assert operator.waves() == [[CONTROLLER], [FIRST], [LAST]] and operator.in_force() == {"6.5"}
    assert operator.status() == "active: gazpacho on 3 units, not pinned"


def test_a_members_leader_refers_the_operator_to_the_hub(hub):
    assert f"`juju run {APP}/leader pin-rpc`" in hub().refused("pin-rpc", f"{MEMBER}/leader")


def test_a_members_pending_unit_holds_the_pin(hub):
    operator = hub()
    operator.upgrade_all()
    operator.juju.add_unit("nova-compute")
    operator.cloud.power_off("nova-compute/2")

    operator.ask("unpin-rpc")
    operator.cloud.pass_time(60)

    assert operator.restarted() == [] and "nova-compute/2 has not reported" in operator.status()


def test_a_member_that_joins_mid_upgrade_keeps_its_pin(stock):
    operator = stock()
    operator.deploy("nova-cloud-controller")
    operator.deploy("nova-compute", app=MEMBER)
    operator.upgrade_all(but=LAST)
    seen = set()
    operator.cloud.world.observers.append(lambda _: seen.add(operator.pin_on(FIRST)))

    operator.integrate(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.tick()

    assert seen == {"6.4"} and operator.restarted() == []
    assert operator.status() == f"active: pinned to epoxy (6.4); 2/3 run gazpacho; waiting for {LAST}"


def test_removing_the_relation_while_pinned_lifts_no_pin_on_either_side(hub):
    operator = hub()
    operator.upgrade_all(but=LAST)

    operator.juju.remove_relation(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.tick()

    assert f"relation to {MEMBER} went away" in operator.refused("unpin-rpc")
    assert f"relation to {APP} went away" in operator.refused("unpin-rpc", f"{MEMBER}/leader")
    assert operator.pins() == {"6.4"}

    operator.integrate(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.upgrade(LAST)
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.5"}


def test_a_hub_that_loses_a_member_while_nothing_is_pinned_does_not_say_that_all_is_well(hub):
    operator = hub()

    operator.juju.remove_relation(f"{MEMBER}:member", f"{APP}:coordinator")
    operator.tick()

    assert operator.status().startswith("waiting") and "has no nova-rpc-pin unit" in operator.status()


def test_members_that_are_all_new_keep_their_pin_when_the_coordinator_goes_away(hub):
    operator = hub()
    operator.configure(MEMBER, auto_unpin=True)
    operator.upgrade(FIRST, LAST)

    operator.juju.remove_application(APP)
    operator.tick()

    assert operator.pin_on(FIRST) == operator.pin_on(LAST) == "6.4" and operator.restarted() == []
    assert operator.status(MEMBER).startswith(f"blocked: the relation to {APP} went away")


def test_a_roll_goes_no_further_once_its_coordinator_has_gone(hub):
    operator = hub()
    operator.upgrade_all()
    operator.unpin_until_restarted(FIRST)

    operator.juju.remove_application(APP, force=True)
    operator.cloud.pass_time(900)

    assert operator.restarted() == [CONTROLLER, FIRST] and operator.pin_on(LAST) == "6.4"
    assert operator.cloud.services(FIRST)["nova-compute"].active


def test_a_charm_that_uses_the_library_joins_the_same_way(deployed):
    operator, example = deployed(computes=0, examples=1), "nova-example/0"
    operator.integrate("nova-example:member", f"{APP}:coordinator")
    operator.upgrade(CONTROLLER)
    assert f"{example} still runs epoxy" in operator.refused("unpin-rpc")

    operator.refresh("nova-example", operator.cloud.example_charm("gazpacho"))
    operator.run("unpin-rpc")

    assert operator.waves() == [[CONTROLLER], [example]] and operator.in_force() == {"6.5"}


def test_a_member_whose_principal_has_been_removed_is_named_and_can_be_excluded(hub):
    operator = hub(computes=1)
    operator.upgrade_all()
    operator.remove("nova-compute")
    operator.configure(excluded_hosts=FIRST)
    operator.run("unpin-rpc")
    operator.cloud.pass_time(1200)
    assert operator.status().endswith(f"add {MEMBER} to excluded-hosts; then run unpin-rpc")

    operator.configure(excluded_hosts=f"{FIRST},{MEMBER}")
    operator.run("unpin-rpc")

    assert operator.status().startswith(
        "waiting: gazpacho on 1 unit, not pinned; nova-compute on nova-compute-0"
    )
    operator.cloud.machine(FIRST).power_off()
    operator.cloud.pass_time(600)
    assert operator.status() == "active: gazpacho on 1 unit, not pinned"


@pytest.mark.parametrize("pinned", [False, True])
def test_status_gives_the_cure_for_a_unit_that_left_with_its_members_last_leader(hub, pinned):
    operator = hub(computes=1)
    if pinned:
        operator.run("pin-rpc")

    operator.cloud.power_off(FIRST)
    operator.cloud.model.remove_unit(FIRST, force=True)
    operator.tick()

    assert f"if it is dead, add {FIRST} to excluded-hosts" in operator.status()


def test_a_member_whose_last_unit_left_it_without_a_goal_state_can_be_excluded(hub):
    operator = hub(computes=1)
    operator.cloud.machine(FIRST).hung.add("goal-state")
    operator.tick()
    operator.remove("nova-compute")
    operator.cloud.settle()

    assert f"if it is dead, add {MEMBER} to excluded-hosts" in operator.refused("unpin-rpc")
    operator.configure(excluded_hosts=MEMBER)
    operator.run("unpin-rpc")
