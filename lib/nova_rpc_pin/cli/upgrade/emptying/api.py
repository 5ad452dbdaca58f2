"""The calls to Nova's and placement's public APIs that are needed to empty a host."""

from __future__ import annotations

import asyncio
import collections
from typing import Any, Callable, Mapping, NamedTuple
from urllib.parse import quote, urlencode

from ....plan.moves import MEMORY, Group, Guest
from ....text import printable
from ..juju.workstation import OpenStack, Response
from ..stops import FIX_THEN_AGAIN, Stopped

_HOST = "OS-EXT-SRV-ATTR:host"
# Transient errors are retried for as long as a controller takes to restart.
_PATIENCE_SECONDS = 300
_PAUSE_SECONDS = 10
_FAILED = ("error", "failed")
_ENDED = ("completed", "confirmed", "reverted", "cancelled", "done", *_FAILED)


class ComputeService(NamedTuple):
    zone: str
    is_enabled: bool
    is_up: bool


class MigrationProgress(NamedTuple):
    """The progress of a running live migration."""

    id: int
    bytes_left: int | None  # This is None until the copy has begun.


class NovaApi:
    def __init__(self, openstack: OpenStack, now: Callable[[], float]) -> None:
        self._openstack, self._now = openstack, now
        # If true, transient errors are retried. It stays false until the first compute's turn.
        self.is_patient = False

    # The hosts.

    async def services(self) -> dict[str, ComputeService]:
        """Return each nova-compute service by host. For a cell that is down, Nova gives little but the host name."""
        return {
            each["host"]: ComputeService(
                each.get("zone", ""), each["status"] == "enabled", each.get("state") == "up"
            )
            for each in (await self._get("compute", "/os-services?binary=nova-compute"))["services"]
        }

    async def providers(self) -> dict[str, str]:
        """Return each hypervisor's resource provider, by host. Ironic nodes are left out: their guests cannot move."""
        found = await self._pages("/os-hypervisors/detail?", "hypervisors")
        return {each["service"]["host"]: each["id"] for each in found if each["hypervisor_type"] != "ironic"}

    async def free(self) -> dict[str, dict[str, int]]:
        """Return each provider's free resources, in one call. Placement omits providers that have no free memory."""
        found = await self._get("placement", f"/allocation_candidates?resources={MEMORY}:1")
        return {
            provider: {name: each["capacity"] - each["used"] for name, each in summary["resources"].items()}
            for provider, summary in found["provider_summaries"].items()
        }

    # The guests.

    async def all_guests(self) -> dict[str, list[Guest]]:
        """Return every guest in the cloud, by host. Each guest's `needs` has only its memory."""
        found = collections.defaultdict(list)
        for server in await self._pages("/servers/detail?all_tenants=1&", "servers"):
            if _HOST in server:  # Nova leaves the host out if the server's cell does not answer.
                found[server[_HOST]].append(_guest(server, {}))
        return found

    async def guests_on(self, host: str, provider: str) -> list[Guest]:
        servers = await self._pages(f"/servers/detail?all_tenants=1&{urlencode({'host': host})}&", "servers")
        held = (await self._get("placement", f"/resource_providers/{provider}/allocations"))["allocations"]
        # Some releases treat the host filter as a pattern, so that compute-1 also matches compute-10.
        return [_guest(server, held) for server in servers if server[_HOST] == host]

    async def guest(self, guest: str) -> Guest | None:
        """Return the guest, or None if it has been deleted. Wait for a cell that does not answer."""
        give_up_at = self._now() + _PATIENCE_SECONDS
        while (server := await self._server(guest)) and _HOST not in server:
            if self._now() > give_up_at:
                raise Stopped(f"Nova cannot reach the cell of the guest {printable(guest)}", FIX_THEN_AGAIN)
            await asyncio.sleep(_PAUSE_SECONDS)
        return _guest(server, {}) if server else None

    async def host_of(self, guest: str) -> str | None:
        """Return the guest's host, or None if it has none, has been deleted, or is in a cell that does not answer."""
        return (await self._server(guest)).get(_HOST)

    async def _server(self, guest: str) -> Mapping[str, Any]:
        """Return Nova's record of the guest. It is empty once that is deleted, and has no host if the cell is down."""
        return (await self._get("compute", f"/servers/{quote(guest)}", may_be_gone=True)).get("server", {})

    async def groups(self) -> list[Group]:
        found: list[Group] = []
        while page := await self._groups_from(len(found)):
            found += page
        return found

    async def _groups_from(self, offset: int) -> list[Group]:
        page = await self._get("compute", f"/os-server-groups?all_projects=True&offset={offset}")
        return [
            Group(
                each["policy"], frozenset(each["members"]), int(each["rules"].get("max_server_per_host", 1))
            )
            for each in page["server_groups"]
        ]

    # The migrations.

    async def act(self, guest: str, action: Mapping[str, Any]) -> str:
        """Request a server action, and return Nova's reason if it refuses, or else "".

        A request that gets no answer is not repeated: the guest's state will show whether Nova accepted it.
        """
        response = await self._openstack.request("compute", "POST", f"/servers/{quote(guest)}/action", action)
        _require_allowed(response)
        return _complaint(response) if 400 <= response.status < 500 else ""

    async def progress(self, guest: str) -> MigrationProgress | None:
        found = await self._get("compute", f"/servers/{quote(guest)}/migrations", may_be_gone=True)
        for each in found.get("migrations", ()):
            left = (each["memory_remaining_bytes"] or 0) + (each["disk_remaining_bytes"] or 0)
            return MigrationProgress(each["id"], left if each["memory_total_bytes"] else None)
        return None

    async def abort(self, guest: str, migration: int) -> None:
        """Ask Nova to abort a live migration.

        Nova refuses if the migration has just ended. That is ignored, since the guest's state then shows the outcome.
        """
        path = f"/servers/{quote(guest)}/migrations/{migration}"
        _require_allowed(await self._openstack.request("compute", "DELETE", path))

    async def own_migrations(self, host: str) -> list[str]:
        """Return the guests whose migration from this host was begun with our account, and has not ended."""
        return [guest for guest, status in await self._own_migrations(host) if status not in _ENDED]

    async def own_failed_migrations(self, host: str) -> list[str]:
        """Return the guests whose migration from this host was begun with our account, and has failed."""
        return [guest for guest, status in await self._own_migrations(host) if status in _FAILED]

    async def _own_migrations(self, host: str) -> list[tuple[str, str]]:
        found = await self._get("compute", f"/os-migrations?{urlencode({'source_compute': host})}")
        return [
            (each["instance_uuid"], each["status"])
            for each in found["migrations"]
            if each["migration_type"] in ("live-migration", "migration")
            and each["user_id"] == self._openstack.user
        ]

    async def cause_of_failure(self, guest: str) -> str:
        """Return the cause that Nova has recorded for the failure of the guest's last migration."""
        path = f"/servers/{quote(guest)}/os-instance-actions"
        actions = (await self._get("compute", path, may_be_gone=True)).get("instanceActions", ())
        for action in [each for each in actions if each["action"] in ("live-migration", "migrate")][:1]:
            events = (await self._get("compute", f"{path}/{action['request_id']}"))["instanceAction"][
                "events"
            ]
            for event in (event for event in events if event["result"] == "Error"):
                return printable(str(event.get("details") or event["event"]), 120).rstrip(". ")
        return "Nova has recorded no cause"

    # The requests.

    async def _pages(self, path: str, key: str) -> list[dict[str, Any]]:
        """Return the items from every page of a listing. `path` must end in `?` or `&`, so that a marker can follow."""
        page = await self._get("compute", path.rstrip("?&"))
        found = list(page[key])
        while page[key] and page.get(f"{key}_links"):
            page = await self._get("compute", f"{path}marker={found[-1]['id']}")
            found += page[key]
        return found

    async def _get(self, service: str, path: str, *, may_be_gone: bool = False) -> Mapping[str, Any]:
        give_up_at = self._now() + _PATIENCE_SECONDS
        while not 200 <= (response := await self._openstack.request(service, "GET", path)).status < 300:
            _require_allowed(response)
            if response.status == 404 and may_be_gone:
                return {}
            may_pass = not 400 <= response.status < 500 or response.status == 429
            if not (may_pass and self.is_patient and self._now() < give_up_at):
                why = f"the {service} API has failed at {path.partition('?')[0]}: {_complaint(response)}"
                raise Stopped(why, FIX_THEN_AGAIN)
            await asyncio.sleep(_PAUSE_SECONDS)
        return response.body


