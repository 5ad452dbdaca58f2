"""Find the faults that need the operator now, in any phase of an upgrade."""

from __future__ import annotations

import collections
from typing import Iterator, NamedTuple

from ..findings import Cause, Finding
from ..openstack import hop
from ..openstack.releases import name_of
from ..protocol.fleet import FleetState, holds_of
from ..protocol.order import Order
from ..protocol.report import Report, Role
from ..protocol.rollout.stages import MAY_CLEAR

# These holds are normal in the course of any upgrade.
PROGRESS = {*MAY_CLEAR - {Cause.GOAL_STATE}, Cause.OLD, Cause.NOT_RESTARTED, Cause.SERIES_UPGRADE}
# These holds, which come from Nova's services table, matter only once every unit is upgraded.
_OF_ROWS = {
    Cause.ROW_PAUSED,
    Cause.ROW_EXCLUDED,
    Cause.ROW_DEAD,
    Cause.ROW_UNWATCHED,
    Cause.CONDUCTOR_DOWN,
    Cause.CONDUCTOR_BACK,
}
_TOP_LEVEL = ""


def troubles(order: Order, fleet: FleetState) -> list[Finding]:
    """Return every finding that needs the operator now, the most urgent first."""
    found = [
        *_out_of_order(fleet),
        *_too_far_behind(fleet),
        *all_above_cap(order, fleet),
        *_lasting_holds(fleet),
        *_outages(fleet),
        *_unwatched_in_an_upgrade(order, fleet),
        *left_disabled(fleet),
        *(Cause.LEFT_LOCKED.of(report.unit) for report in fleet.counted if report.left_locked),
        *_failed_migrations(order, fleet),
    ]
    return list(dict.fromkeys(found))


def of_unit(report: Report, order: Order) -> list[Finding]:
    """Return the troubles that one unit can detect from its own report and the order."""
    found = [hold for hold in holds_of(report, report.release) if hold.cause not in PROGRESS]
    if order.oldest and report.release > hop.furthest_from(order.oldest.release):
        found.append(_too_wide("another unit", order.oldest.release, report.release))
    if report.left_disabled:
        found.append(Cause.LEFT_DISABLED.of(report.unit))
    if report.left_locked:
        found.append(Cause.LEFT_LOCKED.of(report.unit))
    if uncapped := above_cap(report, order):
        found.append(uncapped)
    return found


def against_running(release: int, report: Report, order: Order) -> list[Finding]:
    """Return the findings which show that the unit does not run this release safely.

    The stock upgrade action also succeeds when it has done nothing.
    """
    if report.installed and report.release != release:
        return [Cause.NOT_UPGRADED.of(report.unit, release=name_of(report.release), target=name_of(release))]
    # A leftover pin blocks the unpin, but does no harm before then.
    found = [hold for hold in holds_of(report, release) if hold.cause is not Cause.LEFTOVER_PIN]
    if report.stopped:
        found.append(stopped(report))
    if uncapped := above_cap(report, order):
        found.append(uncapped)
    return found


def _lasting_holds(fleet: FleetState) -> list[Finding]:
    """Return the holds that finishing the upgrade will not clear."""
    expected = set(PROGRESS)
    if any(hold.cause in PROGRESS for hold in fleet.unit_holds):
        expected |= _OF_ROWS
    return [hold for hold in fleet.holds if hold.cause not in expected]


