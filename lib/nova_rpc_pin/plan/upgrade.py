"""All that the parts of a plan go by: one cloud, and one upgrade of it."""

from __future__ import annotations

from dataclasses import dataclass

from ..openstack import table
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..protocol.options import Options
from .juju_status import CHARMS, COMPUTE, OURS, Application, Health, JujuStatus, Unit
from .progress import Flag, Progress
from .steps import Action

CHARM_SERIES = ("focal", "jammy", "noble", "resolute")  # Those that our charm is packed for.


@dataclass(frozen=True)
class Pace:
    """How the computes are put in waves."""

    batch_size: str | None = None  # In place of the charm's option.
    postponed: frozenset[str] = frozenset()  # Those that were busy at their turn, and now go last.
    stuck: frozenset[str] = frozenset()  # Those of them that were still busy then. They get no wave.


@dataclass(frozen=True)
class Upgrade:
    status: JujuStatus
    progress: Progress
    source: Release
    target: Release
    pace: Pace = Pace()

    @property
    def batch_size(self) -> str:
        nova = self.progress.of(NOVA)
        return self.pace.batch_size or (nova.batch_size if nova else Options.batch_size)

    @property
    def in_doubt(self) -> list[str]:
        """The applications that show the target, which may be the doing of only one of their units."""
        apps = [] if self.progress.projects else self.status.of_charm(*CHARMS)
        return [app.name for app in apps if len(app.units) > 1 and app.shown_release() == self.target.number]

    @property
    def charm_can_run(self) -> bool:
        units = (unit for app in self.status.of_charm(*CHARMS) for unit in app.units)
        series = {unit.series or next(iter(self.source.ubuntu[-1:]), "noble") for unit in units}
        return self.status.juju >= (2, 9) and series <= {*CHARM_SERIES}

    @property
    def gateways(self) -> list[Application]:
        """Those that run a service of Nova's."""
        has_nova = self.source <= BY_NAME[table.LAST_WITH_NOVA_ON_GATEWAYS]
        return self.status.of_charm("neutron-gateway") if has_nova else []

    def has_target(self, app: Application, unit: Unit) -> bool:
        """Whether it is known to have the packages. An application's version proves that only of a lone unit."""
        if state := self.progress.unit(unit.name):
            return state.release >= self.target.number
        return len(app.units) == 1 and (app.shown_release() or 0) >= self.target.number

    def needs_restart(self, app: Application, unit: Unit) -> bool:
        return not self.has_target(app, unit) or Flag.OUTDATED in self.progress.flags(unit.name)

    def in_flight(self, unit: Unit) -> bool:
        """These steps have taken it out of service, and have yet to put it back."""
        return Flag.DRAINED in self.progress.flags(unit.name)

    def is_left_out(self, unit: Unit) -> bool:
        excluded = Flag.EXCLUDED in self.progress.flags(unit.name)
        return not unit.reachable or (excluded and not self.in_flight(unit))

    def paused_by_others(self, unit: Unit) -> bool:
        paused = unit.health is Health.PAUSED or Flag.PAUSED in self.progress.flags(unit.name)
        return paused and not self.in_flight(unit)

    def to_do(self, app: Application) -> list[Unit]:
        units = (unit for unit in app.units if not self.is_left_out(unit))
        return [unit for unit in units if self.needs_restart(app, unit) or self.in_flight(unit)]

    def has_begun(self, app: Application) -> bool:
        """Whether a unit of it has been, or is being, upgraded. Then its charm and options are as they should be."""
        return any(self.has_target(app, unit) or self.in_flight(unit) for unit in app.units)

    @property
    def control_plane(self) -> list[Application]:
        return [app for app in self.status.of_project(NOVA) if app.charm != COMPUTE]

    @property
    def nova_has_begun(self) -> bool:
        """A compute does not show that, since another charm's upgrade may have taken it ahead."""
        return any(map(self.has_begun, self.control_plane or self.status.of_project(NOVA)))

    def ours(self, name: str, units: list[Unit], **params: str) -> Action:
        """One of our actions, for our units beside these."""
        found = [self.status.subordinate(unit, OURS) for unit in units]
        names = tuple(each.name for each in found if each) if all(found) else ()
        return Action(name, names, tuple(params.items()), beside=tuple(unit.name for unit in units))
