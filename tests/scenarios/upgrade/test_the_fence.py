"""Guests are locked for their host's window, in a restart and in an upgrade, and what gets past that is named."""

import json
import re

import pytest

from nova_rpc_pin.machine.restart import fence, harms
from rigs.cloud import OperationFailed
from rigs.operator import APP
from rigs.simulated.witness import Upgrader

FIRST, SECOND = "nova-compute/0", "nova-compute/1"
HOST = "nova-compute-0"
GUEST = f"guest {HOST}-a of project tenant-1"


def guest_of(operator, host=HOST):
    return operator.cloud.guests.on(host)[0]


def locks(operator):
    return {guest.name: guest.locked_by for guest in operator.cloud.guests.all if guest.locked_by}


def owners_locks(*numbers):
    return {f"nova-compute-{number}-b": "owner" for number in numbers}


def once_down(operator, then):
    """Do this when the first compute's service next stops."""
    observers = operator.cloud.world.observers

    def observe(effect):
        if (effect.kind, effect.subject, effect.machine.hostname) == ("stop", "nova-compute", HOST):
            observers.remove(observe)
            then()

    observers.append(observe)


def restart(operator):
    operator.run("unpin-rpc")
    status = operator.status()
    if status.startswith("active"):
        operator.run("migrate-data")
    return status


def upgrade(operator):
    ended = operator.go()
    operator.cloud.settle()
    return ended.out + ended.err


@pytest.fixture(params=[restart, upgrade])
def work(request, cloud):
    """The operator, and a function that does the work and returns what the operator is shown."""
    operator = cloud(controllers=1, computes=2)
    if request.param is restart:
        operator.run("pin-rpc")
        operator.upgrade_all()
    return operator, lambda: request.param(operator)


@pytest.fixture
def stopped(deployed):
    operator = Upgrader(deployed({"health_timeout": 10}).cloud)
    operator.run("drain-host", operator.ours(FIRST), stop="if-idle")
    return operator


def test_an_owner_is_refused_in_the_window_and_keeps_their_own_lock(work):
    operator, run = work
    refusals = []

    def resize():
        try:
            operator.cloud.guests.request(guest_of(operator), "resize")
        except OperationFailed as refusal:
            refusals.append(str(refusal))

    once_down(operator, resize)
    run()

    operator.assert_finished()
    assert refusals == [f"409: Instance {HOST}-a is locked"] and locks(operator) == owners_locks(0, 1)


def test_a_lost_snapshot_is_named_and_stops_nothing(work):
    operator, run = work
    once_down(operator, lambda: operator.cloud.guests.request(guest_of(operator), "createImage"))

    run()

    operator.assert_finished()
    told = f"While {FIRST} was down, {GUEST} has lost its createImage"
    assert [line for line in operator.history() if "guest" in line] == [told]


def test_damage_stops_the_work_once_before_the_next_host(work):
    operator, run = work
    once_down(operator, lambda: operator.cloud.guests.request_as_admin(guest_of(operator), "resize"))
    before = operator.runs(SECOND)

    assert f"{FIRST}: {GUEST} is in ERROR after resize" in run()
    assert operator.runs(SECOND) == before and operator.cloud.guests.fenced() == []
    assert f"While {FIRST} was down, {GUEST} is in ERROR after resize" in operator.history()

    run()
    operator.assert_finished()


def test_an_operation_that_slips_in_before_the_lock_is_waited_for_with_no_lock(work):
    operator, run = work
    world, begun = operator.cloud.world, []

    def slip_in(effect):
        if (effect.kind, effect.subject) == ("lock", HOST) and not begun:
            begun.append(operator.cloud.operations.begin("snapshot", FIRST, seconds=30))

    world.observers.append(slip_in)
    run()

    operator.assert_finished()
    assert not begun[0].ruined and operator.cloud.guests.fenced() == []


def test_a_host_whose_guests_cannot_be_locked_is_not_stopped(work):
    operator, run = work
    operator.cloud.machine(FIRST).hung.add("fence_guests.py")
    before = operator.runs(FIRST)

    assert "its guests could not be locked" in run()
    assert operator.runs(FIRST) == before


