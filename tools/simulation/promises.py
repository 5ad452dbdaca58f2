"""Promises 1 to 7, checked on every side effect.

They are judged by the machines' true state. The orders are read only for what they are in the promises: the
knowledge that a unit had been given, and the moment from which the leader could have known something.
"""

from __future__ import annotations

import collections
import json
from typing import Any

from rigs.juju.context import Context
from rigs.juju.entities import Hook, Task, Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.releases import RELEASES
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.ubuntu.processes import Process
from rigs.simulated.world import Effect

from . import truth
from .truth import APACHE, HUB, PROJECTS

BY_NUMBER = {release.number: release for release in RELEASES.values()}


class Broken(AssertionError):
    def __init__(self, promise: int, what: str) -> None:
        super().__init__(f"promise {promise} is broken: {what}")
        self.promise = promise


def order_for(unit: Unit) -> dict[str, Any]:
    """What this unit would read now."""
    views = {view.endpoint: view for view in unit.views.values() if view.created}
    view = views.get("member") or views.get("peers")
    text = view.relation.bags.get(view.remote_app.name, {}).get("nova-rpc-pin-order") if view else None
    return json.loads(text or "{}")


class Promises:
    def __init__(self, cloud: SimulatedCloud, batch: int, auto_unpin: bool) -> None:
        self._cloud, self._batch, self._auto_unpin = cloud, batch, auto_unpin
        self.excluded: set[Machine] = set()
        self.arrived: dict[Machine, float] = collections.defaultdict(
            float
        )  # When it was added, or came back.
        self._guarded: set[Machine] = set()  # Where the charm is installed.
        # For each machine and project: the oldest release counted by each order that it may be acting on.
        self._counted: dict[tuple[Machine, str], list[int]] = collections.defaultdict(list)
        self._outgoing: dict[tuple[Machine, str], int] = {}
        self._installed: dict[tuple[Machine, str], int] = {}
        self._pins: dict[tuple[Machine, str], tuple[int, int] | None] = {}
        self._asked = False
        self._rolls: dict[str, dict[str, Any]] = {project: {} for project in PROJECTS}
        self._checked_from = dict.fromkeys(PROJECTS, float("inf"))
        self._last_healthy: dict[Machine, float] = collections.defaultdict(float)
        self._ours_to_start: set[tuple[Machine, str]] = set()
        self._down: dict[tuple[Machine, str], set[str]] = {}  # By our roll, and not yet serving again.
        self._ever_excluded: set[Machine] = set()
        self._stopped_rolls: set[str] = set()  # The projects whose roll `stop-roll` has stopped.
        self._anyway: set[Machine] = set()  # Named by `restart-anyway` in this roll.
        self._has_controller = True  # By the last order.
        self.ran_nova: set[Machine] = set()  # Whose last report was of a running Nova.
        self.outlived_us: set[Process] = (
            set()
        )  # Removal logs that these need a restart, and then forgets them.
        cloud.world.observers.append(self._on_effect)

    def before_hook(self, unit: Unit) -> dict[str, Any]:
        """A hook may save the order that it reads and then die, so from here on it may be acted on."""
        machine, order = self._cloud.machine(unit.name), order_for(unit)
        for project in machine.apt.installed:
            self._installed.setdefault((machine, project), machine.apt.installed[project].number)
            if oldest := order.get(project, {}).get("oldest"):
                self._counted[machine, project].append(oldest[0])
                if oldest[0] >= machine.apt.installed[project].number:
                    self._outgoing.pop((machine, project), None)
        if unit.tasks and unit.tasks[0].action in ("pin-rpc", "unpin-rpc"):
            self._asked = True
        return order

    def after_hook(self, context: Context, order: dict[str, Any]) -> None:
        unit, machine = context.unit, self._cloud.world.machines[context.unit.machine.hostname]
        if isinstance(context.error, Exception):
            raise Broken(6, f"{context.hook.name} crashed on {unit}: {context.error!r}") from context.error
        if context.hook.kind == "remove":
            self._guarded.discard(machine)
            self.outlived_us.update(machine.processes().values())
            if not context.code and not any(other.principal for other in unit.machine.units):
                self._check_removal(machine)
        elif not context.code and not context.skipped:
            self._guarded.add(machine)
            # A hook about another unit's report need not look at the order.
            for project in machine.apt.installed if not context.hook.remote_unit else ():
                if oldest := order.get(project, {}).get("oldest"):
                    self._counted[machine, project] = [oldest[0]]
        if context.committed and unit.app.name == HUB and context.writes:
            self._follow_rolls(order_for(unit))
        if not context.code and context.hook.task and context.hook.task.status == "completed":
            self._follow_action(context.hook.task, order)
        if context.committed and not context.skipped:
            running = "nova" in machine.apt.installed and not truth.stopped(machine, "nova")
            (self.ran_nova.add if running else self.ran_nova.discard)(machine)

    def _follow_action(self, task: Task, before: dict[str, Any]) -> None:
        if task.action == "stop-roll":
            rolls = {project: before.get(project, {}).get("roll", {}) for project in PROJECTS}
            self._stopped_rolls = {project for project, roll in rolls.items() if roll}
        if task.action in ("pin-rpc", "unpin-rpc"):
            self._stopped_rolls = set()
        if "restart-anyway" in task.params:
            self._anyway = {self._cloud.machine(task.params["restart-anyway"])}

    def exclude(self, machine: Machine) -> None:
        self.excluded.add(machine)
        self._ever_excluded.add(machine)

    def lose_sight_of(self, app: str) -> None:
        """Once our units beside it have gone, only a controller's census can tell of its machines."""
        for unit in self._cloud.model.app(app).units:
            machine = self._cloud.machine(unit)
            if not app.startswith("nova-c") or machine.top_level:
                self.arrived[machine] = float("inf")
            self._ever_excluded.add(machine)

    def after_step(self) -> None:
        for machine in self._cloud.world.machines.values():
            if "nova-conductor" in machine.processes():
                self._last_healthy[machine] = self._cloud.world.now
        for (machine, project), names in list(self._down.items()):
            left_to_others = machine.paused or machine in self.excluded
            if left_to_others or all(
                machine.serving(name) or self._not_ours(machine, name) for name in names
            ):
                del self._down[machine, project]

    def forget(self, machine: Machine) -> None:
        """Its unit was removed by force, or the order that it had saved was wiped."""
        if not machine.powered:
            self._ever_excluded.add(machine)
        for project in PROJECTS:
            self._counted[machine, project].append(max(BY_NUMBER))
            if not machine.powered:
                self._down.pop((machine, project), None)

    def _not_ours(self, machine: Machine, service: str) -> bool:
        return service != APACHE and (machine, service) not in self._ours_to_start

    def _follow_rolls(self, order: dict[str, Any]) -> None:
        for project in PROJECTS:
            roll = order.get(project, {}).get("roll", {})
            if roll and roll["serial"] != self._rolls[project].get("serial"):
                self._checked_from[project] = self._cloud.world.now
            same = all(roll.get(key) == self._rolls[project].get(key) for key in ("goal", "release"))
            if not same:
                self._stopped_rolls.discard(project)
                self._anyway = set() if project == "nova" else self._anyway
            self._rolls[project] = roll
        self._has_controller = "census" in order.get("nova", {})
        self._asked = self._asked and any(
            r.get("stage") in ("checking", "rolling") for r in self._rolls.values()
        )

    def _on_effect(self, effect: Effect) -> None:
        machine, kind = effect.machine, effect.kind
        if kind == "unpack" and (machine, effect.subject) in self._installed:
            key, now = (machine, effect.subject), machine.apt.installed[effect.subject].number
            if machine in self._guarded and self._installed[key] < now:
                self._outgoing.setdefault(key, self._installed[key])
            self._installed[key] = now
        if kind in ("start", "reload") and effect.process and effect.process.release:
            self._check_capped(effect)
        if kind in ("write", "remove") and effect.cause == "charm":
            self._check_lift(effect)
        if kind == "drain":
            self._check_disabled(machine)
        if kind == "crash" and truth.noted_as_stopped(machine, effect.subject):
            self._ours_to_start.add((machine, effect.subject))  # It fell in its turn, and nobody stopped it.
        if kind in ("start", "stop", "reload", "mask", "unmask"):
            if effect.cause == "charm":
                self._check_ours(effect)
            elif kind in ("stop", "mask") and effect.cause in ("operator", "principal"):
                self._ours_to_start.discard((machine, effect.subject))

    # Promise 1

    def _check_capped(self, effect: Effect) -> None:
        machine, process = effect.machine, effect.process
        key = (machine, process.project)
        oldest = min(max(self._counted[key], default=999), self._outgoing.get(key, 999))
        if machine not in self._guarded or oldest >= process.release.number:
            return
        if process.project == "nova":
            capped = process.cap <= BY_NUMBER[oldest].rpc
        else:
            capped = process.release.ironic_pins().get(process.option, process.release).number <= oldest
        if not capped:
            raise Broken(
                1, f"{effect.subject} started on {machine} above {BY_NUMBER[oldest].name}: {process}"
            )

    # Promise 2

    def _check_lift(self, effect: Effect) -> None:
        machine = effect.machine
        project = next((p for p in PROJECTS if effect.subject in truth.pin_files(p)), None)
        if project is None:
            return
        before, after = self._pins.get((machine, project)), truth.pin_on_disk(machine, project)
        self._pins[machine, project] = after
        removing = effect.context and effect.context.hook.kind == "remove"
        if removing or not before or (after and after <= before):
            return
        release = (
            self._rolls[project].get("release", 0)
            if after is None
            else self._release_capped_at(project, after)
        )
        if not release:
            raise Broken(2, f"{machine} lifted its pin with no roll under way")
        for unit in self._cloud.model.units.values():
            other = self._cloud.machine(unit.name)
            knowable = self.arrived[other] < self._checked_from[project] and other not in self.excluded
            if not knowable or unit.dying or unit.principal or not unit.app.name.startswith(project):
                continue
            if project not in other.apt.installed or truth.oldest_release(other, project) < release:
                raise Broken(2, f"{machine} lifted its pin while {unit} is old")

    @staticmethod
    def _release_capped_at(project: str, cap: tuple[int, int]) -> int:
        if project == "nova":
            return min(release.number for release in RELEASES.values() if release.rpc == cap)
        return next(r.number for r in RELEASES.values() if r.ironic_branch == "{}.{}".format(*cap))

    # Promises 3, 4 and 5

    def _check_ours(self, effect: Effect) -> None:
        machine, service, kind = effect.machine, effect.subject, effect.kind
        hook: Hook | None = effect.context.hook if effect.context else None
        project, action = truth.project_of(service), hook.task.action if hook and hook.task else None
        if project is None:
            if not machine.systemd.services[service].requires:
                raise Broken(4, f"{service} was touched on {machine}")
            return
        noted = truth.noted_as_stopped(machine, service)
        if kind in ("stop", "mask") and (service == APACHE or not noted):
            raise Broken(5, f"{service} was stopped on {machine} with no note on disk")
        theirs = machine.paused or (self._not_ours(machine, service) and kind != "unmask")
        if kind in ("start", "unmask", "reload") and theirs:
            raise Broken(5, f"{service} was started on {machine}, though someone else had stopped it")
        if kind in ("stop", "mask"):
            self._ours_to_start.add((machine, service))
        if kind == "stop" and action != "pause":
            self._check_restart(effect, project)
            self._down.setdefault((machine, project), set()).add(service)
        elif kind == "stop":
            self._down.pop((machine, project), None)

    def _check_restart(self, effect: Effect, project: str) -> None:
        machine, process, roll = effect.machine, effect.process, self._rolls[project]
        if not (self._asked or (self._auto_unpin and roll.get("goal") == "unpin")):
            raise Broken(3, f"{effect.subject} was stopped on {machine}, and nobody had asked")
        if project in self._stopped_rolls:
            raise Broken(3, f"{effect.subject} was stopped on {machine} after stop-roll")
        if effect.subject == "nova-compute":
            self._check_idle(machine)
        role = truth.role(machine, project)
        others = [other for other, kind in self._down if kind == project and other is not machine]
        if role == "compute":
            if process.cap == min(
                truth.pin_on_disk(machine, project) or process.release.rpc, process.release.rpc
            ):
                raise Broken(4, f"{machine} was restarted for the cap that it already had")
            zones = {self._zone(other) for other in (machine, *others)}
            apart = len(zones) == 1 and all(truth.role(other, project) == "compute" for other in others)
            if len(others) >= self._batch or not apart:
                raise Broken(4, f"{machine} was stopped while {others} are down")
        elif others:
            raise Broken(4, f"the {role} {machine} was stopped while {others} are down")
        elif role == "controller":
            self._check_witness(machine)

    def _check_idle(self, machine: Machine) -> None:
        ruined = self._cloud.operations.last_ruined
        could_ask = self._has_controller or self._cloud.databases.answers(machine)
        if ruined and could_ask and machine not in self._anyway:
            raise Broken(4, f"{machine} was restarted under {ruined[0]}")

    def _check_disabled(self, machine: Machine) -> None:
        """A machine that is dead or out of sight cannot be enabled again."""
        disabled = [row.machine for row in self._cloud.databases.drained()]
        if len([other for other in disabled if other not in self._ever_excluded]) > self._batch:
            raise Broken(4, f"{machine} was disabled, which makes {disabled}")

    def _check_witness(self, machine: Machine) -> None:
        units = self._cloud.model.app("nova-cloud-controller").units
        others = [m for m in map(self._cloud.machine, units) if m is not machine and m in self._guarded]
        since = self._checked_from["nova"]
        # One that has not been heard from yet cannot have been counted on.
        known = [other for other in others if self._counted[other, "nova"] and other not in self.excluded]
        if known and not any(self._last_healthy[other] >= since for other in others):
            raise Broken(4, f"the controller {machine} was stopped while no other was healthy")

    def _zone(self, machine: Machine) -> str:
        return next(m.zone for m in self._cloud.model.machines.values() if m.hostname == machine.hostname)

    # Promise 7

    def _check_removal(self, machine: Machine) -> None:
        left = truth.our_files(machine)
        caps = [path for path in left if path.endswith((".conf", ".env")) and "/apt/" not in path]
        if left != caps or any("jobs.pyz" in machine.disk.files[path] for path in caps):
            raise Broken(7, f"removal left {left} on {machine}")
        for row in self._cloud.databases.drained():
            if row.machine is machine and self._cloud.databases.answers(machine):
                raise Broken(7, f"removal left {machine} disabled")
            if row.machine is machine:
                row.disabled_reason = None  # As the log tells the operator to.
        for project, release in machine.apt.installed.items():
            key = (machine, project)
            oldest = min(max(self._counted[key], default=999), self._outgoing.get(key, 999))
            if oldest < release.number and not truth.pin_on_disk(machine, project):
                raise Broken(7, f"removal took the cap from {machine}, which a mixed cloud needs")
