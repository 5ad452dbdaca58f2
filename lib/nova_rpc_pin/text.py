"""Format names, counts, times and untrusted text for use in messages."""

from __future__ import annotations

import datetime
from typing import NewType, Sequence

MAX_TEXT = 400
MAX_FILE_BYTES = 8 * 2**20

# Stored text that may have several lines. Use this type only in our own files, never in a databag.
Verbatim = NewType("Verbatim", str)


def printable(text: str, limit: int = MAX_TEXT) -> str:
    """Return `text` as one line of at most `limit` characters, with no control characters."""
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text[: 4 * limit].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def quoted(text: str) -> str:
    return f"'{printable(text, 60)}'"


def some(names: Sequence[str], shown: int = 1) -> str:
    """Join the first `shown` names and count the rest, as in `nova-compute/17 and 90 more`."""
    head = ", ".join(names[:shown])
    return head if len(names) <= shown else f"{head} and {len(names) - shown} more"


def counted(count: int, noun: str = "unit") -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def utc(seconds: int) -> str:
    """Format a Unix time, as in `2026-03-01T04:05:06Z`."""
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def application_of(unit: str) -> str:
    return unit.partition("/")[0]


def by_unit(name: str) -> tuple[str, int, str]:
    """Return a sort key under which nova-compute/9 comes before nova-compute/10."""
    application, _, number = name.partition("/")
    return application, len(number), number


_BEFORE_JUJU_3 = {
    "juju run --wait=1h ": "juju run ",
    "juju run ": "juju run-action --wait ",
    "juju exec ": "juju run ",
    "juju integrate ": "juju add-relation ",
    "juju upgrade-machine ": "juju upgrade-series ",
}


def spelled(text: str, juju_major: int) -> str:
    """Rewrite the Juju 3 commands in `text` for Juju 2, if `juju_major` is below 3."""
    for new, old in _BEFORE_JUJU_3.items() if juju_major < 3 else ():
        text = text.replace(new, old)
    return text
