"""Who restarts when.

1. A wave that was left unfinished, and any part of it that is `held_over` because the batch has been made smaller.
2. The control plane, one machine at a time: cell conductors, controllers, Ironic's conductors, its APIs, gateways.
3. One compute alone, as a canary.
4. The other computes, in batches that stay inside a zone.
5. Those that were `postponed`, for being busy at their turn. One that is still busy then is `stuck`, and gets no wave.

Nothing else moves a unit, so a dry run lists the waves that the roll takes.
"""

from __future__ import annotations

import itertools
from typing import Callable, Iterable, List, Sequence, TypeVar

from . import follower
from .fleet import FleetState
from .options import Options, batch_of
from .order import Order, Roll, Stage
from .report import Outcome, Report, Role

Wave = List[Report]

T = TypeVar("T")

_ROLES = list(Role)
# For packages, where a roll goes by `Role`. Ironic goes before Nova. Cell conductors go before the top level, since an
# older one hangs a newer one's boots.
UPGRADE_ORDER = (
    *(Role.IRONIC_CONDUCTOR, Role.IRONIC_API),
    *(Role.CELL_CONDUCTOR, Role.CONTROLLER, Role.COMPUTE, Role.GATEWAY),
)


def outcome(report: Report, roll: Roll) -> Outcome | None:
    """Of the turn that the current wave was given."""
    return report.turn if report.turn and report.turn.serial == roll.grant else None


def of_wave(roll: Roll, fleet: FleetState) -> list[Report]:
    return [report for report in fleet.counted if report.machine in roll.wave]


def came_through(report: Report, roll: Roll) -> bool:
    turn = outcome(report, roll)
    return turn is not None and not turn.fault


def unfinished(roll: Roll, fleet: FleetState) -> list[Report]:
    return [report for report in of_wave(roll, fleet) if not came_through(report, roll)]


def ahead(fleet: FleetState, order: Order, roll: Roll, options: Options) -> list[Wave]:
    """Every wave that is not yet finished, by the rule above, with one report for each machine."""
    size = batch_size(fleet, roll, options)
    waves = _left_unfinished(fleet, roll, size)
    placed = {*roll.stuck, *(report.machine for wave in waves for report in wave)}
    owing = _one_for_each_machine(
        r for r in fleet.counted if r.machine not in placed and follower.restarts_owed(r, order)
    )
    postponed = set(roll.postponed)
    waves += _in_order([report for report in owing if report.machine not in postponed], waves, roll, size)
    waves += _in_order([report for report in owing if report.machine in postponed], waves, roll, size)
    return waves


def _left_unfinished(fleet: FleetState, roll: Roll, size: int) -> list[Wave]:
    current = _one_for_each_machine(unfinished(roll, fleet))
    held_over = _one_for_each_machine(report for report in fleet.counted if report.machine in roll.held_over)
    if current and roll.stage is Stage.ROLLING:
        return [current, *_batches(held_over, size)]
    return _batches(current + held_over, size)  # The batch may have been made smaller since.


def _in_order(reports: list[Report], earlier: list[Wave], roll: Roll, size: int) -> list[Wave]:
    """The waves that these take after the earlier ones."""
    control_plane = [report for report in reports if report.role is not Role.COMPUTE]
    waves = _batches(sorted(control_plane, key=lambda report: _ROLES.index(report.role)), 1)
    computes = [report for report in reports if report.role is Role.COMPUTE]
    split = in_zones if roll.canary or _has_compute(earlier) else canary_first
    return waves + split(computes, _zone, size)


def canary_first(computes: Sequence[T], zone: Callable[[T], str], size: int) -> list[list[T]]:
    """One alone, and then the rest as `in_zones` has them. A plan's waves are made by these two as well."""
    ordered = sorted(computes, key=zone)
    return [ordered[:1], *in_zones(ordered[1:], zone, size)] if ordered else []


def in_zones(computes: Sequence[T], zone: Callable[[T], str], size: int) -> list[list[T]]:
    zones = itertools.groupby(sorted(computes, key=zone), zone)
    return [batch for _, members in zones for batch in _batches(list(members), size)]


def _zone(report: Report) -> str:
    return report.zone


def _has_compute(waves: list[Wave]) -> bool:
    return any(report.role is Role.COMPUTE for wave in waves for report in wave)


def _one_for_each_machine(reports: Iterable[Report]) -> list[Report]:
    """Two of our units on one machine share its turn, so the first stands for both."""
    first: dict[str, Report] = {}
    for report in reports:
        first.setdefault(report.machine, report)
    return list(first.values())


def _batches(members: list[T], size: int) -> list[list[T]]:
    return [members[start : start + size] for start in range(0, len(members), size)]


def batch_size(fleet: FleetState, roll: Roll, options: Options) -> int:
    computes = {report.machine for report in fleet.counted if report.role is Role.COMPUTE}
    return batch_of(roll.batch_size or options.batch_size, len(computes))


def has_cover(report: Report, fleet: FleetState, roll: Roll) -> bool:
    """Whether another unit can serve while this one restarts, or there never was another."""
    if report.role is Role.COMPUTE:
        return True
    peers = [r for r in fleet.counted if r.role is report.role and r.machine != report.machine]
    if report.role is Role.CELL_CONDUCTOR:
        peers = [peer for peer in peers if fleet.cells.get(peer.host) == fleet.cells.get(report.host)]
    return not peers or any(_is_serving(peer, fleet, roll) for peer in peers)


def _is_serving(report: Report, fleet: FleetState, roll: Roll) -> bool:
    if report.stopped or report.problem:
        return False
    if came_through(report, roll) or not fleet.controllers:
        return True
    # A unit that has lost power leaves a healthy report behind. Only its row gives it away.
    census = fleet.census_since(roll.serial)
    if census is None or census.fault:
        return False
    dead = (rows for rows in census.rows if not rows.alive and report.host in rows.hosts)
    return not any(fleet.report_of_row(rows, report.host) for rows in dead)
