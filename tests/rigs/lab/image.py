"""Builds what machines are made of: one root file system, and virtual environments to mount in it."""

from __future__ import annotations

import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from . import host
from .archive import ARCHIVE, build_archive
from .cache import cached
from .releases import Release
from .sandbox import Sandbox

CONSTRAINTS = Path(__file__).parent / "constraints"
FILES = Path(__file__).parent / "files"
UV = "uv==0.13.15"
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


def build_image(box: Sandbox, releases: Sequence[Release], say: Callable[[str], None]) -> Image:
    turn = threading.Lock()

    def say_in_turn(line: str) -> None:
        with turn:
            say(line)

    pool = ThreadPoolExecutor(2)
    try:
        root = pool.submit(_root, box, say_in_turn)
        mounts = pool.submit(_mounts, box, releases, say_in_turn)
        return Image(root.result(), mounts.result())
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


def _mounts(box: Sandbox, releases: Sequence[Release], say: Callable[[str], None]) -> dict[str, Path]:
    def environment(name: str, python: str = "/usr/bin/python3") -> Path:
        return _environment(box, name, python, say)

    nova = {release: environment(release.constraints, release.python) for release in releases}
    return {
        **{release.prefix: path for release, path in nova.items()},
        **{f"/opt/lab/{name}": environment(name) for name in ("placement", "ops", "charmcraft")},
        ARCHIVE: build_archive(nova),
    }


def _environment(box: Sandbox, name: str, python: str, say: Callable[[str], None]) -> Path:
    pins = CONSTRAINTS / f"{name}.txt"
    driver = (FILES / "driver.py").read_text() if name.startswith("nova-") else None

    def build(venv: Path) -> None:
        say(f"Installing {name} (once)")
        uv = ["env", *host.uv_environment(), _uv(box), "--no-cache", "--no-config"]
        # charmcraft needs the distribution's python3-apt.
        system = ["--system-site-packages"] if name == "charmcraft" else []
        box.run_online([*uv, "venv", "--relocatable", *system, "--python", python, venv])
        box.run_online([*uv, "pip", "install", "--no-deps", "--python", venv / "bin/python", "-r", pins])
        (packages,) = venv.glob("lib/python*/site-packages")
        if driver:
            (packages / "nova/virt/lab.py").write_text(driver)
            # A caller looks for its reply twice a second, which makes a live migration last 20 s.
            amqp = packages / "oslo_messaging/_drivers/amqpdriver.py"
            amqp.write_text(amqp.read_text().replace("time.sleep(0.5)", "time.sleep(0.01)"))
        # Collecting garbage less often takes a good share off the time that imports need.
        (packages / "lab.pth").write_text("import gc; gc.set_threshold(100000)\n")
        # Machines cannot write bytecode here. A file that does not compile is one that nothing imports.
        compile_all = (
            "import compileall, re, sys; compileall.compile_dir(sys.argv[1], rx=re.compile('/tests/'))"
        )
        box.run_online([python, "-c", compile_all, packages])

    return cached(name, [host.codename(), python, pins.read_text(), driver], build)


def _uv(box: Sandbox) -> Path:
    def build(directory: Path) -> None:
        box.run_online([sys.executable, "-m", "pip", "install", "--target", directory, UV])

    return cached("uv", [UV], build) / "bin/uv"
