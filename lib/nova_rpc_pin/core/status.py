"""The one line that tells an operator where things stand, and what to do next.

An active status hides no danger, and names any action that is owed.
"""

from __future__ import annotations

import collections
from typing import Literal, NamedTuple

from . import duty, hop, preflight, requests, troubles, waves
from . import roll as rolls
from .findings import Cause, Finding, counted, some
from .fleet import Tally, holds_of
from .order import Goal, Order, Roll, Stage
from .releases import name_of
from .report import Report
from .roll import MAY_CLEAR, Moment
from .versions import Level

Kind = Literal["blocked", "maintenance", "waiting", "active"]
_WORST_FIRST = ("blocked", "maintenance", "waiting", "active")

# Each of these is so for a while in any upgrade, so it does not block.
_PASSING = {Cause.STOPPED, Cause.NO_CENSUS, Cause.IRONIC_UNKNOWN, Cause.IRONIC_TOO_OLD}


class Status(NamedTuple):
    kind: Kind
    message: str


def blocked(findings: list[Finding]) -> Status:
    more = len(findings) - 1
    return Status("blocked", f"{findings[0]} ({more} more in rpc-status)" if more else str(findings[0]))


def combined(statuses: dict[str, Status]) -> Status:
    """Nova's and Ironic's in one line, the worse first."""
    if list(statuses) == ["nova"]:
        return statuses["nova"]
    ordered = sorted(statuses.items(), key=lambda item: (_WORST_FIRST.index(item[1].kind), item[0] != "nova"))
    return Status(ordered[0][1].kind, " | ".join(f"{name}: {status.message}" for name, status in ordered))


def pinned_to(pin: Level) -> str:
    return f"pinned to {name_of(pin.release)} ({pin.cap})"


def of_application(order: Order, at: Moment, bare_metal: Tally) -> Status:
    roll, tally = order.roll, at.tally
    if roll and roll.stage is Stage.HALTED:
        return Status("blocked", _why_halted(order, roll, at))
    if roll:
        return _of_roll(order, roll, at)
    if found := troubles.troubles(order, tally):
        return blocked(found)
    if not tally.newest:
        return Status("waiting", "no unit has reported Nova or Ironic yet")
    if migrating := _of_migration(order, tally):
        return migrating
    if order.pin is None:
        status = _of_steady(tally)
    elif order.pin.release >= tally.newest:
        status = _before_upgrade(order, order.pin, at, bare_metal)
    else:
        status = _during_upgrade(order.pin, tally)
    return _with_absentees(status, tally)


def _why_halted(order: Order, roll: Roll, at: Moment) -> str:
    """As things stand now, so that what the operator has already done is not asked of them again."""
    tally = at.tally
    if rolls.reason_stands(order, roll, tally):
        return roll.reason
    why = rolls.release_change(order, roll, tally)
    if why is None and roll.goal is Goal.UNPIN:
        why = next(filter(None, (troubles.above_cap(report, order) for report in tally.counted)), None)
    why = why or rolls.obstacle(order, roll, at)
    if why:
        return why.halting(roll.action)
    return f"the roll halted, and nothing is known to stop it now; run {roll.action} to go on"


def _with_absentees(status: Status, tally: Tally) -> Status:
    kind, parts = status.kind, [status.message]
    down = [report for report in tally.counted if report.stopped]
    if control := [report for report in down if report.in_control_plane]:
        kind = "waiting" if kind == "active" else kind
        parts.append(str(troubles.stopped(control[0])))
    elif down:
        parts.append(f"stopped: {some([report.unit for report in down])}")
    if tally.excluded:
        parts.append(f"{tally.excluded} excluded")
    return Status(kind, "; ".join(parts))


def _waiting_for(tally: Tally) -> str:
    holds = [hold for hold in tally.holds if hold.cause not in (Cause.ROW_LAGGING, Cause.NO_CENSUS)]
    hosts = {report.unit: report.host for report in tally.counted}
    names = list(dict.fromkeys(hold.unit for hold in holds))
    if names and len(set(tally.cells.values())) > 1 and hosts.get(names[0]) in tally.cells:
        names[0] += f" in {tally.cells[hosts[names[0]]]}"
    return some(names)


