"""The lab as a test sees it."""

from __future__ import annotations

import functools
import os
import shutil
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence

from rigs.cloud import Layout, Service, Settings
from rigs.juju import entities
from rigs.juju.as_processes.processes import Processes
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju
from rigs.juju.model import Model
from rigs.principals.charms import CHARMS
from rigs.principals.metadata import write_charm

from . import site
from .building import packing
from .building.archive import ARCHIVE_URL
from .building.environments import FILES
from .building.image import Image, build_image
from .building.releases import IRONIC, NOVA, UBUNTU_VERSIONS, Release
from .cells import LabCell
from .holds import Hold
from .infrastructure import Infrastructure
from .ironic import LabIronic
from .nova import LabNova, host_name
from .services import Services, option_in
from .settings import Difference, differences
from .site import CONTROLLER
from .system import host
from .system.host import LabUnavailable
from .system.machine import Machine
from .system.sandbox import Sandbox, sandbox
from .system.shell import wait_for
from .system.web import Endpoint

__all__ = ["LabCloud", "LabUnavailable", "empty_lab", "lab_cloud"]

# On quick settings, a census takes a service for alive until 15 s after its last report.
_SILENCE_SECONDS = 17


@contextmanager
def lab_cloud(layout: Layout, say: Callable[[str], None] = print) -> Iterator[LabCloud]:
    """Build what is missing, boot the cloud, and leave nothing of it but the cache."""
    with ExitStack() as stack:
        box, image = stack.enter_context(empty_lab(_releases(layout), say, layout.settings))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nova-rpc-pin-")))
        cloud = LabCloud(layout, box, image, scratch, say)
        stack.enter_context(cloud.agents)
        cloud.deploy()
        yield cloud


@contextmanager
def empty_lab(
    releases: Sequence[Release], say: Callable[[str], None], settings: Settings = Settings.QUICK
) -> Iterator[tuple[Sandbox, Image]]:
    """All that it takes to make machines whose archive has these releases."""
    host.check()
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_interrupt())
        stack.callback(os.umask, os.umask(0o022))
        lock = stack.enter_context(host.only_lab(say))
        host.install_packages(say)
        box = stack.enter_context(sandbox(lock))
        yield box, build_image(box, releases, say, settings)


