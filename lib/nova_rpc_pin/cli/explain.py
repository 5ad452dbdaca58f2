"""Reads a log for `explain`, a block at a time."""

from __future__ import annotations

import contextlib
import gzip
import io
import itertools
import re
import sys
import time
import zlib
from typing import BinaryIO, Iterator, TextIO, cast

from ..errors import InputError
from ..explain.lines import BLOCK
from ..explain.tally import Tally
from . import output

_GZIP = b"\x1f\x8b"
# A log that lost power, or was truncated under its writer, has long runs of these.
_HOLE = re.compile("\0{64,}")
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1a\ufffd]")
_MOST_NOT_TEXT = 0.1


def new_tally() -> Tally:
    return Tally(lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds)))


def read(path: str, tally: Tally) -> None:
    """Stray bytes do no harm. But silence about a file that is not text would pass for a clean log."""
    errors = tally.errors
    try:
        with _open(path) as file:
            first = file.read(BLOCK)
            tally.read(itertools.chain([first], iter(lambda: file.read(BLOCK), "")), path)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(
            "its gzip data is damaged or cut short; pipe it through `zcat` to read what is left"
        ) from None
    sample = _HOLE.sub("", first)
    if tally.errors == errors and len(_NOT_TEXT.findall(sample)) > _MOST_NOT_TEXT * len(sample):
        raise InputError(
            "it is not UTF-8 text; unpack or convert it first, as with xzcat, journalctl or iconv"
        )


@contextlib.contextmanager
def _open(path: str) -> Iterator[TextIO]:
    with (
        io.BufferedReader(cast(io.RawIOBase, _standard_input())) if path == "-" else open(path, "rb")
    ) as file:
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        yield io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace")


def _standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise InputError("it is closed")
    if not sys.stdin.isatty():
        return sys.stdin.buffer
    output.complain("paste the error, then press Enter and Ctrl-D")
    return io.BytesIO(sys.stdin.buffer.read())  # In blocks, it would take several Ctrl-Ds.
