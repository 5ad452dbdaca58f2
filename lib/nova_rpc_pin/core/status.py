"""The one line that tells an operator where things stand, and what to do next."""

from __future__ import annotations

import collections
from typing import Iterable, Literal, NamedTuple

from . import duty, waves
from .findings import Cause, Finding, counted, some
from .fleet import Tally, holds_of
from .order import Goal, Order, Roll, Stage
from .policy import Policy
from .releases import name_of
from .report import Report, Role
from .roll import MAY_CLEAR
from .versions import Level

Kind = Literal["blocked", "maintenance", "waiting", "active"]
_WORST_FIRST = ("blocked", "maintenance", "waiting", "active")

# In the course of any upgrade these are to be expected.
_PROGRESS = {*MAY_CLEAR - {Cause.GOAL_STATE}, Cause.OLD, Cause.NOT_RESTARTED, Cause.SERIES_UPGRADE}
# These matter only once every unit is upgraded.
_OF_ROWS = {Cause.ROW_PAUSED, Cause.ROW_EXCLUDED, Cause.ROW_DEAD, Cause.ROW_UNWATCHED}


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


def above_cap(report: Report, order: Order) -> Finding | None:
    """A restart that the cloud needs, and that no roll is seeing to."""
    rolling = order.roll and order.roll.stage is not Stage.HALTED
    if rolling or not order.mixed or not order.oldest or not order.pin:
        return None
    needed = max(order.pin, order.oldest)
    names = [service.name for service in report.services if service.sends_above(needed.cap, order.uniform)]
    return (
        Cause.ABOVE_CAP.of(report.unit, services=", ".join(names), release=name_of(needed.release))
        if names
        else None
    )


def _running(report: Report, service: str | None = None) -> list[int]:
    return [s.level.release for s in report.services if s.running and s.level and service in (None, s.name)]


def ahead_of_conductors(tally: Tally) -> Iterable[Finding]:
    """Object versions are not pinned: what is newer than its conductor loops on IncompatibleObjectVersion."""
    conductors = collections.defaultdict(list)
    for report in tally.counted:
        cell = tally.cells.get(report.host, "?") if report.role is Role.CELL_CONDUCTOR else ""
        conductors[cell] += [(release, report.unit) for release in _running(report, "nova-conductor")]
    oldest = {cell: min(found) for cell, found in conductors.items() if found}
    for report in tally.counted if oldest else ():
        if report.role in (Role.COMPUTE, Role.GATEWAY) and (
            report.host in tally.cells or list(oldest) == [""]
        ):
            release, conductor = oldest.get(tally.cells.get(report.host, "")) or oldest.get("") or (999, "")
            if (own := max(_running(report), default=0)) > release:
                yield Cause.AHEAD_OF_CONDUCTOR.of(report.unit, release=name_of(own), conductor=conductor)


def troubles(order: Order, tally: Tally) -> list[Finding]:
    """What needs the operator now."""
    on_the_way = any(hold.cause in _PROGRESS for hold in tally.unit_holds)
    found = [
        *ahead_of_conductors(tally),
        *filter(None, (above_cap(report, order) for report in tally.counted)),
    ]
    found += [h for h in tally.holds if h.cause not in _PROGRESS and not (on_the_way and h.cause in _OF_ROWS)]
    for report in tally.counted:
        outcome = report.migration
        if order.migration and outcome and outcome.serial == order.migration.serial and outcome.fault:
            found.append(Cause.MIGRATION_FAILED.of(report.unit, fault=outcome.fault))
    return found


def of_application(order: Order, tally: Tally, policy: Policy) -> Status:
    roll = order.roll
    if roll and roll.stage is Stage.HALTED:
        return Status("blocked", roll.reason)
    if roll:
        return _of_roll(order, roll, tally, policy)
    if found := troubles(order, tally):
        return blocked(found)
    if not tally.newest:
        return Status("waiting", "no unit has reported Nova or Ironic yet")
    status = _of_pinned(order, order.pin, tally) if order.pin else _of_steady(order, tally)
    return (
        status._replace(message=f"{status.message}; {tally.excluded} excluded") if tally.excluded else status
    )


def _waiting_for(tally: Tally) -> str:
    holds = [hold for hold in tally.holds if hold.cause not in (Cause.ROW_LAGGING, Cause.NO_CENSUS)]
    hosts = {report.unit: report.host for report in tally.counted}
    names = list(dict.fromkeys(hold.unit for hold in holds))
    if names and len(set(tally.cells.values())) > 1 and hosts.get(names[0]) in tally.cells:
        names[0] += f" in {tally.cells[hosts[names[0]]]}"
    return some(names)


