"""The output of `rpc-status`: a summary, then the findings, then a table of the units."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import Any, Iterator, Sequence

from ..checks.troubles import sends_above_cap, troubles
from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..plan.progress import DataMigrationState, Flag
from ..protocol.fleet import FleetState
from ..protocol.options import Options
from ..protocol.order import Order, Roll
from ..protocol.report import REVISION, UNUSABLE, Report, Service
from ..protocol.requests import migration_runners
from ..protocol.rollout import hosts, stages
from ..protocol.rollout.harm import Harm
from ..protocol.rollout.states import IN_TURN, HostState
from ..text import counted, some
from .status import Status, progress_by_cell

# Above this many units, identical units share a table row. Above this many findings of one cause, most share a line.
FOLD_ABOVE = 20
# The number of units on a page. An action's result reaches Juju as one command-line argument, which Linux limits to 128
# KiB.
PAGE = 200
_HARMS_LISTED = 100
_IN_A_ROLL = {
    **dict.fromkeys(IN_TURN, "has the turn"),
    HostState.BUSY: "was busy",
    HostState.STUCK: "was busy",
}
_COLUMNS = ("unit", "role", "cell", "zone", "installed", "running", "on-disk", "in-force", "notes")


def _in_force(service: Service) -> str:
    if service.auto:
        return "auto"
    return "invalid" if service.cap == UNUSABLE else str(service.cap or "none")


def _running(report: Report) -> str:
    if not report.services:
        return "unknown"
    names = {name_of(s.level.release) if s.level else "unknown" for s in report.services if s.running}
    return ",".join(sorted(names)) or "stopped"


def _notes(report: Report, order: Order, unmapped: set[str]) -> Iterator[str]:
    if report.paused:
        yield "paused"
    if report.drained:
        yield "drained"
    if order.exclusion(report.unit, report.host):
        yield "excluded"
    if report.host in unmapped:
        yield "unmapped"
    for roll in order.rolls:
        if turn := roll.turn_of(report.machine):
            yield _IN_A_ROLL.get(turn.state, turn.state.value)


def state(report: Report, order: Order) -> dict[str, Any]:
    """Return the unit's installed release and flags, from which a plan works out the steps that remain."""
    flags = {
        Flag.DRAINED: report.drained,
        Flag.PAUSED: report.paused,
        Flag.PRINCIPAL_PAUSED: report.principal_paused,
        Flag.STOPPED: report.stopped,
        Flag.STOPPED_ON_PURPOSE: report.stopped_on_purpose,
        Flag.OUTDATED: report.outdated,
        Flag.EXCLUDED: order.exclusion(report.unit, report.host),
        Flag.ABOVE_CAP: sends_above_cap(report, order),
        Flag.CAPPED: report.pin or any(service.may_be_capped for service in report.services),
    }
    return {
        "unit": report.unit,
        "installed": name_of(report.release) if report.installed else "unknown",
        "flags": [flag.value for flag, holds in flags.items() if holds],
    }


def harms(found: Sequence[tuple[str, Harm]]) -> list[dict[str, Any]]:
    """Return the first `_HARMS_LISTED` pairs of unit and harm, as dictionaries for JSON."""
    return [{"unit": unit, **dataclasses.asdict(harm)} for unit, harm in found[:_HARMS_LISTED]]


def _unit(report: Report, order: Order, fleet: FleetState, unmapped: set[str]) -> dict[str, Any]:
    return {
        **state(report, order),
        "agent": report.agent,
        "counted": fleet.counts(report),
        "out-of-service": fleet.is_out_of_service(report),
        "disabled": fleet.is_disabled(report),
        "unfinished": _is_unfinished(report, order),
        "groups": fleet.groups.get(report.host, ()),
        "host": report.host,
        "role": report.role.value,
        "cell": fleet.cells.get(report.host, ""),
        "zone": report.zone,
        "package": report.package,
        "running": _running(report),
        "on-disk": report.on_disk or "none",
        "in-force": ",".join(sorted({_in_force(service) for service in report.services if service.running})),
        "notes": ", ".join(_notes(report, order, unmapped)),
    }


def _is_unfinished(report: Report, order: Order) -> bool:
    """Return whether the unit's turn in an upgrade has failed or was interrupted."""
    turn = order.upgrade.turn_of(report.machine) if order.upgrade else None
    return turn is not None and turn.state in (HostState.FAILED, HostState.UNFINISHED)


def _of_turns(order: Order, fleet: FleetState) -> Iterator[Finding]:
    """Yield a finding for each host that was postponed, which says what the host was busy with."""
    for roll in order.rolls:
        for turn in roll.in_state(HostState.BUSY, HostState.STUCK):
            yield from (stages.still_busy(report, turn.fault, roll) for report in fleet.on(turn.machine))


