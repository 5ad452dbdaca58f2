"""A run's view of the cloud: Juju's status, the leader's `rpc-status`, and the units' answers since then."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Collection

from ...openstack.projects import NOVA
from ...openstack.table import Release
from ...plan import planner, route
from ...plan.juju_status import CHARMS, CONTROLLER, OURS, Health, JujuStatus
from ...plan.planner import Plan
from ...plan.progress import Flag, Progress
from ...plan.sections import deployment
from ...plan.upgrade import Choices, Upgrade
from ...text import application_of, some
from .. import rpc_status
from . import settings
from .juju.client import ActionAnswer, Juju
from .leader_client import Leader
from .stops import Stopped


def leader_of(status: JujuStatus) -> str:
    """Return `<application>/leader` for our charm's hub. Raise if the command cannot upgrade this cloud."""
    planner.require_nova(status)
    if not status.of_charm(CONTROLLER):
        raise Stopped(
            f"this model has no {CONTROLLER}, and a cloud across models is not supported",
            "Follow `nova-rpc-pin plan` in each model.",
        )
    if not status.named(OURS):
        raise Stopped(
            f"the {OURS} charm is not deployed in this model", "`nova-rpc-pin plan` gives the commands."
        )
    return f"{deployment.hub(status)}/leader"


def without(status: JujuStatus, names: Collection[str]) -> JujuStatus:
    """Return the status as if these units could not be reached."""
    if not names:
        return status
    apps = list(status.applications)
    for at, app in enumerate(apps):
        if app.name in map(application_of, names):
            units = (replace(u, health=Health.AGENT_LOST) if u.name in names else u for u in app.units)
            apps[at] = replace(app, units=tuple(units))
    return replace(status, applications=tuple(apps))


class Cloud:
    def __init__(self, juju: Juju, leader: Leader, status: JujuStatus, choices: Choices) -> None:
        self._juju, self._leader, self.status = juju, leader, status
        self.options: dict[str, dict[str, str]] = {}  # The options of each application, by its name.
        self.choices = replace(choices, options=self.options)
        self.progress = Progress()

    async def reload(self) -> None:
        """Load the status, the leader's view and the applications' options again."""
        await self.look_at_agents()
        await self.hear_the_leader()
        await self.read_options()

    async def read_options(self) -> None:
        self.options.update(await settings.read(self._juju, self.status))

    def note_switched_on(self, apps: tuple[str, ...]) -> None:
        if nova := self.progress.of(NOVA):
            self.progress = Progress({**self.progress.projects, NOVA.name: replace(nova, switched_on=apps)})

    async def look_at_agents(self) -> None:
        self.status = await self._juju.status()

    async def hear_the_leader(self) -> None:
        self.progress = await self._leader.progress()
        if self.progress.is_of_an_earlier_charm:
            why = f"the {OURS} charm is of an earlier revision than this command"
            raise Stopped(why, "Refresh each of its applications, and then run the same command again.")
        known = {unit.name for app in self.status.of_charm(*CHARMS) for unit in app.units}
        counted = (unit.unit for state in self.progress.projects.values() for unit in state.counted)
        if others := [name for name in counted if name not in known]:
            raise Stopped(
                f"{some(others, 3)} is in another model or does not run a stock charm, so this command cannot "
                "upgrade it",
                "Follow `nova-rpc-pin plan`.",
            )

    def take_in(self, answer: ActionAnswer) -> None:
        """Record the state that one of our units returned with an action's answer. The leader learns it only later."""
        for project, entry in json.loads(answer.results.get("state", "{}")).items():
            if project not in self.progress.projects:
                continue  # The leader does not know of this project yet.
            own, units = rpc_status.unit_state(entry), self.progress.projects[project].units
            heard = units.get(own.unit, own)
            # Only the leader knows which units are excluded.
            flags = (own.flags - {Flag.EXCLUDED}) | (heard.flags & {Flag.EXCLUDED})
            units[own.unit] = replace(heard, release=own.release, flags=flags)

    async def look_at(self, application: str) -> None:
        """Reload the status of one application, which shows whether its hacluster is paused."""
        seen = {app.name: app for app in (await self._juju.status(application)).applications}
        apps = (
            seen.get(app.name, app) if app.name == application else app for app in self.status.applications
        )
        self.status = replace(self.status, applications=tuple(apps))

    def mark_as_lost(self, names: Collection[str]) -> None:
        self.status = without(self.status, names)

    def next_target(self, final: Release) -> Release:
        return route.next_target(self.status, self.progress, final)

    def plan(self, target: Release) -> Plan:
        return planner.from_status(self.status, self.progress, target, self.choices)

    def upgrade(self, plan: Plan) -> Upgrade:
        """Return the `Upgrade` for this plan's hop, with the cloud's current state."""
        return Upgrade(self.status, self.progress, plan.source, plan.target, self.choices)
