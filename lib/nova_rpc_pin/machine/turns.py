"""A machine's turn in a roll: restart what is owed, then have a job watch it come back.

Each step can be repeated, so a hook may die anywhere. Two of our units on one machine share the one turn.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Generator, Optional, Sequence, Tuple

from ..core import duty
from ..core.errors import printable
from ..core.order import Order
from ..core.projects import NOVA, Project
from ..core.report import Outcome, Report
from . import drain, health, paths, store, systemd
from .host import Host, HostError
from .pause import Reason, Services

# In place of a grant's serial, for the check after the `resume` action.
RESUMED = 1


@dataclass(frozen=True)
class Turn:
    serial: int
    nova_host: str
    deadline: int
    watched: Tuple[str, ...] = ()
    outcome: Optional[Outcome] = None


def current(host: Host, project: Project) -> Turn | None:
    return store.load(host, paths.turn(project), Turn)


def take(host: Host, project: Project, report: Report, order: Order) -> bool:
    """Act on a valid grant, once. False if the restart must wait for a drain."""
    last = current(host, project)
    if order.roll is None or (last and last.serial == order.roll.grant):
        return True
    owed = duty.restarts_owed(report, order)
    if not drain.ready(host, report, order.roll.grant, owed):
        return False
    ours, fault = Services(host, project), ""
    try:
        ours.restart(owed)
    except HostError as error:
        fault = printable(str(error))
    watched = tuple(name for note in ours.noted(Reason.UNPROVEN) for name in (note.service, *note.dependants))
    turn = Turn(order.roll.grant, report.host, int(host.now()) + order.health_timeout, watched)
    if fault or not watched:
        turn = replace(turn, outcome=Outcome(turn.serial, fault=fault))
    store.save(host, paths.turn(project), turn)
    return True


def check(host: Host, project: Project, report: Report, order: Order, started: Sequence[str]) -> None:
    """Watch services that the operator has resumed, as if they had had a turn."""
    host.remove(paths.verdict(project))
    turn = Turn(RESUMED, report.host, int(host.now()) + order.health_timeout, tuple(started))
    store.save(host, paths.turn(project), turn)


def follow(host: Host, project: Project) -> Turn | None:
    """Collect the watcher's verdict, or see that a watcher is at work, as after a reboot none is."""
    turn = current(host, project)
    if turn is None or turn.outcome:
        return turn
    verdict = store.load(host, paths.verdict(project), Outcome)
    if verdict is None or verdict.serial != turn.serial:
        limit = max(0, turn.deadline - int(host.now())) + 300
        systemd.launch(host, f"watch-{project.name}-{turn.serial}", limit, "watch", project.name)
        return turn
    if verdict.fault:
        Services(host, project).note_failures()
    else:
        Services(host, project).forget(Reason.UNPROVEN)
    turn = replace(turn, outcome=verdict)
    store.save(host, paths.turn(project), turn)
    return turn


def watch(host: Host, project: Project) -> Generator[float, None, None]:
    """The watcher's job."""
    turn = current(host, project)
    if turn and not turn.outcome:
        fault = yield from health.watch(host, project, turn.watched, turn.nova_host, turn.deadline)
        latest = current(host, project)
        if latest and latest.serial == turn.serial:
            drained = drain.current(host)
            if project is NOVA and not fault and drained and drained.serial == turn.serial:
                fault = drain.restore(host)
            store.save(host, paths.verdict(project), Outcome(turn.serial, fault=printable(fault)))
