"""What the leader tells every unit. These classes are the format of the application databag.

Never rename a stored field, and give every new field a default. For any other change, such as a new value of an enum,
raise `Orders.FORMAT` and add a migration in `formats.py`.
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

# How long a compute waits for its operations to end: in its first turn, and in its retry at the end of the roll.
FIRST_WAIT_SECONDS = 60
LAST_WAIT_SECONDS = 900


class Goal(str, enum.Enum):
    PIN = "pin"  # Restart the services that run above the pin.
    UNPIN = "unpin"  # Lift the pin, and restart the services that it caps.
    RAISE = "raise"  # Move the pin up to the release that all units now run. Nothing restarts.
    UPGRADE = "upgrade"  # Have `nova-rpc-pin upgrade` upgrade each host to the roll's release.


class Stage(str, enum.Enum):
    CHECKING = "checking"  # The roll is waiting for a fresh census.
    ROLLING = "rolling"  # Hosts are taking their turns. A grant is valid only in this stage.
    PAUSED = "paused"  # The roll waits for the operator, as `pause-after` or `stop-roll` asked.
    HALTED = "halted"  # The roll waits for the operator because of a fault.


class PauseAfter(str, enum.Enum):
    NONE = "none"
    FIRST = "first"
    EACH = "each"
    CANARY = "canary"


@dataclass(frozen=True)
class Selection:
    """The computes to upgrade. Each entry names a unit, host, application or zone, in lower case."""

    only: Tuple[str, ...] = ()  # An empty tuple selects all computes.
    skip: Tuple[str, ...] = ()

    def includes(self, unit: str, host: str, zone: str) -> bool:
        if not (self.only or self.skip):
            return True
        names = names_of(unit, host, zone)
        return (not self.only or not names.isdisjoint(self.only)) and names.isdisjoint(self.skip)


def names_of(unit: str, host: str, zone: str) -> set[str]:
    """Return every name by which a selection can refer to this unit."""
    return {*spellings(unit, host), application_of(unit), zone.lower()} - {""}


@dataclass(frozen=True)
class Run:
    """The run of `nova-rpc-pin upgrade` that carries out an upgrade, with the facts that only that command knows."""

    holder: str  # The text that identifies this run of the command.
    selection: Selection = Selection()
    lost: Tuple[str, ...] = ()  # The principal units that Juju cannot reach.
    leaders: Tuple[str, ...] = ()  # The principal units that are the leaders of their applications.
    osds_by_zone: bool = False  # True if Ceph's failure domain is the Juju zone, and not the host.


@dataclass(frozen=True)
class Roll:
    """The stored state of a rolling restart, a rolling upgrade, or the check before the pin is raised."""

    goal: Goal
    # For PIN, the pinned release. Otherwise, the release that every unit must run. A restart halts if that changes.
    release: int
    stage: Stage
    # The serial of the order that began the check. The census must have this serial or a later one.
    serial: int
    deadline: int  # When to stop waiting for the check, or for a unit that has no turn.
    turns: Tuple[Turn, ...] = ()
    waves: int = 0  # How many times turns have been granted so far.
    # For each application, how many of its computes have finished a turn healthy, counted up to `schedule.PROVEN`.
    proven: Tuple[Tuple[str, int], ...] = ()
    # True once everything that counts was seen to run `release`, so a lifted pin may stay off.
    cleared: bool = False
    # True if a service on `auto` whose cap is unknown must restart, since it may have cached an older cap.
    doubt_auto: bool = True
    batch_size: str = ""  # If set, this overrides the charm's option `batch-size`.
    pause_after: PauseAfter = PauseAfter.NONE
    # If true, no further turn is granted, and the roll pauses once the current turns have ended.
    pause_due: bool = False
    max_failures: int = 0  # How many computes may fail before the roll halts.
    manual: bool = False  # If true, no turns are granted, and the operator restarts the services.
    # The machines to stop even if they are busy, or Nova cannot tell whether they are.
    anyway: Tuple[str, ...] = ()
    reason: str = ""  # Why the roll halted.
    # The time of the failed hosts' newest report at the halt, or 1 if there is none. It is 0 if the roll has not
    # halted, or if an early revision halted it.
    halted: int = 0
    # True if the operator has stopped the roll. A pause from `pause-after` does not set this.
    stopped: bool = False
    run: Optional[Run] = None  # Only an upgrade uses `run`, `command_due` and `abandoned`.
    command_due: int = 0  # The time by which the command must send its next message.
    abandoned: bool = False  # True if the command has sent no message by `command_due`.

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
        """The action or command that the operator runs to continue the roll."""
        if self.goal is Goal.UPGRADE:
            return f"nova-rpc-pin upgrade --to {name_of(self.release)}"
        return "unpin-rpc" if self.goal is Goal.UNPIN else "pin-rpc"

    @property
    def in_turn(self) -> list[Turn]:
        return self.in_state(*IN_TURN)

    @property
    def blamed(self) -> list[Turn]:
        """The turns of the hosts that have failed, or were still busy after their second wait."""
        return self.in_state(HostState.FAILED, HostState.STUCK)

    def in_state(self, *states: HostState) -> list[Turn]:
        return [turn for turn in self.turns if turn.state in states]

    def turn_of(self, machine: str) -> Turn | None:
        return next((turn for turn in self.turns if turn.machine == machine), None)

    def with_turns(self, changed: Iterable[Turn]) -> Roll:
        """Return the roll with these turns added or replaced. Pending turns are dropped, since none is stored."""
        turns = {turn.machine: turn for turn in (*self.turns, *changed)}
        return replace(self, turns=tuple(t for t in turns.values() if t.state is not HostState.PENDING))

    def wait_of(self, turn: Turn) -> int:
        """Return how many seconds this turn waits for a compute's operations to end."""
        is_last_chance = turn.was is HostState.BUSY and turn.machine not in self.anyway
        return LAST_WAIT_SECONDS if is_last_chance else FIRST_WAIT_SECONDS


