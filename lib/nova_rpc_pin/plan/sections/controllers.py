"""The steps that take the control plane through its upgrade, one unit at a time, the leader first.

No pin covers the objects and task calls that Nova's APIs, conductors and schedulers send each other, so old and new
ones must not serve side by side. The first upgraded unit therefore takes over from all the others:

1. Its conductor and scheduler start and are checked, while its API is still out of haproxy.
2. The old conductors and schedulers stop.
3. Its API goes into service, and the old APIs come out.

Each of the others then joins it as it is upgraded. A step is left out for a unit that is known to be past it.
"""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple, Sequence

from ...openstack.projects import Project
from ...openstack.releases import BY_NAME
from ...openstack.table import Release
from ...protocol.rollout.schedule import place_in_upgrade
from ...text import by_unit
from ..juju_status import COMPUTE, CONTROLLER, PLACEMENT, Application, Health, Unit
from ..progress import Flag
from ..steps import Action, Section, Step, StepKind
from ..upgrade import Upgrade
from . import fetching, origin

# Each unit of these charms runs a haproxy that balances requests across all the application's units.
_BEHIND_HAPROXY = (CONTROLLER, "ironic-api", PLACEMENT)
# The units of these charms share RPC queues. Our `pause` stops them without dropping a call, and the stock `pause` does
# not.
_SHARE_A_QUEUE = (CONTROLLER, "nova-cell-controller")
# Without our charm, the first upgraded unit runs these before its conductor starts, in place of `sync-schemas`.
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


def unproven_steps(upgrade: Upgrade, project: Project) -> Iterator[Step]:
    """Yield the upgraded controllers' steps that must not be missed, and that the cloud cannot show to be done.

    These are the schema sync, and putting each API back in the haproxy of any peer that was unreachable at the time.
    """
    for app in upgrade.status.of_project(project):
        plane = ControlPlane(upgrade, app)
        units = plane.finished_units()
        if units and app.charm in _SCHEMA_COMMANDS:
            yield _step(StepKind.SYNC_SCHEMA, units[0], upgrade.our_action("sync-schemas", units[:1]))
        if app.charm in _BEHIND_HAPROXY and len(app.units) > 1:
            yield from (step for unit in units for step in plane.enable(unit))