@pytest.mark.parametrize("silent", ["ask_nova.py", "fence_guests.py"])
@pytest.mark.parametrize("way", ["restart", "upgrade"])
def test_damage_is_named_even_if_the_host_was_stopped_anyway_without_locks(cloud, way, silent):
    operator = cloud(controllers=1, computes=2)
    hung = operator.cloud.machine(FIRST).hung

    def resize():
        hung.clear()
        operator.cloud.guests.request(guest_of(operator), "resize")

    if way == "restart":
        operator.run("pin-rpc")
        operator.upgrade_all()
        hung.add(silent)
        once_down(operator, resize)
        operator.run("unpin-rpc", restart_anyway=FIRST)
        told = operator.status()
    else:
        operator.once("drain-host", operator.ours(FIRST), lambda: hung.add(silent))
        once_down(operator, resize)
        ended = operator.go(f"--restart-anyway={FIRST}")
        assert ended.code == 1 and f"{FIRST} was stopped without locks on its guests" in ended.out
        told = ended.err

    assert f"{FIRST}: {GUEST} is in ERROR after resize" in told


def test_a_healthy_host_is_not_offered_for_forcing_down_because_of_its_guests(cloud):
    operator = cloud(controllers=1, computes=2)
    once_down(operator, lambda: operator.cloud.guests.request_as_admin(guest_of(operator), "resize"))

    told = operator.go().err

    assert f"nova-compute is healthy on {FIRST}" in told and "--down" not in told


def test_a_host_that_does_not_come_back_stays_fenced_until_it_is_repaired(work):
    operator, run = work
    once_down(operator, lambda: operator.cloud.break_service(FIRST, "nova-compute"))
    run()

    operator.cloud.pass_time(2 * fence.LEASE_SECONDS)
    assert operator.cloud.guests.fenced() == [guest_of(operator)]

    operator.cloud.repair_service(FIRST, "nova-compute")
    operator.cloud.machine(FIRST).systemd.systemctl(["restart", "nova-compute"])
    operator.cloud.settle()
    assert operator.cloud.guests.fenced() == []


def test_what_the_operator_has_interrupted_on_purpose_is_named_and_stops_nothing(upgraded):
    operator = upgraded()
    rebuild = operator.cloud.operations.begin("rebuild", FIRST)

    operator.run("unpin-rpc", restart_anyway=FIRST)

    assert operator.status().endswith("not pinned")
    assert any(
        f"guest {rebuild.guest} of project tenant-1 is in ERROR" in line for line in operator.history()
    )


def test_the_command_names_the_harm_of_the_upgrade_and_of_the_unpin_again_in_its_record(cloud):
    operator = cloud(controllers=1, computes=2)

    def snapshot():
        operator.cloud.guests.request(guest_of(operator), "createImage")

    once_down(operator, snapshot)
    operator.once("unpin-rpc", f"{APP}/leader", lambda: once_down(operator, snapshot))
    ended = operator.go("--format=json")

    events = [json.loads(line) for line in ended.out.splitlines()]
    harmed = [event for event in events if event["event"] == "guest-harmed"]
    facts = {"unit": FIRST, "guest": f"{HOST}-a", "project": "tenant-1", "action": "createImage"}
    assert ended.code == 0 and len(harmed) == 2 and all(facts.items() <= each.items() for each in harmed)
    assert len(re.findall(f"harmed  While {FIRST} was down, {GUEST}", events[-1]["message"])) == 2


def test_harm_leaves_the_report_after_a_day_and_stays_in_the_history(stopped):
    stopped.cloud.guests.request(guest_of(stopped), "createImage")
    stopped.run("resume", stopped.ours(FIRST))
    assert "1 guest harmed in the last day" in stopped.run("rpc-status")["nova"]

    stopped.cloud.world.now += harms.KEPT_SECONDS
    stopped.tick()

    assert "harmed" not in stopped.run("rpc-status")["nova"]
    assert sum(GUEST in line for line in stopped.history()) == 1


def test_a_drain_without_a_stop_locks_nothing(deployed):
    operator = deployed()

    operator.run("drain-host", operator.ours(FIRST))

    assert operator.cloud.guests.fenced() == []


def test_the_locks_outlast_a_reboot_and_go_with_the_resume(stopped):
    stopped.cloud.power_off(FIRST)
    stopped.cloud.power_on(FIRST)
    stopped.tick()
    assert stopped.cloud.guests.fenced() == [guest_of(stopped)]

    stopped.run("resume", stopped.ours(FIRST))

    assert locks(stopped) == owners_locks(0, 1)


