"""The lab as a test sees it."""

from __future__ import annotations

import functools
import json
import os
import shutil
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Callable, ContextManager, Iterator, Sequence

from rigs.cloud import Layout, Service, Settings
from rigs.judges import STAND_INS, TRACKS, Judges, channel

from . import site
from .building import packing
from .building.archive import ARCHIVE, ARCHIVE_URL
from .building.environments import FILES
from .building.image import Image, build_image
from .building.releases import IRONIC, NOVA, Release
from .cells import LabCell
from .deploying import balancer, stock
from .deploying.deployment import Deployment
from .holds import Hold
from .hosts import host_name, unit_name
from .nova import LabNova
from .services import Services, option_in
from .settings import Difference, differences
from .site import CONTROLLER
from .system import host, network
from .system.host import LabUnavailable
from .system.machine import Machine
from .system.sandbox import Sandbox, sandbox
from .system.shell import wait_for
from .system.web import Endpoint

__all__ = ["LabCloud", "LabUnavailable", "empty_lab", "lab_cloud"]

# On quick settings, a census takes a service for alive until 15 s after its last report.
_SILENCE_SECONDS = 17


@contextmanager
def lab_cloud(
    layout: Layout, say: Callable[[str], None] = print, judges: Judges = STAND_INS
) -> Iterator[LabCloud]:
    """Build what is missing, and boot the cloud. Afterwards nothing is left of it but the cache."""
    releases = _releases(layout)
    if judges.charms and layout.controllers:
        judges.require_charms(stock.CHARMS, [layout.release, layout.target])
    with ExitStack() as stack:
        box, image = stack.enter_context(empty_lab(releases, say, layout.settings, judges))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nova-rpc-pin-")))
        deployment = stack.enter_context(closing(Deployment(layout, judges, box, image, scratch, say)))
        deployment.bring_up()
        cloud = LabCloud(deployment, say)
        if layout.controllers:
            cloud.make_ready()
        yield cloud


@contextmanager
def empty_lab(
    releases: Sequence[Release],
    say: Callable[[str], None],
    settings: Settings = Settings.QUICK,
    judges: Judges = STAND_INS,
) -> Iterator[tuple[Sandbox, Image]]:
    """Yield a sandbox and an image, from which to make machines whose apt archive has these releases."""
    host.check()
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_interrupt())
        stack.callback(os.umask, os.umask(0o022))
        lock = stack.enter_context(host.only_lab(say))
        host.install_packages({**host.PACKAGES, **(host.FOR_REAL_JUJU if judges.juju else {})}, say)
        box = stack.enter_context(sandbox(lock))
        network.lay(box)
        yield box, build_image(box, releases, say, settings, judges)


