"""This module unpacks a file, and whatever is packed inside it, into runs of text.

The content decides how a file is read, never its name. Text and packed data may follow each other in one stream.
"""

from __future__ import annotations

import posixpath
import re
import tarfile
from typing import IO, Callable, Iterable, Iterator, cast

from . import compression, coverage, zips
from .compression import DECOMPRESSORS, HEADER, Blocks, Format
from .coverage import Coverage, Unread
from .hostnames import Hosts
from .streams import Stream

# A log that lost power, or was truncated under its writer, has long runs of zeros. They hide nothing.
_HOLE = re.compile("\0\0{63,}")
# A stray byte does no harm, but eight that are close together are binary data.
# Each pattern begins with a fixed character, which makes the search several times quicker.
_BINARY = [
    re.compile(f"{first}(?:.{{0,7}}?[\0-\x06\x0e-\x1a\ufffd]){{7}}", re.DOTALL) for first in "\0\ufffd"
]
_PIECE = 2**14
_UNREADABLE = {Format.JOURNAL: Unread.JOURNAL, Format.OTHER: Unread.OTHER_FORMAT}
_LONGEST_NAME = 1000
_LONGEST_HEADER = 2**19


class Unpacker:
    """Unpacks one file on disk, within the limits of size and nesting. `search` must consume all the text it gets."""

    def __init__(
        self, name: str, search: Callable[[str, Iterator[bytes]], None], covered: Coverage, hosts: Hosts
    ) -> None:
        self._name = name
        self._search = search
        self._coverage = covered
        self._hosts = hosts
        self._room = coverage.ALLOWANCE
        self._members = 0
        self._is_stopped = False

    def read(self, blocks: Iterable[bytes]) -> None:
        self._read_file(self._earning_room(blocks), self._name, 0)

    def _earning_room(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._room += coverage.MOST_EXPANSION * len(block)
            yield block

    def _stop(self, reason: Unread) -> None:
        self._coverage.skip(self._name, reason)
        self._is_stopped = True

    def _read_file(self, blocks: Iterable[bytes], name: str, layer: int) -> None:
        stream = Stream(blocks)
        if not stream.peek(1) and not self._coverage.is_skipped(name):
            self._coverage.count_file(name)
        if compression.format_of(stream.peek(HEADER)) is Format.JOURNAL:
            self._coverage.skip(name, Unread.JOURNAL)
            return
        while not self._is_stopped and (header := stream.peek(HEADER)):
            reason = self._read_part(stream, compression.format_of(header), name, layer)
            if reason:
                self._coverage.skip(name, reason)
            if reason is Unread.TOO_DEEP:
                return

    def _read_part(self, stream: Stream, found: Format | None, name: str, layer: int) -> Unread | None:
        if found is None:
            self._coverage.count_file(name)
            self._search(name, self._text(stream, name))
            return None
        if found in _UNREADABLE:
            stream.skip(1)
            return _UNREADABLE[found]
        if layer >= coverage.MOST_LAYERS:
            return Unread.TOO_DEEP
        if found is Format.TAR:
            return self._read_tar(stream, name, layer + 1)
        if found is Format.ZIP:
            return self._read_zip(stream, name, layer + 1)
        self._read_unpacked(self._decompressed(stream, found), name, layer + 1)
        return None

    def _text(self, stream: Stream, name: str) -> Iterator[bytes]:
        self._hosts.note_file(name, stream.peek(HEADER))
        for block in compression.before_packed_data(stream):
            self._coverage.size += len(block)
            if not self._coverage.is_skipped(name) and _has_binary_data(block):
                self._coverage.skip(name, Unread.BINARY)
            yield block

    def _decompressed(self, stream: Stream, found: Format) -> Blocks:
        """Decompress consecutive streams as one file, because a parallel compressor splits a file into many streams."""
        while compression.format_of(stream.peek(HEADER)) is found:
            self._count_member()
            if reason := (yield from compression.decompress(stream, DECOMPRESSORS[found]())):
                return reason
            stream.skip_padding()
        return None

    def _read_unpacked(self, blocks: Blocks, name: str, layer: int) -> None:
        limited = self._within_limits(blocks, name)
        self._read_member(limited, name, layer)
        for _ in limited:  # What follows in the outer stream can only be reached through the rest of this.
            pass

    def _within_limits(self, blocks: Blocks, name: str) -> Iterator[bytes]:
        while not self._is_stopped:
            try:
                block = next(blocks)
            except StopIteration as end:
                if end.value:
                    self._coverage.skip(name, end.value)
                return
            self._room -= len(block)
            if self._room < 0:
                self._stop(Unread.TOO_LARGE)
            yield block

    def _read_member(self, blocks: Iterable[bytes], name: str, layer: int) -> None:
        if name != self._name and coverage.is_source_code(name):
            self._coverage.skip(name, Unread.NOT_A_LOG)
        elif not name.endswith("/"):
            self._read_file(blocks, name, layer)

    def _count_member(self) -> None:
        self._members += 1
        if self._members > coverage.MOST_MEMBERS:
            self._stop(Unread.TOO_MANY)

    def _read_zip(self, stream: Stream, name: str, layer: int) -> Unread | None:
        while not self._is_stopped and (member := zips.next_member(stream)):
            self._count_member()
            self._read_unpacked(zips.contents(stream, member), f"{name}/{member.name[:_LONGEST_NAME]}", layer)
        reason = None if self._is_stopped else zips.skip_index(stream)
        if reason:
            stream.skip(1)
        return reason

    def _read_tar(self, stream: Stream, name: str, layer: int) -> Unread | None:
        names: set[int] = set()  # Hashes take less memory than the names.
        links: dict[str, str] = {}
        reason = None
        while not self._is_stopped and not reason and (header := stream.peek(HEADER)) != bytes(HEADER):
            member, end = _tar_header(stream)
            if member is None:
                reason = Unread.DAMAGED if len(header) == HEADER else Unread.CUT
                break
            self._count_member()
            path = _inside(name, member.name)
            names.update(map(hash, _with_parents(path)))
            if member.issym() or member.islnk():
                start = posixpath.dirname(member.name) if member.issym() else ""
                links[path] = _inside(name, posixpath.join(start, member.linkname))
            elif member.isdev():
                self._coverage.skip(path, Unread.SPECIAL)
            elif not member.isdir():
                # Only the data of a sparse file is stored, and its holes are not filled in.
                size = end - stream.tell() if member.issparse() else member.size
                self._read_member(self._stored(stream, size, path), path, layer)
            stream.seek(end)
        stream.skip_padding()
        for path, target in links.items():
            self._hosts.note_link(path, target)
            if hash(target) not in names:
                self._coverage.skip(path, Unread.LINK)
        return reason

    def _stored(self, stream: Stream, size: int, name: str) -> Iterator[bytes]:
        end = stream.tell() + size
        yield from stream.take(size)
        if stream.tell() < end:
            self._coverage.skip(name, Unread.CUT)


class _HeaderReader:
    """A wrapper that limits how much `tarfile` reads, because it would load a header of any length into memory."""

    def __init__(self, stream: Stream) -> None:
        self.seek, self.tell = stream.seek, stream.tell
        self._stream = stream
        self._limit = stream.tell() + _LONGEST_HEADER

    def read(self, size: int) -> bytes:
        if self.tell() + size > self._limit:
            raise tarfile.ReadError("The header is too long.")
        return self._stream.read(size)


def _tar_header(stream: Stream) -> tuple[tarfile.TarInfo | None, int]:
    """Consume a member's header, and return it with the position of the next.

    Each is read as the first of an archive, because `tarfile` silently takes a later one that is damaged for the end.
    """
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], _HeaderReader(stream)), errors="replace") as archive:
            return archive.next(), archive.offset
    except (tarfile.TarError, ValueError, IndexError, RecursionError):
        return None, stream.tell()


def _inside(archive: str, member: str) -> str:
    return f"{archive}/{posixpath.normpath(member[:_LONGEST_NAME]).lstrip('/')}"


def _with_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _has_binary_data(block: bytes) -> bool:
    """Return whether the block holds binary data.

    Only the pieces that are not plain ASCII are decoded. Zeros at a piece's edge may be part of a hole, and are
    ignored.
    """
    pieces = (block[start : start + _PIECE] for start in range(0, len(block), _PIECE))
    return not _is_ascii_text(block) and any(_is_binary(piece.strip(b"\0")) for piece in pieces)


def _is_ascii_text(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


def _is_binary(piece: bytes) -> bool:
    if _is_ascii_text(piece):
        return False
    text = _HOLE.sub("", piece.decode(errors="replace"))
    return any(pattern.search(text) for pattern in _BINARY)
