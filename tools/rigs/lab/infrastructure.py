"""The machine that runs what Nova depends on: the databases, the message queue, placement and the other APIs."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Callable, Sequence

from rigs.cloud import Layout

from . import site
from .building.archive import ARCHIVE
from .building.environments import FILES
from .building.image import Image
from .building.releases import Release
from .databases import MariaDB
from .deploying import balancer
from .ironic import LabIronic
from .juju import charmhub
from .system.machine import Machine
from .system.network import BRIDGE, DOMAIN, GATEWAY
from .system.sandbox import Sandbox
from .system.shell import wait_for
from .system.web import Endpoint

RABBITMQ = [
    *("env", "RABBITMQ_NODENAME=rabbit@localhost", f"RABBITMQ_NODE_IP_ADDRESS={GATEWAY}"),
    # Erlang gets one scheduler thread, which sleeps when it has nothing to do.
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
    "/usr/lib/rabbitmq/bin/rabbitmq-server",
]
PLACEMENT_CONF = f"""\
[api]
auth_strategy = noauth2

[placement_database]
connection = {site.database("placement")}
"""
CLOUD_ARCHIVE = "ubuntu-cloud.archive.canonical.com"  # The stock charms hard-code this host name.
NAMES = "/srv/names"
SERVERS = ("neighbours.py", "placement_server.py", "charmhub.py")


class Infrastructure:
    def __init__(self, box: Sandbox, image: Image, nova: Release, layout: Layout, disk: Path | None = None):
        self._box, self._image, self._nova, self._layout = box, image, nova, layout
        self.machine = Machine(box, image, "infrastructure", nova.series, disk=disk)
        cells = ["cell1", "cell2"] if layout.cell2_computes else ["cell1"]
        self.databases = {cell: MariaDB(box, self.machine, cell) for cell in cells}

    def start_anew(self, ironic: Release | None, say: Callable[[str], None]) -> None:
        """Boot the machine with the databases of a new cloud. The services may still be starting: see `wait`."""
        first, *others = self.databases
        self._boot()
        self.machine.run(["mkdir", "/var/log/nova", "/var/log/ironic"])
        snapshot = self.databases[first].snapshot(self._image, self._nova, ironic, say)
        for server in self.databases.values():
            server.start_from(snapshot)
        self._launch_apis()
        for cell in others:
            self.cell_v2(
                *("create_cell", f"--name={cell}", f"--transport-url={site.transport(cell)}"),
                f"--database_connection={site.database('nova', cell)}",
            )

    def start_again(self) -> None:
        """Boot the machine with the databases that are on its disk. The services may still be starting: see `wait`."""
        self._boot()
        for server in self.databases.values():
            server.start()
        self._launch_apis()

    def serve_real_juju(self) -> None:
        """Start the servers that real Juju and the stock charms need: DNS, the Cloud Archive and Charmhub."""
        machine = self.machine
        machine.write(f"{NAMES}/archive", f"{GATEWAY} {CLOUD_ARCHIVE}\n")
        machine.run(["mkdir", "--parents", "/srv/www", charmhub.DIRECTORY])
        machine.run(["ln", "--symbolic", "--force", "--no-target-directory", ARCHIVE, "/srv/www/ubuntu"])
        # dnsmasq answers NXDOMAIN for every other name. charmhelpers looks in /etc/hosts only after that answer.
        names = ["--no-resolv", "--no-hosts", "--address=/#/", f"--hostsdir={NAMES}", f"--interface={BRIDGE}"]
        machine.launch("names", ["dnsmasq", "--keep-in-foreground", *names])
        machine.launch("archive", ["python3", "-m", "http.server", f"--bind={GATEWAY}", "-d", "/srv/www", 80])
        store = [
            "env",
            f"--chdir={charmhub.DIRECTORY}",
            "python3",
            "/srv/charmhub.py",
            GATEWAY,
            charmhub.PORT,
        ]
        machine.launch("charmhub", store)

    def name(self, machine: Machine) -> None:
        """Add a machine's name and address to the DNS server."""
        line = f"{machine.address} {machine.name}.{DOMAIN} {machine.name}\n"
        self.machine.write(f"{NAMES}/{machine.name}", line)

    def cell_v2(self, *arguments: str) -> None:
        self.machine.run([*self._nova.command("nova-manage"), "cell_v2", *arguments])

    def ironic(self) -> LabIronic:
        api = Endpoint(self._box, site.IRONIC_ADDRESS, site.IRONIC_PORT)
        return LabIronic(api, self._layout.ironic_conductors)

    def wait(self) -> None:
        for name, port in {"RabbitMQ": 5672, "placement": 8778, "the other APIs": 5000}.items():
            wait_for(name, functools.partial(self._box.listens, GATEWAY, port), evidence=self.machine.journal)

    def _boot(self) -> None:
        files = {
            "/etc/rabbitmq/rabbitmq.conf": "load_definitions = /etc/rabbitmq/definitions.json\n",
            "/etc/rabbitmq/definitions.json": _virtual_hosts(list(self.databases)),
            "/etc/placement/placement.conf": PLACEMENT_CONF,
            "/etc/nova/nova.conf": site.nova_conf(site.CONTROLLER, GATEWAY, Layout()),
            "/etc/ironic/ironic.conf": site.ironic_conf(GATEWAY),
            "/etc/haproxy/haproxy.cfg": balancer.of_the_virtual_address(self._layout.controllers),
            **{f"/srv/{name}": (FILES / name).read_text() for name in SERVERS},
        }
        for path, text in files.items():
            self.machine.write(path, text)
        self.machine.power_on()
        self.machine.launch("rabbitmq", RABBITMQ, user="rabbitmq")

    def _launch_apis(self) -> None:
        machine, (address, port) = self.machine, site.compute_api(self._layout)
        machine.launch("placement", ["/opt/lab/placement/bin/python", "/srv/placement_server.py", GATEWAY])
        machine.launch(
            "neighbours", ["python3", "/srv/neighbours.py", GATEWAY, f"http://{address}:{port}/v2.1"]
        )
        if self._layout.controllers > 1:
            machine.launch("virtual-address", ["haproxy", "-f", "/etc/haproxy/haproxy.cfg"], user="haproxy")


def _virtual_hosts(cells: Sequence[str]) -> str:
    """Return RabbitMQ's definitions, with a virtual host for each cell, so that no message can cross between cells."""
    everything = {"user": "nova", "configure": ".*", "read": ".*", "write": ".*"}
    return json.dumps(
        {
            "users": [{"name": "nova", "password": "nova", "tags": ""}],
            "vhosts": [{"name": cell} for cell in cells],
            "permissions": [{"vhost": cell, **everything} for cell in cells],
        }
    )
