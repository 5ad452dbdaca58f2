"""Nova's and Ironic's databases, and the commands that read and migrate them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nova_rpc_pin.machine.system.host import Result
from nova_rpc_pin.programs.ask_nova import REASONS

from ..releases import Release, Rpc
from ..ubuntu.processes import Process
from ..world import World
from .guests import Guests
from .operations import Operation, Operations

if TYPE_CHECKING:
    from ..ubuntu.machine import Machine

_HAVE_ROWS = ("nova-compute", "nova-conductor", "nova-scheduler")


@dataclass(eq=False)
class Row:
    """A row of a cell's `services` table."""

    host: str
    binary: str
    release: Release
    machine: Machine
    forced_down: bool = False
    # None if the service is enabled, and "" if it was disabled with no reason.
    disabled_reason: str | None = None

    @property
    def disabled(self) -> bool:
        return self.disabled_reason is not None

    @property
    def drained(self) -> bool:
        """Return whether a roll of nova-rpc-pin has disabled this service."""
        return self.disabled_reason == REASONS["turn"]


@dataclass(eq=False)
class Database:
    name: str
    schema: int = 0  # The number of the release that last synced the schema.
    batches_owed: int = 0  # The number of batches of online data migrations that remain.
    migrations_fail: bool = False
    reachable: bool = True
    # The `services` table, keyed by host and binary.
    rows: dict[tuple[str, str], Row] = field(default_factory=dict)
    conductors: list[Machine] = field(default_factory=list)

    def sync(self, release: Release) -> None:
        if 0 < self.schema < release.number:
            self.batches_owed = 2
        self.schema = max(self.schema, release.number)

    def has_conductor_for(self, release: Release) -> bool:
        """Return whether a conductor of this release or later is serving. An older one cannot read its objects."""
        conductors = (machine.serving("nova-conductor") for machine in self.conductors)
        return any(conductor and conductor.release.number >= release.number for conductor in conductors)

    def cut_off(self) -> None:
        self.reachable = False

    def reconnect(self) -> None:
        self.reachable = True

    def rewind_schema(self) -> None:
        self.schema -= 1

    def add_old_data(self) -> None:
        self.batches_owed += 1

    def has_old_data(self) -> bool:
        return self.batches_owed > 0

    def migrate(self) -> int:
        """Run one batch of online data migrations, and return the exit code."""
        if self.migrations_fail or not self.reachable:
            return 2
        owed, self.batches_owed = self.batches_owed, max(0, self.batches_owed - 1)
        return 1 if owed else 0


