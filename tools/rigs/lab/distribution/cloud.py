"""Two machines on Debian 12's packages: a controller that is also a compute, and a compute."""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator

from rigs.cloud import Layout, Service
from rigs.juju import entities
from rigs.juju.as_processes.processes import Processes
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju
from rigs.juju.model import Model

from .. import site
from ..building import packing
from ..building.image import Image
from ..building.releases import UBUNTU_VERSIONS, Release
from ..cloud import empty_lab
from ..hosts import machine_name
from ..infrastructure import Infrastructure
from ..system.machine import Machine
from ..system.sandbox import Sandbox
from ..system.shell import LabError, wait_for
from . import mirror
from .node import Node

CONTROLLER, COMPUTE = f"{site.CONTROLLER}/0", "nova-compute/0"
# nova-compute depends on some hypervisor's package, and Ironic's is the smallest.
OF_A_COMPUTE = ("nova-compute", "nova-compute-ironic")
PACKAGES = {
    CONTROLLER: ("nova-conductor", "nova-scheduler", "nova-api", *OF_A_COMPUTE),
    COMPUTE: OF_A_COMPUTE,
}


class Packaged(Release):
    """A release from Debian's packages, with which `Infrastructure` creates the databases.

    Its `prefix` holds a whole root file system.
    """

    def command(self, name: str) -> list[str]:
        places = [f"--property=RootDirectory={self.prefix}", "--property=BindPaths=/etc/nova /var/log/nova"]
        return ["systemd-run", "--wait", "--pipe", "--quiet", *places, f"/usr/bin/{name}"]


ZED = Packaged("nova", "zed", "26", "jammy")


@contextmanager
def debian_cloud(say: Callable[[str], None] = print) -> Iterator[DebianCloud]:
    with ExitStack() as stack:
        # The pool is entered first and so closed last: after Ctrl-C, closing the sandbox stops the pool's work.
        pool = stack.enter_context(ThreadPoolExecutor(4))
        box, image = stack.enter_context(empty_lab([], say))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nova-rpc-pin-")))
        cloud = DebianCloud(box, image, pool, say)
        stack.enter_context(cloud.agents)
        cloud.deploy(scratch)
        yield cloud


