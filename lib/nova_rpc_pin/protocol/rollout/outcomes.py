"""Work out how turns have ended. A unit reports the outcome of its restart, and the command reports an upgrade's."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ...findings import Cause
from ...text import application_of
from .. import follower
from ..inputs import Inputs
from ..order import Goal, Order, PauseAfter, Roll, Stage
from ..report import Report, Role
from . import hosts
from .schedule import PROVEN
from .states import AT_WORK, IN_TURN, HostState, Move, Turn

# Each change to a restart's order wakes every unit, so the leader records finished hosts in batches. It waits for one
# finished host per this many units, or until half of the hosts in turn have finished.
_UNITS_FOR_EACH_GATHERED = 60


def collect(order: Order, roll: Roll, inputs: Inputs) -> Roll:
    """Return the roll with its turns updated from the units' reports. Finished turns are dropped."""
    turns, finished = [], []
    for turn in roll.turns:
        reports = inputs.fleet.on(turn.machine)
        if not reports:
            turns += [turn] if _is_kept_unseen(turn, roll, inputs) else []
            continue
        turn = _judged(turn, reports, order, roll, inputs)
        owing = any(hosts.needs_turn(report, order, roll) for report in reports)
        if turn.state is HostState.DONE and not owing:
            finished.append(reports[0])
        elif owing or turn.state not in (HostState.BUSY, HostState.STUCK):
            turns.append(turn)
    if tuple(turns) == roll.turns or _is_still_gathering(roll, turns, finished, inputs):
        return roll
    deadline = inputs.deadline if roll.stage is Stage.ROLLING else roll.deadline
    return _with_finished(replace(roll, turns=tuple(turns), deadline=deadline), finished)


def _is_kept_unseen(turn: Turn, roll: Roll, inputs: Inputs) -> bool:
    """Return whether to keep the turn of a machine that has no report that counts.

    The machine may be down in its turn, so the turn is kept unless the machine is excluded or has left the cloud.
    """
    fleet = inputs.fleet
    if roll.goal is Goal.UPGRADE and turn.state in AT_WORK and not roll.abandoned:
        # An excluded host that had come back stops counting once its upgrade stops its old service.
        return True
    is_excluded = any(report.machine == turn.machine for report in fleet.everyone)
    return not is_excluded and bool(fleet.unheard)


def _judged(turn: Turn, reports: Sequence[Report], order: Order, roll: Roll, inputs: Inputs) -> Turn:
    if roll.goal is not Goal.UPGRADE and turn.state in (HostState.DRAINING, HostState.FAILED):
        turn = _after_restart(turn, reports, order, roll)
    if roll.stage is Stage.ROLLING and _is_late(turn, reports, order, roll, inputs):
        why = Cause.DEADLINE.of(reports[0].unit, action=roll.action)
        return turn.after(Move.FAIL, why.halting(roll.action))
    return turn


def _after_restart(turn: Turn, reports: Sequence[Report], order: Order, roll: Roll) -> Turn:
    answered = [(r, r.turn) for r in reports if r.turn and r.turn.serial == turn.serial]
    for report, outcome in answered:
        if outcome.busy:
            return turn.after(Move.POSTPONE, outcome.fault)
        if outcome.fault:
            why = Cause.UNHEALTHY.of(report.unit, fault=outcome.fault, action=roll.action)
            return turn.after(Move.FAIL, why.halting(roll.action))
    if len(answered) < len(reports):
        return turn
    for report in reports:
        if owed := follower.restarts_owed(report, order):
            why = Cause.UNCHANGED.of(report.unit, services=", ".join(owed), action=roll.action)
            return turn.after(Move.FAIL, why.halting(roll.action))
    return turn.after(Move.PASS)


def _is_late(turn: Turn, reports: Sequence[Report], order: Order, roll: Roll, inputs: Inputs) -> bool:
    """Return whether the turn is past its deadline.

    Each sign of progress by a starting service renews the allowance.
    """
    if turn.state not in IN_TURN or not turn.deadline:
        return False
    if turn.state is HostState.DONE and not any(hosts.needs_turn(report, order, roll) for report in reports):
        return False
    return inputs.now > max(turn.deadline, *(report.still_starting + inputs.allowance for report in reports))


def _is_still_gathering(roll: Roll, turns: list[Turn], finished: list[Report], inputs: Inputs) -> bool:
    if roll.goal is Goal.UPGRADE or roll.stage is not Stage.ROLLING:
        return False
    only_good_news = len(turns) + len(finished) == len(roll.turns) and set(turns) <= set(roll.turns)
    wanted = len(inputs.fleet.everyone) // _UNITS_FOR_EACH_GATHERED
    return only_good_news and len(finished) < min(wanted, sum(turn.state in IN_TURN for turn in turns))


def _with_finished(roll: Roll, finished: list[Report]) -> Roll:
    """Count the finished computes in `proven`, and mark the roll for a pause if `pause-after` asks for that.

    A compute whose services are stopped is not counted, because its turn has proved nothing.
    """
    canaries = [report for report in finished if report.role is Role.COMPUTE and report.running]
    proven = dict(roll.proven)
    for application in (application_of(report.unit) for report in canaries):
        proven[application] = min(PROVEN, proven.get(application, 0) + 1)
    pausing = {PauseAfter.NONE: [], PauseAfter.CANARY: canaries}.get(roll.pause_after, finished)
    return replace(roll, proven=tuple(sorted(proven.items())), pause_due=roll.pause_due or bool(pausing))
