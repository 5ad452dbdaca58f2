"""Keep users' operations away from a compute's guests, from its last look until nova-compute answers again.

Nova's API goes on accepting operations for a host that is down, and many of them then ruin their guest. So the guests
are locked, by `programs/fence_guests.py`. The fence is recorded on disk first, and ends in one of these ways:

    the health check of a turn passes                      `lift`, which also finds the guests that were harmed
    `check-host` sees nova-compute report                  `lift_once_back`, which does the same
    nova-compute comes back in any other way               the next hook starts `job`, which checks its health first
    our unit leaves the machine                            `lift`, whatever the state of the service
    the machine dies                                       a controller unlocks its guests, in `sweep`

A lock lapses unless its machine renews it, which is how a controller can tell a dead host from a long upgrade.
"""

from __future__ import annotations

import contextlib
import enum
import logging
from dataclasses import dataclass, replace
from typing import Generator, Tuple

from ...openstack.projects import Project
from ...protocol.report import Report
from ...text import counted, printable
from ..system import nova, paths, store, systemd
from ..system.host import Host, HostError
from . import harms, health

logger = logging.getLogger(__name__)

COMPUTE = "nova-compute"
# No hook can renew a lock while the principal's action runs, for which the command allows two hours.
LEASE_SECONDS = 3 * 3600
_RENEW_SECONDS = 1800
_RETRY_SECONDS = 240
_CHECK_SECONDS = 45
_ASK_SECONDS = 240
_JOB = "fence"


class IfBusy(str, enum.Enum):
    """What to do with the locks if the last look finds an operation under way."""

    UNLOCK = "unlock"
    STAY = "stay"


@dataclass(frozen=True)
class Fence:
    """The state of a fence. It is on disk from before the first guest is locked until the last is unlocked."""

    nova_host: str
    since: int
    renewed: int
    # Each guest's state at the stop, as a line from `line_of` in `fence_guests.py`.
    guests: Tuple[str, ...] = ()
    is_listed: bool = False  # Nova has answered the last request for locks, so `guests` is complete.
    failed_at: int = 0  # When lifting or renewing the fence last failed, or 0.


def current(host: Host) -> Fence | None:
    return store.load(host, paths.FENCE, Fence)


def put_up(host: Host, nova_host: str, minutes: int, if_busy: IfBusy) -> str:
    """Lock the guests and take the last look. Return what the host is busy with, if anything.

    `minutes` is the usual downtime, which the lock's reason tells the guests' owners. If this raises, the next hook
    cleans up.
    """
    stop_job(host)
    earlier, now = current(host), int(host.now())
    fence = replace(earlier, is_listed=False, failed_at=0) if earlier else Fence(nova_host, now, now)
    store.save(host, paths.FENCE, fence)
    words = (nova_host, str(systemd.started(host, COMPUTE)), str(minutes), str(LEASE_SECONDS), if_busy.value)
    answer = nova.ask_of_guests(host, _ASK_SECONDS, "lock", COMPUTE, *words)
    if "guests" not in answer:
        store.save(host, paths.FENCE, earlier)
        return printable(str(answer["busy"]), 120)
    # A guest that an earlier turn left locked must still be compared with its state before that turn.
    lines = {line.split()[0]: printable(line) for line in (*answer["guests"], *fence.guests)}
    store.save(host, paths.FENCE, replace(fence, guests=tuple(lines.values()), is_listed=True))
    if answer["locked"]:
        logger.info(
            "Locked %s on %s, until %s is back.", counted(answer["locked"], "guest"), nova_host, COMPUTE
        )
    return printable(str(answer.get("busy", "")), 120)


def note_window(host: Host, nova_host: str) -> None:
    """Record a fence without locks, so that any harm to the guests is still found once the compute is back."""
    stop_job(host)
    now = int(host.now())
    store.save(host, paths.FENCE, current(host) or Fence(nova_host, now, now))


def lift(host: Host) -> None:
    """Unlock the guests, and record any harm to them. If this raises, the fence stays on disk for the next attempt."""
    fence = current(host)
    if fence:
        _unlock(host, fence, "unlock")


