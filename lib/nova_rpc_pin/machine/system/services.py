"""Find which of a project's services are on this machine, and where their APIs listen."""

from __future__ import annotations

import re
from typing import Collection, Sequence

from ...openstack.projects import NOVA, Project
from ...protocol.report import Role
from . import systemd
from .host import Host, Process

APACHE = "apache2"

# The daemons are listed in starting order: a service comes before the services that call it.
DAEMONS = {
    "nova": (
        "nova-conductor",
        "nova-scheduler",
        "nova-api",
        "nova-api-os-compute",
        "nova-api-metadata",
        "nova-novncproxy",
        "nova-spiceproxy",
        "nova-serialproxy",
        "nova-compute",
    ),
    "ironic": ("ironic-conductor", "ironic-api"),
}

# These daemons serve HTTP themselves. Each value is the section, address option, port option and default port.
LISTENERS = {
    "nova-api": ("DEFAULT", "osapi_compute_listen", "osapi_compute_listen_port", "8774"),
    "nova-api-os-compute": ("DEFAULT", "osapi_compute_listen", "osapi_compute_listen_port", "8774"),
    "nova-api-metadata": ("DEFAULT", "metadata_listen", "metadata_listen_port", "8775"),
    "ironic-api": ("api", "host_ip", "port", "6385"),
}

_SITES = "/etc/apache2/sites-enabled"
_LISTEN = re.compile(r"^[ \t]*Listen[ \t]+(?:(\S+):)?([0-9]+)\b", re.MULTILINE | re.IGNORECASE)


def local_url(address: str, port: str) -> str:
    address = address.strip("[]")
    address = {"": "127.0.0.1", "*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"


def wsgi_urls(host: Host, project: Project) -> list[str]:
    """Return the local URLs at which apache2 serves this project.

    Placement, once part of Nova, is left out because it uses no RPC.
    """
    names = host.names(_SITES)
    if not names:
        return []
    serves = re.compile(
        rf"^[ \t]*WSGIScriptAlias[ \t]+\S+[ \t]+\S*{project.name}(?!-placement)", re.MULTILINE
    )
    sites = (host.read(f"{_SITES}/{name}") or "" for name in names if name.endswith(".conf"))
    return [local_url(*listen) for site in sites if serves.search(site) for listen in _LISTEN.findall(site)]


def wsgi_daemons(family: Sequence[Process], project: Project) -> list[Process]:
    # Only a prefix is matched, because mod_wsgi cuts a process title to the length of apache2's own path.
    return [process for process in family if process.title.startswith(f"(wsgi:{project.name}")]


def find(host: Host, project: Project) -> dict[str, systemd.SystemdUnit]:
    under_apache = bool(wsgi_urls(host, project))
    units = systemd.show(host, [*DAEMONS[project.name], *[APACHE] * under_apache])
    # The stock charms mask the daemon that apache2 replaces.
    replaced = ("nova-api-os-compute", "ironic-api") if under_apache else ()
    return {
        name: unit for name, unit in units.items() if unit.running or not (unit.masked and name in replaced)
    }


def role_of(project: Project, names: Collection[str]) -> Role:
    if project is not NOVA:
        return Role.IRONIC_CONDUCTOR if "ironic-conductor" in names else Role.IRONIC_API
    if {"nova-scheduler", "nova-api", "nova-api-os-compute"} & {*names}:
        return Role.CONTROLLER
    if "nova-conductor" in names:
        return Role.CELL_CONDUCTOR
    return Role.COMPUTE if "nova-compute" in names else Role.GATEWAY
