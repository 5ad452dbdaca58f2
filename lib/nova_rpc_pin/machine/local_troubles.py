"""Problems on this machine that are not in its report, and so appear only in this unit's own status."""

from __future__ import annotations

from typing import Iterator

from ..conf import parser
from ..findings import Cause, Finding
from ..openstack.projects import Project
from ..protocol import follower
from ..protocol.order import Order, Roll
from ..protocol.report import Outcome, Report
from ..protocol.rollout import stages
from ..protocol.rollout.states import HostState
from .restart import turns
from .restart.pause import Reason, Services
from .system import paths
from .system.host import Host
from .system.services import APACHE
from .system.store import Location


def troubles(
    host: Host, project: Project, location: Location, report: Report, order: Order
) -> Iterator[Finding]:
    path = paths.conf(project)
    if location is Location.IN_PLACE and parser.maintained_by_juju(host.read(path) or ""):
        yield Cause.LOCATION.of(report.unit, file=path)
    paused = {note.service for note in Services(host, project).noted(Reason.OPERATOR)} - {APACHE}
    if undone := sorted(filter(report.runs, paused)):
        yield Cause.PAUSE_UNDONE.of(report.unit, services=", ".join(undone), agent=report.agent)
    yield from _of_last_turn(turns.current(host, project), report, order)


def _of_last_turn(turn: turns.LocalTurn | None, report: Report, order: Order) -> Iterator[Finding]:
    if turn is None or turn.outcome is None or not turn.outcome.fault:
        return
    if turn.serial == turns.RESUMED:
        if not report.paused and not all(map(report.runs, turn.watched)):
            yield Cause.NOT_RESUMED.of(report.unit, fault=turn.outcome.fault, agent=report.agent)
    elif order.roll:
        yield from _of_failed_turn(turn.outcome, report, order, order.roll)


def _of_failed_turn(outcome: Outcome, report: Report, order: Order, roll: Roll) -> Iterator[Finding]:
    turn = roll.turn_of(report.machine)
    if turn is None or turn.serial != outcome.serial:
        return
    if outcome.busy:
        if turn.state is HostState.STUCK and follower.restarts_owed(report, order):
            yield stages.still_busy(report, outcome.fault, roll)
    elif turn.state is not HostState.UNFINISHED and follower.still_at_fault(report, order):
        yield Cause.UNHEALTHY.of(report.unit, fault=outcome.fault, action=roll.action)
