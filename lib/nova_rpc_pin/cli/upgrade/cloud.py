"""What a run knows of the cloud: Juju's status, the leader's view, and what units have answered since."""

from __future__ import annotations

import json
from typing import Callable

from ...plan import planner
from ...plan.juju_status import CHARMS, COMPUTE, CONTROLLER, OURS, Health, JujuStatus, application_of
from ...plan.progress import Flag, Progress, UnitState
from ...plan.sections import deployment
from ...text import some
from .. import rpc_status
from .client import Answer, Juju, Stopped

LOOK_SECONDS = 5
_CATCH_UP_SECONDS = 600
_OF_AN_UPGRADE = {Flag.DRAINED, Flag.PAUSED, Flag.OUTDATED}


class Cloud:
    def __init__(self, juju: Juju, status: JujuStatus) -> None:
        self._juju, self.status = juju, status
        planner.require_nova(self.status)
        if not self.status.of_charm(CONTROLLER):
            raise Stopped(
                f"this model has no {CONTROLLER}, and a cloud across models is not supported: "
                "follow `nova-rpc-pin plan` in each model"
            )
        if not self.status.named(OURS):
            raise Stopped(
                f"the {OURS} charm is not deployed in this model: `nova-rpc-pin plan` gives the commands"
            )
        self.leader = f"{deployment.hub(self.status)}/leader"
        self._heard = juju.progress(self.leader)
        # A report reaches the leader only after its hooks. A unit's own answer is never behind.
        self._answered: dict[str, dict[str, UnitState]] = {}
        self._require_one_model()

    def _require_one_model(self) -> None:
        units = (unit.unit for state in self._heard.projects.values() for unit in state.counted)
        known = {unit.name for app in self.status.of_charm(*CHARMS) for unit in app.units}
        if others := [name for name in units if name not in known]:
            raise Stopped(
                f"{some(others, 3)} is in another model, or is of no stock charm, and this upgrades neither: "
                "follow `nova-rpc-pin plan`"
            )

    @property
    def progress(self) -> Progress:
        projects = self._heard.projects.items()
        return Progress({n: state.with_units(self._answered.get(n, {}).values()) for n, state in projects})

    def is_compute(self, unit: str) -> bool:
        return application_of(unit) in self.status.named(COMPUTE)

    def take_in(self, answer: Answer) -> None:
        for project, entry in json.loads(answer.results.get("state", "{}")).items():
            state = rpc_status.unit_state(entry)
            self._answered.setdefault(project, {})[state.unit] = state

    def look_at_units(self) -> None:
        self.status = self._juju.status()
        if self._unexplained_pauses():
            self._heard = self._juju.progress(self.leader)

    def _unexplained_pauses(self) -> bool:
        """A run that was killed may have drained such a unit just before, and the leader not have heard yet."""
        progress = self.progress
        units = (unit for app in self.status.of_charm(*CHARMS) for unit in app.units)
        return any(u.health is Health.PAUSED and Flag.DRAINED not in progress.flags(u.name) for u in units)

    def look(self) -> None:
        """At everything, once the leader has heard what the units have told us."""
        deadline = self._juju.now() + _CATCH_UP_SECONDS
        self._heard = self._juju.progress(self.leader)
        while behind := self._not_yet_heard():
            if self._juju.now() > deadline:
                raise Stopped(
                    f"{self.leader} has not heard the last report of {some(behind, 3)}: see `juju status`"
                )
            self._juju.sleep(LOOK_SECONDS)
            self._heard = self._juju.progress(self.leader)
        self._answered = {}
        self.status = self._juju.status()

    def _not_yet_heard(self) -> list[str]:
        behind = []
        for answered in (state for states in self._answered.values() for state in states.values()):
            heard = self._heard.unit(answered.unit)
            if heard and (
                heard.release < answered.release or (heard.flags - answered.flags) & _OF_AN_UPGRADE
            ):
                behind.append(answered.unit)
        return behind

    def watch(self, over: Callable[[Progress], bool]) -> None:
        """Until this holds of the leader's view. Of the units it has only the first page, which is one call."""
        while not over(rpc_status.read_first(self._juju.page(self.leader, 1))):
            self._juju.sleep(LOOK_SECONDS)
