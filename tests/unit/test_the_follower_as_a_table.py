"""What an order asks of one machine. Each row is a case, and its answer."""

from dataclasses import replace

import pytest

from nova_rpc_pin.protocol import follower
from nova_rpc_pin.protocol.order import Exclusion, Goal, Order, Stage
from nova_rpc_pin.protocol.report import Service
from rigs.reports import NEW, NOW, OLD, OLDER, pinned, turn, unit, unpinning

A, ROLLING = "compute/0", Stage.ROLLING
ITS_TURN = unpinning(ROLLING, turn(A))
PINNING = unpinning(ROLLING, turn(A), goal=Goal.PIN, release=OLD.release, cleared=False)


def running(**fields):
    return unit(A, services=(replace(Service("nova-compute", running=True, level=NEW), **fields),))


# The order, the pin that is held, this machine's older code, and the pin that must be on disk under new code.
PINS = {
    "a steady cloud needs none": (Order(oldest=NEW), None, [], None),
    "the order's pin is taken": (pinned(), None, [], OLD),
    "an older unit elsewhere pins it, unasked": (Order(oldest=OLD), None, [], OLD),
    "so does its own outgoing code, with no order at all": (Order(), None, [OLD], OLD),
    "the lowest wins": (pinned(), None, [OLDER], OLDER),
    "one that is held stays when the order has none": (Order(oldest=NEW), OLD, [], OLD),
    "and when the order's is higher": (pinned(), OLDER, [], OLDER),
    "unless the leader has moved the pin up": (pinned(raised=OLD.release), OLDER, [], OLD),
    "one that an unpin has lifted stays off": (unpinning(), None, [], None),
    "but not while that is only checking": (unpinning(Stage.CHECKING), None, [], OLD),
}

# The report, the order, and whether it owes a restart, has its turn, and may lift its pin.
TURNS = {
    "with no roll, nothing": (unit(A), pinned(), (False, False, False)),
    "its turn": (unit(A), ITS_TURN, (True, True, True)),
    "another's turn": (unit(A), unpinning(ROLLING, turn("compute/1")), (True, False, False)),
    "what is stopped needs no turn to lift": (running(running=False), unpinning(), (False, False, True)),
    "nor what already runs free": (running(), unpinning(), (False, False, True)),
    "an auto of unknown age is restarted": (running(auto=True), ITS_TURN, (True, True, True)),
    "unless no older cap was ever in force": (
        running(auto=True),
        unpinning(doubt_auto=False),
        (False, False, True),
    ),
    "a manual roll lifts without a turn": (unit(A), unpinning(manual=True), (True, False, True)),
    "a grant expires": (unit(A), unpinning(ROLLING, turn(A, deadline=NOW - 1)), (True, False, False)),
    "a halt voids it": (unit(A), unpinning(Stage.HALTED, turn(A)), (True, False, False)),
    "so does stop-roll": (unit(A), unpinning(Stage.PAUSED, turn(A)), (True, False, False)),
    "and a machine that cannot be read": (unit(A, problem="dpkg hangs"), ITS_TURN, (True, False, False)),
    "or that is excluded": (unit(A), replace(ITS_TURN, excluded=(Exclusion(A, 1),)), (True, False, False)),
    "or whose release is not the roll's": (unit(A, runs=OLD, cap=OLDER), ITS_TURN, (True, False, False)),
    "pin-rpc restarts what runs above the pin, and lifts nothing": (running(), PINNING, (True, True, False)),
    "and leaves what runs under it": (unit(A), PINNING, (False, True, False)),
}

# The report, the order, and whether to disable, restart though busy, and restart though Nova is silent.
DRAINS = {
    "a compute is disabled, and must be idle": (unit(A), ITS_TURN, (True, False, False)),
    "an Ironic one stays enabled": (unit(A, ironic_filters=()), ITS_TURN, (False, False, False)),
    "restart-anyway": (unit(A), unpinning(ROLLING, turn(A), anyway=(A,)), (True, True, True)),
    "no controller is related": (unit(A), replace(ITS_TURN, census=None), (True, False, True)),
}


@pytest.mark.parametrize("case", PINS)
def test_the_pin_that_must_be_on_disk(case):
    order, held, older, expected = PINS[case]

    assert follower.required_pin(order, held, NEW, older) == expected


@pytest.mark.parametrize("case", TURNS)
def test_restarts_turns_and_lifting(case):
    report, order, expected = TURNS[case]

    owes, grant = follower.restarts_owed(report, order), follower.grant_for(report, order, NOW)

    assert (bool(owes), grant is not None, follower.may_lift(report, order, NOW)) == expected


@pytest.mark.parametrize("case", DRAINS)
def test_how_a_compute_is_drained(case):
    report, order, expected = DRAINS[case]

    grant = follower.grant_for(report, order, NOW)

    assert (grant.disable, grant.even_if_busy, grant.even_if_nova_is_silent) == expected
