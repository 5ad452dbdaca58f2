"""Put the required pin on disk. Hooks, apt and every service start come through here."""

from __future__ import annotations

import contextlib
from typing import Iterable

from ...errors import InputError
from ...openstack.projects import Project
from ...openstack.versions import Level
from ...protocol import follower
from ...protocol.order import Order
from ...protocol.report import PinnedBy, Service
from ..system import services
from ..system.host import Host, HostError
from ..system.packages import Installed
from ..system.store import Settings
from . import loaded, pins


def guard(
    host: Host,
    project: Project,
    settings: Settings,
    installed: Installed,
    order: Order,
    running: Iterable[Service] | None = None,
) -> bool:
    """Write the required pin, and return whether a file changed.

    If `running` is None, the running services are looked up here.
    """
    older = _older_code(host, project, installed, order, running)
    pin = follower.required_pin(order, pins.held(host, project), installed.level, older)
    return pins.write(host, project, settings, installed, pin, _why(pin, order, older))


def _why(pin: Level | None, order: Order, older: list[Level]) -> str:
    if pin == order.pin:
        return "the leader has pinned the cloud to it"
    if pin in older:
        return "this machine had that release until its packages changed"
    if pin == order.oldest:
        return "that is the oldest release in the cloud"
    return "a file here already held that pin"


def before_upgrade(
    host: Host, project: Project, settings: Settings, installed: Installed, order: Order, by: PinnedBy
) -> None:
    """Write the required pin just before an upgrade. The installed release already counts as older code."""
    older = [*_older_code(host, project, installed, order, None), installed.level]
    pin = follower.required_pin(order, pins.held(host, project), installed.level, older)
    who = "apt" if by is PinnedBy.APT else "the principal"
    pins.write(host, project, settings, installed, pin, f"{who} is about to upgrade its packages", by)


def _older_code(
    host: Host, project: Project, installed: Installed, order: Order, running: Iterable[Service] | None
) -> list[Level]:
    """Return the releases older than the installed one that were last recorded here, or that still run here."""
    if running is None:
        running = []
        # What the services loaded must be recorded before the files change, but a failure to do so must not stop the
        # pin.
        with contextlib.suppress(HostError, InputError):
            units = services.find(host, project).values()
            running = [loaded.running(host, project, unit, installed, order.auto_bounds) for unit in units]
    own = [pins.record(host, project).installed, *(service.level for service in running)]
    return [level for level in own if level and level.release < installed.level.release]
