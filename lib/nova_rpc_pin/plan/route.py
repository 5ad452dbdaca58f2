"""The choice of the next hop, on the way to a final release that may be several releases away."""

from __future__ import annotations

from dataclasses import replace

from ..openstack import charms, hop, neighbours
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NUMBER
from ..openstack.table import Release
from . import planner
from .juju_status import CHARMS, PLACEMENT, Application, JujuStatus
from .planner import Plan
from .progress import DataMigrationState, Flag, Progress
from .steps import StepKind
from .upgrade import Choices

# The flags that an upgrade does not change.
_LASTING = {Flag.EXCLUDED, Flag.PAUSED, Flag.PRINCIPAL_PAUSED, Flag.STOPPED, Flag.STOPPED_ON_PURPOSE}


def plan(status: JujuStatus, progress: Progress, final: Release, choices: Choices) -> Plan:
    """Return the plan for reaching `final`.

    If Nova allows a jump that `upgrade` would make in two hops, the plan has the steps of both hops.
    """
    whole = planner.from_status(status, progress, final, choices)
    if whole.blockers or (middle := next_target(status, progress, final)) == final:
        return whole
    first = planner.from_status(status, progress, middle, choices)
    then = planner.from_status(*_foreseen(status, progress, first), final, choices)
    if first.blockers or then.blockers:
        return replace(whole, blockers=first.blockers or then.blockers, pins={}, warnings=[], sections=[])
    skip = (
        f"Nova could skip {middle.name}, but the stock charms support one release at a time, so these steps "
        "upgrade to it first. The pins shown are for that first upgrade."
    )
    return replace(
        first,
        target=final,
        warnings=list(dict.fromkeys([skip, *first.warnings, *then.warnings])),
        sections=[
            *first.sections,
            *(section for section in then.sections if not section.has(StepKind.DEPLOY)),
        ],
    )


def _foreseen(status: JujuStatus, progress: Progress, first: Plan) -> tuple[JujuStatus, Progress]:
    """Return the status and progress that the cloud will have once the `first` plan has been followed."""
    release = first.target
    upgraded = {name for section in first.sections for step in section.steps for name in step.targets}
    upgraded.update(app.name for app in status.of_charm(*CHARMS, PLACEMENT))
    apps = (_upgraded(app, release) if app.name in upgraded else app for app in status.applications)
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
            state, units=units, pin=0, goal=None, stage=None, migration=DataMigrationState.DONE, proven={}
        )
    return replace(status, applications=tuple(apps)), Progress(projects)


def _upgraded(app: Application, release: Release) -> Application:
    is_refreshed = app.channel and neighbours.is_on_an_earlier_track(app.charm, app.channel, release)
    channel = neighbours.channel(app.charm, release) if is_refreshed else app.channel
    return replace(app, version=release.name, channel=channel or "", from_charm_store=False)


def next_target(status: JujuStatus, progress: Progress, final: Release) -> Release:
    """Return the target of the next hop towards `final`. A hop that has already begun is finished first."""
    installed = planner.releases(status, progress, NOVA)
    oldest, newest = min(installed), max(installed)
    if oldest >= final:
        return final
    if oldest < newest or planner.is_unfinished(progress, oldest):
        return min(newest, final)
    return after(oldest, final)


def after(release: Release, final: Release) -> Release:
    """Return the release to upgrade to from `release`, on the way to `final`.

    A release is skipped only if Nova allows that and the charms have no channel for it.
    """
    following = BY_NUMBER[release.number + 1]
    return final if hop.is_supported(release, final) and not charms.channel(following) else following


def onward(release: Release, final: Release) -> list[Release]:
    """Return the target of each hop from `release` to `final`, in order."""
    targets = []
    while release < final:
        release = after(release, final)
        targets.append(release)
    return targets
