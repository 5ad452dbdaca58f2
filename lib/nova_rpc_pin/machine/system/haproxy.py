"""Query and control the haproxy that a stock charm runs on each API unit, in front of all the API's units."""

from __future__ import annotations

import csv
import re
from typing import Literal, NamedTuple

from .host import Host, HostError

SOCKET = "/var/run/haproxy/admin.sock"
_SOCKET_SECONDS = 10

_NAME = re.compile(r"[\w.:-]+", re.ASCII)


class Server(NamedTuple):
    backend: str
    name: str
    status: str
    connections: int

    @property
    def address(self) -> str:
        return f"{self.backend}/{self.name}"

    @property
    def in_service(self) -> bool:
        return self.status.startswith(("UP", "no check"))

    @property
    def held(self) -> bool:
        """Return whether a command, and not a failed check, has taken the server out of service."""
        return self.status.startswith(("DRAIN", "MAINT"))

    @property
    def in_maintenance(self) -> bool:
        """Return whether the server is in `MAINT`, which only someone else sets: the charm only drains.

        A drained server that fails its check shows as `DOWN`.
        """
        return self.status.startswith("MAINT")


def is_of(address: str, unit: str) -> bool:
    return address.partition("/")[2] == unit.replace("/", "-")


def servers(host: Host) -> list[Server]:
    """Return the servers of every back end. The list is empty if no haproxy runs here."""
    rows = csv.DictReader((host.ask_socket(SOCKET, "show stat", _SOCKET_SECONDS) or "").splitlines())
    try:
        found = [Server(row["# pxname"], row["svname"], row["status"], int(row["scur"] or 0)) for row in rows]
    except (KeyError, TypeError, ValueError, csv.Error):
        raise HostError("haproxy's answer is unreadable") from None
    real = (server for server in found if server.name not in ("FRONTEND", "BACKEND"))
    # These names are later put into haproxy commands, so each must be one plain word.
    return [server for server in real if _NAME.fullmatch(server.backend) and _NAME.fullmatch(server.name)]


def set_state(host: Host, address: str, state: Literal["drain", "ready"]) -> None:
    """Set a server's state through the admin socket. The state lasts until haproxy restarts, and no file changes."""
    if (host.ask_socket(SOCKET, f"set server {address} state {state}", _SOCKET_SECONDS) or "").strip():
        raise HostError(f"haproxy refused to set {address} to {state}")
