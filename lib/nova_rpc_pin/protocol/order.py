"""What the leader tells every unit. These classes are the format of the application databag.

A stored field keeps its name, and a new one needs a default. Any other change, such as a further value of an enum,
raises `Orders.FORMAT`, and needs a migration in `formats.py`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Iterable, Optional, Tuple

from ..openstack.releases import name_of
from ..openstack.versions import Level, Version
from ..text import application_of
from . import formats
from .rollout.states import AT_WORK, IN_TURN, HostState, Turn

# How long a compute waits for its operations to end: at its first turn, and at the end of the roll.
FIRST_WAIT_SECONDS = 60
LAST_WAIT_SECONDS = 900


class Goal(str, enum.Enum):
    PIN = "pin"  # Restart what runs above the pin.
    UNPIN = "unpin"  # Lift the pin, and restart what it holds back.
    RAISE = "raise"  # Move the pin up to the release that all now run. Restarts nothing.
    UPGRADE = "upgrade"  # Have `nova-rpc-pin upgrade` take each host to the release.


class Stage(str, enum.Enum):
    CHECKING = "checking"  # Waiting for a fresh census.
    ROLLING = "rolling"  # The only stage in which a grant is valid.
    PAUSED = "paused"  # As `pause-after` or `stop-roll` asked.
    HALTED = "halted"


class PauseAfter(str, enum.Enum):
    NONE = "none"
    FIRST = "first"
    EACH = "each"
    CANARY = "canary"


@dataclass(frozen=True)
class Selection:
    """The computes that an upgrade is to take. Each name is of a unit, host, application or zone, in lower case."""

    only: Tuple[str, ...] = ()  # Empty for all.
    skip: Tuple[str, ...] = ()

    def includes(self, unit: str, host: str, zone: str) -> bool:
        if not (self.only or self.skip):
            return True
        names = names_of(unit, host, zone)
        return (not self.only or not names.isdisjoint(self.only)) and names.isdisjoint(self.skip)


def names_of(unit: str, host: str, zone: str) -> set[str]:
    """Return every name by which a selection can mean this unit."""
    return {*spellings(unit, host), application_of(unit), zone.lower()} - {""}


@dataclass(frozen=True)
class Run:
    """The run of `nova-rpc-pin upgrade` that carries out an upgrade, and what it knows that the leader does not."""

    holder: str
    selection: Selection = Selection()
    lost: Tuple[str, ...] = ()  # The principals' units that Juju cannot reach.
    leaders: Tuple[str, ...] = ()  # Those that lead their applications.
    osds_by_zone: bool = False  # Ceph's failure domain is Juju's zone, and not the host.


@dataclass(frozen=True)
class Roll:
    goal: Goal
    release: int  # A restart is void if the cloud's oldest release (for PIN) or its one release changes.
    stage: Stage
    serial: int  # Of the order that began the check. The census must carry it, or a later one.
    deadline: int  # The end of the wait for that check, or for a unit that has no turn.
    turns: Tuple[Turn, ...] = ()
    waves: int = 0  # How often turns have been granted so far.
    # For each application, how many of its computes have come through.
    proven: Tuple[Tuple[str, int], ...] = ()
    cleared: bool = False  # Everything counted was seen to run `release`, so a lifted pin may stay off.
    doubt_auto: bool = True  # An `auto` of unknown age may have cached an older cap.
    batch_size: str = ""  # Overrides the option.
    pause_after: PauseAfter = PauseAfter.NONE
    # No further turn is granted, and the roll pauses once those under way have ended.
    pause_due: bool = False
    max_failures: int = 0  # How many computes may fail before the roll halts.
    manual: bool = False
    anyway: Tuple[str, ...] = ()  # Machines to stop though they are busy, or Nova cannot tell.
    reason: str = ""  # Why it halted.
    halted: int = 0  # The time of the failed hosts' newest report, or 1. An early revision left it at 0.
    stopped: bool = False  # The operator has stopped it, as against asking for a pause beforehand.
    run: Optional[Run] = None  # Only an upgrade has this and the next two.
    command_due: int = 0  # The time by which the command must have spoken again.
    abandoned: bool = False  # It has not.

    @property
    def under_way(self) -> bool:
        """True while the roll is checking or rolling."""
        return self.stage in (Stage.CHECKING, Stage.ROLLING)

    @property
    def is_at_work(self) -> bool:
        """True while a host may be draining, down or starting for this roll."""
        return not self.abandoned and bool(self.in_state(*AT_WORK))

    @property
    def action(self) -> str:
        """What the operator runs to continue it."""
        if self.goal is Goal.UPGRADE:
            return f"nova-rpc-pin upgrade --to {name_of(self.release)}"
        return "unpin-rpc" if self.goal is Goal.UNPIN else "pin-rpc"

    @property
    def in_turn(self) -> list[Turn]:
        return self.in_state(*IN_TURN)

    @property
    def blamed(self) -> list[Turn]:
        return self.in_state(HostState.FAILED, HostState.STUCK)

    def in_state(self, *states: HostState) -> list[Turn]:
        return [turn for turn in self.turns if turn.state in states]

    def turn_of(self, machine: str) -> Turn | None:
        return next((turn for turn in self.turns if turn.machine == machine), None)

    def with_turns(self, changed: Iterable[Turn]) -> Roll:
        turns = {turn.machine: turn for turn in (*self.turns, *changed)}
        return replace(self, turns=tuple(t for t in turns.values() if t.state is not HostState.PENDING))

    def wait_of(self, turn: Turn) -> int:
        """Return the seconds for which this turn waits for a compute's operations to end."""
        is_last_chance = turn.was is HostState.BUSY and turn.machine not in self.anyway
        return LAST_WAIT_SECONDS if is_last_chance else FIRST_WAIT_SECONDS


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
    roll: Optional[Roll] = None  # A roll that restarts services, or raises the pin.
    upgrade: Optional[Roll] = None  # A roll that upgrades hosts. Only the leader reads it.
    aborted: int = 0  # The release whose unpin the operator aborted: `auto-unpin` leaves it alone.
    census: Optional[Assignment] = None
    migration: Optional[Assignment] = None
    migrated: int = 0  # The release whose online data migrations are done.
    excluded: Tuple[Exclusion, ...] = ()
    links: Tuple[str, ...] = ()  # Applications joined by a hub relation. While pinned, none is forgotten.
    health_timeout: int = 300
    target: int = 0  # The newest release at the last time that the cloud was mixed.
    pinned_at: int = 0  # When `pin` went on, or was last raised.
    enforced_by: str = ""  # The application whose option `enforce-order` is on.
    conductors: Tuple[Conductor, ...] = ()  # Only while it is.
    harmed: int = 0  # How many harmed guests the reports name. A rise has the history name them.
    # The applications whose `action-managed-upgrade` the command has switched on, and has yet to switch off again.
    switched_on: Tuple[str, ...] = ()

    @property
    def rolls(self) -> list[Roll]:
        return [roll for roll in (self.roll, self.upgrade) if roll]

    def with_roll(self, roll: Roll) -> Order:
        return replace(self, upgrade=roll) if roll.goal is Goal.UPGRADE else replace(self, roll=roll)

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

    FORMAT = 2
    from_format_1 = staticmethod(formats.orders_from_format_1)

    @property
    def for_members(self) -> Orders:
        """The members of a hub are not told of an upgrade's turns, each of which would wake all their units."""
        return Orders(replace(self.nova, upgrade=None), replace(self.ironic, upgrade=None))

    @property
    def checking(self) -> int:
        """The serial of the latest roll that is checking the cloud, or 0."""
        rolls = filter(None, (self.nova.roll, self.ironic.roll))
        return max((roll.serial for roll in rolls if roll.stage is Stage.CHECKING), default=0)

    def of(self, project: str) -> Order:
        return self.nova if project == "nova" else self.ironic