def stale_census(fleet: FleetState, now: float, seconds: int) -> list[Finding]:
    """Return a finding if the census is older than `seconds`.

    The age is the census's only sign that the controller which takes it has died, since none of its rows can show that.
    """
    age = int(now - fleet.census.taken) if fleet.census else 0
    return [Cause.CENSUS_STALE.of(fleet.census_taker, minutes=age // 60)] if age > seconds else []


def left_disabled(fleet: FleetState) -> list[Finding]:
    return [Cause.LEFT_DISABLED.of(report.unit) for report in fleet.counted if report.left_disabled]


def all_above_cap(order: Order, fleet: FleetState) -> list[Finding]:
    """Return a finding for each unit that may send above the cap. Units on `auto` are less certain, so they go last."""
    was_finished = order.uniform is not None and order.uniform.release == fleet.newest
    if was_finished and {hold.cause for hold in fleet.holds} == {Cause.ROW_PAUSED}:
        return []  # The old host that appeared late is now upgraded, and only needs to be resumed.
    reports = sorted(fleet.counted, key=lambda report: any(service.auto for service in report.services))
    return [found for report in reports if (found := above_cap(report, order))]


def sends_above_cap(report: Report, order: Order) -> list[str]:
    """Return the services whose messages the oldest unit may be unable to read."""
    if not order.mixed or not order.oldest or not order.pin:
        return []
    needed = max(order.pin, order.oldest)
    return [service.name for service in report.services if service.sends_above(needed.cap)]


def above_cap(report: Report, order: Order) -> Finding | None:
    """Return a finding if the unit needs a restart to apply the pin, and no restart roll is under way."""
    if order.roll and order.roll.under_way:
        return None
    names = sends_above_cap(report, order)
    if not names or not order.oldest or not order.pin:
        return None
    needed = name_of(max(order.pin, order.oldest).release)
    first = ""
    if order.uniform and order.uniform.release >= report.release:
        # An old host has appeared after the upgrade. Pinning for it would restart every other host twice.
        first = (
            f"`nova-rpc-pin upgrade --to {name_of(report.release)}` upgrades just the old host; otherwise "
        )
    services = ", ".join(names)
    if all(service.auto for service in report.services if service.name in names):
        services += " on auto, which may be"
    return Cause.ABOVE_CAP.of(report.unit, services=services, release=needed, first=first)


def _too_far_behind(fleet: FleetState) -> Iterator[Finding]:
    for report in fleet.counted:
        if report.levels and hop.furthest_from(report.levels[0].release) < fleet.newest:
            yield _too_wide(report.unit, report.levels[0].release, fleet.newest)


def _too_wide(unit: str, old: int, newest: int) -> Finding:
    bridge = next(number for number in range(old, newest) if hop.furthest_from(number) >= newest)
    return Cause.TOO_WIDE.of(unit, release=name_of(old), newest=name_of(newest), bridge=name_of(bridge))


def stopped(report: Report) -> Finding:
    services = ", ".join(report.stopped)
    return Cause.STOPPED.of(
        report.unit, services=services, first=before_resuming(report), resumer=report.resumer
    )


def before_resuming(report: Report) -> str:
    """Return the command that must succeed before this unit is resumed, as the start of a sentence, or "".

    A conductor must not start on new packages until the schemas are synced, and the stock charm's sync may have failed.
    """
    is_upgraded = report.pin is not None and report.pin.release < report.release
    if is_upgraded and any(name.endswith("-conductor") for name in report.stopped):
        return f"`juju run {report.agent} sync-schemas`, and only once that succeeds "
    return ""


def running_releases(report: Report, service: str | None = None) -> list[int]:
    return [s.level.release for s in report.services if s.running and s.level and service in (None, s.name)]


def ahead_of_conductors(fleet: FleetState) -> Iterator[Finding]:
    """Yield a finding for each compute or gateway that runs a newer release than its conductor.

    No pin covers object versions, so such a service loops on IncompatibleObjectVersion.
    """
    oldest = _oldest_conductors(fleet)
    has_cell_conductors = any(cell != _TOP_LEVEL for cell in oldest)
    for report in fleet.counted:
        if report.in_control_plane:
            continue
        cause = Cause.AHEAD_OF_CONDUCTOR
        if not has_cell_conductors or report.host in fleet.cells:
            conductor = oldest.get(fleet.cells.get(report.host, _TOP_LEVEL)) or oldest.get(_TOP_LEVEL)
        elif not fleet.controllers:  # Without a controller, no census will ever show the host's cell.
            cause, conductor = Cause.MAY_BE_AHEAD_OF_CONDUCTOR, min(oldest.values())
        else:
            continue
        own = max(running_releases(report), default=0)
        if conductor and own > conductor.release:
            yield cause.of(report.unit, release=name_of(own), conductor=conductor.unit)


class _OldestConductor(NamedTuple):
    release: int
    unit: str


def _oldest_conductors(fleet: FleetState) -> dict[str, _OldestConductor]:
    """Return the oldest running conductor of the top level, and of each cell that has its own conductors."""
    found = collections.defaultdict(list)
    for report in fleet.counted:
        cell = fleet.cells.get(report.host, "?") if report.role is Role.CELL_CONDUCTOR else _TOP_LEVEL
        for release in running_releases(report, "nova-conductor"):
            found[cell].append(_OldestConductor(release, report.unit))
    return {cell: min(conductors) for cell, conductors in found.items()}


def _out_of_order(fleet: FleetState) -> list[Finding]:
    """Return the findings about hosts that run a newer release than their conductor.

    A conductor that has the new packages needs only a restart, so that finding comes first. The release that such a
    conductor runs may be unknown, so the comparison uses the release that it has installed.
    """
    others = (report for report in fleet.counted if not report.in_control_plane)
    newest = max((release for report in others for release in running_releases(report)), default=0)
    late = {r.unit for r in fleet.counted if r.release <= newest and "nova-conductor" in r.outdated}
    restarts = [hold for hold in fleet.unit_holds if hold.cause is Cause.NOT_RESTARTED and hold.unit in late]
    return [*restarts, *ahead_of_conductors(fleet)]


def _outages(fleet: FleetState) -> list[Finding]:
    """Return the hosts that are down. Stopped conductors come first, because a compute reports through a conductor."""
    down = list(_hosts_down(fleet))
    causes = [stopped(report) for report in fleet.counted if down and "nova-conductor" in report.stopped]
    return causes + down


def _hosts_down(fleet: FleetState) -> Iterator[Finding]:
    """Yield a finding for each dead row whose unit reports the service as running, as happens after a power loss."""
    for rows, host in fleet.rows():
        if rows.alive or fleet.row_is_excluded(host):
            continue
        report = fleet.report_of_row(rows, host)
        if report and report.runs(rows.binary) and fleet.had_time_to_report(report):
            yield fleet.conductor_at_fault(rows, host) or host_down(report)


def host_down(report: Report) -> Finding:
    """Return the finding for a host that has stopped reporting to Nova.

    To give up a compute, the operator must also force it down, or its row would keep the controllers capped.
    """
    if report.role is Role.COMPUTE:
        return Cause.COMPUTE_DOWN.of(report.unit, host=report.host, binary="nova-compute")
    return Cause.HOST_DOWN.of(report.unit)


def unwatched(fleet: FleetState, from_version: int = 0) -> Iterator[Finding]:
    """Yield a finding for each live service of at least `from_version` that we cannot pin, having no unit there."""
    if any(hold.cause is Cause.SILENT for hold in fleet.unit_holds):
        return  # A row without a report may belong to the silent unit.
    for rows, host in fleet.rows():
        matters = rows.alive and rows.version >= from_version
        if matters and not fleet.report_of_row(rows, host) and not fleet.row_is_excluded(host):
            yield fleet.row_without_unit(rows, host)


def _unwatched_in_an_upgrade(order: Order, fleet: FleetState) -> Iterator[Finding]:
    """Yield findings for services without a unit of ours, if the cloud is pinned or they are newer than every unit.

    Such a service is a danger once an upgrade is planned or has begun.
    """
    newest = max((report.service_version for report in fleet.counted), default=0)
    return unwatched(fleet, 0 if order.pin else newest + 1)


def _failed_migrations(order: Order, fleet: FleetState) -> Iterator[Finding]:
    for report in fleet.counted:
        outcome = report.migration
        if order.migration and outcome and outcome.serial == order.migration.serial and outcome.fault:
            yield Cause.MIGRATION_FAILED.of(report.unit, fault=outcome.fault)