def _releases(layout: Layout) -> list[Release]:
    if layout.stock_applications() and not layout.controllers:
        raise LabUnavailable("The lab's Nova needs at least one controller")
    wanted = [("Nova", NOVA, name) for name in (layout.release, layout.target)]
    if layout.ironic_conductors:
        wanted += [("Ironic", IRONIC, name) for name in (layout.release_of("ironic-api"), layout.target)]
    for project, known, name in wanted:
        if name not in known:
            raise LabUnavailable(f"The lab cannot build {project} {name!r}; it has {', '.join(known)}")
    return list(dict.fromkeys(known[name] for _, known, name in wanted))


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C within the block.

    The sandbox cleans up however this process ends. Raising an exception makes this process wait for the cleanup.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class LabCloud:
    """The lab's `rigs.cloud.Cloud`. `machine`, `agents` and `deployment` give access to what only the lab has."""

    def __init__(self, deployment: Deployment, say: Callable[[str], None]):
        self.deployment, self._say = deployment, say
        self.layout, self.judges, self.agents = deployment.layout, deployment.judges, deployment.agents
        self._box, self._image, self._scratch = deployment.box, deployment.image, deployment.scratch
        self._hosts, self._infrastructure = deployment.hosts, deployment.infrastructure
        self._release = NOVA[self.layout.release]
        self.juju = self.agents.client
        self.ironic = self._infrastructure.ironic()
        api = Endpoint(self._box, *site.compute_api(self.layout))
        self.nova = LabNova(api, self._release, self._logs, self._services)

    def make_ready(self) -> None:
        """Add the example principal, and wait until a guest can be booted on any compute."""
        layout = self.layout
        if layout.examples:
            example, archive = self.example_charm(layout.release), f"--config=archive={ARCHIVE_URL}"
            self.deployment.principals.deploy_units(example, "nova-example", layout.examples, archive)
        for unit in self._controllers():
            wait_for(f"the API of {unit}", self._services(unit).serve, 0.3, self.machine(unit).journal)
        self.settle()
        self.nova.create_flavors()
        for machine in self._hosts:
            if machine.path("/usr/bin/nova-compute").exists():
                unit = unit_name(machine.name)
                wait_for(unit, functools.partial(self._has_resources, unit), 0.3, machine.journal)
        self._infrastructure.cell_v2("discover_hosts")

    def _has_resources(self, compute: str) -> bool:
        """Return whether placement has this compute's resources.

        A hypervisor's provider is named after its host. A bare metal node's is not, so it is found by resource class.
        """
        if "-ironic/" in compute:
            return bool(self.nova.providers("CUSTOM_METAL"))
        if self.nova.modern:
            self._services(compute).wait_for_compute()
        return host_name(compute) in self.nova.providers("VCPU")

    def _controllers(self) -> list[str]:
        return [f"{CONTROLLER}/{number}" for number in range(self.layout.controllers)]

    def juju_program(self, directory: Path) -> ContextManager[object]:
        return self.agents.program(directory)

    def in_the_network(self) -> ContextManager[None]:
        """Enter the lab's network. What starts in the block reaches the cloud's APIs, and nothing outside the lab."""
        return self._box.in_the_network()

    def clouds_yaml(self) -> str:
        """Return an administrator's clouds.yaml, in which the cloud is named `lab`."""
        auth = {
            "auth_url": f"http://{network.GATEWAY}:5000/v3",
            "username": "admin",
            "password": "in-the-lab",
        }
        scope = {"project_name": "admin", "user_domain_name": "Default", "project_domain_name": "Default"}
        return json.dumps({"clouds": {"lab": {"auth": {**auth, **scope}}}})

    def finish_reboot(self, unit: str) -> bool:
        """Start the unit's machine again if it has halted, and return whether it had.

        A container that is told to reboot only halts.
        """
        machine = self.machine(unit)
        if not machine.has_halted:
            return False
        self.agents.switch_off(machine)
        self.power_on(unit)
        return True

    def elect(self, unit: str) -> None:
        self.agents.elect(unit)

    def add_telemetry(self) -> None:
        """Deploy the subordinate charm ceilometer-agent on every compute. Its service does nothing."""
        self.deployment.principals.add_telemetry()
        self.settle()

    def channel(self, release: str) -> str | None:
        return channel(release) if release in TRACKS else None

    @contextmanager
    def archive_without(self, release: str) -> Iterator[None]:
        """Hide this release from the apt archive within the block, both over HTTP and on each machine's disk."""
        suite = f"{ARCHIVE}/dists/{NOVA[release].suite}"
        with ExitStack() as stack:
            for machine in (*self._hosts, self._infrastructure.machine):
                machine.run(["mount", "--types=tmpfs", "empty", suite])
                stack.callback(machine.run, ["umount", suite])
            yield

    @contextmanager
    def failing(self, unit: str, command: str) -> Iterator[None]:
        program, _, arguments = command.partition(" ")
        self.write(unit, f"/etc/lab/broken/{program}", arguments)
        try:
            yield
        finally:
            self.machine(unit).path(f"/etc/lab/broken/{program}").unlink()

    def host_name(self, unit: str) -> str:
        return host_name(unit)

    def cell(self, name: str) -> LabCell:
        return LabCell(self._infrastructure.databases[name], self._infrastructure.machine.journal)

    def unmap(self, unit: str) -> None:
        cell = site.cell_of(unit.partition("/")[0])
        query = f"select uuid from nova_api.cell_mappings where name = '{cell}'"
        uuid = self._infrastructure.databases["cell1"].execute(query).strip()
        self._infrastructure.cell_v2("delete_host", f"--cell_uuid={uuid}", f"--host={host_name(unit)}")

    def machine(self, unit: str) -> Machine:
        return self._hosts.of(unit)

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
            mark = self.agents.settle()
            meanwhile()
            return not self._jobs() and self.agents.still_at(mark)

        wait_for("the nova-rpc-pin jobs to end", quiet, 0.3, self._jobs, patience=2400)
        if self.layout.controllers:
            wait_for("haproxy's checks", self._haproxy_has_caught_up, 0.5)

    def _haproxy_has_caught_up(self) -> bool:
        """Return whether every haproxy has found each working API to be up.

        A WSGI process that has not yet loaded Nova fails a check, and is then left out until it passes two.
        """
        down = balancer.servers_down([self.machine(unit) for unit in self._controllers()])
        units = [unit for unit in self._controllers() if self.machine(unit).name in down]
        return not any(self.machine(unit).on and self._services(unit).serve() for unit in units)

    def services(self, unit: str) -> dict[str, Service]:
        return self._services(unit).states()

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        return self._services(unit).caps()

    def loaded_differences(self, *units: str) -> list[Difference]:
        """Return those of the lab's setting changes that these units' running services report as not stock."""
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
        self.agents.switch_off(self.machine(unit))
        time.sleep(_SILENCE_SECONDS)

    def power_on(self, unit: str) -> None:
        self.agents.switch_on(self.machine(unit))

    def break_service(self, unit: str, service: str) -> None:
        if service == "apache2":
            # The running WSGI processes must load their code before it is broken.
            self._services(unit).serve()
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
        """Make this compute's hypervisor block in every operation of this kind, until `release` is called."""
        Hold(self.machine(unit), operation).place()

    def release(self, unit: str, operation: str) -> None:
        Hold(self.machine(unit), operation).lift()

    def is_held(self, unit: str, operation: str) -> bool:
        """Return whether a call to the hypervisor is blocked by `hold` now."""
        return Hold(self.machine(unit), operation).has_caught()

    def hooks_killed(self) -> int:
        return sum(len((machine.read("/var/log/killed-hooks") or "").split()) for machine in self._hosts)

    def keep_logs(self, directory: Path) -> None:
        """Copy out what Nova, apache2, Juju and systemd have logged, a folder for each machine."""
        for machine in (*self._hosts, self._infrastructure.machine):
            name = machine.name
            (directory / name).mkdir(parents=True)
            for service in ("nova", "apache2", "rabbitmq", "juju"):
                for log in machine.path(f"/var/log/{service}").glob("*.log"):
                    shutil.copyfile(log, directory / name / log.name)
            if machine.on:
                journal = machine.run(["journalctl", "--no-pager", "--output=short-iso-precise"])
                (directory / name / "journal").write_text(journal)

    def _services(self, unit: str) -> Services:
        return Services(self._box, self.machine(unit), self.machine(unit).address)

    def _logs(self) -> list[tuple[str, Path]]:
        return [(each.name, log) for each in self._hosts for log in each.path("/var/log/nova").glob("*.log")]

    def _jobs(self) -> str:
        """Return a line for each `nova-rpc-pin-*` service that is running or queued on any machine."""
        lines = []
        for machine in self._hosts:
            if machine.on:
                units = machine.run(
                    ["systemctl", "list-units", "--plain", "--no-legend", "nova-rpc-pin-*.service"]
                )
                lines += [f"{machine.name}: {line}" for line in units.splitlines() if _at_work(line)]
        return "\n".join(lines)


def _at_work(listed_unit: str) -> bool:
    """Return whether a line of `systemctl list-units` shows a unit that is running or about to run.

    systemctl lists an inactive unit only while it has a job queued.
    """
    _, _, active, state, *_ = listed_unit.split()
    return active != "failed" and state != "exited"
