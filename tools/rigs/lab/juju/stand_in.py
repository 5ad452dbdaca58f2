"""The stand-in for Juju, with its hooks on the lab's machines."""

from __future__ import annotations

from pathlib import Path
from typing import ContextManager

from rigs.juju import entities
from rigs.juju.as_processes.processes import Processes
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju, juju_program
from rigs.juju.model import Model

from ..building.releases import UBUNTU_VERSIONS
from ..system.machine import Machine

LEASE_SECONDS = 30


class StandInAgents(Processes):
    """The implementation of `Agents` for the Juju stand-in. Stand-in-only stories may use `model` and `records` too."""

    news_seconds = 1

    def __init__(self, version: str, series: str) -> None:
        super().__init__(
            Model(version), place=lambda machine: self._machines[machine.hostname], lease=LEASE_SECONDS
        )
        self._machines: dict[str, Machine] = {}
        self._base = f"ubuntu@{UBUNTU_VERSIONS[series]}"
        self._store: dict[str, dict[str, Path]] = {}
        self._command_line = CommandLine(self, charmhub=self._store)
        self.client = Juju(self._command_line)

    def publish(self, name: str, channel: str, charm: Path) -> None:
        self._store.setdefault(name, {})[channel] = charm

    def enrol(self, machine: Machine, zone: str) -> str:
        self._machines[machine.name] = machine
        machine.power_on()
        with self.changing():
            return self.model.add_machine(machine.name, zone, self._base).id

    def settle(self, timeout: float = 600) -> int:
        super().settle(timeout)
        return len(self.records)

    def still_at(self, mark: object) -> bool:
        return self.idle() and mark == len(self.records)

    def switch_off(self, machine: Machine) -> None:
        self.power_off(self._in_model(machine))
        machine.power_off()

    def switch_on(self, machine: Machine) -> None:
        machine.power_on()
        self.power_on(self._in_model(machine))

    def elect(self, unit: str) -> None:
        with self.changing():
            self.model.elect(self.model.unit(unit))

    def program(self, directory: Path) -> ContextManager[object]:
        return juju_program(self._command_line, directory)

    def _in_model(self, machine: Machine) -> entities.Machine:
        return next(found for found in self.model.machines.values() if found.hostname == machine.name)
