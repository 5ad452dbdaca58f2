"""What a Juju model is made of. The rules that change it are in `model`."""

from __future__ import annotations

import hashlib
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import Any, Dict, NamedTuple

from rigs.juju.charms import Charm, Endpoint

# Replaced on every write and never changed in place, so a reference is a snapshot.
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
    next_base: str | None = None  # Set between a series upgrade's prepare and complete.
    lock: Unit | None = field(default=None, repr=False)
    units: list[Unit] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Application:
    name: str
    charm: Charm = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    # As deployed, or else its first machine's. Upgrading a machine does not change it.
    base: str | None = None
    revision: int = 0
    channel: str = ""  # A local charm has none.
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
    charm: Charm  # Behind the application's until upgrade-charm runs.
    principal: Unit | None = None
    subordinates: list[Unit] = field(default_factory=list)
    status: Status = field(default_factory=Status)
    log: list[tuple[str, str]] = field(default_factory=list)  # Level and message.
    views: dict[int, View] = field(default_factory=dict)
    queue: list[str] = field(default_factory=list)  # Due hooks that are about no relation.
    tasks: deque[Task] = field(default_factory=deque)
    failed: Hook | None = None
    failures: int = 0  # In a row.
    installed: bool = False
    started: bool = False
    frozen: bool = False  # By a series upgrade, or because its agent hangs.
    held_back: bool = False  # From a refresh.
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
    bags: dict[str, Bag] = field(default_factory=dict)  # By unit or application name.
    views: dict[Unit, View] = field(default_factory=dict)
    scope: dict[str, dict[str, View]] = field(default_factory=dict)  # By application, then unit.

    @property
    def peer(self) -> bool:
        return len(self.ends) == 1

    @property
    def container(self) -> bool:
        return any(end.container for end in self.ends.values())

    @property
    def makes_units(self) -> bool:
        """Between two subordinates, container scope only lets the units under one principal unit meet."""
        return self.container and not all(app.charm.subordinate for app in self.ends)

    def other(self, app: Application) -> Application:
        return next((end for end in self.ends if end is not app), app)

    def alias(self, name: str) -> str:
        """What the other side calls this unit or application."""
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
    news: OrderedDict[str, None] = field(default_factory=OrderedDict)  # Whose change is still untold.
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
    """One turn under the machine lock."""

    kind: str  # Such as install or relation-changed; or action, or exec.
    view: View | None = None
    remote_unit: str = ""  # Its true name, even across models.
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
