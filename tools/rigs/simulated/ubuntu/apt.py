"""A machine's packages. All the packages of one project are always of the same release."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Iterable, Mapping

from nova_rpc_pin.machine.pinning.enforce import OutOfOrder
from nova_rpc_pin.machine.system.host import Result

from ..releases import Release

if TYPE_CHECKING:
    from .machine import Machine

_CODE = "/usr/lib/python3/dist-packages"
_MANAGER = """\
class _ComputeV5Proxy(object):
    target = messaging.Target(version='5.13')


class ComputeManager(manager.Manager):
    target = messaging.Target(version='{}.{}')
"""


class Apt:
    def __init__(self, machine: Machine, archive: Mapping[str, Release]) -> None:
        self.installed: dict[str, Release] = {}  # The installed release of each project.
        # True if an upgrade brings a new nova.conf, which --force-confnew installs.
        self.replaces_conf = False
        self.other_versions: dict[str, str] = {}  # The versions of packages other than Nova's and Ironic's.
        self._daemons: list[str] = []
        self._machine, self._archive = machine, archive

    def upgrade(self, release: str, *, restart: bool = True) -> None:
        """Upgrade as an operator's `apt dist-upgrade` would.

        With `restart` false no service restarts, as under a policy-rc.d. If an apt hook refuses, its error is raised.
        """
        self._apt(self._archive[release], list(self.installed), restart=restart)

    def dpkg_install(self, release: str, *, restart: bool = True) -> None:
        """Upgrade as `dpkg -i` would, which runs none of apt's hooks."""
        self._dpkg(self._archive[release], list(self.installed), restart)

    def apt_get(self, arguments: list[str]) -> Result:
        verb, *packages = (word for word in arguments if not word.startswith("-"))
        sources = "".join(self._machine.disk.texts("/etc/apt/sources.list.d", ".list"))
        pocket = re.search(r"-updates/(\w+)", sources)
        if not pocket or pocket[1] not in self._archive:
            return Result(
                100, f"E: The repository '{sources[4:].strip()} Release' does not have a Release file.\n"
            )
        if "apt-get" in self._machine.failing:
            return Result(100, "E: You don't have enough free space in /var/cache/apt/archives/.\n")
        if verb != "update":
            wanted = {
                "install": [name.partition("-")[0] for name in packages],
                "dist-upgrade": self.installed,
            }
            try:
                self._apt(self._archive[pocket[1]], sorted({*wanted[verb]}), packages)
            except OutOfOrder:
                return Result(100, "")
        return Result(0, "")

    def look_ahead(self, question: str, pocket: str, *_: str) -> dict[str, Any]:
        """Return what `fetch_packages.py` would answer. Ubuntu's own archive offers only the installed release."""
        name = pocket.rpartition("/")[2].partition(" ")[0]
        if pocket and name not in self._archive:
            return {"fault": f"E: The repository '{pocket} Release' does not have a Release file."}
        versions = {
            f"python3-{project}": self._archive.get(name, installed).package_version(project)
            for project, installed in self.installed.items()
        }
        if question == "offered":
            return {
                "versions": {package: [version] for package, version in versions.items()},
                "unreached": "",
            }
        if question == "resolve":
            return {"versions": versions, "removed": []}
        if "download" in self._machine.failing:
            return {"fault": "E: You don't have enough free space in /var/cache/apt/archives/."}
        self._machine.effect("download", name)
        return {}

    def dpkg_query(self, arguments: list[str]) -> Result:
        if arguments[-1] in self.other_versions:
            return Result(0, self.other_versions[arguments[-1]])
        project = "ironic" if "ironic" in arguments[-1] else "nova"
        if project not in self.installed:
            return Result(1, "")
        (form,) = (word.partition("=")[2] for word in arguments if word.startswith("--showformat="))
        version = self.installed[project].package_version(project)
        return Result(0, form.replace("${Version}", version).replace("${db:Status-Status}", "installed"))

    def _apt(
        self, release: Release, projects: list[str], new: Iterable[str] = (), restart: bool = True
    ) -> None:
        machine = self._machine
        new = [name for name in new if name not in self._daemons and not name.endswith("-common")]
        behind = [p for p in projects if p not in self.installed or self.installed[p] < release]
        if not (behind or new):
            return
        settings = "".join(machine.disk.texts("/etc/apt/apt.conf.d"))
        for command in re.findall(r'^DPkg::Pre-Install-Pkgs \{ "(.*)"; \};', settings, re.MULTILINE):
            detailed = f'\nDPkg::Tools::Options::{command.split()[0]}::Version "2";' in settings
            machine.jobs.call(machine, command, self._plan(release, behind, detailed))
        for name in new:
            self._daemons.append(name)
            machine.systemd.add(name)
        self._dpkg(release, projects, restart)
        for command in re.findall(r'^DPkg::Post-Invoke \{ "(.*)"; \};', settings, re.MULTILINE):
            machine.jobs.call(machine, command)

    def _plan(self, release: Release, projects: list[str], detailed: bool) -> str:
        """Return what apt writes to a hook's stdin: bare paths, unless the hook has asked for version 2."""
        unpack, configure = [], []
        for project in projects:
            old = self.installed[project].package_version(project) if project in self.installed else "-"
            for package in (f"{project}-common", f"python3-{project}"):
                change = f"{package} {old} < {release.package_version(project)} " if detailed else ""
                unpack.append(f"{change}/var/cache/apt/archives/{package}.deb")
                configure.append(f"{change}**CONFIGURE**")
        lines = ["VERSION 2", "APT::Architecture=amd64", "", *unpack, *configure] if detailed else unpack
        return "".join(f"{line}\n" for line in lines)

    def _dpkg(self, release: Release, projects: list[str], restart: bool) -> None:
        machine, systemd = self._machine, self._machine.systemd
        with machine.world.because("apt"):
            for project in projects:
                self._unpack(project, release)
            systemd.daemon_reload()
            for name in self._daemons if restart else ():
                service = systemd.services[name]
                if (
                    name.partition("-")[0] in projects
                    and (service.enabled or service.main)
                    and not service.refuses("restart")
                ):
                    systemd.restart(service)

    def _unpack(self, project: str, release: Release) -> None:
        disk = self._machine.disk
        if project == "nova":
            disk.write(f"{_CODE}/nova/compute/manager.py", _MANAGER.format(*release.rpc))
            disk.write(f"{_CODE}/nova/objects/service.py", f"SERVICE_VERSION = {release.service_version}\n")
            disk.write("/usr/bin/nova-manage", "#!/usr/bin/python3\n")
        else:
            pins = "".join(f"    '{pin}': {{}},\n" for pin in release.ironic_pins())
            disk.write(f"{_CODE}/ironic/common/release_mappings.py", f"RELEASE_MAPPING = {{\n{pins}}}\n")
        conf = f"/etc/{project}/{project}.conf"
        if conf not in disk.files or (self.replaces_conf and project in self.installed):
            disk.write(conf, f"[DEFAULT]\nlog_dir = /var/log/{project}\n")
        if "nova-compute" in self._daemons and "/etc/nova/nova-compute.conf" not in disk.files:
            disk.write("/etc/nova/nova-compute.conf", "[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver\n")
        disk.write(f"/var/lib/dpkg/info/python3-{project}.list", f"{_CODE}/{project}\n")
        self.installed[project] = release
        self._machine.effect("unpack", project)
