"""What is worth an alert, and after how long. Prometheus and Nagios both go by this file.

It only sorts what `checks/troubles.py`, the fleet's holds and the status have already found.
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
    """The most urgent first. The values are public, as those of the label `problem`."""

    UNCAPPED = "uncapped"
    HALTED = "halted"
    HARMED = "harmed"
    UNREADABLE = "unreadable"
    BLOCKED = "blocked"  # For any other reason.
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
    ProblemKind.UNREADABLE: Alert(
        Severity.WARNING, 30
    ),  # A new unit is silent while its machine is installed.
    ProblemKind.BLOCKED: Alert(Severity.WARNING, 30),
    ProblemKind.LEFT_ON: Alert(
        Severity.WARNING, 24 * 60
    ),  # An operator may let the new release run for a while.
}


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    units: tuple[str, ...]
    message: str


def of_cloud(order: Order, fleet: FleetState, status: Status) -> list[Problem]:
    """At most one of each kind. `status` is the application's, for this project."""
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
    """The part of that which is about this one unit, and which it can tell without the leader."""
    if order.exclusion(report.unit, report.host):
        return []
    findings = troubles.of_unit(report, _without_roll(order))
    found = (
        _of_findings(ProblemKind.UNCAPPED, [each for each in findings if each.cause is Cause.ABOVE_CAP]),
        _of_findings(ProblemKind.UNREADABLE, [each for each in findings if each.cause in _UNREADABLE]),
    )
    return [problem for problem in found if problem]


def is_ready(order: Order, fleet: FleetState) -> bool:
    """Whether the pin has done its work, and nothing holds it."""
    return order.pin is not None and order.pin.release < fleet.newest and not fleet.holds


def _without_roll(order: Order) -> Order:
    """Status leaves a missing cap to the roll that is under way. An alert does not: a manual one may never end."""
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
    return None


def _blocked(order: Order, fleet: FleetState, status: Status, told: set[Finding]) -> Problem | None:
    """`told` are the findings that have an alert of their own."""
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
    """A pin at the release that all run, as before an upgrade, holds nothing back."""
    if fleet.holds:
        return None
    capped = tuple(report.unit for report in fleet.counted if _is_held_back(report, order))
    if not capped and not is_ready(order, fleet):
        return None
    upgraded = f"all {counted(len(fleet.counted))} run {name_of(fleet.newest)}"
    return Problem(ProblemKind.LEFT_ON, capped, f"{upgraded}, but the pin is still on; run unpin-rpc")


def _is_held_back(report: Report, order: Order) -> bool:
    """Moving the pin up restarts nothing, so a service may keep a lower cap than the order's."""
    has_stray_pin = report.pin is not None and order.pin is None
    return report.is_capped or has_stray_pin
