"""The planner's entry points, which decide whether an upgrade is allowed and list its remaining steps."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterator

from ..errors import InputError
from ..findings import Cause, Finding
from ..openstack import changes, hop, table
from ..openstack.projects import IRONIC, NOVA, Project
from ..openstack.releases import BY_NAME, BY_NUMBER, name_of
from ..openstack.table import Release
from ..text import application_of, some
from . import cautions, health_blockers
from .juju_status import CHARMS, COMPUTE, OURS, Application, JujuStatus
from .progress import DataMigrationState, Progress
from .sections import (
    by_hand,
    computes,
    deployment,
    fetching,
    holds,
    neighbour_order,
    origin,
    pin_steps,
    placement,
)
from .sections.controllers import ControlPlane, unproven_steps
from .steps import Section, Step, StepKind
from .upgrade import Choices, Upgrade


@dataclass
class Plan:
    source: Release
    target: Release
    blockers: list[Finding] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    juju: int = 3  # The major version of Juju whose syntax the printed commands use.
    # True if every unit already has the target's packages. `source` may then be only a guess.
    is_installed: bool = False
    # A description of the effect on guests, or None if no compute is to be upgraded.
    impact: str | None = None


def from_release(source: Release, target: Release) -> Plan:
    if blockers := list(hop.blockers(source, target, "the cloud")):
        return Plan(source, target, blockers)
    warnings = [*hop.warnings(source, target), *cautions.without_a_status(source, target)]
    for series in source.ubuntu:
        if finding := hop.not_packaged(source, target, "the cloud", series):
            warnings.append(
                f"{target.name} is not packaged for Ubuntu {table.UBUNTU[series]}: there, {finding.cure}."
            )
    sections = list(by_hand.without_juju(source, target))
    return Plan(source, target, [], hop.pins(source, target), warnings, sections)


def from_status(status: JujuStatus, progress: Progress, target: Release, choices: Choices) -> Plan:
    require_nova(status)
    upgrade = Upgrade(status, progress, _source(status, progress, NOVA, target), target, choices)
    plan = Plan(upgrade.source, target, list(_blockers(upgrade)), juju=status.juju[0])
    plan.is_installed = min(releases(status, progress, NOVA)) == target
    if not plan.blockers:
        plan.pins, plan.warnings = _pins(upgrade), list(_warnings(upgrade))
        plan.sections, plan.impact = list(_sections(upgrade, plan.pins)), computes.impact(upgrade)
    return plan


def require_nova(status: JujuStatus) -> None:
    if status.of_project(NOVA):
        return
    if status.named("nova-k8s") or status.named("openstack-hypervisor"):
        raise InputError(
            "this is Sunbeam (Canonical OpenStack), which is not supported: it has its own upgrade"
        )
    raise InputError("this status has no Nova in it: no unit of nova-cloud-controller or nova-compute")


# Finding the installed releases.


def releases(status: JujuStatus, progress: Progress, project: Project) -> dict[Release, list[str]]:
    """Map each installed release to the units that have it.

    An application with no reports from its units is listed by its own name.
    """
    found, state = collections.defaultdict(list), progress.of(project)
    counted = {unit.unit: unit.release for unit in state.counted} if state else {}
    for app in status.of_project(project):
        known = [unit.name for unit in app.units if counted.get(unit.name) in BY_NUMBER]
        for name in known:
            found[BY_NUMBER[counted[name]]].append(name)
        if not known:
            found[app.release()].append(app.name)
    return found


def _source(status: JujuStatus, progress: Progress, project: Project, target: Release) -> Release:
    """Return the release that the upgrade starts from, which is normally the oldest one installed.

    If every unit shows the target, the upgrade may still be unfinished. The source is then the pinned release, or else
    the release before the target.
    """
    oldest, state = min(releases(status, progress, project)), progress.of(project)
    if oldest != target:
        return oldest
    pinned = state.pin if state and state.pin < target.number else 0
    return BY_NUMBER.get(pinned) or BY_NUMBER.get(target.number - 1, target)


def is_unfinished(progress: Progress, release: Release) -> bool:
    """Return whether the upgrade to `release`, which every unit has, still needs its unpin or data migrations."""
    state = progress.of(NOVA)
    if state is None:
        return False
    return 0 < state.pin < release.number or state.migration not in (
        DataMigrationState.DONE,
        DataMigrationState.UNKNOWN,
    )


# Finding the blockers.


def _blockers(upgrade: Upgrade) -> Iterator[Finding]:
    status = upgrade.status
    refused = list(_of_computes_ahead(upgrade)) or list(_of_project(upgrade, NOVA))
    if status.of_project(IRONIC) and _ironic_source(upgrade) < upgrade.target:
        refused += _of_project(upgrade, IRONIC)
    yield from refused
    if not refused and _is_proven_done(upgrade):
        yield Cause.NOT_NEWER.of("Nova", release=upgrade.target.name)
    yield from health_blockers.blockers(upgrade, _applications(upgrade))
    yield from health_blockers.of_foundations(upgrade)
    yield from health_blockers.of_osds(upgrade)
    yield from neighbour_order.blockers(upgrade)
    yield from () if refused else origin.blockers(upgrade, _applications(upgrade))


def _of_computes_ahead(upgrade: Upgrade) -> Iterator[Finding]:
    """Yield a blocker if computes are ahead of the control plane, unless this very hop catches up with them."""
    status, installed = upgrade.status, releases(upgrade.status, upgrade.progress, NOVA)
    of_control_plane = {app.name for app in upgrade.control_plane}
    behind = [
        r for r, names in installed.items() if of_control_plane.intersection(map(application_of, names))
    ]
    newest = max(installed)
    computes = [name for name in installed[newest] if status.application(name).charm == COMPUTE]
    if not behind or not computes or newest <= max(behind):
        return
    control, facts = min(behind), {"release": newest.name, "control": min(behind).name}
    if not hop.is_supported(control, newest):
        way = ", then ".join(hop.route(control, newest, upgrade.control_plane[0].series))
        cure = f"no pin covers that gap, so upgrade the control plane alone, by the charm guide, to {way}"
        yield Cause.COMPUTES_AHEAD.of(some(computes, 3), cure=cure, **facts)
    elif upgrade.target < newest:
        yield Cause.COMPUTES_AHEAD.of(some(computes, 3), cure=f"plan with `--to {newest.name}`", **facts)


def _ironic_source(upgrade: Upgrade) -> Release:
    return min(releases(upgrade.status, upgrade.progress, IRONIC), default=upgrade.target)


def _is_proven_done(upgrade: Upgrade) -> bool:
    """Return whether the status proves that nothing is left to do.

    Only single-unit applications can prove their release, and a pin can be ruled out only if our charm is not deployed.
    """
    return not upgrade.status.named(OURS) and not any(map(upgrade.to_do, _applications(upgrade)))


def _of_project(upgrade: Upgrade, project: Project) -> Iterator[Finding]:
    status, target, who = upgrade.status, upgrade.target, project.name.capitalize()
    installed = releases(status, upgrade.progress, project)
    source = _source(status, upgrade.progress, project, target)
    start = max(installed.keys() - {target}, default=source)
    for release, names in installed.items():
        if release < start <= target:
            yield Cause.BEHIND.of(some(names, 3), release=release.name, newest=start.name)
    if project is NOVA and [*installed] == [source] and is_unfinished(upgrade.progress, source):
        yield Cause.UNFINISHED.of(who, release=name_of(source.number))
    by_series = collections.defaultdict(list)
    for app in status.of_project(project):
        for unit in upgrade.to_do(app):
            by_series[unit.series].append(unit.name)
    oldest_series = next((series for series in table.UBUNTU if series in by_series), None)
    refused = list(hop.blockers(start if start > target else source, target, who, oldest_series))
    yield from refused
    for series, units in () if refused else by_series.items():
        if series and (finding := hop.not_packaged(source, target, some(units, 3), series)):
            yield finding


# Building the steps.


def _applications(upgrade: Upgrade) -> list[Application]:
    """Return every application that the plan upgrades, in upgrade order."""
    status = upgrade.status
    return [
        *status.of_project(IRONIC),
        *placement.applications(upgrade),
        *upgrade.control_plane,
        *upgrade.gateways,
        *status.of_charm(COMPUTE),
    ]


def _pins(upgrade: Upgrade) -> dict[str, str]:
    found, ironic = hop.pins(upgrade.source, upgrade.target), _ironic_source(upgrade)
    if ironic < upgrade.target and _ironic_has_a_pin(upgrade):
        found[IRONIC.option] = str(ironic.ironic)
    return found


def _ironic_has_a_pin(upgrade: Upgrade) -> bool:
    return upgrade.target >= BY_NAME[table.FIRST_WITH_IRONIC_PIN]


def _warnings(upgrade: Upgrade) -> Iterator[str]:
    apps = _applications(upgrade)
    yield from health_blockers.warnings(upgrade, apps)
    yield from neighbour_order.warnings(upgrade)
    yield from origin.warnings(upgrade, apps)
    yield from hop.warnings(upgrade.source, upgrade.target, but=list(_seen_to(upgrade)))
    yield from cautions.of_cloud(upgrade)


def _seen_to(upgrade: Upgrade) -> Iterator[changes.ChangeKind]:
    """Yield the kinds of change that need no warning, because the steps check for them or avoid them.

    Task calls are safe in a take-over, since old and new controllers never serve together.
    """
    if upgrade.charm_can_run:
        yield changes.FILTER
    conductors = upgrade.control_plane
    if len(conductors) == 1 and (upgrade.charm_can_run or len(conductors[0].units) == 1):
        yield changes.TASKS


def _sections(upgrade: Upgrade, values: dict[str, str]) -> Iterator[Section]:
    status = upgrade.status
    if upgrade.charm_can_run:
        balanced = list(filter(placement.is_balanced, placement.due(upgrade)))
        yield from deployment.sections(status, [*status.of_charm(*CHARMS), *upgrade.gateways, *balanced])
        yield from pin_steps.ask_for_rpc_status(upgrade)
    yield from neighbour_order.before(upgrade)
    projects = [project for project in (IRONIC, NOVA) if _has_work(upgrade, project)]
    is_first = projects and is_untouched(upgrade)
    preparations = [*fetching.check_archives(upgrade), *pin_steps.backups(upgrade)] if is_first else []
    for project in projects:
        yield from _of_one_project(upgrade, project, preparations, values)
        preparations = []
    if not upgrade.charm_can_run:
        yield from by_hand.migrate(upgrade)
    elif projects or not pin_steps.has_migrated(upgrade):
        yield pin_steps.migrate(upgrade)
    yield from neighbour_order.after(upgrade)


def _has_work(upgrade: Upgrade, project: Project) -> bool:
    apps = upgrade.status.of_project(project)
    if not apps or (project is IRONIC and _ironic_source(upgrade) > upgrade.target):
        return False
    return any(map(upgrade.to_do, apps)) or (
        bool(upgrade.status.named(OURS)) and pin_steps.may_need_unpin(upgrade, project)
    )


def is_untouched(upgrade: Upgrade) -> bool:
    """Return whether a dump made now could be gone back to: Nova is still old, and Ironic is not in mid-upgrade."""
    ironic_has_begun = any(map(upgrade.has_begun, upgrade.status.of_project(IRONIC)))
    return not upgrade.nova_has_begun and not (ironic_has_begun and _has_work(upgrade, IRONIC))


def _of_one_project(
    upgrade: Upgrade, project: Project, preparations: list[Step], values: dict[str, str]
) -> Iterator[Section]:
    apps = [*upgrade.status.of_project(project), *(upgrade.gateways if project is NOVA else ())]
    units = list(_of_units(upgrade, project, apps))
    if upgrade.charm_can_run:
        first, *rest = [*units, pin_steps.unpin(upgrade, project)]
        first = first._replace(assumed=[*unproven_steps(upgrade, project), *first.assumed])
        pinning = (
            [*pin_steps.pin(upgrade, project, apps), *_hold_from_the_start(upgrade, project)] if units else ()
        )
        yield from _after_preparing([*preparations, *pinning], first)
        yield from rest
        return
    has_pin = project is NOVA or IRONIC.option in values
    yield from pin_steps.preparation_section(preparations)
    yield from by_hand.pin(upgrade, project, apps, values) if has_pin else ()
    yield from units
    yield from by_hand.unpin(upgrade, project, apps) if has_pin else ()


def _hold_from_the_start(upgrade: Upgrade, project: Project) -> Iterator[Step]:
    """Yield the step that holds back the computes' restarts, if Nova's upgrade has yet to begin.

    A change in the relation data of a controller or of placement would restart every compute.
    """
    if project is NOVA and not upgrade.nova_has_begun and any(map(upgrade.old_units, upgrade.control_plane)):
        yield from holds.of_computes(upgrade)


def _after_preparing(preparations: list[Step], first: Section) -> Iterator[Section]:
    """Yield the preparations, and then the `first` section.

    The cloud does not show whether a backup was made. So preparations with no pin or check among them, which would show
    that they are done, are merged into `first`.
    """
    for section in pin_steps.preparation_section(preparations):
        if section.has(StepKind.PIN) or section.has(StepKind.CHECK):
            yield section
        else:
            first = first._replace(
                title=f"{section.title}. {first.title}", steps=[*section.steps, *first.steps]
            )
    yield first


def _of_units(upgrade: Upgrade, project: Project, apps: list[Application]) -> Iterator[Section]:
    for app in placement.due(upgrade) if project is NOVA else ():
        yield from placement.sections(upgrade, app)
    for app in apps:
        if app.charm != COMPUTE:
            yield from ControlPlane(upgrade, app).sections()
    if project is NOVA:
        yield from neighbour_order.before_computes(upgrade)
        yield from computes.sections(upgrade)
