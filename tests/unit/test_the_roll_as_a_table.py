"""Every move of a roll. Each row is: the order, what the units report, and the order that follows."""

from dataclasses import replace

import pytest

from nova_rpc_pin.findings import Cause
from nova_rpc_pin.openstack.projects import NOVA
from nova_rpc_pin.protocol import leader, requests
from nova_rpc_pin.protocol.fleet import FleetData
from nova_rpc_pin.protocol.options import Options
from nova_rpc_pin.protocol.order import LAST_WAIT_SECONDS, Goal, PauseAfter, Stage
from nova_rpc_pin.protocol.report import Census, Outcome, Service, UnitData
from nova_rpc_pin.protocol.rollout.states import HostState
from rigs import reports
from rigs.reports import BEGUN, GRANT, NEW, NOW, OLD, pinned, turn, unit

CHECKING, ROLLING, PAUSED, HALTED = Stage
CTL, CTL1, A, B, C = "controller/0", "controller/1", "compute/0", "compute/1", "compute/2"
LATE = NOW - 1
SILENT = (Cause.SILENT.of("compute/9"),)


def done(name):
    return unit(name, cap=None, turn=Outcome(GRANT))


def busy(name):
    return unit(name, turn=Outcome(GRANT, fault="instance 1 (snapshot)", busy=True))


def unhealthy(name):
    return unit(name, cap=None, turn=Outcome(GRANT, fault="it did not come back"))


def fleet(*reports, **fields):
    return replace(FleetData(NOVA, reports, Census(BEGUN, NOW)), **fields)


def unpinning(stage=ROLLING, wave=(), postponed=(), **fields):
    """`wave` has the hosts that are in their turns, and `postponed` those that have been busy."""
    late = {"deadline": fields["deadline"]} if "deadline" in fields else {}
    turns = [
        turn(name, was=HostState.BUSY if name in postponed else HostState.PENDING, **late) for name in wave
    ]
    turns += [turn(name, HostState.BUSY) for name in postponed if name not in wave]
    return reports.unpinning(stage, *turns, **fields)


def pinning(**fields):
    return unpinning(goal=Goal.PIN, release=OLD.release, cleared=False, **fields)


WAITING = fleet(unit(CTL), unit(A), unit(B))
# B runs above the cap that the last compute needs.
BEHIND_A = fleet(
    unit(CTL),
    unit(A, turn=Outcome(GRANT)),
    unit(B, services=done(B).services),
    unit("compute/3", runs=OLD),
)

