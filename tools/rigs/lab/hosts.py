"""The machines that units run on, and their names and addresses."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Iterator

from . import site
from .building.image import Image
from .system.machine import Machine
from .system.network import DOMAIN
from .system.sandbox import Sandbox


def machine_name(unit: str) -> str:
    return unit.replace("/", "-")


def host_name(unit: str) -> str:
    """Return a compute's host name in Nova. The stock charm uses the machine's FQDN, and the example a short name."""
    return machine_name(unit) if unit.startswith("nova-example/") else f"{machine_name(unit)}.{DOMAIN}"


def unit_name(host: str) -> str:
    return "/".join(host.partition(".")[0].rsplit("-", 1))


class Hosts:
    """The machines of the principal units. Each unit has its own machine, which is named after it."""

    def __init__(self, box: Sandbox, image: Image, series: str) -> None:
        self._box, self._image, self._series = box, image, series
        self._machines: dict[str, Machine] = {}

    def __iter__(self) -> Iterator[Machine]:
        return iter(list(self._machines.values()))

    def of(self, unit: str) -> Machine:
        """Return the machine of a unit, given the name of the unit or of the machine."""
        return self._machines[machine_name(unit)]

    def add(self, unit: str) -> Machine:
        """Return a new machine, which is switched off."""
        return self._make(machine_name(unit), self._address_for(unit))

    def save(self, directory: Path) -> None:
        for machine in self:
            machine.save_disk(directory / machine.name)
        (directory / "hosts.json").write_text(json.dumps({machine.name: machine.address for machine in self}))

    def load(self, directory: Path) -> None:
        for name, address in json.loads((directory / "hosts.json").read_text()).items():
            self._make(name, address, directory / name)

    def _make(self, name: str, address: str, disk: Path | None = None) -> Machine:
        self._machines[name] = Machine(self._box, self._image, name, self._series, address, disk)
        return self._machines[name]

    def _address_for(self, unit: str) -> str:
        """Choose a unit's address. The APIs' addresses are fixed, since settings name them before they exist."""
        app, number = unit.split("/")
        if app == site.CONTROLLER:
            return site.controller_address(int(number))
        return site.IRONIC_ADDRESS if app == "ironic-api" else f"10.99.2.{len(self._machines) + 1}"
