"""Promise 8: an active status hides no danger, and names any action that is owed.

The promise is checked against the machines' true state whenever no hook or job is due.
"""

from __future__ import annotations

from typing import Iterator

from rigs.juju.entities import Status, Unit
from rigs.simulated.cloud import UPDATE_STATUS_SECONDS, SimulatedCloud
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.world import Effect

from . import Broken, truth
from .ledger import Ledger
from .truth import HUB


class Dangers:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger) -> None:
        self._cloud, self._ledger = cloud, ledger
        self._disturbed = 0
        cloud.world.observers.append(self._on_effect)

    def disturb(self) -> None:
        """Suspend the checks until the next `update-status`. A fault or a dead hook can hide a change until then."""
        self._disturbed = self._beat()

    def _on_effect(self, effect: Effect) -> None:
        """Suspend the checks after packages change outside a hook, because `dpkg -i` runs none of apt's hooks."""
        if effect.kind == "unpack" and not effect.context:
            self.disturb()

    def _beat(self) -> int:
        return int(self._cloud.world.now // UPDATE_STATUS_SECONDS)

    def check(self) -> None:
        hub = self._cloud.model.apps.get(HUB)
        if self._beat() == self._disturbed or not (hub and hub.leader and hub.leader.machine.powered):
            return
        fleet = self._fleet()
        alive = [machine for machine in fleet if machine.powered]
        for machine in alive:
            self._check_units(fleet[machine], machine, alive)
        if hub.status and hub.status.name == "active":
            self._check_application(hub.status, list(fleet), alive)

    def _check_units(self, units: list[Unit], machine: Machine, alive: list[Machine]) -> None:
        active = [unit for unit in units if unit.status.name == "active"]
        if active and (danger := next(self._of_unit(machine, alive), None)):
            raise Broken(8, f"{danger}, and {active[0]} says {active[0].status}")

    def _check_application(self, status: Status, fleet: list[Machine], alive: list[Machine]) -> None:
        dangers = [danger for machine in alive for danger in self._of_machine(machine, alive)]
        dangers += [f"{machine} is dead" for machine in self._known_to_be_dead(fleet, alive)]
        if dangers:
            raise Broken(8, f"{dangers[0]}, and status says {status}")
        if len(alive) < len(fleet):
            return
        running = (machine.processes().get("nova-compute") for machine in self._ledger.excluded)
        returned = {process.release.number for process in running if process}
        for owed, words in _owed([machine for machine in alive if "nova" in machine.apt.installed], returned):
            if words not in status.message:
                raise Broken(8, f"{owed}, and status says only {status}")

    def _fleet(self) -> dict[Machine, list[Unit]]:
        """Return the machines that report to the leader, with our units on each."""
        found: dict[Machine, list[Unit]] = {}
        for unit in self._cloud.model.units.values():
            joined = unit.app.name == HUB or any(view.endpoint == "member" for view in unit.views.values())
            machine = self._cloud.machine(unit.name)
            if truth.is_ours(unit) and unit.started and joined and machine not in self._ledger.excluded:
                found.setdefault(machine, []).append(unit)
        return found

    def _of_unit(self, machine: Machine, alive: list[Machine]) -> Iterator[str]:
        computes = [process for other in alive if (process := other.processes().get("nova-compute"))]
        oldest = min((process.release.rpc for process in computes), default=None)
        for name, process in machine.processes().items():
            if process.project == "nova" and oldest and process.cap > oldest:
                yield f"{name} on {machine} sends what a compute cannot read"
        if any(row.machine is machine for row in self._cloud.databases.drained()):
            yield f"{machine} is left disabled"

    def _of_machine(self, machine: Machine, alive: list[Machine]) -> Iterator[str]:
        yield from self._of_unit(machine, alive)
        compute = machine.processes().get("nova-compute")
        conductors = [m.processes().get("nova-conductor") for m in alive if m.cell == machine.cell]
        if compute and any(each and each.release < compute.release for each in conductors):
            yield f"{machine} is ahead of its conductor"
        for project in machine.apt.installed:
            if truth.role(machine, project) != "compute" and truth.stopped(machine, project):
                yield f"{machine} is missing from the control plane"

    def _known_to_be_dead(self, fleet: list[Machine], alive: list[Machine]) -> list[Machine]:
        """Return the powered-off machines that the leader should know about by now.

        Only a census shows that a machine has lost power, and a census needs its controller to be up.
        """
        controllers = [machine for machine in self._cloud.world.machines.values() if machine.top_level]
        if self._beat() <= self._disturbed + 2 or not set(controllers) <= set(alive):
            return []
        return [machine for machine in fleet if not machine.powered and machine in self._ledger.ran_nova]


def _owed(nova: list[Machine], returned: set[int]) -> Iterator[tuple[str, str]]:
    """Yield each thing that the operator still has to attend to, with the words that the status must contain.

    `returned` holds the releases that excluded computes are running. An excluded compute that runs an old release
    counts again, and holds the pin.
    """
    releases = {machine.apt.installed["nova"].number for machine in nova}
    releases |= {truth.oldest_release(machine, "nova") for machine in nova}
    if len(releases) > 1:
        yield "the cloud is mixed", "waiting for"
    for machine in nova:
        if truth.stopped(machine, "nova"):
            yield f"{machine} is stopped", "stopped"
        pin = truth.pin_on_disk(machine, "nova")
        if (
            len(releases) == 1
            and min(releases | returned) in releases
            and pin
            and pin < machine.apt.installed["nova"].rpc
        ):
            yield f"the pin has outlived the upgrade on {machine}", "run unpin-rpc"
