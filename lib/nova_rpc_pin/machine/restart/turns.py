"""A machine's turn in a roll: drain a compute, restart what is owed, and have a job watch it come back.

A hook may die anywhere. The next one, whether Juju's retry or our own wake-up, goes on from what is on disk, in
`Installation.act`:

    during the drain          `drain.json` has the grant, so the drain goes on, or is undone if the grant has gone
    after the guests' lock    the drain goes on in the same way, and `fence.tend` unlocks the guests meanwhile
    between stop and start    each service was recorded before it was masked, and `recover` in `pause.py` starts it
    before the turn is saved  the turn is taken again, but what has restarted no longer owes a restart
    after the turn is saved   its serial marks the grant as used, and `collect` makes sure that a watcher job runs

If no hook runs before the turn's deadline, the leader halts the roll. Our units on one machine share its turn.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Generator, Optional, Sequence, Tuple

from ...openstack.projects import NOVA, PROJECTS, Project
from ...protocol.follower import Grant, TurnStep
from ...protocol.report import Outcome, Service
from ...text import printable, utc
from ..system import paths, store, systemd
from ..system.host import Host, HostError
from . import drain, fence, health
from .pause import Reason, Services

logger = logging.getLogger(__name__)

# This takes the place of a grant's serial in the health check that follows the `resume` action.
RESUMED = 1


@dataclass(frozen=True)
class LocalTurn:
    serial: int
    nova_host: str
    deadline: int
    watched: Tuple[str, ...] = ()
    outcome: Optional[Outcome] = None
    # A failure that came before any health check. It becomes the outcome once the drain has ended.
    failure: Optional[Outcome] = None


def current(host: Host, project: Project) -> LocalTurn | None:
    return store.load(host, paths.turn(project), LocalTurn)


def take(host: Host, project: Project, grant: Grant) -> bool:
    """Take the turn that the grant allows, at most once. Return False if the restart must still wait for the drain."""
    last, failure = current(host, project), None
    if last and last.serial == grant.serial:
        return True
    if drain.COMPUTE in grant.restart:
        drained = drain.proceed(host, grant)
        if not drained.done:
            return False
        failure = drain.refusal(drained, grant)
        if not failure and not drained.idle:
            logger.warning(
                "Restarting a compute that may be busy, as the roll allows: %s.",
                drained.busy or drained.fault,
            )
    failure = failure or _restart(host, project, grant)
    if failure and failure.busy:
        logger.warning("Gave up this turn, because the host is still busy with %s.", failure.fault)
    elif failure:
        logger.error("This machine's turn has failed: %s.", failure.fault)
    deadline = int(host.now()) + grant.health_timeout
    turn = LocalTurn(grant.serial, grant.nova_host, deadline, _unproven(host, project), failure=failure)
    nothing_to_watch = failure is not None or not turn.watched
    if nothing_to_watch and not _ends_drain(host, project, turn):
        turn = replace(turn, outcome=failure or Outcome(turn.serial))
    store.save(host, paths.turn(project), turn)
    return True


def _restart(host: Host, project: Project, grant: Grant) -> Outcome | None:
    """Restart the services in the grant. Return a failed outcome if that goes wrong, or else None."""
    try:
        Services(host, project).restart(grant.restart)
    except HostError as error:
        return Outcome(grant.serial, fault=printable(str(error)))
    return None


def _unproven(host: Host, project: Project) -> tuple[str, ...]:
    notes = Services(host, project).noted(Reason.UNPROVEN)
    return tuple(name for note in notes for name in (note.service, *note.dependants))


def _ends_drain(host: Host, project: Project, turn: LocalTurn) -> bool:
    """Return whether this turn's watcher job has to enable a drained compute again."""
    drained = drain.current(host) if project is NOVA else None
    return drained is not None and drained.serial <= turn.serial


def watch_resumed(host: Host, project: Project, nova_host: str, timeout: int, started: Sequence[str]) -> None:
    """Save a turn without a grant, so that the watcher job checks the services that the operator has resumed."""
    host.remove(paths.verdict(project))
    turn = LocalTurn(RESUMED, nova_host, int(host.now()) + timeout, tuple(started))
    store.save(host, paths.turn(project), turn)


