"""What is wrong with the units that a plan would act on, by name."""

from __future__ import annotations

import collections
from typing import Iterator

from ..findings import Cause, Finding
from ..text import by_unit, some
from .juju_status import CHARMS, COMPUTE, OURS, PLACEMENT, Application, Health, Unit
from .progress import Flag
from .upgrade import Upgrade

_GONE = {Health.MACHINE_DOWN: "its machine is down", Health.AGENT_LOST: "its agent is lost"}


def blockers(upgrade: Upgrade, apps: list[Application]) -> Iterator[Finding]:
    """Each controller's upgrade takes it down, so all of them must be up. A compute can be left out."""
    for app in apps:
        for unit in sorted(app.units, key=lambda unit: by_unit(unit.name)):
            if Flag.EXCLUDED in upgrade.progress.flags(unit.name):
                continue
            yield from _failed_hooks(upgrade, unit)
            if upgrade.in_flight(unit) and not _has_had_its_turn(upgrade, app, unit):
                yield Cause.DRAINED.of(unit.name)
            if app.charm != COMPUTE:
                yield from _of_control_plane(upgrade, app, unit)


def _has_had_its_turn(upgrade: Upgrade, app: Application, unit: Unit) -> bool:
    """Whether the steps can have come as far as this unit."""
    state = upgrade.progress.of(CHARMS[app.charm]) if app.charm in CHARMS else None
    if state is None:
        return False
    if not state.pin:
        # An upgrade has given this host up in its turn, and has ended without it.
        has_missed_the_end = upgrade.needs_restart(app, unit) or Flag.CAPPED in upgrade.progress.flags(
            unit.name
        )
        return has_missed_the_end and upgrade.has_only_stragglers(CHARMS[app.charm])
    before_it = {each.machine for other in upgrade.control_plane for each in upgrade.to_do(other)}
    return app.charm != COMPUTE or before_it <= {unit.machine}


def _failed_hooks(upgrade: Upgrade, unit: Unit) -> Iterator[Finding]:
    """Of the units that would take an action."""
    for each in (unit, *(upgrade.status.subordinate(unit, charm) for charm in (OURS, "hacluster"))):
        if each and each.health is Health.HOOK_FAILED:
            yield Cause.HOOK_FAILED.of(each.name)


def _of_control_plane(upgrade: Upgrade, app: Application, unit: Unit) -> Iterator[Finding]:
    if not unit.reachable:
        yield Cause.UNREACHABLE.of(unit.name, fault=_GONE[unit.health])
        return
    # Nothing reports placement's units, so once Nova is pinned a pause there is taken for one of these steps.
    states = upgrade.progress.projects.values()
    if upgrade.in_flight(unit) or (app.charm == PLACEMENT and any(state.pin for state in states)):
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
    # Without rpc-status, only our own unit's status shows that a new controller has taken over from this one.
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
            "it is paused or stopped, so these steps upgrade it last and do not resume it. If it was they that paused "
            "it, plan with --rpc-status."
        )
    if unit.health is Health.BLOCKED and not upgrade.in_flight(unit):
        return "its charm is blocked: see why in `juju status` before you begin."
    return ""
