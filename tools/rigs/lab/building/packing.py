"""Packs charms with the real charmcraft, in a lab machine."""

from __future__ import annotations

import hashlib
import itertools
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Callable

from ..system.machine import Machine
from ..system.sandbox import Sandbox
from ..system.shell import run
from .cache import cached
from .image import Image
from .releases import UBUNTU_VERSIONS

CHECKOUT = Path(__file__).parents[4]
EXAMPLE = CHECKOUT / "examples/nova-example"
INPUTS = [
    *("charmcraft.yaml", "metadata.yaml", "actions.yaml", "config.yaml", "requirements.txt"),
    *("dispatch", "src", "lib", "templates", "LICENSE", "release"),
]


_packers = itertools.count()


def pack(box: Sandbox, image: Image, project: Path, series: str, say: Callable[[str], None]) -> Path:
    files = {name: file for top in INPUTS for name, file in _files(project / top, top).items()}
    digests = {
        name: (file.stat().st_mode, hashlib.sha256(file.read_bytes()).digest())
        for name, file in files.items()
    }
    platform = f"ubuntu@{UBUNTU_VERSIONS[series]}:{_architecture()}"

    def build(output: Path) -> None:
        say(f"Packing {'the example' if project == EXAMPLE else 'the charm'} with charmcraft")
        machine = Machine(box, image, f"packer-{next(_packers)}", series)
        for name, file in files.items():
            copy = machine.path(f"/root/project/{name}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        shutil.copytree(_wheels(box, project / "requirements.txt"), machine.path("/root/wheels"))
        machine.power_on()
        try:
            machine.run(
                [
                    *("env", "--chdir=/root/project", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/root/wheels"),
                    *("/opt/lab/charmcraft/bin/charmcraft", "pack", "--destructive-mode", "--verbose"),
                    f"--platform={platform}",
                ]
            )
        finally:
            machine.power_off()
        (charm,) = machine.path("/root/project").glob("*.charm")
        shutil.copy(charm, output / charm.name)

    return next(
        cached("charm", [digests, platform, image.mounts["/opt/lab/charmcraft"]], build).glob("*.charm")
    )


def export(commit: str, project: Path) -> Path:
    """Put the files of an earlier commit in a new directory, ready for `pack`.

    Juju refuses a platform with the architecture "all", so that is replaced by this host's. Nothing else changes.
    """
    archive, recipe = project / "commit.tar", project / "charmcraft.yaml"
    project.mkdir()
    run(["git", "-C", CHECKOUT, "archive", f"--output={archive}", commit])
    run(["tar", "--extract", f"--file={archive}", f"--directory={project}"])
    recipe.write_text(re.sub(r"(ubuntu@[0-9.]+):all", rf"\1:{_architecture()}", recipe.read_text()))
    return project


def with_release(charm: Path, release: str, destination: Path) -> Path:
    """Copy the packed example charm to `destination`, with this release in its `release` file."""
    with zipfile.ZipFile(charm) as source, zipfile.ZipFile(destination, "w") as copy:
        for entry in source.infolist():
            content = f"{release}\n" if entry.filename == "release" else source.read(entry)
            copy.writestr(entry, content, zipfile.ZIP_STORED)
    return destination


def _architecture() -> str:
    return run(["dpkg", "--print-architecture"]).strip()


def _files(path: Path, name: str) -> dict[str, Path]:
    """Return the files at or under `path`, keyed by their path under `name`. Symbolic links are followed."""
    if not path.is_dir():
        return {name: path} if path.exists() else {}
    children = sorted(child for child in path.iterdir() if child.name != "__pycache__")
    return {key: file for child in children for key, file in _files(child, f"{name}/{child.name}").items()}


def _wheels(box: Sandbox, requirements: Path) -> Path:
    """Return a directory of the wheels that charmcraft will ask pip for, since the machines have no internet."""

    def build(wheels: Path) -> None:
        pip = [sys.executable, "-m", "pip"]
        box.run_online(
            [*pip, "wheel", "--no-deps", "--wheel-dir", wheels, "-c", requirements, "charmhelpers"]
        )
        wanted = ["--python-version=3.8", "--only-binary=:all:", "--requirement", requirements]
        box.run_online([*pip, "download", *wanted, "--find-links", wheels, "--dest", wheels])

    return cached("wheels", [requirements.read_text()], build)