class Databases:
    def __init__(self, world: World, operations: Operations) -> None:
        self._operations, self.guests = operations, Guests(world, operations, self)
        self.api, self.ironic = Database("api"), Database("ironic")
        self.cells = {name: Database(name) for name in ("cell0", "cell1")}
        self.unanswered: set[Machine] = set()  # The computes whose last request to Nova got no answer.
        self.mapped: set[str] = set()
        # The host aggregates. Each has `hosts`, and a `zone` that may be None.
        self.aggregates: list[dict[str, Any]] = []
        # The result of each check of `nova-status upgrade check`: Success, Warning or Failure.
        self.checks = {"Cells v2": "Success", "Placement API": "Success"}

    def register(self, machine: Machine, service: str, process: Process) -> None:
        """Create or update the service's row. A service writes its version as it starts, even if it then fails."""
        if service in _HAVE_ROWS and process.release:
            cell = self.cells[machine.cell]
            row = cell.rows.setdefault(
                (process.host, service), Row(process.host, service, process.release, machine)
            )
            row.release, row.machine = process.release, machine
            if service == "nova-conductor" and machine not in cell.conductors:
                cell.conductors.append(machine)

    def reports(self, row: Row) -> bool:
        """Return whether the row's service is up and reporting. A compute needs a conductor to report through."""
        cell, process = self.cells[row.machine.cell], row.machine.serving(row.binary)
        if not (process and cell.reachable and process.host == row.host):
            return False
        return row.binary != "nova-compute" or cell.has_conductor_for(row.release)

    def answers(self, machine: Machine) -> bool:
        """Return whether Nova answers a request from this compute."""
        cell = self.cells[machine.cell]
        has_conductor = cell.has_conductor_for(machine.apt.installed["nova"])
        return cell.reachable and has_conductor and "ask_nova.py" not in machine.hung

    def drained(self) -> list[Row]:
        return [row for cell in self.cells.values() for row in cell.rows.values() if row.drained]

    def lowest_compute_rpc(self, machine: Machine) -> Rpc | None:
        """Return the cap that `auto` would find on this machine.

        Like Nova, it skips an unreachable cell, and counts a dead compute unless that is forced down.
        """
        cells = self.cells.values() if machine.top_level else [self.cells[machine.cell]]
        rows = (row for cell in cells if cell.reachable for row in cell.rows.values())
        return min(
            (r.release.rpc for r in rows if r.binary == "nova-compute" and not r.forced_down), default=None
        )

    def discover_hosts(self) -> None:
        for cell in self.cells.values():
            self.mapped.update(
                host for host, binary in cell.rows if binary == "nova-compute" and cell.reachable
            )

    def nova_manage(self, machine: Machine, arguments: list[str]) -> Result:
        release, command = machine.apt.installed["nova"], tuple(arguments[:2])
        if " ".join(("nova-manage", *command)) in machine.failing:
            return Result(1, "nova-manage was broken on purpose\n")
        if command == ("db", "archive_deleted_rows"):
            return Result(0, "Nothing was archived.\n")
        if command == ("cell_v2", "discover_hosts"):
            self.discover_hosts()
        elif command == ("api_db", "sync"):
            self.api.sync(release)
        elif command == ("db", "sync"):
            for name in (machine.cell,) if "--local_cell" in arguments else ("cell0", machine.cell):
                self.cells[name].sync(release)
        else:
            raise NotImplementedError(f"nova-manage {arguments}")
        return Result(0, "")

    def nova_status(self, machine: Machine) -> Result:
        if not self.api.reachable or self.api.schema < machine.apt.installed["nova"].number:
            return Result(255, "")
        table = "".join(f"| Check: {name} |\n| Result: {result} |\n" for name, result in self.checks.items())
        return Result(max(map(["Success", "Warning", "Failure"].index, self.checks.values())), table)

    def ironic_dbsync(self, machine: Machine, arguments: list[str]) -> Result:
        if "online_data_migrations" in arguments:
            code = self.ironic.migrate()
            more = "Data migrations have not completed. Please re-run.\n"
            return Result(min(code, 1), more if code == 1 else "")
        self.ironic.sync(machine.apt.installed["ironic"])
        return Result(0, "")

    def ask_nova(self, machine: Machine, question: str, arguments: list[str]) -> Result:
        """Return what `ask_nova.py` would print. Unlike the real program, this never waits for a row to report."""
        answer: dict[str, Any]
        if question == "rows-report":
            answer = self._rows_report(machine, *arguments)
        elif question == "cell-rows":
            answer = self._cell_rows(machine, *arguments)
        elif question == "guests":
            answer = {"guests": machine.guests} if self.answers(machine) else {"fault": "no answer in 30 s"}
        elif question == "network-agent":
            answer = machine.network_agent
        elif question == "sync":
            answer = {"synced": self._sync(machine, arguments[0])}
        elif question in ("idle", "disable", "enable"):
            if question != "enable" and arguments[-1] == "maintenance":
                self._wait_until_idle(machine, arguments[0], int(arguments[1]))
            answer = self._of_compute(machine, question, arguments[0], REASONS[arguments[-1]])
        elif not (machine.top_level and self.api.reachable):
            answer = {"fault": "DBConnectionError"}
        elif question == "census":
            cells = [self._census(cell, machine.apt.installed["nova"]) for cell in self.cells.values()]
            answer = {"cells": cells, "aggregates": self.aggregates}
        elif question == "cloud-idle":
            answer = self._cloud_idle(machine, int(arguments[0]))
        elif question == "migrate":
            answer = {"codes": {name: cell.migrate() for name, cell in self.cells.items()}}
        else:
            raise NotImplementedError(f"ask_nova.py {question}")
        return Result(0, f"\n{json.dumps(answer)}\n")

    def fence_guests(self, machine: Machine, question: str, arguments: list[str]) -> Result:
        """Return what `fence_guests.py` would print."""
        if question == "unlock-once-back":
            seconds, *arguments = arguments
            if "fault" in self._rows_report(machine, arguments[0], seconds, "nova-compute"):
                return Result(0, json.dumps({"silent": True}))
            question = "unlock"
        return Result(0, f"\n{json.dumps(self.guests.ask(machine, question, arguments))}\n")

    def _sync(self, machine: Machine, scope: str) -> list[dict[str, Any]]:
        cells = list(self.cells.values()) if scope == "cloud" else [self.cells[machine.cell]]
        synced = []
        for database in [self.api, *cells] if scope == "cloud" else cells:
            command = "nova-manage api_db sync" if database is self.api else "nova-manage db sync"
            fails = command in machine.failing or not database.reachable
            if not fails:
                database.sync(machine.apt.installed["nova"])
            synced.append({"name": database.name, "command": command, "code": int(fails)})
            if fails and database is self.api:
                break
        return synced

    def _wait_until_idle(self, machine: Machine, host: str, seconds: int) -> None:
        """Sleep until the host is idle, for at most `seconds`.

        An action needs this, since unlike a job it asks only once.
        """
        ends = max((operation.ends for operation in self._operations.on(host)), default=0)
        machine.host.sleep(max(0, min(seconds, ends - machine.world.now)))

    def _cloud_idle(self, machine: Machine, seconds: int) -> dict[str, Any]:
        def under_way() -> list[Operation]:
            return [each for host in self._hosts() for each in self._operations.on(host)]

        ends = max((operation.ends for operation in under_way()), default=0)
        machine.host.sleep(max(0, min(seconds, ends - machine.world.now)))
        return {"busy": str(left[0])} if (left := under_way()) else {}

    def _hosts(self) -> list[str]:
        return [
            host for cell in self.cells.values() for host, binary in cell.rows if binary == "nova-compute"
        ]

    def _rows_report(self, machine: Machine, host: str, seconds: str, *binaries: str) -> dict[str, Any]:
        rows = [self.cells[machine.cell].rows.get((host, binary)) for binary in binaries]
        return (
            {} if all(row and self.reports(row) for row in rows) else {"fault": f"no answer in {seconds} s"}
        )

    def _cell_rows(self, machine: Machine, service: str) -> dict[str, Any]:
        cell = self.cells[machine.cell]
        if not (cell.reachable if service == "nova-conductor" else self.answers(machine)):
            return {"fault": "no answer in 15 s"}
        return {"rows": self._census(cell, machine.apt.installed["nova"])["rows"]}

    def _of_compute(self, machine: Machine, question: str, host: str, reason: str) -> dict[str, Any]:
        row = self.cells[machine.cell].rows.get((host, "nova-compute"))
        if not (row and self.answers(machine)):
            self.unanswered.add(machine)
            return {"fault": "no answer in 15 s"}
        self.unanswered.discard(machine)
        if question == "enable":
            if row.disabled_reason == reason:
                row.disabled_reason = None
                machine.effect("undrain", host)
                return {"changed": True}
            return {}
        answer: dict[str, Any] = {}
        if question == "disable" and not row.disabled:
            row.disabled_reason = reason
            machine.effect("drain", host)
            answer["changed"] = True
        under_way = self._operations.on(host)
        return {**answer, "busy": str(under_way[0])} if under_way else answer

    def _census(self, cell: Database, release: Release) -> dict[str, Any]:
        if not cell.reachable:
            return {"name": cell.name, "fault": "no answer in 15 s"}
        rows = [
            {
                "host": row.host,
                "binary": row.binary,
                "version": row.release.service_version,
                "alive": self.reports(row),
                "forced_down": row.forced_down,
                "disabled": row.disabled and row.disabled_reason not in REASONS.values(),
                "mapped": row.binary != "nova-compute" or row.host in self.mapped,
            }
            for row in cell.rows.values()
        ]
        guests = sum(len(self.guests.on(row["host"])) for row in rows if row["binary"] == "nova-compute")
        return {
            "name": cell.name,
            "schema_current": cell.schema == release.number,
            "rows": rows,
            "guests": guests,
        }
