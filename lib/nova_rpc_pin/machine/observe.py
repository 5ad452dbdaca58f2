"""Look at the machine, and say what is there."""

from __future__ import annotations

import hashlib
import re
from dataclasses import replace

from ..core import conf
from ..core.errors import InputError, printable
from ..core.order import Order
from ..core.projects import AUTO, NOVA, Project
from ..core.releases import BY_NAME, name_of
from ..core.report import UNUSABLE, Foreign, Report, Role
from ..core.table import LAST_WITH_CELLS_V1
from . import packages, paths, pins, services, stamps
from .configuration import Configuration, Value
from .host import Host, HostError
from .packages import Installed
from .store import Tenant
from .systemd import Unit

_HOST = re.compile(r"[\w.:][\w.:-]{0,254}", re.ASCII)
_FILTERS = {"shard": "shard", "conductor_group": "conductor_group", "partition_key": "conductor_group"}


def observe(host: Host, project: Project, tenant: Tenant, zone: str, order: Order) -> Report | None:
    """None if the project has no service here. What cannot be read becomes the report's `problem`."""
    for _ in range(3):
        unpacked = packages.unpacked_at(host, project)
        if unpacked is None:
            return None
        report = _observe(host, project, _identity(host, tenant, zone), order)
        if packages.unpacked_at(host, project) == unpacked:
            return report
    return replace(_identity(host, tenant, zone), problem="its packages are changing")


def _identity(host: Host, tenant: Tenant, zone: str) -> Report:
    hostname = (host.read("/proc/sys/kernel/hostname") or "").strip()
    series = re.search(r"^VERSION_CODENAME=\"?(\w+)", host.read("/etc/os-release") or "", re.MULTILINE)
    return Report(
        unit=tenant.unit,
        agent=tenant.agent,
        machine=hashlib.sha256(ascii((hostname, host.read("/etc/machine-id"))).encode()).hexdigest()[:12],
        host=printable(hostname),
        role=Role.COMPUTE,
        zone=printable(zone),
        series=series[1] if series else "",
        series_upgrade=tenant.series_upgrade,
    )


def _observe(host: Host, project: Project, report: Report, order: Order) -> Report | None:
    try:
        report = replace(report, pin=pins.held(host, project))
        installed = packages.installed(host, project)
        if installed is None:
            return None
        report = replace(
            report,
            package=installed.package,
            installed=installed.level,
            service_version=installed.service_version,
        )
        units = services.find(host, project)
        if not units:
            return None
        report = replace(report, role=services.role_of(project, units))
        running = tuple(stamps.running(host, project, unit, installed, order) for unit in units.values())
        report = replace(report, services=running)
        if host.modified(paths.conf(project)) is None:
            raise InputError(f"{paths.conf(project)} is missing")
        return _configured(report, project, Configuration(host, project), units, installed)
    except (HostError, InputError) as error:
        return replace(report, problem=printable(str(error)))


def _configured(
    report: Report, project: Project, files: Configuration, units: dict[str, Unit], installed: Installed
) -> Report:
    release = installed.level.release
    loads = [files.cap(unit, release) for unit in units.values()]
    theirs = [value for unit in units.values() if (value := files.cap(unit, release, ours_before=0))]
    fixed = [value for value in theirs if value.text != (AUTO if project is NOVA else "")]
    main = next(iter(units))
    nova_host = files.option(main, "DEFAULT", "host") or report.host
    if not _HOST.fullmatch(nova_host):
        raise InputError(f"[DEFAULT] host in {paths.conf(project)} is not one host name")
    report = replace(
        report,
        host=nova_host,
        on_disk=printable(",".join(sorted({_shown(project, value) for value in loads if value}))),
        auto=project is NOVA and any(value.text == AUTO for value in theirs),
        foreign=min((_foreign(project, value) for value in fixed), key=lambda f: f.cap, default=None),
        cells_v1=release <= BY_NAME[LAST_WITH_CELLS_V1].number
        and conf.is_true(files.option(main, "cells", "enable")),
        problem=_defeated(report, loads, installed),
    )
    if (
        "ironic" in (files.option("nova-compute", "DEFAULT", "compute_driver") or "")
        and "nova-compute" in units
    ):
        used = {name for key, name in _FILTERS.items() if files.option("nova-compute", "ironic", key)}
        report = replace(report, ironic_filters=tuple(sorted(used)))
    return report


def _shown(project: Project, value: Value) -> str:
    """A value that is no cap is never repeated: a wrongly indented line after it may hold a password."""
    return value.text if value.text in (AUTO, "") or project.meaning(value.text) else "invalid"


def _foreign(project: Project, value: Value) -> Foreign:
    return Foreign(printable(value.where), _shown(project, value), project.meaning(value.text) or UNUSABLE)


def _defeated(report: Report, loads: list[Value | None], installed: Installed) -> str:
    """Why a pin that we hold would not be loaded, if so."""
    pin = report.pin
    if pin is None:
        return ""
    if not installed.accepts(pin):
        return (
            ""
            if pin.release >= installed.level.release
            else f"this Ironic cannot pin to {name_of(pin.release)}"
        )
    for value in loads:
        if value is None:
            return "the pin is not on disk"
        if value.text != str(pin.cap):
            return printable(f"{value.where} overrides the pin")
    return ""