def _of_migration(order: Order, tally: Tally) -> Status | None:
    for report in tally.counted:
        if order.migration and order.migration.machine == report.machine:
            progress = report.migration.progress if report.migration else ""
            return Status("maintenance", f"migrating data on {report.unit}: {progress or 'first batch'}")
    return None


def _of_steady(tally: Tally) -> Status:
    steady = f"{name_of(tally.newest)} on {counted(len(tally.counted))}"
    if waiting := _waiting_for(tally):
        return Status(
            "waiting", "; ".join([f"{steady}, not pinned", f"waiting for {waiting}", *_owed(tally)])
        )
    if held := [report.unit for report in tally.counted if report.pin or _is_held_back(report)]:
        return Status("active", f"{steady}, but still capped on {some(held)}: run unpin-rpc")
    return Status("active", f"{steady}, not pinned")


def _is_held_back(report: Report) -> bool:
    return any(service.held_back(False) for service in report.services)


def _owed(tally: Tally) -> list[str]:
    """Of the holds that waiting will not clear, and that are not simply an upgrade still to do, the first."""
    causes = (Cause.NOT_RESTARTED, Cause.ROW_RETURNED)
    return [str(hold) for hold in tally.holds if hold.cause in causes][:1]


def _before_upgrade(order: Order, pin: Level, at: Moment, bare_metal: Tally) -> Status:
    tally = at.tally
    pinned = f"{pinned_to(pin)} on {counted(len(tally.counted))}"
    unpinned = [report.unit for report in tally.counted if report.pin is None]
    if waiting := _waiting_for(tally) or some(unpinned):
        return Status("waiting", "; ".join([pinned, f"waiting for {waiting}", *_owed(tally)]))
    against = preflight.against_next_release(order, tally, bare_metal, at.now)
    if lasting := [finding for finding in against if finding.cause not in _PASSING]:
        return Status("blocked", f"{pinned}, but not safe to upgrade: {lasting[0]}")
    if against:
        # What is stopped is named at the end of any status.
        told = [str(finding) for finding in against if finding.cause is not Cause.STOPPED]
        return Status("waiting", "; ".join([f"{pinned}, but not yet safe to upgrade", *told[:1]]))
    if order.target == tally.newest > order.migrated and requests.migration_runners(tally):
        first = "unpin-rpc, then " if requests.must_unpin_to_migrate(order, tally) else ""
        return Status("active", f"{pinned}; run {first}migrate-data before the next upgrade")
    return Status("active", f"{pinned}; safe to upgrade")


def _during_upgrade(pin: Level, tally: Tally) -> Status:
    total, newest, waiting = len(tally.counted), name_of(tally.newest), _waiting_for(tally)
    if not waiting:
        return Status("active", f"all {counted(total)} run {newest}: run unpin-rpc")
    parts = [pinned_to(pin), f"{len(tally.upgraded)}/{total} run {newest}", f"waiting for {waiting}"]
    cells = progress_by_cell(tally)
    if 1 < len(cells) <= 4:
        parts.append(", ".join(f"{cell} {done}/{size}" for cell, (done, size) in cells.items()))
    conductors = {n for report in tally.counted for n in troubles.running_releases(report, "nova-conductor")}
    if len(conductors) > 1:
        parts.append("the conductors are mixed, which no pin covers: finish them first")
    return Status("active", "; ".join(parts + _owed(tally)))


def progress_by_cell(tally: Tally) -> dict[str, tuple[int, int]]:
    """Units upgraded, and units in all."""
    sizes = collections.Counter(tally.cells.get(report.host) for report in tally.counted)
    done = collections.Counter(tally.cells.get(report.host) for report in tally.upgraded)
    return {cell: (done[cell], sizes[cell]) for cell in sorted(filter(None, sizes))}


