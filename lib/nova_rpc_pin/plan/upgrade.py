"""The input to every part of a plan: the state of one cloud, and the upgrade that is asked of it."""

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

CHARM_SERIES = ("focal", "jammy", "noble", "resolute")  # The series that our charm is packed for.


@dataclass(frozen=True)
class Choices:
    """The operator's command-line choices, and the application options that are set in Juju."""

    batch_size: str | None = None  # If set, this overrides the charm's `batch-size` option.
    selection: Selection = field(default_factory=Selection)
    origin: str | None = None  # If set, packages come from this origin instead of the public archive.
    # The options of each application, if they have been read. `juju status` does not show them.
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
        """Return the applications that show the target release, although only one of their units may have it."""
        apps = [] if self.progress.projects else self.status.of_charm(*CHARMS)
        return [app.name for app in apps if len(app.units) > 1 and app.shown_release() == self.target.number]

    @property
    def charm_can_run(self) -> bool:
        units = (unit for app in self.status.of_charm(*CHARMS) for unit in app.units)
        series = {unit.series or next(iter(self.source.ubuntu[-1:]), "noble") for unit in units}
        return self.status.juju >= (2, 9) and series <= {*CHARM_SERIES}

    @property
    def gateways(self) -> list[Application]:
        """Return the neutron-gateway applications, if the source release runs a Nova service on them."""
        has_nova = self.source <= BY_NAME[table.LAST_WITH_NOVA_ON_GATEWAYS]
        return self.status.of_charm("neutron-gateway") if has_nova else []

    def option(self, app: Application, name: str) -> str | None:
        return self.choices.options.get(app.name, {}).get(name)

    def has_target(self, app: Application, unit: Unit) -> bool:
        """Return whether the unit is known to have the target's packages.

        Without the unit's report, the application's version proves that only if there is a single unit.
        """
        if state := self.progress.unit(unit.name):
            return state.release >= self.target.number
        return len(app.units) == 1 and (app.shown_release() or 0) >= self.target.number

    def needs_restart(self, app: Application, unit: Unit) -> bool:
        return not self.has_target(app, unit) or Flag.OUTDATED in self.progress.flags(unit.name)

    def is_drained(self, unit: Unit) -> bool:
        """Return whether the upgrade has drained the unit, and has yet to put it back in service."""
        return Flag.DRAINED in self.progress.flags(unit.name)

    def is_left_out(self, app: Application, unit: Unit) -> bool:
        state = self.progress.unit(unit.name)
        if not unit.reachable or (state and Flag.EXCLUDED in state.flags):
            return True
        is_chosen = self.choices.selection.includes(unit.name, state.host if state else "", unit.zone)
        return app.charm == COMPUTE and not is_chosen

    def is_paused(self, unit: Unit) -> bool:
        """Return whether the unit's own charm has paused it.

        `juju status` can hide a pause, so the unit's report is preferred.
        """
        state = self.progress.unit(unit.name)
        if state is None or self.progress.is_of_an_earlier_charm:
            return unit.health is Health.PAUSED
        return Flag.PRINCIPAL_PAUSED in state.flags

    def pauser(self, unit: Unit) -> str | None:
        """Return the name of the paused unit: this unit, or else its hacluster. Return None if neither is paused."""
        if self.is_paused(unit):
            return unit.name
        cluster = self.status.subordinate(unit, "hacluster")
        return cluster.name if cluster and cluster.health is Health.PAUSED else None

    def stopped_by_others(self, unit: Unit) -> bool:
        flags = self.progress.flags(unit.name)
        is_stopped = self.is_paused(unit) or Flag.PAUSED in flags or Flag.STOPPED_ON_PURPOSE in flags
        return is_stopped and not self.is_drained(unit)

    def is_unfinished(self, app: Application, unit: Unit) -> bool:
        return self.needs_restart(app, unit) or self.is_drained(unit)

    def to_do(self, app: Application) -> list[Unit]:
        """Return the application's units that the plan still has to upgrade or put back in service."""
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
        """Return whether the whole cloud has already run the target, so that any old unit has turned up since."""
        state = self.progress.of(project)
        return state is not None and state.uniform >= self.target.number

    def has_begun(self, app: Application) -> bool:
        """Return whether any unit of the application has been, or is being, upgraded.

        If so, the application's charm and options have already been set for the target.
        """
        return any(self.has_target(app, unit) or self.is_drained(unit) for unit in app.units)

    @property
    def control_plane(self) -> list[Application]:
        return [app for app in self.status.of_project(NOVA) if app.charm != COMPUTE]

    @property
    def nova_has_begun(self) -> bool:
        """Return whether the upgrade of Nova's control plane has begun.

        Computes count only if there is no control plane here, since another charm's upgrade may have upgraded them.
        """
        return any(map(self.has_begun, self.control_plane or self.status.of_project(NOVA)))

    def our_action(self, name: str, units: list[Unit], **params: str) -> Action:
        """Return a call of our charm's action `name`, on our subordinates of these principal units."""
        found = [self.status.subordinate(unit, OURS) for unit in units]
        names = tuple(each.name for each in found if each) if all(found) else ()
        return Action(name, names, tuple(params.items()), beside=tuple(unit.name for unit in units))