def stop_watching_resumed(host: Host) -> bool:
    """End the health check that follows `resume`, which holds back the unit's report. Return whether there was one."""
    turns = {project: current(host, project) for project in PROJECTS.values()}
    watched = [
        project for project, turn in turns.items() if turn and turn.serial == RESUMED and not turn.outcome
    ]
    for project in watched:
        store.save(host, paths.turn(project), None)
    return bool(watched)


def collect(host: Host, project: Project) -> LocalTurn | None:
    """Return the current turn, with the watcher job's verdict if there is one.

    Without a verdict, start the job unless it is running. It is not running after a reboot, for example.
    """
    turn = current(host, project)
    if turn is None or turn.outcome:
        return turn
    verdict = store.load(host, paths.verdict(project), Outcome)
    if verdict is None or verdict.serial != turn.serial or not verdict.finished:
        limit = max(0, turn.deadline - int(host.now())) + health.MOST_EXTRA_SECONDS + 600
        systemd.launch(host, f"watch-{project.name}-{turn.serial}", limit, "watch", project.name)
        return turn
    if verdict.fault:
        Services(host, project).note_failures()
    else:
        Services(host, project).forget(Reason.UNPROVEN)
    turn = replace(turn, outcome=verdict)
    store.save(host, paths.turn(project), turn)
    return turn


def outcome_for_the_leader(turn: LocalTurn | None) -> Outcome | None:
    """Return the turn's outcome for the report. The check after `resume` is not part of a roll, and gives None."""
    return turn.outcome if turn and turn.serial != RESUMED else None


def watch(host: Host, project: Project) -> Generator[float, None, None]:
    """Run the watcher job: check the services' health, lift the fence, enable the compute, and save the verdict."""
    turn = current(host, project)
    if turn is None or turn.outcome:
        return
    verdict = turn.failure or Outcome(turn.serial)
    if turn.watched and not turn.failure:
        watching = health.Watch(host, project, turn.watched, turn.nova_host)
        fault = yield from watching.until(turn.deadline, lambda: _note_progress(host, project, turn))
        if not fault and drain.COMPUTE in turn.watched and current(host, project) == turn:
            fault = fence.end_window(host)
        verdict = Outcome(turn.serial, fault=printable(fault))
    if current(host, project) != turn:
        return
    still_disabled = drain.end(host) if _ends_drain(host, project, turn) else ""
    if still_disabled and (verdict.busy or not verdict.fault):
        verdict = Outcome(turn.serial, fault=still_disabled)
    store.save(host, paths.verdict(project), verdict)


def _note_progress(host: Host, project: Project, turn: LocalTurn) -> None:
    if current(host, project) == turn:
        so_far = Outcome(turn.serial, finished=False, progress=f"still starting at {utc(int(host.now()))}")
        store.save(host, paths.verdict(project), so_far)
        systemd.wake(host)


def last_progress(host: Host, project: Project) -> int:
    """Return when the watcher last gave the services longer to start, or 0 unless it is still doing so."""
    verdict = store.load(host, paths.verdict(project), Outcome)
    return int(host.modified(paths.verdict(project)) or 0) if verdict and not verdict.finished else 0


def restarted_since(host: Host, project: Project, services: Sequence[Service]) -> bool:
    """Return whether any of the services has started again since the last turn ended, as after a repair."""
    ended = host.modified(paths.turn(project)) or 0
    notes = (paths.loaded(project, service.name) for service in services if service.running)
    return any((host.modified(path) or 0) > ended for path in notes)


def step(host: Host) -> tuple[TurnStep, str] | None:
    """Return the step that this machine's turn has reached and the operation that it waits for, or None if no turn."""
    for project in PROJECTS.values():
        turn = current(host, project)
        if turn and turn.watched and not (turn.outcome or turn.failure):
            return TurnStep.CHECKING_HEALTH, ""
    drained = drain.current(host)
    if drained is None or drain.left_disabled(host):
        return None
    if drained.given_up or drained.done:
        return TurnStep.ENABLING, ""
    return TurnStep.DRAINING, drained.busy