MOVES = {
    # Checking.
    "a fresh census lets the first controller go": (
        unpinning(CHECKING),
        WAITING,
        {"stage": ROLLING, "wave": (CTL,), "cleared": True},
    ),
    "a census from before the request does not": (
        unpinning(CHECKING),
        replace(WAITING, census=Census(BEGUN - 1, NOW)),
        {"stage": CHECKING, "cleared": False},
    ),
    "nor do remembered reports": (unpinning(CHECKING), replace(WAITING, afresh=False), {"stage": CHECKING}),
    "a silent unit is waited for": (
        unpinning(CHECKING),
        replace(WAITING, unheard=SILENT),
        {"stage": CHECKING},
    ),
    "until the deadline": (
        unpinning(CHECKING, deadline=LATE),
        replace(WAITING, unheard=SILENT),
        {"stage": HALTED},
    ),
    "an unreadable unit halts it at once": (
        unpinning(CHECKING),
        fleet(unit(CTL), unit(A, problem="dpkg hangs")),
        {"stage": HALTED, "cleared": False},
    ),
    "a controller with no cover halts it": (
        unpinning(CHECKING),
        fleet(unit(CTL), unit(CTL1, services=(Service("nova-conductor"),))),
        {"stage": HALTED, "wave": ()},
    ),
    # Rolling.
    "a wave is waited for": (unpinning(wave=(CTL,)), WAITING, {"stage": ROLLING, "grant": GRANT}),
    "after the controllers, one compute goes alone": (
        unpinning(wave=(CTL,)),
        fleet(done(CTL), unit(A), unit(B), unit(C)),
        {"wave": (A,)},
    ),
    "then a batch": (unpinning(wave=(A,)), fleet(done(CTL), done(A), unit(B), unit(C)), {"wave": (B, C)}),
    "which stays in one zone": (
        unpinning(wave=(A,)),
        fleet(done(CTL), done(A), unit(B, zone="1"), unit(C, zone="2")),
        {"wave": (B,)},
    ),
    "a busy compute goes last": (
        unpinning(wave=(A,)),
        fleet(done(CTL), busy(A), unit(B)),
        {"wave": (B,), "busy": (A,)},
    ),
    "and waits longer there": (
        unpinning(wave=(B,), postponed=(A,)),
        fleet(done(CTL), unit(A), done(B)),
        {"wave": (A,), "wait": LAST_WAIT_SECONDS},
    ),
    "and if it is still busy, halts the roll": (
        unpinning(wave=(A,), postponed=(A,)),
        fleet(done(CTL), busy(A), done(B)),
        {"stage": HALTED, "stuck": (A,)},
    ),
    "an unhealthy unit halts it, and its wave is kept": (
        unpinning(wave=(A, B)),
        fleet(done(CTL), unhealthy(A), unit(B)),
        {"stage": HALTED, "wave": (B,), "failed": (A,)},
    ),
    "so does a late one": (
        unpinning(wave=(A, B), deadline=LATE),
        fleet(done(CTL), done(A), unit(B)),
        {"stage": HALTED, "failed": (B,)},
    ),
    "and one whose turn restarted nothing": (
        unpinning(wave=(A,)),
        fleet(done(CTL), unit(A, turn=Outcome(GRANT))),
        {"stage": HALTED, "failed": (A,)},
    ),
    "a compute that is left disabled stops further waves": (
        unpinning(wave=(A,)),
        fleet(done(CTL), replace(done(A), left_disabled=True), unit(B)),
        {"stage": HALTED},
    ),
    "something unknown sends it back to checking": (
        unpinning(wave=(CTL,)),
        replace(WAITING, unheard=SILENT),
        {"stage": CHECKING, "cleared": True},
    ),
    "an old unit halts it, and the pins go back": (
        unpinning(wave=(CTL,)),
        fleet(unit(CTL), unit(A, runs=OLD, cap=None)),
        {"stage": HALTED, "cleared": False},
    ),
    "pause-after=first pauses after the first wave": (
        unpinning(wave=(CTL,), waves=1, pause_after=PauseAfter.FIRST),
        fleet(done(CTL), unit(A)),
        {"stage": PAUSED},
    ),
    "but not after one whose hosts were all busy": (
        unpinning(wave=(A,), pause_after=PauseAfter.FIRST),
        fleet(done(CTL), busy(A), unit(B)),
        {"stage": ROLLING, "wave": (B,)},
    ),
    "a host that is done makes room for the next, while another is still down": (
        unpinning(wave=(A, B), proven=(("compute", 1),)),
        fleet(done(CTL), done(A), unit(B), unit(C)),
        {"wave": (B, C)},
    ),
    "unless whole waves are asked for": (
        unpinning(wave=(A, B), proven=(("compute", 1),), pause_after=PauseAfter.EACH),
        fleet(done(CTL), done(A), unit(B), unit(C)),
        {"stage": ROLLING, "wave": (B,)},
    ),
    "max-failures lets it go on past a compute": (
        unpinning(wave=(A,), max_failures=1),
        fleet(done(CTL), unhealthy(A), unit(B)),
        {"stage": ROLLING, "wave": (B,), "failed": (A,)},
    ),
    "but never past a controller": (
        unpinning(wave=(CTL,), max_failures=1),
        fleet(unhealthy(CTL), unit(A)),
        {"stage": HALTED, "wave": ()},
    ),
    "a host that is still starting is not late": (
        unpinning(wave=(A,), deadline=LATE),
        fleet(done(CTL), unit(A, still_starting=NOW - 100)),
        {"stage": ROLLING, "wave": (A,)},
    ),
    "nothing is granted while a unit runs an earlier revision": (
        unpinning(CHECKING),
        replace(WAITING, earlier_revision_units=(UnitData(B),)),
        {"stage": ROLLING, "wave": ()},
    ),
    "a manual roll grants nothing": (
        unpinning(CHECKING, manual=True),
        WAITING,
        {"stage": ROLLING, "wave": ()},
    ),
    "and remembers who has yet to come through": (
        reports.unpinning(CHECKING, turn(CTL, HostState.UNFINISHED), manual=True),
        WAITING,
        {"stage": ROLLING, "wave": (), "unfinished": (CTL,)},
    ),
    # Restarting under the cap, which is urgent.
    "a silent unit does not hold it up": (
        pinning(wave=(A,)),
        replace(BEHIND_A, unheard=SILENT),
        {"stage": ROLLING, "wave": (B,)},
    ),
    "unless it may be down in its turn": (
        pinning(wave=(C,)),
        replace(BEHIND_A, unheard=SILENT),
        {"stage": ROLLING, "wave": (C,)},
    ),
    "or its member's relation has gone": (
        replace(pinning(wave=(C,)), links=("member",)),
        BEHIND_A,
        {"stage": ROLLING, "wave": (C,)},
    ),
    "and then the deadline halts it": (
        pinning(wave=(C,), deadline=LATE),
        replace(BEHIND_A, unheard=SILENT),
        {"stage": HALTED},
    ),
    "a unit that has left the cloud is not waited for": (
        pinning(wave=(C,)),
        BEHIND_A,
        {"stage": ROLLING, "wave": (B,)},
    ),
    # Waiting for the operator.
    "paused stays paused": (unpinning(PAUSED), WAITING, {"stage": PAUSED}),
    "halted stays halted, though the unit has come through": (
        unpinning(HALTED, wave=(A,)),
        fleet(done(CTL), done(A), unit(B)),
        {"stage": HALTED},
    ),
}

