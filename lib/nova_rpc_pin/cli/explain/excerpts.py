"""This module picks out the few log entries that are worth parsing. Nearly all of a log is passed over here.

It searches large windows of bytes for the clue of each wording, with the spaces and line breaks taken out so that
wrapping makes no difference. Only the entry around a match is decoded.
"""

from __future__ import annotations

import bisect
import codecs
import itertools
import re
from collections import deque
from concurrent.futures import Executor, Future
from typing import Iterable, Iterator, NamedTuple

from ...explain import apis, records, wordings
from ...explain.wordings import LogEvent
from .needles import Needles
from .streams import BLOCK

CONTEXT = 2**16  # An excerpt reaches at most this far from a match, which is more than any traceback needs.
_REACH = 2**13  # The words that a wording needs near it must be within this distance.
_PIECE = 2**11  # A match is traced back to its place in the log to within this distance.
_WINDOWS_AHEAD = 4

_IGNORED = wordings.IGNORED.encode()
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_FIRST_LINE = re.compile(rf" {records.LEVEL} [\w.]+ \[(?:-|None|req-)".encode())
_PROCESS = re.compile(rf"\b([0-9]{{1,9}} ){records.LEVEL} ".encode())
_NAMES_A_PROJECT = re.compile(rf"\b[0-9]+ {records.LEVEL} (?:{'|'.join(apis.PROJECTS)})\b[\w.]* \[".encode())

_WORDINGS = {clue.encode(): rows for clue, rows in wordings.BY_CLUE.items()}
# These hide a wording from the search: journalctl's JSON gives a message that has colour as a list of its bytes, and
# `cat -v` spells out the colour that grep puts around a match.
_DISGUISES = (b"MESSAGE:[", b"^[[K")
_CLUES = Needles([*_WORDINGS, *_DISGUISES])
_NEAR = {
    clue: Needles(word.encode() for row in rows for word in row.near)
    for clue, rows in _WORDINGS.items()
    if all(row.near for row in rows)
}


class _Window(NamedTuple):
    data: bytes
    offset: int  # The position of `data` in the log.
    own: range  # The rest of `data` is context, which the windows before and after search.


class _Result(NamedTuple):
    window: _Window
    spans: list[range]
    clues: set[bytes]


class Excerpts:
    """Finds the entries worth parsing. `events` collects the event of every clue seen, even in an entry left out."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self.events: set[LogEvent] = set()

    def of(self, blocks: Iterable[bytes]) -> Iterator[str]:
        return codecs.iterdecode(self._bytes(blocks), "utf-8-sig", "replace")

    def _bytes(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        given = 0
        for window, spans, clues in self._results(blocks):
            self.events.update(row.event for clue in clues for row in _WORDINGS.get(clue, ()))
            for span in spans:
                if window.offset + span.start > given:
                    yield b"\n"
                yield window.data[max(span.start, given - window.offset) : span.stop]
                given = max(given, window.offset + span.stop)

    def _results(self, blocks: Iterable[bytes]) -> Iterator[_Result]:
        """Yield the result of each window in order. Other threads search while this one reads and decompresses."""
        pending: deque[Future[_Result]] = deque()
        for window in _windows(blocks):
            if window.own.stop == len(window.data):  # The last window of most files is also their first.
                last = _search(window)
                yield from (future.result() for future in pending)
                yield last
                return
            pending.append(self._pool.submit(_search, window))
            if len(pending) > _WINDOWS_AHEAD:
                yield pending.popleft().result()


def _windows(blocks: Iterable[bytes]) -> Iterator[_Window]:
    parts, size, offset, start = [], 0, 0, 0
    for block in blocks:
        parts.append(_COLOUR.sub(b"", block) if b"\x1b" in block else block)
        size += len(parts[-1])
        if size >= BLOCK:
            data = b"".join(parts)
            yield _Window(data, offset, range(start, size - CONTEXT))
            parts, offset, start = [data[-2 * CONTEXT :]], offset + size - 2 * CONTEXT, CONTEXT
            size = 2 * CONTEXT
    yield _Window(b"".join(parts), offset, range(start, size))


def _search(window: _Window) -> _Result:
    data, _, own = window
    starts = range(max(0, own.start - _REACH), min(len(data), own.stop + _REACH), _PIECE)
    letters = data[starts.start : starts.stop].translate(None, _IGNORED)
    matches = _CLUES.find(letters)
    promising = [position for position, clue in matches if _is_promising(letters, position, clue)]
    pieces = sorted({starts[index] for index in _piece_numbers(data, starts, promising)})
    wanted = [start for start in pieces if own.start - _PIECE < start < own.stop]
    return _Result(window, _spans(data, wanted), {clue for _, clue in matches})


def _is_promising(letters: bytes, position: int, clue: bytes) -> bool:
    if clue not in _NEAR:
        return True
    return bool(_NEAR[clue].find(letters[max(0, position - _REACH) : position + _REACH].lower()))


def _piece_numbers(data: bytes, starts: range, positions: list[int]) -> list[int]:
    """Return the piece of the window that each of these positions among its letters came from."""
    if not positions:
        return []
    sizes = (len(data[start : start + _PIECE].translate(None, _IGNORED)) for start in starts)
    ends = list(itertools.accumulate(sizes))
    return [bisect.bisect_right(ends, position) for position in positions]


def _spans(data: bytes, pieces: list[int]) -> list[range]:
    """Widen each piece to whole entries, and put before it a line that tells whose process logged them."""
    spans: list[range] = []
    for piece in pieces:
        floor = spans[-1].stop if spans else 0
        if piece + 2 * _PIECE <= floor:
            continue
        start = _start_of_entry(data, max(piece, floor), max(floor, piece - CONTEXT))
        span = range(start, _end_of_entry(data, piece + _PIECE, min(len(data), piece + CONTEXT)))
        processes = set(_PROCESS.findall(data, span.start, span.stop))
        earlier = (_introduction(data, pid, max(floor, start - CONTEXT), start) for pid in processes)
        spans += [*sorted(filter(None, earlier), key=lambda line: line.start), span]
    return spans


def _start_of_entry(data: bytes, position: int, floor: int) -> int:
    while (newline := data.rfind(b"\n", floor, position)) >= 0:
        if _is_first_line(data, newline + 1):
            return newline + 1
        position = newline
    return floor


def _end_of_entry(data: bytes, position: int, ceiling: int) -> int:
    while position := data.find(b"\n", position, ceiling) + 1:
        if _is_first_line(data, position):
            return position
    return ceiling


def _is_first_line(data: bytes, start: int) -> bool:
    prefix = data[start : start + records.LONGEST_PREFIX].partition(b"\n")[0]
    return _FIRST_LINE.search(prefix) is not None


def _introduction(data: bytes, pid: bytes, floor: int, position: int) -> range | None:
    """Return the last line before this position in which that process logs under the name of a project."""
    while (position := data.rfind(pid, floor, position)) >= 0:
        if found := _NAMES_A_PROJECT.match(data, position):
            return range(max(floor, data.rfind(b"\n", floor, position) + 1), found.end())
    return None
