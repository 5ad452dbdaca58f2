"""`rpc-status` tells what the leader decided in the last upgrades, when, and why."""

import json
from unittest import mock

import pytest

from nova_rpc_pin.history import events
from nova_rpc_pin.juju import record
from nova_rpc_pin.juju.keys import HISTORY
from rigs.operator import APP, CONTROLLER, LEADER

C0, C1 = "nova-compute/0", "nova-compute/1"


def stored(operator):
    return operator.peers.bags[APP]


def test_a_whole_upgrade(upgraded):
    operator = upgraded()
    operator.run("unpin-rpc")
    operator.run("migrate-data")

    assert operator.history() == [
        "Pinned to epoxy (6.4), because pin-rpc was run",
        f"The cloud is mixed: gazpacho is on {CONTROLLER}, and the oldest release is epoxy",
        f"Upgraded to gazpacho: {CONTROLLER}",
        f"Upgraded to gazpacho: {C0}, {C1}",
        "Confirmed that gazpacho is on all 3 units",
        "Began the unpin, because unpin-rpc was run",
        f"Began a wave of the unpin on: {CONTROLLER}",
        f"Finished and healthy: {CONTROLLER}",
        f"Began a wave of the unpin on: {C0}",
        f"Finished and healthy: {C0}",
        f"Began a wave of the unpin on: {C1}",
        f"Finished and healthy: {C1}",
        "Unpinned, with gazpacho and no cap on 3 units",
        f"Began the online data migrations on {CONTROLLER}, because migrate-data was run",
        "The online data migrations of gazpacho are done",
    ]


def test_json_has_each_events_time_kind_and_units_on_its_first_page_only(upgraded):
    operator = upgraded()
    operator.cloud.world.now = 1_800_003_600.0
    operator.run("unpin-rpc")

    shown = json.loads(operator.run("rpc-status", format="json")["history"])

    assert shown["events"][6] == {
        "at": "2027-01-15T09:00:00Z",
        "kind": "wave-began",
        "text": "Began a wave of the unpin on",
        "units": [CONTROLLER],
        "project": "nova",
    }
    assert "history" not in operator.run("rpc-status", format="json", page=2)


def test_each_units_upgrade_has_its_own_time_and_is_told_once(deployed):
    operator = deployed(computes=3)
    for time, units in ((3600, [CONTROLLER]), (7200, [C0, C1]), (9000, ["nova-compute/2"])):
        operator.cloud.world.now = 1_800_000_000.0 + time
        operator.upgrade(*units)
    operator.tick()
    operator.configure("nova-compute", openstack_origin=operator.cloud.origin("epoxy"))
    operator.juju.add_unit("nova-compute")
    operator.cloud.settle()
    operator.cloud.world.now = 1_800_010_800.0
    operator.upgrade("nova-compute/3")

    assert [line for line in operator.run("rpc-status")["history"].splitlines() if "Upgraded" in line] == [
        f"2027-01-15T09:00:00Z  Upgraded to gazpacho: {CONTROLLER}",
        f"2027-01-15T10:00:00Z  Upgraded to gazpacho: {C0}, {C1}",
        "2027-01-15T10:30:00Z  Upgraded to gazpacho: nova-compute/2",
        "2027-01-15T11:00:00Z  Upgraded to gazpacho: nova-compute/3",
    ]


def test_a_pin_by_the_apt_hook(deployed):
    operator = deployed()

    operator.upgrade(CONTROLLER)

    why = f"the apt hook pinned {CONTROLLER} before its packages were upgraded"
    assert operator.history()[1] == f"Pinned to epoxy (6.4), because {why}"


