"""A small Nova. A call fails if its sender's cap is above the version that its receiver speaks.

That is stricter than real Nova, where only the calls that changed between the two versions fail. Where
several services could send a call, each of them must be able to.
"""

from __future__ import annotations

import itertools
from typing import Iterable

from rigs.cloud import OperationFailed

from ..ubuntu.processes import APACHE, Process
from ..world import World
from .databases import Databases, Row


class SimulatedNova:
    def __init__(self, world: World, databases: Databases) -> None:
        self._world, self._databases = world, databases
        self._servers: dict[str, str] = {}  # This maps each server to its host.
        self._stopped: set[str] = set()
        self._numbers = itertools.count(1)

    def boot(self, unit: str | None = None) -> str:
        self._top_level(APACHE)
        self._top_level("nova-scheduler")
        hosts = [_host(unit)] if unit else sorted(self._databases.mapped, key=self._load)
        row = next((row for row in map(self._row, hosts) if self._schedulable(row)), None)
        if row is None:
            raise OperationFailed("No valid host was found.")
        self._call(self._top_level("nova-conductor"), row)
        server = f"server-{next(self._numbers)}"
        self._servers[server] = row.host
        return server

    def stop(self, server: str) -> None:
        self._act(server, "stop", stopped=False)
        self._stopped.add(server)

    def start(self, server: str) -> None:
        self._act(server, "start", stopped=True)
        self._stopped.remove(server)

    def attach_volume(self, server: str) -> None:
        self._call(self._top_level(APACHE), self._home(server))

    def live_migrate(self, server: str, unit: str) -> None:
        self._top_level(APACHE)
        source, destination = self._home(server), self._row(_host(unit))
        same_cell = source.machine.cell == destination.machine.cell
        if (
            server in self._stopped
            or source is destination
            or not (same_cell and self._schedulable(destination))
        ):
            raise OperationFailed(f"Unable to migrate instance {server} to {destination.host}.")
        for sender, receiver in ((source, destination), (destination, source)):
            self._call(self._top_level("nova-conductor"), sender)
            self._call([sender.machine.serving("nova-compute")], receiver)
        self._servers[server] = destination.host

    def delete(self, server: str) -> None:
        self._call(self._top_level(APACHE), self._home(server))
        del self._servers[server]

    def force_down(self, unit: str, down: bool = True) -> None:
        self._top_level(APACHE)
        self._row(_host(unit)).forced_down = down

    def delete_service(self, unit: str) -> None:
        self._top_level(APACHE)
        row = self._row(_host(unit))
        if row.host in self._servers.values():
            raise OperationFailed("Unable to delete compute service that is hosting instances.")
        del self._databases.cells[row.machine.cell].rows[row.host, row.binary]
        self._databases.mapped.discard(row.host)

    def disable(self, unit: str, reason: str) -> None:
        self._top_level(APACHE)
        self._row(_host(unit)).disabled_reason = reason

    def enable(self, unit: str) -> None:
        self._top_level(APACHE)
        self._row(_host(unit)).disabled_reason = None

    def disabled(self) -> dict[str, str | None]:
        rows = (row for cell in self._databases.cells.values() for row in cell.rows.values() if row.disabled)
        return {"/".join(row.host.rsplit("-", 1)): row.disabled_reason or None for row in rows}

    def guests(self) -> dict[str, int]:
        """Return the number of servers on each mapped compute, keyed by host name."""
        self._top_level(APACHE)
        return {host: count for count, host in map(self._load, self._databases.mapped)}

    def _act(self, server: str, verb: str, stopped: bool) -> None:
        if (server in self._stopped) != stopped:
            state = "active" if stopped else "stopped"
            raise OperationFailed(f"Cannot '{verb}' instance {server} while it is in vm_state {state}")
        self._call(self._top_level(APACHE), self._home(server))

    def _call(self, senders: Iterable[Process], receiver: Row) -> None:
        if not self._databases.reports(receiver):
            raise OperationFailed(f"Timed out waiting for a reply from {receiver.host}")
        for sender in senders:
            if sender.cap is None:
                raise OperationFailed(f"{sender.host} cannot use the version cap {sender.option!r}")
            if sender.cap > receiver.release.rpc:
                raise OperationFailed("Endpoint does not support RPC version {}.{}".format(*sender.cap))

    def _top_level(self, service: str) -> list[Process]:
        machines = (machine for machine in self._world.machines.values() if machine.top_level)
        found = [process for process in (machine.serving(service) for machine in machines) if process]
        if not found:
            raise OperationFailed(f"No {service} answers")
        return found

    def _schedulable(self, row: Row) -> bool:
        in_service = not row.forced_down and not row.disabled
        return row.host in self._databases.mapped and in_service and self._databases.reports(row)

    def _load(self, host: str) -> tuple[int, str]:
        return sum(home == host for home in self._servers.values()), host

    def _home(self, server: str) -> Row:
        if server not in self._servers:
            raise OperationFailed(f"Instance {server} could not be found.")
        return self._row(self._servers[server])

    def _row(self, host: str) -> Row:
        for cell in self._databases.cells.values():
            if (host, "nova-compute") in cell.rows:
                return cell.rows[host, "nova-compute"]
        raise OperationFailed(f"Compute host {host} could not be found.")


def _host(unit: str) -> str:
    return unit.replace("/", "-")
