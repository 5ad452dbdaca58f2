"""The channels of the stock charms, and the origins from which they install packages.

The facts are from the charm guide, the charms' build recipes and openstack/releases. They are not checked on Charmhub.
"""

from __future__ import annotations

import re

from ..errors import InputError
from .releases import BY_NAME, release_id
from .table import RELEASES, Release

FIRST_WITH_TRACK, FIRST_STABLE, LAST_WITH_TRACK = (BY_NAME[n] for n in ("queens", "ussuri", "caracal"))
TRACKS = [release_id(release.number) or release.name for release in RELEASES]

ORIGIN, MANAGED = "openstack-origin", "action-managed-upgrade"

_CLOUD_ARCHIVE = re.compile(r"cloud:([a-z]+)-([a-z]+)(?:/(updates|proposed))?")
# The stock charms accept an apt source line, optionally followed by `|` and the ID of its signing key.
_MIRROR = re.compile(
    r"(deb (?:\[[\w=,./ -]+\] )?[a-z]+:[\w./:~%+-]+(?: [\w./-]+)+?) ?(?:\| ?[0-9A-Fa-f]+)?", re.ASCII
)
_MAX_ORIGIN = 500


def channel(release: Release) -> str | None:
    if not FIRST_WITH_TRACK <= release <= LAST_WITH_TRACK:
        return None
    return f"{release_id(release.number) or release.name}/{'stable' if release >= FIRST_STABLE else 'edge'}"


def apt_source(origin: str) -> str:
    """Return what an origin adds to apt's sources: a suite of the Cloud Archive, a whole line, or nothing."""
    origin = " ".join(origin[: _MAX_ORIGIN + 1].split())
    if found := _CLOUD_ARCHIVE.fullmatch(origin.lower()):
        return f"{found[1]}-{found[3] or 'updates'}/{found[2]}"
    if origin.lower() == "distro":
        return ""
    if "@" in origin:
        raise InputError(
            "an origin must not hold a password, since it is printed: put that in apt's auth.conf.d"
        )
    if len(origin) <= _MAX_ORIGIN and (found := _MIRROR.fullmatch(origin)):
        return found[1]
    raise InputError(
        "origin must be distro, like cloud:jammy-caracal, or like `deb http://mirror jammy-updates/caracal main`"
    )


def filled(origin: str, series: str, release: Release) -> str:
    """Return the origin with its `{series}` and `{release}` placeholders filled in."""
    return origin.strip().replace("{series}", series).replace("{release}", release.name)


def parse_origin(text: str) -> str:
    """Validate and normalise an origin that the operator typed.

    It may contain `{series}` and `{release}`, which are filled in for each hop.
    """
    text = " ".join(text.split())
    text = text if text.startswith("deb ") else text.lower()
    apt_source(filled(text, "jammy", LAST_WITH_TRACK))
    return text


def is_private(origin: str) -> bool:
    """Return whether an origin is anything but Ubuntu's own archive or the public Cloud Archive."""
    return origin.strip().startswith(("deb ", "ppa:", "http:", "https:", "cloud-archive:"))


def leads_to(origin: str, release: Release) -> bool:
    """Return whether we can use this origin, and a stock charm would find the release's name in it."""
    try:
        source = apt_source(origin)
    except InputError:
        return False
    return release.name in source or not source