def test_a_pin_of_a_cloud_that_was_mixed_already_blames_no_apt_hook(stock):
    operator = stock()
    operator.upgrade(CONTROLLER, C0)
    operator.deploy()

    operator.run("pin-rpc")

    assert operator.history()[1:] == [
        "Pinned to epoxy (6.4), because the cloud runs more than one release",
        "Began the pinning restart, because pin-rpc was run",
        f"Began a wave of the pinning restart on: {CONTROLLER}",
        f"Finished and healthy: {CONTROLLER}",
        f"Began a wave of the pinning restart on: {C0}",
        f"Finished and healthy: {C0}",
        "Ended the pinning restart, because nothing more needs a restart",
    ]


def test_a_halt_is_told_once_however_long_it_lasts_and_its_wave_ends_only_after_the_fix(upgraded):
    operator = upgraded(options={"health_timeout": 10})
    operator.cloud.break_service(C0, "nova-compute")
    operator.run("unpin-rpc")
    operator.configure(health_timeout=20)
    operator.cloud.repair_service(C0, "nova-compute")

    operator.run("unpin-rpc", batch_size="1")

    assert operator.history()[8:13] == [
        f"Began a wave of the unpin on: {C0}",
        f"Halted: {C0}: nova-compute did not come back; fix it, then run unpin-rpc",
        "Resumed the unpin (batch-size=1), because unpin-rpc was run",
        f"Began a wave of the unpin on: {C0}",
        f"Finished and healthy: {C0}",
    ]


def test_a_busy_host_and_the_override(upgraded):
    operator = upgraded()
    operation = operator.cloud.operations.begin("snapshot", "nova-compute-1", seconds=10**6)
    operator.run("unpin-rpc")

    operator.run("unpin-rpc", restart_anyway=C1)

    history = operator.history()
    assert history.count(f"{C1} was not restarted, because it was busy with {operation}") == 2
    assert history[-5] == f"Resumed the unpin (restart-anyway={C1}), because unpin-rpc was run"
    assert (
        f"While {C1} was down, guest {operation.guest} of project tenant-1 has lost its snapshot" in history
    )


def test_a_pause_a_stop_and_a_change_of_mind(upgraded):
    operator = upgraded()
    operator.run("unpin-rpc", pause_after="first")
    operator.run("stop-roll")

    operator.run("pin-rpc")

    assert operator.history()[8:11] == [
        "Paused the unpin after wave 1, because pause-after is first",
        "Stopped the unpin, because stop-roll was run",
        "Replaced the unpin with the pinning restart, because pin-rpc was run",
    ]


def test_an_unpin_that_is_given_up_before_any_restart_is_not_told_as_finished(upgraded):
    operator = upgraded()
    operator.cloud.cell("cell1").cut_off()
    operator.run("unpin-rpc")

    operator.run("pin-rpc")

    assert operator.history()[-1] == "Ended the unpin, because pin-rpc was run"


def test_who_was_excluded_is_told_again_with_the_unpin(upgraded):
    operator = upgraded(but=C1, options={"auto_unpin": True})
    operator.cloud.power_off(C1)
    operator.cloud.nova.force_down(C1)
    operator.cloud.pass_time(600)

    operator.configure(excluded_hosts=C1)
    operator.configure(excluded_hosts="")

    history = operator.history()
    assert f"Added to excluded-hosts, and so no longer holding the pin: {C1}" in history
    assert "Began the unpin, because auto-unpin is on, and all are upgraded" in history
    assert f"Unpinned, with gazpacho and no cap on 2 units, not counting the excluded hosts: {C1}" in history
    assert f"Taken out of excluded-hosts: {C1}" in history


def test_ironics_events_name_it(deployed):
    operator = deployed(ironic_conductors=1)

    operator.run("pin-rpc")

    assert [line.partition(" (")[0] for line in operator.history()] == [
        "ironic: Pinned to epoxy",
        "Pinned to epoxy",
    ]


def test_it_survives_a_change_of_leader_and_a_refresh_in_the_middle_of_a_wave(upgraded):
    undisturbed, operator = upgraded(), upgraded()
    undisturbed.run("unpin-rpc")
    operator.unpin_until_restarted(C0)

    operator.cloud.model.elect(operator.agent(C1))
    operator.refresh(APP, operator.cloud.charm())

    assert operator.history() == undisturbed.history()
    assert operator.history(operator.ours(C0)) == operator.history()


