"""The other principals that Juju has put on this machine. A container has agents of its own, which are not here."""

from __future__ import annotations

import re

from .host import Host, HostError

AGENTS = "/var/lib/juju/agents"

_MAX_APPLICATIONS = 12
_UNIT = re.compile(r"unit-([a-z][a-z0-9-]{0,99})-[0-9]+")
# A reactive charm's build quotes every key, and writes `!!bool "true"`.
_SUBORDINATE = re.compile(
    r'^"?subordinate"?[ \t]*:\s*(!!bool\s+)?"?(true|yes|on)\b', re.MULTILINE | re.IGNORECASE
)


def other_principals(host: Host, ours: tuple[str, ...]) -> tuple[str, ...]:
    """Their applications, but for those of the units in `ours`. It costs one small read each, and no process."""
    known = {unit.partition("/")[0] for unit in ours}
    units = filter(None, map(_UNIT.fullmatch, host.names(AGENTS)))
    found = {unit[1] for unit in units if unit[1] not in known and _is_principal(host, unit[0])}
    return tuple(sorted(found))[:_MAX_APPLICATIONS]


def _is_principal(host: Host, agent: str) -> bool:
    """Another charm's files are no reason to hold the pin, so what cannot be read is passed over."""
    try:
        metadata = host.read(f"{AGENTS}/{agent}/charm/metadata.yaml")
    except HostError:
        return False
    return metadata is not None and not _SUBORDINATE.search(metadata)
