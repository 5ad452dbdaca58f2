"""Put the required pin on disk. Hooks, apt and every service start come through here."""

from __future__ import annotations

import contextlib

from ..core import duty
from ..core.errors import InputError
from ..core.order import Order
from ..core.projects import Project
from . import pins, services, stamps
from .host import Host, HostError
from .packages import Installed
from .store import Settings


def guard(
    host: Host, project: Project, settings: Settings, installed: Installed, order: Order, leaving: bool = False
) -> None:
    """`leaving`: the installed release is about to be replaced."""
    own = [pins.record(host, project).installed]
    # Stamping must come before the files change, but nothing that goes wrong in it may stop the pin.
    with contextlib.suppress(HostError, InputError):
        for unit in services.find(host, project).values():
            own.append(stamps.running(host, project, unit, installed, order).level)
    older = [level for level in own if level and level.release < installed.level.release]
    pin = duty.required_pin(order, pins.held(host, project), installed.level, older + [installed.level] * leaving)
    pins.write(host, project, settings, installed, pin)
