"""Add look-ahead to a source of bytes that has none, such as a pipe or a decompressor."""

from __future__ import annotations

from typing import Iterable, Iterator

BLOCK = 2**20


class Stream:
    """A stream of bytes that can be peeked at, and that only moves forward."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._buffer = b""
        self._start = 0
        self._position = 0

    def peek(self, size: int) -> bytes:
        """Return the next bytes without consuming them. There are fewer than `size` only at the end."""
        self._fill(size)
        return self._buffer[self._start : self._start + size]

    def peek_buffered(self, least: int, most: int) -> bytes:
        """Return the bytes that are at hand. There are fewer than `least` only at the end."""
        self._fill(least)
        return self._buffer[self._start : self._start + most]

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def take(self, size: int) -> Iterator[bytes]:
        """Consume this many bytes, a block at a time."""
        while size > 0 and self.peek(1):
            block = self._buffer[self._start : self._start + size]
            self.skip(len(block))
            size -= len(block)
            yield block

    def skip(self, size: int) -> None:
        while size > 0 and self.peek(1):
            step = min(size, len(self._buffer) - self._start)
            self._start += step
            self._position += step
            size -= step

    def skip_padding(self) -> None:
        while self.peek(1) == b"\0":
            block = self.peek(2**14)
            self.skip(len(block) - len(block.lstrip(b"\0")))

    def seek(self, position: int) -> None:
        self.skip(position - self._position)

    def tell(self) -> int:
        return self._position

    def _fill(self, size: int) -> None:
        missing = size - (len(self._buffer) - self._start)
        if missing <= 0:
            return
        parts = [self._buffer[self._start :]]
        while missing > 0 and (block := next(self._blocks, b"")):
            parts.append(block)
            missing -= len(block)
        self._buffer, self._start = b"".join(filter(None, parts)), 0
