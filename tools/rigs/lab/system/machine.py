"""One machine: systemd in a container, on its own writable layer over the image."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from ..building.image import Image
from ..building.releases import UBUNTU_VERSIONS
from .network import DOMAIN, GATEWAY, Cable
from .sandbox import Sandbox, cgroups
from .shell import LabError, run, wait_for

ENVIRONMENT = [
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME=/root",
    "LANG=C.UTF-8",
]
NSPAWN = [
    *("systemd-nspawn", "--boot", "--quiet", "--register=no", "--keep-unit", "--link-journal=no"),
    *("--console=passive", "--resolv-conf=off", "--timezone=off"),
    "--system-call-filter=@memlock",  # mongod locks its secrets in memory.
]
JOIN_CGROUPS = (
    'while [ "$1" != -- ]; do mkdir -p "$1"; echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"'
)


class Machine:
    def __init__(
        self,
        box: Sandbox,
        image: Image,
        name: str,
        series: str,
        address: str = GATEWAY,
        disk: Path | None = None,
    ):
        """Make the machine, switched off, with a new disk or a copy of a saved disk.

        A machine with no address of its own shares the sandbox's network namespace, which has the bridge.
        """
        self.name, self.address = name, address
        self._cable = None if address == GATEWAY else Cable(box, address)
        self._box, self._image = box, image
        self._home = f"/run/lab/{name}"
        self._cgroups = [top / name for top in cgroups()]
        self._nspawn: subprocess.Popen | None = None
        self._init = 0
        self.root = box.path(f"{self._home}/root")

        for part in ("root", "upper", "work"):
            box.path(f"{self._home}/{part}").mkdir(parents=True)
        if disk:
            run(["cp", "--archive", "--no-target-directory", disk, box.path(f"{self._home}/upper")])
        layers = f"lowerdir={image.root},upperdir={self._home}/upper,workdir={self._home}/work"
        run(box.command(["mount", "-t", "overlay", "-o", layers, name, f"{self._home}/root"]))
        if not disk:
            self._label(series)

    def _label(self, series: str) -> None:
        name = self.name
        self.path("/root").chmod(0o755)  # An old Python may be mounted under /root.
        self.write("/etc/hostname", f"{name}\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{self.address} {name}.{DOMAIN} {name}\n")
        self.write("/etc/protocols", "tcp 6\nudp 17\n")  # Old eventlet looks these up as it is imported.
        self.write("/etc/machine-id", f"{uuid.uuid4().hex}\n")
        version = UBUNTU_VERSIONS[series]
        self.write(
            "/usr/lib/os-release",
            f'NAME="Ubuntu"\nPRETTY_NAME="Ubuntu {version} LTS (a label only)"\nID=ubuntu\nID_LIKE=debian\n'
            f'VERSION_ID="{version}"\nVERSION_CODENAME={series}\nUBUNTU_CODENAME={series}\n',
        )
        self.write(
            "/etc/lsb-release", f"DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE={version}\nDISTRIB_CODENAME={series}\n"
        )

    @property
    def on(self) -> bool:
        return bool(self._init)

    @property
    def has_halted(self) -> bool:
        return self.on and self._nspawn.poll() is not None

    def power_on(self) -> None:
        if self.on:
            return
        binds = [f"--bind-ro={source}:{target}" for target, source in self._image.mounts.items()]
        nspawn = [*NSPAWN, f"--machine={self.name}", f"--directory={self._home}/root", *binds]
        if self._cable:
            self._cable.plug_in()
            nspawn.append(f"--network-namespace-path={self._cable.namespace}")
        console = self._box.path(f"{self._home}/console")
        with console.open("w") as output:
            self._nspawn = subprocess.Popen(
                ["sh", "-ec", JOIN_CGROUPS, "sh", *self._cgroups, "--", *self._box.command(nspawn)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def init() -> int | None:
            if self._nspawn.poll() is not None:
                raise LabError(f"{self.name} did not boot: {console.read_text()}")
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in (self._cgroups[0] / "payload/init.scope/cgroup.procs").read_text().split():
                    first = re.search(r"^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
                    if first and Path(f"/proc/{pid}/root/run/systemd/private").exists():
                        return int(pid)
            return None

        self._init = wait_for(f"{self.name} to boot", init, every=0.02)
        self.run(["systemctl", "start", "multi-user.target"])

    def power_off(self) -> None:
        """Cut the machine's power. Its disk is kept, and its network connections are not closed cleanly."""
        if not self.on:
            return
        if self._cable:
            self._cable.pull()
        with suppress(ProcessLookupError):
            os.kill(self._init, signal.SIGKILL)
        self._init = 0
        self._nspawn.wait()
        run(["find", *self._cgroups, "-depth", "-type", "d", "-delete"])

    def save_disk(self, directory: Path) -> None:
        """Switch the machine off, and copy all that differs from the image to a new directory."""
        self.power_off()
        run(["cp", "--archive", self._box.path(f"{self._home}/upper"), directory])

    def command(self, argv: Sequence[object]) -> list[str]:
        if not self.on:
            raise LabError(f"{self.name} is switched off")
        return ["nsenter", f"--target={self._init}", "--all", "env", "-i", *ENVIRONMENT, *map(str, argv)]

    def run(self, argv: Sequence[object]) -> str:
        return run(self.command(argv))

    def launch(self, name: str, argv: Sequence[object], user: str = "root") -> None:
        """Start a command as the service `lab-<name>`."""
        self.run(
            ["systemd-run", f"--unit=lab-{name}", f"--uid={user}", "--property=WorkingDirectory=-~", *argv]
        )

    def journal(self) -> str:
        return self.run(["journalctl", "--no-pager", "--lines=40"])

    def path(self, path: str) -> Path:
        """Return the host's path to a file in the machine. /proc, /run and /tmp exist only while the machine is on."""
        if self.on and path.startswith(("/proc/", "/run/", "/tmp/")):
            return Path(f"/proc/{self._init}/root{path}")
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str | None:
        try:
            return self.path(path).read_text()
        except FileNotFoundError:
            return None

    def write(self, path: str, text: str) -> None:
        """Replace the file atomically, keeping its mode and owner."""
        file = self.path(path)
        draft = file.with_name(f".{file.name}.draft")
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        with suppress(FileNotFoundError):
            old = file.stat()
            draft.chmod(old.st_mode)
            os.chown(draft, old.st_uid, old.st_gid)
        draft.replace(file)

    def write_program(self, path: str, text: str) -> None:
        self.write(path, text)
        self.path(path).chmod(0o755)

    def pretend_installed(self, packages: Sequence[str]) -> None:
        """Record these packages as installed in dpkg's status, so that apt does nothing when asked to install them."""
        entries = "".join(
            f"Package: {name}\nStatus: install ok installed\nMaintainer: nova-rpc-pin lab\n"
            "Architecture: all\nVersion: 99:1\nDescription: installed in name only\n\n"
            for name in packages
        )
        self.write("/var/lib/dpkg/status", self.read("/var/lib/dpkg/status") + entries)
