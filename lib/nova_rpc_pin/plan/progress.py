"""How far an upgrade has got, unit by unit, as `rpc-status` tells it and `juju status` cannot."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Mapping

from ..openstack.projects import Project
from ..protocol.options import Options
from ..protocol.order import Goal, Stage
from ..protocol.report import REVISION
from ..protocol.rollout.harm import Harm


class Flag(str, enum.Enum):
    DRAINED = "drained"  # By drain-host. It marks a unit whose upgrade has begun.
    PAUSED = "paused"  # By our own action.
    PRINCIPAL_PAUSED = "principal-paused"  # By the principal's own.
    STOPPED = "stopped"  # A service is, by whatever means.
    STOPPED_ON_PURPOSE = "stopped-on-purpose"  # nova-compute is, and has not merely crashed.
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
    host: str = ""  # Its name in Nova.
    groups: tuple[str, ...] = ()  # The availability zone and the aggregates that it is in.
    out_of_service: bool = False
    disabled: bool = False  # In Nova, and by someone else.


@dataclass(frozen=True)
class ProjectState:
    units: dict[str, UnitState]
    status: str = "active"
    summary: str = ""
    pin: int = 0  # Its release.
    goal: Goal | None = None  # Of the roll, if there is one.
    stage: Stage | None = None
    migration: Migration = Migration.UNKNOWN
    in_turn: tuple[str, ...] = ()  # The units that have their turn in that roll.
    failed: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    uniform: int = 0  # The newest release that the whole cloud has been seen to run.
    is_upgrading: bool = False  # The leader has an upgrade that has not finished.
    proven: Mapping[str, int] = field(default_factory=dict)  # Its canaries.
    still_listed: tuple[str, ...] = ()  # The excluded computes that Nova had not forced down when last asked.
    # The applications whose `action-managed-upgrade` is to be switched off again.
    switched_on: tuple[str, ...] = ()
    harmed: tuple[tuple[str, Harm], ...] = ()  # In the last day, each with its unit.
    guests: int | None = None  # On all hypervisors, at the last census.
    revision: int = REVISION  # The charm's.

    @property
    def counted(self) -> list[UnitState]:
        return [state for state in self.units.values() if Flag.EXCLUDED not in state.flags]

    def has(self, flag: Flag) -> bool:
        return any(flag in state.flags for state in self.counted)


@dataclass(frozen=True)
class Progress:
    """Empty without `rpc-status`."""

    projects: Mapping[str, ProjectState] = field(default_factory=dict)

    @property
    def is_of_an_earlier_charm(self) -> bool:
        """An earlier revision reports no principal's pause, and lacks some actions that the steps use."""
        return any(state.revision < REVISION for state in self.projects.values())

    def of(self, project: Project) -> ProjectState | None:
        return self.projects.get(project.name)

    def unit(self, name: str) -> UnitState | None:
        return next((state.units[name] for state in self.projects.values() if name in state.units), None)

    def flags(self, name: str) -> frozenset[Flag]:
        state = self.unit(name)
        return state.flags if state else frozenset()
