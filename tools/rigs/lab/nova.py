"""Operations through Nova's real API."""

from __future__ import annotations

import itertools
import json
import re
import time
import uuid
from http.client import HTTPException
from pathlib import Path
from typing import Callable, Iterable

from rigs.cloud import OperationFailed

from .building.releases import Release
from .hosts import host_name, unit_name
from .services import Services
from .system.network import GATEWAY
from .system.web import Endpoint, Response

HEADERS = {"X-Auth-Token": "admin", "Content-Type": "application/json"}
FLAVOR, OTHER_FLAVOR, IMAGE = "tiny", "small", str(uuid.UUID(int=1))
# A wait searches for a fault on every eighth poll, since a search costs the API as much as a poll.
LOOKS_PER_INQUEST = 8
# Only the logs show that a message was refused, or went to a queue that an old service does not read.
REFUSAL = re.compile("UnsupportedVersion|IncompatibleObjectVersion|RPCVersionCapError|MessagingTimeout")
# The receiver logs this error before it has read the message's request ID.
WRONG_VERSION = "does not support RPC version"


class Refusals:
    """Searches the services' logs for RPC messages that did not get through, from the time this object was created."""

    def __init__(self, logs: Iterable[tuple[str, Path]]):
        self._logs = [(host, path, path.stat().st_size) for host, path in logs]

    def of(self, request_id: str) -> str | None:
        """Describe the first logged RPC error that has this request ID or is a `WRONG_VERSION`, or return None."""
        for host, path, start in self._logs:
            with path.open(errors="replace") as log:
                log.seek(start)
                for line in log:
                    if (
                        (request_id in line or WRONG_VERSION in line)
                        and " ERROR " in line
                        and REFUSAL.search(line)
                    ):
                        return f"{path.stem} on {host} logged: {line.rpartition('] ')[2].strip()}"
        return None


