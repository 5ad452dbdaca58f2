"""MariaDB servers, each started from a snapshot of a new cloud's databases."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from . import site
from .building.cache import cached
from .building.image import Image
from .building.releases import Release
from .system.machine import Machine
from .system.network import GATEWAY
from .system.sandbox import Sandbox
from .system.shell import run, wait_for

DATABASES = ("nova_api", "nova_cell0", "nova", "placement", "ironic")
SETTINGS = [
    *(f"--bind-address={GATEWAY}", "--skip-grant-tables", "--skip-name-resolve", "--max-connections=1000"),
    *("--innodb-log-file-size=8M", "--innodb-file-per-table=0", "--innodb-flush-method=fsync"),
    *("--innodb-use-native-aio=0", "--character-set-server=utf8mb3"),
]
NEW_NOVA = ("api_db sync", "cell_v2 map_cell0", "cell_v2 create_cell --name cell1", "db sync")


class MariaDB:
    """The database server of one cell. The first cell's server also holds the databases that belong to no cell."""

    def __init__(self, box: Sandbox, machine: Machine, cell: str):
        self._box, self._machine, self._port = box, machine, site.DATABASE_PORTS[cell]
        self._name, self._data, self._socket = f"mariadb-{cell}", f"/var/lib/lab-{cell}", f"/tmp/{cell}.sock"
        self._options = ["--no-defaults", f"--datadir={self._data}", f"--socket={self._socket}", *SETTINGS]

    def start_from(self, snapshot: Path) -> None:
        run(["cp", "-a", snapshot / "data", self._machine.path(self._data)])
        self.start()

    def execute(self, statements: str) -> str:
        client = ["mariadb", f"--socket={self._socket}", "--batch", "--skip-column-names"]
        return self._machine.run([*client, "--execute", statements])

    def signal(self, name: str) -> None:
        self._machine.run(["systemctl", "kill", f"--signal={name}", f"lab-{self._name}"])

    def snapshot(
        self, image: Image, nova: Release, ironic: Release | None, say: Callable[[str], None]
    ) -> Path:
        """Return a cached snapshot of a new cloud's databases. This server builds it, so it must not be running yet."""
        machine = self._machine

        def build(snapshot: Path) -> None:
            say(f"Creating the databases of {nova.name} (once)")
            machine.run(["install", "-d", "-o", "mysql", self._data])
            machine.run(["mariadb-install-db", *self._options, "--user=mysql", "--skip-test-db"])
            self.start()
            self.execute("".join(f"create database {name};" for name in DATABASES))
            machine.run(["/opt/lab/placement/bin/placement-manage", "db", "sync"])
            for command in NEW_NOVA:
                machine.run([*nova.command("nova-manage"), *command.split()])
            if ironic:
                machine.run([*ironic.command("ironic-dbsync"), "create_schema"])
            machine.run(["systemctl", "stop", f"lab-{self._name}"])
            run(["mv", machine.path(self._data), snapshot / "data"])

        prefixes = ["/opt/lab/placement", *(release.prefix for release in (nova, ironic) if release)]
        made_with = [image.root, *(image.mounts[prefix] for prefix in prefixes)]
        recipe = [*made_with, SETTINGS, DATABASES, NEW_NOVA, site.transport(), site.database("nova")]
        return cached(f"databases-{nova.name}", recipe, build)

    def start(self) -> None:
        self._machine.launch(self._name, ["mariadbd", *self._options, f"--port={self._port}"], user="mysql")
        wait_for("MariaDB", lambda: self._box.listens(GATEWAY, self._port), 0.1, self._machine.journal)
