"""Whether an upgrade is allowed and how to do it, from no more than `juju status` or two release names."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Iterator

from ..errors import InputError
from ..findings import Cause, Finding
from ..openstack import hop, table
from ..openstack.projects import IRONIC, NOVA
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..text import some, spelled
from . import steps
from .juju_status import CHARMS, Application, JujuStatus

_CHARM_SERIES = ("focal", "jammy", "noble", "resolute")


@dataclass
class Plan:
    source: Release
    target: Release
    blockers: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    steps: list[steps.Step] = field(default_factory=list)


def from_release(source: Release, target: Release) -> Plan:
    if blockers := list(hop.blockers(source, target, "the cloud")):
        return Plan(source, target, [str(blocker) for blocker in blockers])
    warnings = [*hop.warnings(source, target), *_of_old_releases(source)]
    for series in source.ubuntu:
        if finding := hop.not_packaged(source, target, "the cloud", series):
            warnings.append(
                f"{target.name} is not packaged for Ubuntu {table.UBUNTU[series]}: there, {finding.cure}."
            )
    return Plan(
        source, target, [], hop.pins(source, target), warnings, list(steps.without_juju(source, target))
    )


def from_status(status: JujuStatus, target: Release) -> Plan:
    runs = {app.name: app.release() for app in status.of_charm(*CHARMS)}
    nova, ironic = status.of_project(NOVA), status.of_project(IRONIC)
    if not nova:
        raise InputError("this status has no Nova in it: no unit of nova-cloud-controller or nova-compute")
    source = min(runs[app.name] for app in nova)
    ironic_source = min((runs[app.name] for app in ironic), default=target)
    blockers = list(_blockers(nova, runs, target, "Nova"))
    if ironic_source < target:
        blockers += _blockers(ironic, runs, target, "Ironic")
    if blockers:
        return Plan(source, target, [spelled(str(blocker), status.juju[0]) for blocker in blockers])
    return _allowed(status, runs, source, ironic_source, target)


def _allowed(
    status: JujuStatus, runs: dict[str, Release], source: Release, ironic_source: Release, target: Release
) -> Plan:
    plan = Plan(source, target, pins=hop.pins(source, target))
    if ironic_source < target and target >= BY_NAME[table.FIRST_WITH_IRONIC_PIN]:
        plan.pins[IRONIC.option] = str(ironic_source.ironic)
    plan.warnings += [*hop.warnings(source, target), *_of_old_releases(source)]
    plan.warnings += [
        *_of_versions(status, runs, target),
        *_of_gaps(status),
        *_of_controllers(status, target),
    ]

    pinning: steps.Pinning = steps.ByCharm(status, target)
    if not _charm_runs_on(status, source):
        pinning = steps.ByHand(status, source, plan.pins)
        plan.warnings.append(
            "This cloud is too old for the nova-rpc-pin charm, which needs Juju 2.9 and Ubuntu 20.04 to 26.04, "
            "so these steps pin by hand, and nothing checks them."
        )
    if status.of_project(IRONIC):
        needs = (
            f"at least API {target.needs_ironic_api}" if target.needs_ironic_api else "an API that answers"
        )
        plan.warnings.append(
            f"Nova {target.name} needs {needs} from Ironic. Status cannot show what Ironic offers."
        )

    found = list(steps.prepare(status, source, pinning))
    if ironic_source < target:
        found += steps.of_ironic(status, source, target, pinning if IRONIC.option in plan.pins else None)
    found += steps.of_nova(status, source, target, pinning)
    plan.steps = [_respelled(step, status.juju[0]) for step in found]
    return plan


def _charm_runs_on(status: JujuStatus, source: Release) -> bool:
    series = {unit.series or source.ubuntu[-1] for app in status.of_charm(*CHARMS) for unit in app.units}
    return status.juju >= (2, 9) and series <= {*_CHARM_SERIES}


def _respelled(step: steps.Step, juju_major: int) -> steps.Step:
    return steps.Step(step.title, [spelled(command, juju_major) for command in step.commands])


def _blockers(
    apps: list[Application], runs: dict[str, Release], target: Release, who: str
) -> Iterator[Finding]:
    source = min(runs[app.name] for app in apps)
    start = max({runs[app.name] for app in apps} - {target}, default=target)
    for app in apps:
        if runs[app.name] < start <= target:
            yield Cause.BEHIND.of(app.name, release=runs[app.name].name, newest=start.name)
    by_series = _units_by_series(apps)
    oldest_series = next((series for series in table.UBUNTU if series in by_series), None)
    refused = list(hop.blockers(start if start > target else source, target, who, oldest_series))
    yield from refused or _not_packaged(by_series, source, target)


def _units_by_series(apps: list[Application]) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for app in apps:
        for unit in app.units:
            found[unit.series].append(unit.name)
    return found


def _not_packaged(by_series: dict[str, list[str]], source: Release, target: Release) -> Iterator[Finding]:
    for series, units in by_series.items():
        if series and (finding := hop.not_packaged(source, target, some(units, 3), series)):
            yield finding


def _of_old_releases(source: Release) -> Iterator[str]:
    if source <= BY_NAME[table.LAST_WITH_CELLS_V1]:
        yield (
            "Nothing here proves that cells v1 is off: check `[cells] enable` in nova.conf. "
            f"If it is on, do not follow these steps, but upgrade in lockstep: {hop.LOCKSTEP}."
        )


def _of_versions(status: JujuStatus, runs: dict[str, Release], target: Release) -> Iterator[str]:
    yield (
        "Status shows one version for each application, the last that any unit set, so it cannot prove that every "
        "unit is upgraded or has finished the last upgrade. The charm's pre-upgrade-check can."
    )
    yield f"These steps cover Nova, Ironic and placement. Upgrade Keystone, Glance and the rest to {target.name} first."
    if begun := [app.name for app in status.of_project(NOVA) if runs[app.name] == target]:
        yield f"{', '.join(begun)} already shows {target.name}: pin now, and skip the units that are done."


def _of_gaps(status: JujuStatus) -> Iterator[str]:
    apps = status.of_charm(*CHARMS)
    if guessed := [app.name for app in apps if not app.version]:
        yield f"{', '.join(guessed)} shows no version, so its release was taken from its channel."
    if unplaced := [unit.name for app in apps for unit in app.units if not unit.series]:
        yield f"Status does not show the Ubuntu series of {some(unplaced, 3)}."
    if status.juju >= (4, 0):
        yield "The nova-rpc-pin charm is made for Juju 2.9 and 3, and is not known to work on Juju 4."
    if status.unreadable:
        yield f"Juju gave only an error for {some(status.unreadable, 3)}, so the steps may be incomplete."


def _of_controllers(status: JujuStatus, target: Release) -> Iterator[str]:
    if not status.of_charm("nova-cloud-controller"):
        yield "There is no nova-cloud-controller here. Wherever it is, pin it and upgrade it before these computes."
    elif target.name == table.FIRST_WITH_PLACEMENT_CHARM and not status.of_charm("placement"):
        yield f"From {target.name} on, placement is a charm of its own: deploy it before the controllers are upgraded."
    for app in status.of_charm("nova-cloud-controller"):
        if len(app.units) > 1 and not any(unit.leader for unit in app.units):
            yield f"Status marks no leader of {app.name}. Find it and upgrade it first: it alone syncs the schema."