class LabNova:
    timeout = 360  # A test may hold an operation for four minutes.
    seconds_between_looks = 0.3

    def __init__(
        self,
        api: Endpoint,
        oldest: Release,
        logs: Callable[[], Iterable[tuple[str, Path]]],
        services: Callable[[str], Services],
    ):
        self._api, self._logs, self._services = api, logs, services
        # Ussuri's microversion 2.84 is the first that says why an action failed. Pike's highest is 2.53.
        self.modern = oldest.major >= 21
        self._headers = {**HEADERS, "OpenStack-API-Version": f"compute {'2.84' if self.modern else '2.53'}"}

    def create_flavors(self) -> None:
        for name, ram in ((FLAVOR, 64), (OTHER_FLAVOR, 128)):
            flavor = {"id": name, "name": name, "ram": ram, "vcpus": 1, "disk": 1}
            self._call("POST", "/flavors", {"flavor": flavor}, also=409)

    def providers(self, resource: str) -> set[str]:
        """Return the names of the placement providers that have this resource free, whether or not a cell maps them."""
        found = self._ask_placement(f"/resource_providers?resources={resource}:1")
        return {provider["name"] for provider in found.get("resource_providers", ())}

    def answer_to(self, microversion: str) -> Response:
        headers = {**HEADERS, "OpenStack-API-Version": f"compute {microversion}"}
        return self._api.request("GET", "/v2.1/servers", None, headers)

    def request_as(self, token: str, method: str, path: str, body: object = None) -> Response:
        return self._api.request(method, f"/v2.1{path}", body, {**self._headers, "X-Auth-Token": token})

    def boot(self, unit: str | None = None) -> str:
        spec = {"name": "guest", "flavorRef": FLAVOR, "imageRef": IMAGE, "networks": "none"}
        if unit and self.modern:
            self._services(unit).wait_for_compute()
            spec["host"] = host_name(unit)
        elif unit:
            spec["availability_zone"] = f"nova:{host_name(unit)}"
        refusals = Refusals(self._logs())
        reply = self._call("POST", "/servers", {"server": spec})
        server = json.loads(reply.text)["server"]["id"]
        self._wait("boot", server, reply, refusals, lambda: self._rests(server, "ACTIVE"))
        return server

    def guests(self) -> list[str]:
        """Return the IDs of the servers, newest first."""
        return [server["id"] for server in self._get("/servers")["servers"]]

    def stop(self, server: str) -> None:
        self._operate("stop", server, "action", {"os-stop": None}, lambda: self._rests(server, "SHUTOFF"))

    def start(self, server: str) -> None:
        self._operate("start", server, "action", {"os-start": None}, lambda: self._rests(server, "ACTIVE"))

    def pause(self, server: str) -> None:
        self._operate("pause", server, "action", {"pause": None}, lambda: self._rests(server, "PAUSED"))

    def unpause(self, server: str) -> None:
        self._operate("unpause", server, "action", {"unpause": None}, lambda: self._rests(server, "ACTIVE"))

    def attach_volume(self, server: str) -> None:
        volume = str(uuid.uuid4())
        body = {"volumeAttachment": {"volumeId": volume}}
        self._operate(
            "volume attach", server, "os-volume_attachments", body, lambda: self.is_attached(volume)
        )

    def is_attached(self, volume: str) -> bool:
        return self._ask_neighbour(f"/volume/v3/admin/volumes/{volume}")["volume"]["status"] == "in-use"

    def image_status(self, image: str) -> str:
        return self._ask_neighbour(f"/image/v2/images/{image}")["status"]

    def snapshot(self, server: str) -> None:
        body = {"createImage": {"name": "snapshot"}}
        reply = self._operate("snapshot", server, "action", body, lambda: self._rests(server, "ACTIVE"))
        if (status := self.image_status(json.loads(reply.text)["image_id"])) != "active":
            raise OperationFailed(f"snapshot failed: the image is {status}")

    def live_migrate(self, server: str, unit: str | None = None) -> None:
        host, earlier = unit and host_name(unit), self._migrations(server)

        def arrived() -> bool:
            return self._migrated(server, earlier, "completed") and self._rests(server, "ACTIVE", host)

        body = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        self._operate(f"live migration to {unit or 'any host'}", server, "action", body, arrived)

    def cold_migrate(self, server: str, unit: str | None = None) -> None:
        """Cold-migrate the server and confirm. `unit` may be given only if the cloud began on Ussuri or later."""
        body = {"migrate": {"host": host_name(unit)} if unit else None}
        self._move_and_confirm(f"cold migration to {unit or 'any host'}", server, body)

    def resize(self, server: str) -> None:
        now = self._get(f"/servers/{server}")["server"]["flavor"]["original_name"]
        flavor = OTHER_FLAVOR if now == FLAVOR else FLAVOR
        self._move_and_confirm("resize", server, {"resize": {"flavorRef": flavor}})

    def _move_and_confirm(self, name: str, server: str, body: dict) -> None:
        earlier = self._migrations(server)

        def moved() -> bool:
            return self._migrated(server, earlier, "finished") and self._rests(server, "VERIFY_RESIZE")

        def confirmed() -> bool:
            return self._migrated(server, earlier, "confirmed") and self._rests(server, "ACTIVE")

        self._operate(name, server, "action", body, moved)
        self._operate(f"confirming the {name}", server, "action", {"confirmResize": None}, confirmed)

    def _migrations(self, server: str) -> dict[int, str]:
        """Return the status of each of the server's migrations, keyed by migration ID."""
        found = self._get(f"/os-migrations?instance_uuid={server}")["migrations"]
        return {migration["id"]: migration["status"] for migration in found}

    def _migrated(self, server: str, earlier: dict[int, str], wanted: str) -> bool:
        """Return whether a migration that is not in `earlier` has the status `wanted`. Raise if it has failed."""
        statuses = [status for key, status in self._migrations(server).items() if key not in earlier]
        for status in statuses:
            if status in ("error", "failed", "cancelled"):
                raise OperationFailed(f"the migration's status is {status}")
        return wanted in statuses

    def delete(self, server: str) -> None:
        def gone() -> bool:
            return self._call("GET", f"/servers/{server}", also=404).status == 404

        refusals = Refusals(self._logs())
        self._wait("delete", server, self._call("DELETE", f"/servers/{server}"), refusals, gone)

    def force_down(self, unit: str, down: bool = True) -> None:
        self._call("PUT", self._compute_service(unit), {"forced_down": down})

    def delete_service(self, unit: str) -> None:
        self._call("DELETE", self._compute_service(unit))

    def disable(self, unit: str, reason: str) -> None:
        self._call("PUT", self._compute_service(unit), {"status": "disabled", "disabled_reason": reason})

    def disabled(self) -> dict[str, str | None]:
        services = self._get("/os-services?binary=nova-compute")["services"]
        return {unit_name(s["host"]): s["disabled_reason"] for s in services if s["status"] == "disabled"}

    def last_heartbeat(self, unit: str) -> str:
        return self._compute_row(unit)["updated_at"]

    def is_up(self, unit: str) -> bool:
        return self._compute_row(unit)["state"] == "up"

    def has_disabled_trait(self, unit: str) -> bool:
        (provider,) = self._ask_placement(f"/resource_providers?name={host_name(unit)}")["resource_providers"]
        traits = self._ask_placement(f"/resource_providers/{provider['uuid']}/traits")["traits"]
        return "COMPUTE_STATUS_DISABLED" in traits

    def reserve_memory(self, unit: str, leaving: int | None) -> None:
        """Allocate all but `leaving` MiB of this compute's free memory in placement. With None, free the allocation."""
        path = f"/allocations/{uuid.uuid5(uuid.NAMESPACE_URL, unit)}"
        placement = Endpoint(self._api.box, GATEWAY, 8778)
        headers = {**HEADERS, "OpenStack-API-Version": "placement 1.6"}
        if leaving is None:
            assert placement.request("DELETE", path, None, headers).status == 204
            return
        (provider,) = self._ask_placement(f"/resource_providers?name={host_name(unit)}")["resource_providers"]
        own = f"/resource_providers/{provider['uuid']}"
        memory = self._ask_placement(f"{own}/inventories")["inventories"]["MEMORY_MB"]
        free = int((memory["total"] - memory["reserved"]) * memory["allocation_ratio"])
        free -= self._ask_placement(f"{own}/usages")["usages"]["MEMORY_MB"]
        taken = {"resource_provider": {"uuid": provider["uuid"]}, "resources": {"MEMORY_MB": free - leaving}}
        reply = placement.request("PUT", path, {"allocations": [taken]}, headers)
        assert reply.status == 204, reply.text

    def _ask_placement(self, path: str) -> dict:
        placement = Endpoint(self._api.box, GATEWAY, 8778)
        headers = {**HEADERS, "OpenStack-API-Version": "placement 1.6"}
        return json.loads(placement.request("GET", path, headers=headers).text)

    def _ask_neighbour(self, path: str) -> dict:
        return json.loads(Endpoint(self._api.box, GATEWAY, 5000).request("GET", path).text)

    def _compute_service(self, unit: str) -> str:
        return f"/os-services/{self._compute_row(unit)['id']}"

    def _compute_row(self, unit: str) -> dict:
        services = self._get(f"/os-services?binary=nova-compute&host={host_name(unit)}")["services"]
        if not services:
            raise OperationFailed(f"Nova has no compute service on {host_name(unit)}")
        return services[0]

    def _rests(self, server: str, status: str, host: str | None = None) -> bool:
        """Return whether the server has this status and no task, and is on `host` if given. Raise if it is in ERROR."""
        state = self._get(f"/servers/{server}")["server"]
        if state["status"] == "ERROR":
            raise OperationFailed(f"the server is in ERROR: {state.get('fault', {}).get('message')}")
        there = host in (None, state["OS-EXT-SRV-ATTR:host"])
        return there and state["status"] == status and not state["OS-EXT-STS:task_state"]

    def _operate(
        self, name: str, server: str, resource: str, body: dict, done: Callable[[], bool]
    ) -> Response:
        refusals = Refusals(self._logs())
        reply = self._call("POST", f"/servers/{server}/{resource}", body, also=500)
        if reply.status == 500:
            cause = refusals.of(reply.request_id) or reply.text.strip()
            raise OperationFailed(f"{name} failed: the API answered 500; {cause}")
        self._wait(name, server, reply, refusals, done)
        return reply

    def _wait(
        self, name: str, server: str, reply: Response, refusals: Refusals, done: Callable[[], bool]
    ) -> None:
        deadline = time.monotonic() + self.timeout
        for look in itertools.count(1):
            if time.monotonic() > deadline:
                break
            time.sleep(self.seconds_between_looks)
            try:
                if done():
                    return
                symptom = None
            except OperationFailed as error:
                symptom = str(error)
            if not symptom and look % LOOKS_PER_INQUEST:
                continue
            cause = refusals.of(reply.request_id) or self.failed_event(server, reply.request_id)
            if cause or symptom:
                raise OperationFailed(f"{name} failed: {'; '.join(filter(None, (symptom, cause)))}")
        state = self._get(f"/servers/{server}")["server"]
        raise OperationFailed(
            f"{name} did not finish in {self.timeout} s: "
            f"the server is {state['status']}, with the task {state['OS-EXT-STS:task_state']}"
        )

    def failed_event(self, server: str, request_id: str) -> str | None:
        # There is no record while the server has no cell yet, or once it is deleted.
        reply = self._call("GET", f"/servers/{server}/os-instance-actions/{request_id}", also=404)
        for event in json.loads(reply.text).get("instanceAction", {}).get("events", ()):
            if event["result"] == "Error":
                return f"{event['event']} on {event.get('host')} ended in Error: {event.get('details')}"
        return None

    def _get(self, path: str) -> dict:
        return json.loads(self._call("GET", path).text)

    def _call(self, method: str, path: str, body: object = None, also: int | None = None) -> Response:
        """Send a request. Raise `OperationFailed` on no answer, or on any error status except `also`."""
        try:
            reply = self._api.request(method, f"/v2.1{path}", body, self._headers)
        except (OSError, HTTPException) as error:
            raise OperationFailed(f"{method} {path} got no answer: {error!r}") from error
        if reply.status >= 400 and reply.status != also:
            raise OperationFailed(f"{method} {path} answered {reply.status}: {reply.text.strip()}")
        return reply
