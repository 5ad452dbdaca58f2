"""Keep new guests away from a compute during its turn.

The scheduler goes on choosing a host for a minute after it has stopped, and nova-compute, as it starts, puts every
guest that is waiting for it in ERROR. So the service is disabled in Nova first, with a reason that marks it as ours.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Collection, Iterator

from ..core.errors import printable
from ..core.projects import Project
from ..core.report import Report
from . import nova, paths, store, systemd
from .host import Host, HostError

COMPUTE = "nova-compute"
# How long the guests that are being built may hold up the restart.
BUILD_SECONDS = 120
_ASK_SECONDS = 45
_RETRY_SECONDS = 240


@dataclass(frozen=True)
class Drain:
    """On disk from before the service is disabled until it is enabled again."""

    serial: int  # Of the grant.
    nova_host: str
    done: bool = False
    given_up: int = 0  # When a hook last found it left over.


def current(host: Host) -> Drain | None:
    return store.load(host, paths.DRAIN, Drain)


def ready(host: Host, report: Report, serial: int, restarting: Collection[str]) -> bool:
    """Whether the restart may go ahead. If not, a job is at work, and will wake the charm."""
    # No other compute can serve the nodes of an Ironic one.
    if COMPUTE not in restarting or report.ironic_filters is not None:
        return True
    drain = current(host)
    if drain and drain.serial == serial and drain.done and not drain.given_up:
        return True
    store.save(host, paths.DRAIN, Drain(serial, report.host))
    _launch(host)
    return False


def give_up(host: Host) -> None:
    """For a drain that no turn needs any more, as when the roll halted in between."""
    drain = current(host)
    if drain and (not drain.done or host.now() - drain.given_up >= _RETRY_SECONDS):
        store.save(host, paths.DRAIN, replace(drain, given_up=int(host.now())))
        _launch(host)


def _launch(host: Host) -> None:
    """One name for both directions, so that they never overlap."""
    systemd.launch(host, "drain", BUILD_SECONDS + 2 * _ASK_SECONDS, "drain", "nova")


def restore(host: Host) -> str:
    """Enable the service, if it was we who disabled it. Returns what went wrong, or nothing."""
    drain = current(host)
    if drain:
        try:
            nova.ask(host, _ASK_SECONDS, "enable", COMPUTE, drain.nova_host)
        except HostError as error:
            return printable(f"{COMPUTE} could not be enabled again in Nova ({error})")
        if current(host) == drain:
            host.remove(paths.DRAIN)
    return ""


def job(host: Host, _: Project) -> Iterator[float]:
    yield 0
    drain = current(host)
    if drain is None:
        return
    fault = restore(host) if drain.given_up else ""
    if not drain.given_up:
        # A compute that Nova cannot be asked about restarts undrained: that may be what mends it.
        with contextlib.suppress(HostError):
            seconds = BUILD_SECONDS + _ASK_SECONDS
            nova.ask(host, seconds, "disable", COMPUTE, drain.nova_host, str(BUILD_SECONDS))
    if current(host) == drain:
        store.save(host, paths.DRAIN, replace(drain, done=True))
    if fault:
        raise HostError(fault)
