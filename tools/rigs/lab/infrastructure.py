"""The machine with what Nova stands on: database, message queue, placement, the other APIs, haproxy."""

from __future__ import annotations

import csv
import json
from typing import Callable, Mapping, Sequence

from rigs.cloud import Layout

from . import site
from .building.environments import FILES
from .building.image import Image
from .building.releases import Release
from .databases import MariaDB
from .site import LOCALHOST
from .system.machine import Machine
from .system.sandbox import Sandbox
from .system.shell import wait_for

RABBITMQ = [
    *("env", "RABBITMQ_NODENAME=rabbit@localhost", f"RABBITMQ_NODE_IP_ADDRESS={LOCALHOST}"),
    # One scheduler, which sleeps when it has nothing to do.
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
    "/usr/lib/rabbitmq/bin/rabbitmq-server",
]
PLACEMENT_CONF = f"""\
[api]
auth_strategy = noauth2

[placement_database]
connection = {site.database("placement")}
"""
# As in the stock charm: the least busy server, and no second server for a connection that the first refused.
HAPROXY_ADMIN_PORT = 9999
HAPROXY_ADMIN = f"{LOCALHOST}:{HAPROXY_ADMIN_PORT}"
HAPROXY_CONF = f"""\
global
    stats socket ipv4@{HAPROXY_ADMIN} level admin

defaults
    mode tcp
    retries 3
    timeout queue 9s
    timeout connect 9s
    timeout client 90s
    timeout server 90s

listen nova-api-os-compute
    bind {LOCALHOST}:{site.PUBLIC_PORT}
    balance leastconn
    option httpchk GET /
    http-check expect status 200
"""


class Infrastructure:
    def __init__(self, box: Sandbox, image: Image, nova: Release, cells: Sequence[str]):
        self._box, self._image, self._nova = box, image, nova
        self.machine = Machine(box, image, "infrastructure", nova.series)
        self.databases = {cell: MariaDB(box, self.machine, cell) for cell in cells}

    def start(self, ironic: Release | None, say: Callable[[str], None]) -> None:
        """Returns once the services are starting, with the databases of a new cloud."""
        machine, (first, *others) = self.machine, self.databases
        files = {
            "/etc/rabbitmq/rabbitmq.conf": "load_definitions = /etc/rabbitmq/definitions.json\n",
            "/etc/rabbitmq/definitions.json": _virtual_hosts(list(self.databases)),
            "/etc/placement/placement.conf": PLACEMENT_CONF,
            "/etc/nova/nova.conf": site.nova_conf(site.CONTROLLER, LOCALHOST, Layout()),
            "/etc/ironic/ironic.conf": site.ironic_conf(LOCALHOST),
            **{
                f"/srv/{name}": (FILES / name).read_text()
                for name in ("neighbours.py", "placement_server.py")
            },
        }
        for path, text in files.items():
            machine.write(path, text)
        machine.power_on()
        machine.launch("rabbitmq", RABBITMQ, user="rabbitmq")
        machine.run(["mkdir", "/var/log/nova", "/var/log/ironic"])
        snapshot = self.databases[first].snapshot(self._image, self._nova, ironic, say)
        for server in self.databases.values():
            server.start_from(snapshot)
        machine.launch("placement", ["/opt/lab/placement/bin/python", "/srv/placement_server.py"])
        machine.launch("neighbours", ["python3", "/srv/neighbours.py"])
        for cell in others:
            self.cell_v2(
                *("create_cell", f"--name={cell}", f"--transport-url={site.transport(cell)}"),
                f"--database_connection={site.database('nova', cell)}",
            )

    def cell_v2(self, *arguments: str) -> None:
        self.machine.run([*self._nova.command("nova-manage"), "cell_v2", *arguments])

    def wait(self) -> None:
        for name, port in {"RabbitMQ": 5672, "placement": 8778, "the other APIs": 5000}.items():
            self._wait_for(name, port)

    def balance(self, controllers: Mapping[Machine, str]) -> tuple[str, int]:
        """Put haproxy in front of these controllers' addresses, and return where it listens.

        The stock charm runs one on each controller, and the virtual address chooses among them. Here they share one.
        """
        servers = "".join(
            f"    server {m.name} {at}:{site.API_PORT} check\n" for m, at in controllers.items()
        )
        for controller in controllers:
            socket = "--socket-property=ListenStream=/run/haproxy/admin.sock"
            controller.run(["systemd-run", socket, "/lib/systemd/systemd-socket-proxyd", HAPROXY_ADMIN])
        self.machine.write("/etc/haproxy/haproxy.cfg", HAPROXY_CONF + servers)
        self.machine.launch("balancer", ["haproxy", "-f", "/etc/haproxy/haproxy.cfg"], user="haproxy")
        self._wait_for("haproxy", site.PUBLIC_PORT)
        # A WSGI process that has yet to load Nova fails its first check, and is then left out until it passes two.
        wait_for(
            "haproxy's checks", lambda: self._servers_up() == len(controllers), 0.5, self.machine.journal
        )
        return LOCALHOST, site.PUBLIC_PORT

    def _servers_up(self) -> int:
        with self._box.socket() as admin:
            admin.connect((LOCALHOST, HAPROXY_ADMIN_PORT))
            admin.sendall(b"show stat\n")
            with admin.makefile() as table:
                return sum(
                    (row["status"], row["check_status"]) == ("UP", "L7OK") for row in csv.DictReader(table)
                )

    def _wait_for(self, name: str, port: int) -> None:
        wait_for(name, lambda: self._box.listens(LOCALHOST, port), evidence=self.machine.journal)


def _virtual_hosts(cells: Sequence[str]) -> str:
    """RabbitMQ's definitions: one for each cell, so that no message can cross between them."""
    everything = {"user": "nova", "configure": ".*", "read": ".*", "write": ".*"}
    return json.dumps(
        {
            "users": [{"name": "nova", "password": "nova", "tags": ""}],
            "vhosts": [{"name": cell} for cell in cells],
            "permissions": [{"vhost": cell, **everything} for cell in cells],
        }
    )
