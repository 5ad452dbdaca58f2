"""What needs the operator now, whatever phase the upgrade is in."""

from __future__ import annotations

import collections
from typing import Iterator

from . import hop
from .findings import Cause, Finding
from .fleet import Tally
from .order import Order, Stage
from .releases import name_of
from .report import Report, Role
from .roll import MAY_CLEAR

# In the course of any upgrade these are to be expected.
PROGRESS = {*MAY_CLEAR - {Cause.GOAL_STATE}, Cause.OLD, Cause.NOT_RESTARTED, Cause.SERIES_UPGRADE}
# These matter only once every unit is upgraded.
_OF_ROWS = {Cause.ROW_PAUSED, Cause.ROW_EXCLUDED, Cause.ROW_DEAD, Cause.ROW_UNWATCHED}
# A service that has just started has this long to report, before a census can show it as down.
_FIRST_REPORT_SECONDS = 60


def troubles(order: Order, tally: Tally) -> list[Finding]:
    on_the_way = any(hold.cause in PROGRESS for hold in tally.unit_holds)
    found = [
        *_out_of_order(tally),
        *_too_far_behind(tally),
        *filter(None, (above_cap(report, order) for report in tally.counted)),
        *(h for h in tally.holds if h.cause not in PROGRESS and not (on_the_way and h.cause in _OF_ROWS)),
        *_outages(tally),
        *_unwatched(order, tally),
        *(Cause.LEFT_DISABLED.of(report.unit) for report in tally.counted if report.left_disabled),
        *_failed_migrations(order, tally),
    ]
    return list(dict.fromkeys(found))


def sends_above_cap(report: Report, order: Order) -> list[str]:
    """The services whose messages the oldest unit may be unable to read."""
    if not order.mixed or not order.oldest or not order.pin:
        return []
    needed = max(order.pin, order.oldest)
    return [service.name for service in report.services if service.sends_above(needed.cap, order.uniform)]


def above_cap(report: Report, order: Order) -> Finding | None:
    """A restart that the cloud needs, and that no roll is seeing to."""
    if order.roll and order.roll.stage in (Stage.CHECKING, Stage.ROLLING):
        return None
    names = sends_above_cap(report, order)
    if not names or not order.oldest or not order.pin:
        return None
    needed = name_of(max(order.pin, order.oldest).release)
    return Cause.ABOVE_CAP.of(report.unit, services=", ".join(names), release=needed)


def _too_far_behind(tally: Tally) -> Iterator[Finding]:
    for report in tally.counted:
        if report.levels and hop.furthest_from(report.levels[0].release) < tally.newest:
            yield too_wide(report.unit, report.levels[0].release, tally.newest)


def too_wide(unit: str, old: int, newest: int) -> Finding:
    bridge = next(number for number in range(old, newest) if hop.furthest_from(number) >= newest)
    return Cause.TOO_WIDE.of(unit, release=name_of(old), newest=name_of(newest), bridge=name_of(bridge))


def stopped(report: Report) -> Finding:
    return Cause.STOPPED.of(report.unit, services=", ".join(report.stopped))


def running_releases(report: Report, service: str | None = None) -> list[int]:
    return [s.level.release for s in report.services if s.running and s.level and service in (None, s.name)]


def ahead_of_conductors(tally: Tally) -> Iterator[Finding]:
    """Object versions are not pinned: what is newer than its conductor loops on IncompatibleObjectVersion."""
    conductors = collections.defaultdict(list)
    for report in tally.counted:
        cell = tally.cells.get(report.host, "?") if report.role is Role.CELL_CONDUCTOR else ""
        conductors[cell] += [(release, report.unit) for release in running_releases(report, "nova-conductor")]
    oldest = {cell: min(found) for cell, found in conductors.items() if found}
    for report in tally.counted if oldest else ():
        if not report.in_control_plane and (report.host in tally.cells or list(oldest) == [""]):
            release, conductor = oldest.get(tally.cells.get(report.host, "")) or oldest.get("") or (999, "")
            if (own := max(running_releases(report), default=0)) > release:
                yield Cause.AHEAD_OF_CONDUCTOR.of(report.unit, release=name_of(own), conductor=conductor)


def _out_of_order(tally: Tally) -> list[Finding]:
    """A conductor that has the new packages needs only its restart, so that is named first."""
    ahead = list(ahead_of_conductors(tally))
    conductors = {report.unit for report in tally.counted if ahead and "nova-conductor" in report.outdated}
    restarts = [hold for hold in tally.unit_holds if hold.cause is Cause.NOT_RESTARTED]
    return [hold for hold in restarts if hold.unit in conductors] + ahead


def _outages(tally: Tally) -> list[Finding]:
    """A compute reports through a conductor, so one that is stopped is named before the computes."""
    down = list(_hosts_down(tally))
    causes = [stopped(report) for report in tally.counted if down and "nova-conductor" in report.stopped]
    return causes + down


def _hosts_down(tally: Tally) -> Iterator[Finding]:
    """A machine that loses power leaves a healthy report behind. Only its row gives it away."""
    taken = tally.census.taken if tally.census else 0
    for rows, host in tally.rows():
        report = None if rows.alive or tally.row_is_excluded(host) else tally.report_of_row(rows, host)
        if report and report.runs(rows.binary) and taken >= report.changed + _FIRST_REPORT_SECONDS:
            yield Cause.HOST_DOWN.of(report.unit)


def _unwatched(order: Order, tally: Tally) -> Iterator[Finding]:
    """Once an upgrade is planned or begun, a live service that we cannot pin is a danger."""
    if any(hold.cause is Cause.SILENT for hold in tally.unit_holds):
        return  # It may be that unit's.
    newest = max((report.service_version for report in tally.counted), default=0)
    for rows, host in tally.rows():
        matters = rows.alive and (order.pin or rows.version > newest)
        if matters and not tally.report_of_row(rows, host) and not tally.row_is_excluded(host):
            yield Cause.ROW_UNWATCHED.of(host, app=tally.fleet.app, host=host, binary=rows.binary)


def _failed_migrations(order: Order, tally: Tally) -> Iterator[Finding]:
    for report in tally.counted:
        outcome = report.migration
        if order.migration and outcome and outcome.serial == order.migration.serial and outcome.fault:
            yield Cause.MIGRATION_FAILED.of(report.unit, fault=outcome.fault)