def _releases(layout: Layout) -> list[Release]:
    if not layout.controllers:
        raise LabUnavailable("The lab needs at least one controller")
    wanted = [("Nova", NOVA, name) for name in (layout.release, layout.target)]
    if layout.ironic_conductors:
        wanted += [("Ironic", IRONIC, name) for name in (layout.release_of("ironic-api"), layout.target)]
    for project, known, name in wanted:
        if name not in known:
            raise LabUnavailable(f"The lab cannot build {project} {name!r}; it has {', '.join(known)}")
    return list(dict.fromkeys(known[name] for _, known, name in wanted))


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
        self._release = NOVA[layout.release]
        cells = ["cell1", "cell2"] if layout.cell2_computes else ["cell1"]
        self._infrastructure = Infrastructure(box, image, self._release, cells)
        self.ironic = LabIronic(
            Endpoint(box, site.IRONIC_ADDRESS, site.IRONIC_PORT), layout.ironic_conductors
        )
        self._machines: dict[str, Machine] = {}
        self._addresses: dict[str, str] = {}
        self._model = Model(layout.juju)
        self._model.provision = self._provision
        self.agents = Processes(self._model, place=lambda machine: self._machines[machine.hostname])
        store = {name: write_charm(name, scratch / name, "/opt/lab/ops/bin/python") for name in CHARMS}
        self.command_line = CommandLine(self.agents, store)
        self.juju = Juju(self.command_line)

    def deploy(self) -> None:
        layout, infrastructure = self.layout, self._infrastructure
        self._say("Starting RabbitMQ, MariaDB and placement")
        infrastructure.start(
            IRONIC[layout.release_of("ironic-api")] if layout.ironic_conductors else None, self._say
        )
        example = self.example_charm(layout.release) if layout.examples else None
        self._say(f"Deploying Nova {self._release.version} ({layout.release})")
        self._deploy_stock(computes=False)
        infrastructure.wait()
        self.agents.start()
        self.agents.settle()

        self._wait_for_conductors()
        if layout.ironic_conductors:
            self.ironic.enroll()  # For an Ironic-backed compute to find.
        self._deploy_stock(computes=True)
        if example:
            self.juju.deploy(example, num_units=layout.examples, config={"archive": ARCHIVE_URL})
        controllers = [f"{CONTROLLER}/{number}" for number in range(layout.controllers)]
        for unit in controllers:
            wait_for(f"the API of {unit}", self._services(unit).serve, evidence=self.machine(unit).journal)
        self.agents.settle()

        addresses = {self.machine(unit): self._addresses[host_name(unit)] for unit in controllers}
        api = infrastructure.balance(addresses) if len(addresses) > 1 else (site.FIRST_ADDRESS, site.API_PORT)
        self.nova = LabNova(Endpoint(self._box, *api), self._release, self._logs, self._services)
        self.nova.create_flavors()
        for name, machine in self._machines.items():
            if machine.path("/usr/bin/nova-compute").exists():
                wait_for(name, functools.partial(self._has_resources, name), 0.3, machine.journal)
        infrastructure.cell_v2("discover_hosts")

    def _wait_for_conductors(self) -> None:
        """A compute that calls before there is a conductor waits for its call to time out."""
        for name, machine in self._machines.items():
            if machine.path("/usr/bin/nova-conductor").exists():
                log = functools.partial(machine.read, "/var/log/nova/nova-conductor.log")
                wait_for(name, lambda log=log: "Starting conductor" in (log() or ""), 0.1, machine.journal)

    def _deploy_stock(self, *, computes: bool) -> None:
        for charm, app, units in self.layout.stock_applications():
            if (charm == "nova-compute") == computes:
                origin = self.origin(self.layout.release_of(app))
                options = {"openstack-origin": origin, "action-managed-upgrade": True}
                self.juju.deploy(charm, app, num_units=units, config=options)

    def _has_resources(self, compute: str) -> bool:
        """Placement knows a hypervisor by its host name, and a bare metal node by its own."""
        if "-ironic-" in compute:
            return bool(self.nova.providers("CUSTOM_METAL"))
        return compute in self.nova.providers("VCPU")

    def cell(self, name: str) -> LabCell:
        return LabCell(self._infrastructure.databases[name], self._infrastructure.machine.journal)

    def unmap(self, unit: str) -> None:
        cell = site.cell_of(unit.partition("/")[0])
        query = f"select uuid from nova_api.cell_mappings where name = '{cell}'"
        uuid = self._infrastructure.databases["cell1"].execute(query).strip()
        self._infrastructure.cell_v2("delete_host", f"--cell_uuid={uuid}", f"--host={host_name(unit)}")

    def machine(self, unit: str) -> Machine:
        return self._machines[host_name(unit)]

    def charm(self) -> Path:
        return packing.pack(self._box, self._image, packing.CHECKOUT, self._release.series, self._say)

    def charm_of(self, commit: str) -> Path:
        project = packing.export(commit, self._scratch / commit)
        return packing.pack(self._box, self._image, project, self._release.series, self._say)

    def example_charm(self, release: str) -> Path:
        revision = self._scratch / f"nova-example-{release}.charm"
        if not revision.exists():
            packed = packing.pack(self._box, self._image, packing.EXAMPLE, self._release.series, self._say)
            packing.with_release(packed, release, revision)
        return revision

    def origin(self, release: str) -> str:
        return (NOVA.get(release) or IRONIC[release]).origin

    def settle(self, meanwhile: Callable[[], object] = str) -> None:
        def quiet() -> bool:
            # A job may wake a hook, and a hook start a job: look at the jobs between two idle moments.
            self.agents.settle()
            meanwhile()
            hooks = len(self.agents.records)
            return not self._jobs() and self.agents.idle() and hooks == len(self.agents.records)

        wait_for("the nova-rpc-pin jobs to end", quiet, 0.3, self._jobs, patience=2400)

    def services(self, unit: str) -> dict[str, Service]:
        return self._services(unit).states()

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        return self._services(unit).caps()

    def loaded_differences(self, *units: str) -> list[Difference]:
        """Of all that the lab ever changes, what these units' running services say is not stock."""
        dumps = [dump for unit in units for each in self._services(unit).dumps().values() for dump in each]
        return [
            difference
            for difference in differences(Settings.QUICK)
            if {option_in(dump, difference.section, difference.option) for dump in dumps}
            - {difference.stock, None}
        ]

    def read(self, unit: str, path: str) -> str | None:
        return self.machine(unit).read(path)

    def modified(self, unit: str, path: str) -> float | None:
        file = self.machine(unit).path(path)
        return file.stat().st_mtime if file.exists() else None

    def write(self, unit: str, path: str, text: str) -> None:
        self.machine(unit).write(path, text)

    def power_off(self, unit: str) -> None:
        self.agents.power_off(self._model.unit(unit).machine)
        self.machine(unit).power_off()
        time.sleep(_SILENCE_SECONDS)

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

    def hold(self, unit: str, operation: str) -> None:
        """From now on this compute's hypervisor leaves every such operation unfinished, until `release`."""
        Hold(self.machine(unit), operation).place()

    def release(self, unit: str, operation: str) -> None:
        Hold(self.machine(unit), operation).lift()

    def is_held(self, unit: str, operation: str) -> bool:
        """Whether a call to the hypervisor is waiting now."""
        return Hold(self.machine(unit), operation).has_caught()

    def hooks_killed(self) -> int:
        return sum(record.code in (-signal.SIGKILL, 128 + signal.SIGKILL) for record in self.agents.records)

    def keep_logs(self, directory: Path) -> None:
        """Copy out what Nova, apache2 and systemd have logged, a folder for each machine."""
        for name, machine in {**self._machines, "infrastructure": self._infrastructure.machine}.items():
            (directory / name).mkdir(parents=True)
            for service in ("nova", "apache2", "rabbitmq"):
                for log in machine.path(f"/var/log/{service}").glob("*.log"):
                    shutil.copyfile(log, directory / name / log.name)
            if machine.on:
                journal = machine.run(["journalctl", "--no-pager", "--output=short-iso-precise"])
                (directory / name / "journal").write_text(journal)

    def _provision(self, unit: str) -> entities.Machine:
        name, (app, number) = host_name(unit), unit.split("/")
        machine = self._machines[name] = Machine(self._box, self._image, name, self._release.series)
        self._addresses[name] = f"127.0.1.{len(self._machines)}"
        site.prepare(machine, app, self._addresses[name], self.layout)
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
    """systemctl lists an inactive unit only while it has a job queued. A standby only waits."""
    name, _, active, state, *_ = listed_unit.split()
    return name != "nova-rpc-pin-standby.service" and active != "failed" and state != "exited"
