"""What a unit reports about its machine. These classes are the format of the unit's databag.

Never rename a stored field, and give every new field a default.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Optional, Tuple

from ..openstack.versions import Level, Version
from .rollout.harm import Harm


class Role(str, enum.Enum):
    """The role of a machine in the cloud. Upgrades and restarts both go in the order of these members.

    Ironic goes before Nova. Cell conductors go before the top-level controllers, because an instance boot hangs when a
    newer controller sends it to an older cell conductor.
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
    """What pinned a machine just before its packages were upgraded, when the leader had not yet ordered a pin."""

    APT = "apt"
    PRINCIPAL = "principal"  # The principal charm, by calling this library.


# Raise this number whenever an earlier revision of the charm could not follow the leader's orders. No turn is granted
# until every unit that counts runs this revision.
REVISION = 2

# This stands for a configured cap so invalid that the first RPC call would fail. It sorts below every real cap.
UNUSABLE = Version(0, 0)


@dataclass(frozen=True)
class Service:
    """One service on a machine, with the release that it runs and the cap that it has loaded."""

    name: str
    running: bool = False
    # The release of the running code, or None if the process started before the packages last changed.
    level: Optional[Level] = None
    # The cap in force. With `auto`, this is the lowest cap that Nova can have chosen, or None if that is unknown.
    cap: Optional[Version] = None
    auto: bool = False  # True if the process started with the cap set to `auto`.

    def sends_above(self, cap: Version) -> bool:
        """Return whether the service may send RPC versions above `cap`.

        A service on `auto` is treated as uncapped. Nova never shows which cap it chose, and skips a cell that does not
        answer, so the cap may be anything.
        """
        if not self.running or self.level is None:
            return False
        known = None if self.auto else self.cap
        return min(self.level.cap, known or self.level.cap) > cap

    @property
    def is_capped(self) -> bool:
        """True if the service is known to be capped below its own RPC version."""
        return self.running and self.level is not None and self.cap is not None and self.cap < self.level.cap

    @property
    def may_be_capped(self) -> bool:
        """True if the service is capped, or runs on an `auto` that may have cached an older cap when it started."""
        unknown_auto = self.running and self.level is not None and self.auto and self.cap is None
        return self.is_capped or unknown_auto


@dataclass(frozen=True)
class ForeignPin:
    """A fixed value of the pinning option that someone else has set."""

    where: str  # The file and line of the setting.
    value: str
    cap: Version


@dataclass(frozen=True)
class OtherPin:
    """A setting in [upgrade_levels] other than the option that we pin. Its value is never published."""

    where: str  # The file and line of the setting.
    key: str = ""  # The option's name, or empty if the key does not look like an option's name.


@dataclass(frozen=True)
class Outcome:
    """The result of a unit's turn or data migration. `serial` is the serial of the order that asked for the work."""

    serial: int
    finished: bool = True
    fault: str = ""
    progress: str = ""
    busy: bool = False  # True if the only fault is that a restart would have harmed an operation.


