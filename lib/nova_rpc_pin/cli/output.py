"""This module writes to standard output and error. Either may be full, closed, or a pipe whose reader has exited."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from typing import TextIO

from ..errors import InputError


def width() -> int | None:
    """Return the width to wrap text to, or None if standard output is not a terminal."""
    return min(shutil.get_terminal_size().columns, 110) if sys.stdout and sys.stdout.isatty() else None


def say(text: str) -> None:
    if sys.stdout is None:
        raise InputError("standard output: it is closed")
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader has exited, as `head` does.
        _discard(sys.stdout)
    except OSError as error:
        _discard(sys.stdout)
        raise InputError(f"standard output: {error.strerror}") from None


def complain(text: str) -> None:
    if sys.stderr is None:
        return
    try:
        print(f"nova-rpc-pin: {text}", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Redirect a failed stream to /dev/null, so that Python does not fail again when it flushes the stream at exit."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
