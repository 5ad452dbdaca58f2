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
    """Says whether a file changed. It looks for what is `running` unless it is told."""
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
    """The installed release is about to be replaced, so it counts as older code already."""
    older = [*_older_code(host, project, installed, order, None), installed.level]
    pin = follower.required_pin(order, pins.held(host, project), installed.level, older)
    who = "apt" if by is PinnedBy.APT else "the principal"
    pins.write(host, project, settings, installed, pin, f"{who} is about to upgrade its packages", by)


def _older_code(
    host: Host, project: Project, installed: Installed, order: Order, running: Iterable[Service] | None
) -> list[Level]:
    """The release that was here last, and any that still runs."""
    if running is None:
        running = []
        # What runs must be noted before the files change, but nothing that goes wrong in that may stop the pin.
        with contextlib.suppress(HostError, InputError):
            units = services.find(host, project).values()
            running = [loaded.running(host, project, unit, installed, order.auto_bounds) for unit in units]
    own = [pins.record(host, project).installed, *(service.level for service in running)]
    return [level for level in own if level and level.release < installed.level.release]
