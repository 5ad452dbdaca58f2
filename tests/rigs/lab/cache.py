"""Directories that are built once for each recipe. Callers hold the lab's lock."""

from __future__ import annotations

import hashlib
import inspect
import shutil
from pathlib import Path
from typing import Callable, Iterable

from .host import cache_directory


def cached(name: str, recipe: Iterable[object], build: Callable[[Path], None]) -> Path:
    """The directory that `build` fills. Its own source is part of the recipe."""
    key = hashlib.sha256(repr([inspect.getsource(build), *recipe]).encode()).hexdigest()[:12]
    final = cache_directory() / f"{name}-{key}"
    if not final.exists():
        draft = cache_directory() / f"{name}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        build(draft)
        draft.rename(final)
    return final