@dataclass(frozen=True)
class Assignment:
    """The leader's request that one machine run a census or a data migration."""

    machine: str
    serial: int
    at: int
    release: int
    discover: bool = False  # If true, the census first maps the hosts that no cell has mapped.
    since: int = 0  # For a census, the serial at which the leader first chose this machine to take it.


@dataclass(frozen=True)
class Exclusion:
    """A name in `excluded-hosts`, with the serial of the order that first excluded it."""

    name: str
    serial: int


@dataclass(frozen=True)
class Conductor:
    """What `enforce-order` needs to know about a conductor, beyond its row in Nova's database."""

    host: str
    unit: str
    service_version: int
    release: int = 0  # The release that the conductor runs, or 0 once its upgrade may have begun.


@dataclass(frozen=True)
class AutoDrop:
    """A fall in the cap that `auto` resolves to, because an old host has appeared.

    A service that started before the leader noticed may already have cached the lower cap.
    """

    serial: int
    cap: Version


@dataclass(frozen=True)
class AutoBounds:
    """What an order knows about the `auto` cap, which Nova computes once as a service starts and never shows."""

    serial: int = 0
    # The lowest cap that `auto` can resolve to in a process that starts now.
    reaches: Optional[Version] = None
    drop: Optional[AutoDrop] = None


@dataclass(frozen=True)
class Order:
    """The leader's instructions for one project.

    `serial` rises with every change except a change to `upgrade` alone. It starts from the clock, so it never repeats.
    """

    serial: int = 0
    # The oldest level of everything that counts. A unit with a newer release pins itself to this level.
    oldest: Optional[Level] = None
    settled: int = 0  # The oldest release counted since the last finished unpin.
    uniform: Optional[Level] = None  # The newest release that the whole cloud has been seen to run.
    # The level of a compute's service row that keeps `auto` below both `oldest` and `uniform`.
    old_row: Optional[Level] = None
    dip: Optional[AutoDrop] = None  # The most recent fall of `auto_reaches`.
    mixed: bool = False  # True if more than one release runs, or may run, so that the pin is needed.
    pin: Optional[Level] = None
    # The release to which the pin was last raised. It overrides a unit's own pin for any older release.
    raised: int = 0
    roll: Optional[Roll] = None  # A roll that restarts services, or raises the pin.
    upgrade: Optional[Roll] = None  # A roll that upgrades hosts. Only the leader reads it.
    # The release that `auto-unpin` must not unpin, because the operator aborted its unpin or asked to keep the pin.
    aborted: int = 0
    census: Optional[Assignment] = None
    migration: Optional[Assignment] = None
    migrated: int = 0  # The release whose online data migrations are done.
    excluded: Tuple[Exclusion, ...] = ()
    # The applications joined by a hub relation. While the cloud is pinned, an application stays here even if its
    # relation is removed.
    links: Tuple[str, ...] = ()
    health_timeout: int = 300
    target: int = 0  # The newest release at the last time that the cloud was mixed.
    pinned_at: int = 0  # When `pin` was set, or last raised.
    enforced_by: str = ""  # The application whose option `enforce-order` is on.
    conductors: Tuple[Conductor, ...] = ()  # Empty unless `enforce-order` is on.
    # How many harmed guests the reports list. When this changes, the history records the new ones.
    harmed: int = 0
    # The applications whose `action-managed-upgrade` the command has switched on, and has yet to switch off again.
    switched_on: Tuple[str, ...] = ()

    @property
    def rolls(self) -> list[Roll]:
        return [roll for roll in (self.roll, self.upgrade) if roll]

    def with_roll(self, roll: Roll) -> Order:
        return replace(self, upgrade=roll) if roll.goal is Goal.UPGRADE else replace(self, roll=roll)

    @property
    def auto_reaches(self) -> Version | None:
        """The lowest cap that `auto` can resolve to in a process that starts now, or None if that is unknown."""
        if not self.uniform or not self.oldest:
            return None
        return (self.old_row or min(self.uniform, self.oldest)).cap

    @property
    def auto_bounds(self) -> AutoBounds:
        return AutoBounds(self.serial, self.auto_reaches, self.dip)

    def exclusion(self, *names: str) -> int:
        """Return the latest serial at which any of these names was excluded, or 0 if none is excluded."""
        if not self.excluded:
            return 0
        known_as = spellings(*names)
        return max((e.serial for e in self.excluded if e.name in known_as), default=0)


def spellings(*names: str) -> set[str]:
    """Return the ways in which an operator may write these names: in lower case, with or without the domain."""
    return {form for name in names for form in (name.lower(), name.lower().partition(".")[0])}


@dataclass(frozen=True)
class Orders:
    nova: Order = Order()
    ironic: Order = Order()

    FORMAT = 2
    from_format_1 = staticmethod(formats.orders_from_format_1)

    @property
    def for_members(self) -> Orders:
        """The orders as a hub sends them to its members.

        The upgrade roll is left out, because each of its turns would wake all the members' units.
        """
        return Orders(replace(self.nova, upgrade=None), replace(self.ironic, upgrade=None))

    @property
    def checking_serial(self) -> int:
        """The serial of the latest roll that is checking the cloud, or 0."""
        rolls = filter(None, (self.nova.roll, self.ironic.roll))
        return max((roll.serial for roll in rolls if roll.stage is Stage.CHECKING), default=0)

    def of(self, project: str) -> Order:
        return self.nova if project == "nova" else self.ironic
