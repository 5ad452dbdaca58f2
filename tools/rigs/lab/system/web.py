"""HTTP in the lab's network."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from .sandbox import Sandbox


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    request_id: str | None


@dataclass(frozen=True)
class Endpoint:
    box: Sandbox
    address: str
    port: int

    def request(self, method: str, path: str, body: object = None, headers: dict | None = None) -> Response:
        with closing(HTTPConnection(self.address, self.port)) as connection:
            connection.sock = self.box.socket()
            connection.sock.settimeout(120)
            connection.sock.connect((self.address, self.port))
            connection.request(method, path, None if body is None else json.dumps(body), headers or {})
            reply = connection.getresponse()
            return Response(reply.status, reply.read().decode(), reply.getheader("X-OpenStack-Request-Id"))
