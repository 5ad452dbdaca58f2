"""Track the release and cap that each running service loaded.

A process cannot be asked, so both are recorded as it starts. A process whose start was not seen (before the charm was
installed, or in a reload of apache2) is judged by its start time, and is recorded before the charm next changes
anything that it might have read.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...openstack.projects import AUTO, NOVA, Project
from ...openstack.versions import Level
from ...protocol.order import AutoBounds
from ...protocol.report import UNUSABLE, Service
from ..system import paths, store
from ..system.configuration import Configuration, Value
from ..system.host import Host, Process
from ..system.packages import Installed
from ..system.services import APACHE, wsgi_daemons
from ..system.systemd import SystemdUnit


@dataclass(frozen=True)
class Loaded:
    run: str  # systemd's invocation ID. For apache2, the PID of its oldest WSGI daemon is appended.
    service: Service
    serial: int = 0  # The serial of the order that was used to estimate the service's `auto` cap.

    def under(self, auto: AutoBounds) -> Service:
        """Return the service, with its `auto` cap lowered if an older host has turned up since it was recorded."""
        service, drop = self.service, auto.drop
        if service.auto and service.cap and drop and self.serial < drop.serial:
            return replace(service, cap=min(service.cap, drop.cap))
        return service


def _loading(
    project: Project, name: str, level: Level | None, value: Value | None, auto: AutoBounds
) -> Service:
    if value is None or (project is not NOVA and not value.text):
        return Service(name, True, level)
    if value.text == AUTO and project is NOVA:
        return Service(name, True, level, auto.reaches, auto=True)
    return Service(name, True, level, project.meaning(value.text) or UNUSABLE)


def note_auto_bounds(host: Host, auto: AutoBounds) -> None:
    """Rewrite the `UNIFORM` file if what is known of `auto` has changed.

    Only the file's modification time is ever used. So its text must change with these facts, and must not change with a
    refresh of the charm.
    """
    drop = auto.drop and f"Dip(serial={auto.drop.serial}, cap={auto.drop.cap!r})"
    store.put(host, paths.UNIFORM, f"{auto.reaches} {drop}")


def starting(host: Host, project: Project, unit: SystemdUnit, installed: Installed, auto: AutoBounds) -> None:
    """Record the release and cap of a daemon that systemd is about to start."""
    value = Configuration(host, project).cap(unit, installed.level.release)
    service = _loading(project, unit.name, installed.level, value, auto)
    store.save(host, paths.loaded(project, unit.name), Loaded(unit.invocation, service, auto.serial))


def running(
    host: Host, project: Project, unit: SystemdUnit, installed: Installed, auto: AutoBounds
) -> Service:
    """Return what the service has loaded. If its start was not recorded, work that out and record it now."""
    if not unit.running:
        return Service(unit.name)
    process = _wsgi_daemon(host, project, unit) if unit.name == APACHE else None
    run = f"{unit.invocation}-{process.pid}" if process else unit.invocation
    noted = store.load(host, paths.loaded(project, unit.name), Loaded)
    if noted and noted.run == run:
        return noted.under(auto)
    process = process or next(iter(host.family(unit.pid)), None)
    if process is None:
        return Service(unit.name)
    level = installed.level if process.started >= installed.unpacked else None
    value = Configuration(host, project).cap(unit, installed.level.release, ours_before=process.started)
    # An order that arrived after the process started says nothing about how the process resolved `auto`.
    knew = (host.modified(paths.UNIFORM) or float("inf")) <= process.started
    service = _loading(project, unit.name, level, value, auto if knew else AutoBounds())
    store.save(host, paths.loaded(project, unit.name), Loaded(run, service, auto.serial))
    return service


def _wsgi_daemon(host: Host, project: Project, unit: SystemdUnit) -> Process | None:
    """Return the project's oldest WSGI daemon, or failing that the oldest child of apache2, or apache2 itself.

    A reload replaces the daemons and keeps the main process, so the main process says little about what is loaded.
    """
    family = host.family(unit.pid)
    daemons = wsgi_daemons(family, project)
    return min(
        daemons or family[1:] or family, key=lambda process: (process.started, process.pid), default=None
    )
