"""A machine's services, as `systemctl` shows and changes them."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from nova_rpc_pin.machine.system.host import Result

from .processes import APACHE, Process, load

if TYPE_CHECKING:
    from .machine import Machine


@dataclass(eq=False)
class Service:
    name: str
    enabled: bool = True
    failed: bool = False
    slow_to_stop: bool = False  # If true, a stop times out, so systemd kills the service and marks it failed.
    killed: bool = False
    main: Process | None = None
    # The process that serves. It is the same as `main` until apache2 is reloaded.
    process: Process | None = None
    invocation: str = ""
    conf: str | None = None  # The text of nova.conf when the service last started or was reloaded.
    requires: str | None = None
    # The environment that the service last started with.
    environment: dict[str, str] = field(default_factory=dict)
    # The directives in the service's drop-ins, as of the last daemon-reload.
    directives: list[tuple[str, str]] = field(default_factory=list)

    def values(self, key: str) -> list[str]:
        return [value for name, value in self.directives if name == key]

    def refuses(self, verb: str) -> bool:
        """Return whether the service refuses this `systemctl` verb. What systemd does by itself is never refused."""
        start, stop = ("yes" in self.values(key) for key in ("RefuseManualStart", "RefuseManualStop"))
        return {"start": start, "stop": stop, "restart": start or stop}.get(verb, False)


class Facts(NamedTuple):
    """A unit's properties, named as `systemctl show` names them."""

    Id: str
    LoadState: str = "not-found"
    ActiveState: str = "inactive"
    UnitFileState: str = ""
    MainPID: int = 0
    InvocationID: str = ""
    Environment: str = ""
    RequiredBy: str = ""
    Result: str = "success"
    RefuseManualStart: str = "no"
    RefuseManualStop: str = "no"


