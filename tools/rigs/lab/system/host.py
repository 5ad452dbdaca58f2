"""What the lab needs from the machine that it runs on, and the settings that it takes from there."""

from __future__ import annotations

import ast
import fcntl
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping

from .shell import run

LOCK = "/run/lock/nova-rpc-pin-lab.lock"
PACKAGES = {  # Each package is keyed by a file that shows it is installed.
    "/usr/bin/mmdebstrap": "mmdebstrap",
    "/usr/bin/systemd-nspawn": "systemd-container",
    "/usr/bin/python3": "python3",
    "/bin/ip": "iproute2",
}
FOR_MOD_WSGI = {"/usr/bin/apxs": "apache2-dev", "/usr/bin/gcc": "gcc"}
FOR_REAL_JUJU = {"/usr/bin/ssh": "openssh-client"}


class LabUnavailable(Exception):
    """The lab cannot run here, or cannot build that cloud. The message is one line."""


def check() -> None:
    if os.geteuid() != 0:
        raise LabUnavailable(
            "The lab needs root to boot its machines; without it, run: make demo CLOUD=simulated"
        )
    if not shutil.which("apt-get"):
        raise LabUnavailable(
            "The lab needs a Debian or Ubuntu host; elsewhere, run: make demo CLOUD=simulated"
        )


@contextmanager
def only_lab(say: Callable[[str], None]) -> Iterator[int]:
    """Take the host's lab lock, and yield its file descriptor. The lock is held while any process has that open."""
    with open(LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Another lab is running on this host; waiting for it to end")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def install_packages(packages: Mapping[str, str], say: Callable[[str], None]) -> None:
    missing = [package for path, package in packages.items() if not os.path.exists(path)]
    if missing:
        say(f"Installing on this host, to build and boot the machines: {', '.join(missing)}")
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--assume-yes", "--no-install-recommends"]
        run([*apt, "update"])
        run([*apt, "install", *missing])


def codename() -> str:
    return run(["sh", "-c", '. /etc/os-release && printf %s "$VERSION_CODENAME"'])


def apt_sources() -> list[str]:
    """Return the host's apt sources for its own distribution, as lines of sources.list."""
    query = [
        "apt-get",
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI) $(RELEASE) $(COMPONENT)",
    ]
    targets = dict.fromkeys(run([*query, "Identifier: Packages"]).splitlines())
    suite = codename()
    wanted = {f"{suite} main", f"{suite} universe"}
    return [f"deb {target}" for target in targets if target.partition(" ")[2] in wanted]


def apt_options() -> list[str]:
    """Return the host's apt options for reaching its sources: proxies, certificates, date checks and retries."""
    prefixes = ("Acquire::http", "Acquire::Check-", "Acquire::Retries")
    return [line for line in run(["apt-config", "dump"]).splitlines() if line.startswith(prefixes)]


def uv_environment() -> list[str]:
    """Return pip's index, certificate and proxy settings as the environment variables that uv reads."""
    names = {"index-url": "UV_DEFAULT_INDEX", "cert": "SSL_CERT_FILE", "proxy": "HTTPS_PROXY"}
    lines = run([sys.executable, "-m", "pip", "config", "list"]).splitlines()
    variables = {}
    for line in sorted(lines, key=lambda line: line.startswith(":env:")):
        key, _, value = line.partition("=")
        if name := names.get(key.rpartition(".")[2]):
            variables[name] = ast.literal_eval(value)
    return [f"{name}={value}" for name, value in variables.items()]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "nova-rpc-pin"
