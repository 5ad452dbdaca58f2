"""Everything that speaks against an upgrade, in one pass. What is unknown never passes."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterator

from . import hop, ironic
from .findings import Cause, Finding, some
from .fleet import Tally
from .order import Goal, Order, Orders
from .planner import CENSUS_STALE_SECONDS
from .projects import NOVA
from .releases import BY_NUMBER, name_of
from .report import Role
from .table import Release
from .troubles import above_cap, ahead_of_conductors, stopped

# Ironic goes before Nova. Cell conductors go before the top level, since an older one hangs a newer one's boots.
_UPGRADE_ORDER = (
    Role.IRONIC_CONDUCTOR,
    Role.IRONIC_API,
    Role.CELL_CONDUCTOR,
    Role.CONTROLLER,
    Role.COMPUTE,
    Role.GATEWAY,
)


@dataclass
class Preflight:
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)


def check(target: Release, orders: Orders, nova: Tally, bare_metal: Tally, now: float) -> Preflight:
    result = Preflight()
    for name, tally in (("ironic", bare_metal), ("nova", nova)):
        order = orders.of(name)
        # Ironic goes first, so by the time of Nova's turn it rightly has the target already.
        done = name == "ironic" and nova.counted and tally.oldest and tally.oldest.release >= target.number
        if tally.counted and not done:
            _of_project(result, name.capitalize(), target, order, tally)
        elif name == "nova":
            result.blockers += tally.unit_holds
    if not nova.counted and not bare_metal.counted and not result.blockers:
        result.blockers.append(Cause.SILENT.of("a unit with Nova or Ironic"))
    result.blockers += _of_database(nova, now)
    if nova.counted and not nova.controllers:
        result.warnings.append(
            "No controller is related, so Nova's services table and nova-status are unchecked."
        )
    if nova.census and nova.census.upgrade_check == 1:
        result.warnings.append(f"`nova-status upgrade check` warns: {nova.census.upgrade_check_says}.")
    blockers, warnings = ironic.negotiate(target, nova.counted, bare_metal.counted)
    result.blockers = list(dict.fromkeys(result.blockers + blockers))
    result.warnings += warnings
    result.order = _upgrade_order(target, nova, bare_metal)
    return result


def against_next_release(order: Order, tally: Tally, bare_metal: Tally, now: float) -> list[Finding]:
    """One project's part of `check`, for the shortest upgrade that there is. Status says "safe" only without any."""
    result, target = Preflight(), BY_NUMBER.get(tally.newest + 1)
    if target:
        _of_project(result, tally.fleet.project.name.capitalize(), target, order, tally)
    else:
        _of_health(result, tally)
    if tally.fleet.project is NOVA:
        result.blockers += _of_database(tally, now)
        result.blockers += ironic.negotiate(target, tally.counted, bare_metal.counted)[0] if target else []
    return result.blockers


def _of_health(result: Preflight, tally: Tally) -> None:
    """Each controller's upgrade takes it down, so the others must be up."""
    down = [report for report in tally.counted if report.stopped]
    result.blockers += [stopped(report) for report in down if report.in_control_plane]
    result.blockers += [
        Cause.LEFT_DISABLED.of(report.unit) for report in tally.counted if report.left_disabled
    ]
    if others := [report.unit for report in down if not report.in_control_plane]:
        result.warnings.append(f"Stopped, and still to be upgraded or excluded: {some(others, 10)}.")


