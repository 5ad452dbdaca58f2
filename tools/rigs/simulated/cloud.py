"""The simulated cloud as a test sees it."""

from __future__ import annotations

import contextlib
import functools
import math
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from rigs.cloud import Layout, Service
from rigs.juju import entities
from rigs.juju.charms import Charm
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju, juju_program
from rigs.juju.context import Context
from rigs.juju.in_process import InProcess, Killed, bystander
from rigs.juju.model import Model
from rigs.principals import telemetry

from . import charms
from .openstack.api import SimulatedApi
from .openstack.databases import Database, Databases
from .openstack.ironic import SimulatedIronic
from .openstack.nova import SimulatedNova
from .openstack.operations import Operations
from .releases import RELEASES
from .ubuntu.haproxy import Haproxy
from .ubuntu.host import PrincipalHost, no_real_host
from .ubuntu.jobs import Job, Jobs
from .ubuntu.machine import WSGI_PORTS, Machine
from .ubuntu.monitored import MonitoredSystemd
from .ubuntu.processes import APACHE
from .world import Actor, Effect, World

UPDATE_STATUS_SECONDS = 300
_ARCHIVE = "file:/srv/archive"
_BASES = {series: base for base, series in entities.SERIES.items()}


@contextlib.contextmanager
def simulated_cloud(
    layout: Layout,
    *,
    series: str | None = None,
    wake_leader: bool = True,
    shortcut: bool = True,
    from_charmhub: bool = False,
) -> Iterator[SimulatedCloud]:
    """Deploy a simulated cloud, and yield it.

    `series` defaults to the newest Ubuntu that has the release. `shortcut` skips the hooks that our `dispatch` would
    skip. The stock charms are local charms, which nothing refreshes, unless `from_charmhub` is true.
    """
    with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as scratch:
        model = Model(layout.juju, wake_leader=wake_leader)
        cloud = SimulatedCloud(
            layout, model, Path(scratch), series or RELEASES[layout.release].series, shortcut
        )
        if from_charmhub:
            cloud.charmhub.update(charms.CHARMHUB)
        cloud.deploy()
        yield cloud
        cloud.world.raise_held()


