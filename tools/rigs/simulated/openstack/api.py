"""The part of Nova's and placement's public APIs that emptying a host uses. `K=empty_hosts` tests the real APIs.

A migration is an operation on both of its hosts, so stopping nova-compute on either host ruins it. Its outcome is
worked out lazily, at the next request or the next stop of a nova-compute.
"""

from __future__ import annotations

import collections
import math
import re
from dataclasses import dataclass
from typing import Any, Callable
from urllib.parse import parse_qsl

from ..ubuntu.processes import APACHE
from ..world import Effect, World
from .databases import Databases, Row
from .guests import PROJECT, Guest
from .operations import Operation, Operations

USER = "the-operator"
_PAGE = 1000
_OPEN = ("running", "migrating")


class _Refused(Exception):
    pass


@dataclass(eq=False)
class Migration:
    id: int
    guest: Guest
    kind: str
    source: str
    destination: str
    status: str
    began: float
    user: str = USER
    operation: Operation | None = None
    cause: str = ""
    # The guest's earlier status, which is restored when a cold migration is confirmed.
    status_before: str = ""


class SimulatedApi:
    def __init__(self, world: World, databases: Databases, operations: Operations) -> None:
        self._world, self._databases, self._operations = world, databases, operations
        self._guests = databases.guests
        self.memory: dict[str, int] = collections.defaultdict(lambda: 65536)  # Each host's memory, in MB.
        self.groups: list[tuple[str, list[Guest]]] = []  # Each server group's policy and members.
        # This returns how long a guest's live migration takes, which may be infinite.
        self.seconds: Callable[[Guest], float] = lambda _: 30
        # This returns whether the scheduler refuses a destination for a guest.
        self.refuses: Callable[[Guest, str], bool] = lambda *_: False
        self.ruins: set[Guest] = set()  # A migration leaves these guests in ERROR.
        self.fails_with = 0  # If this is not 0, every request fails with this HTTP status.
        self.cell_down_until = 0.0  # Until this time, the API cannot reach the guests' cell.
        self.migrations: list[Migration] = []
        self._open: dict[Guest, Migration] = {}
        self._by_name: dict[str, Guest] = {}
        self.requests = 0
        world.observers.append(self._on_effect)

    def answer(self, method: str, address: str, body: Any) -> tuple[int, dict[str, Any]]:
        self.requests += 1
        self._end_migrations()
        machines = (machine for machine in self._world.machines.values() if machine.top_level)
        if self.fails_with or not any(machine.serving(APACHE) for machine in machines):
            return self.fails_with or 503, {}
        path, _, query = address.partition("?")
        routes = {
            "GET /os-services": self._services,
            "GET /os-hypervisors/detail": self._hypervisors,
            "GET /allocation_candidates": self._candidates,
            "GET /resource_providers/provider-of-(.+)/allocations": self._allocations,
            "GET /os-server-groups": self._groups,
            "GET /os-migrations": self._migrations,
            "GET /servers/detail": self._servers,
            "GET /servers/([^/]+)": lambda _, name: {"server": self._server(self._named(name))},
            "GET /servers/([^/]+)/migrations": self._progress,
            "GET /servers/([^/]+)/os-instance-actions": self._actions,
            r"GET /servers/[^/]+/os-instance-actions/(\d+)": self._action,
            "POST /servers/([^/]+)/action": self._act,
            r"DELETE /servers/[^/]+/migrations/(\d+)": self._abort,
        }
        for route, answer in routes.items():
            if found := re.fullmatch(route, f"{method} {path}"):
                try:
                    return 200, answer(body or dict(parse_qsl(query)), *found.groups())
                except _Refused as refusal:
                    return refusal.args[0], {"error": {"message": refusal.args[1]}}
        raise NotImplementedError(f"{method} {address}")

    # The hosts.

    def _rows(self) -> dict[str, Row]:
        rows = (row for cell in self._databases.cells.values() for row in cell.rows.values())
        return {row.host: row for row in rows if row.binary == "nova-compute"}

    def _services(self, _: dict) -> dict:
        zones = {
            host: each["zone"]
            for each in self._databases.aggregates
            if each["zone"]
            for host in each["hosts"]
        }
        services = [
            {
                "host": host,
                "zone": zones.get(host, "nova"),
                "status": "disabled" if row.disabled else "enabled",
                "state": "up" if self._databases.reports(row) else "down",
            }
            for host, row in self._rows().items()
        ]
        return {"services": services}

    def _hypervisors(self, query: dict) -> dict:
        found = [
            {
                "id": f"provider-of-{host}",
                "hypervisor_type": "ironic" if "ironic" in host else "QEMU",
                "service": {"host": host},
            }
            for host in self._rows()
        ]
        return _page("hypervisors", found, query)

    def _used(self, host: str) -> int:
        arriving = (each.guest for each in self._open.values() if each.destination == host)
        return sum(guest.memory for guest in (*self._guests.on(host), *arriving))

    def _candidates(self, _: dict) -> dict:
        summaries = {
            f"provider-of-{host}": {"resources": {"MEMORY_MB": {"capacity": self.memory[host], "used": used}}}
            for host in self._rows()
            if (used := self._used(host)) < self.memory[host]
        }
        return {"provider_summaries": summaries}

    def _allocations(self, _: dict, host: str) -> dict:
        at_rest = (guest for guest in self._guests.on(host) if guest not in self._open)
        return {"allocations": {guest.name: {"resources": {"MEMORY_MB": guest.memory}} for guest in at_rest}}

    # The guests.

    def _named(self, name: str) -> Guest:
        if name not in self._by_name:
            self._by_name = {guest.name: guest for guest in self._guests.all}
        guest = self._by_name.get(name)
        if guest is None or guest not in self._guests.on(guest.host):
            raise _Refused(404, f"Instance {name} could not be found.")
        return guest

    def _server(self, guest: Guest) -> dict:
        if self._world.now < self.cell_down_until:  # Nova then answers from the request for the guest.
            return {
                "id": guest.name,
                "tenant_id": PROJECT,
                "status": "UNKNOWN",
                "flavor": {"ram": guest.memory},
            }
        status, task = guest.status, None
        if migration := self._open.get(guest):
            status, task = (
                ("MIGRATING", "migrating")
                if migration.status == "running"
                else ("RESIZE", "resize_migrating")
            )
        elif busy := [each for each in self._operations.on(guest.host) if each.guest == guest.name]:
            task = busy[0].kind
        return {
            "id": guest.name,
            "tenant_id": PROJECT,
            "status": status,
            "OS-EXT-STS:task_state": task,
            "OS-EXT-SRV-ATTR:host": guest.host,
            "flavor": {"ram": guest.memory, "extra_specs": guest.specs},
        }

    def _servers(self, query: dict) -> dict:
        hosts = [query["host"]] if "host" in query else self._rows()
        return _page(
            "servers", [self._server(guest) for host in hosts for guest in self._guests.on(host)], query
        )

    def _groups(self, query: dict) -> dict:
        found = [
            {"policy": policy, "rules": {}, "members": [guest.name for guest in members]}
            for policy, members in self.groups
        ]
        return {"server_groups": found[int(query["offset"]) :][:_PAGE]}

    # The migrations.

    def _act(self, body: dict, name: str) -> dict:
        guest, ((action, wish),) = self._named(name), body.items()
        allowed = {
            "os-migrateLive": ("ACTIVE", "PAUSED"),
            "migrate": ("ACTIVE", "SHUTOFF"),
            "confirmResize": ("VERIFY_RESIZE",),
        }
        if self._server(guest)["OS-EXT-STS:task_state"] or guest.status not in allowed[action]:
            raise _Refused(409, f"Cannot '{action}' instance {name} while it is {guest.status}")
        if action == "confirmResize":
            last = next(each for each in reversed(self.migrations) if each.guest is guest)
            guest.status, last.status = last.status_before, "confirmed"
        else:
            self.begin(guest, "live-migration" if action == "os-migrateLive" else "migration", wish["host"])
        return {}

    def begin(self, guest: Guest, kind: str, destination: str, user: str = USER) -> Migration:
        status = "running" if kind == "live-migration" else "migrating"
        migration = Migration(
            len(self.migrations), guest, kind, guest.host, destination, status, self._world.now, user
        )
        self.migrations.append(migration)
        if self._is_valid(guest, destination):
            seconds = self.seconds(guest) if kind == "live-migration" else 60
            migration.operation = self._operations.begin(
                "migration", guest.host, destination, seconds=seconds
            )
            self._open[guest] = migration
        else:
            migration.status, migration.cause = "error", "No valid host was found. "
        return migration

    def _is_valid(self, guest: Guest, host: str) -> bool:
        """Return whether the scheduler accepts this host for the guest.

        Like the real scheduler, it ignores members of a server group that are still migrating to a host.
        """
        row, source = self._rows()[host], self._rows()[guest.host]
        for policy, members in self.groups:
            hosts = {member.host for member in members if member is not guest} if guest in members else set()
            if (policy == "anti-affinity" and host in hosts) or (policy == "affinity" and hosts - {host}):
                return False
        has_room = self._used(host) + guest.memory <= self.memory[host]
        is_serving = not row.disabled and self._databases.reports(row) and self._databases.reports(source)
        return (
            has_room
            and is_serving
            and row.machine.cell == source.machine.cell
            and not self.refuses(guest, host)
        )

    def _on_effect(self, effect: Effect) -> None:
        if (effect.kind, effect.subject) == ("stop", "nova-compute"):
            self._end_migrations()

    def _end_migrations(self) -> None:
        for guest, migration in list(self._open.items()):
            assert migration.operation
            if migration.operation.ruined or (
                migration.operation.ends <= self._world.now and guest in self.ruins
            ):
                guest.status, migration.status, migration.cause = "ERROR", "error", "libvirtError"
            elif migration.operation.ends <= self._world.now:
                self._guests.move(guest, migration.destination)
                migration.status = "completed" if migration.kind == "live-migration" else "finished"
                if migration.status == "finished":
                    migration.status_before, guest.status = guest.status, "VERIFY_RESIZE"
            if migration.status not in _OPEN:
                del self._open[guest]

    def _progress(self, _: dict, name: str) -> dict:
        migration = self._open.get(self._named(name))
        if not (migration and migration.operation and migration.status == "running"):
            return {"migrations": []}
        whole = migration.operation.ends - migration.began
        share = 0.3 if math.isinf(whole) else 1 - (self._world.now - migration.began) / whole
        total = migration.guest.memory << 20
        left = {"memory_remaining_bytes": int(total * share), "disk_remaining_bytes": None}
        return {"migrations": [{"id": migration.id, "memory_total_bytes": total, **left}]}

    def _abort(self, _: dict, number: str) -> dict:
        migration = self.migrations[int(number)]
        if migration.status != "running" or not migration.operation:
            raise _Refused(400, "The migration is not in progress.")
        migration.operation.finish()
        migration.status = "cancelled"
        del self._open[migration.guest]
        return {}

    def _migrations(self, query: dict) -> dict:
        found = [
            {
                "instance_uuid": each.guest.name,
                "migration_type": each.kind,
                "status": each.status,
                "user_id": each.user,
            }
            for each in self.migrations
            if each.source == query["source_compute"]
        ]
        return {"migrations": found}

    def _actions(self, _: dict, name: str) -> dict:
        own = (each for each in reversed(self.migrations) if each.guest.name == name)
        names = {"live-migration": "live-migration", "migration": "migrate"}
        return {"instanceActions": [{"action": names[each.kind], "request_id": each.id} for each in own]}

    def _action(self, _: dict, number: str) -> dict:
        migration = self.migrations[int(number)]
        result = "Error" if migration.status == "error" else "Success"
        return {
            "instanceAction": {"events": [{"event": "migrate", "result": result, "details": migration.cause}]}
        }


def _page(key: str, entries: list[dict], query: dict) -> dict:
    start = [entry["id"] for entry in entries].index(query["marker"]) + 1 if "marker" in query else 0
    page = entries[start : start + _PAGE]
    return {key: page, **({f"{key}_links": [{"rel": "next"}]} if len(page) == _PAGE else {})}
