"""A plan's steps, as data. The text is rendered from these, and `upgrade` runs them."""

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
    # For one of ours, the principals that those units are beside. `units` is empty until the charm is deployed.
    beside: tuple[str, ...] = ()


class Script(Action):
    """One call of `juju exec`. Its name is the line that the unit runs."""


@dataclass(frozen=True)
class Step:
    """Its targets go side by side. No other step may run meanwhile, unless it is one of `StepKind.AFTERWARDS`."""

    kind: StepKind
    targets: tuple[str, ...]  # The principals' units, or applications, or a project.
    command: Action | str | None = None  # A line is spelled for Juju 3. None: we know of no command for it.


class Section(NamedTuple):
    """One numbered part of the printed plan."""

    title: str
    steps: Sequence[Step]
    phase: str = ""  # For a part that takes units down: their application, and for computes their zone.
    # Steps that are taken to be done, since the cloud cannot show it. They do no harm, so `upgrade` runs them anyway.
    assumed: Sequence[Step] = ()

    def has(self, kind: StepKind) -> bool:
        return any(step.kind is kind for step in self.steps)

    @property
    def kinds(self) -> str:
        return ", ".join(dict.fromkeys(step.kind.value for step in self.steps))

    @property
    def units(self) -> list[str]:
        """Those that it takes through their upgrade."""
        hosts = (
            step
            for step in self.steps
            if step.kind in (StepKind.UPGRADE, StepKind.RESUME, StepKind.CHECK_HOST)
        )
        return list(dict.fromkeys(unit for step in hosts for unit in step.targets))
