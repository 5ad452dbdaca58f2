"""How far an upgrade has got, unit by unit, as `rpc-status` tells it and `juju status` cannot."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Iterable, Mapping

from ..openstack.projects import Project
from ..protocol.order import Goal, Stage


class Flag(str, enum.Enum):
    DRAINED = "drained"  # By drain-host. It marks a unit whose upgrade has begun.
    PAUSED = "paused"  # By our own action.
    STOPPED = "stopped"  # A service is, by whatever means.
    OUTDATED = "outdated"  # A service still runs the code from before its packages changed.
    EXCLUDED = "excluded"
    ABOVE_CAP = "above-cap"
    CAPPED = "capped"  # An unpin has, or may have, work here.


class Migration(str, enum.Enum):
    """Of the online data migrations of the newest release."""

    UNKNOWN = "unknown"  # The charm has not seen the upgrade to it.
    OWED = "owed"
    RUNNING = "running"
    FAILED = "failed"
    DONE = "done"


@dataclass(frozen=True)
class UnitState:
    unit: str
    release: int  # The installed one, or 0 if that is unknown.
    flags: frozenset[Flag] = frozenset()


@dataclass(frozen=True)
class ProjectState:
    units: Mapping[str, UnitState]
    status: str = "active"
    summary: str = ""
    pin: int = 0  # Its release.
    goal: Goal | None = None  # Of the roll, if there is one.
    stage: Stage | None = None
    migration: Migration = Migration.UNKNOWN
    batch_size: str = "10%"

    @property
    def counted(self) -> list[UnitState]:
        return [state for state in self.units.values() if Flag.EXCLUDED not in state.flags]

    def has(self, flag: Flag) -> bool:
        return any(flag in state.flags for state in self.counted)

    def with_units(self, states: Iterable[UnitState]) -> ProjectState:
        return replace(self, units={**self.units, **{state.unit: state for state in states}})


@dataclass(frozen=True)
class Progress:
    """Empty without `rpc-status`."""

    projects: Mapping[str, ProjectState] = field(default_factory=dict)

    def of(self, project: Project) -> ProjectState | None:
        return self.projects.get(project.name)

    def unit(self, name: str) -> UnitState | None:
        return next((state.units[name] for state in self.projects.values() if name in state.units), None)

    def flags(self, name: str) -> frozenset[Flag]:
        state = self.unit(name)
        return state.flags if state else frozenset()
