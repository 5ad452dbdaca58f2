"""Which controller reads Nova's services table, and when it is asked again.

Between these requests, the chosen controller renews the census by itself.
"""

from __future__ import annotations

from dataclasses import replace

from .fleet import FleetState
from .inputs import Inputs
from .order import Assignment, Order, Stage

# How long a controller may take over a census before another is asked.
PATIENCE_SECONDS = 120
# A controller publishes at least every half hour, so by this age it has stopped.
STALE_SECONDS = 45 * 60
# By this one another has taken over, if any can. It allows for Juju's longest `update-status` interval, an hour.
GIVEN_UP_SECONDS = 100 * 60
RECHECK_SECONDS = 10


def ask(order: Order, inputs: Inputs) -> Order:
    """Ask the controller that has been taking it, or else the first."""
    machines = _candidates(inputs.fleet)
    if not machines:
        return replace(order, census=None)
    if order.census and order.census.machine in machines:
        return _assign(order, order.census.machine, inputs)
    return _assign(order, machines[0], inputs)


def ask_if_due(order: Order, inputs: Inputs) -> Order:
    asked, machines = order.census, _candidates(inputs.fleet)
    if asked is None or asked.machine not in machines:
        return ask(order, inputs)
    if len(machines) > 1 and _has_fallen_silent(asked, inputs):
        following = machines[(machines.index(asked.machine) + 1) % len(machines)]
        return _assign(order, following, inputs)
    return ask(order, inputs) if _is_out_of_date(order, asked, inputs) else order


def _candidates(fleet: FleetState) -> list[str]:
    """The controllers' machines, the readable ones first."""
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
        asked = replace(asked, discover=last.discover)  # That is still owed.
    return replace(order, census=asked)
