"""What the leader tells every unit. These classes are the format of the application databag.

A stored field keeps its name for good, and a new one needs a default. No enum here may gain a value, which an
earlier revision could not read.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Optional, Tuple

from ..openstack.versions import Level, Version

# How long a compute waits for its operations to end: at its first turn, and at the end of the roll.
FIRST_WAIT_SECONDS = 60
LAST_WAIT_SECONDS = 900


class Goal(str, enum.Enum):
    PIN = "pin"  # Restart what runs above the pin.
    UNPIN = "unpin"  # Lift the pin, and restart what it holds back.
    RAISE = "raise"  # Move the pin up to the release that all now run. Restarts nothing.


class Stage(str, enum.Enum):
    CHECKING = "checking"  # Waiting for a fresh census.
    ROLLING = "rolling"  # The only stage in which a grant is valid.
    PAUSED = "paused"  # As `pause-after` or `stop-roll` asked.
    HALTED = "halted"


class PauseAfter(str, enum.Enum):
    NONE = "none"
    FIRST = "first"
    EACH = "each"


@dataclass(frozen=True)
class Roll:
    goal: Goal
    release: int  # The roll is void if the cloud's oldest release (for PIN) or its one release changes.
    stage: Stage
    serial: int  # Of the order that began the check. The census must carry it, or a later one.
    deadline: int
    grant: int = 0  # Of the order that granted the wave.
    wave: Tuple[str, ...] = ()  # Machines. A halted wave is kept, to be finished before any other starts.
    waves: int = 0  # Granted so far.
    canary: bool = False  # Whether one compute has come through its turn.
    cleared: bool = False  # Everything counted was seen to run `release`, so a lifted pin may stay off.
    doubt_auto: bool = True  # An `auto` of unknown age may have cached an older cap.
    batch_size: str = ""  # Overrides the option.
    pause_after: PauseAfter = PauseAfter.NONE
    manual: bool = False
    reason: str = ""  # Why it halted.
    blamed: Tuple[str, ...] = ()  # The machines whose turn halted it.
    halted: int = 0  # A time: the latest `changed` of their reports, or 1. 0 from an earlier revision.
    stopped: bool = False  # The stage is PAUSED because of `stop-roll`, and not of `pause-after`.
    first_wave: int = 1  # The one that `pause-after=first` means.
    # Of an unfinished wave, the machines that a smaller batch or a manual roll left out.
    held_over: Tuple[str, ...] = ()
    postponed: Tuple[str, ...] = ()  # Machines that were busy at their turn, and now go last.
    stuck: Tuple[str, ...] = ()  # Those of them that were still busy then.
    wait: int = FIRST_WAIT_SECONDS  # For the computes of this wave.
    anyway: Tuple[str, ...] = ()  # Machines to restart though they are busy, or Nova cannot tell.
    up_next: Tuple[str, ...] = ()  # The likely machines of the wave after this one. It allows them nothing.

    @property
    def under_way(self) -> bool:
        """As against waiting for the operator."""
        return self.stage in (Stage.CHECKING, Stage.ROLLING)

    @property
    def action(self) -> str:
        """The one that continues it."""
        return "unpin-rpc" if self.goal is Goal.UNPIN else "pin-rpc"


@dataclass(frozen=True)
class Assignment:
    """A census or a data migration, which one machine is to run."""

    machine: str
    serial: int
    at: int
    release: int
    discover: bool = False  # For a census: map the unmapped hosts first.
    since: int = 0  # For a census: the serial from which this machine has been the one to take it.


@dataclass(frozen=True)
class Exclusion:
    name: str
    serial: int


@dataclass(frozen=True)
class Conductor:
    """For `enforce-order`: what its row in Nova's database does not tell."""

    host: str
    unit: str
    service_version: int
    release: int = 0  # That it runs. 0 once its upgrade may have begun.


@dataclass(frozen=True)
class AutoDrop:
    """Something old has turned up. An `auto` that started before we knew may have seen it already."""

    serial: int
    cap: Version


@dataclass(frozen=True)
class AutoBounds:
    """What an order knows of `auto`, which Nova works out once as a service starts, and never shows."""

    serial: int = 0
    reaches: Optional[Version] = None  # The least that it comes to in a process that starts now.
    drop: Optional[AutoDrop] = None


@dataclass(frozen=True)
class Order:
    """One project's state. `serial` rises with every change, and starts from the clock so that it never repeats."""

    serial: int = 0
    oldest: Optional[Level] = None  # Of everything counted. A unit that is newer pins itself to it.
    settled: int = 0  # The oldest release counted since the last finished unpin.
    uniform: Optional[Level] = None  # The newest release that the whole cloud has been seen to run.
    old_row: Optional[Level] = None  # A compute's service row that holds `auto` below `oldest` and `uniform`.
    dip: Optional[AutoDrop] = None  # The last fall of `auto_reaches`.
    mixed: bool = False  # The pin is needed, or may be.
    pin: Optional[Level] = None
    raised: int = 0  # A unit's own pin for a release below this gives way to `pin`.
    roll: Optional[Roll] = None
    aborted: int = 0  # The release whose unpin the operator aborted: `auto-unpin` leaves it alone.
    census: Optional[Assignment] = None
    migration: Optional[Assignment] = None
    migrated: int = 0  # The release whose online data migrations are done.
    excluded: Tuple[Exclusion, ...] = ()
    links: Tuple[str, ...] = ()  # Applications joined by a hub relation. While pinned, none is forgotten.
    health_timeout: int = 300
    target: int = 0  # The newest release at the last time that the cloud was mixed.
    # The most that `auto` has come to while an older compute was forced down.
    auto_rose: Optional[Level] = None
    pinned_at: int = 0  # When `pin` went on, or was last raised.
    enforced_by: str = ""  # The application whose option `enforce-order` is on.
    conductors: Tuple[Conductor, ...] = ()  # Only while it is.

    @property
    def auto_at_most(self) -> Level | None:
        """Of any process that is running now, if the cloud has shown that."""
        return max(filter(None, (self.uniform, self.auto_rose)), default=None)

    @property
    def auto_reaches(self) -> Version | None:
        """The least that `auto` comes to in a process that starts now, if that is known."""
        if not self.uniform or not self.oldest:
            return None
        return (self.old_row or min(self.uniform, self.oldest)).cap

    @property
    def auto_bounds(self) -> AutoBounds:
        return AutoBounds(self.serial, self.auto_reaches, self.dip)

    def exclusion(self, *names: str) -> int:
        """The serial at which any of these names was excluded, or 0."""
        if not self.excluded:
            return 0
        known_as = spellings(*names)
        return max((e.serial for e in self.excluded if e.name in known_as), default=0)


def spellings(*names: str) -> set[str]:
    """How an operator may write these names. A host may be named without its domain."""
    return {form for name in names for form in (name.lower(), name.lower().partition(".")[0])}


@dataclass(frozen=True)
class Orders:
    nova: Order = Order()
    ironic: Order = Order()

    @property
    def checking(self) -> int:
        """The serial of the latest roll that is checking the cloud, or 0."""
        rolls = filter(None, (self.nova.roll, self.ironic.roll))
        return max((roll.serial for roll in rolls if roll.stage is Stage.CHECKING), default=0)

    def of(self, project: str) -> Order:
        return self.nova if project == "nova" else self.ironic
