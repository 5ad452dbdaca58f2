"""Collect everything that blocks an upgrade, in one pass. A check whose result is unknown never passes."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterator

from ..findings import Cause, Finding
from ..openstack import hop
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NUMBER, name_of
from ..openstack.table import Release
from ..openstack.versions import Level
from ..protocol.census import STALE_SECONDS
from ..protocol.fleet import FleetState
from ..protocol.order import Goal, Order, Orders
from ..protocol.report import Census, Role
from ..text import some
from . import ironic, machines, troubles


@dataclass
class Preflight:
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)


def check(target: Release, orders: Orders, nova: FleetState, bare_metal: FleetState, now: float) -> Preflight:
    """Return the blockers, warnings, pins and order of an upgrade to `target`. `bare_metal` is Ironic's fleet."""
    result = Preflight()
    # Ironic is upgraded first, so it is no fault if Ironic already runs the target when Nova is checked.
    ironic_is_done = nova.counted and bare_metal.oldest and bare_metal.oldest.release >= target.number
    if bare_metal.counted and not ironic_is_done:
        _of_project(result, target, orders.ironic, bare_metal)
    if nova.counted:
        _of_project(result, target, orders.nova, nova)
    elif nova.unit_holds or bare_metal.counted:
        result.blockers += nova.unit_holds
    else:
        result.blockers.append(Cause.SILENT.of("a unit with Nova or Ironic"))
    result.blockers += _of_database(nova, now)
    result.warnings += _warnings_of_database(nova)
    blockers, warnings = ironic.negotiate(target, nova.counted, bare_metal.counted)
    result.blockers = list(dict.fromkeys(result.blockers + blockers))
    result.warnings += warnings
    result.order = _upgrade_order(target, nova, bare_metal)
    return result


def against_next_release(
    order: Order, fleet: FleetState, bare_metal: FleetState, now: float
) -> list[Finding]:
    """Return one project's blockers for an upgrade to the very next release.

    The status says "safe to upgrade" only if there are none.
    """
    result, target = Preflight(), BY_NUMBER.get(fleet.newest + 1)
    if target:
        _of_project(result, target, order, fleet)
    else:
        _of_health(result, fleet)
    if fleet.data.project is NOVA:
        result.blockers += _of_database(fleet, now)
    if fleet.data.project is NOVA and target:
        result.blockers += ironic.negotiate(target, fleet.counted, bare_metal.counted)[0]
    return result.blockers


def _of_project(result: Preflight, target: Release, order: Order, fleet: FleetState) -> None:
    name = fleet.data.project.name.capitalize()
    # Units that already have the target release are part of this upgrade, so they do not block it.
    before = {level.release for report in fleet.counted for level in report.levels} - {target.number}
    start = max(before, default=target.number)
    result.blockers += [hold for hold in fleet.unit_holds if hold.cause is not Cause.OLD]
    result.blockers += troubles.ahead_of_conductors(fleet)
    _of_health(result, fleet)
    result.blockers += _of_each_unit(start, order, fleet)
    result.warnings += _of_foreign_pins(fleet)
    result.blockers += _of_last_upgrade(name, order, fleet.lowest_pin, min(before, default=0))

    source = BY_NUMBER.get(start)
    result.blockers += machines.blockers(target, fleet.counted, hop.pins(source, target) if source else ())
    result.warnings += machines.warnings(target, fleet.counted)
    if source is None:
        result.blockers.append(Cause.NOT_NEWER.of(name, release=name_of(start)))
    elif refused := list(hop.blockers(source, target, name, fleet.counted[0].series)):
        result.blockers += refused
    else:
        _of_allowed_hop(result, source, target, order, fleet)


def _of_health(result: Preflight, fleet: FleetState) -> None:
    """Add blockers for stopped control-plane units and computes left disabled, and warn of other stopped units.

    Each controller goes down for its upgrade, so the other controllers must be up.
    """
    down = [report for report in fleet.counted if report.stopped]
    result.blockers += [troubles.stopped(report) for report in down if report.in_control_plane]
    result.blockers += troubles.left_disabled(fleet)
    if others := [report.unit for report in down if not report.in_control_plane]:
        result.warnings.append(f"Stopped, and still to be upgraded or excluded: {some(others, 10)}.")


def _of_each_unit(start: int, order: Order, fleet: FleetState) -> Iterator[Finding]:
    for report in fleet.counted:
        if report.levels and report.levels[0].release < start:
            yield Cause.BEHIND.of(
                report.unit, release=name_of(report.levels[0].release), newest=name_of(start)
            )
        if report.cells_v1:
            yield Cause.CELLS_V1.of(report.unit, steps=hop.LOCKSTEP)
        if uncapped := troubles.above_cap(report, order):
            yield uncapped


