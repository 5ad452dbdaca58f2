"""Every transition of a roll.

    checking -> rolling   A census that is newer than the request finds nothing that holds the pin.
    checking -> halted    It finds something that will not clear by itself, or the deadline passes.
    rolling  -> rolling   The whole wave is healthy, so the next one is granted.
    rolling  -> checking  Something unknown turns up. What is lifted stays so, but no more is.
    rolling  -> paused    `pause-after` says so.
    rolling  -> halted    A unit is unhealthy or late, or a controller has no other to cover for it.
    any      -> halted    The release changes. If an old unit has turned up, every pin goes back.

Only the operator leaves paused and halted, and always by way of checking.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from . import duty, waves
from .errors import printable
from .findings import Cause, Finding, some
from .fleet import Tally
from .order import Goal, Order, PauseAfter, Roll, Stage
from .policy import Policy
from .releases import name_of
from .report import Report, Role

# On top of `health-timeout`: a hook may queue behind the principal's, and a service may be slow to stop.
GRACE_SECONDS = 420
# A restart under the cap is urgent, so it waits only this long for a census: enough to try three controllers.
_PIN_PATIENCE_SECONDS = 270

MAY_CLEAR = {Cause.SILENT, Cause.NO_CENSUS, Cause.ROW_LAGGING, Cause.ROW_RETURNED, Cause.GOAL_STATE}


@dataclass(frozen=True)
class Moment:
    """What a transition may look at."""

    tally: Tally
    policy: Policy
    now: int
    serial: int  # Of the order that is being made.
    ironic: Stage | None = None  # Of a roll of Ironic that must finish before this one starts.

    @property
    def deadline(self) -> int:
        return self.now + self.policy.health_timeout + GRACE_SECONDS


def begin(order: Order, goal: Goal, release: int, at: Moment) -> Order:
    """Start a roll, or continue the one that is there. Its unfinished wave goes first in either case."""
    last = order.roll
    deadline = at.now + _PIN_PATIENCE_SECONDS if goal is Goal.PIN else at.deadline
    wave = tuple(sorted({report.machine for report in unfinished(last, at.tally)})) if last else ()
    if last and (last.goal, last.release) == (goal, release):
        roll = replace(
            last, stage=Stage.CHECKING, serial=at.serial, deadline=deadline, wave=wave, grant=0, reason=""
        )
    else:
        # If the pin went on while all ran this release, no `auto` can have cached an older one.
        abandoned = order.pin is not None and order.settled == release
        roll = Roll(goal, release, Stage.CHECKING, at.serial, deadline, wave=wave, doubt_auto=not abandoned)
    return replace(order, roll=roll)


def unfinished(roll: Roll, tally: Tally) -> list[Report]:
    members = (report for report in tally.counted if report.machine in roll.wave)
    return [r for r in members if not (r.turn and r.turn.serial == roll.grant and not r.turn.fault)]


def advance(order: Order, at: Moment) -> Order:
    roll = order.roll
    if roll is None:
        return order
    if void := _void(order, roll, at.tally):
        return void
    if roll.stage in (Stage.HALTED, Stage.PAUSED):
        return order
    for report in unfinished(roll, at.tally):
        if report.turn and report.turn.serial == roll.grant:
            return _halt(
                order, roll, Cause.UNHEALTHY.of(report.unit, fault=report.turn.fault, action=roll.action)
            )
    return _check(order, roll, at) if roll.stage is Stage.CHECKING else _roll(order, roll, at)


def _halt(order: Order, roll: Roll, why: Finding) -> Order:
    reason = str(why) if "-rpc" in why.cure else f"{why}; then run {roll.action}"
    return replace(order, roll=replace(roll, stage=Stage.HALTED, reason=printable(reason)))


def _void(order: Order, roll: Roll, tally: Tally) -> Order | None:
    """A roll is for one release."""
    oldest = tally.oldest
    if oldest is None or (roll.stage is Stage.HALTED and not roll.cleared):
        return None
    if roll.goal is Goal.PIN:
        changed = order.pin is not None and order.pin.release != roll.release
    else:
        # Until the roll is cleared, an old row may only be an old census, which the check will renew.
        reported = min((report.levels[0].release for report in tally.counted if report.levels), default=0)
        changed = (tally.newest, oldest.release if roll.cleared else reported) != (roll.release, roll.release)
    if not changed:
        return None
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    release = oldest.release if oldest.release < roll.release else tally.newest
    units = [r.unit for r in tally.counted if any(level.release == release for level in r.levels)]
    if roll.cleared and oldest.release == roll.release:
        # The next upgrade has begun. It needs the pin of the release that all were seen to run, and no lower.
        order = replace(order, pin=oldest, raised=roll.release)
    why = Cause.RELEASE_CHANGED.of(some(units) or "a host in Nova's services table", release=name_of(release))
    return _halt(order, replace(roll, cleared=False), why)


def _check(order: Order, roll: Roll, at: Moment) -> Order:
    tally, fleet = at.tally, at.tally.fleet
    if roll.goal is Goal.PIN and not roll.wave and not any(duty.above_pin(r, order) for r in tally.counted):
        return replace(order, roll=None)
    if at.ironic in (Stage.HALTED, Stage.PAUSED):
        return _halt(order, roll, Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    if at.ironic:
        return order if at.now < roll.deadline else replace(order, roll=replace(roll, deadline=at.deadline))
    has_census = not tally.controllers or (tally.census is not None and tally.census.serial >= roll.serial)
    has_rosters = fleet.rosters is None or fleet.rosters >= roll.serial
    late = at.now > roll.deadline
    if roll.goal is Goal.PIN:
        return _grant(order, roll, at) if has_census or late else order

    holds = tally.holds if has_census else tally.unit_holds
    lasting = [hold for hold in holds if hold.cause not in MAY_CLEAR]
    if has_census and has_rosters and not holds:
        return _cleared(order, roll, at) if fleet.afresh else order
    if not lasting and not late:
        return order
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    silence = (
        Cause.NO_CENSUS.of(tally.census_taker) if not has_census else Cause.SILENT.of("a member's leader")
    )
    return _halt(order, roll, (*lasting, *holds, silence)[0])


def _cleared(order: Order, roll: Roll, at: Moment) -> Order:
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None, pin=at.tally.oldest, raised=roll.release)
    return _grant(order, replace(roll, cleared=True), at)


def _roll(order: Order, roll: Roll, at: Moment) -> Order:
    tally = at.tally
    if roll.goal is Goal.UNPIN and tally.holds:
        return replace(
            order, roll=replace(roll, stage=Stage.CHECKING, serial=at.serial, deadline=at.deadline)
        )
    if waiting := unfinished(roll, tally):
        if at.now <= roll.deadline:
            return order
        return _halt(order, roll, Cause.DEADLINE.of(some([r.unit for r in waiting], 3), action=roll.action))
    for report in tally.counted:
        if report.machine in roll.wave and (owed := duty.restarts_owed(report, order)):
            return _halt(
                order, roll, Cause.UNCHANGED.of(report.unit, services=", ".join(owed), action=roll.action)
            )
    # A canary that turned out to be stopped has proved nothing.
    sang = any(r.role is Role.COMPUTE and r.running for r in tally.counted if r.machine in roll.wave)
    roll = replace(roll, canary=roll.canary or sang)
    stops = roll.pause_after is PauseAfter.EACH or (roll.pause_after is PauseAfter.FIRST and roll.waves == 1)
    if roll.wave and stops and waves.remaining(tally, order, roll, at.policy):
        return replace(order, roll=replace(roll, stage=Stage.PAUSED, wave=()))
    return _grant(order, roll, at)


def _grant(order: Order, roll: Roll, at: Moment) -> Order:
    """Give the next wave its turn, or finish."""
    tally = at.tally
    if at.policy.faults:
        return _halt(order, roll, at.policy.faults[0])
    again = [] if roll.manual else unfinished(roll, tally)
    ahead = waves.remaining(tally, replace(order, roll=roll), replace(roll, wave=()), at.policy)
    if again or (ahead and not roll.manual):
        wave = again or ahead[0]
        for report in wave:
            if duty.restarts_owed(report, order) and not waves.has_witness(report, tally, roll):
                why = Cause.NO_WITNESS.of(report.unit, role=report.role.value, action=roll.action)
                return _halt(order, roll, why)
        granted = replace(
            roll,
            stage=Stage.ROLLING,
            grant=at.serial,
            deadline=at.deadline,
            wave=tuple(sorted({report.machine for report in wave})),
            waves=roll.waves + (not again),
        )
        return replace(order, roll=granted)
    if roll.goal is Goal.PIN:
        return replace(order, roll=None)

    # Those that need no restart lift their pins without a grant. Wait until the last has said so.
    pinned = [report.unit for report in tally.counted if report.pin]
    if not pinned and not ahead:
        return replace(order, roll=None, pin=None, settled=roll.release, raised=0, aborted=0)
    if roll.stage is not Stage.ROLLING or roll.wave:
        return replace(order, roll=replace(roll, stage=Stage.ROLLING, wave=(), deadline=at.deadline))
    if at.now > roll.deadline and not roll.manual:
        return _halt(order, roll, Cause.DEADLINE.of(some(pinned, 3), action=roll.action))
    return order
