"""The admin socket of one controller's haproxy, which is in front of every controller's API."""

from __future__ import annotations

import re

from ..world import World
from .processes import APACHE

_BACKEND = "nova-api-os-compute_10.0.0.1"


class Haproxy:
    def __init__(self, world: World) -> None:
        self._world = world
        # The state of each server that is out of service: `drain`, or `maint` if an operator set that.
        self.states: dict[str, str] = {}
        self.connections: dict[str, float] = {}  # The time at which each server's last connection ends.
        self.forgotten: set[str] = set()  # The servers that were out of service when haproxy stopped.

    def stop(self) -> None:
        """Forget the servers' states, which haproxy keeps only in memory."""
        self.forgotten.update(self.states)
        self.states.clear()

    def status(self, server: str) -> str:
        if self.states.get(server) == "maint":
            return "MAINT"
        if not self._world.machines[server].serving(APACHE):
            return "DOWN"
        return "DRAIN" if server in self.states else "UP"

    def answer(self, line: str) -> str:
        servers = [name for name, machine in self._world.machines.items() if machine.top_level]
        if line == "show stat":
            rows = [
                f"{_BACKEND},{name},{int(self.connections.get(name, 0) > self._world.now)},{self.status(name)},"
                for name in servers
            ]
            return "\n".join(["# pxname,svname,scur,status,", *rows, f"{_BACKEND},BACKEND,0,UP,", "", ""])
        order = re.fullmatch(rf"set server {_BACKEND}/(\S+) state (drain|ready)", line)
        if not order or order[1] not in servers:
            return "No such server.\n\n"
        self.states.pop(order[1], None)
        self.forgotten.discard(order[1])
        if order[2] == "drain":
            self.states[order[1]] = "drain"
        return "\n"
