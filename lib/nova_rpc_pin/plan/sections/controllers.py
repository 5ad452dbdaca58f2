"""The steps that take the control plane through its upgrade, one unit at a time, the leader first.

No pin covers the objects and task calls that Nova's APIs, conductors and schedulers send each other, so old and new
ones must not serve side by side. The first upgraded unit therefore takes over from all the others:

1. Its conductor and scheduler start and are checked, while its API is still out of haproxy.
2. The old conductors and schedulers stop.
3. Its API goes into service, and the old APIs come out.

Each of the others then joins it as it is upgraded. A step is left out for a unit that is known to be past it.
"""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from ...openstack.releases import BY_NAME
from ...text import by_unit
from ..juju_status import CONTROLLER, PLACEMENT, Application, Health, Unit
from ..progress import Flag
from ..steps import Action, Kind, Section, Step
from ..upgrade import Upgrade
from . import origin

# Each unit of these has a haproxy in front of them all.
_BEHIND_HAPROXY = (CONTROLLER, "ironic-api", PLACEMENT)
# These share a queue with their like. Our `pause` stops them without dropping a call, and their own does not.
_SHARE_A_QUEUE = (CONTROLLER, "nova-cell-controller")
# What the first upgraded unit runs before its conductor starts. None of these does any harm when it is repeated.
# Ironic's conductor charm syncs nothing. Nova's charms sync only on the unit that leads at that moment, never try
# again after a failure, and take a failure of the API's schema for a success.
_SCHEMA_COMMANDS = {
    CONTROLLER: ("nova-manage api_db sync", "nova-manage db sync"),
    "nova-cell-controller": ("nova-manage db sync --local_cell",),
    "ironic-conductor": ("ironic-dbsync upgrade",),
}
_FIRST_WITH_API_DATABASE = BY_NAME["mitaka"]


class _Pauser(NamedTuple):
    action: Callable[[str], Action]
    paused: bool


def leader_first(units: list[Unit]) -> list[Unit]:
    return sorted(units, key=lambda unit: (not unit.leader, by_unit(unit.name)))


