"""Every transition of a roll.

    checking -> rolling   A census that is newer than the request finds nothing that holds the pin.
    checking -> halted    It finds something that will not clear by itself, or the deadline passes.
    rolling  -> rolling   Each unit of the wave is healthy, or was busy and goes last. The next wave is granted.
    rolling  -> checking  Something unknown turns up. What is lifted stays so, but no more is.
    rolling  -> paused    `pause-after` says so, or the operator runs `stop-roll`, as they may while checking.
    rolling  -> halted    A unit is unhealthy or late, a controller has no other to cover for it, or all that is
                          left is still busy.
    any      -> halted    The release changes. If an old unit has turned up, every pin goes back.

Only the operator leaves paused and halted, and always by way of checking.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterable, Sequence

from . import duty, waves
from .findings import Cause, Finding, some
from .fleet import Tally
from .order import FIRST_WAIT_SECONDS, LAST_WAIT_SECONDS, Goal, Order, PauseAfter, Roll, Stage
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


def ironic_first(ironic: Order | None, order: Order) -> Stage | None:
    """A compute that starts while no Ironic conductor runs can put its instances in ERROR."""
    theirs = ironic.roll if ironic else None
    if theirs is None or order.roll is None or theirs.manual or Goal.RAISE in (theirs.goal, order.roll.goal):
        return None
    under_way = theirs.stage in (Stage.CHECKING, Stage.ROLLING)
    return theirs.stage if under_way or order.roll.goal is Goal.UNPIN else None


def begin(order: Order, goal: Goal, release: int, at: Moment) -> Order:
    """Start a roll, or continue the one that is there. Its unfinished wave goes first in either case."""
    last = order.roll
    deadline = at.now + _PIN_PATIENCE_SECONDS if goal is Goal.PIN else at.deadline
    # If the pin went on while all ran this release, no `auto` can have cached an older one.
    abandoned = order.pin is not None and order.settled == release
    roll = Roll(goal, release, Stage.CHECKING, at.serial, deadline, doubt_auto=not abandoned)
    if last:
        roll = replace(roll, wave=_machines(waves.unfinished(last, at.tally)), held_over=last.held_over)
    if last and (last.goal, last.release) == (goal, release):
        roll = _continued(roll, last)
    return replace(order, roll=roll)


def _continued(roll: Roll, last: Roll) -> Roll:
    """Keep the progress and the parameters. The grant, the halt, and who was stuck are forgotten."""
    still_to_pause = last.stage is Stage.HALTED and last.first_wave >= last.waves
    return replace(
        roll,
        waves=last.waves,
        canary=last.canary,
        cleared=last.cleared,
        doubt_auto=last.doubt_auto,
        postponed=last.postponed,
        batch_size=last.batch_size,
        pause_after=last.pause_after,
        first_wave=last.waves + (not roll.wave) if still_to_pause else last.first_wave,
        manual=last.manual,
        anyway=last.anyway,
    )


def collect(order: Order, tally: Tally) -> Order:
    """Take in what the wave's turns have shown: that a compute can come through, and who was busy."""
    roll = order.roll
    if roll is None or not roll.wave:
        return order
    members = waves.members(roll, tally)
    # A canary that turned out to be stopped has proved nothing.
    proved = any(r.role is Role.COMPUTE and r.running and waves.came_through(r, roll) for r in members)
    roll = replace(roll, canary=roll.canary or proved)
    busy = {report.machine for report in members if (turn := waves.outcome(report, roll)) and turn.busy}
    if busy:
        wave = tuple(machine for machine in roll.wave if machine not in busy)
        roll = replace(
            roll,
            wave=wave,
            waves=roll.waves if wave else max(0, roll.waves - 1),  # A wave that was all busy was none.
            stuck=tuple(sorted({*roll.stuck, *busy.intersection(roll.postponed)})),
            postponed=tuple(sorted({*roll.postponed, *busy})),
        )
    return replace(order, roll=roll)


def advance(order: Order, at: Moment) -> Order:
    roll = order.roll
    if roll is None:
        return order
    if void := _void(order, roll, at.tally):
        return void
    if roll.stage is Stage.HALTED:
        return order
    for report in waves.unfinished(roll, at.tally):
        if turn := waves.outcome(report, roll):
            why = Cause.UNHEALTHY.of(report.unit, fault=turn.fault, action=roll.action)
            return _halt(order, roll, why, [report])
    if roll.stage is Stage.PAUSED:
        return order
    return _check(order, roll, at) if roll.stage is Stage.CHECKING else _roll(order, roll, at)


def _machines(reports: Iterable[Report]) -> tuple[str, ...]:
    return tuple(sorted({report.machine for report in reports}))