class ControlPlane:
    """The builder of one control-plane application's steps.

    It remembers what the steps that it has already yielded do, so that no later step repeats them.
    """

    def __init__(self, upgrade: Upgrade, app: Application) -> None:
        self._upgrade, self._app = upgrade, app
        self._drained = {unit for unit in app.units if upgrade.is_drained(unit)}
        self._paused = {unit for unit in app.units if Flag.PAUSED in upgrade.progress.flags(unit.name)}
        self._takes_over = upgrade.charm_can_run and app.charm in _SHARE_A_QUEUE
        self._planned: list[Unit] = []  # The units whose upgrade is finished by the steps yielded so far.

    def sections(self) -> Iterator[Section]:
        upgrade, app, units = self._upgrade, self._app, self._in_order()
        for at, unit in enumerate(units):
            title = f"{unit.name}{', the leader, first' if unit.leader and len(units) > 1 else ''}"
            if self.old_besides(unit) and not self.finished_units():
                title += ". It then takes over from the others, so continue without delay"
            steps = [*self.fetch(unit), *self.until_healthy(unit), *self.back_in_service(unit)]
            section = Section(title, steps, app.name)
            self._planned.append(unit)
            yield origin.with_upgrade_title(section) if at else origin.first_of(upgrade, app, section)

    def _in_order(self) -> list[Unit]:
        upgrade, app = self._upgrade, self._app

        def place(unit: Unit) -> tuple[bool, ...]:
            has_target = upgrade.has_target(app, unit)
            return place_in_upgrade(
                is_upgraded=has_target, is_paused=upgrade.is_paused(unit), leads=unit.leader
            )

        return sorted(leader_first(upgrade.to_do(app)), key=place)

    def finished_units(self) -> list[Unit]:
        """Return the units that are upgraded and reachable. Old units must not serve alongside them."""
        upgrade, app = self._upgrade, self._app
        present = (unit for unit in app.units if not upgrade.is_left_out(app, unit))
        return [unit for unit in present if unit in self._planned or not upgrade.is_unfinished(app, unit)]

    def old_besides(self, unit: Unit) -> list[Unit]:
        """Return the old units that this one takes over from."""
        others = (each for each in self._in_order() if each != unit and each not in self._planned)
        return [each for each in others if self._takes_over and self._upgrade.needs_restart(self._app, each)]

    def fetch(self, unit: Unit) -> Iterator[Step]:
        """Yield the step that downloads packages for this unit, and for the old units that its take-over will stop."""
        units = [each for each in (unit, *self.old_besides(unit)) if each not in self._paused]
        return fetching.fetch(self._upgrade, self._app, units)

    def until_healthy(self, unit: Unit) -> Iterator[Step]:
        """Yield the steps from the unit's drain up to its health check.

        The unit is drained even if it was drained before, because haproxy forgets a drain when it restarts.
        """
        if self._upgrade.needs_restart(self._app, unit) and not self._upgrade.pauser(unit):
            yield from self._drain_and_stop(unit) if self._has_a_compute(unit) else self.drain(unit)
        if self.finished_units():
            old = self.old_besides(unit)
            for other in old:
                yield from () if other in self._drained else self.drain(other)
            yield from self._stop_conductors(old)
        yield from self.upgrade_unit(unit)
        yield from self._check(unit, self._upgrade.target)

    def back_in_service(self, unit: Unit) -> Iterator[Step]:
        """Yield the steps that put the unit back in service, with whatever remains of its take-over."""
        old = self.old_besides(unit)
        yield from self._stop_conductors(old)
        yield from self.enable(unit)
        for other in old:
            yield from self.drain(other)

    def put_back(self, unit: Unit, release: Release) -> Iterator[Step]:
        """Yield the steps that return a unit to service on the old release, which it still has.

        The unit may also be a compute. An old controller stays out of service while an upgraded one serves.
        """
        if self._takes_over and self.finished_units():
            return
        paused = [pauser for pauser in self._pausers(unit) if pauser.paused]
        yield from (_step(StepKind.RESUME, unit, pauser.action("resume")) for pauser in reversed(paused))
        yield from self._check(unit, release) if paused else ()
        yield from self.enable(unit)

    def upgrade_unit(self, unit: Unit) -> Iterator[Step]:
        """Yield the unit's steps from its first pause to its last resume."""
        restart, pausers = self._upgrade.needs_restart(self._app, unit), list(self._pausers(unit))
        for pauser in pausers:
            if restart and not pauser.paused:
                yield _step(StepKind.PAUSE, unit, pauser.action("pause"))
        if not self._upgrade.has_target(self._app, unit):
            yield _step(StepKind.UPGRADE, unit, Action("openstack-upgrade", (unit.name,)))
        yield from (_step(StepKind.SYNC_SCHEMA, unit, command) for command in self._schema_commands(unit))
        is_stopped = Flag.STOPPED in self._upgrade.progress.flags(unit.name)
        for pauser in reversed(pausers):
            if restart or pauser.paused or is_stopped:
                yield _step(StepKind.RESUME, unit, pauser.action("resume"))
            if pauser is pausers[-1] and self._is_new_among_old(unit):
                # The stock `resume` has just started the unit's haproxy, which has forgotten the drain.
                yield _step(StepKind.DRAIN, unit, self._upgrade.our_action("drain-host", [unit]))

    def _is_new_among_old(self, unit: Unit) -> bool:
        """Return whether old controllers still serve in place of this one, so that its API must take no request."""
        flags = self._upgrade.progress.flags
        old = [other for other in self.old_besides(unit) if other not in self._paused]
        serving = [other for other in old if Flag.STOPPED not in flags(other.name)]
        return self._app.charm in _BEHIND_HAPROXY and bool(serving) and not self.finished_units()

    def _check(self, unit: Unit, release: Release) -> Iterator[Step]:
        if self._upgrade.charm_can_run and self._app.charm != PLACEMENT:
            yield _step(
                StepKind.CHECK_HOST,
                unit,
                self._upgrade.our_action("check-host", [unit], release=release.name),
            )

    def _has_a_compute(self, unit: Unit) -> bool:
        """Return whether this controller shares its machine with a compute.

        A plan allows that only if the controller is its application's only unit.
        """
        computes = (each for app in self._upgrade.status.of_charm(COMPUTE) for each in app.units)
        return self._takes_over and any(each.machine == unit.machine != "" for each in computes)

    def _drain_and_stop(self, unit: Unit) -> Iterator[Step]:
        yield _step(StepKind.DRAIN, unit, self._upgrade.our_action("drain-host", [unit], stop="if-idle"))

    def _schema_commands(self, unit: Unit) -> Sequence[Action | str]:
        """Return the commands that bring the schemas up to date, if this unit's conductor is the first new one."""
        upgrade, app = self._upgrade, self._app
        if app.charm == CONTROLLER and upgrade.target < _FIRST_WITH_API_DATABASE:
            return ()
        if app.charm not in _SCHEMA_COMMANDS or self.finished_units():
            return ()
        if upgrade.charm_can_run:
            return [upgrade.our_action("sync-schemas", [unit])]
        return [f"juju exec --unit {unit.name} '{command}'" for command in _SCHEMA_COMMANDS[app.charm]]

    def _stop_conductors(self, units: list[Unit]) -> Iterator[Step]:
        if running := [unit for unit in units if unit not in self._paused]:
            self._paused.update(running)
            yield Step(
                StepKind.PAUSE,
                tuple(unit.name for unit in running),
                self._upgrade.our_action("pause", running),
            )

    def drain(self, unit: Unit) -> Iterator[Step]:
        self._drained.add(unit)
        if self._upgrade.charm_can_run:
            yield _step(StepKind.DRAIN, unit, self._on_its_balancers("drain-host", unit))

    def enable(self, unit: Unit) -> Iterator[Step]:
        if self._upgrade.charm_can_run:
            yield _step(StepKind.ENABLE, unit, self._on_its_balancers("enable-host", unit))

    def _on_its_balancers(self, action: str, unit: Unit) -> Action:
        every = sorted((each for each in self._app.units if each.reachable), key=lambda u: by_unit(u.name))
        if self._app.charm in _BEHIND_HAPROXY and len(every) > 1:
            return self._upgrade.our_action(action, every, api=unit.name)
        return self._upgrade.our_action(action, [unit])

    def _pausers(self, unit: Unit) -> Iterator[_Pauser]:
        """Yield each charm whose `pause` action applies to this unit, in the order in which they are paused.

        Pausing the unit's hacluster moves the virtual address to another unit.
        """
        if cluster := self._upgrade.status.subordinate(unit, "hacluster"):
            yield _Pauser(lambda name: Action(name, (cluster.name,)), cluster.health is Health.PAUSED)
        if self._takes_over or unit in self._paused:
            yield _Pauser(lambda name: self._upgrade.our_action(name, [unit]), unit in self._paused)
        # Pausing a gateway would stop its routers, which is more than an upgrade of Nova needs.
        if self._app.charm != "neutron-gateway":
            yield _Pauser(lambda name: Action(name, (unit.name,)), self._upgrade.is_paused(unit))

    def restarts(self) -> Iterator[Step]:
        """Yield the steps that restart each unit in turn, for a cloud that is too old for our charm."""
        for unit in leader_first([unit for unit in self._app.units if unit.reachable]):
            pausers = list(self._pausers(unit))
            yield from (_step(StepKind.PAUSE, unit, pauser.action("pause")) for pauser in pausers)
            yield from (_step(StepKind.RESUME, unit, pauser.action("resume")) for pauser in pausers[::-1])


def _step(kind: StepKind, unit: Unit, command: Action | str) -> Step:
    return Step(kind, (unit.name,), command)
