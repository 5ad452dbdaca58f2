"""The functions that turn a typed name or a package version into a release."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from ..errors import InputError
from ..text import quoted
from .table import RELEASES, UBUNTU, Release
from .versions import Version

BY_NUMBER = {release.number: release for release in RELEASES}
BY_NAME = {release.name: release for release in RELEASES}
LATEST = RELEASES[-1]

_ANTELOPE = BY_NAME["antelope"].number
_DATED = {Version(2014, 2): BY_NAME["juno"].number, Version(2015, 1): BY_NAME["kilo"].number}
_NOT_A_RELEASE = {"cloud", "openstack", "updates", "proposed", "stable", "candidate", "beta", "edge", *UBUNTU}
_DPKG = re.compile(r"(?:[0-9]+:)?([0-9]{1,4})\.([0-9]{1,4})(?![0-9])([A-Za-z0-9.+~]*)(?:-[A-Za-z0-9.+~-]+)?")


def name_of(number: int) -> str:
    """Return a release's codename, or its ID (such as `2027.1`) if it is newer than the table."""
    return BY_NUMBER[number].name if number in BY_NUMBER else release_id(number) or f"release {number}"


def release_id(number: int) -> str | None:
    years, half = divmod(number - _ANTELOPE, 2)
    return f"{2023 + years}.{half + 1}" if years >= 0 else None


def number_of_id(identifier: Version) -> int | None:
    if identifier.major >= 2023 and identifier.minor in (1, 2):
        return _ANTELOPE + 2 * (identifier.major - 2023) + identifier.minor - 1
    return _DATED.get(identifier)


def parse_release(text: str) -> Release:
    """Return the release named by text such as `Caracal`, `2024.1`, `cloud:jammy-caracal` or `2024.1/stable`."""
    words = [w for w in re.split(r"[\s:/()'\",-]+", text.lower()) if w and w not in _NOT_A_RELEASE]
    found = {_named(word) for word in words}
    if not found or None in found:
        raise InputError(
            f"unknown release {quoted(text)}: give a name from {RELEASES[0].name} to {LATEST.name}, "
            "or a number such as 2024.1"
        )
    first, *others = sorted(release for release in found if release)
    if others:
        raise InputError(f"ambiguous release {quoted(text)}: it names {first.name} and {others[0].name}")
    return first


def _named(word: str) -> Release | None:
    identifier = Version.parse(word)
    return BY_NUMBER.get(number_of_id(identifier) or 0) if identifier else BY_NAME.get(word)


class Upstream(NamedTuple):
    """The upstream part of a package's version. The epoch is dropped, since it differs between distributions."""

    version: Version
    # True for a version such as `31.0.0+git...`, which has been used both for a stable branch and for the next release.
    snapshot: bool

    @classmethod
    @functools.lru_cache(maxsize=64)  # Every observation of a machine parses the same version again.
    def parse(cls, text: str) -> Upstream:
        match = _DPKG.fullmatch(text.strip())
        if not match:
            raise InputError(f"{quoted(text)} is not a package version, such as 3:29.0.1-0ubuntu1")
        after_tag = re.match(r"[0-9.]*\+(git|[0-9]{8})", match[3]) is not None
        return cls(Version(int(match[1]), int(match[2])), after_tag)


def nova_release(version: Version) -> int | None:
    """Return the release number of a Nova version, or None if it is older than Juno.

    The number may be newer than any release in the table.
    """
    if version.major >= 2000:
        return _DATED.get(version)
    return version.major if version.major >= BY_NAME["liberty"].number else None


def ironic_release(version: Version) -> int | None:
    """Return the release number of an Ironic version, or None if the version is outside the table.

    Unlike Nova's, Ironic's version numbers do not say which release they belong to.
    """
    if version.major >= 2000:
        return _DATED.get(version)
    if version.major > LATEST.ironic.major:
        return None
    return max((release.number for release in RELEASES if release.first_ironic <= version), default=None)


def release_of_row(service_version: int) -> Release | None:
    """Return the newest release that writes this `services.version`.

    A value between two releases belongs to the later one. Return None for 0, or for a value newer than the table.
    """
    exact = [release for release in RELEASES if release.service_version == service_version]
    later = [release for release in RELEASES if release.service_version > service_version]
    if not service_version or not (exact or later):
        return None
    return exact[-1] if exact else later[0]


def is_slurp(number: int) -> bool:
    """Return whether this is a SLURP release: one from which upstream supports skipping the next release."""
    return number >= _ANTELOPE and (number - _ANTELOPE) % 2 == 0
