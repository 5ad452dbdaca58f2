"""A plan's steps, as data. `plan` renders them as text, and `upgrade` runs them."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple, Sequence


class StepKind(enum.Enum):
    """What a step does. Each value is its public name, in the JSON and in the output of `upgrade`."""

    DEPLOY = "deploy"
    OTHER_SERVICES = "upgrade-other-services"
    CHECK_ARCHIVE = "check-package-archive"
    ARCHIVE = "archive"
    BACK_UP = "back-up"
    CHECK = "check-cloud"
    PIN = "pin"
    HOLD_COMPUTES = "hold-computes"
    HOLD_CONTROLLERS = "hold-controllers"
    END_HOLD = "end-hold"
    CONFIGURE = "configure"
    REFRESH = "refresh"
    SET_ORIGIN = "set-origin"
    RESTORE = "restore-option"
    BEFORE_COMPUTES = "upgrade-before-computes"
    FETCH = "fetch-packages"
    EMPTY = "empty-host"
    DRAIN = "drain"
    PAUSE = "pause"
    UPGRADE = "upgrade"
    SYNC_SCHEMA = "sync-schema"
    REBOOT = "reboot"
    RESUME = "resume"
    CHECK_HOST = "check-host"
    CHECK_NEIGHBOURS = "check-neighbours"
    CHECK_SUBORDINATES = "check-subordinates"
    CHECK_VERSION = "check-version"
    ENABLE = "enable"
    UNPIN = "unpin"
    MIGRATE = "migrate-data"
    AFTERWARDS = "upgrade-neighbours"
    BY_HAND = "by-hand"


@dataclass(frozen=True)
class Action:
    """One call of `juju run`. Juju runs it on all of the units at once."""

    name: str
    units: tuple[str, ...]
    params: tuple[tuple[str, str], ...] = ()
    # For one of our charm's actions, the principal units of `units`. `units` is empty until our charm is deployed.
    beside: tuple[str, ...] = ()


class Script(Action):
    """One call of `juju exec`. Its `name` is the shell command that the unit runs."""


@dataclass(frozen=True)
class Step:
    """One command of a plan, which acts on all of its targets in parallel.

    No other step may run at the same time, unless that step is of the kind `StepKind.AFTERWARDS`.
    """

    kind: StepKind
    targets: tuple[str, ...]  # The names of principal units, of applications, or of a project.
    # A string is a command line in Juju 3's syntax. None means that we know of no command for the step.
    command: Action | str | None = None


class Section(NamedTuple):
    """One numbered part of the printed plan."""

    title: str
    steps: Sequence[Step]
    # For a section that takes units down, the name of their application, plus their zone if they are computes.
    phase: str = ""
    # Steps that the printed plan assumes are done, since the cloud cannot show whether they are. They are safe to
    # repeat, so `upgrade` runs them anyway.
    assumed: Sequence[Step] = ()

    def has(self, kind: StepKind) -> bool:
        return any(step.kind is kind for step in self.steps)

    @property
    def kinds(self) -> str:
        return ", ".join(dict.fromkeys(step.kind.value for step in self.steps))

    @property
    def units(self) -> list[str]:
        """Return the units that this section takes through their upgrade."""
        hosts = (
            step
            for step in self.steps
            if step.kind in (StepKind.UPGRADE, StepKind.RESUME, StepKind.CHECK_HOST)
        )
        return list(dict.fromkeys(unit for step in hosts for unit in step.targets))