@pytest.mark.parametrize("how", ["lapse", "force down", "evacuate", "remove the charm"])
def test_a_controller_unlocks_the_guests_of_a_dead_host(stopped, how):
    cloud, guest = stopped.cloud, guest_of(stopped)
    cloud.power_off(FIRST)
    stopped.tick()
    assert cloud.guests.fenced() == [guest]

    if how == "lapse":
        cloud.pass_time(fence.LEASE_SECONDS)
    elif how == "force down":
        cloud.nova.force_down(FIRST)
    elif how == "evacuate":
        stopped.cloud.guests.move(guest, "nova-compute-1")
    else:
        stopped.remove(APP)
    stopped.tick()

    assert locks(stopped) == owners_locks(0, 1)


def test_locks_that_nova_will_not_lift_show_in_status_until_it_does(stopped):
    hung = stopped.cloud.machine(FIRST).hung
    hung.add("fence_guests.py")
    stopped.run("resume", stopped.ours(FIRST))
    stopped.run("enable-host", stopped.ours(FIRST))

    expected = f"blocked: the guests of {FIRST} are still locked"
    assert stopped.status().startswith(expected) and stopped.status_beside(FIRST).startswith(expected)
    assert "could not be unlocked" in stopped.refused("check-host", stopped.ours(FIRST), release="epoxy")

    hung.clear()
    stopped.tick()
    stopped.tick()
    assert stopped.status().startswith("active") and locks(stopped) == owners_locks(0, 1)


def test_a_removal_that_cannot_unlock_says_how_to(stopped):
    for unit in stopped.principals():
        stopped.cloud.machine(unit).hung.add("fence_guests.py")

    stopped.remove(APP)
    stopped.cloud.settle()

    assert "Guests may still be locked" in stopped.logs() and "server list --all-projects" in stopped.logs()


@pytest.mark.parametrize("seconds, is_waited_for", [(400, True), (4000, False)])
def test_the_only_controller_closes_its_api_and_lets_operations_end_before_its_conductor_stops(
    cloud, seconds, is_waited_for
):
    operator = cloud(controllers=1, computes=1)
    simulated, seen = operator.cloud, []
    haproxy = simulated.machine("nova-cloud-controller/0").haproxy

    def observe(effect):
        if (effect.kind, effect.subject) == ("stop", "nova-conductor"):
            seen.append((list(haproxy.states.values()), len(simulated.operations.on("nova-compute-0"))))

    def snapshot():
        simulated.operations.begin("snapshot", "nova-compute/0", seconds=seconds)

    simulated.world.observers.append(observe)
    operator.once("drain-host", operator.ours("nova-cloud-controller/0"), snapshot)
    ended = operator.go("--pause-after=first")

    assert seen == [(["drain"], 0 if is_waited_for else 1)] and haproxy.states == {}
    assert (
        "Stopping the only controller, although the cloud is still busy with instance guest-1" in ended.out
    ) != is_waited_for


def test_the_guests_of_a_host_that_died_in_its_turn_are_locked_again_for_the_rest_of_it(cloud):
    operator, fenced = cloud(controllers=1, computes=2), []
    operator.once("openstack-upgrade", FIRST, lambda: operator.cloud.power_off(FIRST))
    operator.go()
    operator.cloud.pass_time(fence.LEASE_SECONDS + 3600)
    operator.cloud.power_on(FIRST)
    operator.tick()
    assert operator.cloud.guests.fenced() == []
    operator.once("openstack-upgrade", FIRST, lambda: fenced.extend(operator.cloud.guests.fenced()))

    assert operator.go().code == 0

    assert fenced == [guest_of(operator)] and operator.cloud.guests.fenced() == []


def test_they_are_locked_again_even_if_the_host_has_its_new_packages_and_cannot_start(cloud):
    operator = cloud(controllers=1, computes=2)
    operator.once("resume", FIRST, lambda: operator.cloud.power_off(FIRST))
    operator.go()
    operator.cloud.pass_time(fence.LEASE_SECONDS + 3600)
    operator.cloud.break_service(FIRST, "nova-compute")
    operator.cloud.power_on(FIRST)
    operator.tick()

    assert operator.go().code == 1 and operator.cloud.guests.fenced() == [guest_of(operator)]

    operator.cloud.repair_service(FIRST, "nova-compute")
    assert operator.go().code == 0 and operator.cloud.guests.fenced() == []
