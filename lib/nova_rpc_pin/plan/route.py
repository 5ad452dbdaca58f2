"""Which upgrade is next, on the way from where a cloud is to a release that may be several away."""

from __future__ import annotations

from dataclasses import replace

from ..openstack import charms, hop
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NUMBER
from ..openstack.table import Release
from . import planner
from .juju_status import CHARMS, PLACEMENT, JujuStatus
from .planner import Plan
from .progress import Flag, Migration, Progress
from .steps import Kind
from .upgrade import Choices

# What an upgrade leaves as it found it.
_LASTING = {Flag.EXCLUDED, Flag.PAUSED, Flag.PRINCIPAL_PAUSED, Flag.STOPPED, Flag.STOPPED_ON_PURPOSE}


def plan(status: JujuStatus, progress: Progress, final: Release, choices: Choices) -> Plan:
    """Return the plan for a jump that Nova allows, with the steps of each hop that `upgrade` would make of it."""
    whole = planner.from_status(status, progress, final, choices)
    if whole.blockers or (middle := next_target(status, progress, final)) == final:
        return whole
    first = planner.from_status(status, progress, middle, choices)
    then = planner.from_status(*_foreseen(status, progress, middle), final, choices)
    if first.blockers or then.blockers:
        return replace(whole, blockers=first.blockers or then.blockers, pins={}, warnings=[], sections=[])
    skip = (
        f"Nova could skip {middle.name}, but the stock charms support one release at a time, so these steps go by "
        "way of it. The pins are those of the first hop."
    )
    return replace(
        first,
        target=final,
        warnings=list(dict.fromkeys([skip, *first.warnings, *then.warnings])),
        sections=[*first.sections, *(section for section in then.sections if not section.has(Kind.DEPLOY))],
    )


def _foreseen(status: JujuStatus, progress: Progress, release: Release) -> tuple[JujuStatus, Progress]:
    """Return the cloud as it will be once it has been upgraded to this release."""
    apps = (
        replace(
            app, version=release.name, channel=app.channel and charms.channel(release), from_charm_store=False
        )
        if app.charm in (*CHARMS, PLACEMENT)
        else app
        for app in status.applications
    )
    projects = {}
    for name, state in progress.projects.items():
        units = {
            unit.unit: replace(
                unit,
                release=release.number,
                flags=frozenset() if Flag.DRAINED in unit.flags else unit.flags & _LASTING,
            )
            for unit in state.units.values()
        }
        projects[name] = replace(
            state, units=units, pin=0, goal=None, stage=None, migration=Migration.DONE, proven={}
        )
    return replace(status, applications=tuple(apps)), Progress(projects)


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
