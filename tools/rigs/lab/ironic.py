"""Operations through Ironic's real API."""

from __future__ import annotations

import json
from http.client import HTTPException

from rigs.cloud import OperationFailed

from .system.shell import wait_for
from .system.web import Endpoint

HEADERS = {"Content-Type": "application/json", "X-OpenStack-Ironic-API-Version": "1.46"}


class LabIronic:
    def __init__(self, api: Endpoint, conductors: int):
        self._api, self._conductors = api, conductors

    def offers(self) -> str:
        return self._call("GET", "/")["default_version"]["version"]

    def enroll(self) -> None:
        wait_for("Ironic's API and conductors to start", self._is_up, 0.3)
        node = self._call("POST", "/v1/nodes", {"driver": "fake-hardware", "resource_class": "metal"})
        path = f"/v1/nodes/{node['uuid']}"
        self._change(path, "provision", "manage", "manageable")
        self._change(path, "power", "power off", "power off")
        self._change(path, "provision", "provide", "available")

    def _is_up(self) -> bool:
        try:
            return any(
                len(driver["hosts"]) == self._conductors
                for driver in self._call("GET", "/v1/drivers")["drivers"]
            )
        except OperationFailed:
            return False

    def _change(self, path: str, kind: str, verb: str, state: str) -> None:
        def arrived() -> bool:
            node = self._call("GET", path)
            if node["last_error"]:
                raise OperationFailed(f"{verb} failed: {node['last_error']}")
            return node[f"{kind}_state"] == state and not node["reservation"]

        self._call("PUT", f"{path}/states/{kind}", {"target": verb})
        wait_for(f"the node to be {state}", arrived)

    def _call(self, method: str, path: str, body: object = None) -> dict:
        try:
            reply = self._api.request(method, path, body, HEADERS)
        except (OSError, HTTPException) as error:
            raise OperationFailed(f"{method} {path} got no answer: {error!r}") from error
        if reply.status >= 400:
            raise OperationFailed(f"{method} {path} answered {reply.status}: {reply.text.strip()}")
        return json.loads(reply.text or "{}")
