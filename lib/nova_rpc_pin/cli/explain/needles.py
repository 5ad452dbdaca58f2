"""This module searches bytes for many fixed strings at once."""

from __future__ import annotations

from typing import Iterable, Iterator

try:
    import ahocorasick_rs  # pyright: ignore[reportMissingImports]
except ImportError:  # It comes with the extra `explain`, and has no wheel for ppc64el or s390x.
    ahocorasick_rs = None

# For more strings than this, the library gives up its vector instructions and is six times slower.
_MOST_IN_ONE_PASS = 64


class Needles:
    def __init__(self, needles: Iterable[bytes]) -> None:
        self._needles = sorted(set(needles))
        self._passes = []
        if ahocorasick_rs is None:
            return
        for start in range(0, len(self._needles), _MOST_IN_ONE_PASS):
            group = self._needles[start : start + _MOST_IN_ONE_PASS]
            searcher = ahocorasick_rs.BytesAhoCorasick(group, ahocorasick_rs.MatchKind.LeftmostLongest)
            self._passes.append(searcher)

    def find(self, data: bytes) -> list[tuple[int, bytes]]:
        """Return each match with its position, in order. Of two that overlap, one may be left out."""
        if not self._passes:
            return sorted(match for needle in self._needles for match in _find_plainly(needle, data))
        matches = (match for searcher in self._passes for match in searcher.find_matches_as_indexes(data))
        return sorted((start, data[start:end]) for _, start, end in matches)


def _find_plainly(needle: bytes, data: bytes) -> Iterator[tuple[int, bytes]]:
    position = data.find(needle)
    while position >= 0:
        yield position, needle
        position = data.find(needle, position + len(needle))
