"""A plan's steps, as data. The text is rendered from these, and `upgrade` runs them."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple, Sequence


class Done(str, enum.Enum):
    """How to tell that a step is done. docs/reference/command.md says where each is seen."""

    SUCCEEDED = "command-succeeded"  # It leaves no trace, and does no harm when it is repeated.
    AGENTS_IDLE = "agents-idle"
    REPORTED = "units-reported"
    ARCHIVED = "nothing-was-archived"
    PINNED = "pinned"
    IDLE = "drained-and-idle"
    STOPPED = "paused"
    INSTALLED = "release-installed"
    STARTED = "resumed"
    HEALTHY = "runs-release-and-healthy"
    IN_SERVICE = "not-drained"
    UNPINNED = "not-pinned"
    MIGRATED = "data-migrated"
    SHOWS_RELEASE = "status-shows-release"
    SHOWS_BASE = "status-shows-base"
    BY_OPERATOR = "operator-says-so"


class StepKind(enum.Enum):
    """Each with its name in the JSON, and the condition that ends it."""

    DEPLOY = "deploy", Done.REPORTED
    OTHER_SERVICES = "upgrade-other-services", Done.SHOWS_RELEASE
    CHECK_ARCHIVE = "check-package-archive", Done.SUCCEEDED
    ARCHIVE = "archive", Done.ARCHIVED
    BACK_UP = "back-up", Done.SUCCEEDED
    CHECK = "check-cloud", Done.SUCCEEDED
    PIN = "pin", Done.PINNED
    HOLD_COMPUTES = "hold-computes", Done.SUCCEEDED
    HOLD_CONTROLLERS = "hold-controllers", Done.SUCCEEDED
    END_HOLD = "end-hold", Done.SUCCEEDED
    CONFIGURE = "configure", Done.SUCCEEDED
    REFRESH = "refresh", Done.SUCCEEDED
    SET_ORIGIN = "set-origin", Done.AGENTS_IDLE
    RESTORE = "restore-option", Done.AGENTS_IDLE
    BEFORE_COMPUTES = "upgrade-before-computes", Done.SHOWS_RELEASE
    FETCH = "fetch-packages", Done.SUCCEEDED
    EMPTY = "empty-host", Done.IDLE
    DRAIN = "drain", Done.IDLE
    PAUSE = "pause", Done.STOPPED
    UPGRADE = "upgrade", Done.INSTALLED
    SYNC_SCHEMA = "sync-schema", Done.SUCCEEDED
    REBOOT = "reboot", Done.SUCCEEDED
    RESUME = "resume", Done.STARTED
    CHECK_HOST = "check-host", Done.HEALTHY
    CHECK_SUBORDINATES = "check-subordinates", Done.SUCCEEDED
    CHECK_VERSION = "check-version", Done.SHOWS_RELEASE
    ENABLE = "enable", Done.IN_SERVICE
    UNPIN = "unpin", Done.UNPINNED
    MIGRATE = "migrate-data", Done.MIGRATED
    AFTERWARDS = "upgrade-neighbours", Done.SHOWS_RELEASE
    UBUNTU = "upgrade-ubuntu", Done.SHOWS_BASE
    BY_HAND = "by-hand", Done.BY_OPERATOR

    def __init__(self, word: str, done: Done) -> None:
        self.word, self.done = word, done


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
        return ", ".join(dict.fromkeys(step.kind.word for step in self.steps))

    @property
    def units(self) -> list[str]:
        """Those that it takes through their upgrade."""
        hosts = (
            step
            for step in self.steps
            if step.kind in (StepKind.UPGRADE, StepKind.RESUME, StepKind.CHECK_HOST)
        )
        return list(dict.fromkeys(unit for step in hosts for unit in step.targets))
