"""The deciding leader tells its peers and members which monitors are beside it.

The value does not name the leader, so a change of leader wakes nobody unless it changes the answer.
"""

from __future__ import annotations

import enum
from typing import Collection

from ..reconciler import Reconciler

KEY = "nova-rpc-pin-watched"


class Monitor(str, enum.Enum):
    COS = "cos"
    NAGIOS = "nagios"


def announce(reconciler: Reconciler, monitors: Collection[Monitor]) -> None:
    """Publish which monitors watch this unit, if it is the leader.

    A leader that does not decide for the cloud has nothing to show a monitor, and so announces none.
    """
    relations, app = reconciler.relations, reconciler.model.app
    if relations.peers is None or not reconciler.model.unit.is_leader():
        return
    text = " ".join(sorted(monitor.value for monitor in monitors)) if reconciler.decides else ""
    for relation in relations.reporting:
        if relation.data[app].get(KEY, "") != text:
            relation.data[app][KEY] = text


def watchers_of_the_leader(reconciler: Reconciler) -> tuple[Monitor, ...]:
    hub, peers = reconciler.relations.hub, reconciler.relations.peers
    relation, author = (hub, hub.app) if hub else (peers, reconciler.model.app)
    words = relation.data[author].get(KEY, "").split() if relation and author else []
    return tuple(monitor for monitor in Monitor if monitor.value in words)
