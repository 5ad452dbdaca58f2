"""Why a roll cannot go on, as things stand now, so that what the operator has done is not asked of them again."""

from __future__ import annotations

from dataclasses import replace

from ..findings import Cause, Finding
from ..protocol import follower, waves
from ..protocol import roll as rolls
from ..protocol.fleet import FleetState
from ..protocol.order import Goal, Order, Roll
from ..protocol.roll import Inputs
from . import troubles


def reason_stands(order: Order, roll: Roll, fleet: FleetState) -> bool:
    """Whether the reason that was stored with the halt is still the one to give."""
    if not roll.halted:
        return True  # An earlier revision halted it, and left nothing else to go by.
    blamed = [report for report in fleet.counted if report.machine in roll.blamed]
    return any(follower.still_at_fault(report, order) for report in blamed)


def obstacle(order: Order, roll: Roll, inputs: Inputs) -> Finding | None:
    """What would halt the roll again before any unit's turn, if the operator continued it now."""
    fleet = inputs.fleet
    if changed := rolls.release_change(order, roll, fleet):
        return changed
    if roll.goal is Goal.UNPIN and (uncapped := troubles.all_above_cap(order, fleet)):
        return uncapped[0]
    if inputs.ironic_has_stopped:
        return Cause.IRONIC_FIRST.of("Ironic", action=roll.action)
    if roll.goal is not Goal.PIN and (holds := rolls.awaited(roll, fleet)):
        return holds[0]
    return rolls.against_granting(order, roll, rolls.next_wave(order, roll, inputs), inputs)


def foreseen(order: Order, inputs: Inputs) -> list[Finding]:
    """What is already known to halt a roll that has just been asked for."""
    passing = (Cause.ROW_LAGGING, Cause.NO_CENSUS)
    found = [hold for hold in inputs.fleet.census_holds if hold.cause not in passing]
    roll = order.roll
    if roll is None or roll.manual:
        return found
    if inputs.ironic_has_stopped:
        found.append(Cause.IRONIC_FIRST.of("Ironic", action=roll.action))
    by_any_census = replace(roll, serial=0)  # It has none of its own yet.
    for wave in waves.ahead(inputs.fleet, order, roll, inputs.options):
        if why := rolls.against_granting(order, by_any_census, wave, inputs):
            return [*found, why]
    return found
