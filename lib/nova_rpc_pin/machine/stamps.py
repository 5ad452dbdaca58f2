"""What each running process loaded. A process does not tell, so it is noted as it starts.

One that started without a stamp (before the charm came, or in a reload of apache2) is judged by its start time,
and stamped before we next change anything that it might have read.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..core.order import Order
from ..core.projects import AUTO, NOVA, Project
from ..core.report import UNUSABLE, Service
from ..core.versions import Level
from . import paths, store
from .configuration import Configuration, Value
from .host import Host, Process
from .packages import Installed
from .services import APACHE, wsgi_daemons
from .systemd import Unit


@dataclass(frozen=True)
class Stamp:
    run: str
    service: Service
    serial: int = 0  # Of the order by which its `auto` was judged.

    def under(self, order: Order) -> Service:
        service, dip = self.service, order.dip
        if service.auto and service.cap and dip and self.serial < dip.serial:
            return replace(service, cap=min(service.cap, dip.cap))
        return service


def _loading(project: Project, name: str, level: Level | None, value: Value | None, order: Order) -> Service:
    if value is None or (project is not NOVA and not value.text):
        return Service(name, True, level)
    if value.text == AUTO and project is NOVA:
        return Service(name, True, level, order.auto_reaches, auto=True)
    return Service(name, True, level, project.meaning(value.text) or UNUSABLE)


def starting(host: Host, project: Project, unit: Unit, installed: Installed, order: Order) -> None:
    """Stamp a daemon that systemd is about to run."""
    value = Configuration(host, project).cap(unit, installed.level.release)
    service = _loading(project, unit.name, installed.level, value, order)
    store.save(host, paths.stamp(project, unit.name), Stamp(unit.invocation, service, order.serial))


def running(host: Host, project: Project, unit: Unit, installed: Installed, order: Order) -> Service:
    if not unit.running:
        return Service(unit.name)
    process = _wsgi_daemon(host, project, unit) if unit.name == APACHE else None
    run = f"{unit.invocation}-{process.pid}" if process else unit.invocation
    stamp = store.load(host, paths.stamp(project, unit.name), Stamp)
    if stamp and stamp.run == run:
        return stamp.under(order)
    process = process or next(iter(host.family(unit.pid)), None)
    if process is None:
        return Service(unit.name)
    level = installed.level if process.started >= installed.unpacked else None
    value = Configuration(host, project).cap(unit, installed.level.release, ours_before=process.started)
    # An order that came after the process started says nothing of what its `auto` saw.
    knew = (host.modified(paths.UNIFORM) or float("inf")) <= process.started
    service = _loading(project, unit.name, level, value, order if knew else Order())
    store.save(host, paths.stamp(project, unit.name), Stamp(run, service, order.serial))
    return service


def _wsgi_daemon(host: Host, project: Project, unit: Unit) -> Process | None:
    """The oldest. A reload replaces these and keeps the main process, so that one says little."""
    family = host.family(unit.pid)
    daemons = wsgi_daemons(family, project)
    return min(
        daemons or family[1:] or family, key=lambda process: (process.started, process.pid), default=None
    )
