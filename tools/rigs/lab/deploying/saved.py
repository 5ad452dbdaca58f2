"""Caches a settled cloud's disks. Under real Juju a cloud takes minutes to settle, so each story boots a copy."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Callable

from rigs.cloud import Layout
from rigs.judges import PROGRAMS, Judges

from ..building.cache import cached
from ..building.image import Image
from ..system.host import cache_directory

_RIGS = Path(__file__).parents[2]
# These files decide what is on the disks, so their text is part of the cache key.
_SOURCES = (
    "lab/deploying/*.py",
    "lab/files/driver.py",
    "lab/files/snap",
    "lab/juju/controller.py",
    "lab/system/machine.py",
    "lab/databases.py",
    "lab/hosts.py",
    "lab/site.py",
    "lab/settings.py",
)
_MOST_KEPT = 8  # A saved cloud has a copy of Juju's agent for every machine, and takes 1 to 2 GB.


def settled_cloud(layout: Layout, image: Image, judges: Judges, settle: Callable[[Path], None]) -> Path:
    """Return the directory of the saved disks. If there is none, `settle` deploys the cloud and saves it there."""
    given = [*(judges.juju / name for name in PROGRAMS), *judges.charms.values()]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime) for file in given]
    patterns = _SOURCES if judges.charms else (*_SOURCES, "principals/*.py")
    sources = [file.read_text() for pattern in patterns for file in sorted(_RIGS.glob(pattern))]
    directory = cached("cloud", [layout, image, stamps, sources], settle)
    directory.touch()
    for unused in sorted(cache_directory().glob("cloud-*"), key=lambda each: each.stat().st_mtime)[
        :-_MOST_KEPT
    ]:
        shutil.rmtree(unused)
    return directory
