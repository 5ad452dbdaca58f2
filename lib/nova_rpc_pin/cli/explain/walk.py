"""This module finds the files under the paths that were given, and reads each of them once."""

from __future__ import annotations

import os
import stat
import sys
from typing import Iterator, Sequence

from .. import output
from .coverage import Coverage, Unread, is_source_code
from .hostnames import Hosts
from .streams import BLOCK

STANDARD_INPUT = "-"


class Walk:
    """Reads each path that was given, whatever its type, and the regular files below each directory.

    Links below a directory are not followed. A link's target is either read anyway, or is outside the input: in an
    unpacked sosreport it would be a file of this machine, and not of the one that the report describes.
    """

    def __init__(self, paths: Sequence[str], covered: Coverage, hosts: Hosts) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._roots = tuple(os.path.join(os.path.realpath(p), "") for p in paths if p != STANDARD_INPUT)
        self._coverage = covered
        self._hosts = hosts
        self._seen: set[tuple[int, int]] = set()

    def files(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield the name and the content of each file."""
        for path in self._paths:
            if path == STANDARD_INPUT:
                yield path, self._blocks(path)
            elif os.path.isdir(path):
                yield from ((name, self._blocks(name)) for name in self._under(path.rstrip("/") or "/"))
            elif self._is_new(path):
                yield path, self._blocks(path)

    def _is_new(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except OSError as error:
            self._coverage.skip(path, error)
            return False
        identity = (status.st_dev, status.st_ino)
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _under(self, top: str) -> Iterator[str]:
        pending = [top] if self._is_new(top) else []
        while pending:
            directory = pending.pop()
            try:
                names = sorted(os.listdir(directory))
            except OSError as error:
                self._coverage.skip(directory, error)
                continue
            if not names and directory == top:
                self._coverage.skip(top, Unread.NO_FILES)
            paths = [path for name in names if self._is_wanted(path := os.path.join(directory, name))]
            yield from (path for path in paths if not os.path.isdir(path))
            pending += reversed([path for path in paths if os.path.isdir(path)])

    def _is_wanted(self, path: str) -> bool:
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                self._note_link(path)
                return False
        except OSError as error:
            self._coverage.skip(path, error)
            return False
        if stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and not is_source_code(path)):
            return self._is_new(path)
        self._coverage.skip(path, Unread.NOT_A_LOG if stat.S_ISREG(mode) else Unread.SPECIAL)
        return False

    def _note_link(self, path: str) -> None:
        self._hosts.note_link(path, os.path.join(os.path.dirname(path), os.readlink(path)))
        if not (os.path.exists(path) and os.path.join(os.path.realpath(path), "").startswith(self._roots)):
            self._coverage.skip(path, Unread.LINK)

    def _blocks(self, path: str) -> Iterator[bytes]:
        try:
            if path == STANDARD_INPUT:
                yield from self._standard_input()
                return
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(BLOCK), b"")
        except OSError as error:
            self._coverage.skip(path, error)

    def _standard_input(self) -> Iterator[bytes]:
        if sys.stdin is None:
            self._coverage.skip(STANDARD_INPUT, Unread.CLOSED)
        elif sys.stdin.isatty():
            output.complain("paste the error, then press Enter and Ctrl-D")
            yield sys.stdin.buffer.read()  # To read it in blocks would take several Ctrl-Ds.
        else:
            yield from iter(lambda: sys.stdin.buffer.read(BLOCK), b"")
