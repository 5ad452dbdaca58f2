"""A real Juju controller, bootstrapped by the manual provider on a lab machine that reaches no snap store."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from rigs.judges import Judges
from rigs.principals.metadata import pack_charm

from ..building.environments import FILES
from ..building.image import MONGODB, Image
from ..building.releases import UBUNTU_VERSIONS
from ..system.machine import Machine
from ..system.network import GATEWAY
from ..system.sandbox import Sandbox
from ..system.shell import run, wait_for
from .charmhub import CHARMHUB_URL

NAME, MODEL = "lab", "openstack"
ADDRESS, API_PORT = "10.99.0.2", 17070
SETTINGS = (
    "enable-os-refresh-update=false",
    "enable-os-upgrade=false",
    "disable-telemetry=true",
    f"charmhub-url={CHARMHUB_URL}",
)
# Juju installs these packages on every machine. Debian has neither, and the manual provider uses neither.
NOT_IN_DEBIAN = ("cpu-checker", "ubuntu-fan")
# The first value that ssh gets for an option wins. Every lab has new host keys at the same addresses.
SSH_OPTIONS = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
MONGOD_SERVICE = f"""\
[Service]
# Juju 2.9 puts a path in quotes, which this mongod would take for a part of its name.
ExecStartPre=/bin/sed --in-place "s/'//g" /var/snap/juju-db/common/juju-db.config
ExecStart={MONGODB}/bin/mongod --config /var/snap/juju-db/common/juju-db.config

[Install]
WantedBy=multi-user.target
"""
CONTROLLER_OPTIONS = {"controller-url": "string", "identity-provider-url": "string", "is-juju": "boolean"}


class Controller:
    def __init__(self, box: Sandbox, image: Image, judges: Judges, series: str, home: Path) -> None:
        """Write a `juju` wrapper that runs in the lab's network. `home` is a new directory for the client's files."""
        self._box, self._image, self._series, self._home = box, image, series, home
        self._is_juju_2 = judges.version.startswith("2.")
        self.data, self.program = home / "data", home / "bin/juju"
        self.program.parent.mkdir(parents=True)
        for name in ("ssh", "scp"):
            _write_script(self.program.with_name(name), f'exec /usr/bin/{name} {SSH_OPTIONS} "$@"')
        # The client contacts Canonical's servers on its own, so it only ever runs in the lab's network.
        settings = [
            f"HOME={home}",
            f"JUJU_DATA={self.data}",
            f"PATH={self.program.parent}:{os.environ['PATH']}",
        ]
        command = box.network_command(["env", *settings, judges.juju / "juju"])
        _write_script(self.program, f'exec {shlex.join(command)} "$@"')

    def bootstrap(self) -> None:
        self.machine = machine = Machine(self._box, self._image, "juju-controller", self._series, ADDRESS)
        machine.write_program("/usr/bin/snap", (FILES / "snap").read_text())
        machine.write_program("/snap/bin/juju-db.mongod", f'#!/bin/sh\nexec {MONGODB}/bin/mongod "$@"\n')
        machine.write("/etc/systemd/system/snap.juju-db.daemon.service", MONGOD_SERVICE)
        machine.path("/var/snap/juju-db/common/logs").mkdir(parents=True)
        run([self.program, "clouds", "--client"])  # The client makes its key at its first use.
        self.let_in(machine)
        machine.run(["systemctl", "enable", "snap.juju-db.daemon"])

        # With no agent binary in the simplestreams data, the client uploads the jujud in its own directory.
        streams = self._home / "streams"
        (streams / "tools").mkdir(parents=True)
        words = [word for each in SETTINGS for word in ("--config", each, "--model-default", each)]
        words += ["--no-gui"] if self._is_juju_2 else ["--controller-charm-path", self._empty_charm()]
        run(
            [
                self.program,
                "bootstrap",
                f"manual/ubuntu@{ADDRESS}",
                NAME,
                "--metadata-source",
                streams,
                *words,
            ]
        )
        run([self.program, "add-model", MODEL])

    def let_in(self, machine: Machine) -> None:
        """Switch a new machine on, with what Juju expects of Ubuntu's cloud image."""
        machine.write("/etc/resolv.conf", f"nameserver {GATEWAY}\n")
        machine.write("/etc/sudoers.d/ubuntu", "ubuntu ALL=(ALL) NOPASSWD:ALL\n")
        machine.write("/home/ubuntu/.ssh/authorized_keys", (self.data / "ssh/juju_id_rsa.pub").read_text())
        machine.pretend_installed(NOT_IN_DEBIAN)
        machine.power_on()
        machine.run(["useradd", "--shell=/bin/bash", "ubuntu"])
        machine.run(["useradd", "--system", "syslog"])
        machine.run(["chown", "--recursive", "ubuntu", "/home/ubuntu"])
        machine.run(["systemctl", "enable", "--now", "ssh"])

    def save(self, directory: Path) -> None:
        self.machine.save_disk(directory / self.machine.name)
        run(["cp", "--archive", self.data, directory / "client"])

    def load(self, directory: Path) -> None:
        name = "juju-controller"
        self.machine = Machine(self._box, self._image, name, self._series, ADDRESS, directory / name)
        run(["cp", "--archive", directory / "client", self.data])

    def wait(self) -> None:
        wait_for("Juju's API", lambda: self._box.listens(ADDRESS, API_PORT), 0.5, self.machine.journal)

    def _empty_charm(self) -> Path:
        """Pack an empty controller charm. Juju 3 deploys a charm on its controller, but needs nothing from it here."""
        options = {name: {"type": kind} for name, kind in CONTROLLER_OPTIONS.items()}
        documents = {"metadata": {"name": "juju-controller"}, "config": {"options": options}}
        return pack_charm(self._home / "controller.charm", UBUNTU_VERSIONS[self._series], documents, "")


def _write_script(path: Path, line: str) -> None:
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
