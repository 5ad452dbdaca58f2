"""The scheduler, by cases, and every state that a host can get into."""

import pytest

from nova_rpc_pin.protocol.rollout.schedule import Limits, Schedule, ScheduledHost
from nova_rpc_pin.protocol.rollout.states import HostState, Move, moved

PENDING, DRAINING, BUSY = HostState.PENDING, HostState.DRAINING, HostState.BUSY
UNFINISHED, SKIPPED, FAILED = HostState.UNFINISHED, HostState.SKIPPED, HostState.FAILED
PROVEN = {"a": 3, "b": 3}


def hosts(application, count, state=PENDING, first=0, **fields):
    numbers = range(first, first + count)
    return [ScheduledHost(f"{application}{n}", state, application=application, **fields) for n in numbers]


def next_turns(cloud, batch="100%", share="50%", proven=PROVEN):
    return " ".join(host.name for host in Schedule(cloud, Limits(batch, share, proven)).next_turns())


def test_it_starts_with_one_host_then_a_few_and_then_takes_the_budget():
    waves = Schedule(hosts("a", 100), Limits("30", "50%")).waves()

    assert [len(wave) for wave in waves] == [1, 5, 30, 30, 30, 4]


def test_each_application_has_a_canary_of_its_own():
    cloud = [*hosts("a", 4), *hosts("b", 4)]

    assert next_turns(cloud, proven={}) == "a0"
    assert next_turns(cloud, proven={"a": 1}) == "a0 a1 b0"


def test_no_more_than_half_of_an_application_goes_but_always_one_host():
    assert next_turns([*hosts("a", 5), *hosts("b", 1)]) == "a0 a1 b0"


def test_no_more_than_half_of_an_aggregate_goes_and_others_pass_those_that_must_wait():
    cloud = [*hosts("a", 3, groups=("gpu",)), *hosts("a", 5, first=3)]

    assert next_turns(cloud) == "a0 a3 a4 a5"


@pytest.mark.parametrize("out", [{"state": SKIPPED, "out_of_service": True}, {"state": FAILED}], ids=str)
@pytest.mark.parametrize("count, expected", [(0, "a0 a1 a2"), (2, "a0"), (5, "a0")])
def test_hosts_that_are_out_of_service_use_up_the_budget_but_for_one_turn(out, count, expected):
    assert next_turns([*hosts("a", 20), *hosts("a", count, first=20, **out)], batch="3") == expected


def test_hosts_that_all_seem_to_be_out_of_service_still_keep_to_the_budgets():
    assert next_turns(hosts("a", 4, out_of_service=True)) == "a0 a1"


def test_a_host_that_is_out_of_service_or_was_busy_is_no_canary_and_goes_last():
    cloud = [*hosts("a", 1, out_of_service=True), *hosts("a", 1, BUSY, 1), *hosts("a", 2, first=2, zone="z")]

    waves = Schedule(cloud, Limits("1", "50%")).waves()

    assert [host.name for (host,) in waves] == ["a2", "a3", "a0", "a1"]


def test_the_next_zone_waits_for_the_last_host_of_this_one():
    assert next_turns([*hosts("a", 1, DRAINING, zone="1"), *hosts("a", 9, first=1, zone="2")]) == ""


def test_no_fresh_host_begins_until_the_unfinished_ones_have_come_through():
    assert (
        next_turns([*hosts("a", 8), *hosts("a", 2, UNFINISHED, 8, out_of_service=True)], proven={}) == "a8 a9"
    )
    assert next_turns([*hosts("a", 8), *hosts("a", 1, DRAINING, 8, was=UNFINISHED)]) == ""


def test_hosts_that_failed_before_they_were_touched_still_wait_for_a_canary():
    assert next_turns([*hosts("a", 8), *hosts("a", 4, UNFINISHED, 8)], proven={}) == "a8"


def test_the_control_plane_goes_first_and_alone():
    controllers = hosts("c", 2, is_compute=False)

    assert next_turns([*hosts("a", 4), *controllers]) == "c0"
    assert next_turns([*hosts("a", 4), controllers[0]._replace(state=DRAINING)]) == ""


def test_every_state_can_be_reached_and_only_a_skipped_host_cannot_go_on_to_be_done():
    def reachable(start):
        found = {start}
        for _ in HostState:
            found |= {moved(state, move) for state in found for move in Move}
        return found

    assert reachable(PENDING) == set(HostState)
    assert [state for state in HostState if HostState.DONE not in reachable(state)] == [SKIPPED]
