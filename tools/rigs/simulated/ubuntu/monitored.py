"""The two systemd features that only monitoring needs: socket units, and the NRPE server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nova_rpc_pin.machine.system.host import Result
from rigs.monitors.charms import NRPE_COMMANDS, NRPE_SERVER

from .systemd import Systemd

if TYPE_CHECKING:
    from .machine import Machine

UNITS = "/etc/systemd/system"


class MonitoredSystemd(Systemd):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.listening: dict[str, str] = {}  # The address of each active socket unit.
        self.enabled_sockets: set[str] = set()
        self.taken: set[str] = set()  # Addresses on which something else listens.
        self.nrpe_commands: dict[str, str] = {}  # The NRPE commands, as the server last read them.

    def systemctl(self, arguments: list[str]) -> Result:
        if arguments[-1] == NRPE_SERVER:
            self._read_nrpe_commands()
            self._machine.effect(f"nrpe-{arguments[0]}", NRPE_SERVER)
            return Result(0, "")
        if sockets := [word for word in arguments if word.endswith(".socket")]:
            return Result(0 if self._control_socket(arguments, sockets[0]) else 1, "")
        return super().systemctl(arguments)

    def boot(self) -> None:
        super().boot()
        for name in self.enabled_sockets:
            self._listen(name)

    def lose_power(self) -> None:
        super().lose_power()
        self.listening.clear()

    def setting(self, unit: str, key: str) -> str | None:
        lines = self._machine.disk.files.get(f"{UNITS}/{unit}", "").splitlines()
        return next((line.partition("=")[2] for line in lines if line.startswith(f"{key}=")), None)

    def _control_socket(self, arguments: list[str], name: str) -> bool:
        verb = arguments[0]
        if verb == "is-active":
            return name in self.listening
        if self.setting(name, "ListenStream") is None:
            return False
        if verb in ("enable", "disable"):
            (self.enabled_sockets.add if verb == "enable" else self.enabled_sockets.discard)(name)
        if verb == "stop" or arguments[:2] == ["disable", "--now"]:
            self.listening.pop(name, None)
        done = self._listen(name) if arguments[:2] == ["enable", "--now"] else True
        self._machine.effect(f"socket-{verb}", name)
        return done

    def _listen(self, name: str) -> bool:
        address = self.setting(name, "ListenStream")
        if address in self.taken or not self.setting(name.replace(".socket", ".service"), "ExecStart"):
            return False
        self.listening.setdefault(name, address)
        return True

    def _read_nrpe_commands(self) -> None:
        lines = "\n".join(self._machine.disk.texts(NRPE_COMMANDS, ".cfg")).splitlines()
        pairs = (line[len("command[") :].split("]=", 1) for line in lines if line.startswith("command["))
        self.nrpe_commands = dict(pairs)
