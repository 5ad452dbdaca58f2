"""The machine with what Nova stands on: database, message queue, placement, the other APIs, haproxy."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, Sequence

from . import site
from .cache import cached
from .image import FILES, Image
from .machine import Machine
from .releases import Release
from .sandbox import Sandbox
from .shell import run, wait_for

LOCALHOST = "127.0.0.1"
DATABASES = ("nova_api", "nova_cell0", "nova", "placement")
MARIADB = [
    *("/usr/sbin/mariadbd", "--no-defaults", "--datadir=/var/lib/lab-mysql", "--socket=/tmp/mysql.sock"),
    *(f"--bind-address={LOCALHOST}", "--skip-grant-tables", "--max-connections=1000"),
    *("--innodb-log-file-size=8M", "--innodb-file-per-table=0", "--innodb-flush-method=fsync"),
    *("--innodb-use-native-aio=0", "--character-set-server=utf8mb3"),
]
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
HAPROXY_CONF = f"""\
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
    def __init__(self, box: Sandbox, image: Image, release: Release, say: Callable[[str], None]):
        """Returns once the services are starting, with the databases of a new cloud of that release."""
        self._box = box
        self.machine = Machine(box, image, "infrastructure", release.series)
        self.machine.power_on()
        self._start("rabbitmq", RABBITMQ, user="rabbitmq")
        self.machine.write("/etc/placement/placement.conf", PLACEMENT_CONF)
        for script in ("neighbours.py", "placement_server.py"):
            self.machine.write(f"/srv/{script}", (FILES / script).read_text())
        run(
            [
                "cp",
                "-a",
                self._databases(image, release, say) / "data",
                self.machine.path("/var/lib/lab-mysql"),
            ]
        )
        self._start_mariadb()
        self._start("placement", ["/opt/lab/placement/bin/python", "/srv/placement_server.py"])
        self._start("neighbours", ["python3", "/srv/neighbours.py"])

    def wait(self) -> None:
        for name, port in {"RabbitMQ": 5672, "placement": 8778, "the other APIs": 5000}.items():
            self._wait_for(name, port)

    def balance(self, addresses: Sequence[str]) -> tuple[str, int]:
        """Put haproxy in front of these controllers, and return where it listens."""
        servers = "".join(f"    server {address} {address}:{site.API_PORT} check\n" for address in addresses)
        self.machine.write("/etc/haproxy/haproxy.cfg", HAPROXY_CONF + servers)
        self._start("balancer", ["haproxy", "-f", "/etc/haproxy/haproxy.cfg"], user="haproxy")
        self._wait_for("haproxy", site.PUBLIC_PORT)
        return LOCALHOST, site.PUBLIC_PORT

    def _databases(self, image: Image, release: Release, say: Callable[[str], None]) -> Path:
        machine = self.machine
        conf = site.nova_conf(LOCALHOST, controller=True)

        def build(snapshot: Path) -> None:
            say(f"Creating the databases of {release.name} (once)")
            machine.run(["install", "-d", "-o", "mysql", "/var/lib/lab-mysql", "/var/log/nova"])
            machine.run(["mariadb-install-db", *MARIADB[1:], "--user=mysql", "--skip-test-db"])
            self._start_mariadb()
            statements = "".join(f"create database {name};" for name in DATABASES)
            machine.run(["mariadb", "--socket=/tmp/mysql.sock", "--execute", statements])
            machine.run(["/opt/lab/placement/bin/placement-manage", "db", "sync"])
            machine.write("/etc/nova/nova.conf", conf)
            for command in (
                "api_db sync",
                "cell_v2 map_cell0",
                "cell_v2 create_cell --name cell1",
                "db sync",
            ):
                machine.run([f"{release.prefix}/bin/nova-manage", *command.split()])
            machine.run(["systemctl", "stop", "lab-mariadb"])
            run(["mv", machine.path("/var/lib/lab-mysql"), snapshot / "data"])

        made_with = [image.root, image.mounts[release.prefix], image.mounts["/opt/lab/placement"]]
        recipe = [*made_with, MARIADB, DATABASES, site.TRANSPORT, site.database("nova")]
        return cached(f"databases-{release.name}", recipe, build)

    def _start_mariadb(self) -> None:
        self._start("mariadb", MARIADB, user="mysql")
        self._wait_for("MariaDB", 3306)

    def _start(self, name: str, argv: Sequence[str], user: str = "root") -> None:
        unit = [f"--unit=lab-{name}", f"--uid={user}", "--property=WorkingDirectory=-~"]
        self.machine.run(["systemd-run", *unit, *argv])

    def _wait_for(self, name: str, port: int) -> None:
        wait_for(name, lambda: self._box.listens(LOCALHOST, port), evidence=self.machine.journal)
