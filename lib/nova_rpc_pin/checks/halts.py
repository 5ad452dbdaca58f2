"""Work out what stops a roll now, so that the operator is not asked again to fix what they have already fixed."""

from __future__ import annotations

from dataclasses import replace

from ..findings import Cause, Finding
from ..protocol import follower
from ..protocol.fleet import FleetState
from ..protocol.inputs import Inputs
from ..protocol.order import Goal, Order, Roll
from ..protocol.rollout import hosts, stages
from . import troubles


def reason_stands(order: Order, roll: Roll, fleet: FleetState) -> bool:
    """Return whether the reason that was stored when the roll halted still applies."""
    if not roll.halted:
        return True  # An earlier revision halted the roll, and stored no time to compare the reports with.
    blamed = [report for turn in roll.blamed for report in fleet.on(turn.machine)]
    return any(follower.still_at_fault(report, order) for report in blamed)


def obstacle(order: Order, roll: Roll, inputs: Inputs) -> Finding | None:
    """Return what would halt the roll again before any unit's turn, if the operator continued it now."""
    fleet = inputs.fleet
    if changed := stages.release_change(order, roll, fleet):
        return changed
    if roll.goal is Goal.UNPIN and (uncapped := troubles.all_above_cap(order, fleet)):
        return uncapped[0]
    if inputs.ironic_has_stopped:
        return Cause.IRONIC_FIRST.of("Ironic", action=roll.action)
    if roll.goal is not Goal.PIN and (holds := _holds(order, roll, fleet)):
        return holds[0]
    continued = stages.checking(roll, replace(inputs, serial=roll.serial))
    return stages.against_granting(order, continued, stages.next_turns(order, continued, inputs), inputs)


def _holds(order: Order, roll: Roll, fleet: FleetState) -> list[Finding]:
    """Return the holds on a halted roll. A census that the roll had yet to ask for will come once it is continued."""
    was_asked = order.census is not None and order.census.serial >= roll.serial
    return [hold for hold in stages.awaited(roll, fleet) if was_asked or hold.cause is not Cause.NO_CENSUS]


def foreseen(order: Order, inputs: Inputs) -> list[Finding]:
    """Return the findings that are already known to halt a roll that has just been requested."""
    passing = (Cause.ROW_LAGGING, Cause.NO_CENSUS)
    found = [hold for hold in inputs.fleet.census_holds if hold.cause not in passing]
    roll = order.roll
    if roll is None or roll.manual:
        return found
    if inputs.ironic_has_stopped:
        found.append(Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    by_any_census = replace(roll, serial=0)  # A new roll has no census yet, so accept any census.
    for wave in hosts.waves(order, roll, inputs):
        if why := stages.against_granting(order, by_any_census, wave, inputs):
            return [*found, why]
    return found