def _of_steady(order: Order, tally: Tally) -> Status:
    steady = f"{name_of(tally.newest)} on {counted(len(tally.counted))}"
    if waiting := _waiting_for(tally):
        return Status("waiting", f"{steady}, not pinned; waiting for {waiting}")
    if held := [r.unit for r in tally.counted if r.pin or any(s.held_back(False) for s in r.services)]:
        return Status("active", f"{steady}, but still capped on {some(held)}: run unpin-rpc")
    for report in tally.counted:
        if order.migration and order.migration.machine == report.machine:
            progress = report.migration.progress if report.migration else ""
            return Status("maintenance", f"migrating data on {report.unit}: {progress or 'first batch'}")
    return Status("active", f"{steady}, not pinned")


def _of_pinned(order: Order, pin: Level, tally: Tally) -> Status:
    total, newest, waiting = len(tally.counted), name_of(tally.newest), _waiting_for(tally)
    if pin.release >= tally.newest:
        then = f"waiting for {waiting}" if waiting else "safe to upgrade"
        return Status("waiting" if waiting else "active", f"{pinned_to(pin)} on {counted(total)}; {then}")
    if not waiting:
        return Status("active", f"all {counted(total)} run {newest}: run unpin-rpc")
    parts = [pinned_to(pin), f"{len(tally.upgraded)}/{total} run {newest}", f"waiting for {waiting}"]
    cells = progress_by_cell(tally)
    if 1 < len(cells) <= 4:
        parts.append(", ".join(f"{cell} {done}/{size}" for cell, (done, size) in cells.items()))
    if len({release for report in tally.counted for release in _running(report, "nova-conductor")}) > 1:
        parts.append("the conductors are mixed, which no pin covers: finish them first")
    return Status("active", "; ".join(parts))


def progress_by_cell(tally: Tally) -> dict[str, tuple[int, int]]:
    """Units upgraded, and units in all."""
    sizes = collections.Counter(tally.cells.get(report.host) for report in tally.counted)
    done = collections.Counter(tally.cells.get(report.host) for report in tally.upgraded)
    return {cell: (done[cell], sizes[cell]) for cell in sorted(filter(None, sizes))}


def _of_roll(order: Order, roll: Roll, tally: Tally, policy: Policy) -> Status:
    doing = {Goal.PIN: "pinning", Goal.UNPIN: "unpinning", Goal.RAISE: "moving the pin up"}[roll.goal]
    if roll.stage is Stage.CHECKING:
        holds = [hold for hold in tally.holds if hold.cause in MAY_CLEAR and roll.goal is not Goal.PIN]
        return Status("maintenance", f"{doing}: {holds[0].what if holds else 'checking the cloud first'}")
    lifting = roll.goal is Goal.UNPIN
    left = [r.unit for r in tally.counted if duty.restarts_owed(r, order) or (lifting and r.pin)]
    done = f"{doing}: {len(tally.counted) - len(left)}/{len(tally.counted)}"
    if roll.manual:
        return Status("maintenance", f"{done}; run pause, then resume, on our unit beside {some(left)}")
    # A wave that was carried over from an aborted roll is this roll's first.
    wave = max(roll.waves, 1) if roll.wave else roll.waves
    total = wave + len(waves.remaining(tally, order, roll, policy))
    if roll.stage is Stage.PAUSED:
        return Status("blocked", f"{done}, paused after wave {wave} of {total}; run {roll.action} to go on")
    return Status("maintenance", f"{done}, wave {wave} of {total}" if roll.wave else done)


def of_member_application(order: Order, hub: str) -> Status:
    """A member's leader cannot read its siblings' reports, so it tells only what the order does."""
    if order.roll:
        phase = f"{order.roll.action} is {order.roll.stage.value}"
    else:
        phase = pinned_to(order.pin) if order.pin else "not pinned"
    return Status("active", f"{phase}; coordinated by {hub}")


def of_unit(report: Report, order: Order) -> Status:
    own = list(holds_of(report, report.installed.release if report.installed else 0))
    found = [hold for hold in own if hold.cause not in _PROGRESS] + list(
        filter(None, [above_cap(report, order)])
    )
    if found or report.installed is None:
        return blocked(found)
    parts = [name_of(report.installed.release), pinned_to(report.pin) if report.pin else "not pinned"]
    if report.outdated:
        parts.append(f"{', '.join(report.outdated)} not yet restarted")
    if report.paused:
        parts.append("paused: run resume")
    elif not report.running:
        parts.append("services stopped")
    if order.exclusion(report.unit, report.host):
        parts.append("excluded")
    if report.series_upgrade:
        parts.append("in an upgrade of Ubuntu")
    return Status("maintenance" if report.paused or report.series_upgrade else "active", ", ".join(parts))