def lift_once_back(host: Host, seconds: int) -> bool:
    """Wait for nova-compute to report, and lift the fence at once. Return whether the fence was lifted.

    Loading Nova's code takes seconds, so one program both waits and unlocks, and loads while the compute is still
    starting.
    """
    stop_job(host)
    fence = current(host)
    if fence is None or not systemd.started(host, COMPUTE):
        return False
    with contextlib.suppress(HostError):  # `end_window` tries again, and says why it fails.
        return _unlock(host, fence, "unlock-once-back", str(min(seconds, _CHECK_SECONDS)))
    return False


def _unlock(host: Host, fence: Fence, question: str, *first: str) -> bool:
    words = (*first, fence.nova_host, str(fence.since), *fence.guests)
    try:
        answer = nova.ask_of_guests(host, _ASK_SECONDS, question, COMPUTE, *words)
    except HostError as error:
        _note_failure(host, fence)
        raise HostError(f"its guests could not be unlocked in Nova ({error})") from None
    if "silent" in answer:
        return False
    if answer["unlocked"]:
        logger.info("Unlocked %s of %s.", counted(answer["unlocked"], "guest"), fence.nova_host)
    harms.add(host, answer["harmed"], fence.since)
    if current(host) == fence:
        store.save(host, paths.FENCE, None)
    return True


def end_window(host: Host) -> str:
    """Lift the fence of a compute that has passed its health check. Return why its turn has failed, if it has."""
    stop_job(host)
    try:
        lift(host)
    except HostError as error:
        return printable(str(error))
    return harms.take_new_damage(host)


def _note_failure(host: Host, fence: Fence) -> None:
    if current(host) == fence:
        store.save(host, paths.FENCE, replace(fence, failed_at=int(host.now())))


def left_locked(host: Host, report: Report) -> bool:
    """Return whether a running compute's guests are still locked after a failed attempt to unlock them."""
    fence = current(host)
    return fence is not None and bool(fence.failed_at) and report.runs(COMPUTE)


def tend(host: Host, report: Report) -> None:
    """Start the job that lifts or renews the fence, if either is due. Call this only when no turn is being watched."""
    fence, now = current(host), host.now()
    if fence is None:
        return
    # After a failure, the hook that the job triggers must not retry at once. A restart of the service does allow a
    # retry.
    is_due = now - fence.failed_at >= _RETRY_SECONDS or systemd.started(host, COMPUTE) > fence.failed_at
    if is_due and (report.runs(COMPUTE) or now - fence.renewed >= _RENEW_SECONDS):
        systemd.launch(host, _JOB, _CHECK_SECONDS + 4 * _ASK_SECONDS, "fence", "nova")


def stop_job(host: Host) -> None:
    """Stop the fence job, which could otherwise unlock the guests after they have been locked again."""
    if current(host):
        host.run(["systemctl", "stop", f"nova-rpc-pin-{_JOB}.service"])


def job(host: Host, project: Project) -> Generator[float, None, None]:
    """Lift the fence if nova-compute is healthy. Otherwise renew the locks, if that is due."""
    fence = current(host)
    if fence is None:
        return
    has_failed = False
    if systemd.started(host, COMPUTE):
        watching = health.Watch(host, project, [COMPUTE], fence.nova_host)
        has_failed = bool((yield from watching.attempts(host.now() + _CHECK_SECONDS)))
        if not has_failed:
            return _lift_or_log(host)
    renewed = fence.renewed
    if host.now() - renewed >= _RENEW_SECONDS:
        try:
            nova.ask_of_guests(host, _ASK_SECONDS, "renew", COMPUTE, fence.nova_host, str(LEASE_SECONDS))
            renewed = int(host.now())
        except HostError:
            has_failed = True
    if current(host) == fence:
        store.save(host, paths.FENCE, replace(fence, renewed=renewed, failed_at=int(host.now()) * has_failed))


def _lift_or_log(host: Host) -> None:
    try:
        lift(host)
    except HostError as error:
        logger.warning("This compute is back, but %s.", error)


class Sweep(str, enum.Enum):
    # Selects the guests whose lock has lapsed, who have left their host, or whose host has been forced down.
    FORSAKEN = "forsaken"
    ALL = "all"


def sweep(host: Host, which: Sweep) -> None:
    """Unlock the guests that `which` selects, in every cell. This runs on a controller."""
    answer = nova.ask_of_guests(host, _ASK_SECONDS, "sweep", "nova-conductor", which.value)
    if answer["unlocked"]:
        logger.info("Unlocked %s that their own hosts had left locked.", counted(answer["unlocked"], "guest"))
    if answer["unfinished"]:
        raise HostError("a cell did not answer")
