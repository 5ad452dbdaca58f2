"""One fake Ubuntu machine: its true state, and the commands that it knows."""

from __future__ import annotations

import contextlib
import json
from typing import Mapping

from nova_rpc_pin.machine.system.host import HostError, Result
from rigs.juju.charms import JujuError
from rigs.juju.in_process import Killed
from rigs.juju.model import Model
from rigs.juju.tools import call_tool

from ..openstack.databases import Databases
from ..releases import Release
from ..world import Actor, World
from .apt import Apt
from .disk import Disk
from .haproxy import Haproxy
from .host import SimulatedHost
from .jobs import Jobs
from .processes import APACHE, Process
from .systemd import Systemd

WSGI_PORTS = {8764: "api-os-compute", 8765: "api-metadata"}
_DAEMON_PORTS = {6385: "ironic-api", 8774: "nova-api-os-compute", 8775: "nova-api-metadata"}
_SECONDS_FOR_EACH_GUEST = 3  # Each guest adds this to nova-compute's start, as in the lab from Dalmatian on.


class Machine:
    def __init__(
        self,
        hostname: str,
        world: World,
        jobs: Jobs,
        databases: Databases,
        model: Model,
        archive: Mapping[str, Release],
    ) -> None:
        self.hostname = hostname
        self.world, self.jobs, self.databases, self._model = world, jobs, databases, model
        self.cell = "cell1"
        self.top_level = False  # True if the machine can reach the API database, and through it every cell's.
        self.powered = True
        # The commands that fail here: a `nova-manage` command line, `apt-get`, or `download` for fetching packages.
        self.failing: set[str] = set()
        self.paused: set[str] = set()  # The principal units whose own `unit-paused` flag is set.
        self.hung: set[str] = set()  # Commands that never return, such as `nova-status` or `ask_nova.py`.
        self.guests = 0  # The number of guests that nova-compute goes through as it starts.
        self.start_delay = 0.0  # The extra seconds that this machine's services take to start.
        # Neutron's answer when `ask_nova.py` asks about this machine's network agent.
        self.network_agent: dict[str, object] = {"agents": []}
        self.haproxy: Haproxy | None = None
        self.journal: list[str] = []
        self.disk = Disk(world.tick)
        self.apt = Apt(self, archive)
        self.systemd = Systemd(self)
        self.host = SimulatedHost(self)

    def __repr__(self) -> str:
        return self.hostname

    def effect(self, kind: str, subject: str, process: Process | None = None) -> None:
        """Record a side effect on this machine. Raise `Killed` if the machine has lost power."""
        self.world.record(self, kind, subject, process)
        if not self.powered:  # An observer has cut the power.
            self.world.actor.killed = self.world.actor.mortal
            raise Killed

    def processes(self) -> dict[str, Process]:
        """Return the process of each running Nova and Ironic service."""
        services = self.systemd.services.items()
        return {name: s.process for name, s in services if s.process and s.process.release}

    @property
    def start_seconds(self) -> float:
        """Return the seconds from a service's start until it serves and reports."""
        return self.world.start_seconds + self.start_delay + _SECONDS_FOR_EACH_GUEST * self.guests

    def serving(self, name: str) -> Process | None:
        """Return the service's process if it has finished starting, and otherwise None."""
        service = self.systemd.services.get(name)
        process = service.process if service else None
        if process and process.release and process.started + self.start_seconds <= self.world.now:
            return process
        return None

    @property
    def running_haproxy(self) -> Haproxy | None:
        """Return the machine's haproxy if it is running. The stock controller's `pause` stops haproxy too."""
        is_paused = any(unit.startswith("nova-cloud-controller/") for unit in self.paused)
        return self.haproxy if self.powered and not is_paused else None

    def power_off(self) -> None:
        self.powered = False
        self.jobs.stop(self, "*")
        self.disk.remove_tree("/run")
        if self.haproxy:
            self.haproxy.stop()
        with self.world.because("power"):
            self.systemd.lose_power()

    def power_on(self) -> None:
        if not self.powered:
            self.powered = True
            with self.world.acting(Actor("boot", mortal=False)), contextlib.suppress(Killed):
                self.systemd.boot()

    def answer(self, port: int) -> Result:
        """Return the response to a GET of `/` on this port."""
        name = APACHE if port in WSGI_PORTS else _DAEMON_PORTS.get(port, "")
        process, service = self.serving(name), self.systemd.services.get(name)
        if service and service.process and not service.process.release:
            return Result(500, "")
        if process is None:
            raise HostError("does not answer (URLError)")
        if process.project == "nova":
            return Result(200, '{"versions": []}')
        offered = process.release.ironic_pins().get(process.option, process.release).ironic_api
        return Result(200, json.dumps({"default_version": {"min_version": "1.1", "version": offered}}))

    def run(self, argv: list[str], timeout: float) -> Result:
        program, arguments = argv[0].rpartition("/")[2], argv[1:]
        # Commands never hang for a principal, whose hooks are not under test.
        if program in self.hung and self.world.actor.cause != "principal":
            raise HostError(f"{argv[0]} did not finish in {timeout:.0f} s")
        if program == "systemctl":
            return self.systemd.systemctl(arguments)
        if program == "dpkg-query":
            return self.apt.dpkg_query(arguments)
        return self._run_rare(program, argv, timeout)

    def _run_rare(self, program: str, argv: list[str], timeout: float) -> Result:
        """Run any other command.

        This is separate so that the two commands that every hook runs need not build the table.
        """
        arguments = argv[1:]
        if program == "timeout":
            command = arguments[3:] if arguments[0] == "-k" else arguments[1:]
            hangs = any(word.rpartition("/")[2] in self.hung for word in command)
            return Result(124, "") if hangs else self.run(command, timeout)
        if program == "python3" and arguments[0].endswith(("/ask_nova.py", "/fence_guests.py")):
            if arguments[0] not in self.disk.files:
                return Result(2, "")
            answer = getattr(self.databases, arguments[0].rpartition("/")[2][: -len(".py")])
            return answer(self, arguments[1], arguments[3:])
        if program == "python3" and arguments[1].endswith("/fetch_packages.py"):
            return Result(0, json.dumps(self.apt.look_ahead(*arguments[2:])))
        commands = {
            "apt-get": lambda: self.apt.apt_get(arguments),
            "goal-state": lambda: self.hook_tool(argv),
            "ironic-dbsync": lambda: self.databases.ironic_dbsync(self, arguments),
            "juju-exec": lambda: self._juju_exec(argv),
            "juju-run": lambda: self._juju_exec(argv),
            "nova-manage": lambda: self.databases.nova_manage(self, arguments),
            "nova-status": lambda: self.databases.nova_status(self),
            "relation-get": lambda: self.hook_tool(argv),
            "runuser": lambda: self.run(arguments[arguments.index("--") + 1 :], timeout),
            "sleep": lambda: Result(0, ""),
            "test": lambda: Result(int(arguments[-1] not in self.disk.files), ""),
            "systemd-run": lambda: self.jobs.systemd_run(self, arguments),
        }
        if program not in commands:
            raise NotImplementedError(f"the simulated machine cannot run {argv}")
        return commands[program]()

    def hook_tool(self, argv: list[str]) -> Result:
        context = self.world.actor.context
        if context is None:
            raise HostError(f"cannot run {argv[0]}: No such file or directory")
        return Result(0, call_tool(context, argv))

    def _juju_exec(self, argv: list[str]) -> Result:
        """Queue the command and return at once. The real `juju-exec` waits for the command to end."""
        if argv[0] not in self.disk.files:
            raise HostError(f"cannot run {argv[0]}: No such file or directory")
        if self.world.actor.context:
            raise AssertionError(f"{argv} would wait for the machine lock, which its caller holds")
        try:
            self._model.exec(*argv[1:])
        except JujuError:
            return Result(1, "")
        return Result(0, "")
