"""A reading: all that one unit can tell a monitor. It has no timestamp, so that two readings can be compared."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ...views import metrics, problems, status
from ...views.metrics import Sample
from ...views.problems import Problem
from ..reconciler import Reconciler
from . import watched
from .watched import Monitor


class Position(enum.Enum):
    LEADER = enum.auto()  # The leader that decides for the cloud. The leader of a hub's member is a MEMBER.
    PEER = enum.auto()
    MEMBER = enum.auto()


@dataclass(frozen=True)
class Reading:
    position: Position
    leader_watched_by: tuple[Monitor, ...]
    # Each problem is paired with its project's name. The deciding leader lists the problems of the whole cloud.
    problems: tuple[tuple[str, Problem], ...]
    summary: str
    samples: tuple[Sample, ...] = ()


def take(reconciler: Reconciler) -> Reading:
    return _of_cloud(reconciler) if reconciler.decides else _of_unit(reconciler)


def _of_cloud(reconciler: Reconciler) -> Reading:
    statuses = reconciler.project_statuses()
    found: list[tuple[str, Problem]] = []
    samples: list[Sample] = []
    for project, its_status in statuses.items():
        order, fleet = reconciler.orders.of(project), reconciler.fleet(project)
        its_problems = problems.of_cloud(order, fleet, its_status)
        found += [(project, problem) for problem in its_problems]
        samples += metrics.of_cloud(project, order, fleet, its_problems)
    summary = status.combined(statuses).message
    return Reading(Position.LEADER, tuple(Monitor), tuple(found), summary, tuple(samples))


def _of_unit(reconciler: Reconciler) -> Reading:
    found = [
        (project, problem)
        for project, report in reconciler.own.reports.items()
        for problem in problems.of_unit(report, reconciler.orders.of(project))
    ]
    return Reading(
        Position.MEMBER if reconciler.relations.hub else Position.PEER,
        watched.watchers_of_the_leader(reconciler),
        tuple(found),
        f"see the check on {reconciler.relations.hub_name or reconciler.model.app.name}/leader for the cloud",
    )
