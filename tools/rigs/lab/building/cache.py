"""A cache of directories, each built once for a given recipe. Callers must hold the lab's lock."""

from __future__ import annotations

import collections
import hashlib
import inspect
import shutil
import threading
from pathlib import Path
from typing import Callable, Iterable

from ..system.host import cache_directory

_drafts: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)


def cached(name: str, recipe: Iterable[object], build: Callable[[Path], None]) -> Path:
    """Return the cached directory for this recipe, and have `build` fill it first if it is missing.

    The source text of `build`, comments included, is part of the cache key.
    """
    key = hashlib.sha256(repr([inspect.getsource(build), *recipe]).encode()).hexdigest()[:12]
    final = cache_directory() / f"{name}-{key}"
    with _drafts[name]:
        if not final.exists():
            draft = cache_directory() / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            build(draft)
            draft.rename(final)
    return final
