"""Observe the machine, and build a project's report from what is found."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, replace

from ..conf import parser
from ..errors import InputError
from ..openstack.projects import AUTO, NOVA, Project
from ..openstack.releases import BY_NAME, name_of
from ..openstack.table import LAST_WITH_CELLS_V1
from ..protocol.order import AutoBounds
from ..protocol.report import UNUSABLE, ForeignPin, Report, Role
from ..text import printable
from .leftovers import with_leftovers
from .pinning import loaded, pins
from .restart import hold
from .system import other_charms, packages, paths, services
from .system.configuration import Configuration, Value
from .system.host import Host, HostError
from .system.packages import Installed
from .system.store import LocalUnit
from .system.systemd import SystemdUnit

_HOST = re.compile(r"[\w.:][\w.:-]{0,254}", re.ASCII)
_FILTERS = {"shard": "shard", "conductor_group": "conductor_group", "partition_key": "conductor_group"}


@dataclass(frozen=True)
class Observer:
    host: Host
    project: Project
    unit: LocalUnit
    zone: str = ""
    auto: AutoBounds = field(default_factory=AutoBounds)

    def observe(self) -> Report | None:
        """Return the project's report, or None if it has no service here.

        A failure to read something becomes the report's `problem`.
        """
        for _ in range(3):
            unpacked = packages.unpacked_at(self.host, self.project)
            if unpacked is None:
                return None
            report = self._observe_once()
            if packages.unpacked_at(self.host, self.project) == unpacked:
                return report
        return replace(self._identity(), problem="its packages are changing")

    def _identity(self) -> Report:
        host = self.host
        hostname = (host.read("/proc/sys/kernel/hostname") or "").strip()
        series = re.search(r"^VERSION_CODENAME=\"?(\w+)", host.read("/etc/os-release") or "", re.MULTILINE)
        return Report(
            unit=self.unit.unit,
            agent=self.unit.agent,
            machine=hashlib.sha256(ascii((hostname, host.read("/etc/machine-id"))).encode()).hexdigest()[:12],
            host=printable(hostname),
            role=Role.COMPUTE,
            zone=printable(self.zone),
            series=series[1] if series else "",
            series_upgrade=self.unit.series_upgrade,
        )

    def _observe_once(self) -> Report | None:
        """Build the report step by step, so that a failure keeps what was learnt before it."""
        host, project, report = self.host, self.project, self._identity()
        try:
            report = replace(report, pin=pins.held(host, project), pinned_by=pins.record(host, project).by)
            installed = packages.installed(host, project)
            if installed is None:
                return None
            report = replace(
                report,
                package=installed.package,
                installed=installed.level,
                unpacked=int(installed.unpacked),
                service_version=installed.service_version,
            )
            units = services.find(host, project)
            if not units:
                return None
            report = replace(report, role=services.role_of(project, units))
            running = (loaded.running(host, project, unit, installed, self.auto) for unit in units.values())
            report = self._with_who_stopped(replace(report, services=tuple(running)), units)
            if host.modified(paths.conf(project)) is None:
                raise InputError(f"{paths.conf(project)} is missing")
            files = Configuration(host, project)
            if project is NOVA:
                neighbours, charms = other_charms.others(host, (self.unit.unit, self.unit.agent))
                report = replace(report, neighbours=neighbours, charms=charms, held_back=hold.owed(host))
                report = with_leftovers(report, files, units.values())
            return _with_caps(_with_settings(report, project, files), project, files, units, installed)
        except (HostError, InputError) as error:
            return replace(report, problem=printable(str(error)))

    def _with_who_stopped(self, report: Report, units: dict[str, SystemdUnit]) -> Report:
        """Add to the report whether its stopped services were stopped on purpose.

        A principal's status does not always show that it is paused, so this reads the principal's own flag.
        """
        if not report.stopped:
            return report
        compute = units.get("nova-compute")
        return replace(
            report,
            principal_paused=self.host.principal_paused(self.unit.unit),
            stopped_on_purpose=bool(compute and compute.down and (compute.masked or compute.was_stopped)),
        )


def _with_settings(report: Report, project: Project, files: Configuration) -> Report:
    main = report.services[0].name
    nova_host = files.option(main, "DEFAULT", "host") or report.host
    if not _HOST.fullmatch(nova_host):
        raise InputError(f"[DEFAULT] host in {paths.conf(project)} is not one host name")
    may_have_cells_v1 = report.release <= BY_NAME[LAST_WITH_CELLS_V1].number
    return replace(
        report,
        host=nova_host,
        cells_v1=may_have_cells_v1 and parser.is_true(files.option(main, "cells", "enable")),
        ironic_filters=_ironic_filters(files) if report.has("nova-compute") else None,
    )


def _ironic_filters(files: Configuration) -> tuple[str, ...] | None:
    if "ironic" not in (files.option("nova-compute", "DEFAULT", "compute_driver") or ""):
        return None
    return tuple(
        sorted({name for key, name in _FILTERS.items() if files.option("nova-compute", "ironic", key)})
    )


def _with_caps(
    report: Report,
    project: Project,
    files: Configuration,
    units: dict[str, SystemdUnit],
    installed: Installed,
) -> Report:
    loads = [files.cap(unit, report.release) for unit in units.values()]
    without_ours = [
        value for unit in units.values() if (value := files.cap(unit, report.release, ours_before=0))
    ]
    return replace(
        report,
        on_disk=printable(",".join(sorted({_shown(project, value) for value in loads if value}))),
        auto=project is NOVA and any(value.text == AUTO for value in without_ours),
        foreign=_lowest_foreign_pin(project, without_ours),
        problem=_why_pin_not_loaded(report, loads, installed),
    )


def _shown(project: Project, value: Value) -> str:
    """Return the value if it is a cap, `auto` or empty, and "invalid" otherwise.

    Any other value is hidden, because a wrongly indented line after it becomes part of it, and may hold a password.
    """
    return value.text if value.text in (AUTO, "") or project.meaning(value.text) else "invalid"


def _lowest_foreign_pin(project: Project, values: list[Value]) -> ForeignPin | None:
    no_pin = AUTO if project is NOVA else ""
    found = [
        ForeignPin(printable(value.where), _shown(project, value), project.meaning(value.text) or UNUSABLE)
        for value in values
        if value.text != no_pin
    ]
    return min(found, key=lambda pin: pin.cap, default=None)


def _why_pin_not_loaded(report: Report, loads: list[Value | None], installed: Installed) -> str:
    """Return why the services would not load this machine's pin, or "" if nothing is wrong."""
    pin = report.pin
    if pin is None:
        return ""
    if not installed.accepts(pin) and pin.release < installed.level.release:
        return f"this Ironic cannot pin to {name_of(pin.release)}"
    if not installed.accepts(pin):
        return ""  # The pin is written once the next release's code, which accepts it, is unpacked.
    for value in loads:
        if value is None:
            return "the pin is not on disk"
        if value.text != str(pin.cap):
            return printable(f"{value.where} overrides the pin")
    return ""