@dataclass(frozen=True)
class Report:
    """The state of one project on one machine. Two of our units on the same machine report the same `machine`."""

    unit: str  # The name of the principal unit, which is the name that operators know.
    agent: str  # The name of our own unit, for use in `juju run` commands.
    machine: str  # A hash of the host name and the machine ID. It is not Juju's machine number.
    host: str
    role: Role
    zone: str = ""
    series: str = ""
    package: str = ""
    installed: Optional[Level] = None
    unpacked: int = 0  # When dpkg unpacked the installed release, by the machine's own clock.
    service_version: int = 0
    services: Tuple[Service, ...] = ()
    pin: Optional[Level] = None
    pinned_by: Optional[PinnedBy] = None
    on_disk: str = ""  # The cap values that the services would load if they started now.
    auto: bool = False  # True if the services would load `auto` without our pin.
    foreign: Optional[ForeignPin] = None
    # The error that left this report incomplete. If set, the other fields cannot be trusted.
    problem: str = ""
    paused: bool = False  # True if our own `pause` action has stopped the services.
    principal_paused: bool = False  # True if the principal's `pause` action has stopped the services.
    # True if someone has stopped or masked nova-compute. False after a crash.
    stopped_on_purpose: bool = False
    series_upgrade: bool = False
    cells_v1: bool = False
    # The features in use here that some release removes, by their names in `openstack/changes.py`.
    removed: Tuple[str, ...] = ()
    # True if the scheduler filters in `removed` come from the stock charm's default, which follows the release.
    stock_filters: bool = False
    other_pins: Tuple[OtherPin, ...] = ()
    neighbours: Tuple[str, ...] = ()  # The applications of the other principal units on this machine.
    # The charms on this machine that `openstack/neighbours.py` lists, each with a version where that matters.
    charms: Tuple[Tuple[str, str], ...] = ()
    # The services that still need a restart because `hold-restarts` blocked it.
    held_back: Tuple[str, ...] = ()
    # The [ironic] options that limit which nodes this compute serves. None unless it uses the Ironic driver.
    ironic_filters: Optional[Tuple[str, ...]] = None
    # The lowest and highest microversion that Ironic's API last offered this machine.
    ironic_api: Optional[Tuple[Version, Version]] = None
    turn: Optional[Outcome] = None
    still_starting: int = 0  # When the services of an unfinished turn were last seen to make progress.
    migration: Optional[Outcome] = None
    # The serial of this unit's exclusion, once the unit has seen it. That proves the unit is alive.
    heard: int = 0
    left_disabled: bool = False  # True if we may have disabled this compute and could not enable it again.
    left_locked: bool = False  # True if nova-compute runs and we could not unlock its guests.
    harmed: Tuple[Harm, ...] = ()  # The guests harmed in the last day while this compute was down for a turn.
    drained: bool = False  # True from the action `drain-host` until the action `enable-host`.
    changed: int = 0  # When any other field last changed, by the machine's own clock.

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
        """The names of the services that are not running, except console proxies.

        A console proxy may be installed and unused, for example after a change of the console protocol.
        """
        return [s.name for s in self.services if not s.running and not s.name.endswith("proxy")]

    @property
    def resumer(self) -> str:
        """The unit on which to run `resume` to start the stopped services."""
        return self.agent if self.paused else self.unit

    @property
    def may_be_disabled(self) -> bool:
        """False for an Ironic compute, which must stay enabled because no other compute can serve its nodes."""
        return self.ironic_filters is None

    @property
    def in_control_plane(self) -> bool:
        return self.role not in (Role.COMPUTE, Role.GATEWAY)

    @cached_property
    def levels(self) -> list[Level]:
        """The distinct levels of the installed code and the running services, oldest first."""
        found = [self.installed, *(service.level for service in self.services)]
        return sorted({level for level in found if level})

    @property
    def release(self) -> int:
        """The number of the installed release, or 0 if it is unknown."""
        return self.installed.release if self.installed else 0

    @cached_property
    def outdated(self) -> list[str]:
        """The names of the running services that are not known to run the installed release."""
        running = (service for service in self.services if service.running)
        return [s.name for s in running if not s.level or s.level.release != self.release]


@dataclass(frozen=True)
class ServiceRows:
    """A group of rows of Nova's `services` table that differ only in their host."""

    cell: str
    binary: str
    version: int
    hosts: Tuple[str, ...]
    alive: bool = True
    forced_down: bool = False
    mapped: bool = True
    disabled: bool = False  # True if someone other than this charm has disabled the service.

    @property
    def counts_for_auto(self) -> bool:
        """True if Nova uses these rows to compute `auto`.

        It uses every compute, even a dead one, unless forced down.
        """
        return self.binary == "nova-compute" and not self.forced_down


@dataclass(frozen=True)
class Cell:
    name: str
    fault: str = ""  # Why the cell's database could not be read.
    schema_current: Optional[bool] = None


@dataclass(frozen=True)
class Census:
    """What one controller read in Nova's databases."""

    serial: int  # The serial of the order that asked for this census.
    taken: int
    fault: str = ""
    cells: Tuple[Cell, ...] = ()
    rows: Tuple[ServiceRows, ...] = ()
    groups: Tuple[Tuple[str, ...], ...] = ()  # The hosts of each availability zone and aggregate.
    busy: Tuple[str, ...] = ()  # Format 1 stored this. Nothing fills it in or reads it.
    upgrade_check: Optional[int] = None  # The exit code of `nova-status upgrade check`.
    upgrade_check_says: str = ""
    guests: Optional[int] = None  # The number of guests on all hypervisors, or None if a cell could not say.


@dataclass(frozen=True)
class UnitData:
    """Everything that one unit publishes."""

    unit: str
    nova: Optional[Report] = None
    ironic: Optional[Report] = None
    census: Optional[Census] = None
    revision: int = 0  # The `REVISION` of the unit's charm code.

    def of(self, project: str) -> Report | None:
        return self.nova if project == "nova" else self.ironic

    @property
    def reports(self) -> dict[str, Report]:
        return {project: report for project in ("ironic", "nova") if (report := self.of(project))}


@dataclass(frozen=True)
class GoalState:
    """The principal units that Juju's `goal-state` lists for an application, including pending units."""

    serial: int
    units: Tuple[str, ...] = ()
    fault: str = ""
