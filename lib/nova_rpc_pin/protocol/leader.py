"""The leader's decision: compute the next order from the last order and the units' reports."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ..findings import Cause
from ..openstack.projects import NOVA
from ..openstack.versions import Version
from . import census
from .fleet import FleetData, FleetState
from .inputs import Inputs
from .options import Options
from .order import AutoDrop, Conductor, Exclusion, Goal, Order
from .report import Report
from .rollout import stages

Request = Callable[[Order, Inputs], Order]


def next_order(
    last: Order,
    data: FleetData,
    options: Options,
    now: float,
    request: Request | None = None,
    ironic: Order | None = None,
) -> Order:
    """Return the order that follows `last` for one project.

    `request` is the operator's action, if this hook runs one. When the project is Nova, `ironic` is Ironic's order.
    """
    serial = max(last.serial + 1, int(now))
    order = _with_links(_with_options(last, options, serial), data)
    fleet = FleetState(data, order)
    inputs = Inputs(fleet, options, int(now), serial)

    order = _forget_what_has_gone(order, fleet)
    order = _follow_releases(order, fleet)
    order = _follow_auto(order, last.auto_reaches, inputs)
    order = stages.collect(order, inputs)

    if request:
        order = request(order, inputs)
    elif options.auto_unpin and _may_unpin_unasked(order, fleet):
        order = stages.begin(order, Goal.UNPIN, fleet.newest, inputs)
    order = stages.advance(order, replace(inputs, ironic=stages.ironic_first(ironic, order)))

    ask_for_census = census.ask_if_due if order.excluded == last.excluded else census.ask
    order = ask_for_census(order, inputs)
    order = _follow_migration(order, fleet)
    order = _with_enforcement(order, inputs)
    order = replace(order, harmed=len(fleet.harmed))
    order = _date_the_pin(order, last, inputs.now)
    if replace(order, upgrade=last.upgrade) == last:
        return order  # Keep the serial: at most the upgrade roll has changed, and only the leader reads that.
    return replace(order, serial=serial)


def _with_options(order: Order, options: Options, serial: int) -> Order:
    """Copy the health timeout and the exclusions into the order. An existing exclusion keeps its serial."""
    order = replace(order, health_timeout=options.health_timeout)
    if any(fault.unit == "excluded-hosts" for fault in options.faults):
        return order
    since = {exclusion.name: exclusion.serial for exclusion in order.excluded}
    return replace(
        order, excluded=tuple(Exclusion(name, since.get(name, serial)) for name in options.excluded)
    )


def _with_links(order: Order, data: FleetData) -> Order:
    """Record the applications joined by a hub relation. While anything may be pinned, keep those that have left."""
    links = set(data.links)
    if order.pin or data.unheard or any(report.pin for report in data.reports):
        links.update(name for name in order.links if not order.exclusion(name))
    return replace(order, links=tuple(sorted(links)))


def _forget_what_has_gone(order: Order, fleet: FleetState) -> Order:
    """Drop the rolls of a project in which no unit counts, and reset its order if it has no units at all.

    Otherwise the other project would wait for such a roll, and a new unit would get a stale pin.
    """
    if fleet.counted or fleet.unit_holds:
        return order
    if fleet.everyone:
        return replace(order, roll=None, upgrade=None)  # The units are only excluded, and may come back.
    return Order(
        order.serial, excluded=order.excluded, links=order.links, health_timeout=order.health_timeout
    )


def _follow_releases(order: Order, fleet: FleetState) -> Order:
    """Update the order from the releases that the cloud runs. This may add or lower a pin, never lift or raise it."""
    seen = fleet.oldest
    if seen is None:
        return order
    oldest, mixed = seen, seen.release < fleet.newest
    if order.oldest and not fleet.certain:
        oldest = min(seen, order.oldest)  # An old host that is silent now may still be running.
    if mixed:
        order = replace(order, pin=order.pin or oldest, target=fleet.newest)
    if order.pin:
        order = replace(order, pin=min(order.pin, oldest))
    if not fleet.holds:
        order = replace(order, uniform=max(order.uniform or seen, seen))
    return replace(
        order,
        oldest=oldest,
        settled=min(order.settled or seen.release, seen.release),
        mixed=oldest.release < fleet.newest or (order.mixed and not fleet.certain),
        raised=min(order.raised, oldest.release),
    )


def _follow_auto(order: Order, promised: Version | None, inputs: Inputs) -> Order:
    """Update the order's lower bound on the cap that `auto` resolves to.

    Nova takes `auto` from the oldest compute row, which may be older than any unit, for example on a stopped host.
    `promised` is the bound in the last order. If the bound has fallen, the drop is recorded, and each service already
    running on `auto` is assumed to have the lower cap until it restarts.
    """
    order, row = replace(order, old_row=None), inputs.fleet.old_row
    if row and order.auto_reaches and row.cap < order.auto_reaches:
        order = replace(order, old_row=row)
    if row:
        # This sets `doubt_auto` in the next unpin.
        order = replace(order, settled=min(order.settled, row.release))
    if promised and order.auto_reaches and order.auto_reaches < promised:
        order = replace(order, dip=AutoDrop(inputs.serial, order.auto_reaches))
    return order


def _may_unpin_unasked(order: Order, fleet: FleetState) -> bool:
    if order.rolls or not order.pin or order.pin.release >= fleet.newest or order.aborted == fleet.newest:
        return False
    if any(report.drained for report in fleet.counted):
        return False  # The drained host's upgrade is still being checked.
    return all(hold.cause is Cause.ROW_LAGGING for hold in fleet.holds)


def _with_enforcement(order: Order, inputs: Inputs) -> Order:
    """List the conductors in the order if `enforce-order` is on.

    With the option off the list is empty, so that a conductor's upgrade changes no order and wakes no unit.
    """
    data = inputs.fleet.data
    if not inputs.options.enforce_order or data.project is not NOVA:
        return replace(order, enforced_by="", conductors=())
    conductors = (_conductor(report) for report in inputs.fleet.everyone if report.has("nova-conductor"))
    return replace(order, enforced_by=data.app, conductors=tuple(conductors))


def _conductor(report: Report) -> Conductor:
    in_doubt = report.problem or report.drained or report.outdated or not report.runs("nova-conductor")
    return Conductor(report.host, report.unit, report.service_version, 0 if in_doubt else report.release)


def _date_the_pin(order: Order, last: Order, now: int) -> Order:
    """Record when the pin was set or raised. A pin that an earlier revision left undated gets the current time."""
    if order.pin is None:
        return replace(order, pinned_at=0)
    is_new = last.pin is None or last.pin < order.pin or not order.pinned_at
    return replace(order, pinned_at=now) if is_new else order


def _follow_migration(order: Order, fleet: FleetState) -> Order:
    asked = order.migration
    if asked is None:
        return order
    runners = [report for report in fleet.counted if report.machine == asked.machine]
    if not runners or order.mixed or fleet.newest != asked.release:
        return replace(order, migration=None)
    outcome = runners[0].migration
    if outcome and outcome.serial == asked.serial and outcome.finished and not outcome.fault:
        return replace(order, migration=None, migrated=asked.release)
    return order
