"""From the last order and what the fleet says, the next order."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from . import roll as rolls
from .findings import Cause
from .fleet import Fleet, Tally
from .order import Dip, Errand, Exclusion, Goal, Order, Stage
from .policy import Policy
from .roll import Moment
from .versions import Version

# How long a controller may take over a census before another is asked.
CENSUS_PATIENCE_SECONDS = 120
# A controller publishes at least every half hour, so by this age it has stopped.
CENSUS_STALE_SECONDS = 45 * 60
RECHECK_SECONDS = 10

Request = Callable[[Order, Moment], Order]


def next_order(
    order: Order,
    fleet: Fleet,
    policy: Policy,
    now: float,
    request: Request | None = None,
    ironic: Order | None = None,
) -> Order:
    """`request` is an operator's action. `ironic` is that project's order, when this one is Nova's."""
    serial = max(order.serial + 1, int(now))
    draft = _adopt(order, fleet, policy, serial)
    at = Moment(Tally(fleet, draft), policy, int(now), serial)
    draft = _forget_what_has_gone(draft, at.tally)
    draft = _follow_auto(_follow(draft, at.tally), order.auto_reaches, at)
    draft = rolls.collect(draft, at.tally)
    if request:
        draft = request(draft, at)
    elif policy.auto_unpin and _may_unpin_unasked(draft, at.tally):
        draft = rolls.begin(draft, Goal.UNPIN, at.tally.newest, at)
    draft = rolls.advance(draft, replace(at, ironic=rolls.ironic_first(ironic, draft)))
    draft = _follow_migration(_ask_census(draft, at, draft.excluded != order.excluded), at.tally)
    return order if draft == order else replace(draft, serial=serial)


def _adopt(order: Order, fleet: Fleet, policy: Policy, serial: int) -> Order:
    """Take in the options and the relations. An exclusion keeps the serial at which it began."""
    since = {exclusion.name: exclusion.serial for exclusion in order.excluded}
    if not any(fault.unit == "excluded-hosts" for fault in policy.faults):
        order = replace(
            order, excluded=tuple(Exclusion(name, since.get(name, serial)) for name in policy.excluded)
        )
    pinned = order.pin or fleet.unheard or any(report.pin for report in fleet.reports)
    remembered = [name for name in order.links if pinned and not order.exclusion(name)]
    return replace(
        order, links=tuple(sorted({*fleet.links, *remembered})), health_timeout=policy.health_timeout
    )


def _forget_what_has_gone(order: Order, tally: Tally) -> Order:
    """A project that has left the cloud has no roll for the other to wait for, and no pin for a newcomer."""
    if tally.counted or tally.unit_holds:
        return order
    if tally.everyone:
        return replace(order, roll=None)  # Its units are only excluded, and may come back.
    return Order(
        order.serial, excluded=order.excluded, links=order.links, health_timeout=order.health_timeout
    )


def _follow(order: Order, tally: Tally) -> Order:
    """Follow the cloud. This may add a pin or lower it, and never lifts or raises one."""
    seen = tally.oldest
    if seen is None:
        return order
    oldest = seen if tally.certain or order.oldest is None else min(seen, order.oldest)
    mixed = seen.release < tally.newest
    pin = min(order.pin or oldest, oldest) if mixed or order.pin else None
    return replace(
        order,
        oldest=oldest,
        settled=min(order.settled or seen.release, seen.release),
        uniform=order.uniform if tally.holds else max(order.uniform or seen, seen),
        mixed=oldest.release < tally.newest or (order.mixed and not tally.certain),
        pin=pin,
        raised=min(order.raised, oldest.release),
        target=tally.newest if mixed else order.target,
    )


def _follow_auto(order: Order, reached: Version | None, at: Moment) -> Order:
    """`reached` is what the last order promised of an `auto` that started under it."""
    row, units = at.tally.old_row, replace(order, old_row=None).auto_reaches
    order = replace(order, old_row=row if row and units and row.cap < units else None)
    if row:
        order = replace(
            order, settled=min(order.settled, row.release)
        )  # So the next unpin doubts every `auto`.
    reaches = order.auto_reaches
    return replace(order, dip=Dip(at.serial, reaches)) if reached and reaches and reaches < reached else order


def _may_unpin_unasked(order: Order, tally: Tally) -> bool:
    if order.roll or not order.pin or order.pin.release >= tally.newest or order.aborted == tally.newest:
        return False
    return all(hold.cause is Cause.ROW_LAGGING for hold in tally.holds)


def ask_census(order: Order, at: Moment, discover: bool = False, another: bool = False) -> Order:
    asked, tally = order.census, at.tally
    machines = list(
        dict.fromkeys(r.machine for r in sorted(tally.controllers, key=lambda r: bool(r.problem)))
    )
    if not machines:
        return replace(order, census=None)
    turn = machines.index(asked.machine) + another if asked and asked.machine in machines else 0
    unanswered = asked is not None and not (tally.census and tally.census.serial >= asked.serial)
    discover = discover or (asked is not None and asked.discover and unanswered)
    release = asked.release if asked and tally.unit_holds else tally.newest
    machine = machines[turn % len(machines)]
    since = asked.since if asked and asked.machine == machine else at.serial
    return replace(order, census=Errand(machine, at.serial, at.now, release, discover, since))


def _ask_census(order: Order, at: Moment, exclusions_changed: bool) -> Order:
    """Between these requests, the chosen controller renews the census by itself."""
    asked, tally, roll = order.census, at.tally, order.roll
    machines = {report.machine for report in tally.controllers}
    if asked is None or asked.machine not in machines or exclusions_changed:
        return ask_census(order, at)
    census = tally.census if tally.census and tally.census.serial >= asked.serial else None
    silent = at.now - census.taken > CENSUS_STALE_SECONDS if census else True
    if silent and at.now - asked.at > CENSUS_PATIENCE_SECONDS and len(machines) > 1:
        return ask_census(order, at, another=True)
    if roll and roll.stage is Stage.CHECKING:
        again = census and tally.census_holds and at.now - asked.at >= RECHECK_SECONDS
        return ask_census(order, at) if again or asked.serial < roll.serial else order
    return ask_census(order, at) if not tally.unit_holds and asked.release != tally.newest else order


def _follow_migration(order: Order, tally: Tally) -> Order:
    asked = order.migration
    if asked is None:
        return order
    runners = [report for report in tally.counted if report.machine == asked.machine]
    if not runners or order.mixed or tally.newest != asked.release:
        return replace(order, migration=None)
    outcome = runners[0].migration
    if outcome and outcome.serial == asked.serial and outcome.finished and not outcome.fault:
        return replace(order, migration=None, migrated=asked.release)
    return order
