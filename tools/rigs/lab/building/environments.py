"""Virtual environments from PyPI, with every version taken from `constraints`."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Callable, Sequence

from ..system import host
from ..system.sandbox import Sandbox
from ..system.shell import run
from .cache import cached
from .releases import Release

CONSTRAINTS = Path(__file__).parents[1] / "constraints"
FILES = Path(__file__).parents[1] / "files"
# The driver is written to each machine, so that a change to it rebuilds no environment.
DRIVER = "/srv/driver.py"
SYSTEM_PYTHON = Path("/usr/bin/python3")  # This path is the same on the host and in the machines.
UV = "uv==0.13.15"
VIRTUALENV = "virtualenv==20.21.1"  # This is the last version that supports Python 2.7. uv does not.
# Collecting garbage less often makes every import noticeably faster.
LESS_GARBAGE_COLLECTION = "import gc; gc.set_threshold(100000)\n"
COMPILE_ALL = "import compileall, re, sys; compileall.compile_dir(sys.argv[1], rx=re.compile('/tests/'))"


def of_release(box: Sandbox, release: Release, python: Path, say: Callable[[str], None]) -> Path:
    """Return an environment with the unmodified release. It adds only a link to the lab's hypervisor driver."""
    pins = [*_pins(f"{release.project}-{release.major}"), f"{release.project}=={release.version}"]

    def build(venv: Path) -> None:
        say(f"Installing {release.project.capitalize()} {release.version} (once)")
        packages = _install(box, python, venv, pins)
        if release.project == "nova":
            (packages / "nova/virt/lab.py").symlink_to(DRIVER)
        _compile(box, python, packages)

    return cached(f"{release.project}-{release.name}", [host.codename(), python, pins, DRIVER], build)


def quickened(box: Sandbox, release: Release, python: Path, original: Path) -> Path:
    """Return a faster copy of a release's environment, for `Settings.QUICK`. Unchanged files are hard links."""

    def build(venv: Path) -> None:
        run(["cp", "--archive", "--link", "--no-target-directory", original, venv])
        (packages,) = venv.glob("lib/python*/site-packages")
        (packages / "lab.pth").write_text(LESS_GARBAGE_COLLECTION)
        # A caller looks for its reply twice a second, which makes a live migration last 20 s.
        drivers = packages / "oslo_messaging/_drivers"
        source = (drivers / "amqpdriver.py").read_text()
        for shared in list(drivers.rglob("amqpdriver.*")):
            shared.unlink()
        (drivers / "amqpdriver.py").write_text(source.replace("time.sleep(0.5)", "time.sleep(0.01)"))
        _compile(box, python, drivers)

    return cached(f"{release.project}-{release.name}-quick", [original, LESS_GARBAGE_COLLECTION], build)


def of_tool(box: Sandbox, name: str, say: Callable[[str], None]) -> Path:
    def build(venv: Path) -> None:
        say(f"Installing {name} (once)")
        # charmcraft needs the distribution's python3-apt.
        options = ["--system-site-packages"] if name == "charmcraft" else []
        packages = _install(box, SYSTEM_PYTHON, venv, _pins(name), options)
        (packages / "lab.pth").write_text(LESS_GARBAGE_COLLECTION)
        _compile(box, SYSTEM_PYTHON, packages)

    return cached(name, [host.codename(), _pins(name)], build)


def mod_wsgi(box: Sandbox, python: Path, say: Callable[[str], None]) -> Path:
    """Return a directory with `mod_wsgi.so` built for an old Python. Debian's mod_wsgi embeds Debian's Python."""

    def build(directory: Path) -> None:
        host.install_packages(host.FOR_MOD_WSGI, say)
        say(f"Compiling mod_wsgi for {python.name} (once)")
        packages = _install(box, python, directory / "venv", _pins("mod-wsgi"))
        (module,) = packages.glob("mod_wsgi/server/mod_wsgi*.so")
        module.rename(directory / "mod_wsgi.so")
        shutil.rmtree(directory / "venv")

    return cached(f"mod-wsgi-{python.name}", [host.codename(), python, _pins("mod-wsgi")], build)


def _pins(name: str) -> list[str]:
    return (CONSTRAINTS / f"{name}.txt").read_text().split()


def _install(box: Sandbox, python: Path, venv: Path, pins: list[str], options: Sequence[str] = ()) -> Path:
    """Create a virtual environment with exactly these packages, and return its site-packages."""
    if python.name == "python2.7":
        virtualenv = ["env", f"PYTHONPATH={_from_pypi(box, VIRTUALENV)}", sys.executable, "-m", "virtualenv"]
        box.run_online([*virtualenv, "--no-periodic-update", "--python", python, venv])
        # virtualenv copies the interpreter, and conda-forge's Python looks for its library relative to itself.
        for library in python.parents[1].glob("lib/libpython2.7.so*"):
            (venv / "lib" / library.name).symlink_to(library)
        box.run_online([venv / "bin/python", "-m", "pip", "install", "--no-deps", "--no-compile", *pins])
    else:
        uv = ["env", *host.uv_environment(), _from_pypi(box, UV) / "bin/uv", "--no-cache", "--no-config"]
        box.run_online([*uv, "venv", "--relocatable", *options, "--python", python, venv])
        box.run_online([*uv, "pip", "install", "--no-deps", "--python", venv / "bin/python", *pins])
    (packages,) = venv.glob("lib/python*/site-packages")
    return packages


def _compile(box: Sandbox, python: Path, packages: Path) -> None:
    # The environment is read-only in the machines, so they cannot write bytecode. Nothing imports the files that fail
    # to compile.
    box.run_online([python, "-c", COMPILE_ALL, packages])


def _from_pypi(box: Sandbox, requirement: str) -> Path:
    def build(directory: Path) -> None:
        box.run_online([sys.executable, "-m", "pip", "install", "--target", directory, requirement])

    return cached(requirement.partition("=")[0], [requirement], build)