class DebianCloud:
    """The part of `rigs.cloud.Cloud` that an `Operator` needs. Its principals do only what `execute` tells them."""

    def __init__(self, box: Sandbox, image: Image, pool: ThreadPoolExecutor, say: Callable[[str], None]):
        self.layout = Layout("zed", "epoxy", computes=1)
        self._box, self._pool, self._say = box, pool, say
        self._charm = pool.submit(packing.pack, box, image, packing.CHECKOUT, ZED.series, say)
        self._root = mirror.root(box, say)
        with_zed = Image(image.root, {**image.mounts, ZED.prefix: self._root})
        self._infrastructure = Infrastructure(box, with_zed, ZED, self.layout)
        self.nodes = {unit: self._node(unit, f"127.0.1.{n}") for n, unit in enumerate(PACKAGES, start=1)}
        self._model = Model(self.layout.juju)
        self._model.provision = self._provision
        machines = {node.machine.name: node.machine for node in self.nodes.values()}
        self.agents = Processes(self._model, place=lambda machine: machines[machine.hostname])
        self.juju = Juju(CommandLine(self.agents, {}))

    def deploy(self, scratch: Path) -> None:
        self._say("Installing Debian 12's Nova")
        started = self._pool.submit(self._infrastructure.start_anew, None, self._say)
        status = (self._root / mirror.STATUS).read_text()
        archive = mirror.archive(self._box, mirror.DEBIAN_12, status, ["install", *PACKAGES[CONTROLLER]])
        list(self._pool.map(lambda unit: self.nodes[unit].install(archive, PACKAGES[unit]), self.nodes))
        status = self.read(CONTROLLER, mirror.STATUS)
        self._debian_13 = self._pool.submit(
            mirror.archive, self._box, mirror.DEBIAN_13, status, ["dist-upgrade"]
        )
        started.result()
        self._infrastructure.wait()
        self._start_nova()

        self.agents.start()
        for unit in self.nodes:
            self.juju.deploy(_idle_principal(scratch / unit.partition("/")[0]))
        self.settle()

    def offer_debian_13(self) -> None:
        """Make the Debian 13 archive the controller's only apt source."""
        self.nodes[CONTROLLER].use_archive(self._debian_13.result())

    def execute(self, unit: str, script: str) -> str:
        """Run a script as the principal would. It holds the machine's lock, so no nova-rpc-pin hook runs meanwhile."""
        with self.agents.changing():
            task = self._model.exec(unit, f"set -e; {script}")
        if not self.agents.wait([], lambda: task.done, 1800) or task.code:
            raise LabError(f"{script} failed on {unit}:\n{task.stdout[-4000:]}\n{task.stderr[-4000:]}")
        return task.stdout

    def charm(self) -> Path:
        return self._charm.result()

    def settle(self) -> None:
        def quiet() -> bool:
            # A job may wake a hook, and a hook start a job: look at the jobs between two idle moments.
            self.agents.settle()
            hooks = len(self.agents.records)
            return not self._jobs() and self.agents.idle() and hooks == len(self.agents.records)

        wait_for("the nova-rpc-pin jobs to end", quiet, 0.3, self._jobs, patience=600)

    def services(self, unit: str) -> dict[str, Service]:
        return self.nodes[unit].services.states()

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        return self.nodes[unit].services.caps()

    def read(self, unit: str, path: str) -> str | None:
        return self.nodes[unit].machine.read(path)

    def modified(self, unit: str, path: str) -> float | None:
        file = self.nodes[unit].machine.path(path)
        return file.stat().st_mtime if file.exists() else None

    def _node(self, unit: str, address: str) -> Node:
        machine = Machine(self._box, Image(self._root, {}), machine_name(unit), ZED.series)
        return Node(self._box, machine, unit.partition("/")[0], address)

    def _provision(self, unit: str) -> entities.Machine:
        return self._model.add_machine(machine_name(unit), "zone1", f"ubuntu@{UBUNTU_VERSIONS[ZED.series]}")

    def _start_nova(self) -> None:
        """Start the controller's services, then the computes, and map the computes to their cell.

        A compute that starts before there is a conductor would wait for its first call to time out.
        """
        controller = self.nodes[CONTROLLER].machine
        controller.run(
            ["systemctl", "start", "nova-conductor", "nova-scheduler", "nova-api", "nova-api-metadata"]
        )
        machines = [node.machine for node in self.nodes.values()]
        list(self._pool.map(lambda machine: machine.run(["systemctl", "start", "nova-compute"]), machines))
        database = self._infrastructure.databases["cell1"]
        query = "select host from nova.services where topic = 'compute'"
        wait_for(
            "the computes to register",
            lambda: len(database.execute(query).split()) == len(machines),
            0.3,
            controller.journal,
        )
        controller.run(
            ["runuser", "-u", "nova", "--", "nova-manage", "cell_v2", "discover_hosts", "--by-service"]
        )

    def _jobs(self) -> str:
        """Return a line for each `nova-rpc-pin-*` service that is running or queued on either machine."""
        listing = ["systemctl", "list-units", "--plain", "--no-legend", "nova-rpc-pin-*.service"]
        lines = (line for node in self.nodes.values() for line in node.machine.run(listing).splitlines())
        return "\n".join(line for line in lines if line.split()[2] != "failed")


def _idle_principal(directory: Path) -> Path:
    """Write a charm that does nothing, named after the directory. It needs no Python, so no upgrade can break it."""
    directory.mkdir()
    (directory / "metadata.yaml").write_text(f"name: {directory.name}\n")
    (directory / "dispatch").write_text("#!/bin/sh\n")
    (directory / "dispatch").chmod(0o755)
    return directory
