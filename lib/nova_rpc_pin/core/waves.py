"""Who restarts when.

A wave that was left unfinished goes first. Then the control plane, one machine at a time, cell conductors first.
Then one compute alone, as a canary, and the other computes in batches that stay inside a zone. Those that were busy
at their turn go last. Nothing else moves a unit, so a dry run lists the waves that the roll takes.
"""

from __future__ import annotations

import itertools
from typing import Iterable

from . import duty
from .fleet import Tally
from .order import Order, Roll, Stage
from .policy import Policy, batch_of
from .report import Outcome, Report, Role

_ROLES = list(Role)


def outcome(report: Report, roll: Roll) -> Outcome | None:
    """Of the turn that the current wave was given."""
    return report.turn if report.turn and report.turn.serial == roll.grant else None


def members(roll: Roll, tally: Tally) -> list[Report]:
    return [report for report in tally.counted if report.machine in roll.wave]


def came_through(report: Report, roll: Roll) -> bool:
    turn = outcome(report, roll)
    return turn is not None and not turn.fault


def unfinished(roll: Roll, tally: Tally) -> list[Report]:
    return [report for report in members(roll, tally) if not came_through(report, roll)]


def ahead(tally: Tally, order: Order, roll: Roll, policy: Policy) -> list[list[Report]]:
    """Every wave that is not yet finished, with one report for each machine."""
    size = batch_size(tally, roll, policy)
    current = _machines(unfinished(roll, tally))
    held_over = _machines(report for report in tally.counted if report.machine in roll.held_over)
    if current and roll.stage is Stage.ROLLING:
        waves = [current, *_batches(held_over, size)]
    else:
        waves = _batches(current + held_over, size)

    placed = {*roll.stuck, *(report.machine for report in current + held_over)}
    owing = _machines(r for r in tally.counted if r.machine not in placed and duty.restarts_owed(r, order))
    postponed = set(roll.postponed)
    had_canary = roll.canary or any(report.role is Role.COMPUTE for report in current + held_over)
    for group in (
        [report for report in owing if report.machine not in postponed],
        [report for report in owing if report.machine in postponed],
    ):
        control = sorted((r for r in group if r.role is not Role.COMPUTE), key=lambda r: _ROLES.index(r.role))
        waves += _batches(control, 1)
        computes = sorted((r for r in group if r.role is Role.COMPUTE), key=lambda r: r.zone)
        if computes and not had_canary:
            waves.append([computes.pop(0)])
            had_canary = True
        for _, zone in itertools.groupby(computes, lambda report: report.zone):
            waves += _batches(list(zone), size)
    return waves


def _machines(reports: Iterable[Report]) -> list[Report]:
    """Two of our units on one machine share its turn, so the first stands for both."""
    first: dict[str, Report] = {}
    for report in reports:
        first.setdefault(report.machine, report)
    return list(first.values())


def _batches(reports: list[Report], size: int) -> list[list[Report]]:
    return [reports[start : start + size] for start in range(0, len(reports), size)]


def batch_size(tally: Tally, roll: Roll, policy: Policy) -> int:
    computes = {report.machine for report in tally.counted if report.role is Role.COMPUTE}
    return batch_of(roll.batch_size or policy.batch_size, len(computes))


def has_witness(report: Report, tally: Tally, roll: Roll) -> bool:
    """Whether another unit can serve while this one restarts, or there never was another."""
    if report.role is Role.COMPUTE:
        return True
    cell = tally.cells.get(report.host)
    peers = [r for r in tally.counted if r.role is report.role and r.machine != report.machine]
    if report.role is Role.CELL_CONDUCTOR:
        peers = [r for r in peers if tally.cells.get(r.host) == cell]
    dead = {host for rows, host in tally.rows() if not rows.alive and tally.report_of_row(rows, host)}
    # A unit that has lost power leaves a healthy report behind. Only its row gives it away, where there are rows.
    census = tally.census
    rows_known = not tally.controllers or bool(census and census.serial >= roll.serial and not census.fault)

    def serves(peer: Report) -> bool:
        if peer.stopped or peer.problem:
            return False
        return came_through(peer, roll) or (rows_known and peer.host not in dead)

    return not peers or any(map(serves, peers))
