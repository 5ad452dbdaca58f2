"""Builds what machines are made of: one root file system, and virtual environments to mount in it."""

from __future__ import annotations

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from rigs.cloud import Settings
from rigs.judges import Judges

from ..system import host
from ..system.sandbox import Sandbox
from . import conda, environments, pythons
from .archive import ARCHIVE, build_archive
from .cache import cached
from .releases import Release

TOOLS = ("placement", "ops", "charmcraft")
PACKAGES = (
    "systemd,systemd-sysv,dbus,procps,python3,python3-apt,python3-pip,"
    "apache2,libapache2-mod-wsgi-py3,haproxy,mariadb-server,rabbitmq-server"
)
# Juju's manual provider needs the packages on the first line, and the stock charms need the rest.
FOR_REAL_JUJU = (
    "openssh-server,sudo,curl,tmux,iproute2,ca-certificates,xz-utils,lsb-release,"
    "dnsmasq-base,memcached,uuid,kmod,gnupg,python3-dnspython,python3-jinja2,python3-netaddr,python3-netifaces,"
    "python3-psutil,python3-six,python3-yaml,python3-keystoneauth1,python3-keystoneclient,python3-neutronclient,"
    "python3-novaclient"
)
MONGODB = "/opt/lab/mongodb"
MONGODB_VERSION = "5.0.3"  # With MongoDB 4.2, Juju bootstraps, and then its watchers fail.
MOD_WSGI = "/opt/lab/mod-wsgi"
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
    mounts: dict[str, Path]  # The host's directories to mount read-only, keyed by their path in a machine.
    wsgi_python: Path | None = None  # The old Python that Nova's WSGI APIs need, if they need one.


def build_image(
    box: Sandbox, releases: Sequence[Release], say: Callable[[str], None], settings: Settings, judges: Judges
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
        root = pool.submit(
            _root, box, f"{PACKAGES},{FOR_REAL_JUJU}" if judges.juju else PACKAGES, say_in_turn
        )
        installed = dict(zip(releases, pool.map(of_release, releases)))
        tools = pool.map(lambda name: environments.of_tool(box, name, say_in_turn), TOOLS)
        mounts = {
            **{str(prefix): prefix for prefix in old.values()},
            **{release.prefix: path for release, path in installed.items()},
            **{f"/opt/lab/{name}": path for name, path in zip(TOOLS, tools)},
            ARCHIVE: build_archive(installed),
        }
        wsgi_python = next((interpreters[r.python] for r in releases if r.python and r.under_apache), None)
        if wsgi_python:
            mounts[MOD_WSGI] = environments.mod_wsgi(box, wsgi_python, say_in_turn)
        if judges.juju:
            mounts[MONGODB] = conda.installation(box, "mongodb", MONGODB_VERSION, say_in_turn)
        return Image(root.result(), mounts, wsgi_python)
    finally:
        pool.shutdown(wait=False)  # After Ctrl-C, closing the sandbox stops the builds.


def _root(box: Sandbox, packages: str, say: Callable[[str], None]) -> Path:
    """Return the machines' root file system.

    It is the host's own distribution, so that environments built with the host's Python run in it.
    """

    def build(root: Path) -> None:
        say("Building the machines' root file system (once)")
        unneeded = [f"path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")]
        box.run_online(
            [
                *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={packages}"),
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

    return cached("root", [host.codename(), packages, UNWANTED_UNITS, APT_SETTINGS], build)
