"""Builds what machines are made of: one root file system, and virtual environments to mount in it."""

from __future__ import annotations

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from rigs.cloud import Settings

from ..system import host
from ..system.sandbox import Sandbox
from . import environments, pythons
from .archive import ARCHIVE, build_archive
from .cache import cached
from .releases import Release

TOOLS = ("placement", "ops", "charmcraft")
PACKAGES = (
    "systemd,systemd-sysv,dbus,procps,python3,python3-apt,python3-pip,"
    "apache2,libapache2-mod-wsgi-py3,haproxy,mariadb-server,rabbitmq-server"
)
UNWANTED_UNITS = ["console-getty.service", "systemd-logind.service", "timers.target"]
APT_SETTINGS = """\
// The lab's archive is not signed.
Acquire::AllowInsecureRepositories "true";
APT::Get::AllowUnauthenticated "true";
// Steps follow each other too fast for these caches to notice.
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Dpkg::Use-Pty "false";
Dpkg::Inhibit-Shutdown "false";
"""


@dataclass(frozen=True)
class Image:
    root: Path
    mounts: dict[str, Path]  # Read-only, by their place in a machine.


def build_image(
    box: Sandbox, releases: Sequence[Release], say: Callable[[str], None], settings: Settings
) -> Image:
    turn = threading.Lock()

    def say_in_turn(line: str) -> None:
        with turn:
            say(line)

    old = {r.python: pythons.installation(box, r.python, say) for r in releases if r.python}
    interpreters = {version: prefix / f"bin/python{version}" for version, prefix in old.items()}

    def of_release(release: Release) -> Path:
        python = interpreters.get(release.python, environments.SYSTEM_PYTHON)
        original = environments.of_release(box, release, python, say_in_turn)
        if settings is Settings.STOCK:
            return original
        return environments.quickened(box, release, python, original)

    pool = ThreadPoolExecutor(2)
    try:
        root = pool.submit(_root, box, say_in_turn)
        installed = dict(zip(releases, pool.map(of_release, releases)))
        tools = pool.map(lambda name: environments.of_tool(box, name, say_in_turn), TOOLS)
        mounts = {
            **{str(prefix): prefix for prefix in old.values()},
            **{release.prefix: path for release, path in installed.items()},
            **{f"/opt/lab/{name}": path for name, path in zip(TOOLS, tools)},
            ARCHIVE: build_archive(installed),
        }
        return Image(root.result(), mounts)
    finally:
        pool.shutdown(wait=False)  # After Ctrl-C, it is the sandbox's end that stops the builds.


def _root(box: Sandbox, say: Callable[[str], None]) -> Path:
    """The host's own distribution, so that environments built with the host's Python run in it."""

    def build(root: Path) -> None:
        say("Building the machines' root file system (once)")
        unneeded = [f"path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")]
        box.run_online(
            [
                *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={PACKAGES}"),
                *(f"--dpkgopt={option}" for option in ("force-unsafe-io", *unneeded)),
                *(f"--aptopt={option}" for option in host.apt_options()),
                *(host.codename(), root, *host.apt_sources()),
            ]
        )
        root.chmod(0o755)
        for wants in ("multi-user", "sockets"):
            shutil.rmtree(root / f"etc/systemd/system/{wants}.target.wants")
        for unit in UNWANTED_UNITS:
            (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
        (root / "etc/resolv.conf").unlink(missing_ok=True)
        (root / "etc/apt/sources.list").write_text("")
        (root / "etc/apt/apt.conf.d/99mmdebstrap").write_text(APT_SETTINGS)
        (root / "etc/apache2/ports.conf").write_text("ServerName localhost\n")
        (root / "etc/apache2/sites-enabled/000-default.conf").unlink()

    return cached("root", [host.codename(), PACKAGES, UNWANTED_UNITS, APT_SETTINGS], build)
