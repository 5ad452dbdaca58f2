"""Every transition of a roll.

    checking -> rolling   A census that is newer than the request finds nothing that holds the pin.
    checking -> halted    It finds something that will not clear by itself, or the deadline passes.
    rolling  -> rolling   Each unit of the wave is healthy, or was busy and goes last. The next wave is granted.
    rolling  -> checking  Something unknown turns up. What is lifted stays so, but no more is.
    rolling  -> paused    `pause-after` says so, or the operator runs `stop-roll`, as they may while checking.
    rolling  -> halted    A unit is unhealthy, late or no longer heard, a controller has no other to cover for it,
                          or all that is left is still busy.
    rolling  -> finished  Nothing owes a restart, and after an unpin no unit holds a pin. The order then has no roll.
    paused   -> halted    A unit that was restarting when the roll was stopped turns out unhealthy.
    any      -> halted    The release changes. If an old unit has turned up, every pin goes back.

Only the operator makes a paused or halted roll go on, and always by way of checking. A roll that only moves the pin
up ends with its check.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterable, Sequence

from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..text import some
from . import follower, waves
from .fleet import FleetState
from .options import Options
from .order import FIRST_WAIT_SECONDS, LAST_WAIT_SECONDS, Goal, Order, PauseAfter, Roll, Stage
from .report import Report, Role
from .waves import Wave

# On top of `health-timeout`: a hook may queue behind the principal's, and a service may be slow to stop.
GRACE_SECONDS = 420
# A restart under the cap is urgent, so it waits only this long for a census: enough to try three controllers.
_PIN_PATIENCE_SECONDS = 270

# The holds that waiting may clear. Any other halts a roll at once.
MAY_CLEAR = {Cause.SILENT, Cause.NO_CENSUS, Cause.ROW_LAGGING, Cause.ROW_RETURNED, Cause.GOAL_STATE}


@dataclass(frozen=True)
class Inputs:
    """All that the leader's decision may look at, besides the last order."""

    fleet: FleetState
    options: Options
    now: int
    serial: int  # Of the order that is being made.
    ironic: Stage | None = None  # Of a roll of Ironic that must finish before this one starts.

    @property
    def deadline(self) -> int:
        return self.now + self.options.health_timeout + GRACE_SECONDS

    @property
    def ironic_has_stopped(self) -> bool:
        return self.ironic in (Stage.HALTED, Stage.PAUSED)


def ironic_first(ironic: Order | None, nova: Order) -> Stage | None:
    """A compute that starts while no Ironic conductor runs can put its instances in ERROR."""
    if ironic is None or ironic.roll is None or nova.roll is None:
        return None
    if ironic.roll.manual or Goal.RAISE in (ironic.roll.goal, nova.roll.goal):
        return None
    # A pin is urgent, so it does not wait for a roll that has stopped.
    return ironic.roll.stage if ironic.roll.under_way or nova.roll.goal is Goal.UNPIN else None


def begin(order: Order, goal: Goal, release: int, inputs: Inputs) -> Order:
    """Start a roll, or continue the one that is there. Its unfinished wave goes first in either case."""
    last = order.roll
    deadline = inputs.now + _PIN_PATIENCE_SECONDS if goal is Goal.PIN else inputs.deadline
    # If the pin went on while all ran this release, no `auto` can have cached an older one.
    abandoned = order.pin is not None and order.settled == release
    roll = Roll(goal, release, Stage.CHECKING, inputs.serial, deadline, doubt_auto=not abandoned)
    if last:
        roll = replace(roll, wave=_machines(waves.unfinished(last, inputs.fleet)), held_over=last.held_over)
    if last and (last.goal, last.release) == (goal, release):
        roll = _continued(roll, last)
    return replace(order, roll=roll)


def _continued(roll: Roll, last: Roll) -> Roll:
    """Keep the progress and the parameters. The grant, the halt, and who was stuck are forgotten."""
    first_wave = last.first_wave
    if last.stage is Stage.HALTED and last.first_wave >= last.waves:
        # It halted before `pause-after=first` could pause it, so that is still owed after the next wave to finish.
        first_wave = last.waves if roll.wave else last.waves + 1
    return replace(
        roll,
        waves=last.waves,
        canary=last.canary,
        cleared=last.cleared,
        doubt_auto=last.doubt_auto,
        postponed=last.postponed,
        batch_size=last.batch_size,
        pause_after=last.pause_after,
        first_wave=first_wave,
        manual=last.manual,
        anyway=last.anyway,
    )


def collect(order: Order, fleet: FleetState) -> Order:
    """Take in what the wave's turns have shown: that a compute can come through, and who was busy."""
    roll = order.roll
    if roll is None or not roll.wave:
        return order
    reports = waves.of_wave(roll, fleet)
    # A canary that turned out to be stopped has proved nothing.
    if any(r.role is Role.COMPUTE and r.running and waves.came_through(r, roll) for r in reports):
        roll = replace(roll, canary=True)
    busy = {report.machine for report in reports if (turn := waves.outcome(report, roll)) and turn.busy}
    return replace(order, roll=_postponed(roll, busy) if busy else roll)


