"""This module recognises packed data by its first bytes, and decompresses it a block at a time.

The file classes of `gzip`, `lzma` and `bz2` fail on whatever follows their data, or silently drop it. In the output of
`cat *.log*` that is the next log, so this module uses their decompressors directly.
"""

from __future__ import annotations

import bz2
import enum
import lzma
import zlib
from typing import Any, Callable, Generator, Iterator, Optional

from .coverage import Unread
from .needles import Needles
from .streams import BLOCK, Stream

HEADER = 512
_TAR_MAGIC_AT = 257
_STEP = 2**16  # Damage loses the output of the step that meets it.
_XZ_MEMORY = 2**27  # `xz -9` needs about half of this.

# A generator of this type returns the reason for which it ended early, or None.
Blocks = Generator[bytes, None, Optional[Unread]]


class Format(enum.Enum):
    """A format of packed data. Each value lists the magic bytes of the format."""

    GZIP = (b"\x1f\x8b\x08",)
    XZ = (b"\xfd7zXZ\0",)
    BZIP2 = tuple(b"BZh%d%s" % (n, block) for n in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90"))
    ZIP = (b"PK\x03\x04",)
    TAR = (b"ustar\x0000", b"ustar  \0")
    JOURNAL = (b"LPKSHHRH",)
    # These are zstd, lz4, 7z and rar.
    OTHER = (b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07")


DECOMPRESSORS: dict[Format, Callable[[], Any]] = {
    Format.GZIP: lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    Format.XZ: lambda: lzma.LZMADecompressor(memlimit=_XZ_MEMORY),
    Format.BZIP2: bz2.BZ2Decompressor,
}
_MAGIC = Needles(magic for each in Format for magic in each.value)


def format_of(header: bytes) -> Format | None:
    for each in (Format.TAR, *Format):
        if header.startswith(each.value, _TAR_MAGIC_AT if each is Format.TAR else 0):
            return each
    # A stream may end in the middle of these bytes.
    cut = (each for each in DECOMPRESSORS if any(magic.startswith(header) for magic in each.value))
    return next(cut, None) if len(header) > 1 else None


def before_packed_data(stream: Stream) -> Iterator[bytes]:
    """Consume the stream up to the next place at which packed data begins."""
    size = HEADER
    # The first looks are short, so that many small files in a row do not each cost the search of a whole block.
    while block := stream.peek_buffered(2 * HEADER, size := min(2 * size, 2 * BLOCK)):
        starts = [at - _TAR_MAGIC_AT * (magic in Format.TAR.value) for at, magic in _MAGIC.find(block)]
        packed = min((start for start in starts if start >= 0), default=None)
        # The last bytes wait for the next block, since a header may begin in them.
        safe = len(block) - HEADER if len(block) >= 2 * HEADER else len(block)
        if packed is not None and packed <= safe:
            yield from stream.take(packed)
            return
        yield from stream.take(safe)


def decompress(stream: Stream, decompressor: Any) -> Blocks:
    """Consume one compressed stream, and leave whatever follows it."""
    while not decompressor.eof:
        data = stream.peek(_STEP)
        if not data:
            return Unread.CUT
        try:
            yield from _output(decompressor, data)
        except (zlib.error, lzma.LZMAError, OSError):  # The last is from bz2.
            stream.skip(1)  # The rest is searched for the start of another file.
            return Unread.DAMAGED
        stream.skip(len(data) - len(decompressor.unused_data))
    return None


def _output(decompressor: Any, data: bytes) -> Iterator[bytes]:
    while not decompressor.eof:
        block = decompressor.decompress(data, _STEP)
        # zlib hands back the input that it has not used yet, and the others keep it.
        data = getattr(decompressor, "unconsumed_tail", b"")
        if not block and not data:
            return
        yield block