def _of_roll(order: Order, roll: Roll, at: Moment) -> Status:
    tally = at.tally
    doing = {Goal.PIN: "pinning", Goal.UNPIN: "unpinning", Goal.RAISE: "moving the pin up"}[roll.goal]
    if roll.stage is Stage.CHECKING:
        holds = [hold for hold in tally.holds if hold.cause in MAY_CLEAR and roll.goal is not Goal.PIN]
        return Status("maintenance", f"{doing}: {holds[0].what if holds else 'checking the cloud first'}")
    lifting = roll.goal is Goal.UNPIN
    left = [r for r in tally.counted if duty.restarts_owed(r, order) or (lifting and r.pin)]
    done = f"{doing}: {len(tally.counted) - len(left)}/{len(tally.counted)}"
    if roll.stopped:
        return Status("blocked", f"{done}, stopped by stop-roll; run {roll.action} to go on")
    if roll.manual and roll.stage is Stage.ROLLING:
        units = some([report.unit for report in left])
        return Status("maintenance", f"{done}; run pause, then resume, on our unit beside {units}")
    # A wave that was carried over from an aborted roll is this roll's first.
    wave = max(roll.waves, 1) if roll.wave else roll.waves
    total = wave + len(waves.ahead(tally, order, roll, at.policy)) - bool(waves.unfinished(roll, tally))
    if roll.stage is Stage.PAUSED:
        return Status("blocked", f"{done}, paused after wave {wave} of {total}; run {roll.action} to go on")
    progress = f"{done}, wave {wave} of {total}" if roll.wave else done
    if busy := [report.unit for report in left if report.machine in roll.postponed]:
        progress += f"; busy, and left to the end: {some(busy)}"
    return Status("maintenance", progress)


def of_member_application(order: Order, hub: str) -> Status:
    """A member's leader cannot read its siblings' reports, so it tells only what the order does."""
    roll = order.roll
    if roll is None:
        return Status(
            "active", f"{pinned_to(order.pin) if order.pin else 'not pinned'}; coordinated by {hub}"
        )
    under_way = roll.stage in (Stage.CHECKING, Stage.ROLLING)
    message = f"{roll.action} is {roll.stage.value}; coordinated by {hub}"
    return Status("maintenance", message) if under_way else Status("blocked", f"{message}: see its status")


def of_unit(report: Report, order: Order) -> Status:
    if found := _troubles_of_unit(report, order):
        return blocked(found)
    release = name_of(report.installed.release) if report.installed else "unknown"
    parts = [release, pinned_to(report.pin) if report.pin else "not pinned", *_notes_on_unit(report, order)]
    if report.paused or report.stopped or report.series_upgrade:
        return Status("maintenance", ", ".join(parts))
    return Status("waiting" if troubles.sends_above_cap(report, order) else "active", ", ".join(parts))


def _troubles_of_unit(report: Report, order: Order) -> list[Finding]:
    own = report.installed.release if report.installed else 0
    found = [hold for hold in holds_of(report, own) if hold.cause not in troubles.PROGRESS]
    if order.oldest and own > hop.furthest_from(order.oldest.release):
        found.append(troubles.too_wide("another unit", order.oldest.release, own))
    if report.left_disabled:
        found.append(Cause.LEFT_DISABLED.of(report.unit))
    return [*found, *filter(None, [troubles.above_cap(report, order)])]


def _notes_on_unit(report: Report, order: Order) -> list[str]:
    notes = []
    if report.outdated:
        notes.append(f"{', '.join(report.outdated)} not yet restarted: run pause, then resume")
    if duty.restarts_owed(report, order):
        notes.append("its restart is still to come")
    elif not report.pin and _is_held_back(report):
        notes.append("but still capped: run unpin-rpc")
    if report.paused:
        notes.append("paused: run resume")
    elif report.stopped:
        notes.append(f"{', '.join(report.stopped)} stopped" if report.running else "services stopped")
    if order.exclusion(report.unit, report.host):
        notes.append("excluded")
    if report.series_upgrade:
        notes.append("in an upgrade of Ubuntu")
    return notes
