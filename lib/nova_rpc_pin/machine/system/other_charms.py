"""Find the other charms on this machine. A container has its own unit agents, so its charms are not found."""

from __future__ import annotations

import re

from ...openstack import neighbours
from ...text import printable
from .host import Host, HostError

AGENTS = "/var/lib/juju/agents"

_MAX_APPLICATIONS = 12
_UNIT = re.compile(r"unit-([a-z][a-z0-9-]{0,99})-[0-9]+")
# A reactive charm's build quotes every key, and writes `!!bool "true"`.
_SUBORDINATE = re.compile(
    r'^"?subordinate"?[ \t]*:\s*(!!bool\s+)?"?(true|yes|on)\b', re.MULTILINE | re.IGNORECASE
)
_NAME = re.compile(r'^"?name"?[ \t]*:[ \t]*"?([a-z0-9-]+)', re.MULTILINE)


def others(host: Host, ours: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    """Return the applications of the other principals here, and the charms here that `neighbours.BY_CHARM` lists.

    Each charm comes with its packages' version, if an upgrade depends on that. The applications of the units in `ours`
    are left out.
    """
    known, principals, charms = {unit.partition("/")[0] for unit in ours}, set(), set()
    for unit in filter(None, map(_UNIT.fullmatch, host.names(AGENTS))):
        metadata = None if unit[1] in known else _metadata(host, unit[0])
        if metadata is not None and not _SUBORDINATE.search(metadata):
            principals.add(unit[1])
        if (name := _NAME.search(metadata or "")) and name[1] in neighbours.BY_CHARM:
            charms.add(name[1])
    versions = tuple((charm, _version(host, charm)) for charm in sorted(charms))
    return tuple(sorted(principals))[:_MAX_APPLICATIONS], versions


def _metadata(host: Host, agent: str) -> str | None:
    """Return the unit's metadata.yaml, or None if it is unreadable. Another charm's files must not hold the pin."""
    try:
        return host.read(f"{AGENTS}/{agent}/charm/metadata.yaml")
    except HostError:
        return None


def _version(host: Host, charm: str) -> str:
    if charm != neighbours.CHASSIS:
        return ""
    return printable(host.run(["dpkg-query", "--show", "--showformat=${Version}", "ovn-common"]).out, 60)
