"""The lab as a test sees it."""

from __future__ import annotations

import functools
import os
import signal
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator

from rigs.cloud import Layout, Service
from rigs.juju import entities
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju
from rigs.juju.model import Model
from rigs.juju.processes import Processes
from rigs.principals.charms import CHARMS
from rigs.principals.metadata import write_charm

from . import host, packing, site
from .archive import ARCHIVE_URL
from .host import LabUnavailable
from .image import FILES, Image, build_image
from .infrastructure import Infrastructure
from .machine import Machine
from .nova import LabNova, host_name
from .releases import RELEASES, UBUNTU_VERSIONS
from .sandbox import Sandbox, sandbox
from .services import Services
from .shell import wait_for
from .web import Endpoint

__all__ = ["LabCloud", "LabUnavailable", "lab_cloud"]

CONTROLLER = "nova-cloud-controller"


@contextmanager
def lab_cloud(layout: Layout, say: Callable[[str], None] = print) -> Iterator[LabCloud]:
    """Build what is missing, boot the cloud, and leave nothing of it but the cache."""
    host.check()
    _check(layout)
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_interrupt())
        stack.callback(os.umask, os.umask(0o022))
        lock = stack.enter_context(host.only_lab(say))
        host.install_packages(say)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nova-rpc-pin-")))
        box = stack.enter_context(sandbox(lock))
        image = build_image(box, [RELEASES[name] for name in sorted({layout.release, layout.target})], say)
        cloud = LabCloud(layout, box, image, scratch, say)
        stack.enter_context(cloud.agents)
        cloud.deploy()
        yield cloud


