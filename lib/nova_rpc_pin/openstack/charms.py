"""What the stock charms are published as, and what the versions of Nova's neighbours mean.

From the charm guide, the charms' build recipes and openstack/releases. Charmhub itself has not been asked.
"""

from __future__ import annotations

import re

from ..errors import InputError
from .releases import BY_NAME, release_id
from .table import Release

FIRST_WITH_TRACK, FIRST_STABLE, LAST_WITH_TRACK = (BY_NAME[n] for n in ("queens", "ussuri", "caracal"))

# How far each project's major version is behind Nova's, from Liberty on.
_BEHIND_NOVA = {"keystone": 4, "glance": 1, "neutron-api": 5, "cinder": 5, "placement": 18}
# Each major version of Ceph, and the last release whose archive has it.
_CEPH = {12: "queens", 13: "stein", 14: "train", 15: "victoria", 16: "xena", 17: "antelope", 18: "bobcat"}


def channel(release: Release) -> str | None:
    if not FIRST_WITH_TRACK <= release <= LAST_WITH_TRACK:
        return None
    return f"{release_id(release.number) or release.name}/{'stable' if release >= FIRST_STABLE else 'edge'}"


def pocket(origin: str) -> str:
    """Return the suite of the Cloud Archive that an `openstack-origin` adds to apt's sources. `distro` adds none."""
    origin = origin.strip().lower()
    if found := re.fullmatch(r"cloud:([a-z]+)-([a-z]+)", origin):
        return f"{found[1]}-updates/{found[2]}"
    if origin != "distro":
        raise InputError("origin must be distro, or like cloud:jammy-caracal")
    return ""


def release_of(charm: str, major: int) -> int | None:
    """The newest release that a neighbour's major version goes with, if we know."""
    if charm in ("ceph-mon", "ceph-osd"):
        return BY_NAME[_CEPH[major]].number if major in _CEPH else None
    return major + _BEHIND_NOVA[charm] if charm in _BEHIND_NOVA and major < 2000 else None
