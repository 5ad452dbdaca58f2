"""The requests that the stock compute charm's actions make of Nova, from a lab machine."""

from __future__ import annotations

import configparser
import json
from http.client import HTTPResponse
from urllib.request import Request, urlopen

from .charms import SITE


class NovaApi:
    """The implementation of `charms.ComputeApi`. Like the stock charm's client, it asks for no microversion."""

    def disable(self, host: str) -> None:
        _ask_nova("PUT", "/os-services/disable", {"host": host, "binary": "nova-compute"})

    def enable(self, host: str) -> None:
        _ask_nova("PUT", "/os-services/enable", {"host": host, "binary": "nova-compute"})

    def guests(self) -> dict[str, int]:
        hypervisors = _ask_nova("GET", "/os-hypervisors/detail")["hypervisors"]
        return {found["hypervisor_hostname"]: found["running_vms"] for found in hypervisors}


def _ask_nova(method: str, path: str, body: dict | None = None) -> dict:
    token, base = _token_and_endpoint()
    with _send(method, f"{base}{path}", body, {"X-Auth-Token": token}) as reply:
        return json.load(reply)


def _token_and_endpoint() -> tuple[str, str]:
    conf = configparser.ConfigParser(strict=False)  # A section may come twice.
    conf.read(f"{SITE}/nova.conf")
    own = conf["service_user"]
    user = {"name": own["username"], "password": own["password"], "domain": {"id": own["user_domain_id"]}}
    request = {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": own["project_name"], "domain": {"id": own["project_domain_id"]}}},
    }
    with _send("POST", f"{own['auth_url']}/auth/tokens", {"auth": request}, {}) as reply:
        (compute,) = (entry for entry in json.load(reply)["token"]["catalog"] if entry["type"] == "compute")
        return reply.headers["X-Subject-Token"], compute["endpoints"][0]["url"]


def _send(method: str, url: str, body: dict | None, headers: dict[str, str]) -> HTTPResponse:
    data = json.dumps(body).encode() if body else None
    request = Request(url, data, {"Content-Type": "application/json", **headers}, method=method)
    return urlopen(request, timeout=120)
