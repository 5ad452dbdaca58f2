"""The blockers and warnings that come from unhealthy units. Each names the units that it is about."""

from __future__ import annotations

import collections
from typing import Iterator

from ..findings import Cause, Finding
from ..openstack import neighbours
from ..text import by_unit, some
from .juju_status import CHARMS, COMPUTE, OURS, PLACEMENT, Application, Health, Unit
from .progress import Flag
from .upgrade import Upgrade

_GONE = {Health.MACHINE_DOWN: "its machine is down", Health.AGENT_LOST: "its agent is lost"}
_UNWELL = {
    Health.MACHINE_DOWN: "down",
    Health.AGENT_LOST: "lost",
    Health.HOOK_FAILED: "in error",
    Health.AGENT_FAILED: "in error",
    Health.PAUSED: "paused",
    Health.BLOCKED: "blocked",
}


def blockers(upgrade: Upgrade, apps: list[Application]) -> Iterator[Finding]:
    """Yield a finding for each unit whose state blocks the upgrade.

    Every control-plane unit must be up, because the upgrade takes each one down in turn. A compute that is down can be
    left out.
    """
    for app in apps:
        for unit in sorted(app.units, key=lambda unit: by_unit(unit.name)):
            if Flag.EXCLUDED in upgrade.progress.flags(unit.name):
                continue
            yield from _failed_hooks(unit)
            if upgrade.is_drained(unit) and not _has_had_its_turn(upgrade, app, unit):
                yield Cause.DRAINED.of(unit.name)
            if app.charm != COMPUTE:
                yield from _of_control_plane(upgrade, app, unit)


def _has_had_its_turn(upgrade: Upgrade, app: Application, unit: Unit) -> bool:
    """Return whether the upgrade can have reached this unit, which would explain why the unit is drained."""
    state = upgrade.progress.of(CHARMS[app.charm]) if app.charm in CHARMS else None
    if state is None:
        return False
    if not state.pin:
        # With no pin, the drain is explained only if an upgrade gave up on this host mid-turn and ended without it.
        has_missed_the_end = upgrade.needs_restart(app, unit) or Flag.CAPPED in upgrade.progress.flags(
            unit.name
        )
        return has_missed_the_end and upgrade.has_only_stragglers(CHARMS[app.charm])
    before_it = {each.machine for other in upgrade.control_plane for each in upgrade.to_do(other)}
    return app.charm != COMPUTE or before_it <= {unit.machine}


def _failed_hooks(unit: Unit) -> Iterator[Finding]:
    for each in (unit, *unit.subordinates):
        if each.health is Health.HOOK_FAILED:
            yield Cause.HOOK_FAILED.of(each.name)
        elif each.health is Health.AGENT_FAILED:
            yield Cause.AGENT_FAILED.of(each.name)


def of_foundations(upgrade: Upgrade) -> Iterator[Finding]:
    """Yield a finding for each unhealthy unit of Nova's message broker, database or secret store.

    Every service needs these in order to start.
    """
    status, charms = upgrade.status, neighbours.charms_in(neighbours.Place.FOUNDATION)
    nova = status.of_charm(*CHARMS)
    users = {app.name for app in (*nova, *status.subordinates_of(nova))}
    # Ignore a broker or database that only other services use. The tabular status shows no relations, so there every
    # one counts.
    apps = (app for app in status.of_charm(*charms) if not app.related or users.intersection(app.related))
    principals = [
        unit for app in nova for unit in app.units if unit.reachable and not upgrade.is_drained(unit)
    ]
    beside = (each for unit in principals for each in unit.subordinates if each.health is Health.BLOCKED)
    routers = (each for each in beside if status.application(each.name).charm in charms)
    for unit in (*(unit for app in apps for unit in app.units), *routers):
        if unit.health in _UNWELL:
            yield Cause.UNWELL.of(unit.name, fault=_UNWELL[unit.health], why="Nova depends on it")


