"""Which upgrade is next, on the way from where a cloud is to a release that may be several away."""

from __future__ import annotations

from ..openstack import charms, hop
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NUMBER
from ..openstack.table import Release
from . import planner
from .juju_status import JujuStatus
from .progress import Progress


def next_target(status: JujuStatus, progress: Progress, final: Release) -> Release:
    """One that has begun is finished first."""
    installed = planner.releases(status, progress, NOVA)
    oldest, newest = min(installed), max(installed)
    if oldest >= final:
        return final
    if oldest < newest or planner.is_unfinished(progress, oldest):
        return min(newest, final)
    return after(oldest, final)


def after(release: Release, final: Release) -> Release:
    """A release is skipped only where Nova allows it, and the charms have no channel for it anyway."""
    following = BY_NUMBER[release.number + 1]
    return final if hop.is_supported(release, final) and not charms.channel(following) else following


def onward(release: Release, final: Release) -> list[Release]:
    targets = []
    while release < final:
        release = after(release, final)
        targets.append(release)
    return targets
