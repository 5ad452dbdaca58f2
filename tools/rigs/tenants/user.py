"""One user's operations on a guest, each followed to its outcome. None is retried."""

from __future__ import annotations

import enum
import json
import time
import uuid
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, Callable, NamedTuple

from rigs.cloud import OperationFailed
from rigs.lab.nova import FLAVOR, IMAGE, OTHER_FLAVOR, LabNova
from rigs.lab.system.web import Response

# These are the tokens that the lab's Keystone knows. The first two belong to the project that owns every guest.
TENANT, ADMIN, OTHER_ADMIN = "tenant", "admin", "other-admin"
_PATIENCE_SECONDS = 420
# A guest may show no task for this long while its request waits in the queue of a host that is starting.
_AT_REST_SECONDS = 60


class Outcome(str, enum.Enum):
    DONE = "done"
    REFUSED = "refused"  # The API answered 409, so the user knows, and nothing has changed.
    UNANSWERED = "unanswered"  # The API answered with any other error, or did not answer.
    DROPPED = "dropped"  # The API accepted the request, but it was never carried out.
    DAMAGED = "damaged"  # The guest is in ERROR, or its task never ends.


class OperationKind(NamedTuple):
    needs: str  # The status that the guest must have beforehand.
    gives: str  # The status that the guest has afterwards.
    action: str  # The name of the instance action that Nova records.
    body: dict[str, Any] | None = None


KINDS = {
    "reboot": OperationKind("ACTIVE", "ACTIVE", "reboot", {"reboot": {"type": "SOFT"}}),
    "hard reboot": OperationKind("ACTIVE", "ACTIVE", "reboot", {"reboot": {"type": "HARD"}}),
    "stop": OperationKind("ACTIVE", "SHUTOFF", "stop", {"os-stop": None}),
    "start": OperationKind("SHUTOFF", "ACTIVE", "start", {"os-start": None}),
    "pause": OperationKind("ACTIVE", "PAUSED", "pause", {"pause": None}),
    "unpause": OperationKind("PAUSED", "ACTIVE", "unpause", {"unpause": None}),
    "resize": OperationKind("ACTIVE", "VERIFY_RESIZE", "resize"),
    "confirm": OperationKind("VERIFY_RESIZE", "ACTIVE", "confirmResize", {"confirmResize": None}),
    "rebuild": OperationKind("ACTIVE", "ACTIVE", "rebuild", {"rebuild": {"imageRef": IMAGE}}),
    "attach": OperationKind("ACTIVE", "ACTIVE", "attach_volume"),
    "delete": OperationKind("ACTIVE", "GONE", "delete"),
    "snapshot": OperationKind("ACTIVE", "ACTIVE", "createImage", {"createImage": {"name": "snapshot"}}),
    "console": OperationKind("ACTIVE", "ACTIVE", "", {"os-getConsoleOutput": {"length": 5}}),
}


@dataclass(frozen=True)
class State:
    status: str
    task: str | None = None
    host: str | None = None
    flavor: str = ""
    locked: bool = False
    reason: str | None = None


class User:
    def __init__(self, nova: LabNova, token: str) -> None:
        self._nova, self._token = nova, token

    def act(self, server: str, body: dict[str, Any]) -> Response:
        return self._nova.request_as(self._token, "POST", f"/servers/{server}/action", body)

    def state(self, server: str) -> State:
        """Return the guest's state. Its host is included only for an administrator."""
        reply = self._nova.request_as(self._token, "GET", f"/servers/{server}")
        if reply.status == 404:
            return State("GONE")
        if reply.status != 200:
            raise HTTPException(f"the API answered {reply.status}")
        shown = json.loads(reply.text)["server"]
        return State(
            shown["status"],
            shown["OS-EXT-STS:task_state"],
            shown.get("OS-EXT-SRV-ATTR:host"),
            shown["flavor"]["original_name"],
            shown["locked"],
            shown["locked_reason"],
        )

    def send(self, kind: str, server: str) -> tuple[Response, Callable[[], bool]]:
        """Send the request.

        Return the API's answer, and a function that checks the results that status does not show.
        """
        if kind == "delete":
            return self._nova.request_as(self._token, "DELETE", f"/servers/{server}"), lambda: True
        if kind == "attach":
            volume = str(uuid.uuid4())
            body = {"volumeAttachment": {"volumeId": volume}}
            reply = self._nova.request_as(
                self._token, "POST", f"/servers/{server}/os-volume_attachments", body
            )
            return reply, lambda: self._nova.is_attached(volume)
        if kind == "resize":
            other = OTHER_FLAVOR if self.state(server).flavor == FLAVOR else FLAVOR
            return self.act(server, {"resize": {"flavorRef": other}}), lambda: True
        reply = self.act(server, KINDS[kind].body)
        if kind == "snapshot":
            return reply, lambda: self._nova.image_status(json.loads(reply.text)["image_id"]) == "active"
        return reply, lambda: not self._nova.failed_event(server, reply.request_id)

    def perform(self, kind: str, server: str) -> tuple[Outcome, str]:
        """Send an operation and wait for it. Return its outcome, and the details of any failure."""
        try:
            reply, also = self.send(kind, server)
        except (OSError, HTTPException) as error:
            return Outcome.UNANSWERED, repr(error)
        if reply.status >= 400:
            outcome = Outcome.REFUSED if reply.status == 409 else Outcome.UNANSWERED
            return outcome, f"{reply.status} {reply.text.strip()[:200]}"
        if kind == "console":
            return Outcome.DONE, ""
        return self.follow(server, KINDS[kind].gives, also)

    def boot(self) -> tuple[str, Outcome, str]:
        """Boot a guest.

        Return its id, or "" if the API did not accept it, then the outcome and details as in `perform`.
        """
        spec = {"name": "guest", "flavorRef": FLAVOR, "imageRef": IMAGE, "networks": "none"}
        try:
            reply = self._nova.request_as(self._token, "POST", "/servers", {"server": spec})
        except (OSError, HTTPException) as error:
            return "", Outcome.UNANSWERED, repr(error)
        if reply.status >= 400:
            return "", Outcome.UNANSWERED, f"{reply.status} {reply.text.strip()[:200]}"
        server = json.loads(reply.text)["server"]["id"]
        return (server, *self.follow(server, "ACTIVE"))

    def lift_quota(self) -> None:
        """Remove the quota on instances and cores, which by default allows ten guests. This needs an administrator."""
        body = {"quota_class_set": {"instances": -1, "cores": -1}}
        reply = self._nova.request_as(self._token, "PUT", "/os-quota-class-sets/default", body)
        assert reply.status == 200, reply.text

    def follow(
        self, server: str, status: str, also: Callable[[], bool] = lambda: True
    ) -> tuple[Outcome, str]:
        began = last_at_work = time.monotonic()
        state = None
        while (now := time.monotonic()) < began + _PATIENCE_SECONDS:
            time.sleep(1 if now < began + 6 else 3)
            try:
                state = self.state(server)
                is_done = state.status == status and not state.task and also()
            except (OSError, HTTPException, OperationFailed):
                continue  # A failed poll does not mean that the operation has failed.
            if state.status == "ERROR":
                break
            if state.task or state.status == "BUILD":
                last_at_work = now
            elif is_done:
                return Outcome.DONE, ""
            elif now > last_at_work + _AT_REST_SECONDS:
                return Outcome.DROPPED, str(state)
        return Outcome.DAMAGED, str(state)
