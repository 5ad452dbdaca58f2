"""Deploys stand-ins for the stock charms. No relation brings their settings, so each machine is given them first."""

from __future__ import annotations

from pathlib import Path

from rigs.principals.metadata import pack_stand_in

from .. import site
from ..building.cache import cached
from ..building.releases import UBUNTU_VERSIONS
from ..services import wait_for_conductors
from ..system.machine import Machine
from . import balancer
from .principals import Principals

PYTHON = "/opt/lab/ops/bin/python"
SOURCE = Path(__file__).parents[2] / "principals"


class StandIns(Principals):
    def charm(self, name: str, release: str) -> Path:
        base = UBUNTU_VERSIONS[self.series]

        def build(directory: Path) -> None:
            pack_stand_in(directory / f"{name}.charm", name, release, base, PYTHON)

        sources = [file.read_text() for file in sorted(SOURCE.glob("*.py"))]
        return cached(f"stand-in-{name}", [release, base, sources], build) / f"{name}.charm"

    def prepare(self, machine: Machine, app: str) -> None:
        super().prepare(machine, app)
        if app == site.CONTROLLER:
            machine.write("/etc/haproxy/haproxy.cfg", balancer.of_a_controller(self.layout.controllers))

    def deploy(self) -> None:
        applications = self.layout.stock_applications()
        for charm, app, units in applications:
            if charm != "nova-compute":
                self.deploy_principal(charm, app, units, {})
        self.infrastructure.wait()
        self.agents.start()
        self.agents.settle()
        wait_for_conductors(self.hosts)
        if self.layout.ironic_conductors:
            self.infrastructure.ironic().enroll()  # A compute with the Ironic driver needs a node to find.
        for charm, app, units in applications:
            if charm == "nova-compute":
                self.deploy_principal(charm, app, units, {})
        self.agents.settle()
