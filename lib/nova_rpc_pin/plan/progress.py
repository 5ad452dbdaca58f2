"""The progress of an upgrade for each unit, which `rpc-status` shows and `juju status` cannot."""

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
    DRAINED = "drained"  # `drain-host` has drained the unit. This marks a unit whose upgrade has begun.
    PAUSED = "paused"  # Our charm's `pause` action has paused the unit.
    PRINCIPAL_PAUSED = "principal-paused"  # The principal charm's own `pause` action has paused the unit.
    STOPPED = "stopped"  # At least one service is stopped, for any reason.
    STOPPED_ON_PURPOSE = "stopped-on-purpose"  # nova-compute was stopped deliberately, and did not crash.
    OUTDATED = "outdated"  # A service still runs the code from before its packages changed.
    EXCLUDED = "excluded"
    ABOVE_CAP = "above-cap"
    CAPPED = "capped"  # The unit has a pin on disk, or a service that may be running with a cap.


class DataMigrationState(str, enum.Enum):
    """The state of the online data migrations for the newest release."""

    UNKNOWN = "unknown"  # The charm did not see the upgrade to that release.
    OWED = "owed"
    RUNNING = "running"
    FAILED = "failed"
    DONE = "done"


@dataclass(frozen=True)
class UnitState:
    unit: str
    release: int  # The number of the installed release, or 0 if that is unknown.
    flags: frozenset[Flag] = frozenset()
    host: str = ""  # The unit's host name in Nova.
    groups: tuple[str, ...] = ()  # The host's availability zone and aggregates.
    out_of_service: bool = False
    disabled: bool = False  # True if someone other than us has disabled the host in Nova.
    cell: str = ""  # The name of the host's cell, or "" if no census has shown it.
    unfinished: bool = False  # True if the unit's turn in the upgrade has failed or was interrupted.


@dataclass(frozen=True)
class ProjectState:
    units: dict[str, UnitState]
    status: str = "active"
    summary: str = ""
    pin: int = 0  # The number of the pinned release, or 0 if there is no pin.
    goal: Goal | None = None  # The goal of the current rolling restart, or None if there is none.
    stage: Stage | None = None
    migration: DataMigrationState = DataMigrationState.UNKNOWN
    in_turn: tuple[str, ...] = ()  # The units that are taking their turn in that restart.
    failed: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    uniform: int = 0  # The newest release that the whole cloud has been seen to run.
    is_upgrading: bool = False  # True while the leader has an unfinished upgrade.
    # For each application, how many of its computes have passed their turn in that upgrade.
    proven: Mapping[str, int] = field(default_factory=dict)
    # The hosts of the excluded computes that were not forced down in Nova at the last census.
    still_listed: tuple[str, ...] = ()
    # The applications whose `action-managed-upgrade` is to be switched off again.
    switched_on: tuple[str, ...] = ()
    # The guests harmed in the last day, each paired with its host's unit.
    harmed: tuple[tuple[str, Harm], ...] = ()
    guests: int | None = None  # The number of guests on all hypervisors at the last census.
    revision: int = REVISION  # The revision of the charm that gave this answer.

    @property
    def counted(self) -> list[UnitState]:
        return [state for state in self.units.values() if Flag.EXCLUDED not in state.flags]

    def has(self, flag: Flag) -> bool:
        return any(flag in state.flags for state in self.counted)


@dataclass(frozen=True)
class Progress:
    """The state of each project, from `rpc-status`. It is empty if that output was not given."""

    projects: Mapping[str, ProjectState] = field(default_factory=dict)

    @property
    def is_of_an_earlier_charm(self) -> bool:
        """Return whether the charm's revision is older than this code.

        An earlier revision does not report a principal's pause, and lacks some actions that the steps use.
        """
        return any(state.revision < REVISION for state in self.projects.values())

    def of(self, project: Project) -> ProjectState | None:
        return self.projects.get(project.name)

    def unit(self, name: str) -> UnitState | None:
        return next((state.units[name] for state in self.projects.values() if name in state.units), None)

    def flags(self, name: str) -> frozenset[Flag]:
        state = self.unit(name)
        return state.flags if state else frozenset()