def _postponed(roll: Roll, busy: set[str]) -> Roll:
    wave = tuple(machine for machine in roll.wave if machine not in busy)
    return replace(
        roll,
        wave=wave,
        waves=roll.waves if wave else max(0, roll.waves - 1),  # A wave that was all busy was none.
        stuck=tuple(sorted({*roll.stuck, *busy.intersection(roll.postponed)})),
        postponed=tuple(sorted({*roll.postponed, *busy})),
    )


def advance(order: Order, inputs: Inputs) -> Order:
    """Make the one move that is due, if any."""
    roll = order.roll
    if roll is None:
        return order
    if roll.stage is Stage.HALTED and not roll.cleared:
        return order
    if why := release_change(order, roll, inputs.fleet):
        return _give_up(order, roll, why, inputs.fleet)
    if roll.stage is Stage.HALTED:
        return order
    for report in waves.unfinished(roll, inputs.fleet):
        if turn := waves.outcome(report, roll):
            why = Cause.UNHEALTHY.of(report.unit, fault=turn.fault, action=roll.action)
            return _halt(order, roll, why, [report])
    if roll.stage is Stage.CHECKING:
        return _check(order, roll, inputs)
    if roll.stage is Stage.ROLLING:
        return _roll(order, roll, inputs)
    return order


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


def _halt_as_late(order: Order, roll: Roll, late: list[Report]) -> Order:
    why = Cause.DEADLINE.of(some([report.unit for report in late], 3), action=roll.action)
    return _halt(order, roll, why, late)


# A change of release.


def release_change(order: Order, roll: Roll, fleet: FleetState) -> Finding | None:
    """A roll is for one release."""
    oldest = fleet.oldest
    if oldest is None or not _release_has_changed(order, roll, fleet, oldest.release):
        return None
    release = oldest.release if oldest.release < roll.release else fleet.newest
    units = [r.unit for r in fleet.counted if any(level.release == release for level in r.levels)]
    who = some(units) or "a host in Nova's services table"
    return Cause.RELEASE_CHANGED.of(who, release=name_of(release))


def _release_has_changed(order: Order, roll: Roll, fleet: FleetState, oldest: int) -> bool:
    if roll.goal is Goal.PIN:
        return order.pin is not None and order.pin.release != roll.release
    if not roll.cleared:
        # An old row may only be an old census, which the check will renew.
        oldest = min((report.levels[0].release for report in fleet.counted if report.levels), default=0)
    return not oldest == fleet.newest == roll.release


def _give_up(order: Order, roll: Roll, why: Finding, fleet: FleetState) -> Order:
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    if roll.cleared and fleet.oldest and fleet.oldest.release == roll.release:
        # The next upgrade has begun. It needs the pin of the release that all were seen to run, and no lower.
        order = replace(order, pin=fleet.oldest, raised=roll.release)
    return _halt(order, replace(roll, cleared=False), why)


# Checking.


