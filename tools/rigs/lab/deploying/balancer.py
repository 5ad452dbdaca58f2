"""How a request reaches the APIs of several controllers.

As under the stock charm, each controller runs a haproxy in front of them all. One more haproxy stands in for
hacluster's virtual address: it stays with one controller for as long as that one's haproxy listens.
"""

from __future__ import annotations

import csv
import socket
from typing import Sequence

from .. import site
from ..system.machine import Machine
from ..system.network import GATEWAY

ADMIN_SOCKET = "/run/haproxy/admin.sock"
_DEFAULTS = """\
defaults
    mode tcp
    retries 3
    timeout queue 9s
    timeout connect 9s
    timeout client 90s
    timeout server 90s
"""


def of_a_controller(controllers: int) -> str:
    """Return a stand-in controller's haproxy.cfg. It picks the least busy server, and tries no other on a refusal."""
    servers = "".join(
        f"    server {site.CONTROLLER}-{number} {site.controller_address(number)}:{site.API_PORT} check\n"
        for number in range(controllers)
    )
    return f"""\
global
    stats socket {ADMIN_SOCKET} level admin

{_DEFAULTS}
listen nova-api-os-compute
    bind :{site.PUBLIC_PORT}
    balance leastconn
    option httpchk GET /
    http-check expect status 200
{servers}"""


def of_the_virtual_address(controllers: int) -> str:
    """Return the configuration of the haproxy that stands in for hacluster's virtual address."""
    servers = "".join(
        f"    server {number} {site.controller_address(number)}:{site.PUBLIC_PORT}\n"
        for number in range(controllers)
    )
    return f"""\
{_DEFAULTS}
listen virtual-address
    bind {GATEWAY}:{site.PUBLIC_PORT}
    timeout connect 1s
    option redispatch 1
    stick-table type integer size 1
    stick on dst_port
{servers}"""


def servers_down(controllers: Sequence[Machine]) -> set[str]:
    """Return the names of the machines whose API a running haproxy has marked as down, or not yet as fully up."""
    tables = [csv.DictReader(ask(machine, "show stat").splitlines()) for machine in controllers]
    rows = [row for table in tables for row in table if row["# pxname"].startswith("nova-api-os-compute")]
    return {row["svname"] for row in rows if row["status"].startswith(("DOWN", "UP "))}


def ask(controller: Machine, command: str) -> str:
    """Send a command to a controller's haproxy admin socket. Return the answer, or "" if no haproxy runs there."""
    with socket.socket(socket.AF_UNIX) as admin:
        if not controller.on or admin.connect_ex(str(controller.path(ADMIN_SOCKET))):
            return ""
        admin.sendall(f"{command}\n".encode())
        with admin.makefile() as answer:
            return answer.read()
