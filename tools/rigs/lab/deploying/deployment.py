"""Brings up the machines of one cloud, under whichever Juju and charms the lab was given."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from rigs.cloud import Layout
from rigs.judges import Judges

from ..building.image import Image
from ..building.releases import IRONIC, NOVA
from ..hosts import Hosts
from ..infrastructure import Infrastructure
from ..juju import Agents
from ..juju.controller import Controller
from ..juju.real import RealAgents
from ..juju.stand_in import StandInAgents
from ..services import wait_for_conductors
from ..site import CONTROLLER
from ..system.sandbox import Sandbox
from . import saved
from .principals import Principals
from .stand_ins import StandIns
from .stock import StockCharms


class Deployment:
    infrastructure: Infrastructure
    principals: Principals
    agents: Agents | None = None

    def __init__(
        self,
        layout: Layout,
        judges: Judges,
        box: Sandbox,
        image: Image,
        scratch: Path,
        say: Callable[[str], None],
    ) -> None:
        self.layout, self.judges, self.box, self.image, self.scratch = layout, judges, box, image, scratch
        self._say, self._release = say, NOVA[layout.release]
        self.hosts = Hosts(box, image, self._release.series)

    def bring_up(self) -> None:
        if not self.judges.juju:
            self._assemble()
            self._deploy()
            return
        self._controller = Controller(
            self.box, self.image, self.judges, self._release.series, self.scratch / "juju"
        )
        disks = saved.settled_cloud(self.layout, self.image, self.judges, self._settle_and_save)
        if not self.agents:
            self._assemble(disks / "infrastructure")
            self._controller.load(disks)
            self.hosts.load(disks)
        self._boot()

    def close(self) -> None:
        if self.agents:
            self.agents.close()

    def _assemble(self, disk: Path | None = None) -> None:
        layout, judges = self.layout, self.judges
        self.infrastructure = Infrastructure(self.box, self.image, self._release, layout, disk)
        if judges.juju:
            self.agents = RealAgents(self._controller, judges.version, self.infrastructure, self.hosts)
        else:
            self.agents = StandInAgents(layout.juju, self._release.series)
        parts = (layout, self.image, self.hosts, self.agents, self.infrastructure)
        self.principals = StockCharms(judges, self.scratch, *parts) if judges.charms else StandIns(*parts)

    def _deploy(self) -> None:
        layout = self.layout
        self._say("Starting RabbitMQ, MariaDB and placement")
        ironic = IRONIC[layout.release_of("ironic-api")] if layout.ironic_conductors else None
        self.infrastructure.start_anew(ironic, self._say)
        if self.judges.juju:
            self._say(f"Bootstrapping Juju {self.judges.version}")
            self.infrastructure.serve_real_juju()
            self._controller.bootstrap()
        if layout.controllers:
            self._say(f"Deploying Nova {self._release.version} ({layout.release})")
            self.principals.deploy()
        else:
            self.agents.start()

    def _settle_and_save(self, directory: Path) -> None:
        self._assemble()
        self._deploy()
        self._say("Saving the cloud's disks, so that the next story need not wait for it")
        self._controller.save(directory)
        self.hosts.save(directory)
        self.infrastructure.machine.save_disk(directory / "infrastructure")

    def _boot(self) -> None:
        """Switch a saved cloud on. The first controller goes first, since the stories expect it to lead."""
        self._say("Booting the cloud from its saved disks")
        self._controller.machine.power_on()
        self.infrastructure.start_again()
        self.infrastructure.serve_real_juju()
        self.infrastructure.wait()
        self._controller.wait()
        before = self.agents.everyone()
        # The lab reads a service's log to see whether it has started, so logs from before this boot must go.
        for machine in self.hosts:
            for log in machine.path("/var/log/nova").glob("nova-[cs]*.log"):
                log.unlink()
        if self.layout.controllers:
            first = self.hosts.of(f"{CONTROLLER}/0")
            first.power_on()
            wait_for_conductors([first])
            self.agents.wait_until_it_leads(f"{CONTROLLER}/0")
        for machine in self.hosts:
            machine.power_on()
        self.agents.wait_for_news_of(before)
        self.agents.settle()
