"""Who restarts when.

The control plane goes one machine at a time, cell conductors first. Then one compute alone, as a canary. Then the
other computes in batches that stay inside a zone, those with a running task or migration last.
"""

from __future__ import annotations

import itertools

from . import duty
from .fleet import Tally
from .order import Order, Roll
from .policy import Policy, batch_of
from .report import Report, Role

_ROLES = list(Role)


def remaining(tally: Tally, order: Order, roll: Roll, policy: Policy) -> list[list[Report]]:
    """The waves that are still to be granted, one report for each machine."""
    owing = {
        r.machine: r
        for r in reversed(tally.counted)
        if r.machine not in roll.wave and duty.restarts_owed(r, order)
    }
    units = list(reversed(list(owing.values())))
    control = sorted((r for r in units if r.role is not Role.COMPUTE), key=lambda r: _ROLES.index(r.role))
    waves = [[report] for report in control]

    busy = set(tally.census.busy if tally.census else ())

    def group(report: Report) -> tuple[bool, str]:
        return report.host in busy, report.zone

    computes = sorted((r for r in units if r.role is Role.COMPUTE), key=group)
    canary = roll.canary or any(r.role is Role.COMPUTE and r.machine in roll.wave for r in tally.counted)
    if computes and not canary:
        waves.append([computes.pop(0)])
    size = batch_size(tally, roll, policy)
    for _, members in itertools.groupby(computes, group):
        alike = list(members)
        waves += [alike[start : start + size] for start in range(0, len(alike), size)]
    return waves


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
        # A console proxy may be down on purpose, as when Pacemaker runs it on one unit only.
        up = all(service.running for service in peer.services if not service.name.endswith("proxy"))
        just_proved = peer.turn is not None and peer.turn.serial == roll.grant and not peer.turn.fault
        return up and not peer.problem and (just_proved or (rows_known and peer.host not in dead))

    return not peers or any(map(serves, peers))