class Systemd:
    def __init__(self, machine: Machine) -> None:
        self.services: dict[str, Service] = {}
        self.masked: set[str] = set()  # The masked services. A service can be masked before it is installed.
        self.broken: set[str] = set()
        self._machine = machine
        self._pids = itertools.count(1000, 10)

    def add(self, name: str, requires: str | None = None) -> None:
        """Install and enable a service. If it `requires` another service, it stops and restarts with that service."""
        self.services.setdefault(name, Service(name, requires=requires))

    def systemctl(self, arguments: list[str]) -> Result:
        verb, names, flags = _parsed(*arguments)
        if verb == "show":
            names = [
                each
                for name in names
                for each in (fnmatch.filter(self.services, name) if "*" in name else [name])
            ]
            return Result(0, "\n".join([_shown(flags, self._facts(name)) for name in names]))
        if verb == "is-active":
            return Result(0 if any(self._facts(name).ActiveState == "active" for name in names) else 3, "")
        if verb == "daemon-reload":
            self.daemon_reload()
            self._machine.effect(verb, "")
            return Result(0, "")
        if verb == "reboot":
            self._machine.effect(verb, "")
            return Result(0, "")
        # This is a list, not a generator, because systemctl goes on to the next unit after a failure.
        done = [self._control(verb, name) for name in names]
        return Result(0 if all(done) else 1, "")

    def daemon_reload(self) -> None:
        for name, service in self.services.items():
            folders = (f"/{top}/systemd/system/{name}.service.d" for top in ("etc", "run"))
            texts = [text for folder in folders for text in self._machine.disk.texts(folder, ".conf")]
            service.directives = [pair for text in texts for pair in _assignments(text)]

    def boot(self) -> None:
        self.daemon_reload()
        for service in self.services.values():
            if service.enabled:
                self.start(service)

    def lose_power(self) -> None:
        running = [(service, service.process) for service in self.services.values() if service.process]
        for service in self.services.values():
            service.main, service.process, service.failed = None, None, False
        for service, process in running:
            self._machine.world.record(self._machine, "stop", service.name, process)

    def start(self, service: Service) -> bool:
        if service.main or service.name in self.masked:
            return service.name not in self.masked
        if service.requires and not self.start(self.services[service.requires]):
            return False
        pid = next(self._pids)
        service.invocation, service.failed, service.killed = f"{pid:032x}", False, False
        self._execute(service, "ExecStartPre")
        service.main = service.process = self._load(service, pid)
        if service.process:
            self._machine.databases.register(self._machine, service.name, service.process)
            self._machine.effect("start", service.name, service.process)
        self._execute(service, "ExecStartPost")
        # A Type=simple service counts as started once it is forked, however soon it dies.
        if not service.process:
            service.failed = True
            self._machine.effect("crash", service.name)
            self._execute(service, "ExecStopPost")
        return True

    def stop(self, service: Service) -> bool:
        for dependant in self._dependants(service):
            self.stop(dependant)
        process, service.main, service.process = service.process, None, None
        if process:
            service.failed = service.killed = service.slow_to_stop
            self._machine.effect("stop", service.name, process)
            self._execute(service, "ExecStopPost")
        return True

    def restart(self, service: Service) -> bool:
        if service.name in self.masked:
            return False
        again = [service, *(dependant for dependant in self._dependants(service) if dependant.main)]
        self.stop(service)
        for each in again:
            self.start(each)
        return True

    def reload(self, service: Service) -> bool:
        if service.name != APACHE or not service.main:
            return False
        # A drop-in has replaced the reload command with one that does nothing.
        if service.values("ExecReload"):
            return True
        service.process = self._load(service, next(self._pids))
        self._machine.effect("reload", service.name, service.process)
        return True

    def _control(self, verb: str, name: str) -> bool:
        service = self.services.get(name)
        if verb in ("mask", "unmask"):
            (self.masked.add if verb == "mask" else self.masked.discard)(name)
        elif service is None:
            return verb == "stop" and self._machine.jobs.stop(self._machine, name)
        elif verb in ("enable", "disable"):
            if name in self.masked:
                return verb == "disable"
            service.enabled = verb == "enable"
        elif verb == "reset-failed":
            service.failed = False
            return True
        elif service.refuses(verb):
            return False
        else:
            return {"start": self.start, "stop": self.stop, "restart": self.restart, "reload": self.reload}[
                verb
            ](service)
        self.daemon_reload()  # systemctl also reloads after any change to the unit files.
        self._machine.effect(verb, name)
        return True

    def _load(self, service: Service, pid: int) -> Process | None:
        machine = self._machine
        service.conf = machine.disk.files.get("/etc/nova/nova.conf")
        if service.name == APACHE and service.main:  # A reload keeps the environment.
            environment = service.environment
        else:
            words = (word for value in service.values("Environment") for word in shlex.split(value))
            environment = service.environment = dict(word.partition("=")[::2] for word in words)
            for path in service.values("EnvironmentFile"):
                environment.update(_assignments(machine.disk.files.get(path.lstrip("-"), "")))
        process = None if service.name in self.broken else load(machine, service.name, pid, environment)
        return process or (Process(pid, machine.world.tick()) if service.name == APACHE else None)

    def _execute(self, service: Service, key: str) -> None:
        for line in service.values(key):
            self._machine.jobs.call(self._machine, line.lstrip("-+"))

    def _dependants(self, service: Service) -> list[Service]:
        return [other for other in self.services.values() if other.requires == service.name]

    def _facts(self, name: str) -> Facts:
        unit, service = f"{name}.service", self.services.get(name)
        if service:
            facts = Facts(
                unit,
                "loaded",
                "active" if service.main else "failed" if service.failed else "inactive",
                "enabled" if service.enabled else "disabled",
                service.main.pid if service.main else 0,
                service.invocation,
                " ".join(service.values("Environment")),
                " ".join([f"{other.name}.service" for other in self._dependants(service)]),
                "success" if not service.failed else "timeout" if service.killed else "exit-code",
                *("yes" if service.refuses(verb) else "no" for verb in ("start", "stop")),
            )
        elif (self._machine, name) in self._machine.jobs.transient:
            facts = Facts(unit, "loaded", "active", "transient", 999)
        else:
            facts = Facts(unit)
        return facts._replace(LoadState="masked", UnitFileState="masked") if name in self.masked else facts


# These two are cached, because every hook runs the same query and nearly always gets the same answer.
@functools.lru_cache(maxsize=1024)
def _parsed(*arguments: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Split systemctl's arguments into the verb, the names of the services, and the flags."""
    flags = tuple(word for word in arguments if word.startswith("-"))
    verb, *units = (word for word in arguments if word not in flags)
    names = tuple(unit[: -len(".service")] if unit.endswith(".service") else unit for unit in units)
    return verb, names, flags


@functools.lru_cache(maxsize=1024)
def _shown(flags: tuple[str, ...], facts: Facts) -> str:
    wanted = [key for flag in flags if flag.startswith("--property=") for key in flag[11:].split(",")]
    values = facts._asdict()
    if "--value" in flags:
        return "".join(f"{values.get(key, '')}\n" for key in wanted)
    return "".join(f"{key}={values.get(key, '')}\n" for key in wanted)


def _assignments(text: str) -> list[tuple[str, str]]:
    return [line.partition("=")[::2] for line in text.splitlines() if "=" in line and line[0] not in "#;"]
