"""Choose the controller that reads Nova's services table, and decide when to ask it for a new census.

Between these requests, the chosen controller renews the census by itself.
"""

from __future__ import annotations

from dataclasses import replace

from .fleet import FleetState
from .inputs import Inputs
from .order import Assignment, Order, Stage

# How long a controller has to answer a request for a census before another controller is asked.
PATIENCE_SECONDS = 120
# A controller publishes a census at least every half hour, so a census of this age means that it has stopped.
STALE_SECONDS = 45 * 60
# By the time a census is this old, another controller has taken over if any can. This allows for Juju's longest
# `update-status` interval, which is an hour.
GIVEN_UP_SECONDS = 100 * 60
RECHECK_SECONDS = 10


def ask(order: Order, inputs: Inputs) -> Order:
    """Request a new census from the controller that was asked last, or else from the first candidate."""
    machines = _candidates(inputs.fleet)
    if not machines:
        return replace(order, census=None)
    if order.census and order.census.machine in machines:
        return _assign(order, order.census.machine, inputs)
    return _assign(order, machines[0], inputs)


def ask_if_due(order: Order, inputs: Inputs) -> Order:
    """Request a new census if the last is out of date. If its controller is silent or gone, ask another controller."""
    asked, machines = order.census, _candidates(inputs.fleet)
    if asked is None or asked.machine not in machines:
        return ask(order, inputs)
    if len(machines) > 1 and _has_fallen_silent(asked, inputs):
        following = machines[(machines.index(asked.machine) + 1) % len(machines)]
        return _assign(order, following, inputs)
    return ask(order, inputs) if _is_out_of_date(order, asked, inputs) else order


def _candidates(fleet: FleetState) -> list[str]:
    """Return the controllers' machines, with those that report no problem first."""
    controllers = sorted(fleet.controllers, key=lambda report: bool(report.problem))
    return list(dict.fromkeys(report.machine for report in controllers))


def _has_fallen_silent(asked: Assignment, inputs: Inputs) -> bool:
    if inputs.now - asked.at <= PATIENCE_SECONDS:
        return False
    answer = inputs.fleet.census_since(asked.serial)
    return answer is None or inputs.now - answer.taken > STALE_SECONDS


def _is_out_of_date(order: Order, asked: Assignment, inputs: Inputs) -> bool:
    fleet, roll = inputs.fleet, order.roll
    if order.upgrade and asked.serial < order.upgrade.serial:
        return True
    if roll is None or roll.stage is not Stage.CHECKING:
        return not fleet.unit_holds and asked.release != fleet.newest  # The last unit has been upgraded.
    if asked.serial < roll.serial:
        return True
    holds_the_roll = fleet.census_since(asked.serial) is not None and bool(fleet.census_holds)
    return holds_the_roll and inputs.now - asked.at >= RECHECK_SECONDS


def _assign(order: Order, machine: str, inputs: Inputs) -> Order:
    fleet, last = inputs.fleet, order.census
    asked = Assignment(machine, inputs.serial, inputs.now, fleet.newest, since=inputs.serial)
    if last and fleet.unit_holds:
        asked = replace(asked, release=last.release)
    if last and last.machine == machine:
        asked = replace(asked, since=last.since)
    if last and fleet.census_since(last.serial) is None:
        asked = replace(asked, discover=last.discover)  # The last request is still unanswered.
    return replace(order, census=asked)
