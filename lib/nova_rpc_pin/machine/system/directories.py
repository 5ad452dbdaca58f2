"""Track shared directories, such as nova.conf.d, so that removal deletes only those that the charm created."""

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
    """Record the file's directory as created by the charm, if it does not exist. Call this before writing the file."""
    directory = posixpath.dirname(path)
    if host.modified(directory) is None:
        store.save(host, paths.DIRECTORIES, Made(tuple(sorted({*_made(host), directory}))))


def remove_those_we_made(host: Host) -> None:
    """Remove the directories that the charm created, unless they still contain something."""
    for directory in _made(host):
        host.remove(directory)
