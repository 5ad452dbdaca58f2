"""Version types that compare numerically: 5.11 is above 5.3, and 1.100 is above 1.99."""

from __future__ import annotations

import re
from typing import NamedTuple

_PAIR = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})")


class Version(NamedTuple):
    """An RPC version, an API microversion or an Ironic pin."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Version | None:
        match = _PAIR.fullmatch(text)
        return cls(int(match[1]), int(match[2])) if match else None

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Level(NamedTuple):
    """A release, with the cap that lets newer code send messages to it.

    Releases are numbered by Nova's major version, for Ironic too, so a release with no name yet can still be ordered.
    """

    release: int
    cap: Version
