"""Which problems raise an alert, and after how long. The Prometheus and Nagios alerts are both made from this module.

This module only classifies what `checks/troubles.py`, the fleet's holds and the status have already found.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..checks import troubles
from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..protocol.fleet import FleetState
from ..protocol.order import Order, Stage
from ..protocol.report import Report
from ..protocol.rollout import hosts
from ..protocol.rollout.states import HostState
from ..text import counted, some
from .status import Status

# The only heartbeat is `update-status`. Juju's longest interval is an hour, which it varies by a fifth.
STALE_SECONDS = 90 * 60

_UNREADABLE = {
    Cause.SILENT,
    Cause.GARBLED,
    Cause.NEWER_FORMAT,
    Cause.UNREADABLE,
    Cause.LOST_LINK,
    Cause.GOAL_STATE,
}


class ProblemKind(str, enum.Enum):
    """The kinds of problem, the most urgent first. The values are public, since the label `problem` uses them."""

    UNCAPPED = "uncapped"
    HALTED = "halted"
    HARMED = "harmed"
    UNREADABLE = "unreadable"
    BLOCKED = "blocked"  # The status is blocked for a reason that no other kind covers.
    LEFT_ON = "left_on"


class Severity(str, enum.Enum):
    CRITICAL = "critical"
    WARNING = "warning"


class Alert(NamedTuple):
    severity: Severity
    after_minutes: int


ALERTS = {
    ProblemKind.UNCAPPED: Alert(Severity.CRITICAL, 5),
    ProblemKind.HALTED: Alert(Severity.CRITICAL, 5),
    ProblemKind.HARMED: Alert(Severity.WARNING, 1),
    # This delay is long because a new unit is silent while its machine is installed.
    ProblemKind.UNREADABLE: Alert(Severity.WARNING, 30),
    ProblemKind.BLOCKED: Alert(Severity.WARNING, 30),
    # An operator may let the new release run for a while before lifting the pin.
    ProblemKind.LEFT_ON: Alert(Severity.WARNING, 24 * 60),
}


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    units: tuple[str, ...]
    message: str


def of_cloud(order: Order, fleet: FleetState, status: Status) -> list[Problem]:
    """Return the cloud's problems, at most one of each kind. `status` is the application's status for this project."""
    uncapped = troubles.all_above_cap(_without_roll(order), fleet)
    unreadable = [hold for hold in fleet.unit_holds if hold.cause in _UNREADABLE]
    found = (
        _of_findings(ProblemKind.UNCAPPED, uncapped),
        _of_findings(ProblemKind.UNREADABLE, unreadable),
        _halted(order, fleet, status) or _blocked(order, fleet, status, {*uncapped, *unreadable}),
        _harmed(fleet),
        _left_on(order, fleet),
    )
    return [problem for problem in found if problem]


def of_unit(report: Report, order: Order) -> list[Problem]:
    """Return the problems that this unit can detect in itself, without the leader."""
    if order.exclusion(report.unit, report.host):
        return []
    findings = troubles.of_unit(report, _without_roll(order))
    found = (
        _of_findings(ProblemKind.UNCAPPED, [each for each in findings if each.cause is Cause.ABOVE_CAP]),
        _of_findings(ProblemKind.UNREADABLE, [each for each in findings if each.cause in _UNREADABLE]),
    )
    return [problem for problem in found if problem]


def is_ready(order: Order, fleet: FleetState) -> bool:
    """Return whether the pin can be lifted: the cloud has been upgraded past it, and nothing holds it."""
    return order.pin is not None and order.pin.release < fleet.newest and not fleet.holds


def _without_roll(order: Order) -> Order:
    """Return the order without its restart roll, so that a missing cap raises an alert even during the roll.

    The status ignores a missing cap while a roll is under way. An alert must not, because a manual roll may never end.
    """
    return replace(order, roll=None)


def _of_findings(kind: ProblemKind, findings: list[Finding]) -> Problem | None:
    if not findings:
        return None
    more = f" ({len(findings) - 1} more in rpc-status)" if len(findings) > 1 else ""
    return Problem(kind, tuple(finding.unit for finding in findings), f"{findings[0]}{more}")


def _halted(order: Order, fleet: FleetState, status: Status) -> Problem | None:
    for roll in order.rolls:
        if roll.stage is Stage.HALTED or roll.abandoned:
            turns = roll.in_turn if roll.abandoned else roll.blamed
            return Problem(ProblemKind.HALTED, tuple(hosts.units_of(turns, fleet)), status.message)
    return _left_down(order, fleet)


def _left_down(order: Order, fleet: FleetState) -> Problem | None:
    """Return a problem if an upgrade has gone on without a host that it had stopped, as `--skip` makes it do."""
    turns = order.upgrade.in_state(HostState.UNFINISHED) if order.upgrade else []
    units = tuple(
        report.unit
        for turn in turns
        for report in fleet.on(turn.machine)
        if report.drained and report.stopped
    )
    if not units:
        return None
    message = f"{some(units)} was left stopped in its upgrade, with any guests locked; run the upgrade for that host"
    return Problem(ProblemKind.HALTED, units, message)


def _blocked(order: Order, fleet: FleetState, status: Status, told: set[Finding]) -> Problem | None:
    """Return the problem for a blocked status, leaving out the findings in `told`, which have their own alerts."""
    if status.kind != "blocked":
        return None
    found = [] if order.roll else troubles.troubles(order, fleet)
    if not found:
        return Problem(ProblemKind.BLOCKED, (), status.message)
    return _of_findings(ProblemKind.BLOCKED, [finding for finding in found if finding not in told])


def _harmed(fleet: FleetState) -> Problem | None:
    if not fleet.harmed:
        return None
    message = some([f"while {unit} was down, {harm}" for unit, harm in fleet.harmed])
    return Problem(ProblemKind.HARMED, tuple(dict.fromkeys(unit for unit, _ in fleet.harmed)), message)


def _left_on(order: Order, fleet: FleetState) -> Problem | None:
    """Return a problem if the upgrade is finished but the cloud is still pinned or capped.

    A pin at the release that all units run, as before an upgrade, caps nothing and is not a problem.
    """
    if fleet.holds:
        return None
    capped = tuple(report.unit for report in fleet.counted if _is_held_back(report, order))
    if not capped and not is_ready(order, fleet):
        return None
    upgraded = f"all {counted(len(fleet.counted))} run {name_of(fleet.newest)}"
    return Problem(ProblemKind.LEFT_ON, capped, f"{upgraded}, but the pin is still on; run unpin-rpc")


def _is_held_back(report: Report, order: Order) -> bool:
    """Return whether the unit is still capped, or has a pin that the order does not have.

    Raising the pin restarts nothing, so a service may keep a lower cap than the order's.
    """
    has_stray_pin = report.pin is not None and order.pin is None
    return report.is_capped or has_stray_pin
