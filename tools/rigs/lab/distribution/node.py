"""Installs Debian's Nova on one machine, and reads that machine's true state."""

from __future__ import annotations

import configparser
import io
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from rigs.cloud import Layout

from .. import site
from ..building.environments import DRIVER, FILES
from ..services import Services
from ..system.machine import Machine
from ..system.sandbox import Sandbox

APT = ["apt-get", "--assume-yes", "--no-install-recommends", "--option=Dpkg::Options::=--force-confold"]
API_PORT = 8774  # Debian's init wrapper gives uWSGI this port, whatever nova.conf says.
STARTS = "/var/log/nova/starts"
POLICY = "/usr/sbin/policy-rc.d"

HEADER = "# Configuration file maintained by Juju. Local changes may be overwritten.\n"
# The init wrapper reads /etc/default/openstack just before it becomes the daemon.
NOTE_START = f"""\
echo $NAME $$ $(dpkg-query --show --showformat='${{source:Upstream-Version}}' python3-nova) \\
    $OS_UPGRADE_LEVELS__COMPUTE >>{STARTS}
"""
ONE_API_WORKER = 'DAEMON_ARGS="$DAEMON_ARGS --processes 1"\n'


@dataclass(frozen=True)
class Start:
    """One run of the init wrapper."""

    service: str
    pid: str
    nova: str  # The version of Nova that was on disk.
    cap: str | None = None  # The cap in the environment, which overrides every configuration file.


class Node:
    def __init__(self, box: Sandbox, machine: Machine, app: str, address: str):
        self.machine, self.services = machine, Services(box, machine, address)
        self._app, self._address = app, address

    def install(self, archive: Path, packages: Sequence[str]) -> None:
        """Boot the machine and install these packages, with their services enabled but not started."""
        machine = self.machine
        self._configure()
        machine.power_on()
        # An upgrade would replace the os-release that labels the machine as Ubuntu, which charmhelpers requires.
        machine.run(["dpkg-divert", "--local", "--no-rename", "--add", "/usr/lib/os-release"])
        machine.run(["install", "-d", "-o", "nova", site.reports("nova")])
        machine.write(POLICY, "#!/bin/sh\nexit 101\n")
        machine.path(POLICY).chmod(0o755)
        self.use_archive(archive)
        machine.run(["env", "DEBIAN_FRONTEND=noninteractive", *APT, "install", *packages])
        machine.path(POLICY).unlink()

    def use_archive(self, archive: Path) -> None:
        """Make this archive apt's only source."""
        shutil.copytree(archive, self.machine.path(f"/srv/{archive.name}"))
        self.machine.write("/etc/apt/sources.list", f"deb file:/srv/{archive.name} ./\n")
        self.machine.run([*APT, "update"])

    def starts(self) -> list[Start]:
        return [Start(*line.split()) for line in self.machine.read(STARTS).splitlines()]

    def unit_property(self, service: str, name: str) -> str:
        return self.machine.run(["systemctl", "show", "--value", f"--property={name}", service]).strip()

    def _configure(self) -> None:
        files = {
            "/etc/nova/nova.conf": self._nova_conf(),
            "/etc/nova/nova-compute.conf": "[DEFAULT]\ncompute_driver = lab.Driver\n",
            DRIVER: (FILES / "driver.py").read_text(),
            "/etc/default/openstack": NOTE_START,
            "/etc/default/nova-api": ONE_API_WORKER,
            "/etc/default/nova-api-metadata": ONE_API_WORKER,
        }
        for path, text in files.items():
            self.machine.write(path, text)
        self.machine.path("/usr/lib/python3/dist-packages/nova/virt/lab.py").symlink_to(DRIVER)

    def _nova_conf(self) -> str:
        """Return a nova.conf with each section only once, since nova-common's scripts fail on a repeated section."""
        conf = configparser.ConfigParser(strict=False, interpolation=None, default_section="")
        conf.read_string(site.nova_conf(self._app, self._address, Layout()))
        conf.read_dict(
            {
                "DEFAULT": {"host": self.machine.name, "osapi_compute_listen_port": API_PORT},
                "upgrade_levels": {"compute": "auto"},
                # Without this option, Epoxy would not start beside a compute as old as Zed.
                "workarounds": {"disable_compute_service_check_for_ffu": "true"},
            }
        )
        text = io.StringIO()
        conf.write(text)
        return HEADER + text.getvalue()