def _of_project(result: Preflight, name: str, target: Release, order: Order, tally: Tally) -> None:
    # Units that already have the target are part of this upgrade, not a reason against it.
    before = {level.release for r in tally.counted for level in r.levels if level.release != target.number}
    start = max(before, default=target.number)
    result.blockers += [hold for hold in tally.unit_holds if hold.cause is not Cause.OLD]
    result.blockers += ahead_of_conductors(tally)
    _of_health(result, tally)
    for report in tally.counted:
        if report.levels and report.levels[0].release < start:
            releases = {"release": name_of(report.levels[0].release), "newest": name_of(start)}
            result.blockers.append(Cause.BEHIND.of(report.unit, **releases))
        if report.cells_v1:
            result.blockers.append(Cause.CELLS_V1.of(report.unit, steps=hop.LOCKSTEP))
        result.blockers += filter(None, [above_cap(report, order)])
    theirs = [
        (r.unit, r.foreign)
        for r in tally.counted
        if r.foreign and r.installed and r.foreign.cap >= r.installed.cap
    ]
    if theirs:
        units, where = some([unit for unit, _ in theirs], 3), theirs[0][1].where
        result.warnings.append(f"{units}: {where} has a pin that would outlast ours: delete it.")
    if order.roll and order.roll.goal is not Goal.RAISE:
        result.blockers.append(Cause.ROLL_UNFINISHED.of(name, action=order.roll.action))
    elif order.pin and order.pin.release < min(before, default=0) and not order.roll:
        result.blockers.append(Cause.OLD_PIN.of(name, release=name_of(order.pin.release)))

    source = BY_NUMBER.get(start)
    if source is None:
        result.blockers.append(Cause.NOT_NEWER.of(name, release=name_of(start)))
        return
    by_series = collections.defaultdict(list)
    for report in tally.counted:
        by_series[report.series].append(report.unit)
    if refused := list(hop.blockers(source, target, name, next(iter(by_series)))):
        result.blockers += refused
        return
    for series, units in by_series.items():
        result.blockers += filter(
            None, [hop.not_packaged(source, target, some(units, 3), series or "(unknown)")]
        )
    if order.migrated != start:
        result.warnings.append(
            f"{name}'s data migrations from the last upgrade may still be owed: run migrate-data."
        )
    if name == "Ironic":
        result.pins["pin_release_version"] = str(source.ironic)
        return
    packages = sorted(
        r.package for r in tally.counted if r.installed and r.installed.release == target.number
    )
    result.pins.update(hop.pins(source, target))
    result.warnings += hop.warnings(source, target, packages[0] if packages else "")


def _of_database(tally: Tally, now: float) -> Iterator[Finding]:
    census = tally.census
    yield from (hold for hold in tally.census_holds if hold.cause is not Cause.ROW_LAGGING)
    if census is None or census.fault:
        return
    taker = tally.census_taker
    if now - census.taken > CENSUS_STALE_SECONDS:
        yield Cause.CENSUS_STALE.of(taker, minutes=int(now - census.taken) // 60)
    if census.upgrade_check not in (0, 1):
        verdict = "fails" if census.upgrade_check else "has an unknown result"
        yield Cause.NOVA_STATUS.of(
            taker, fault=f"{verdict}: {census.upgrade_check_says or 'it has not run yet'}"
        )
    yield from (
        Cause.SCHEMA.of(cell.name) for cell in census.cells if not cell.fault and not cell.schema_current
    )
    for rows, host in tally.rows():
        report, facts = tally.report_of_row(rows, host), {"host": host, "binary": rows.binary}
        if tally.row_is_excluded(host):
            continue
        if report is None:
            yield (Cause.ROW_UNWATCHED if rows.alive else Cause.ROW_DEAD).of(
                host, app=tally.fleet.app, **facts
            )
        elif not rows.alive and report.runs(rows.binary):
            yield Cause.ROW_DEAD.of(report.unit, **facts)
        if not rows.mapped and rows.alive:
            yield Cause.UNMAPPED.of(report.unit if report else host)


def _upgrade_order(target: Release, *tallies: Tally) -> list[str]:
    steps = []
    for role in _UPGRADE_ORDER:
        groups = collections.defaultdict(list)
        for tally in tallies:
            for report in tally.counted:
                if report.role is role and report.installed and report.installed.release < target.number:
                    zone = report.zone if role is Role.COMPUTE else ""
                    groups[tally.cells.get(report.host, ""), zone].append(report.unit)
        for place, units in sorted(groups.items()):
            where = "".join(f", {part}" for part in place if part)
            note = " (the leader first, as it syncs the schema)" if role is Role.CONTROLLER else ""
            steps.append(f"{role.value}s{where}{note}: {some(units, 10)}")
    return steps
