"""The one error for input that cannot be used, and the way that foreign text enters a message."""

from __future__ import annotations

MAX_TEXT = 400


class InputError(ValueError):
    """A name, option, file or databag cannot be used. The message names the cause, on one line."""


def printable(text: str, limit: int = MAX_TEXT) -> str:
    """One bounded line that no terminal will interpret."""
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text[: 4 * limit].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def quoted(text: str) -> str:
    return f"'{printable(text, 60)}'"
