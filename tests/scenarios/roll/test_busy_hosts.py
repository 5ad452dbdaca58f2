"""A compute takes no new guests during its turn, restarts only when it is idle, and is enabled again."""

import pytest

from rigs.operator import APP, CONTROLLER

C0, C1, C2 = (f"nova-compute/{number}" for number in range(3))
STEADY = "active: gazpacho on {} units, not pinned"


def drained(operator):
    return [row.host for row in operator.cloud.databases.drained()]


def until_disabled(operator, unit, **params):
    assert not operator.ask("unpin-rpc", **params).failed
    operator.until(lambda: unit in operator.cloud.nova.disabled())


def test_each_compute_is_disabled_when_it_stops_and_enabled_by_the_end(upgraded):
    operator, seen = upgraded(), []
    operator.cloud.world.observers.append(
        lambda e: (e.kind, e.subject) == ("stop", "nova-compute") and seen.append(drained(operator))
    )

    operator.run("unpin-rpc")

    assert seen == [["nova-compute-0"], ["nova-compute-1"]] and drained(operator) == []


def test_an_idle_compute_is_stopped_by_the_hook_that_disabled_it(upgraded):
    operator, hooks = upgraded(computes=1), {}
    operator.cloud.world.observers.append(lambda e: hooks.update({(e.kind, e.subject): e.context}))

    operator.run("unpin-rpc")

    assert hooks["drain", "nova-compute-0"] is hooks["stop", "nova-compute"] is not None


def test_a_halted_roll_leaves_no_compute_disabled(upgraded):
    operator = upgraded()
    operator.cloud.break_service(C0, "nova-compute")

    operator.run("unpin-rpc")

    assert "did not come back" in operator.status() and drained(operator) == []


def test_a_short_operation_is_waited_for_and_named(upgraded):
    operator = upgraded()
    snapshot = operator.cloud.operations.begin("snapshot", C0, seconds=30)
    until_disabled(operator, C0)

    operator.until(lambda: str(snapshot) in operator.status_beside(C0))
    operator.cloud.settle()

    assert operator.restarted() == [CONTROLLER, C0, C1] and not snapshot.ruined


def test_an_operation_that_begins_after_the_host_was_found_idle_is_seen_just_before_the_stop(upgraded):
    operator = upgraded()
    operator.cloud.operations.begin("resize", C0, seconds=10)
    until_disabled(operator, C0)
    operator.until(lambda: '"done":true' in operator.cloud.read(C0, "/etc/nova-rpc-pin/drain.json"))
    assert C0 not in operator.restarted()
    snapshot = operator.cloud.operations.begin("snapshot", C0, seconds=30)

    operator.cloud.settle()

    assert not snapshot.ruined and operator.status() == STEADY.format(3)


def test_both_ends_of_a_long_migration_go_last_and_do_not_hold_up_their_wave(upgraded):
    operator = upgraded(computes=4, options={"batch_size": "3", "max_share": "100%"})
    migration = operator.cloud.operations.begin("migration", C1, C2, seconds=600)

    operator.unpin_until_restarted("nova-compute/3")
    operator.until(lambda: f"in turn once idle: {C1} and 1 more" in operator.status())
    operator.cloud.settle()

    assert operator.waves() == [[CONTROLLER], [C0], ["nova-compute/3"], [C1, C2]] and not migration.ruined


def test_a_busy_host_is_enabled_again_before_the_next_is_disabled(upgraded):
    operator, most = upgraded(computes=3, options={"batch_size": "1"}), []
    operator.cloud.operations.begin("migration", C0, C1, seconds=600)
    operator.cloud.world.observers.append(lambda _: most.append(len(drained(operator))))

    operator.run("unpin-rpc")

    assert max(most) == 1 and operator.restarted() == [CONTROLLER, C2, C0, C1]


@pytest.fixture
def stuck(upgraded):
    operator = upgraded()
    operator.task = operator.cloud.operations.begin("rebuilding", C0)
    operator.run("unpin-rpc")
    return operator


def test_a_host_that_is_still_busy_at_the_end_halts_the_roll_and_is_named(stuck):
    assert stuck.status() == (
        f"blocked: {C0} is still busy with instance guest-1 (rebuilding); when that has ended, run unpin-rpc, "
        f"or if it is stuck, run unpin-rpc restart-anyway={C0}"
    )
    assert stuck.restarted() == [CONTROLLER, C1] and drained(stuck) == []

    stuck.task.finish()
    stuck.run("unpin-rpc")

    assert stuck.restarted() == [CONTROLLER, C1, C0] and stuck.status() == STEADY.format(3)


@pytest.mark.parametrize("name", [C0, "Nova-Compute-0", f" '{C0}*', "])
def test_restart_anyway_restarts_the_host_that_it_names(stuck, name):
    stuck.run("unpin-rpc", restart_anyway=name)

    assert stuck.task.ruined and stuck.status() == STEADY.format(3)


