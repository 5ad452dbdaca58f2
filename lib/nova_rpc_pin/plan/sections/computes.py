"""The steps that take the computes through their upgrade, in waves.

Each step is left out for a unit that is known to be past it, so a new plan goes on where the last one was left.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ...protocol import waves
from ...protocol.options import batch_of
from ...text import by_unit, counted
from ..juju_status import COMPUTE, Application, Health, Unit
from ..steps import Action, Kind, Section, Step
from ..upgrade import Upgrade
from . import origin


class Host(NamedTuple):
    app: Application
    unit: Unit


def sections(upgrade: Upgrade) -> Iterator[Section]:
    pointed = set()
    for wave in _waves(upgrade):
        app, units = wave[0].app, [host.unit for host in wave]
        where = f" in zone {units[0].zone}" if units[0].zone else ""
        title = f"{units[0].name if len(units) == 1 else f'{counted(len(units))} of {app.name}'}{where}"
        if upgrade.paused_by_others(units[0]):
            title, steps = f"{title}, which someone has paused", [_upgrade(units)]
        elif upgrade.charm_can_run:
            steps = list(_of_wave(upgrade, app, units))
        else:
            title, steps = f"{title}. {DRAIN_BY_HAND}", list(_without_our_charm(units))
        section = Section(title, steps, f"{app.name}{where}")
        yield origin.titled(section) if app.name in pointed else origin.first_of(upgrade, app, section)
        pointed.add(app.name)


def _waves(upgrade: Upgrade) -> list[list[Host]]:
    """As in a roll: what is unfinished, a canary, batches inside a zone, and last those that were busy."""
    apps = upgrade.status.of_charm(COMPUTE)
    size = batch_of(upgrade.batch_size, sum(len(app.units) for app in apps))
    in_flight, waiting, postponed, stopped = [], [], [], []
    for app in apps:
        for unit in sorted(upgrade.to_do(app), key=lambda unit: by_unit(unit.name)):
            if upgrade.in_flight(unit):
                in_flight.append(Host(app, unit))
            elif upgrade.paused_by_others(unit):
                stopped.append(Host(app, unit))
            elif unit.name not in upgrade.pace.postponed:
                waiting.append(Host(app, unit))
            elif unit.name not in upgrade.pace.stuck:
                postponed.append(Host(app, unit))
    needs_canary = not any(map(upgrade.has_begun, apps))
    found = waves.in_zones(in_flight, _place, size)
    for hosts in filter(None, (waiting, postponed)):
        found += (waves.canary_first if needs_canary else waves.in_zones)(hosts, _place, size)
        needs_canary = False
    return found + waves.in_zones(stopped, _place, size)


def _place(host: Host) -> str:
    """One call of `juju run` takes the units of only one application."""
    return f"{host.unit.zone} {host.app.name}"


def _of_wave(upgrade: Upgrade, app: Application, units: list[Unit]) -> Iterator[Step]:
    to_stop = [
        unit for unit in units if upgrade.needs_restart(app, unit) and unit.health is not Health.PAUSED
    ]
    to_upgrade = [unit for unit in units if not upgrade.has_target(app, unit)]
    to_start = [unit for unit in units if upgrade.needs_restart(app, unit) or unit.health is Health.PAUSED]
    if to_stop:
        # Even a host that is drained already is looked at again, since it may not have stayed idle.
        yield Step(Kind.DRAIN, _names(to_stop), upgrade.ours("drain-host", to_stop))
        yield _theirs(Kind.PAUSE, "pause", to_stop)
    if to_upgrade:
        yield _upgrade(to_upgrade)
    if to_start:
        yield _theirs(Kind.RESUME, "resume", to_start)
    yield Step(Kind.CHECK_HOST, _names(units), upgrade.ours("check-host", units, release=upgrade.target.name))
    yield Step(Kind.ENABLE, _names(units), upgrade.ours("enable-host", units))


DRAIN_BY_HAND = (
    "First run `openstack compute service set --disable HOST nova-compute` for each, and wait until "
    "`openstack server list --all-projects --long --host HOST` shows no task. Afterwards enable each again"
)


def _without_our_charm(units: list[Unit]) -> Iterator[Step]:
    yield Step(Kind.BY_HAND, _names(units))
    yield from (_theirs(Kind.PAUSE, "pause", units), _upgrade(units), _theirs(Kind.RESUME, "resume", units))
    yield Step(Kind.BY_HAND, _names(units))


def _upgrade(units: list[Unit]) -> Step:
    return _theirs(Kind.UPGRADE, "openstack-upgrade", units)


def _theirs(kind: Kind, action: str, units: list[Unit]) -> Step:
    return Step(kind, _names(units), Action(action, _names(units)))


def _names(units: list[Unit]) -> tuple[str, ...]:
    return tuple(unit.name for unit in units)
