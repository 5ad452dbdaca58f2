"""Directories that we share with others, such as nova.conf.d. Removal takes away only those that we made."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import Tuple

from . import paths, store
from .host import Host


@dataclass(frozen=True)
class Made:
    directories: Tuple[str, ...] = ()


def _made(host: Host) -> tuple[str, ...]:
    return (store.load(host, paths.DIRECTORIES, Made) or Made()).directories


def note_if_missing(host: Host, path: str) -> None:
    """Call it before writing this file."""
    directory = posixpath.dirname(path)
    if host.modified(directory) is None:
        store.save(host, paths.DIRECTORIES, Made(tuple(sorted({*_made(host), directory}))))


def remove_those_we_made(host: Host) -> None:
    """Unless they hold anything."""
    for directory in _made(host):
        host.remove(directory)
