"""A speed shortcut: the leader notes a wave's good reports without loading ops, and decides at the last of them.

They come in a burst, and each is a hook of its own. Until the last there is nothing to decide, unless one has a
fault or any other news. To take the shortcut out, have `noted` return False.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any, Mapping

from ..machine.system import paths
from ..machine.system.host import Host, HostError
from .keys import REPORT
from .report_cache import ReportCache

# The fields of a report in which a turn shows.
_OF_A_TURN = ("turn", "services", "pin", "pinned_by", "on_disk", "changed")


def expect(host: Host, leader: str, grant: int, agents: list[str]) -> None:
    """`agents` are our units that have yet to answer this grant."""
    path, text = paths.awaited(leader), json.dumps({"grant": grant, "agents": agents})
    with contextlib.suppress(HostError):
        if len(agents) < 2:
            host.remove(path)
        elif host.read(path) != text:
            host.write(path, text)


def noted(host: Host, hook: Mapping[str, str]) -> bool:
    """Whether the hook with this environment has no more to do. At any doubt it has."""
    if not hook.get("JUJU_DISPATCH_PATH", "").endswith("-relation-changed"):
        return False
    try:
        return _note(host, hook["JUJU_UNIT_NAME"], hook["JUJU_RELATION_ID"], hook["JUJU_REMOTE_UNIT"])
    except (HostError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False


def _note(host: Host, leader: str, relation: str, sender: str) -> bool:
    awaited = json.loads(host.read(paths.awaited(leader)) or "")
    if sender not in awaited["agents"]:
        return False
    cache, place = ReportCache(host, leader), f"{relation.rpartition(':')[2]}:{sender}"
    texts = cache.load()
    text = json.loads(host.run(["relation-get", "--format=json", REPORT, sender]).out)
    before, after = json.loads(texts[place]), json.loads(text)
    if after["nova"].get("turn") != {"serial": awaited["grant"]} or _the_rest(after) != _the_rest(before):
        return False
    if not cache.remember({**texts, place: text}):
        return False
    expect(host, leader, awaited["grant"], [agent for agent in awaited["agents"] if agent != sender])
    return True


def _the_rest(data: dict[str, Any]) -> dict[str, Any]:
    return {**data, "nova": {name: value for name, value in data["nova"].items() if name not in _OF_A_TURN}}
