"""Check promises 3, 4, 5 and 11, which say when a service may be stopped or started."""

from __future__ import annotations

import collections
from typing import NamedTuple

from rigs.juju.entities import Application
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.witness import CONF
from rigs.simulated.world import Effect

from . import Broken, truth
from .ledger import Ledger
from .truth import APACHE

_STOPS, _STARTS = ("stop", "mask"), ("start", "unmask", "reload")


class Budgets(NamedTuple):
    batch: int
    percent: int

    def of(self, application: Application) -> int:
        return max(1, len(application.units) * self.percent // 100)


class RestartPromises:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger, budgets: Budgets, auto_unpin: bool) -> None:
        self._cloud, self._ledger, self._budgets, self._auto_unpin = cloud, ledger, budgets, auto_unpin
        self._last_healthy: dict[Machine, float] = collections.defaultdict(float)
        self._ours_to_start: set[tuple[Machine, str]] = set()
        # The services that our roll has stopped and that are not yet serving again, by machine and project.
        self._down: dict[tuple[Machine, str], set[str]] = {}
        cloud.world.observers.append(self._on_effect)

    def after_step(self) -> None:
        for machine in self._cloud.world.machines.values():
            if "nova-conductor" in machine.processes():
                self._last_healthy[machine] = self._cloud.world.now
        for (machine, project), names in list(self._down.items()):
            # Removal leaves no state behind, so a later unit cannot know that a service failed in its turn.
            forgotten = machine not in self._ledger.guarded
            left_to_others = machine.paused or machine in self._ledger.excluded or forgotten
            if left_to_others or all(
                machine.serving(name) or self._not_ours(machine, name) for name in names
            ):
                del self._down[machine, project]

    def _not_ours(self, machine: Machine, service: str) -> bool:
        return service != APACHE and (machine, service) not in self._ours_to_start

    def _on_effect(self, effect: Effect) -> None:
        service = (effect.machine, effect.subject)
        if effect.kind == "drain":
            self._check_disabled(effect.machine)
        elif effect.kind == "unlock":
            self._check_unlocked(effect)
        elif effect.kind == "crash" and truth.noted_as_stopped(*service):
            self._ours_to_start.add(service)  # The service crashed in its turn, and nobody else stopped it.
        elif effect.kind in _STOPS + _STARTS and effect.cause == "charm":
            self._check_ours(effect)
        elif effect.kind in _STOPS and effect.cause in ("operator", "principal"):
            self._ours_to_start.discard(service)

    def _check_ours(self, effect: Effect) -> None:
        machine, service, project = effect.machine, effect.subject, truth.project_of(effect.subject)
        if project is None:
            if not machine.systemd.services[service].requires:
                raise Broken(4, f"{service} was touched on {machine}")
        elif effect.kind in _STOPS:
            self._check_stop(effect, project)
        elif self._principal_paused(machine, project) or (
            self._not_ours(machine, service) and effect.kind != "unmask"
        ):
            raise Broken(5, f"{service} was started on {machine}, though someone else had stopped it")

    def _principal_paused(self, machine: Machine, project: str) -> bool:
        """Return whether the machine has a paused principal that is of this project or has our unit beside it."""
        units = self._cloud.model.units
        return any(name.startswith(project) or truth.ours_beside(units[name]) for name in machine.paused)

    def _check_stop(self, effect: Effect, project: str) -> None:
        machine, service, task = effect.machine, effect.subject, effect.context and effect.context.hook.task
        if service == APACHE or not truth.noted_as_stopped(machine, service):
            raise Broken(5, f"{service} was stopped on {machine} with no note on disk")
        self._ours_to_start.add((machine, service))
        if effect.kind != "stop":
            return
        if service == "nova-compute" and task and task.action == "drain-host":
            self._check_fenced(machine)
        if task and task.action in ("pause", "drain-host"):
            self._down.pop((machine, project), None)
            return
        self._check_asked(effect, project)
        if service == "nova-compute":
            self._check_idle(machine)
            self._check_fenced(machine)
        self._check_turn(effect, project)
        self._down.setdefault((machine, project), set()).add(service)

    def _check_asked(self, effect: Effect, project: str) -> None:
        ledger, what = self._ledger, f"{effect.subject} was stopped on {effect.machine}"
        if not (ledger.asked or (self._auto_unpin and ledger.rolls[project].get("goal") == "unpin")):
            raise Broken(3, f"{what}, and nobody had asked")
        if project in ledger.stopped_rolls:
            raise Broken(3, f"{what} after stop-roll")

    def _check_idle(self, machine: Machine) -> None:
        ruined = self._cloud.operations.last_ruined
        could_ask = self._ledger.has_controller or self._cloud.databases.answers(machine)
        if ruined and could_ask and machine not in self._ledger.anyway:
            raise Broken(4, f"{machine} was restarted under {ruined[0]}")

    def _check_fenced(self, machine: Machine) -> None:
        """Check that the compute's guests were locked before it stopped.

        Whether Nova answers now does not show whether it answered a moment ago, so this uses Nova's last answer.
        """
        open_to_users = [
            guest.name for guest in self._cloud.guests.on(machine.hostname)[:2] if not guest.locked_by
        ]
        may_go_unfenced = not self._ledger.has_controller or machine in self._ledger.anyway
        if (
            open_to_users
            and machine.powered
            and not (may_go_unfenced and machine in self._cloud.databases.unanswered)
        ):
            raise Broken(11, f"nova-compute was stopped on {machine}, with no lock on {open_to_users}")

    def _check_unlocked(self, effect: Effect) -> None:
        """Check that a compute does not unlock its guests while nova-compute is down.

        An early unlock is allowed when the charm is being removed, or by a controller that has given up on the host.
        """
        is_leaving = effect.context and effect.context.hook.kind == "remove"
        machine = effect.machine
        if (
            machine.hostname == effect.subject
            and not is_leaving
            and "nova-compute" not in machine.processes()
        ):
            raise Broken(11, f"the guests of {machine} were unlocked while nova-compute is down")

    def _check_turn(self, effect: Effect, project: str) -> None:
        machine, role = effect.machine, truth.role(effect.machine, project)
        down = (other for other, kind in self._down if kind == project and other is not machine)
        others = [other for other in down if other not in self._ledger.gone]
        if role == "compute":
            self._check_wave(effect, others)
        elif others:
            raise Broken(4, f"the {role} {machine} was stopped while {others} are down")
        elif role == "controller":
            self._check_cover(machine)

    def _check_wave(self, effect: Effect, others: list[Machine]) -> None:
        machine, process = effect.machine, effect.process
        due = min(truth.pin_on_disk(machine, "nova") or process.release.rpc, process.release.rpc)
        was_held_back = machine.systemd.services[effect.subject].conf != machine.disk.files[CONF]
        if process.cap == due and process not in self._ledger.outlived_us and not was_held_back:
            raise Broken(4, f"{machine} was restarted for the cap that it already had")
        zones = {self._zone(other) for other in (machine, *others)}
        are_computes_of_one_zone = len(zones) == 1 and all(
            truth.role(other, "nova") == "compute" for other in others
        )
        if len(others) >= self._budgets.batch or not are_computes_of_one_zone:
            raise Broken(4, f"{machine} was stopped while {others} are down")
        application = effect.context.unit.principal.app
        siblings = [other for other in others if other.hostname.rpartition("-")[0] == application.name]
        if application.name.startswith("nova-compute") and len(siblings) >= self._budgets.of(application):
            raise Broken(4, f"{machine} was stopped while {siblings} of its own application are down")

    def _check_disabled(self, machine: Machine) -> None:
        """Check that no more computes are disabled than `batch-size` allows.

        A machine that has been excluded, unrelated or removed does not count, since the charm cannot enable it again.
        """
        disabled = [row.machine for row in self._cloud.databases.drained()]
        if len(set(disabled) - self._ledger.ever_out_of_sight) > self._budgets.batch:
            raise Broken(4, f"{machine} was disabled, which makes {disabled}")

    def _check_cover(self, machine: Machine) -> None:
        ledger, units = self._ledger, self._cloud.model.app("nova-cloud-controller").units
        others = [m for m in map(self._cloud.machine, units) if m is not machine and m in ledger.guarded]
        # The leader cannot have relied on a controller that it has not heard from yet.
        known = [other for other in others if ledger.has_had_an_order(other) and other not in ledger.excluded]
        if known and not any(self._last_healthy[other] >= ledger.checked_from["nova"] for other in others):
            raise Broken(4, f"the controller {machine} was stopped while no other was healthy")

    def _zone(self, machine: Machine) -> str:
        return next(m.zone for m in self._cloud.model.machines.values() if m.hostname == machine.hostname)