class ControlPlane:
    """One application. It notes what its earlier steps have done, so that no later one repeats that."""

    def __init__(self, upgrade: Upgrade, app: Application) -> None:
        self._upgrade, self._app = upgrade, app
        self._drained = {unit for unit in app.units if upgrade.in_flight(unit)}
        self._paused = {unit for unit in app.units if Flag.PAUSED in upgrade.progress.flags(unit.name)}
        self._takes_over = upgrade.charm_can_run and app.charm in _SHARE_A_QUEUE

    def sections(self) -> Iterator[Section]:
        upgrade, app, units = self._upgrade, self._app, self._in_order()
        one_is_new = any(unit not in units and upgrade.has_target(app, unit) for unit in app.units)
        for at, unit in enumerate(units):
            old = [each for each in units[at + 1 :] if self._takes_over and upgrade.needs_restart(app, each)]
            title = f"{unit.name}{', the leader, first' if unit.leader and len(units) > 1 else ''}"
            if one_is_new or at:
                section = Section(title, list(self._join(unit, old)), app.name, urgent=self._takes_over)
            else:
                title += ". It then takes over from the others, so go on at once" if old else ""
                section = Section(title, list(self._take_over(unit, old)), app.name)
            yield origin.titled(section) if at else origin.first_of(upgrade, app, section)

    def _in_order(self) -> list[Unit]:
        """The leader alone syncs the schema. Only a unit that is further along goes before it."""
        upgrade, app = self._upgrade, self._app
        units = leader_first(upgrade.to_do(app))
        return sorted(units, key=lambda u: (not upgrade.has_target(app, u), u.health is not Health.PAUSED))

    def _take_over(self, unit: Unit, old: list[Unit]) -> Iterator[Step]:
        yield from self._out_of_service(unit)
        yield from self.upgrade_unit(unit)
        yield from self._check(unit)
        yield from self._stop_conductors(old)
        yield from self.enable(unit)

    def _join(self, unit: Unit, old: list[Unit]) -> Iterator[Step]:
        yield from self._out_of_service(unit)
        for other in old:
            yield from () if other in self._drained else self.drain(other)
        yield from self._stop_conductors(old)
        yield from self.upgrade_unit(unit)
        yield from self._check(unit)
        yield from self.enable(unit)

    def _out_of_service(self, unit: Unit) -> Iterator[Step]:
        """Even if it has been drained before, since a haproxy that has restarted forgets that."""
        if self._upgrade.needs_restart(self._app, unit) and not self.is_paused_by_its_charms(unit):
            yield from self.drain(unit)

    def upgrade_unit(self, unit: Unit) -> Iterator[Step]:
        """From its first pause to its last resume."""
        restart, pausers = self._upgrade.needs_restart(self._app, unit), list(self._pausers(unit))
        for pauser in pausers:
            if restart and not pauser.paused:
                yield _step(Kind.PAUSE, unit, pauser.action("pause"))
        if not self._upgrade.has_target(self._app, unit):
            yield _step(Kind.UPGRADE, unit, Action("openstack-upgrade", (unit.name,)))
        for command in self._schema_commands(unit):
            yield _step(Kind.SYNC_SCHEMA, unit, f"juju exec --unit {unit.name} '{command}'")
        for pauser in reversed(pausers):
            if restart or pauser.paused:
                yield _step(Kind.RESUME, unit, pauser.action("resume"))

    def _check(self, unit: Unit) -> Iterator[Step]:
        if self._upgrade.charm_can_run:
            action = self._upgrade.ours("check-host", [unit], release=self._upgrade.target.name)
            yield _step(Kind.CHECK_HOST, unit, action)

    def is_paused_by_its_charms(self, unit: Unit) -> bool:
        cluster = self._upgrade.status.subordinate(unit, "hacluster")
        return any(each and each.health is Health.PAUSED for each in (unit, cluster))

    def _is_paused(self, unit: Unit) -> bool:
        """Return whether the unit needs its charm's `resume`.

        After an upgrade the status of a paused leader says that it is migrating the database, and no longer that
        it is paused. So one that these steps have upgraded counts as paused for as long as a service is stopped.
        """
        upgrade = self._upgrade
        stopped = Flag.STOPPED in upgrade.progress.flags(unit.name)
        upgraded_here = upgrade.in_flight(unit) and upgrade.has_target(self._app, unit)
        return unit.health is Health.PAUSED or (upgraded_here and stopped)

    def _schema_commands(self, unit: Unit) -> tuple[str, ...]:
        """Return the commands that bring the schemas up to date, if this unit's conductor is the first new one."""
        upgrade, app = self._upgrade, self._app
        if app.charm == CONTROLLER and upgrade.target < _FIRST_WITH_API_DATABASE:
            return ()
        if app.charm not in _SCHEMA_COMMANDS or unit is not self._in_order()[0]:
            return ()
        is_first = not any(upgrade.has_target(app, other) for other in app.units if other is not unit)
        return _SCHEMA_COMMANDS[app.charm] if is_first else ()

    def _stop_conductors(self, units: list[Unit]) -> Iterator[Step]:
        if running := [unit for unit in units if unit not in self._paused]:
            self._paused.update(running)
            yield Step(Kind.PAUSE, tuple(unit.name for unit in running), self._upgrade.ours("pause", running))

    def drain(self, unit: Unit) -> Iterator[Step]:
        self._drained.add(unit)
        if self._upgrade.charm_can_run:
            yield _step(Kind.DRAIN, unit, self._on_its_balancers("drain-host", unit))

    def enable(self, unit: Unit) -> Iterator[Step]:
        if self._upgrade.charm_can_run:
            yield _step(Kind.ENABLE, unit, self._on_its_balancers("enable-host", unit))

    def _on_its_balancers(self, action: str, unit: Unit) -> Action:
        every = sorted((each for each in self._app.units if each.reachable), key=lambda u: by_unit(u.name))
        if self._app.charm in _BEHIND_HAPROXY and len(every) > 1:
            return self._upgrade.ours(action, every, api=unit.name)
        return self._upgrade.ours(action, [unit])

    def _pausers(self, unit: Unit) -> Iterator[_Pauser]:
        """Those that pause a unit, in their order. Pausing its hacluster moves the virtual address to another."""
        if cluster := self._upgrade.status.subordinate(unit, "hacluster"):
            yield _Pauser(lambda name: Action(name, (cluster.name,)), cluster.health is Health.PAUSED)
        if self._takes_over:
            yield _Pauser(lambda name: self._upgrade.ours(name, [unit]), unit in self._paused)
        # Pausing a gateway would stop its routers, which is more than an upgrade of Nova needs.
        if self._app.charm != "neutron-gateway":
            yield _Pauser(lambda name: Action(name, (unit.name,)), self._is_paused(unit))

    def restarts(self) -> Iterator[Step]:
        """For a cloud that is too old for our roll."""
        for unit in leader_first([unit for unit in self._app.units if unit.reachable]):
            pausers = list(self._pausers(unit))
            yield from (_step(Kind.PAUSE, unit, pauser.action("pause")) for pauser in pausers)
            yield from (_step(Kind.RESUME, unit, pauser.action("resume")) for pauser in pausers[::-1])


def _step(kind: Kind, unit: Unit, command: Action | str) -> Step:
    return Step(kind, (unit.name,), command)