def _require_allowed(response: Response) -> None:
    if response.status in (401, 403):
        raise Stopped(
            f"OpenStack refuses these credentials: {_complaint(response)}",
            "--empty-hosts needs admin credentials, from OS_* variables or from clouds.yaml with --os-cloud.",
        )


def _complaint(response: Response) -> str:
    """Return the response's error message. Nova puts it under the error's name, and placement puts it in a list."""
    for entry in response.body.values():
        first = entry[0] if isinstance(entry, list) and entry else entry
        if isinstance(first, dict) and (text := first.get("message") or first.get("detail")):
            return printable(str(text), 160).rstrip(". ")
    return response.fault or f"status {response.status}"


def _guest(server: Mapping[str, Any], allocations: Mapping[str, Any]) -> Guest:
    """Build a `Guest` from Nova's server record and placement's allocations.

    A guest with no allocation needs only its flavor's memory. That happens during a migration, when placement lists the
    allocation under the migration's ID.
    """
    flavor = server["flavor"]
    return Guest(
        server["id"],
        printable(server["tenant_id"]),
        server[_HOST] or "",
        printable(server["status"]),
        printable(server["OS-EXT-STS:task_state"] or ""),
        flavor.get("extra_specs", {}),
        allocations.get(server["id"], {}).get("resources", {MEMORY: flavor["ram"]}),
    )