def test_restart_anyway_spares_other_hosts_and_ends_with_its_roll(upgraded):
    operator = upgraded()
    tasks = [operator.cloud.operations.begin("rebuilding", unit) for unit in (C0, C1)]
    operator.run("unpin-rpc", restart_anyway=C0)
    assert [task.ruined for task in tasks] == [True, False]

    task = operator.cloud.operations.begin("rebuilding", C0)
    operator.run("pin-rpc")
    assert not task.ruined and operator.status().endswith(f"run pin-rpc restart-anyway={C0}")

    operator.run("pin-rpc", restart_anyway=C0)
    assert task.ruined and operator.in_force() == {"6.4"}


@pytest.mark.parametrize("action", ["pin-rpc", "unpin-rpc"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nova-compute/9", "'nova-compute/9' is not a compute here"),
        (CONTROLLER, f"'{CONTROLLER}' is not a compute here"),
        ("$(reboot)", "'$(reboot)' is neither a host name nor a unit name"),
    ],
)
def test_a_wrong_name_fails_the_action_in_one_line_and_changes_nothing(deployed, action, name, cause):
    operator = deployed(computes=1)
    before = dict(operator.peers.bags[APP])

    assert operator.refused(action, restart_anyway=name) == f"restart-anyway: {cause}"
    assert operator.peers.bags[APP] == before


def test_when_nova_does_not_answer_the_roll_halts(upgraded):
    operator = upgraded()
    operator.cloud.machine(C0).hung.add("ask_nova.py")

    operator.run("unpin-rpc")
    assert operator.status().startswith(f"blocked: {C0}: it was not restarted, because Nova cannot say")
    assert operator.restarted() == [CONTROLLER]

    operator.cloud.machine(C0).hung.clear()
    operator.run("unpin-rpc")
    assert operator.status() == STEADY.format(3)


def test_a_compute_that_could_not_be_enabled_again_blocks_until_it_is(upgraded):
    operator = upgraded()
    operator.cloud.operations.begin("snapshot", C0, seconds=30)
    until_disabled(operator, C0)
    operator.cloud.machine(C0).hung.add("ask_nova.py")
    operator.cloud.settle()
    assert "may still be disabled" in operator.run("rpc-status")["nova"] and drained(operator) != []

    operator.cloud.machine(C0).hung.clear()
    operator.cloud.pass_time(600)

    assert drained(operator) == [] and operator.status().endswith("run unpin-rpc to go on")


def test_with_no_controller_related_the_roll_works_and_says_first_that_it_cannot_check(stock):
    operator = stock()
    operator.deploy("nova-compute")
    operator.upgrade_all()
    snapshot = operator.cloud.operations.begin("snapshot", C0, seconds=30)

    result = operator.run("unpin-rpc")["result"]

    assert result.startswith("no controller is related, so the roll cannot check")
    assert operator.status() == STEADY.format(2) and not snapshot.ruined


def test_a_host_that_the_operator_disabled_stays_so_with_their_reason(upgraded):
    operator = upgraded()
    operator.cloud.nova.disable(C0, "its fans are failing")
    until_disabled(operator, C1)
    operator.cloud.nova.disable(C1, "so are these")

    operator.cloud.settle()

    assert operator.cloud.nova.disabled() == {C0: "its fans are failing", C1: "so are these"}
    assert operator.status() == STEADY.format(3)


def test_an_ironic_compute_is_waited_for_and_never_disabled(upgraded):
    operator, unit = upgraded(), C1
    operator.append(unit, "[DEFAULT]\ncompute_driver = ironic.IronicDriver", "/etc/nova/nova-compute.conf")
    deploy, disabled = operator.cloud.operations.begin("spawning", unit, seconds=300), set()
    operator.cloud.world.observers.append(lambda _: disabled.update(drained(operator)))

    operator.run("unpin-rpc")

    assert disabled == {"nova-compute-0"} and unit in operator.restarted() and not deploy.ruined


@pytest.mark.parametrize("what", ["application", "relation"])
def test_removal_enables_a_compute_that_is_waiting_for_its_restart(upgraded, what):
    operator = upgraded()
    operator.cloud.operations.begin("snapshot", C0)
    until_disabled(operator, C0)

    if what == "application":
        operator.remove(APP)
    else:
        operator.juju.cli("remove-relation", APP, "nova-compute")
    operator.cloud.settle()

    assert drained(operator) == [] and C0 not in operator.restarted()


def test_removal_that_cannot_enable_it_gives_the_command(upgraded):
    operator = upgraded()
    until_disabled(operator, C0)
    operator.cloud.machine(C0).hung.add("ask_nova.py")

    operator.remove(APP)
    operator.cloud.settle()

    assert "openstack compute service set --enable nova-compute-0 nova-compute" in operator.logs()


def test_a_halt_enables_a_compute_whose_packages_cannot_be_read(upgraded):
    operator = upgraded()
    operator.cloud.operations.begin("snapshot", C0)
    until_disabled(operator, C0)
    operator.cloud.machine(C0).hung.add("dpkg-query")

    operator.cloud.settle()

    assert "dpkg-query did not finish" in operator.status() and drained(operator) == []