def test_it_costs_no_hook(upgraded):
    def hooks():
        operator = upgraded()
        with mock.patch.object(operator.cloud.model, "begin", wraps=operator.cloud.model.begin) as begin:
            operator.run("unpin-rpc")
        return begin.call_count, stored(operator).get(HISTORY)

    count, history = hooks()
    with mock.patch.object(record, "add"):
        assert hooks() == (count, None) and history


def test_a_hubs_members_are_not_sent_it(stock):
    operator = stock()
    operator.deploy("nova-cloud-controller")
    operator.deploy("nova-compute", app="member")
    operator.integrate("member:member", f"{APP}:coordinator")
    operator.cloud.settle()

    operator.run("pin-rpc")

    assert operator.history() == ["Pinned to epoxy (6.4), because pin-rpc was run"]
    assert operator.history("member/leader") == []


def test_it_keeps_the_last_upgrades_and_says_how_much_has_gone(deployed):
    operator = deployed(release="zed", target="antelope", computes=1)
    for release in ("antelope", "bobcat", "caracal", "dalmatian"):
        operator.run("pin-rpc")
        operator.upgrade_all(release)
        operator.run("unpin-rpc")

    first, *rest = operator.run("rpc-status", format="history")["history"].splitlines()

    assert first.endswith("events dropped to save space: see `juju debug-log`")
    assert [line.split()[3] for line in rest if "  Pinned to" in line] == ["antelope", "bobcat", "caracal"]


def test_beside_the_table_a_long_one_is_shortened_to_its_pin_and_its_last_waves(upgraded):
    operator = upgraded(computes=14)
    operator.run("unpin-rpc", batch_size="1")

    first, *rest = operator.run("rpc-status")["history"].splitlines()

    assert first == "Shortened: format=history has all of it" and len(rest) == 25 < len(operator.history())
    assert "Pinned to epoxy" in rest[0] and "Finished and healthy: nova-compute/13" in rest[-2]


def test_a_roll_of_two_thousand_waves_keeps_its_pin_its_halt_and_its_last_wave_within_the_limit():
    history = events.History().followed_by([events.Event(1, "pinned", "Pinned")])
    waves = [events.Event(n, "wave-began", f"Wave {n} began", (f"nova-compute/{n}",)) for n in range(2000)]

    history = history.followed_by([*waves[:9], events.Event(9, "roll-halted", "Halted"), *waves[9:]])

    assert events.MAX_BYTES - 200 < len(record.wire.encode(history)) <= events.MAX_BYTES
    assert [event.text for event in history.events[:2]] == ["Pinned", "Halted"]
    assert history.events[-1] == waves[-1] and history.dropped + len(history.events) == 2002


@pytest.mark.parametrize("text", ["{", '{"format":1,"events":[{"at":1,"kind":"x","text":"\\u001b[2J"}]}'])
def test_a_damaged_history_stops_nothing_and_begins_again(deployed, text):
    operator = deployed()
    stored(operator)[HISTORY] = text
    assert "cannot be read" in operator.run("rpc-status")["history-fault"]

    operator.run("pin-rpc")

    assert operator.history() == ["Pinned to epoxy (6.4), because pin-rpc was run"]


def test_one_of_a_later_revision_is_kept(deployed):
    operator = deployed()
    stored(operator)[HISTORY] = '{"format":1,"events":[{"at":1,"kind":"unheard-of","text":"News","more":1}]}'
    operator.run("pin-rpc")
    assert operator.history()[0] == "News"

    stored(operator)[HISTORY] = '{"format":2}'
    operator.run("unpin-rpc", LEADER)

    assert stored(operator)[HISTORY] == '{"format":2}' and operator.pins() == {None}
