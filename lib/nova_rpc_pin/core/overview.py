"""`rpc-status`: a summary, then the exceptions, then the units."""

from __future__ import annotations

import collections
from typing import Any, Iterator, Sequence

from . import duty
from .findings import Cause, Finding, some
from .fleet import Tally
from .order import Order
from .releases import name_of
from .report import UNUSABLE, Report, Service
from .status import progress_by_cell
from .troubles import troubles

# Beyond this many, units that are alike share a row of the table, and findings of one cause share a line.
FOLD_ABOVE = 20
# An action's result reaches Juju as one argument of a command, which Linux limits to 128 KiB.
PAGE = 200
_COLUMNS = ("unit", "role", "cell", "zone", "installed", "running", "on-disk", "in-force", "notes")


def _in_force(service: Service) -> str:
    return "auto" if service.auto else "invalid" if service.cap == UNUSABLE else str(service.cap or "none")


def _unit(report: Report, order: Order, tally: Tally, unmapped: set[str]) -> dict[str, str]:
    running = [service for service in report.services if service.running]
    notes = {
        "paused": report.paused,
        "excluded": order.exclusion(report.unit, report.host),
        "unmapped": report.host in unmapped,
        "has the turn": order.roll and report.machine in order.roll.wave,
        "was busy": order.roll
        and report.machine in order.roll.postponed
        and duty.restarts_owed(report, order),
    }
    return {
        "unit": report.unit,
        "agent": report.agent,
        "host": report.host,
        "role": report.role.value,
        "cell": tally.cells.get(report.host, ""),
        "zone": report.zone,
        "package": report.package,
        "installed": name_of(report.installed.release) if report.installed else "unknown",
        "running": ",".join(sorted({name_of(s.level.release) if s.level else "unknown" for s in running}))
        or ("stopped" if report.services else "unknown"),
        "on-disk": report.on_disk or "none",
        "in-force": ",".join(sorted(set(map(_in_force, running)))),
        "notes": ", ".join(note for note, holds in notes.items() if holds),
    }


def _busy(order: Order, tally: Tally) -> Iterator[Finding]:
    roll = order.roll
    for report in tally.counted:
        if roll and report.turn and report.turn.busy and duty.restarts_owed(report, order):
            yield Cause.BUSY.of(report.unit, fault=report.turn.fault, action=roll.action)


def describe(summary: str, order: Order, tally: Tally) -> dict[str, Any]:
    unmapped = {host for rows, host in tally.rows() if not rows.mapped}
    # Until a roll asks for a new census, a lagging row is only a unit that was upgraded after the last one.
    holds = [hold for hold in tally.holds if order.roll or hold.cause is not Cause.ROW_LAGGING]
    findings = [
        *troubles(order, tally),
        *_busy(order, tally),
        *holds,
        *map(Cause.UNMAPPED.of, sorted(unmapped)),
    ]
    return {
        "summary": summary,
        "pin": {"release": name_of(order.pin.release), "cap": str(order.pin.cap)} if order.pin else None,
        "exceptions": lines(list(dict.fromkeys(findings))),
        "cells": {
            cell: {"upgraded": done, "units": size} for cell, (done, size) in progress_by_cell(tally).items()
        },
        "units": [_unit(report, order, tally, unmapped) for report in tally.everyone],
    }


def page(description: dict[str, Any], number: int) -> dict[str, Any]:
    units, start = description["units"], (number - 1) * PAGE
    return {**description, "pages": max(1, -(-len(units) // PAGE)), "units": units[start : start + PAGE]}


def lines(findings: Sequence[Finding]) -> list[str]:
    """One line each. Of a cause with very many, the first few in full and the rest by name."""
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
    units = description["units"]
    groups = collections.defaultdict(list)
    for number, unit in enumerate(units):
        groups[(*(unit[column] for column in _COLUMNS[1:]), number * (len(units) <= FOLD_ABOVE))].append(
            unit["unit"]
        )
    # The smallest groups are the odd ones out.
    rows = [
        [some(names), *key[:-1]] for key, names in sorted(groups.items(), key=lambda group: len(group[1]))
    ]
    cells = [[column.upper() for column in _COLUMNS], *([cell or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    body = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
    progress = [
        f"{name}: {c['upgraded']}/{c['units']} on the newest release"
        for name, c in description["cells"].items()
    ]
    head = [
        description["summary"],
        *progress * (len(progress) > 1),
        *(f"- {line}" for line in description["exceptions"]),
    ]
    return "\n".join([*head, "", *body])
