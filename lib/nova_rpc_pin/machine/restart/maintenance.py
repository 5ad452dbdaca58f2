"""Take a machine out of service for as long as its operator wants, as for an upgrade of its packages.

A compute is disabled and waited for as in a roll, but with a different reason, so that neither undoes the other's work.
An API is taken out of this machine's haproxy. Each change is recorded on disk first, and only recorded changes are
undone.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Tuple

from ...openstack.projects import Project
from ...protocol.report import Report
from ...text import printable
from ..system import haproxy, nova, paths, store
from ..system.host import Host, HostError
from . import drain, fence, health, hold, neighbour_services

logger = logging.getLogger(__name__)

# A connection that stays open for longer than this is taken to be idle.
_CONNECTION_SECONDS = 30
_ASK_SECONDS = 90
# The stock controller charm writes this file while apt runs, and leaves it if apt fails. No package can then start
# Nova.
_POLICY = "/usr/sbin/policy-rc.d"


@dataclass(frozen=True)
class Maintenance:
    # True if this machine itself is drained, and not just another unit's API in its haproxy.
    drained: bool = False
    disabled_host: str = ""  # The Nova host name of the compute that `drain-host` may have disabled.
    servers: Tuple[str, ...] = ()  # The haproxy servers that `drain-host` has drained, as `backend/server`.
    lacked_policy: bool = False  # The machine had no policy-rc.d when it was drained.
    reboot_asked: bool = False
    neighbours: Tuple[str, ...] = ()  # The services of other charms that ran when it was drained.


def current(host: Host) -> Maintenance:
    return store.load(host, paths.MAINTENANCE, Maintenance) or Maintenance()


def begin(host: Host) -> None:
    if drain.current(host):
        raise HostError("a rolling restart is working on this host: wait for that to end, or run stop-roll")
    noted = current(host)
    if not noted.drained:
        lacked_policy, running = host.modified(_POLICY) is None, neighbour_services.running(host)
        _save(host, replace(noted, drained=True, lacked_policy=lacked_policy, neighbours=running))
    hold.before_a_stop(host)


def drain_compute(host: Host, report: Report, seconds: int) -> drain.Drain:
    """Disable the compute, wait up to `seconds` for it to be idle, and return what is still under way on it."""
    if report.may_be_disabled:
        _save(host, replace(current(host), disabled_host=report.host))
    return _look(host, report, drain.Drain(0, report.host, disables=report.may_be_disabled), seconds)


def fence_compute(host: Host, report: Report, found: drain.Drain, if_busy: fence.IfBusy) -> drain.Drain:
    """Lock the guests of a compute that is about to stop, and return what the last look finds."""
    if report.runs(drain.COMPUTE):
        return drain.fenced(host, found, drain.Why.MAINTENANCE, if_busy)
    return replace(drain.fenced(host, found, drain.Why.MAINTENANCE, fence.IfBusy.STAY), busy="")


def look_at_compute(host: Host, report: Report) -> drain.Drain:
    """Return what is under way on the compute, and change nothing."""
    return _look(host, report, drain.Drain(0, report.host, disables=False), 0)


def _look(host: Host, report: Report, asked: drain.Drain, seconds: int) -> drain.Drain:
    """Look for operations on the compute. A stopped service counts as idle: it can neither lose nor finish any."""
    if report.runs(drain.COMPUTE):
        return drain.look(host, asked, seconds, drain.Why.MAINTENANCE)
    return replace(drain.look(host, asked, 0, drain.Why.MAINTENANCE), busy="")


def drain_api(host: Host, unit: str) -> bool:
    """Drain the unit's API in haproxy, and wait for its connections to end. Return whether haproxy lists the unit."""
    servers = haproxy.servers(host)
    its = [server for server in servers if haproxy.is_of(server.address, unit)]
    for server in its:
        others = [other for other in servers if other.backend == server.backend and other is not server]
        if others and server.in_service and not any(other.in_service for other in others):
            raise HostError(f"no other unit's {server.backend} is up in haproxy: bring one back first")
    due = [server.address for server in its if not server.held]
    if due:
        noted = current(host)
        _save(host, replace(noted, servers=tuple(sorted({*noted.servers, *due}))))
    for address in due:
        haproxy.set_state(host, address, "drain")
        logger.info("Drained %s in haproxy, because drain-host was run.", address)
    _wait_for_connections(host, {server.address for server in its})
    return bool(its)


def finish_operations(host: Host, report: Report, seconds: int) -> str:
    """On the only controller, wait for the whole cloud's operations to end. Return what is still under way.

    Call this once the API is closed. Every operation needs a conductor, so an operation that outlasts this controller's
    conductor is dropped, or ruins its guest.
    """
    servers = haproxy.servers(host)
    is_alone = bool(servers) and all(haproxy.is_of(server.address, report.unit) for server in servers)
    if not is_alone or not report.runs("nova-conductor"):
        return ""
    try:
        answer = nova.ask(host, seconds + _ASK_SECONDS, "cloud-idle", "nova-conductor", str(seconds))
    except HostError as error:
        return f"operations that Nova could not list ({error})"
    return printable(str(answer.get("busy", "")), 120)


def _wait_for_connections(host: Host, addresses: set[str]) -> None:
    deadline = host.now() + _CONNECTION_SECONDS
    while addresses and host.now() < deadline:
        if not any(server.connections for server in haproxy.servers(host) if server.address in addresses):
            return
        host.sleep(0.5)


def require_healthy(host: Host, project: Project, report: Report, seconds: int) -> None:
    """Run the health check, and raise HostError if it fails. A compute's guests are unlocked as soon as it reports."""
    names = [service.name for service in report.services if service.running]
    is_back = report.runs(drain.COMPUTE) and fence.lift_once_back(host, seconds)
    watch = health.Watch(host, project, names, report.host, [drain.COMPUTE] if is_back else [])
    watching = watch.until(host.now() + seconds)
    try:
        while True:
            host.sleep(next(watching))
    except StopIteration as verdict:
        if verdict.value:
            raise HostError(verdict.value) from None


def enable_api(host: Host, unit: str | None) -> None:
    """Put the unit's drained servers back in haproxy. If `unit` is None, put back all that the charm has drained."""
    noted = current(host)
    due = [address for address in noted.servers if unit is None or haproxy.is_of(address, unit)]
    # If haproxy has restarted since the drain, it may have different servers.
    for server in haproxy.servers(host) if due else ():
        if server.address in due and not server.in_maintenance:
            haproxy.set_state(host, server.address, "ready")
            logger.info("Put %s back in haproxy, because its maintenance is over.", server.address)
    _save(host, replace(noted, servers=tuple(address for address in noted.servers if address not in due)))


def end(host: Host) -> None:
    """End this machine's own maintenance, but leave haproxy's drained servers to `enable_api`.

    If this raises, the record stays on disk for the next attempt.
    """
    noted = current(host)
    if noted.reboot_asked:
        host.remove(paths.REBOOT_DUE)  # This cancels a reboot that has not yet begun.
    if noted.lacked_policy and "nova-" in (host.read(_POLICY) or ""):
        host.remove(_POLICY)
        logger.info("Removed %s, which a failed upgrade had left behind.", _POLICY)
    neighbour_services.settle(host)
    if noted.disabled_host:
        drain.enable(host, noted.disabled_host, drain.Why.MAINTENANCE)
    _save(host, Maintenance(servers=noted.servers))


def _save(host: Host, noted: Maintenance) -> None:
    store.save(host, paths.MAINTENANCE, None if noted == Maintenance() else noted)
