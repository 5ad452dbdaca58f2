"""Promises 3 to 8 and 10, as far as they concern the command. They are checked against the true state."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from nova_rpc_pin.programs.ask_nova import REASONS
from rigs.juju.entities import Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.openstack.databases import Row
from rigs.simulated.releases import RELEASES
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.witness import CONF
from rigs.simulated.world import Effect
from rigs.workstation import Ended

from .. import Broken, truth
from ..ledger import Ledger
from ..restart_promises import Budgets
from ..truth import APACHE, HUB

_OF_THE_COMMAND = ("drain-host", "pause", "openstack-upgrade", "resume")


class UpgradePromises:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger, budgets: Budgets) -> None:
        self._cloud, self._ledger, self._budgets = cloud, ledger, budgets
        self._target = RELEASES[cloud.layout.target]
        self._disabled_by_operator: dict[str, str | None] = {}
        self.paused_by_operator: set[Machine] = set()
        self._anyway: set[Machine] = set()
        # The machines that were already out of service when this run of the command began.
        self._left_out: set[Machine] = set()
        self._has_had_a_canary = self._has_run = False
        self._have_been_dead: set[Machine] = set()
        self._managed: dict[str, object] = {}
        cloud.world.observers.append(self._on_effect)

    def note_operators_work(self) -> None:
        self._disabled_by_operator, self._managed = self._cloud.nova.disabled(), self._managed_now()
        self.paused_by_operator = {
            machine for machine in self._cloud.world.machines.values() if machine.paused
        }

    def _managed_now(self) -> dict[str, object]:
        return {unit.app.name: unit.app.config["action-managed-upgrade"] for unit, _ in self._principals()}

    def before_run(self, flags: Sequence[str]) -> None:
        self._has_run = True
        named = (flag.partition("=")[2].split(",") for flag in flags if flag.startswith("--restart-anyway"))
        self._anyway |= {self._cloud.machine(unit) for units in named for unit in units}
        self._left_out = {row.machine for row in self._taken_out()} | self.paused_by_operator
        for machine in self._cloud.world.machines.values():
            if machine.haproxy:
                machine.haproxy.forgotten.clear()

    def _taken_out(self) -> list[Row]:
        rows = (row for cell in self._cloud.databases.cells.values() for row in cell.rows.values())
        return [row for row in rows if row.disabled_reason == REASONS["maintenance"]]

    def _principals(self) -> Iterator[tuple[Unit, Machine]]:
        for unit in self._cloud.model.units.values():
            if not unit.principal and not unit.dying:
                yield unit, self._cloud.machine(unit.name)

    # Checks of what the command does to the machines.

    def _on_effect(self, effect: Effect) -> None:
        machine, task = effect.machine, effect.context and effect.context.hook.task
        if not machine.powered:
            self._have_been_dead.add(machine)
        if (
            effect.context
            and effect.context.hook.kind == "config-changed"
            and effect.kind in ("stop", "reload")
        ):
            self._check_in_its_turn(effect)
        if not task or task.action not in (*_OF_THE_COMMAND, "enable-host"):
            return
        if not machine.powered:
            return  # The power failed in the middle of an action, so the action did not stop these services.
        what = effect.kind, effect.subject
        if effect.kind == "drain":
            self._check_budgets(machine)
        elif effect.kind == "undrain" and machine.apt.installed["nova"].number > self._oldest():
            self._has_had_a_canary = True
        elif what == ("stop", "nova-compute"):
            self._check_idle(machine)
        elif what == ("start", "nova-compute") and machine in self.paused_by_operator:
            raise Broken(5, f"nova-compute was started on {machine}, which its operator had paused")
        elif what == ("start", "nova-conductor"):
            self._check_schemas(machine)
        elif what == ("stop", APACHE):
            self._check_out_of_haproxy(machine)
        elif what == ("unpack", "nova"):
            self._check_order(machine)

    def _check_in_its_turn(self, effect: Effect) -> None:
        """Check that a principal's config-changed has not restarted a service outside its machine's turn.

        A refresh or a new option reaches every unit at once, so restarts are held back. That does not apply to a
        machine that was dead or had no unit of ours when the hold began, or to a compute that is already unpinned.
        """
        machine = effect.machine
        if not (self._has_run and machine.powered and truth.project_of(effect.subject) == "nova"):
            return
        is_in_turn = any(row.machine is machine for row in self._taken_out())
        has_missed_the_hold = self._may_have_missed_the_hold(machine) and not _is_held(machine)
        is_unpinned = machine.apt.installed["nova"] == self._target and not truth.pin_on_disk(machine, "nova")
        if not (is_in_turn or has_missed_the_hold or (is_unpinned and effect.subject == "nova-compute")):
            raise Broken(
                3, f"{effect.subject} had a {effect.kind} on {machine} from its charm, outside its turn"
            )

    def _may_have_missed_the_hold(self, machine: Machine) -> bool:
        return machine in self._have_been_dead or machine in self._ledger.ever_out_of_sight

    def _oldest(self) -> int:
        return min(m.apt.installed["nova"].number for _, m in self._principals() if "nova" in m.apt.installed)

    def _check_budgets(self, machine: Machine) -> None:
        """Check the budgets, the zones and the canary when a compute is disabled.

        One turn is always allowed. A host that is dead, or was already out of service, does not count as in its turn.
        """
        out = {row.machine for row in self._taken_out()} - self._ledger.ever_out_of_sight
        in_turn = {each for each in out if each.powered and each not in self._left_out} | {machine}
        if len(in_turn) == 1 or machine in self._left_out:
            return
        units = {each: unit for unit, each in self._principals()}
        of_application = [each for each in out if each in units and units[each].app is units[machine].app]
        share = self._budgets.of(units[machine].app)
        if len(out) > self._budgets.batch or (
            len(of_application) > share and len(in_turn & {*of_application}) > 1
        ):
            raise Broken(4, f"{machine} was disabled, which makes {out}")
        if len({units[each].machine.zone for each in in_turn if each in units}) > 1:
            raise Broken(4, f"{in_turn} are of several zones, and have their turns together")
        if not self._has_had_a_canary and not self._disabled_by_operator:
            raise Broken(4, f"{in_turn} have their turns together, and no canary has come through")

    def _check_idle(self, machine: Machine) -> None:
        ruined = self._cloud.operations.last_ruined
        if ruined and machine not in self._anyway:
            raise Broken(4, f"{machine} was stopped under {ruined[0]}")

    def _check_schemas(self, machine: Machine) -> None:
        databases, release = self._cloud.databases, machine.apt.installed["nova"].number
        its = (
            [databases.api, *databases.cells.values()]
            if machine.top_level
            else [databases.cells[machine.cell]]
        )
        if behind := [database.name for database in its if database.schema < release]:
            raise Broken(10, f"the conductor on {machine} was started on the old schema of {behind}")

    def _check_out_of_haproxy(self, machine: Machine) -> None:
        """Check that every other haproxy had drained this API before it stopped.

        A haproxy that restarted between the drain and the stop is excused, since the command cannot prevent that.
        """
        others = filter(
            None, (other.running_haproxy for _, other in self._principals() if other is not machine)
        )
        if any(machine.hostname not in (*haproxy.states, *haproxy.forgotten) for haproxy in others):
            raise Broken(4, f"the API of {machine} was stopped while haproxy sent it requests")

    def _check_order(self, machine: Machine) -> None:
        if truth.role(machine, "nova") != "compute":
            return
        for _, other in self._principals():
            conductor = other.processes().get("nova-conductor")
            if conductor and other.cell == machine.cell and conductor.release < machine.apt.installed["nova"]:
                raise Broken(4, f"{machine} was upgraded ahead of its conductor on {other}")

    # Checks of what the command and the status report.

    def after_run(self, ended: Ended) -> None:
        if ended.code == 0:
            self._check_success(ended)
        elif ended.code == 1 and re.search("Upgrading from|Finishing the upgrade", ended.out):
            named = " ".join(line for line in ended.err.splitlines() if line.startswith("Out of service"))
            for unit, machine in self._principals():
                is_out = any(row.machine is machine for row in self._taken_out()) or machine.paused
                if is_out and machine not in self._left_out and not _names(named, unit):
                    raise Broken(10, f"{unit} is out of service, and the command does not say so")

    def _check_success(self, ended: Ended) -> None:
        databases = self._cloud.databases
        if behind := [
            d.name for d in (databases.api, *databases.cells.values()) if d.schema < self._target.number
        ]:
            raise Broken(10, f"the command has succeeded, with the old schema in {behind}")
        closing = ended.out.rpartition("and is not pinned.")[2]
        for unit, machine in self._principals():
            is_old = any(release < self._target for release in machine.apt.installed.values())
            is_out = machine.paused or any(row.machine is machine for row in self._taken_out())
            if (is_old or is_out) and not _names(closing, unit):
                raise Broken(10, f"the command has succeeded, and does not say that it has left out {unit}")

    def after_silence(self) -> None:
        hub = self._cloud.model.app(HUB)
        if not (hub.leader and hub.leader.machine.powered and hub.status and hub.status.name != "blocked"):
            return
        for row in self._taken_out():
            if row.machine.powered and row.machine not in self._ledger.ever_out_of_sight:
                raise Broken(
                    8, f"the command has left {row.machine} out of service, and status says {hub.status}"
                )

    def after_removal(self) -> None:
        for row in self._taken_out():
            reached = row.machine.powered and row.machine not in self._ledger.ever_out_of_sight
            if reached and self._cloud.databases.answers(row.machine):
                raise Broken(7, f"removal left {row.machine} disabled")

    def at_the_end(self) -> None:
        present = {unit.name: machine for unit, machine in self._principals()}
        disabled = {unit: why for unit, why in self._cloud.nova.disabled().items() if unit in present}
        if disabled != {unit: why for unit, why in self._disabled_by_operator.items() if unit in present}:
            raise Broken(
                5, f"{disabled} are disabled, where the operator had left {self._disabled_by_operator}"
            )
        if changed := [app for app, value in self._managed_now().items() if value != self._managed[app]]:
            raise Broken(6, f"action-managed-upgrade of {changed} is not as it was")
        for machine in present.values():
            if any(service.refuses("restart") for service in machine.systemd.services.values()):
                raise Broken(6, f"{machine} still holds back restarts")
            compute = machine.systemd.services.get("nova-compute")
            is_stale = compute and compute.main and compute.conf != machine.disk.files[CONF]
            if is_stale and machine not in self._ledger.ever_out_of_sight:
                raise Broken(6, f"the restart that {machine} has held back was never made")
        if drained := [machine for machine in present.values() if machine.haproxy and machine.haproxy.states]:
            raise Broken(6, f"an API is still out of the haproxy of {drained}")


def _is_held(machine: Machine) -> bool:
    return '"is_on":true' in machine.disk.files.get("/etc/nova-rpc-pin/hold.json", "")


def _names(text: str, unit: Unit) -> bool:
    return bool(re.search(rf"(?<![\w-]){unit.name}\b", text))