REQUESTS = {
    "unpin-rpc only checks at first": (pinned(), requests.Unpin(), {"goal": Goal.UNPIN, "stage": CHECKING}),
    "it goes on from a halt by way of checking, with the unfinished wave": (
        unpinning(HALTED, wave=(A,), batch_size="7"),
        requests.Unpin(),
        {"stage": CHECKING, "unfinished": (A,), "batch_size": "7"},
    ),
    "it leaves a wave in flight alone": (
        unpinning(wave=(A,)),
        requests.Unpin(),
        {"stage": ROLLING, "grant": GRANT},
    ),
    "stop-roll takes the grant away": (unpinning(wave=(A,)), requests.stop, {"stage": PAUSED, "wave": (A,)}),
    "pin-rpc turns an unpin round": (
        unpinning(wave=(A,)),
        requests.Pin(),
        {"goal": Goal.PIN, "cleared": False},
    ),
    "pin-rpc on an upgraded cloud moves the pin up": (pinned(), requests.Pin(), {"goal": Goal.RAISE}),
}


def following(order, data, request=None):
    return leader.next_order(order, data, Options(batch_size="2", max_share="100%"), NOW, request)


def fields(roll, wanted):
    """Besides the roll's own, there is a field for each state of a host, and `wave` for those in their turns."""
    derived = {state.value: tuple(each.machine for each in roll.in_state(state)) for state in HostState}
    derived.update(
        wave=tuple(each.machine for each in roll.in_turn),
        grant=max((each.serial for each in roll.in_turn), default=0),
        wait=max(map(roll.wait_of, roll.in_turn), default=0),
    )
    return {name: derived[name] if name in derived else getattr(roll, name) for name in wanted}


@pytest.mark.parametrize("case", MOVES)
def test_a_move(case):
    order, data, expected = MOVES[case]

    assert fields(following(order, data).roll, expected) == expected


@pytest.mark.parametrize("case", REQUESTS)
def test_a_request(case):
    order, request, expected = REQUESTS[case]

    assert fields(following(order, WAITING, request).roll, expected) == expected


def test_after_the_last_wave_the_order_has_neither_roll_nor_pin():
    order = following(unpinning(wave=(A,)), fleet(done(CTL), done(A)))

    assert (order.roll, order.pin, order.settled) == (None, None, NEW.release)


@pytest.mark.parametrize("finished, is_granted", [(4, False), (5, True)])
def test_in_a_large_cloud_a_few_good_turns_are_gathered_into_one_order(finished, is_granted):
    names = [f"compute/{number}" for number in range(300)]
    data = fleet(done(CTL), *map(done, names[:finished]), *map(unit, names[finished:]))
    before = unpinning(wave=names[:30], batch_size="30", proven=(("compute", 3),))

    after = following(before, data).roll

    assert (after != before.roll, len(after.in_turn)) == (is_granted, 30)
