"""The objects of a Juju model. The rules that change them are in `model`."""

from __future__ import annotations

import hashlib
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import Any, Dict, NamedTuple

from rigs.juju.charms import Charm, Endpoint

# A databag is replaced on every write and never changed in place, so a reference to it is a snapshot.
Bag = Dict[str, str]

SERIES = {
    "ubuntu@18.04": "bionic",
    "ubuntu@20.04": "focal",
    "ubuntu@22.04": "jammy",
    "ubuntu@24.04": "noble",
    "ubuntu@26.04": "resolute",
}


class Status(NamedTuple):
    name: str = "unknown"
    message: str = ""


@dataclass(eq=False)
class Machine:
    id: str
    hostname: str
    zone: str = ""
    base: str = "ubuntu@24.04"
    powered: bool = True
    next_base: str | None = None  # The target base, between a series upgrade's prepare and complete.
    lock: Unit | None = field(default=None, repr=False)
    units: list[Unit] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Application:
    name: str
    charm: Charm = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    # The base that was deployed, or else the first machine's base. Upgrading a machine does not change it.
    base: str | None = None
    revision: int = 0
    channel: str = ""  # The Charmhub channel, or "" for a local charm.
    status: Status | None = None
    version: str = ""
    dying: bool = False
    leader: Unit | None = field(default=None, repr=False)
    units: dict[str, Unit] = field(default_factory=dict, repr=False)
    relations: list[Relation] = field(default_factory=list, repr=False)

    @property
    def config(self) -> dict[str, Any]:
        return {**self.charm.defaults, **self.settings}


@dataclass(eq=False, repr=False)
class Unit:
    name: str
    app: Application
    machine: Machine
    charm: Charm  # The unit's charm, which lags behind the application's until upgrade-charm runs.
    principal: Unit | None = None
    subordinates: list[Unit] = field(default_factory=list)
    status: Status = field(default_factory=Status)
    log: list[tuple[str, str]] = field(default_factory=list)  # The level and message of each logged line.
    views: dict[int, View] = field(default_factory=dict)
    queue: list[str] = field(default_factory=list)  # The hooks that are due, other than relation hooks.
    tasks: deque[Task] = field(default_factory=deque)
    failed: Hook | None = None
    failures: int = 0  # The number of times in a row that the hook has failed.
    installed: bool = False
    started: bool = False
    frozen: bool = False  # True while the unit runs nothing, in a series upgrade or because its agent hangs.
    held_back: bool = False  # True while the unit ignores its application's refresh.
    dying: bool = False
    dead: bool = False

    def __repr__(self) -> str:
        return self.name

    @property
    def is_leader(self) -> bool:
        return self.app.leader is self


@dataclass(eq=False, repr=False)
class Relation:
    id: int
    ends: dict[Application, Endpoint]
    cross_model: bool = False
    dying: bool = False
    bags: dict[str, Bag] = field(default_factory=dict)  # The databags, keyed by unit or application name.
    views: dict[Unit, View] = field(default_factory=dict)
    # The views of the units that have entered the relation's scope, keyed by application name and then unit name.
    scope: dict[str, dict[str, View]] = field(default_factory=dict)

    @property
    def peer(self) -> bool:
        return len(self.ends) == 1

    @property
    def container(self) -> bool:
        return any(end.container for end in self.ends.values())

    @property
    def makes_units(self) -> bool:
        """Return whether this relation creates subordinate units.

        A container-scoped relation between two subordinates creates none. It only connects the units that share a
        principal unit.
        """
        return self.container and not all(app.charm.subordinate for app in self.ends)

    def other(self, app: Application) -> Application:
        return next((end for end in self.ends if end is not app), app)

    def alias(self, name: str) -> str:
        """Return the name by which the other side of the relation knows this unit or application."""
        if not self.cross_model:
            return name
        app, slash, number = name.partition("/")
        return f"remote-{hashlib.sha256(app.encode()).hexdigest()[:32]}{slash}{number}"


@dataclass(eq=False, repr=False)
class View:
    """One unit's side of a relation: what its agent has been told so far."""

    unit: Unit
    relation: Relation
    created: bool = False
    members: dict[str, None] = field(default_factory=dict)
    # The remote units and applications with a change for which this unit has not yet had a hook.
    news: OrderedDict[str, None] = field(default_factory=OrderedDict)
    cache: dict[str, Bag] = field(default_factory=dict)

    @property
    def endpoint(self) -> str:
        return self.relation.ends[self.unit.app].name

    @property
    def remote_app(self) -> Application:
        return self.relation.other(self.unit.app)

    @property
    def leaving(self) -> bool:
        return self.unit.dying or self.relation.dying


@dataclass(eq=False)
class Task:
    """An action, or a command from `juju-exec`. Neither is retried."""

    id: str
    action: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    command: str | None = None
    status: str = "pending"
    message: str = ""
    results: dict[str, Any] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)
    code: int = 0
    stdout: str = ""
    stderr: str = ""

    @property
    def done(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class Hook:
    """One run of a hook, an action or a `juju-exec` command, under the machine lock."""

    kind: str  # A hook kind such as `install` or `relation-changed`, or else `action` or `exec`.
    view: View | None = None
    remote_unit: str = ""  # The remote unit's real name, even in a cross-model relation.
    departing_unit: str = ""
    task: Task | None = None

    @property
    def endpoint(self) -> str:
        return self.view.endpoint if self.view else ""

    @property
    def name(self) -> str:
        if self.task and self.task.action:
            return self.task.action
        return f"{self.endpoint}-{self.kind}" if self.view else self.kind