def _has_failed(order: Order, fleet: FleetState) -> bool:
    return any(finding.cause is Cause.MIGRATION_FAILED for finding in troubles(order, fleet))


def _migration(order: Order, fleet: FleetState) -> DataMigrationState:
    if order.migration:
        return DataMigrationState.FAILED if _has_failed(order, fleet) else DataMigrationState.RUNNING
    if order.migrated == fleet.newest or not migration_runners(fleet):
        return DataMigrationState.DONE
    return DataMigrationState.OWED if order.target == fleet.newest else DataMigrationState.UNKNOWN


def _roll(roll: Roll | None, fleet: FleetState) -> dict[str, Any] | None:
    return roll and {
        "goal": roll.goal.value,
        "stage": roll.stage.value,
        "in-turn": hosts.units_of(roll.in_turn, fleet)[:PAGE],
        "failed": hosts.units_of(roll.in_state(HostState.FAILED), fleet)[:PAGE],
        "stuck": hosts.units_of(roll.in_state(HostState.STUCK), fleet)[:PAGE],
        "proven": dict(roll.proven),
    }


def describe(status: Status, order: Order, fleet: FleetState, options: Options) -> dict[str, Any]:
    unmapped = {host for rows, host in fleet.rows() if not rows.mapped}
    listed = {host for rows, host in fleet.rows() if rows.counts_for_auto and fleet.row_is_excluded(host)}
    # Until a roll asks for a new census, a lagging row only means that its unit was upgraded after the last census.
    holds = [hold for hold in fleet.holds if order.roll or hold.cause is not Cause.ROW_LAGGING]
    findings = [
        *troubles(order, fleet),
        *_of_turns(order, fleet),
        *holds,
        *map(Cause.UNMAPPED.of, sorted(unmapped)),
    ]
    return {
        "revision": REVISION,
        "summary": status.message,
        "status": status.kind,
        "roll": _roll(order.roll, fleet),
        "upgrade": _roll(order.upgrade, fleet),
        "migration": _migration(order, fleet).value,
        "batch-size": options.batch_size,
        "max-share": options.max_share,
        "uniform": name_of(order.uniform.release) if order.uniform else None,
        "switched-on": order.switched_on,
        "excluded-hosts": options.excluded,
        "excluded-but-listed": sorted(listed)[:PAGE],
        "pin": {"release": name_of(order.pin.release), "cap": str(order.pin.cap)} if order.pin else None,
        "exceptions": lines(list(dict.fromkeys(findings))),
        "guests": fleet.census.guests if fleet.census else None,
        "harmed": harms(fleet.harmed),
        "cells": {
            cell: {"upgraded": done, "units": size} for cell, (done, size) in progress_by_cell(fleet).items()
        },
        "units": [_unit(report, order, fleet, unmapped) for report in fleet.everyone],
    }


def page(description: dict[str, Any], number: int) -> dict[str, Any]:
    units, start = description["units"], (number - 1) * PAGE
    return {
        **description,
        "page": number,
        "pages": max(1, math.ceil(len(units) / PAGE)),
        "units": units[start : start + PAGE],
    }


def lines(findings: Sequence[Finding]) -> list[str]:
    """Return one line for each finding. If a cause has very many findings, show three and name the other units."""
    by_cause = collections.defaultdict(list)
    for finding in findings:
        by_cause[finding.cause].append(finding)
    found = []
    for alike in by_cause.values():
        shown = len(alike) if len(alike) <= FOLD_ABOVE else 3
        found += map(str, alike[:shown])
        if rest := [finding.unit for finding in alike[shown:]]:
            found.append(f"likewise {some(rest, 50)}")
    return found


def table(description: dict[str, Any]) -> str:
    head = [description["summary"]]
    if len(description["cells"]) > 1:
        for name, cell in description["cells"].items():
            head.append(f"{name}: {cell['upgraded']}/{cell['units']} on the newest release")
    head += [f"- {line}" for line in description["exceptions"]]
    if harmed := description["harmed"]:
        head.append(f"- {counted(len(harmed), 'guest')} harmed in the last day: see the history")
    rows = [[column.upper() for column in _COLUMNS], *_rows(description["units"])]
    return "\n".join([*head, "", *_aligned(rows)])


def _rows(units: list[dict[str, str]]) -> list[list[str]]:
    if len(units) <= FOLD_ABOVE:
        return [[unit[column] for column in _COLUMNS] for unit in units]
    alike = collections.defaultdict(list)
    for unit in units:
        alike[tuple(unit[column] for column in _COLUMNS[1:])].append(unit["unit"])
    # Put the smallest groups first, since they are the unusual units.
    groups = sorted(alike.items(), key=lambda group: len(group[1]))
    return [[some(names), *facts] for facts, names in groups]


def _aligned(rows: list[list[str]]) -> list[str]:
    cells = [[cell or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