def _halt(order: Order, roll: Roll, why: Finding, blamed: Sequence[Report] = ()) -> Order:
    halted = replace(
        roll,
        stage=Stage.HALTED,
        reason=why.halting(roll.action),
        blamed=_machines(blamed),
        halted=max([1, *(report.changed for report in blamed)]),
    )
    return replace(order, roll=halted)


def reason_stands(order: Order, roll: Roll, tally: Tally) -> bool:
    blamed = [report for report in tally.counted if report.machine in roll.blamed]
    return not roll.halted or any(duty.still_at_fault(report, order) for report in blamed)


def obstacle(order: Order, roll: Roll, at: Moment) -> Finding | None:
    """What would halt the roll again before any unit's turn, if the operator continued it now."""
    if at.ironic in (Stage.HALTED, Stage.PAUSED):
        return Cause.IRONIC_FIRST.of("Ironic", action=roll.action)
    if roll.goal is not Goal.PIN and (awaited := _awaited(roll, at.tally)):
        return awaited[0]
    next_waves = waves.ahead(at.tally, order, roll, at.policy)
    return _against_granting(order, roll, next_waves[0] if next_waves else [], at)


def foreseen(order: Order, at: Moment) -> list[Finding]:
    """What is already known to halt a roll that has just been asked for."""
    waits = (Cause.ROW_LAGGING, Cause.NO_CENSUS)
    found = [hold for hold in at.tally.census_holds if hold.cause not in waits]
    roll = order.roll
    if roll is None or roll.manual:
        return found
    if at.ironic in (Stage.HALTED, Stage.PAUSED):
        found.append(Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    # Until the roll has its own census, the last one must do.
    for wave in waves.ahead(at.tally, order, roll, at.policy):
        if why := _against_granting(order, replace(roll, serial=0), wave, at):
            return [*found, why]
    return found


def release_change(order: Order, roll: Roll, tally: Tally) -> Finding | None:
    """A roll is for one release."""
    oldest = tally.oldest
    if oldest is None:
        return None
    if roll.goal is Goal.PIN:
        changed = order.pin is not None and order.pin.release != roll.release
    else:
        # Until the roll is cleared, an old row may only be an old census, which the check will renew.
        reported = min((report.levels[0].release for report in tally.counted if report.levels), default=0)
        changed = (tally.newest, oldest.release if roll.cleared else reported) != (roll.release, roll.release)
    if not changed:
        return None
    release = oldest.release if oldest.release < roll.release else tally.newest
    units = [r.unit for r in tally.counted if any(level.release == release for level in r.levels)]
    return Cause.RELEASE_CHANGED.of(
        some(units) or "a host in Nova's services table", release=name_of(release)
    )


def _void(order: Order, roll: Roll, tally: Tally) -> Order | None:
    if roll.stage is Stage.HALTED and not roll.cleared:
        return None
    why = release_change(order, roll, tally)
    if why is None:
        return None
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    if roll.cleared and tally.oldest and tally.oldest.release == roll.release:
        # The next upgrade has begun. It needs the pin of the release that all were seen to run, and no lower.
        order = replace(order, pin=tally.oldest, raised=roll.release)
    return _halt(order, replace(roll, cleared=False), why)


def _has_census(roll: Roll, tally: Tally) -> bool:
    return not tally.controllers or (tally.census is not None and tally.census.serial >= roll.serial)


def _awaited(roll: Roll, tally: Tally) -> list[Finding]:
    """All that keeps the check from passing. What will not clear by itself comes first."""
    found = list(tally.unit_holds)
    if _has_census(roll, tally):
        found += tally.census_holds
    else:
        found.append(Cause.NO_CENSUS.of(tally.census_taker))
    if tally.fleet.rosters is not None and tally.fleet.rosters < roll.serial:
        found.append(Cause.SILENT.of("a member's leader"))
    return sorted(found, key=lambda finding: finding.cause in MAY_CLEAR)


def _check(order: Order, roll: Roll, at: Moment) -> Order:
    tally, late = at.tally, at.now > roll.deadline
    if roll.goal is Goal.PIN and not waves.ahead(tally, order, replace(roll, stuck=()), at.policy):
        return replace(order, roll=None)
    if at.ironic in (Stage.HALTED, Stage.PAUSED):
        return _halt(order, roll, Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    if at.ironic:
        return order if at.now < roll.deadline else replace(order, roll=replace(roll, deadline=at.deadline))
    if roll.goal is Goal.PIN:
        return _next_wave(order, roll, at) if _has_census(roll, tally) or late else order

    awaited = _awaited(roll, tally)
    if not awaited:
        return _cleared(order, roll, at) if tally.fleet.afresh else order
    if awaited[0].cause in MAY_CLEAR and not late:
        return order
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    return _halt(order, roll, awaited[0])


def _cleared(order: Order, roll: Roll, at: Moment) -> Order:
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None, pin=at.tally.oldest, raised=roll.release)
    return _next_wave(order, replace(roll, cleared=True), at)


def _roll(order: Order, roll: Roll, at: Moment) -> Order:
    if roll.goal is Goal.UNPIN and at.tally.holds:
        return replace(
            order, roll=replace(roll, stage=Stage.CHECKING, serial=at.serial, deadline=at.deadline)
        )
    waiting = waves.unfinished(roll, at.tally)
    if not waiting:
        return _next_wave(order, roll, at)
    if at.now <= roll.deadline:
        return order
    why = Cause.DEADLINE.of(some([report.unit for report in waiting], 3), action=roll.action)
    return _halt(order, roll, why, waiting)


def _next_wave(order: Order, roll: Roll, at: Moment) -> Order:
    """Give the next wave its turn, or pause, or finish."""
    tally = at.tally
    for report in waves.members(roll, tally):
        if waves.came_through(report, roll) and (owed := duty.restarts_owed(report, order)):
            why = Cause.UNCHANGED.of(report.unit, services=", ".join(owed), action=roll.action)
            return _halt(order, roll, why, [report])
    ahead = [] if roll.manual else waves.ahead(tally, order, roll, at.policy)
    if ahead and _pauses_here(roll, tally):
        return replace(order, roll=replace(roll, stage=Stage.PAUSED, wave=()))
    if why := _against_granting(order, roll, ahead[0] if ahead else [], at):
        return _halt(order, roll, why)
    if ahead:
        return replace(order, roll=_granted(roll, ahead[0], at))

    stuck = [r for r in tally.counted if r.machine in roll.stuck and duty.restarts_owed(r, order)]
    if stuck and not roll.manual:
        first = stuck[0]
        why = Cause.BUSY.of(first.unit, fault=first.turn.fault if first.turn else "", action=roll.action)
        return _halt(order, replace(roll, wave=()), why, [first])
    return _finish(order, roll, at)


def _pauses_here(roll: Roll, tally: Tally) -> bool:
    if not roll.wave or waves.unfinished(roll, tally):
        return False
    is_first = roll.waves == roll.first_wave
    return roll.pause_after is PauseAfter.EACH or (roll.pause_after is PauseAfter.FIRST and is_first)


def _against_granting(order: Order, roll: Roll, wave: list[Report], at: Moment) -> Finding | None:
    if at.policy.faults:
        return at.policy.faults[0]
    for report in wave:
        if duty.restarts_owed(report, order) and not waves.has_witness(report, at.tally, roll):
            return Cause.NO_WITNESS.of(report.unit, role=report.role.value, action=roll.action)
    # One that we could not enable again would be disabled on top of this wave.
    machines = _machines(wave)
    for report in at.tally.counted if wave else ():
        if report.left_disabled and report.machine not in machines:
            return Cause.LEFT_DISABLED.of(report.unit)
    return None


def _granted(roll: Roll, wave: list[Report], at: Moment) -> Roll:
    machines, again = _machines(wave), _machines(waves.unfinished(roll, at.tally))
    wait = LAST_WAIT_SECONDS if set(machines) <= set(roll.postponed) else FIRST_WAIT_SECONDS
    return replace(
        roll,
        stage=Stage.ROLLING,
        grant=at.serial,
        deadline=at.deadline + wait - FIRST_WAIT_SECONDS,
        wait=wait,
        wave=machines,
        held_over=tuple(sorted({*roll.held_over, *again} - {*machines})),
        waves=roll.waves if again else roll.waves + 1,
    )


def _finish(order: Order, roll: Roll, at: Moment) -> Order:
    """Those that need no restart lift their pins without a grant. Wait until the last has said so."""
    if roll.goal is Goal.PIN:
        return replace(order, roll=None)
    pinned = [report for report in at.tally.counted if report.pin]
    if not pinned and not any(duty.restarts_owed(report, order) for report in at.tally.counted):
        return replace(order, roll=None, pin=None, settled=roll.release, raised=0, aborted=0)
    if roll.stage is not Stage.ROLLING or roll.wave:
        lifting = replace(roll, stage=Stage.ROLLING, wave=(), held_over=(), deadline=at.deadline)
        return replace(order, roll=lifting)
    if at.now > roll.deadline and not roll.manual:
        why = Cause.DEADLINE.of(some([report.unit for report in pinned], 3), action=roll.action)
        return _halt(order, roll, why, pinned)
    return order
