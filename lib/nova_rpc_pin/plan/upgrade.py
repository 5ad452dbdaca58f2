"""All that the parts of a plan go by: one cloud, and one upgrade of it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Mapping

from ..openstack import table
from ..openstack.projects import NOVA, Project
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..protocol.options import Options
from ..protocol.order import Selection
from ..protocol.rollout.schedule import Limits
from .juju_status import CHARMS, COMPUTE, OURS, Application, Health, JujuStatus, Unit
from .progress import Flag, Progress
from .steps import Action

CHARM_SERIES = ("focal", "jammy", "noble", "resolute")  # Those that our charm is packed for.


@dataclass(frozen=True)
class Choices:
    """What the operator has asked for, and has set in Juju."""

    batch_size: str | None = None  # In place of the charm's option.
    selection: Selection = field(default_factory=Selection)
    origin: str | None = None  # In place of the public archive.
    # The options of each application, where they have been read. A status does not show them.
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Upgrade:
    status: JujuStatus
    progress: Progress
    source: Release
    target: Release
    choices: Choices = field(default_factory=Choices)

    @property
    def limits(self) -> Limits:
        nova = self.progress.of(NOVA)
        options = nova.options if nova else Options()
        size = self.choices.batch_size or options.batch_size
        return Limits(size, options.max_share, nova.proven if nova else {})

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

    def option(self, app: Application, name: str) -> str | None:
        return self.choices.options.get(app.name, {}).get(name)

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

    def is_left_out(self, app: Application, unit: Unit) -> bool:
        state = self.progress.unit(unit.name)
        if not unit.reachable or (state and Flag.EXCLUDED in state.flags):
            return True
        is_chosen = self.choices.selection.includes(unit.name, state.host if state else "", unit.zone)
        return app.charm == COMPUTE and not is_chosen

    def is_paused(self, unit: Unit) -> bool:
        """Return whether its own charm has paused it. A status can hide that, so the unit's report comes first."""
        state = self.progress.unit(unit.name)
        if state is None or self.progress.is_of_an_earlier_charm:
            return unit.health is Health.PAUSED
        return Flag.PRINCIPAL_PAUSED in state.flags

    def pauser(self, unit: Unit) -> str | None:
        """Return the unit whose `pause` is in force here: this one, or else its hacluster."""
        if self.is_paused(unit):
            return unit.name
        cluster = self.status.subordinate(unit, "hacluster")
        return cluster.name if cluster and cluster.health is Health.PAUSED else None

    def stopped_by_others(self, unit: Unit) -> bool:
        flags = self.progress.flags(unit.name)
        is_stopped = self.is_paused(unit) or Flag.PAUSED in flags or Flag.STOPPED_ON_PURPOSE in flags
        return is_stopped and not self.in_flight(unit)

    def is_unfinished(self, app: Application, unit: Unit) -> bool:
        return self.needs_restart(app, unit) or self.in_flight(unit)

    def to_do(self, app: Application) -> list[Unit]:
        return [u for u in app.units if self.is_unfinished(app, u) and not self.is_left_out(app, u)]

    def old_units(self, app: Application) -> list[Unit]:
        """Return the units whose packages these steps upgrade."""
        return [unit for unit in self.to_do(app) if not self.has_target(app, unit)]

    def due_before(self, app: Application, project: Project) -> list[Unit]:
        """Return the units of the control plane that go before this application, and do not yet run the target."""
        earlier = itertools.takewhile(
            lambda each: each.charm not in (app.charm, COMPUTE), self.status.of_project(project)
        )
        return [unit for each in earlier for unit in self.to_do(each) if self.needs_restart(each, unit)]

    def has_only_stragglers(self, project: Project) -> bool:
        """Return whether the whole cloud has run the target, so that what is old has turned up since."""
        state = self.progress.of(project)
        return state is not None and state.uniform >= self.target.number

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
