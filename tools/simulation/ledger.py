"""What the charm had been told, and what the operator had asked, at each moment. The promises are judged by it.

The orders are read only for what they are in the promises: the knowledge that a unit had been given, and the moment
from which the leader could have known something.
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
    """What this unit would read now."""
    views = {view.endpoint: view for view in unit.views.values() if view.created}
    view = views.get("member") or views.get("peers")
    text = view.relation.bags.get(view.remote_app.name, {}).get("nova-rpc-pin-order") if view else None
    return json.loads(text or "{}")


class Ledger:
    def __init__(self, cloud: SimulatedCloud) -> None:
        self._cloud = cloud
        self.guarded: set[Machine] = set()  # Where the charm is installed.
        self.excluded: set[Machine] = set()
        self.ever_out_of_sight: set[Machine] = set()  # Excluded, unrelated or removed.
        self.gone: set[Machine] = set()  # Removed by force.
        self.ran_nova: set[Machine] = set()  # Whose last report was of a running Nova.
        # When each machine was added, or came back.
        self.arrived: dict[Machine, float] = collections.defaultdict(float)
        # Removal logs that these need a restart, and then forgets them.
        self.outlived_us: set[Process] = set()
        # An apache2 that could not load Nova when someone else started it. Only after a turn do we ask an API.
        self.broken_by_others: set[Process] = set()

        self.rolls: dict[str, dict[str, Any]] = {project: {} for project in PROJECTS}
        self.checked_from = dict.fromkeys(PROJECTS, float("inf"))
        self.asked = False  # For a roll.
        self.stopped_rolls: set[str] = set()  # The projects whose roll `stop-roll` has stopped.
        self.anyway: set[Machine] = set()  # Named by `restart-anyway` in this roll.
        self.has_controller = True  # By the last order.

        # For each machine and project: the oldest release counted by each order that it may be acting on.
        self._counted: dict[tuple[Machine, str], list[int]] = collections.defaultdict(list)
        self._just_counted: list[tuple[Machine, str]] = []  # For the hook that is running.
        self._outgoing: dict[tuple[Machine, str], int] = {}
        self._installed: dict[tuple[Machine, str], int] = {}
        cloud.world.observers.append(self._on_effect)

    def oldest_known_to(self, machine: Machine, project: str) -> int:
        key = (machine, project)
        return min(max(self._counted[key], default=999), self._outgoing.get(key, 999))

    def has_had_an_order(self, machine: Machine) -> bool:
        return bool(self._counted[machine, "nova"])

    def before_hook(self, unit: Unit) -> dict[str, Any]:
        """A hook may save the order that it reads and then die, so from here on it may be acted on."""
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
            self._counted[key].pop()  # The charm did not start, and the order's own hook is still to come.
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
        """Once our units beside it have gone, only a controller's census can tell of its machines."""
        for unit in self._cloud.model.app(app).units:
            machine = self._cloud.machine(unit)
            if not app.startswith("nova-c") or machine.top_level:
                self.arrived[machine] = float("inf")
            self.ever_out_of_sight.add(machine)

    def forget(self, machine: Machine) -> None:
        """Its unit was removed by force, or the order that it had saved was wiped."""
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
