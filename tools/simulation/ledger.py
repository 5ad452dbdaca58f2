"""A record of what the charm had been told and what the operator had asked, against which the promises are checked.

The ledger reads the leader's orders for two facts only: what a unit had been told, and the moment from which the leader
could have known something.
"""

from __future__ import annotations

import collections
import json
from typing import Any

from rigs.juju.context import Context
from rigs.juju.entities import Task, Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.releases import RELEASES
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.ubuntu.processes import Process
from rigs.simulated.world import Effect

from . import truth
from .truth import HUB, PROJECTS

_NEWEST = max(release.number for release in RELEASES.values())


def order_for(unit: Unit) -> dict[str, Any]:
    """Return the order that this unit would read now."""
    views = {view.endpoint: view for view in unit.views.values() if view.created}
    view = views.get("member") or views.get("peers")
    text = view.relation.bags.get(view.remote_app.name, {}).get("nova-rpc-pin-order") if view else None
    return json.loads(text or "{}")


class Ledger:
    def __init__(self, cloud: SimulatedCloud) -> None:
        self._cloud = cloud
        self.guarded: set[Machine] = set()  # The machines on which the charm is installed.
        self.excluded: set[Machine] = set()
        # The machines that have ever been excluded, unrelated or removed.
        self.ever_out_of_sight: set[Machine] = set()
        self.gone: set[Machine] = set()  # The machines whose units were removed by force.
        self.ran_nova: set[Machine] = set()  # The machines on which Nova was running at their last report.
        # The time at which each machine was added or came back.
        self.arrived: dict[Machine, float] = collections.defaultdict(float)
        # The processes that were running when the charm was removed. Removal logs that they need a restart, and then
        # forgets them.
        self.outlived_us: set[Process] = set()
        # The apache2 processes that someone else started and that could not load Nova. The charm checks an API only
        # after a turn, so it cannot know about these.
        self.broken_by_others: set[Process] = set()

        self.rolls: dict[str, dict[str, Any]] = {project: {} for project in PROJECTS}
        self.checked_from = dict.fromkeys(PROJECTS, float("inf"))
        self.asked = False  # True while the operator has asked for a roll that is still checking or rolling.
        self.stopped_rolls: set[str] = set()  # The projects whose roll `stop-roll` has stopped.
        self.anyway: set[Machine] = set()  # The machines that `restart-anyway` has named in this roll.
        self.has_controller = True  # True if the last order asked a controller for a census.

        # For each machine and project, this holds the oldest release of each order that the machine may be acting on.
        self._counted: dict[tuple[Machine, str], list[int]] = collections.defaultdict(list)
        # The keys of `_counted` that were appended to for the running hook.
        self._just_counted: list[tuple[Machine, str]] = []
        self._outgoing: dict[tuple[Machine, str], int] = {}
        self._installed: dict[tuple[Machine, str], int] = {}
        cloud.world.observers.append(self._on_effect)

    def oldest_known_to(self, machine: Machine, project: str) -> int:
        """Return the oldest release that this machine is sure to know of, or 999 if it knows of none."""
        key = (machine, project)
        return min(max(self._counted[key], default=999), self._outgoing.get(key, 999))

    def has_had_an_order(self, machine: Machine) -> bool:
        return bool(self._counted[machine, "nova"])

    def before_hook(self, unit: Unit) -> dict[str, Any]:
        """Note and return the order that the unit's next hook will read.

        A hook may save that order and then die, so from now on the machine may act on it.
        """
        machine, order = self._cloud.machine(unit.name), order_for(unit)
        self._just_counted = []
        for project in machine.apt.installed:
            self._installed.setdefault((machine, project), machine.apt.installed[project].number)
            if oldest := order.get(project, {}).get("oldest"):
                self._counted[machine, project].append(oldest[0])
                self._just_counted.append((machine, project))
                if oldest[0] >= machine.apt.installed[project].number:
                    self._outgoing.pop((machine, project), None)
        if unit.tasks and unit.tasks[0].action in ("pin-rpc", "unpin-rpc"):
            self.asked = True
        return order

    def after_hook(self, context: Context, order: dict[str, Any]) -> None:
        unit, machine = context.unit, self._cloud.world.machines[context.unit.machine.hostname]
        for key in self._just_counted if context.skipped else ():
            self._counted[key].pop()  # The charm did not start, and the hook for this order is still to come.
        if context.hook.kind == "remove":
            self.guarded.discard(machine)
            self.outlived_us.update(machine.processes().values())
        elif not context.code and not context.skipped:
            self.guarded.add(machine)
            if not context.hook.remote_unit:  # A hook about another unit's report need not look at the order.
                self._has_seen(machine, order)
        if context.committed and not context.skipped:
            self._has_reported(machine)
            if unit.app.name == HUB and context.writes:
                self._follow_rolls(order_for(unit))
        if context.hook.task and context.hook.task.status == "completed":
            self._follow_action(context.hook.task, order)

    def _has_seen(self, machine: Machine, order: dict[str, Any]) -> None:
        for project in machine.apt.installed:
            if oldest := order.get(project, {}).get("oldest"):
                self._counted[machine, project] = [oldest[0]]

    def _has_reported(self, machine: Machine) -> None:
        if "nova" in machine.apt.installed and not truth.stopped(machine, "nova"):
            self.ran_nova.add(machine)
        else:
            self.ran_nova.discard(machine)

    def _follow_rolls(self, order: dict[str, Any]) -> None:
        for project in PROJECTS:
            roll = order.get(project, {}).get("roll", {})
            if roll and roll["serial"] != self.rolls[project].get("serial"):
                self.checked_from[project] = self._cloud.world.now
            same = all(roll.get(key) == self.rolls[project].get(key) for key in ("goal", "release"))
            if not same:
                self.stopped_rolls.discard(project)
                self.anyway = set() if project == "nova" else self.anyway
            self.rolls[project] = roll
        self.has_controller = "census" in order.get("nova", {})
        self.asked = self.asked and any(
            r.get("stage") in ("checking", "rolling") for r in self.rolls.values()
        )

    def _follow_action(self, task: Task, before: dict[str, Any]) -> None:
        if task.action == "stop-roll":
            rolls = {project: before.get(project, {}).get("roll", {}) for project in PROJECTS}
            self.stopped_rolls = {project for project, roll in rolls.items() if roll}
        if task.action in ("pin-rpc", "unpin-rpc"):
            self.stopped_rolls = set()
        if "restart-anyway" in task.params:
            self.anyway = set(map(self._cloud.machine, task.params["restart-anyway"].split(",")))

    def exclude(self, machine: Machine) -> None:
        self.excluded.add(machine)
        self.ever_out_of_sight.add(machine)

    def lose_sight_of(self, app: str) -> None:
        """Note that our units are leaving this application. Only a census can then tell the leader of its machines."""
        for unit in self._cloud.model.app(app).units:
            machine = self._cloud.machine(unit)
            if not app.startswith("nova-c") or machine.top_level:
                self.arrived[machine] = float("inf")
            self.ever_out_of_sight.add(machine)

    def forget(self, machine: Machine) -> None:
        """Note that the machine's unit was removed by force, or that the order that it had saved was wiped."""
        if not machine.powered:
            self.gone.add(machine)
            self.ever_out_of_sight.add(machine)
        for project in PROJECTS:
            self._counted[machine, project].append(_NEWEST)

    def _on_effect(self, effect: Effect) -> None:
        key = (effect.machine, effect.subject)
        if effect.kind in ("start", "reload") and effect.cause != "charm" and not effect.process.release:
            self.broken_by_others.add(effect.process)
        if effect.kind == "unpack" and key in self._installed:
            now = effect.machine.apt.installed[effect.subject].number
            if effect.machine in self.guarded and self._installed[key] < now:
                self._outgoing.setdefault(key, self._installed[key])
            self._installed[key] = now
