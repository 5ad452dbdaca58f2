"""Programs that Debian does not have, from conda-forge."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Callable

from ..system.host import LabUnavailable
from ..system.sandbox import Sandbox
from .cache import cached


def installation(box: Sandbox, package: str, version: str, say: Callable[[str], None]) -> Path:
    """Install a conda-forge package once, and return the directory that has its programs in `bin`."""

    def build(prefix: Path) -> None:
        if not shutil.which("micromamba"):
            raise LabUnavailable(f"The lab takes {package} {version} from conda-forge: install micromamba")
        say(f"Installing {package} {version} from conda-forge (once)")
        prefix.rmdir()  # micromamba makes it itself.
        channel = ["--override-channels", "--channel", "conda-forge"]
        box.run_online(
            ["micromamba", "create", "--yes", "--prefix", prefix, *channel, f"{package}={version}"]
        )

    return cached(f"{package}-{version}", [], build)
