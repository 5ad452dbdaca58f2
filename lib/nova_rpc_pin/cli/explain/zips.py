"""This module reads the members of a zip archive in order, from the header that precedes each.

`zipfile` starts from the index at the end of the file. It cannot reach that on a pipe or inside another archive, and
an archive that is cut short has none.
"""

from __future__ import annotations

import bz2
import struct
import zipfile
import zlib
from typing import NamedTuple

from .compression import Blocks, Format, decompress
from .coverage import Unread
from .streams import Stream

_HEADER = struct.Struct("<6xHH4xLL4xHH")
_DESCRIPTOR, _INDEX, _END = b"PK\x07\x08", b"PK\x01\x02", b"PK\x05\x06"
_END_RECORD = struct.Struct("<20xH")
_IS_ENCRYPTED, _HAS_DESCRIPTOR = 0x1, 0x8
_ZIP64_FIELD, _ZIP64_SIZE = 1, 0xFFFFFFFF


class Member(NamedTuple):
    name: str
    flags: int
    method: int
    checksum: int
    packed_size: int


def next_member(stream: Stream) -> Member | None:
    header = stream.peek(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(Format.ZIP.value):
        return None
    stream.skip(_HEADER.size)
    flags, method, checksum, size, name_size, extra_size = _HEADER.unpack(header)
    name, extra = stream.read(name_size), stream.read(extra_size)
    size = _zip64_size(extra) if size == _ZIP64_SIZE else size
    return Member(name.decode(errors="replace"), flags, method, checksum, size)


def contents(stream: Stream, member: Member) -> Blocks:
    checksum, blocks = 0, _unpacked(stream, member)
    while True:
        try:
            block = next(blocks)
        except StopIteration as end:
            expected = _read_descriptor(stream) if member.flags & _HAS_DESCRIPTOR else member.checksum
            return end.value or (None if checksum == expected else Unread.DAMAGED)
        checksum = zlib.crc32(block, checksum)
        yield block


def skip_index(stream: Stream) -> Unread | None:
    """Consume what follows the last member. Return a reason if members may be missing."""
    if not stream.peek(len(_INDEX)).startswith((_INDEX, _END)):
        return Unread.DAMAGED if len(stream.peek(_HEADER.size)) == _HEADER.size else Unread.CUT
    for _ in _up_to(_END, stream):
        pass
    record = stream.read(_END_RECORD.size)
    if len(record) < _END_RECORD.size:
        return Unread.CUT
    stream.skip(*_END_RECORD.unpack(record))  # This is the archive's comment.
    return None


def _unpacked(stream: Stream, member: Member) -> Blocks:
    is_encrypted = member.flags & _IS_ENCRYPTED
    if member.method == zipfile.ZIP_DEFLATED and not is_encrypted:
        return (yield from decompress(stream, zlib.decompressobj(-zlib.MAX_WBITS)))
    if member.method == zipfile.ZIP_BZIP2 and not is_encrypted:
        return (yield from decompress(stream, bz2.BZ2Decompressor()))
    has_no_size = member.flags & _HAS_DESCRIPTOR and not member.packed_size
    stored = _up_to(_DESCRIPTOR, stream) if has_no_size else stream.take(member.packed_size)
    if member.method == zipfile.ZIP_STORED and not is_encrypted:
        yield from stored
        return None if stream.peek(1) else Unread.CUT
    for _ in stored:
        pass
    return Unread.ENCRYPTED if is_encrypted else Unread.OTHER_FORMAT


def _up_to(signature: bytes, stream: Stream) -> Blocks:
    while block := stream.peek_buffered(2 * len(signature), 2**16):
        if signature in block:
            yield from stream.take(block.index(signature))
            return
        yield from stream.take(max(1, len(block) - len(signature)))


def _read_descriptor(stream: Stream) -> int:
    """Consume the record that follows a member which was written to a pipe, and return its checksum."""
    if stream.peek(len(_DESCRIPTOR)) == _DESCRIPTOR:
        stream.skip(len(_DESCRIPTOR))
    checksum = int.from_bytes(stream.read(4), "little")
    # Two sizes follow, of 4 bytes each or in zip64 of 8.
    stream.skip(8)
    if not stream.peek(4).startswith((*Format.ZIP.value, _INDEX)):
        stream.skip(8)
    return checksum


def _zip64_size(extra: bytes) -> int:
    while len(extra) >= 4:
        field, size = struct.unpack_from("<HH", extra)
        if field == _ZIP64_FIELD:
            return int.from_bytes(extra[12:20], "little")
        extra = extra[4 + size :]
    return 0
