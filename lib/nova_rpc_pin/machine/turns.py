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
    failure: Optional[Outcome] = None  # Known before any health check. It is the outcome once the drain ends.


def current(host: Host, project: Project) -> Turn | None:
    return store.load(host, paths.turn(project), Turn)


def take(host: Host, project: Project, report: Report, order: Order) -> bool:
    """Act on a valid grant, once. False if the restart must wait for a drain."""
    roll, last = order.roll, current(host, project)
    if roll is None or (last and last.serial == roll.grant):
        return True
    owed, failure = duty.restarts_owed(report, order), None
    if drain.COMPUTE in owed:
        drained = drain.proceed(host, report, roll)
        if not drained.done:
            return False
        failure = drain.refusal(drained, report, order)

    ours = Services(host, project)
    if failure is None:
        try:
            ours.restart(owed)
        except HostError as error:
            failure = Outcome(roll.grant, fault=printable(str(error)))
    watched = tuple(name for note in ours.noted(Reason.UNPROVEN) for name in (note.service, *note.dependants))
    turn = Turn(roll.grant, report.host, int(host.now()) + order.health_timeout, watched, failure=failure)
    if (failure or not watched) and not ends_drain(host, project, turn):
        turn = replace(turn, outcome=failure or Outcome(turn.serial))
    store.save(host, paths.turn(project), turn)
    return True


def ends_drain(host: Host, project: Project, turn: Turn) -> bool:
    """Whether this turn's watcher has a compute to enable again."""
    drained = drain.current(host) if project is NOVA else None
    return drained is not None and drained.serial <= turn.serial and not turn.outcome


def check(host: Host, project: Project, nova_host: str, order: Order, started: Sequence[str]) -> None:
    """Watch services that the operator has resumed, as if they had had a turn."""
    host.remove(paths.verdict(project))
    turn = Turn(RESUMED, nova_host, int(host.now()) + order.health_timeout, tuple(started))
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
    if turn is None or turn.outcome:
        return
    verdict = turn.failure or Outcome(turn.serial)
    if turn.watched and not turn.failure:
        fault = yield from health.watch(host, project, turn.watched, turn.nova_host, turn.deadline)
        verdict = Outcome(turn.serial, fault=printable(fault))
    if current(host, project) != turn:
        return
    still_disabled = drain.end(host) if ends_drain(host, project, turn) else ""
    if still_disabled and (verdict.busy or not verdict.fault):
        verdict = Outcome(turn.serial, fault=still_disabled)
    store.save(host, paths.verdict(project), verdict)


def restarted_since(host: Host, project: Project, report: Report) -> bool:
    """Whether any service has started again since the last turn ended, as after a repair."""
    ended = host.modified(paths.turn(project)) or 0
    stamps = (paths.stamp(project, service.name) for service in report.services if service.running)
    return any((host.modified(path) or 0) > ended for path in stamps)
