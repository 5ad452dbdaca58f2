"""Promises 1, 2 and 7: new code starts capped, the pin lifts only when all are new, and removal leaves the cap."""

from __future__ import annotations

from typing import Iterator

from nova_rpc_pin.programs.ask_nova import REASONS
from rigs.juju.context import Context
from rigs.juju.entities import Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.releases import RELEASES
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.world import Effect

from . import Broken, truth
from .ledger import Ledger
from .truth import PROJECTS

BY_NUMBER = {release.number: release for release in RELEASES.values()}


class PinPromises:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger) -> None:
        self._cloud, self._ledger = cloud, ledger
        self._pins: dict[tuple[Machine, str], tuple[int, int] | None] = {}
        cloud.world.observers.append(self._on_effect)

    def _on_effect(self, effect: Effect) -> None:
        if effect.kind in ("start", "reload") and effect.process and effect.process.release:
            self._check_capped(effect)
        if effect.kind in ("write", "remove") and effect.cause == "charm":
            for project in PROJECTS:
                if effect.subject in truth.pin_files(project):
                    self._check_lift(effect, project)

    # Promise 1

    def _check_capped(self, effect: Effect) -> None:
        machine, process = effect.machine, effect.process
        oldest = self._ledger.oldest_known_to(machine, process.project)
        if machine not in self._ledger.guarded or oldest >= process.release.number:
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

    def _check_lift(self, effect: Effect, project: str) -> None:
        machine = effect.machine
        before, after = self._pins.get((machine, project)), truth.pin_on_disk(machine, project)
        self._pins[machine, project] = after
        removing = effect.context and effect.context.hook.kind == "remove"
        if removing and before and not after:
            self._check_needless(machine, project)
        if removing or not before or (after and after <= before):
            return
        release = (
            _release_capped_at(project, after) if after else self._ledger.rolls[project].get("release", 0)
        )
        if not release:
            raise Broken(2, f"{machine} lifted its pin with no roll under way")
        for unit, other in self._knowable(project):
            if project not in other.apt.installed or truth.oldest_release(other, project) < release:
                raise Broken(2, f"{machine} lifted its pin while {unit} is old")

    def _knowable(self, project: str) -> Iterator[tuple[Unit, Machine]]:
        """Yield each principal unit, with its machine, that was present when the roll began its check."""
        ledger = self._ledger
        for unit in self._cloud.model.units.values():
            machine = self._cloud.machine(unit.name)
            was_there = (
                ledger.arrived[machine] < ledger.checked_from[project] and machine not in ledger.excluded
            )
            if was_there and not unit.dying and not unit.principal and unit.app.name.startswith(project):
                yield unit, machine

    # Promise 7

    def after_hook(self, context: Context) -> None:
        others_stay = any(map(truth.is_ours, context.unit.machine.units))
        if context.hook.kind == "remove" and not context.code and not others_stay:
            machine = self._cloud.world.machines[context.unit.machine.hostname]
            self._check_files_left(machine)
            self._check_enabled(machine, context.unit)
            self._check_unlocked(machine, context.unit)

    def _check_files_left(self, machine: Machine) -> None:
        left = truth.our_files(machine)
        caps = [path for path in left if path.endswith((".conf", ".env")) and "/apt/" not in path]
        if left != caps or any("jobs.pyz" in machine.disk.files[path] for path in caps):
            raise Broken(7, f"removal left {left} on {machine}")

    def _check_needless(self, machine: Machine, project: str) -> None:
        """Check that the cap which removal has just taken was not needed.

        This is checked at once, because a hook that dies may be retried only after an upgrade has changed the answer.
        """
        if self._ledger.oldest_known_to(machine, project) < machine.apt.installed[project].number:
            raise Broken(7, f"removal took the cap from {machine}, which a mixed cloud needs")

    def _check_unlocked(self, machine: Machine, unit: Unit) -> None:
        if any(guest.host == machine.hostname for guest in self._cloud.guests.fenced()):
            if self._cloud.databases.answers(machine):
                raise Broken(7, f"removal left the guests of {machine} locked")
            if not any("Guests may still be locked" in message for _, message in unit.log):
                raise Broken(7, f"removal could not unlock the guests of {machine}, and does not say so")

    def _check_enabled(self, machine: Machine, unit: Unit) -> None:
        rows = self._cloud.databases.cells[machine.cell].rows.values()
        for row in (
            row for row in rows if row.machine is machine and row.disabled_reason in REASONS.values()
        ):
            if self._cloud.databases.answers(machine):
                raise Broken(7, f"removal left {machine} disabled")
            if not any(f"service set --enable {row.host} " in message for _, message in unit.log):
                raise Broken(7, f"removal could not enable {machine}, and does not say so")
            row.disabled_reason = None  # Enable the compute, as the log tells the operator to.


def _release_capped_at(project: str, cap: tuple[int, int]) -> int:
    if project == "nova":
        return min(release.number for release in RELEASES.values() if release.rpc == cap)
    return next(r.number for r in RELEASES.values() if r.ironic_branch == "{}.{}".format(*cap))