def _check(layout: Layout) -> None:
    for name in (layout.release, layout.target):
        if name not in RELEASES:
            raise LabUnavailable(f"The lab cannot build {name!r}; it has {', '.join(RELEASES)}")
    if layout.cell2_computes or layout.ironic_conductors or not layout.controllers:
        raise LabUnavailable("The lab builds one cell with at least one controller, and no Ironic")


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """The sandbox cleans up whatever happens. Unwinding makes this process wait until it has."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class LabCloud:
    """A `rigs.cloud.Cloud`. Besides, `machine` and `agents` reach what only the lab has."""

    nova: LabNova

    def __init__(self, layout: Layout, box: Sandbox, image: Image, scratch: Path, say: Callable[[str], None]):
        self.layout = layout
        self._box, self._image, self._scratch, self._say = box, image, scratch, say
        self._release = RELEASES[layout.release]
        self._machines: dict[str, Machine] = {}
        self._addresses: dict[str, str] = {}
        self._model = Model(layout.juju)
        self._model.provision = self._provision
        self.agents = Processes(self._model, place=lambda machine: self._machines[machine.hostname])
        store = {name: write_charm(name, scratch / name, "/opt/lab/ops/bin/python") for name in CHARMS}
        self.command_line = CommandLine(self.agents, store)
        self.juju = Juju(self.command_line)

    def deploy(self) -> None:
        layout = self.layout
        self._say("Starting RabbitMQ, MariaDB and placement")
        infrastructure = Infrastructure(self._box, self._image, self._release, self._say)
        example = self.example_charm(layout.release) if layout.examples else None
        stock = {"openstack-origin": self._release.origin, "action-managed-upgrade": True}
        self._say(f"Deploying Nova {self._release.nova} ({layout.release})")
        self.juju.deploy(CONTROLLER, num_units=layout.controllers, config=stock)
        infrastructure.wait()
        self.agents.start()
        self.agents.settle()

        # A compute that calls before there is a conductor waits for its call to time out.
        controllers = [f"{CONTROLLER}/{number}" for number in range(layout.controllers)]
        first = self.machine(controllers[0])
        log = functools.partial(first.read, "/var/log/nova/nova-conductor.log")
        wait_for("the conductor", lambda: "Starting conductor" in (log() or ""), evidence=first.journal)
        if layout.computes:
            self.juju.deploy("nova-compute", num_units=layout.computes, config=stock)
        if example:
            self.juju.deploy(example, num_units=layout.examples, config={"archive": ARCHIVE_URL})
        for unit in controllers:
            wait_for(f"the API of {unit}", self._services(unit).serve, evidence=self.machine(unit).journal)
        self.agents.settle()

        addresses = [self._addresses[host_name(unit)] for unit in controllers]
        api = infrastructure.balance(addresses) if len(addresses) > 1 else (addresses[0], site.API_PORT)
        self.nova = LabNova(Endpoint(self._box, *api), self._logs)
        self.nova.create_flavor()
        for name, machine in self._machines.items():
            if not name.startswith(CONTROLLER):
                wait_for(name, lambda name=name: name in self.nova.hypervisors(), 0.3, machine.journal)
        first.run(["nova-manage", "cell_v2", "discover_hosts"])

    def machine(self, unit: str) -> Machine:
        return self._machines[host_name(unit)]

    def charm(self) -> Path:
        return packing.pack(self._box, self._image, packing.CHECKOUT, self._release.series, self._say)

    def example_charm(self, release: str) -> Path:
        revision = self._scratch / f"nova-example-{release}.charm"
        if not revision.exists():
            packed = packing.pack(self._box, self._image, packing.EXAMPLE, self._release.series, self._say)
            packing.with_release(packed, release, revision)
        return revision

    def origin(self, release: str) -> str:
        return RELEASES[release].origin

    def settle(self) -> None:
        def quiet() -> bool:
            # A job may wake a hook, and a hook start a job: look at the jobs between two idle moments.
            self.agents.settle()
            hooks = len(self.agents.records)
            return not self._jobs() and self.agents.idle() and hooks == len(self.agents.records)

        wait_for("the nova-rpc-pin jobs to end", quiet, 0.3, self._jobs, patience=900)

    def services(self, unit: str) -> dict[str, Service]:
        return self._services(unit).states()

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        return self._services(unit).caps()

    def read(self, unit: str, path: str) -> str | None:
        return self.machine(unit).read(path)

    def write(self, unit: str, path: str, text: str) -> None:
        self.machine(unit).write(path, text)

    def power_off(self, unit: str) -> None:
        self.agents.power_off(self._model.unit(unit).machine)
        self.machine(unit).power_off()

    def power_on(self, unit: str) -> None:
        self.machine(unit).power_on()
        self.agents.power_on(self._model.unit(unit).machine)

    def break_service(self, unit: str, service: str) -> None:
        if service == "apache2":
            self._services(unit).serve()  # What runs now must load its code while that still works.
        self.write(unit, f"/etc/lab/broken/{service}", "")

    def repair_service(self, unit: str, service: str) -> None:
        self.machine(unit).path(f"/etc/lab/broken/{service}").unlink()
        # Otherwise systemd would refuse the next start, for coming too soon after the failed ones.
        self.machine(unit).run(["sh", "-c", 'systemctl reset-failed "$0" || true', service])

    def kill_hook_once_masked(self, unit: str, service: str) -> None:
        machine = self.machine(unit)
        machine.run(["cp", "--no-clobber", "/usr/bin/systemctl", "/usr/bin/systemctl.real"])
        machine.write(
            "/usr/bin/systemctl", (FILES / "deadly_systemctl").read_text().replace("@SERVICE@", service)
        )

    def hooks_killed(self) -> int:
        return sum(record.code in (-signal.SIGKILL, 128 + signal.SIGKILL) for record in self.agents.records)

    def _provision(self, unit: str) -> entities.Machine:
        name, (app, number) = host_name(unit), unit.split("/")
        machine = self._machines[name] = Machine(self._box, self._image, name, self._release.series)
        self._addresses[name] = f"127.0.1.{len(self._machines)}"
        site.prepare(machine, app, self._addresses[name])
        machine.power_on()
        zone = f"zone{int(number) % self.layout.zones + 1}"
        return self._model.add_machine(name, zone, f"ubuntu@{UBUNTU_VERSIONS[self._release.series]}")

    def _services(self, unit: str) -> Services:
        return Services(self._box, self.machine(unit), self._addresses[host_name(unit)])

    def _logs(self) -> list[tuple[str, Path]]:
        machines = list(self._machines.items())
        return [
            (name, log) for name, machine in machines for log in machine.path("/var/log/nova").glob("*.log")
        ]

    def _jobs(self) -> str:
        """The services of ours that are running, or queued to, on any machine."""
        lines = []
        for name, machine in list(self._machines.items()):
            if machine.on:
                units = machine.run(
                    ["systemctl", "list-units", "--plain", "--no-legend", "nova-rpc-pin-*.service"]
                )
                lines += [f"{name}: {line}" for line in units.splitlines() if _at_work(line)]
        return "\n".join(lines)


def _at_work(listed_unit: str) -> bool:
    """systemctl lists an inactive unit only while it has a job queued."""
    _, _, active, state, *_ = listed_unit.split()
    return active != "failed" and state != "exited"
