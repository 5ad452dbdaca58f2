"""The `Host` implementations through which the charms reach a fake machine."""

from __future__ import annotations

import contextlib
import contextvars
import subprocess
from typing import TYPE_CHECKING, Any, Iterator, Sequence
from urllib.parse import urlsplit

from nova_rpc_pin.machine.system.haproxy import SOCKET
from nova_rpc_pin.machine.system.host import Host, HostError, Process, Result

from .processes import APACHE

if TYPE_CHECKING:
    from .machine import Machine


class SimulatedHost(Host):
    def __init__(self, machine: Machine) -> None:
        self._machine, self._world, self._disk = machine, machine.world, machine.disk

    def now(self) -> float:
        return self._world.now

    def sleep(self, seconds: float) -> None:
        self._world.now += seconds
        self._world.slept += seconds

    def read(self, path: str) -> str | None:
        return self._disk.files.get(path)

    def write(self, path: str, text: str) -> None:
        with self._world.command():
            self._disk.write(path, text)
            self._machine.effect("write", path)

    def remove(self, path: str) -> None:
        with self._world.command():
            if self._disk.remove(path):
                self._machine.effect("remove", path)

    def names(self, directory: str) -> list[str]:
        return self._disk.names(directory)

    def modified(self, path: str) -> float | None:
        return self._disk.times.get(path)

    def run(self, argv: Sequence[str], timeout: float = 30) -> Result:
        with self._world.command():
            return self._machine.run(list(argv), timeout)

    def family(self, pid: int) -> list[Process]:
        for name, service in self._machine.systemd.services.items():
            if service.main and service.main.pid == pid:
                used = min(self._world.now - service.main.started, self._machine.start_seconds) / 50
                main = Process(pid, f"/usr/bin/{name}", service.main.started, used)
                wsgi = Process(service.process.pid + 1, "(wsgi:nova-api-o", service.process.started)
                return [main, wsgi] if name == APACHE else [main]
        return []

    def retire(self, parent: int, children: Sequence[Process], timeout: float) -> bool:
        """Replace Apache's WSGI daemons. This is simulated as a reload, since the new daemons load the same things."""
        systemd = self._machine.systemd
        with self._world.command():
            return systemd.reload(systemd.services[APACHE])

    def get(self, url: str, timeout: float) -> Result:
        """Send a GET to this machine at 127.0.0.1, or to another machine by its host name."""
        address = urlsplit(url)
        machine = (
            self._machine if address.hostname == "127.0.0.1" else self._world.machines.get(address.hostname)
        )
        if machine is None:
            raise HostError("does not answer (URLError)")
        return machine.answer(address.port or 80)

    def ask_socket(self, path: str, line: str, timeout: float) -> str | None:
        haproxy = self._machine.running_haproxy
        with self._world.command():
            return haproxy.answer(line) if haproxy and path == SOCKET else None

    def pause_service(self, name: str) -> None:
        """Run the same commands as charmhelpers' `service_pause`, which ignores their exit codes."""
        with self._world.because("charm"):
            for verb in (*["stop"] * self._active(name), "disable", "mask"):
                self.run(["systemctl", verb, name])

    def resume_service(self, name: str) -> None:
        with self._world.because("charm"):
            for verb in ("unmask", "enable", *["start"] * (not self._active(name))):
                self.run(["systemctl", verb, name])

    def principal_paused(self, unit: str) -> bool:
        return unit in self._machine.paused

    def _active(self, name: str) -> bool:
        return not self.run(["systemctl", "is-active", name]).code


# An inherited method would act on the machine that runs the tests.
if _inherited := {name for name in vars(Host) if not name.startswith("_")} - set(vars(SimulatedHost)):
    raise NotImplementedError(f"SimulatedHost lacks {sorted(_inherited)}")


_in_a_hook = contextvars.ContextVar("in_a_hook", default=False)
_real_init = Host.__init__


def _init_outside_hooks(*args: Any, **kwargs: Any) -> None:
    if _in_a_hook.get():
        raise AssertionError("a simulated hook reached for the real machine")
    _real_init(*args, **kwargs)


# `Host` is patched only once, because each change to a class discards the interpreter's optimizations for it.
Host.__init__ = _init_outside_hooks


@contextlib.contextmanager
def no_real_host() -> Iterator[None]:
    """Make it an error to create a real `Host` within the block, so that a hook must use the simulated one."""
    before = _in_a_hook.set(True)
    try:
        yield
    finally:
        _in_a_hook.reset(before)


class PrincipalHost:
    """The smaller `Host` of the stand-in principals."""

    def __init__(self, host: SimulatedHost) -> None:
        self._host = host
        self.read, self.write = host.read, host.write

    def run(self, argv: list[str]) -> str:
        code, output = self._host.run(argv)
        if code:
            raise subprocess.CalledProcessError(code, argv, stderr=output)
        return output
