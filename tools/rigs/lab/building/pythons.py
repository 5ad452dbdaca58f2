"""The Pythons that old releases need: the host's if it has them, or else conda-forge's."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Callable, Iterator

from ..system.sandbox import Sandbox
from ..system.shell import LabError, run
from . import conda

PRINT_PREFIX = "import sys; print(getattr(sys, 'base_prefix', sys.prefix))"


def installation(box: Sandbox, version: str, say: Callable[[str], None]) -> Path:
    """Return a directory that has `bin/python<version>`, and that machines can mount at the same path."""
    for prefix in _on_the_host(version):
        if prefix not in (Path("/usr"), Path("/usr/local")):  # Mounting these would hide a machine's files.
            return prefix
    return conda.installation(box, "python", version, say)


def _on_the_host(version: str) -> Iterator[Path]:
    if shutil.which(f"python{version}"):
        with suppress(LabError):  # pyenv's shim is on PATH even for a version that is not selected.
            yield Path(run([f"python{version}", "-c", PRINT_PREFIX]).strip())
    if shutil.which("pyenv"):
        versions = Path(run(["pyenv", "root"]).strip(), "versions")
        yield from (python.parents[1] for python in sorted(versions.glob(f"*/bin/python{version}")))
