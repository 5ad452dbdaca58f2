"""Check that the other daemons on a host, which its upgrade has taken along, run again."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Sequence, Tuple

from ...openstack.neighbours import NEIGHBOURS
from ...protocol.report import Report
from ...text import utc
from ..system import nova, paths, store, systemd
from ..system.host import Host, HostError
from . import health

logger = logging.getLogger(__name__)

_SERVICES = list(dict.fromkeys(service for neighbour in NEIGHBOURS for service in neighbour.services))
_AGENTS = {neighbour.agent for neighbour in NEIGHBOURS}
_ASK_SECONDS, _PAUSE_SECONDS = 90, 3


def running(host: Host) -> tuple[str, ...]:
    return tuple(sorted(name for name, unit in systemd.show(host, _SERVICES).items() if unit.running))


@dataclass(frozen=True)
class Noted:
    """The services that ran before the upgrade of a paused compute. A drained host keeps them in `Maintenance`."""

    services: Tuple[str, ...] = ()
    is_settled: bool = (
        False  # True once they have been seen to run again, or the operator has run `enable-host`.
    )


def unsettled(host: Host) -> tuple[str, ...]:
    noted = store.load(host, paths.NEIGHBOURS, Noted)
    return noted.services if noted and not noted.is_settled else ()


def settle(host: Host) -> None:
    if services := unsettled(host):
        store.save(host, paths.NEIGHBOURS, Noted(services, is_settled=True))


def note_running(host: Host) -> tuple[str, ...]:
    """Record the services that run now, and keep those of an earlier record that have yet to come back."""
    noted = Noted(tuple(sorted({*running(host), *unsettled(host)})))
    store.save(host, paths.NEIGHBOURS, noted)
    return noted.services


def noted_running(host: Host) -> tuple[str, ...]:
    noted = store.load(host, paths.NEIGHBOURS, Noted)
    if noted is None:
        raise HostError("no services are recorded: run check-neighbours before=true ahead of the upgrade")
    return noted.services


def require_back(host: Host, report: Report, services: Sequence[str], seconds: int) -> None:
    """Raise unless these services run within this time, and Neutron has heard from the network agent among them."""
    deadline = host.now() + seconds
    while services:
        try:
            health.require_active(host, services)
            for agent in _AGENTS.intersection(services) if report.has("nova-compute") else ():
                _require_alive(host, report.host, agent)
            return
        except HostError:
            if host.now() >= deadline:
                raise
        host.sleep(_PAUSE_SECONDS)


def _require_alive(host: Host, nova_host: str, agent: str) -> None:
    """Raise unless Neutron lists the agent as alive.

    Neutron calls an agent alive for 75 s after its last heartbeat, so that heartbeat must be later than its start.
    OVN's agent sends no heartbeat. Neutron reads its state from OVN's own database.
    """
    try:
        listed = nova.ask(host, _ASK_SECONDS, "network-agent", "nova-compute", nova_host, agent)["agents"]
    except HostError as error:
        raise HostError(f"Neutron cannot say whether {agent} is alive ({error})") from None
    if not listed:
        logger.warning("Neutron lists no %s on %s, so only its service has been checked.", agent, nova_host)
        return
    since = utc(systemd.started(host, agent))[:19] if agent.startswith("neutron-") else ""
    if not any(each["alive"] and str(each["heard"]).replace(" ", "T") >= since for each in listed):
        raise HostError(f"Neutron has not heard from {agent} since its upgrade")