def _check(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if roll.goal is Goal.PIN and not waves.ahead(
        inputs.fleet, order, replace(roll, stuck=()), inputs.options
    ):
        return replace(order, roll=None)
    if inputs.ironic_has_stopped:
        return _halt(order, roll, Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    if inputs.ironic and inputs.now >= roll.deadline:
        return replace(order, roll=replace(roll, deadline=inputs.deadline))
    if inputs.ironic:
        return order
    if roll.goal is not Goal.PIN:
        return _check_that_all_are_upgraded(order, roll, inputs)
    if _has_census(roll, inputs.fleet) or inputs.now > roll.deadline:
        return _grant_or_end(order, roll, inputs)
    return order


def _check_that_all_are_upgraded(order: Order, roll: Roll, inputs: Inputs) -> Order:
    holds = awaited(roll, inputs.fleet)
    if not holds and not inputs.fleet.data.afresh:
        return order  # No pin is lifted or raised on a report that is only remembered.
    if holds and holds[0].cause in MAY_CLEAR and inputs.now <= roll.deadline:
        return order
    if roll.goal is Goal.RAISE and holds:
        return replace(order, roll=None)  # The old pin stays, and status names what holds it.
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None, pin=inputs.fleet.oldest, raised=roll.release)
    if holds:
        return _halt(order, roll, holds[0])
    return _grant_or_end(order, replace(roll, cleared=True), inputs)


def _has_census(roll: Roll, fleet: FleetState) -> bool:
    return not fleet.controllers or fleet.census_since(roll.serial) is not None


def awaited(roll: Roll, fleet: FleetState) -> list[Finding]:
    """All that keeps the check from passing. What will not clear by itself comes first."""
    found = list(fleet.unit_holds)
    if _has_census(roll, fleet):
        found += fleet.census_holds
    else:
        found.append(Cause.NO_CENSUS.of(fleet.census_taker))
    found += map(Cause.SILENT.of, fleet.members_behind(roll.serial))
    return sorted(found, key=lambda finding: finding.cause in MAY_CLEAR)


# Rolling.


def _roll(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if roll.goal is Goal.UNPIN and inputs.fleet.holds:
        checking = replace(roll, stage=Stage.CHECKING, serial=inputs.serial, deadline=inputs.deadline)
        return replace(order, roll=checking)
    waiting = waves.unfinished(roll, inputs.fleet)
    if not waiting:
        return _grant_or_end(order, roll, inputs)
    if inputs.now > roll.deadline:
        return _halt_as_late(order, roll, waiting)
    return order


def _grant_or_end(order: Order, roll: Roll, inputs: Inputs) -> Order:
    """Give the next wave its turn, or pause, or finish."""
    fleet = inputs.fleet
    if why := wave_out_of_sight(roll, fleet):
        return _halt(order, roll, why) if inputs.now > roll.deadline else order
    for report in waves.of_wave(roll, fleet):
        if waves.came_through(report, roll) and (owed := follower.restarts_owed(report, order)):
            why = Cause.UNCHANGED.of(report.unit, services=", ".join(owed), action=roll.action)
            return _halt(order, roll, why, [report])
    wave = [] if roll.manual else next_wave(order, roll, inputs)
    if wave and _pauses_here(roll, fleet):
        return replace(order, roll=replace(roll, stage=Stage.PAUSED, wave=()))
    if why := against_granting(order, roll, wave, inputs):
        return _halt(order, roll, why)
    if wave:
        return replace(order, roll=_granted(order, roll, wave, inputs))
    return _halt_if_stuck(order, roll, fleet) or _finish(order, roll, inputs)


def wave_out_of_sight(roll: Roll, fleet: FleetState) -> Finding | None:
    """A machine whose report has gone may be down in its turn, unless it has left the cloud."""
    missing = set(roll.wave) - {report.machine for report in fleet.everyone}
    return next(iter(fleet.unheard), None) if missing else None


def next_wave(order: Order, roll: Roll, inputs: Inputs) -> Wave:
    return next(iter(waves.ahead(inputs.fleet, order, roll, inputs.options)), [])


def _pauses_here(roll: Roll, fleet: FleetState) -> bool:
    if not roll.wave or waves.unfinished(roll, fleet):
        return False
    if roll.pause_after is PauseAfter.FIRST:
        return roll.waves == roll.first_wave
    return roll.pause_after is PauseAfter.EACH


def against_granting(order: Order, roll: Roll, wave: Wave, inputs: Inputs) -> Finding | None:
    if inputs.options.faults:
        return inputs.options.faults[0]
    if not wave:
        return None
    for report in wave:
        if follower.restarts_owed(report, order) and not waves.has_cover(report, inputs.fleet, roll):
            return Cause.NO_COVER.of(report.unit, role=report.role.value, action=roll.action)
    # One that we could not enable again would be disabled on top of this wave.
    machines = _machines(wave)
    for report in inputs.fleet.counted:
        if report.left_disabled and report.machine not in machines:
            return Cause.LEFT_DISABLED.of(report.unit)
    return None


def _granted(order: Order, roll: Roll, wave: Wave, inputs: Inputs) -> Roll:
    machines, again = _machines(wave), _machines(waves.unfinished(roll, inputs.fleet))
    wait = LAST_WAIT_SECONDS if set(machines) <= set(roll.postponed) else FIRST_WAIT_SECONDS
    later = waves.ahead(inputs.fleet, order, roll, inputs.options)[1:]
    return replace(
        roll,
        stage=Stage.ROLLING,
        grant=inputs.serial,
        deadline=inputs.deadline + wait - FIRST_WAIT_SECONDS,
        wait=wait,
        wave=machines,
        up_next=_machines(later[0]) if later else (),
        held_over=tuple(sorted({*roll.held_over, *again} - {*machines})),
        waves=roll.waves if again else roll.waves + 1,
    )


def _halt_if_stuck(order: Order, roll: Roll, fleet: FleetState) -> Order | None:
    if roll.manual:
        return None
    for report in fleet.counted:
        if report.machine in roll.stuck and follower.restarts_owed(report, order):
            why = Cause.BUSY.of(
                report.unit, fault=report.turn.fault if report.turn else "", action=roll.action
            )
            return _halt(order, replace(roll, wave=()), why, [report])
    return None


def _finish(order: Order, roll: Roll, inputs: Inputs) -> Order:
    """Those that need no restart lift their pins without a grant. Wait until the last has said so."""
    if roll.goal is Goal.PIN:
        return replace(order, roll=None)
    counted = inputs.fleet.counted
    pinned = [report for report in counted if report.pin]
    if not pinned and not any(follower.restarts_owed(report, order) for report in counted):
        return replace(order, roll=None, pin=None, settled=roll.release, raised=0, aborted=0)
    if roll.stage is not Stage.ROLLING or roll.wave:
        # If a manual roll is made a rolling one again, the units that had not come through still go first.
        unproven = sorted({*roll.held_over, *_machines(waves.unfinished(roll, inputs.fleet))})
        lifting = replace(
            roll, stage=Stage.ROLLING, wave=(), held_over=tuple(unproven), deadline=inputs.deadline
        )
        return replace(order, roll=lifting)
    if inputs.now > roll.deadline and not roll.manual:
        return _halt_as_late(order, roll, pinned)
    return order
