"""The transitions between the stages of a roll as a whole.

    checking -> rolling   A census that is newer than the request finds nothing that holds the pin.
    checking -> halted    The check finds a hold that will not clear by itself, or the deadline passes.
    rolling  -> rolling   A turn has ended, and the scheduler lets further hosts begin.
    rolling  -> checking  A hold appears during an unpin. Lifted pins stay off, but no more are lifted.
    rolling  -> paused    `pause-after` says so, or the operator stops the roll, as they may while it is checking.
                          An upgrade also pauses when all the remaining hosts are skipped.
    rolling  -> halted    More hosts have failed than `max-failures` allows, a controller has failed or has no other
                          to cover for it, or all the remaining hosts have failed or are still busy.
    rolling  -> finished  No host needs a turn, and after an unpin no unit has a pin. The order then has no roll.
    paused   -> halted    A host that was in its turn when the roll was stopped turns out unhealthy.
    any      -> halted    The release changes during a restart. If an old unit has appeared, all pins are restored.

Only the operator can continue a paused or halted roll, which then always returns to checking. A roll that only raises
the pin ends with its check. An upgrade whose command has gone silent is marked as abandoned, and keeps its stage.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ...findings import Cause, Finding
from ...openstack.releases import name_of
from ...text import some
from .. import follower
from ..fleet import FleetState
from ..inputs import Inputs
from ..order import FIRST_WAIT_SECONDS, Goal, Order, PauseAfter, Roll, Stage
from ..report import Report, Role
from . import hosts, outcomes
from .states import IN_TURN, HostState, Move, Turn

# Only an unpin or a raise cannot do without a census. Any other roll waits this long for a census, which is enough to
# try three controllers.
_PATIENCE_SECONDS = 270

# These holds may clear if the roll waits. Any other hold halts the roll at once.
MAY_CLEAR = {Cause.SILENT, Cause.NO_CENSUS, Cause.ROW_LAGGING, Cause.ROW_RETURNED, Cause.GOAL_STATE}


def ironic_first(ironic: Order | None, nova: Order) -> Stage | None:
    """Return the stage of Ironic's roll if Nova's roll must wait for it, and otherwise None.

    A compute that starts while no Ironic conductor runs can put its instances in ERROR.
    """
    if ironic is None or ironic.roll is None or nova.roll is None:
        return None
    if ironic.roll.manual or Goal.RAISE in (ironic.roll.goal, nova.roll.goal):
        return None
    # Pinning Nova is urgent, so it does not wait for an Ironic roll that is paused or halted.
    return ironic.roll.stage if ironic.roll.under_way or nova.roll.goal is Goal.UNPIN else None


def begin(order: Order, goal: Goal, release: int, inputs: Inputs) -> Order:
    """Start a roll, or continue the existing roll with this goal and release. Unfinished turns go first either way."""
    last = order.upgrade if goal is Goal.UPGRADE else order.roll
    if last and (last.goal, last.release) == (goal, release):
        roll = replace(last, reason="", halted=0, stopped=False, pause_due=False)
        return order.with_roll(checking(roll, inputs))
    # If the pin was set while all units ran this release, no service on `auto` can have cached an older cap.
    never_mixed = order.pin is not None and order.settled == release
    roll = Roll(goal, release, Stage.CHECKING, 0, 0, last.turns if last else (), doubt_auto=not never_mixed)
    roll = checking(roll, inputs)
    return order.with_roll(replace(roll, turns=tuple(roll.in_state(HostState.UNFINISHED))))


def checking(roll: Roll, inputs: Inputs) -> Roll:
    """Return the roll at the start of a new check of the cloud. Every turn that has not ended well will be repeated."""
    is_patient = roll.goal in (Goal.UNPIN, Goal.RAISE)
    return replace(
        roll,
        stage=Stage.CHECKING,
        serial=inputs.serial,
        deadline=inputs.deadline if is_patient else inputs.now + _PATIENCE_SECONDS,
        turns=tuple(turn.after(Move.RECHECK) for turn in roll.turns),
    )


def collect(order: Order, inputs: Inputs) -> Order:
    """Update the turns of each roll from the units' reports."""
    for roll in order.rolls:
        order = order.with_roll(outcomes.collect(order, roll, inputs))
    return order


def advance(order: Order, inputs: Inputs) -> Order:
    """Make the transition that is due in each roll, if any."""
    if order.roll:
        order = _advance_restart(order, order.roll, inputs)
    if order.upgrade:
        order = advance_upgrade(order, order.upgrade, inputs)
    return order