def of_osds(upgrade: Upgrade) -> Iterator[Finding]:
    """Yield a finding for each unhealthy Ceph OSD or monitor unit, if a compute to be upgraded hosts OSDs.

    A host's upgrade may take its OSDs down, which is safe only while the other hosts' OSDs are up.
    """
    status = upgrade.status
    due = {unit.machine for app in status.of_charm(COMPUTE) for unit in upgrade.old_units(app)}
    with_osds = status.machines_of(neighbours.OSD)
    if due.isdisjoint(with_osds):
        return
    for app in status.of_charm(COMPUTE):
        for unit in app.units:
            if unit.machine in with_osds and _is_left_out_in_mid_upgrade(upgrade, app, unit):
                yield Cause.OSDS_LEFT_OUT.of(unit.name)
    computes = (unit for app in status.of_charm(COMPUTE) for unit in app.units)
    # Skip excluded hosts, which the operator has accepted as down, and drained hosts, which are brought back first.
    settled = {u.machine for u in computes if upgrade.progress.flags(u.name) & {Flag.EXCLUDED, Flag.DRAINED}}
    for unit in (unit for app in status.of_charm(neighbours.OSD, "ceph-mon") for unit in app.units):
        if unit.health in _UNWELL and unit.machine not in settled:
            why = "a compute's upgrade may take down further OSDs"
            yield Cause.UNWELL.of(unit.name, fault=_UNWELL[unit.health], why=why)


def _is_left_out_in_mid_upgrade(upgrade: Upgrade, app: Application, unit: Unit) -> bool:
    state = upgrade.progress.unit(unit.name)
    if state is None or Flag.EXCLUDED in state.flags or not upgrade.is_left_out(app, unit):
        return False
    # A host that someone has paused is upgraded without a drain.
    return upgrade.is_drained(unit) or (state.unfinished and upgrade.has_target(app, unit))


def _of_control_plane(upgrade: Upgrade, app: Application, unit: Unit) -> Iterator[Finding]:
    if not unit.reachable:
        yield Cause.UNREACHABLE.of(unit.name, fault=_GONE[unit.health])
        return
    # Placement's units have no reports. So once a pin is set, assume that this upgrade paused any that is paused.
    states = upgrade.progress.projects.values()
    if upgrade.is_drained(unit) or (app.charm == PLACEMENT and any(state.pin for state in states)):
        return
    ours = upgrade.status.subordinate(unit, OURS)
    if (
        ours
        and upgrade.progress.unit(unit.name)
        and upgrade.is_paused(unit)
        and upgrade.has_target(app, unit)
    ):
        yield Cause.PAUSED_ON_NEW_PACKAGES.of(unit.name, agent=ours.name)
        return
    if pauser := upgrade.pauser(unit):
        yield Cause.PAUSED.of(pauser)
        return
    # Without rpc-status, only our subordinate's status shows that an upgraded controller has taken over from this one.
    if app.name in upgrade.in_doubt and ours and ours.health is Health.MAINTENANCE:
        yield Cause.PAUSED.of(ours.name)


def warnings(upgrade: Upgrade, apps: list[Application]) -> Iterator[str]:
    found = collections.defaultdict(list)
    for app in apps:
        for unit in sorted(app.units, key=lambda unit: by_unit(unit.name)):
            if sentence := _warning(upgrade, app, unit):
                found[sentence].append(unit.name)
    return (f"{some(units, 10)}: {sentence}" for sentence, units in found.items())


def _warning(upgrade: Upgrade, app: Application, unit: Unit) -> str:
    if Flag.EXCLUDED in upgrade.progress.flags(unit.name):
        return "it is in excluded-hosts, so these steps leave it out."
    if not unit.reachable:
        return (
            f"{_GONE[unit.health]}, so these steps leave it out. The pin cannot be lifted until it is back and "
            "upgraded, or is in excluded-hosts."
        )
    if app.charm == COMPUTE and upgrade.stopped_by_others(unit):
        return (
            "it is paused or stopped, so these steps upgrade it last and do not resume it. If an earlier run "
            "of these steps paused it, plan with --rpc-status."
        )
    if unit.health is Health.BLOCKED and not upgrade.is_drained(unit):
        return "its charm is blocked: see why in `juju status` before you begin."
    known = neighbours.charms_in(neighbours.Place.SUBORDINATE)
    blocked = (each for each in unit.subordinates if each.health is Health.BLOCKED)
    if not upgrade.is_drained(unit) and any(
        upgrade.status.application(s.name).charm in known for s in blocked
    ):
        return (
            "one of its subordinates is blocked, which would fail its upgrade: see why in `juju status` "
            "before you begin."
        )
    return ""
