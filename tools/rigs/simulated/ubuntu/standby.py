"""The process that has loaded Nova ahead of a compute's turn, and waits for one question."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from nova_rpc_pin.machine.system.host import HostError, Result
from nova_rpc_pin.programs.ask_nova import STANDBY_SECONDS

if TYPE_CHECKING:
    from .machine import Machine


class Standby:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.started = 0.0

    @property
    def running(self) -> bool:
        return self._machine.world.now < self.started + STANDBY_SECONDS

    def start(self) -> Result:
        if self.running:
            return Result(1, "")
        self.started = self._machine.world.now
        return Result(0, "")

    def stop(self) -> None:
        self.started = 0.0

    def answer(self, line: str) -> str | None:
        if not self.running:
            return None
        if "ask_nova.py" in self._machine.hung:
            raise HostError("the socket does not answer (TimeoutError)")
        question, _, *arguments = json.loads(line)
        try:
            return self._machine.databases.ask_nova(self._machine, question, arguments).out
        finally:
            self.stop()
