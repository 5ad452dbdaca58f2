"""Put the required pin on disk. Hooks, apt and every service start come through here."""

from __future__ import annotations

import contextlib
from typing import Iterable

from ..core import duty
from ..core.errors import InputError
from ..core.order import Order
from ..core.projects import Project
from ..core.report import Service
from . import pins, services, stamps
from .host import Host, HostError
from .packages import Installed
from .store import Settings


def guard(
    host: Host,
    project: Project,
    settings: Settings,
    installed: Installed,
    order: Order,
    running: Iterable[Service] | None = None,
    leaving: bool = False,
) -> bool:
    """Says whether a file changed. `leaving`: the installed release is about to be replaced."""
    if running is None:
        running = []
        # Stamping must come before the files change, but nothing that goes wrong in it may stop the pin.
        with contextlib.suppress(HostError, InputError):
            units = services.find(host, project).values()
            running = [stamps.running(host, project, unit, installed, order) for unit in units]
    own = [pins.record(host, project).installed, *(service.level for service in running)]
    older = [level for level in own if level and level.release < installed.level.release]
    pin = duty.required_pin(
        order, pins.held(host, project), installed.level, older + [installed.level] * leaving
    )
    return pins.write(host, project, settings, installed, pin)
