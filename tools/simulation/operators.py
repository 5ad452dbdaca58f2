"""The simulated operator, who upgrades the cloud carelessly while faults occur.

A method that waits is a generator that yields meanwhile, so that hooks, jobs and faults interleave with it.
"""

from __future__ import annotations

import random
from typing import Callable, Iterator

from rigs.juju.entities import Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.ubuntu.machine import Machine

from . import truth
from .ledger import Ledger
from .truth import HUB

Waiting = Iterator[None]
_UPGRADE_ORDER = ("ironic-conductor", "ironic-api", "nova-cell", "nova-cloud", "nova-compute")


class Operator:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger, rng: random.Random, say: Callable[[str], None]):
        self._cloud, self._model, self._ledger = cloud, cloud.model, ledger
        self._rng, self._say = rng, say
        self._target = cloud.layout.target
        self.refusals = 0

    def principals(self) -> list[Unit]:
        units = (
            unit for unit in self._model.units.values() if not unit.app.charm.subordinate and not unit.dying
        )
        return sorted(
            units, key=lambda u: ([u.name.startswith(a) for a in _UPGRADE_ORDER].index(True), not u.is_leader)
        )

    def run(self, unit: Unit | None, action: str, **params: object) -> Waiting:
        if unit is None or unit.dying or not unit.machine.powered:
            return
        self._say(f"operator: {action} {params or ''} on {unit}")
        task = self._model.run_action(unit.name, action, params)
        while not task.done and unit.machine.powered:
            yield
        if task.status == "failed":
            self.refusals += 1
            self._say(f"  failed: {task.message}")

    def on_hub(self, action: str, **params: object) -> Waiting:
        yield from self.run(
            self._model.apps[HUB].leader if HUB in self._model.apps else None, action, **params
        )

    def careless_upgrade(self) -> Waiting:
        rng = self._rng
        if rng.random() < 0.6:
            yield from self.on_hub("pin-rpc")
        units = self.principals()
        if rng.random() < 0.25:
            rng.shuffle(units)
        for unit in units:
            if rng.random() < 0.95:
                yield from self._upgrade_somehow(unit)
            if rng.random() < 0.3:
                yield from self._meddle()
        yield from self.on_hub("unpin-rpc")
        for _ in range(rng.randint(2, 5)):
            if rng.random() < 0.7:
                yield from self._finish_upgrading()
                yield from self._wait(30)
            choices = {"pause-after": rng.choice(("none", "none", "none", "first", "each"))}
            if rng.random() < 0.1:
                choices["restart-anyway"] = rng.choice(list(self._model.app("nova-compute").units))
            yield from self.on_hub(
                "unpin-rpc", **choices, restart="manual" if rng.random() < 0.05 else "rolling"
            )
            yield from self._wait(100)
            if rng.random() < 0.2:
                yield from self.on_hub("stop-roll")
                yield from self._wait(20)
            if rng.random() < 0.6:
                yield from self._meddle()

    def _wait(self, most: int) -> Waiting:
        for _ in range(self._rng.randint(0, most)):
            yield

    def _finish_upgrading(self) -> Waiting:
        """Upgrade every live machine that is still old, but repair nothing.

        Sometimes skip the restarts that are due.
        """
        restarts = self._rng.random() < 0.6
        for unit, machine in [(unit, self._cloud.machine(unit.name)) for unit in self.principals()]:
            for project in list(machine.apt.installed) if machine.powered else ():
                if machine.apt.installed[project].name != self._target:
                    yield from self.upgrade(unit)
                for name, process in machine.processes().items():
                    if restarts and process.release.name != self._target:
                        machine.systemd.systemctl(["restart", name])

    def _upgrade_somehow(self, unit: Unit) -> Waiting:
        if unit.dying or not unit.machine.powered or not self._cloud.machine(unit.name).apt.installed:
            return
        machine, way = self._cloud.machine(unit.name), self._rng.random()
        if way < 0.2:
            self._say(f"operator: upgrades {machine} by hand")
            restart = self._rng.random() < 0.5
            (machine.apt.upgrade if way < 0.12 else machine.apt.dpkg_install)(self._target, restart=restart)
            yield
        elif way < 0.4:
            yield from self.run(unit, "pause")
            yield from self.upgrade(unit)
            if way < 0.36:
                yield from self.run(unit, "resume")
        else:
            yield from self.upgrade(unit)

    def upgrade(self, unit: Unit) -> Waiting:
        if unit.dying:
            return
        self._model.configure(unit.app.name, {"openstack-origin": self._cloud.origin(self._target)})
        yield from self.run(unit, "openstack-upgrade")

    def _meddle(self) -> Waiting:
        rng, unit = self._rng, self._rng.choice(self.principals())
        machine, ours = self._cloud.machine(unit.name), next(iter(unit.subordinates), None)
        choice = rng.randrange(13)
        if choice < 2:
            yield from self.on_hub(("pin-rpc", "unpin-rpc")[choice])
        elif choice < 6:
            yield from self.run(rng.choice((unit, ours)), rng.choice(("pause", "resume")))
        elif choice == 6:
            self._say(f"operator: has {unit.app.name} regenerate its file")
            self._model.configure(unit.app.name, {"debug": not unit.app.config["debug"]})
        elif choice == 7 and ours:
            self._say(f"operator: refreshes {ours.app.name}")
            self._model.refresh(ours.app.name, ours.app.charm)
        elif choice == 8:
            self._add_compute()
        elif choice == 9:
            self._stop_by_hand(machine)
        elif choice == 10:
            self._exclude_the_dead()
        elif choice == 11:
            for who, action in ((ours, "pause"), (unit, "pause"), (ours, "resume"), (unit, "resume")):
                yield from self.run(who, action)
        else:
            self._disable(machine)

    def _stop_by_hand(self, machine: Machine) -> None:
        if "nova-compute" in machine.processes() and not truth.noted_as_stopped(machine, "nova-compute"):
            self._say(f"operator: stops nova-compute on {machine}")
            machine.systemd.systemctl(["stop", "nova-compute"])

    def _disable(self, machine: Machine) -> None:
        for row in self._rows(machine):
            if row.binary == "nova-compute":
                self._say(f"operator: disables {machine}")
                row.disabled_reason = "for repairs"

    def _add_compute(self) -> None:
        release = self._rng.choice((self._cloud.layout.release, self._target))
        self._model.configure("nova-compute", {"openstack-origin": self._cloud.origin(release)})
        unit = self._model.add_unit("nova-compute")
        self._ledger.arrived[self._cloud.machine(unit.name)] = self._cloud.world.tick()
        self._say(f"operator: adds {unit} on {release}")

    def _exclude_the_dead(self) -> None:
        dead = [
            unit for unit in self.principals() if not unit.machine.powered and unit.app.name == "nova-compute"
        ]
        if not dead or HUB not in self._model.apps:
            return
        machine = self._cloud.machine(dead[0].name)
        self._say(f"operator: excludes {machine} and forces it down")
        self._ledger.exclude(machine)
        names = [
            unit.name for unit in self.principals() if self._cloud.machine(unit.name) in self._ledger.excluded
        ]
        self._model.configure(HUB, {"excluded-hosts": ",".join(names)})
        for row in self._rows(machine):
            row.forced_down = True

    def _rows(self, machine: Machine) -> list:
        return [
            row for row in self._cloud.databases.cells[machine.cell].rows.values() if row.machine is machine
        ]

    def end_exclusions(self) -> None:
        """Clear `excluded-hosts` and every forced-down flag, now that the dead hosts are back."""
        self._model.configure(HUB, {"excluded-hosts": ""})
        self._ledger.excluded.clear()
        for cell in self._cloud.databases.cells.values():
            for row in cell.rows.values():
                row.forced_down = False
