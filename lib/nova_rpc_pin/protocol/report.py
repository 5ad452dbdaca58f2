"""What a unit says about its machine. These classes are the format of the unit's databag.

A stored field keeps its name for good, and a new one needs a default.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Optional, Tuple

from ..openstack.versions import Level, Version
from .rollout.harm import Harm


class Role(str, enum.Enum):
    """What a machine does. Upgrades and restarts both go in this order.

    Ironic goes before Nova. Cell conductors go before the top level, since an older one hangs a newer one's boots.
    """

    IRONIC_CONDUCTOR = "ironic-conductor"
    IRONIC_API = "ironic-api"
    CELL_CONDUCTOR = "cell-conductor"
    CONTROLLER = "controller"
    GATEWAY = "gateway"
    COMPUTE = "compute"

    @property
    def rank(self) -> int:
        return list(Role).index(self)


class PinnedBy(str, enum.Enum):
    """What pinned a machine, before any order did, as its packages were about to be upgraded."""

    APT = "apt"
    PRINCIPAL = "principal"  # Through the library.


# This rises whenever an earlier revision could not follow the leader. No turn is granted until every unit has it.
REVISION = 2

# What a process or file holds when its value would fail at the first call. It is below every real cap.
UNUSABLE = Version(0, 0)


@dataclass(frozen=True)
class Service:
    name: str
    running: bool = False
    level: Optional[Level] = None  # Of the running code. None: it started before the packages last changed.
    cap: Optional[Version] = None  # In force. With `auto`, the least that it can have come to, if known.
    auto: bool = False

    def sends_above(self, cap: Version) -> bool:
        """Nova never shows what `auto` came to. It skips a cell that does not answer, so that may be anything."""
        if not self.running or self.level is None:
            return False
        known = None if self.auto else self.cap
        return min(self.level.cap, known or self.level.cap) > cap

    @property
    def is_capped(self) -> bool:
        """Whether it is known to speak below its own version."""
        return self.running and self.level is not None and self.cap is not None and self.cap < self.level.cap

    @property
    def may_be_capped(self) -> bool:
        """An `auto` of unknown age may have cached an older cap."""
        unknown_auto = self.running and self.level is not None and self.auto and self.cap is None
        return self.is_capped or unknown_auto


@dataclass(frozen=True)
class ForeignPin:
    """A fixed value of the pinning option that is not ours."""

    where: str  # File and line.
    value: str
    cap: Version


@dataclass(frozen=True)
class OtherPin:
    """A key of [upgrade_levels] other than the one that we pin. Its value is never published."""

    where: str  # File and line.
    key: str = ""  # Empty if it does not look like an option's name.


@dataclass(frozen=True)
class Outcome:
    """How a unit's turn or data migration went. `serial` is that of the order that asked for it."""

    serial: int
    finished: bool = True
    fault: str = ""
    progress: str = ""
    busy: bool = False  # The fault is only that a restart would have harmed an operation.


