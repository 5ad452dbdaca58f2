"""What deploying the stand-ins and deploying the stock charms have in common."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Mapping

from rigs.cloud import Layout
from rigs.judges import channel

from .. import site
from ..building.image import Image
from ..building.releases import IRONIC, NOVA, UBUNTU_VERSIONS
from ..hosts import Hosts
from ..infrastructure import Infrastructure
from ..juju import Agents
from ..system.machine import Machine

TELEMETRY = "ceilometer-agent"


class Principals:
    """Deploys the principal charms. A subclass says what its charms need on a machine, and in what order to deploy."""

    def __init__(
        self, layout: Layout, image: Image, hosts: Hosts, agents: Agents, infrastructure: Infrastructure
    ) -> None:
        self.layout, self.image, self.hosts = layout, image, hosts
        self.agents, self.infrastructure = agents, infrastructure
        self.series = NOVA[layout.release].series

    def charm(self, name: str, release: str) -> Path:
        """Return the packed charm to publish in this release's channel."""
        raise NotImplementedError

    def prepare(self, machine: Machine, app: str) -> None:
        """Make a new machine ready for a unit whose charm has no relations to bring it its settings."""
        if app.startswith(("nova-", "ironic-")):
            site.prepare(machine, app, self.image)
            site.configure(machine, app, self.layout)

    def deploy(self) -> None:
        """Deploy the layout's stock applications, and return when their hooks have run."""
        raise NotImplementedError

    def add_telemetry(self) -> None:
        """Deploy ceilometer-agent on every compute."""
        self.publish(TELEMETRY, self.layout.release)
        self.deploy_charm(TELEMETRY, TELEMETRY, f"--channel={channel(self.layout.release)}")
        self.integrate(f"{TELEMETRY}:nova-ceilometer", "nova-compute:nova-ceilometer")

    def publish(self, name: str, release: str) -> None:
        """Publish the charm in the channels of this release and of the target."""
        for each in dict.fromkeys((release, self.layout.target)):
            self.agents.publish(name, channel(each), self.charm(name, each))

    def deploy_principal(self, charm: str, app: str, units: int, options: Mapping[str, object]) -> None:
        release = self.layout.release_of(app)
        origin = (NOVA.get(release) or IRONIC[release]).origin
        self.publish(charm, release)
        settings = {"openstack-origin": origin, "action-managed-upgrade": "true", **options}
        words = [
            f"--channel={channel(release)}",
            *(f"--config={key}={value}" for key, value in settings.items()),
        ]
        self.deploy_units(charm, app, units, *words)

    def deploy_units(self, charm: object, app: str, units: int, *words: str) -> None:
        """Deploy an application, with a new machine for each unit. `words` are further arguments of `juju deploy`."""
        machines = [self.hosts.add(f"{app}/{number}") for number in range(units)]
        for machine in machines:
            self.prepare(machine, app)
        zones = [f"zone{number % self.layout.zones + 1}" for number in range(units)]
        with ThreadPoolExecutor(2) as pool:
            places = list(pool.map(self.agents.enrol, machines, zones))
        self.deploy_charm(charm, app, f"--num-units={units}", f"--to={','.join(places)}", *words)

    def deploy_charm(self, charm: object, app: str, *words: str) -> None:
        is_juju_2 = self.layout.juju.startswith("2.")
        base = f"--series={self.series}" if is_juju_2 else f"--base=ubuntu@{UBUNTU_VERSIONS[self.series]}"
        self.agents.client.cli("deploy", str(charm), app, base, *words)

    def integrate(self, one: str, other: str) -> None:
        self.agents.client.cli("relate", one, other)
