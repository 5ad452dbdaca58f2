"""Install and configure nova-compute on this machine. Nothing here knows about the pin."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

SOURCES = "/etc/apt/sources.list.d/cloud-archive.list"
INSTALLED = "/var/lib/nova-example/release"
APT_GET = ("apt-get", "--assume-yes", "--option=Dpkg::Options::=--force-confold")


class Workload:
    def release(self) -> str:
        """Return the last release that `install` finished installing, or an empty string."""
        return self.read(INSTALLED)

    def configure(self, text: str) -> None:
        if self.read("/etc/nova/nova.conf") != text:
            self.write("/etc/nova/nova.conf", text)

    def install(self, archive: str, release: str) -> None:
        """Install or upgrade nova-compute from this archive. The package itself restarts the service."""
        series = re.findall(r"VERSION_CODENAME=(\w+)", self.read("/etc/os-release"))[0]
        self.write(SOURCES, f"deb {archive} {series}-updates/{release} main\n")
        for words in (["update"], ["install", "nova-compute"], ["dist-upgrade"]):
            self.run([*APT_GET, *words])
        self.write(INSTALLED, release)

    def read(self, path: str) -> str:
        return Path(path).read_text() if os.path.exists(path) else ""

    def write(self, path: str, text: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(f"{path}.new").write_text(text)
        os.replace(f"{path}.new", path)

    def run(self, argv: list[str]) -> None:
        subprocess.run(
            argv, check=True, timeout=1800, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        )