class SimulatedCloud:
    """An implementation of `rigs.cloud.Cloud`. With `step`, `jobs` and `world.now` a caller can choose what is next."""

    def __init__(self, layout: Layout, model: Model, scratch: Path, series: str, shortcut: bool) -> None:
        self.layout, self.model = layout, model
        self._scratch, self._series = scratch, series
        self.archive = dict(RELEASES)  # Replace an entry to offer another point release.
        self._kills = 0
        self.world = World()
        self.jobs = Jobs(self.world)
        self.operations = Operations(self.world)
        self.databases = Databases(self.world, self.operations)
        self.guests = self.databases.guests
        self.nova = SimulatedNova(self.world, self.databases)
        self.ironic = SimulatedIronic(self.world, self.databases.ironic)
        model.provision = self._provision
        bind = functools.lru_cache(maxsize=None)(functools.partial(charms.bind, nova=self.nova))
        self.hooks = InProcess(
            model,
            lambda unit: bind(unit.charm.name, self.world.machines[unit.machine.hostname]),
            skip=bystander if shortcut else None,
            around=self._running,
            shell=self._shell,
        )
        self.api = SimulatedApi(self.world, self.databases, self.operations)
        self.boot_seconds = 180.0
        self.world.observers.append(self._reboot_if_asked)
        self.charmhub: dict[str, dict[str, Charm]] = {}
        self.command_line = CommandLine(self.hooks, charms.STORE, self.charmhub)
        self.juju = Juju(self.command_line, self.settle)

    def deploy(self) -> None:
        layout = self.layout
        if layout.cell2_computes:
            self.databases.cells["cell2"] = Database("cell2")
        for database in (self.databases.api, *self.databases.cells.values()):
            database.sync(RELEASES[layout.release])
        self.databases.ironic.sync(RELEASES[layout.release_of("ironic-api")])
        for charm, app, units in layout.stock_applications():
            options = {
                "openstack-origin": self.origin(layout.release_of(app)),
                "action-managed-upgrade": True,
            }
            self.juju.deploy(
                charm, app, num_units=units, config=options, channel=self.channel(layout.release_of(app))
            )
        if layout.examples:
            example = self.example_charm(layout.release)
            self.juju.deploy(example, num_units=layout.examples, config={"archive": _ARCHIVE})
        self.settle()
        self.databases.discover_hosts()
        self.world.service_log.clear()

    def machine(self, unit: str) -> Machine:
        """Return the machine of any unit, or of a removed principal unit that had a machine of its own."""
        known = self.model.units.get(unit)
        return self.world.machines[known.machine.hostname if known else unit.replace("/", "-")]

    def cell(self, name: str) -> Database:
        return self.databases.cells[name]

    def unmap(self, unit: str) -> None:
        self.databases.mapped.remove(self.machine(unit).hostname)

    def charm(self) -> Path:
        return charms.CHECKOUT

    def example_charm(self, release: str) -> Path:
        revision = self._scratch / f"nova-example-{release}"
        if not revision.exists():
            revision.mkdir()
            for file in charms.EXAMPLE.glob("*.yaml"):
                shutil.copy(file, revision)
            (revision / "release").write_text(f"{release}\n")
        return revision

    def origin(self, release: str) -> str:
        return f"cloud:{RELEASES[release].series}-{release}"

    def channel(self, release: str) -> str | None:
        return charms.channel(release) if self.charmhub else None

    def add_telemetry(self) -> None:
        """Deploy ceilometer-agent beside every compute. The cloud must have been started with `from_charmhub`."""
        self.juju.deploy(telemetry.NAME, channel=self.channel(self.layout.release))
        self.model.integrate(f"{telemetry.NAME}:{telemetry.ENDPOINT}", f"nova-compute:{telemetry.ENDPOINT}")
        self.settle()

    def host_name(self, unit: str) -> str:
        return self.machine(unit).hostname

    def juju_program(self, directory: Path) -> ContextManager[object]:
        return juju_program(self.command_line, directory)

    def elect(self, unit: str) -> None:
        self.model.elect(self.model.unit(unit))

    def step(self, unit: entities.Unit) -> Context:
        """Run the next hook of a unit from `model.runnable()`."""
        context = self.hooks.step(unit)
        # Juju has removed the unit's directory, which held its `unit-paused` flag.
        if unit.name not in self.model.units:
            self.world.machines[unit.machine.hostname].paused.discard(unit.name)
        self.world.raise_held()
        return context

    def settle(self, meanwhile: Callable[[], object] = str) -> None:
        """Run hooks and jobs until none is left. When no hook is due, the clock jumps to the next job that wakes."""
        if not self._run_until(self.world.now + 86400, meanwhile):
            raise TimeoutError(f"after a simulated day, jobs are still at work: {list(self.jobs.transient)}")

    def pass_time(self, seconds: float) -> None:
        """Let hooks and jobs run for this long, with `update-status` every five minutes."""
        end = self.world.now + seconds
        while self.world.now < end:
            beat = (self.world.now // UPDATE_STATUS_SECONDS + 1) * UPDATE_STATUS_SECONDS
            self._run_until(min(beat, end))
            self.world.now = max(self.world.now, min(beat, end))
            if beat <= end:
                self.model.update_status()
        self._run_until(end)

    def services(self, unit: str) -> dict[str, Service]:
        systemd = self.machine(unit).systemd
        return {
            name: Service(
                active=bool(service.process),
                masked=name in systemd.masked,
                release=service.process and service.process.release and service.process.release.name,
                run=service.process and str(service.process.pid),
            )
            for name, service in systemd.services.items()
            if name.startswith(("nova-", "ironic-", APACHE)) and name != "nova-api-os-compute"
        }

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        return {name: process.option for name, process in self.machine(unit).processes().items()}

    def read(self, unit: str, path: str) -> str | None:
        return self.machine(unit).disk.files.get(path)

    def modified(self, unit: str, path: str) -> float | None:
        return self.machine(unit).disk.times.get(path)

    def write(self, unit: str, path: str, text: str) -> None:
        self.machine(unit).disk.write(path, text)

    def power_off(self, unit: str) -> None:
        """Cut the machine's power. An observer may call this in the middle of a hook, a job or an upgrade."""
        self.model.power_off(self.model.unit(unit).machine)
        self.machine(unit).power_off()

    def power_on(self, unit: str) -> None:
        self.model.power_on(self.model.unit(unit).machine)
        self.machine(unit).power_on()

    def break_service(self, unit: str, service: str) -> None:
        self.machine(unit).systemd.broken.add(service)

    def repair_service(self, unit: str, service: str) -> None:
        self.machine(unit).systemd.broken.discard(service)

    @contextlib.contextmanager
    def failing(self, unit: str, command: str) -> Iterator[None]:
        self.machine(unit).failing.add(command)
        try:
            yield
        finally:
            self.machine(unit).failing.remove(command)

    @contextlib.contextmanager
    def archive_without(self, release: str) -> Iterator[None]:
        withdrawn = self.archive.pop(release)
        try:
            yield
        finally:
            self.archive[release] = withdrawn

    def kill_hook_once_masked(self, unit: str, service: str) -> None:
        def kill(effect: Effect) -> None:
            if effect.context and (effect.machine, effect.kind, effect.subject) == (machine, "mask", service):
                self.world.observers.remove(kill)
                self._kills += 1
                raise Killed

        machine = self.machine(unit)
        self.world.observers.append(kill)

    def hooks_killed(self) -> int:
        return self._kills

    def _run_until(self, end: float, meanwhile: Callable[[], object] = str) -> bool:
        """Run hooks and jobs until the time `end` at the latest, and return whether all of them finished."""
        for _ in range(100_000):
            try:
                self.hooks.settle()
            finally:
                self.world.raise_held()
            meanwhile()
            due = self.jobs.next_due()
            if due is None or due > max(end, self.world.now):
                return due is None
            self.world.now = max(self.world.now, due)
            for job in self.jobs.due():
                self.jobs.step(job)
        raise TimeoutError(f"hooks and jobs keep waking each other: {list(self.jobs.transient)}")

    def _shell(self, unit: entities.Unit, line: str) -> str:
        host = PrincipalHost(self.machine(unit.name).host)
        return "".join(host.run(shlex.split(command)) for command in line.split(" && "))

    def _reboot_if_asked(self, effect: Effect) -> None:
        if effect.kind != "reboot":
            return
        machine, due = effect.machine, self.world.now + self.boot_seconds
        unit = next(name for name in self.model.units if self.machine(name) is machine)

        def boot() -> Iterator[float]:
            self.power_on(unit)
            yield from ()

        self.power_off(unit)
        self.jobs.transient[machine, "boot"] = Job(machine, "boot", boot(), due, math.inf)

    @contextlib.contextmanager
    def _running(self, context: Context) -> Iterator[None]:
        if context.hook.kind == "post-series-upgrade":
            _label(self.world.machines[context.unit.machine.hostname], context.unit.machine.base)
        is_ours = context.unit.principal and context.unit.charm.name != telemetry.NAME
        with self.world.acting(Actor("charm" if is_ours else "principal", context)), no_real_host():
            yield

    def _provision(self, unit: str) -> entities.Machine:
        hostname, (app, number) = unit.replace("/", "-"), unit.split("/")
        machine = Machine(hostname, self.world, self.jobs, self.databases, self.model, self.archive)
        machine.systemd = MonitoredSystemd(machine)
        self.world.machines[hostname] = machine
        machine.cell = "cell2" if app.endswith("-cell2") else "cell1"
        machine.top_level = self.model.app(app).charm.name == "nova-cloud-controller"
        files = {
            "/proc/sys/kernel/hostname": f"{hostname}\n",
            "/etc/machine-id": f"{len(self.world.machines):032x}\n",
            "/usr/bin/juju-run" if self.model.legacy else "/usr/bin/juju-exec": "",
            "/etc/site/archive": f"{_ARCHIVE}\n",
            "/etc/site/nova.conf": "[DEFAULT]\nstate_path = /var/lib/nova\n",
            "/etc/site/ironic.conf": "[DEFAULT]\nauth_strategy = keystone\n",
        }
        if app == "nova-compute-ironic":
            files["/etc/site/nova.conf"] += "compute_driver = ironic.IronicDriver\n"
        if app == "ironic-conductor":
            files["/etc/default/ironic-conductor"] = 'DAEMON_ARGS="--config-dir=/etc/ironic/conf.d/"\n'
        if machine.top_level:
            machine.systemd.add(APACHE)
            machine.haproxy = Haproxy(self.world)
            for port, name in WSGI_PORTS.items():
                site = f"Listen {port}\nWSGIScriptAlias / /usr/bin/nova-{name}-wsgi\n"
                files[f"/etc/apache2/sites-enabled/wsgi-{name}.conf"] = site
        for path, text in files.items():
            machine.disk.write(path, text)
        _label(machine, _BASES[self._series])
        return self.model.add_machine(
            hostname, f"zone{int(number) % self.layout.zones + 1}", _BASES[self._series]
        )


def _label(machine: Machine, base: str) -> None:
    version = base.partition("@")[2]
    machine.disk.write(
        "/etc/os-release", f'ID=ubuntu\nVERSION_ID="{version}"\nVERSION_CODENAME={entities.SERIES[base]}\n'
    )