def _advance_restart(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if roll.stage is Stage.HALTED and not roll.cleared:
        return order
    if why := release_change(order, roll, inputs.fleet):
        return _end_for_release_change(order, roll, why, inputs.fleet)
    return _advance(order, roll, inputs)


def advance_upgrade(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if not hosts.states(order, roll, inputs.fleet) and not inputs.fleet.unheard:
        return replace(order, upgrade=None)
    if (roll.under_way or roll.is_at_work) and inputs.now > roll.command_due:
        return order.with_roll(replace(roll, abandoned=True))
    return _advance(order, roll, inputs)


def _advance(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if roll.stage is Stage.HALTED:
        return order
    if _has_too_many_failures(roll, inputs.fleet):
        return halt(order, roll, roll.in_state(HostState.FAILED)[0].fault, inputs.fleet)
    if roll.stage is Stage.PAUSED:
        return order
    if roll.stopped and not (roll.stage is Stage.ROLLING and hosts.is_taking_over(order, roll, inputs.fleet)):
        return order.with_roll(replace(roll, stage=Stage.PAUSED))
    if roll.stage is Stage.CHECKING:
        return _check(order, roll, inputs)
    if roll.goal is Goal.UNPIN and inputs.fleet.holds:
        return order.with_roll(checking(roll, inputs))
    return _grant_or_end(order, roll, inputs)


def _has_too_many_failures(roll: Roll, fleet: FleetState) -> bool:
    failed = roll.in_state(HostState.FAILED)
    roles = {report.role for turn in failed for report in fleet.on(turn.machine)}
    return len(failed) > roll.max_failures or bool(roles - {Role.COMPUTE})


def halt(order: Order, roll: Roll, reason: str, fleet: FleetState) -> Order:
    changes = (report.changed for turn in roll.blamed for report in fleet.on(turn.machine))
    return order.with_roll(replace(roll, stage=Stage.HALTED, reason=reason, halted=max([1, *changes])))


def _halt_for(order: Order, roll: Roll, why: Finding, fleet: FleetState) -> Order:
    return halt(order, roll, why.halting(roll.action), fleet)


# A change of release.


def release_change(order: Order, roll: Roll, fleet: FleetState) -> Finding | None:
    """Return a finding if the cloud's release has changed during this roll. A restart is valid for one release only."""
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
        # Ignore the rows: an old row may come from a stale census, which the check will renew.
        oldest = min((report.levels[0].release for report in fleet.counted if report.levels), default=0)
    return not oldest == fleet.newest == roll.release


def _end_for_release_change(order: Order, roll: Roll, why: Finding, fleet: FleetState) -> Order:
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None)
    if roll.cleared and fleet.oldest and fleet.oldest.release == roll.release:
        # The next upgrade has begun. Pin to the release that all units were seen to run, and no lower.
        order = replace(order, pin=fleet.oldest, raised=roll.release)
    # The failed hosts are no longer the reason for the halt, so mark their turns for a retry.
    turns = tuple(turn.after(Move.RECHECK) for turn in roll.turns)
    return _halt_for(order, replace(roll, cleared=False, turns=turns), why, fleet)


# Checking.


def _check(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if roll.goal is Goal.PIN and not hosts.states(order, roll, inputs.fleet):
        return replace(order, roll=None)
    if roll.goal is not Goal.UPGRADE and inputs.ironic:
        return _wait_for_ironic(order, roll, inputs)
    if roll.goal in (Goal.UNPIN, Goal.RAISE):
        return _check_that_all_are_upgraded(order, roll, inputs)
    if _has_census(roll, inputs.fleet) or inputs.now > roll.deadline:
        return _begin_rolling(order, roll, inputs)
    return order


def _wait_for_ironic(order: Order, roll: Roll, inputs: Inputs) -> Order:
    if inputs.ironic_has_stopped:
        return _halt_for(order, roll, Cause.IRONIC_FIRST.of("Ironic", action=roll.action), inputs.fleet)
    return order.with_roll(replace(roll, deadline=inputs.deadline)) if inputs.now >= roll.deadline else order


def _check_that_all_are_upgraded(order: Order, roll: Roll, inputs: Inputs) -> Order:
    holds = awaited(roll, inputs.fleet)
    if not holds and not inputs.fleet.data.afresh:
        return order  # Never lift or raise a pin on the evidence of cached reports.
    if holds and holds[0].cause in MAY_CLEAR and inputs.now <= roll.deadline:
        return order
    if roll.goal is Goal.RAISE and holds:
        return replace(order, roll=None)  # The old pin stays, and status names what holds it.
    if roll.goal is Goal.RAISE:
        return replace(order, roll=None, pin=inputs.fleet.oldest, raised=roll.release)
    if holds:
        return _halt_for(order, roll, holds[0], inputs.fleet)
    return _begin_rolling(order, replace(roll, cleared=True), inputs)


def _has_census(roll: Roll, fleet: FleetState) -> bool:
    return not fleet.controllers or fleet.census_since(roll.serial) is not None


def awaited(roll: Roll, fleet: FleetState) -> list[Finding]:
    """Return the holds that keep the roll's check from passing. Holds that will not clear by themselves come first."""
    found = list(fleet.unit_holds)
    if _has_census(roll, fleet):
        found += fleet.census_holds
    else:
        found.append(Cause.NO_CENSUS.of(fleet.census_taker))
    found += map(Cause.SILENT.of, fleet.members_behind(roll.serial))
    return sorted(found, key=lambda finding: finding.cause in MAY_CLEAR)


# Rolling.


def _begin_rolling(order: Order, roll: Roll, inputs: Inputs) -> Order:
    roll = replace(roll, stage=Stage.ROLLING, deadline=inputs.deadline)
    return _grant_or_end(order.with_roll(roll), roll, inputs)


def _grant_or_end(order: Order, roll: Roll, inputs: Inputs) -> Order:
    """Give further hosts their turns, or pause, or finish, or wait for the turns that are under way."""
    fleet = inputs.fleet
    if why := _out_of_sight(roll, fleet):
        return _halt_for(order, roll, why, fleet) if inputs.now > roll.deadline else order
    if roll.manual or not hosts.any_waits(order, roll, fleet):
        return order if roll.in_turn else _end(order, roll, inputs)
    if _is_due_to_pause(roll) and not hosts.is_taking_over(order, roll, fleet):
        return order if roll.in_turn else order.with_roll(_paused(roll))
    if _must_wait(order, roll, inputs):
        return order
    chosen = next_turns(order, roll, inputs)
    if why := against_granting(order, roll, chosen, inputs):
        return _halt_for(order, roll, why, fleet)
    return order.with_roll(_granted(order, roll, chosen, inputs)) if chosen else order


def _out_of_sight(roll: Roll, fleet: FleetState) -> Finding | None:
    """Return a finding if a machine in mid-turn has no report and some unit is unheard. That machine may be down."""
    heard = {report.machine for report in fleet.everyone}
    unseen = (turn for turn in roll.in_state(*IN_TURN, HostState.UNFINISHED) if turn.machine not in heard)
    return next(iter(fleet.unheard), None) if any(unseen) else None


def _is_due_to_pause(roll: Roll) -> bool:
    """Return whether to pause. An operator who asked to see a wave or a canary must also see a failed one."""
    return roll.pause_due or (
        roll.pause_after is not PauseAfter.NONE and bool(roll.in_state(HostState.FAILED))
    )


def _paused(roll: Roll) -> Roll:
    again = roll.pause_after if roll.pause_after is PauseAfter.EACH else PauseAfter.NONE
    return replace(roll, stage=Stage.PAUSED, pause_after=again)


def _must_wait(order: Order, roll: Roll, inputs: Inputs) -> bool:
    """Return whether the roll must wait before it grants more turns.

    Restarts and upgrades never overlap. No turn is granted while a unit runs an earlier revision of the charm, because
    that unit could not read its turn.
    """
    if inputs.fleet.unrefreshed or (roll.in_turn and roll.pause_after in (PauseAfter.FIRST, PauseAfter.EACH)):
        return True
    if roll.goal is Goal.UPGRADE:
        return not inputs.command_asks or bool(order.roll and order.roll.under_way)
    return order.upgrade is not None and order.upgrade.is_at_work


def obstacle(order: Order, roll: Roll, inputs: Inputs) -> Finding | None:
    """Return what a roll that is under way is waiting for, besides its own hosts."""
    fleet = inputs.fleet
    if fleet.unrefreshed:
        return Cause.UNREFRESHED.of(some(fleet.unrefreshed, 3))
    return _restart_in_the_way(order, roll) or _out_of_sight(roll, fleet)


def _restart_in_the_way(order: Order, roll: Roll) -> Finding | None:
    """Return a finding if an unfinished restart blocks this upgrade.

    An unpin that was halted by an old host does not block it, because that unpin can continue only once the host is
    upgraded. The order keeps its pin meanwhile.
    """
    restart = order.roll
    if roll.goal is not Goal.UPGRADE or restart is None:
        return None
    is_held = (restart.goal, restart.stage, restart.cleared) == (Goal.UNPIN, Stage.HALTED, False)
    if is_held and restart.release == roll.release:
        return None
    return Cause.ROLL_UNFINISHED.of("", action=restart.action)


def next_turns(order: Order, roll: Roll, inputs: Inputs) -> list[Report]:
    chosen = (inputs.fleet.on(host.name) for host in hosts.schedule(order, roll, inputs).next_turns())
    return [reports[0] for reports in chosen if reports]


def against_granting(order: Order, roll: Roll, chosen: Sequence[Report], inputs: Inputs) -> Finding | None:
    """Return the reason to halt the roll instead of granting turns to `chosen`, if there is any."""
    if inputs.options.faults:
        return inputs.options.faults[0]
    if not chosen:
        return None
    if why := _restart_in_the_way(order, roll):
        return why
    for report in chosen:
        if hosts.lacks_cover(report, order, roll, inputs.fleet):
            return Cause.NO_COVER.of(report.unit, role=report.role.value, action=roll.action)
    # A compute that we could not enable again would be out of service in addition to the chosen hosts.
    allowed = {*(report.machine for report in chosen), *(turn.machine for turn in roll.in_turn)}
    for report in inputs.fleet.counted:
        if report.left_disabled and report.machine not in allowed:
            return Cause.LEFT_DISABLED.of(report.unit)
    return None


def _granted(order: Order, roll: Roll, chosen: Sequence[Report], inputs: Inputs) -> Roll:
    states, granted = hosts.states(order, roll, inputs.fleet), []
    for report in chosen:
        last, state = roll.turn_of(report.machine), states[report.machine]
        # An upgrade's turns do not raise the order's serial, so that they wake no member of a hub.
        serial = max(inputs.serial, last.serial + 1 if last else 0)
        busy = last.fault if last and state is HostState.BUSY else ""
        turn = Turn(report.machine, state, serial, was=state).after(Move.GRANT, busy)
        if roll.goal is not Goal.UPGRADE:
            turn = replace(turn, deadline=inputs.deadline + roll.wait_of(turn) - FIRST_WAIT_SECONDS)
        granted.append(turn)
    is_repeated = all(turn.was is HostState.UNFINISHED for turn in granted) and roll.waves > 0
    return replace(roll.with_turns(granted), waves=roll.waves + (not is_repeated), deadline=inputs.deadline)


def _end(order: Order, roll: Roll, inputs: Inputs) -> Order:
    """Finish, pause or halt a roll in which no host has a turn or is waiting for a turn."""
    fleet = inputs.fleet
    for turn in () if roll.manual else roll.in_state(HostState.FAILED):
        return halt(order, roll, turn.fault, fleet)
    for turn in () if roll.manual else roll.in_state(HostState.STUCK):
        for report in fleet.on(turn.machine):
            return _halt_for(order, roll, still_busy(report, turn.fault, roll), fleet)
    if roll.goal is Goal.UPGRADE:
        return order.with_roll(replace(roll, stage=Stage.PAUSED))
    return replace(order, roll=None) if roll.goal is Goal.PIN else _end_unpin(order, roll, inputs)


def still_busy(report: Report, operation: str, roll: Roll) -> Finding:
    anyway = "--restart-anyway" if roll.goal is Goal.UPGRADE else "restart-anyway"
    return Cause.BUSY.of(report.unit, fault=operation, action=roll.action, anyway=anyway)


def _end_unpin(order: Order, roll: Roll, inputs: Inputs) -> Order:
    """Remove the pin from the order once every unit has lifted its own, or halt the roll at the deadline.

    Units that need no restart lift their pins without a grant, so the leader must wait for their reports.
    """
    counted = inputs.fleet.counted
    pinned = [report for report in counted if report.pin]
    if not pinned and not any(follower.restarts_owed(report, order) for report in counted):
        return replace(order, roll=None, pin=None, settled=roll.release, raised=0, aborted=0)
    if inputs.now <= roll.deadline or roll.manual:
        return order
    why = Cause.DEADLINE.of(some([report.unit for report in pinned], 3), action=roll.action)
    reason = why.halting(roll.action)
    late = (Turn(report.machine, HostState.PENDING).after(Move.FAIL, reason) for report in pinned)
    return halt(order, roll.with_turns(late), reason, inputs.fleet)