@dataclass(frozen=True)
class Report:
    """One project on one machine. Two of our units that share a machine report the same `machine`."""

    unit: str  # The principal's name, which is the one that operators know.
    agent: str  # Our own unit's name, for commands.
    machine: str
    host: str
    role: Role
    zone: str = ""
    series: str = ""
    package: str = ""
    installed: Optional[Level] = None
    unpacked: int = 0  # When that was, by the machine's own clock.
    service_version: int = 0
    services: Tuple[Service, ...] = ()
    pin: Optional[Level] = None
    pinned_by: Optional[PinnedBy] = None
    on_disk: str = ""  # What the services would load if they started now.
    auto: bool = False  # Without our pin, they would load `auto`.
    foreign: Optional[ForeignPin] = None
    problem: str = ""  # Why the rest cannot be trusted.
    paused: bool = False  # By our own action.
    principal_paused: bool = False  # By the principal's own action.
    stopped_on_purpose: bool = False  # Someone has stopped or masked nova-compute. It has not merely crashed.
    series_upgrade: bool = False
    cells_v1: bool = False
    removed: Tuple[str, ...] = ()  # What it uses that some release removes, as `changes.py` names it.
    # The filters among those are the stock charm's default, which follows the release.
    stock_filters: bool = False
    other_pins: Tuple[OtherPin, ...] = ()
    neighbours: Tuple[str, ...] = ()  # The applications of the other principals on its machine.
    # The charms on its machine that the table of neighbours has, each with a version where that matters.
    charms: Tuple[Tuple[str, str], ...] = ()
    # The services whose restart `hold-restarts` has refused, and that still owe it.
    held_back: Tuple[str, ...] = ()
    ironic_filters: Optional[Tuple[str, ...]] = None  # None unless this compute uses the Ironic driver.
    ironic_api: Optional[Tuple[Version, Version]] = None  # The range that it last offered this machine.
    turn: Optional[Outcome] = None
    still_starting: int = 0  # When the services of an unfinished turn were last seen to make progress.
    migration: Optional[Outcome] = None
    heard: int = 0  # The serial of its own exclusion, once it has seen that, which shows that it is alive.
    left_disabled: bool = False  # We may have disabled this compute, and could not enable it again.
    left_locked: bool = False  # nova-compute runs, and we could not unlock its guests.
    harmed: Tuple[Harm, ...] = ()  # The guests that its windows have harmed in the last day.
    drained: bool = False  # By the action drain-host, until enable-host.
    changed: int = 0  # When the rest of this last changed, by the machine's own clock.

    @property
    def running(self) -> bool:
        return any(service.running for service in self.services)

    @property
    def is_capped(self) -> bool:
        return any(service.is_capped for service in self.services)

    def has(self, name: str) -> bool:
        return any(service.name == name for service in self.services)

    def runs(self, name: str) -> bool:
        return any(service.running and service.name == name for service in self.services)

    @property
    def stopped(self) -> list[str]:
        """A console proxy may be installed and unused, as after a change of the console protocol."""
        return [s.name for s in self.services if not s.running and not s.name.endswith("proxy")]

    @property
    def resumer(self) -> str:
        """The unit whose `resume` starts what is stopped here."""
        return self.agent if self.paused else self.unit

    @property
    def may_be_disabled(self) -> bool:
        """An Ironic compute stays in scheduling, since no other can serve its nodes."""
        return self.ironic_filters is None

    @property
    def in_control_plane(self) -> bool:
        return self.role not in (Role.COMPUTE, Role.GATEWAY)

    @cached_property
    def levels(self) -> list[Level]:
        """Of what is installed and what runs."""
        found = [self.installed, *(service.level for service in self.services)]
        return sorted({level for level in found if level})

    @property
    def release(self) -> int:
        """The installed one, or 0 if that is unknown."""
        return self.installed.release if self.installed else 0

    @cached_property
    def outdated(self) -> list[str]:
        """The services that still run code from before the installed release, or may."""
        running = (service for service in self.services if service.running)
        return [s.name for s in running if not s.level or s.level.release != self.release]


@dataclass(frozen=True)
class ServiceRows:
    """The rows of Nova's `services` table that differ only in their host."""

    cell: str
    binary: str
    version: int
    hosts: Tuple[str, ...]
    alive: bool = True
    forced_down: bool = False
    mapped: bool = True
    disabled: bool = False  # By someone other than us.

    @property
    def counts_for_auto(self) -> bool:
        """`auto` goes by every compute that is not forced down, even a dead one."""
        return self.binary == "nova-compute" and not self.forced_down


@dataclass(frozen=True)
class Cell:
    name: str
    fault: str = ""  # Why its database could not be read.
    schema_current: Optional[bool] = None


@dataclass(frozen=True)
class Census:
    """What one controller read in Nova's databases."""

    serial: int  # Of the order whose request it answers.
    taken: int
    fault: str = ""
    cells: Tuple[Cell, ...] = ()
    rows: Tuple[ServiceRows, ...] = ()
    groups: Tuple[Tuple[str, ...], ...] = ()  # The hosts of each availability zone and aggregate.
    busy: Tuple[str, ...] = ()  # Only earlier revisions fill this in: now each compute looks for itself.
    upgrade_check: Optional[int] = None  # The exit code of `nova-status upgrade check`.
    upgrade_check_says: str = ""
    guests: Optional[int] = None  # On all hypervisors, unless a cell could not say.


@dataclass(frozen=True)
class UnitData:
    """All that one unit publishes."""

    unit: str
    nova: Optional[Report] = None
    ironic: Optional[Report] = None
    census: Optional[Census] = None
    revision: int = 0  # The `REVISION` of its code.

    def of(self, project: str) -> Report | None:
        return self.nova if project == "nova" else self.ironic

    @property
    def reports(self) -> dict[str, Report]:
        return {project: report for project in ("ironic", "nova") if (report := self.of(project))}


@dataclass(frozen=True)
class GoalState:
    """The principals' units that Juju means an application to have, pending ones too."""

    serial: int
    units: Tuple[str, ...] = ()
    fault: str = ""