def _of_foreign_pins(fleet: FleetState) -> Iterator[str]:
    """Yield warnings about pins that someone else has set, and that would hold our pin after the upgrade.

    A foreign pin below the installed release is left out, because it is already a blocker.
    """
    places = collections.defaultdict(list)
    for report in fleet.counted:
        if report.foreign and report.installed and report.foreign.cap >= report.installed.cap:
            places[report.foreign.where].append(report.unit)
    for where, units in places.items():
        yield f"{some(units, 3)}: {where} has a pin that would remain after unpin-rpc: delete it."


def _of_last_upgrade(name: str, order: Order, pin: Level | None, oldest: int) -> Iterator[Finding]:
    if order.roll and order.roll.goal is not Goal.RAISE:
        yield Cause.ROLL_UNFINISHED.of(name, action=order.roll.action)
    elif pin and pin.release < oldest and not order.roll:
        yield Cause.OLD_PIN.of(name, release=name_of(pin.release))


def _of_allowed_hop(
    result: Preflight, source: Release, target: Release, order: Order, fleet: FleetState
) -> None:
    project, by_series = fleet.data.project, collections.defaultdict(list)
    for report in fleet.counted:
        by_series[report.series or "(unknown)"].append(report.unit)
    for series, units in by_series.items():
        if missing := hop.not_packaged(source, target, some(units, 3), series):
            result.blockers.append(missing)
    if order.migrated != source.number:
        name = project.name.capitalize()
        result.warnings.append(
            f"{name}'s data migrations from the last upgrade may not have run yet: run migrate-data."
        )
    if project is not NOVA:
        result.pins[project.option] = str(source.ironic)
        result.warnings.append(
            "Ironic's charm does not sync its schema. If you upgrade by hand, run sync-schemas beside the first "
            "upgraded conductor before that starts."
        )
        return
    package = min((report.package for report in fleet.counted if report.release == target.number), default="")
    result.pins.update(hop.pins(source, target))
    result.warnings += hop.warnings(source, target, package)


def _of_database(fleet: FleetState, now: float) -> Iterator[Finding]:
    yield from (hold for hold in fleet.census_holds if hold.cause is not Cause.ROW_LAGGING)
    if fleet.census and not fleet.census.fault:
        yield from troubles.stale_census(fleet, now, STALE_SECONDS)
        yield from _of_census(fleet.census, fleet.census_taker)
        yield from _of_rows(fleet)


def _of_census(census: Census, taker: str) -> Iterator[Finding]:
    if census.upgrade_check not in (0, 1):
        verdict = "fails" if census.upgrade_check else "has an unknown result"
        says = census.upgrade_check_says or "it has not run yet"
        yield Cause.NOVA_STATUS.of(taker, fault=f"{verdict}: {says}")
    for cell in census.cells:
        if not cell.fault and not cell.schema_current:
            yield Cause.SCHEMA.of(cell.name)


def _of_rows(fleet: FleetState) -> Iterator[Finding]:
    for rows, host in fleet.rows():
        if fleet.row_is_excluded(host):
            continue
        report = fleet.report_of_row(rows, host)
        if report is None:
            yield fleet.row_without_unit(rows, host)
        elif not rows.alive and report.runs(rows.binary):
            yield fleet.conductor_at_fault(rows, host) or troubles.host_down(report)
        if rows.alive and not rows.mapped:
            yield Cause.UNMAPPED.of(report.unit if report else host)


def _warnings_of_database(fleet: FleetState) -> Iterator[str]:
    if fleet.counted and not fleet.controllers:
        yield "No controller is related, so Nova's services table and nova-status are unchecked."
    if fleet.census and fleet.census.upgrade_check == 1:
        yield f"`nova-status upgrade check` warns: {fleet.census.upgrade_check_says}."


def _upgrade_order(target: Release, *fleets: FleetState) -> list[str]:
    groups = collections.defaultdict(list)
    for fleet in fleets:
        for report in fleet.counted:
            if 0 < report.release < target.number:
                cell, zone = (
                    fleet.cells.get(report.host, ""),
                    report.zone if report.role is Role.COMPUTE else "",
                )
                groups[report.role.rank, report.role, cell, zone].append(report.unit)
    steps = []
    for (_, role, *place), units in sorted(groups.items()):
        where = "".join(f", {part}" for part in place if part)
        note = " (the leader first, as it syncs the schema)" if role is Role.CONTROLLER else ""
        steps.append(f"{role.value}s{where}{note}: {some(units, 10)}")
    return steps
