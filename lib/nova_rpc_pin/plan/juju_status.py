"""The model of a cloud as `juju status` shows it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError
from ..openstack import neighbours, releases
from ..openstack.projects import IRONIC, NOVA, Project
from ..openstack.table import INTERIM_UBUNTU, UBUNTU, Release
from ..protocol.report import Role
from ..text import application_of, quoted

OURS = "nova-rpc-pin"
CONTROLLER, COMPUTE, PLACEMENT = "nova-cloud-controller", "nova-compute", "placement"
_ROLES = {
    Role.IRONIC_CONDUCTOR: ("ironic-conductor", IRONIC),
    Role.IRONIC_API: ("ironic-api", IRONIC),
    Role.CELL_CONDUCTOR: ("nova-cell-controller", NOVA),
    Role.CONTROLLER: (CONTROLLER, NOVA),
    Role.COMPUTE: (COMPUTE, NOVA),
}
# The stock charms whose version is that of Nova or Ironic, in the order in which they are upgraded.
CHARMS = dict(_ROLES[role] for role in Role if role in _ROLES)


class Health(enum.Enum):
    WELL = enum.auto()
    MACHINE_DOWN = enum.auto()
    AGENT_LOST = enum.auto()
    HOOK_FAILED = enum.auto()
    AGENT_FAILED = enum.auto()  # The agent has an error of its own, and keeps trying.
    PAUSED = enum.auto()  # The unit was paused by its own charm's `pause` action.
    MAINTENANCE = enum.auto()  # The unit is in maintenance for any reason other than that pause.
    BLOCKED = enum.auto()


@dataclass(frozen=True)
class Subordinate:
    name: str
    health: Health = Health.WELL
    idle: bool = True


@dataclass(frozen=True)
class Unit:
    name: str
    leader: bool = False
    series: str = ""
    zone: str = ""
    subordinates: tuple[Subordinate, ...] = ()
    machine: str = ""
    health: Health = Health.WELL
    idle: bool = True  # True if the unit's agent is running no hook and has no charm refresh pending.

    @property
    def reachable(self) -> bool:
        return self.health not in (Health.MACHINE_DOWN, Health.AGENT_LOST)


@dataclass(frozen=True)
class Application:
    name: str
    charm: str
    version: str = ""
    channel: str = ""
    units: tuple[Unit, ...] = ()
    from_charm_store: bool = False
    # The names of the related applications. The tabular status does not show them.
    related: tuple[str, ...] = ()

    @cached_property
    def series(self) -> str:
        """Return the oldest Ubuntu series among the application's machines, or "" if that is unknown.

        The application's own base is not used, because it is changed only after the machines are upgraded.
        """
        shown = {unit.series for unit in self.units}
        return next((series for series in (*UBUNTU, *INTERIM_UBUNTU) if series in shown), "")

    def shown_release(self) -> int | None:
        """Return the number of the release that the application shows, or None if its version cannot be read."""
        if self.charm in CHARMS:
            return self._release_if_clear
        if self.version.lower() in releases.BY_NAME:
            return releases.BY_NAME[self.version.lower()].number
        return neighbours.release_of(self.charm, self.version)

    @cached_property
    def _release_if_clear(self) -> int | None:
        try:
            return self.release().number
        except InputError:
            return None

    def release(self) -> Release:
        """Return the release that this Nova or Ironic application runs, by the version that a unit last set.

        The channel can be ahead of the packages, so it is used only if the version is missing or ambiguous.
        """
        try:
            track = releases.parse_release(self.channel)
        except InputError:
            track = None
        if self.version.lower() in releases.BY_NAME:
            return releases.BY_NAME[self.version.lower()]
        if not self.version and track is None:
            raise InputError(f"{self.name} shows no version, and its channel names no release: use --from")
        try:
            found = candidates(CHARMS[self.charm], self.version.rstrip(".")) if self.version else []
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        if len(found) == 1:
            return found[0]
        if track and (track in found or not found):
            return track
        raise InputError(
            f"{self.name}: {ambiguity(self.version, found)}, and its channel does not settle that: use --from"
        )


@dataclass(frozen=True)
class JujuStatus:
    juju: tuple[int, int]
    applications: tuple[Application, ...]
    unreadable: tuple[str, ...] = ()  # The applications and units for which Juju gave only an error.

    def of_charm(self, *charms: str) -> list[Application]:
        return [app for charm in charms for app in self.applications if app.charm == charm and app.units]

    def of_project(self, project: Project) -> list[Application]:
        return self.of_charm(*(charm for charm in CHARMS if CHARMS[charm] is project))

    @property
    def names_series(self) -> bool:
        """Return whether this Juju's commands take `--series`. From 3.1 on they take `--base`."""
        return self.juju < (3, 1)

    def named(self, charm: str) -> list[str]:
        """Return the names of this charm's applications, including subordinate applications."""
        return [app.name for app in self.applications if app.charm == charm]

    def subordinate(self, unit: Unit, charm: str) -> Subordinate | None:
        found = (each for each in unit.subordinates if self._charms.get(application_of(each.name)) == charm)
        return next(found, None)

    def subordinates_of(self, apps: list[Application]) -> list[Application]:
        names = {
            application_of(each.name) for app in apps for unit in app.units for each in unit.subordinates
        }
        return [app for app in self.applications if app.name in names]

    def machines_of(self, charm: str) -> set[str]:
        return {unit.machine for app in self.of_charm(charm) for unit in app.units} - {""}

    def application(self, unit: str) -> Application:
        """Return this unit's application, or an empty stand-in.

        A filtered status may lack a subordinate's application.
        """
        name = application_of(unit)
        return next((app for app in self.applications if app.name == name), Application(name, ""))

    def principal(self, name: str) -> Unit | None:
        """Return the principal unit with this name or, given a subordinate's name, its principal."""
        return self._units.get(name) or self._principals.get(name)

    @cached_property
    def _principals(self) -> dict[str, Unit]:
        return {each.name: unit for unit in self._units.values() for each in unit.subordinates}

    def unit(self, name: str) -> Unit | None:
        return self._units.get(name)

    @cached_property
    def _charms(self) -> dict[str, str]:
        return {app.name: app.charm for app in self.applications}

    @cached_property
    def _units(self) -> dict[str, Unit]:
        return {unit.name: unit for app in self.applications for unit in app.units}


def candidates(project: Project, version: str) -> list[Release]:
    """Return the releases that a package version may belong to: one, or two if the version is a snapshot."""
    upstream = releases.Upstream.parse(version)
    number = project.release_of(upstream.version)
    if number not in releases.BY_NUMBER:
        known = f"{releases.RELEASES[0].name} to {releases.LATEST.name}"
        raise InputError(f"{project.name} {quoted(version)} does not belong to a known release ({known})")
    if upstream.snapshot and number + 1 not in releases.BY_NUMBER:
        raise InputError(
            f"{quoted(version)} is ambiguous: a snapshot of {releases.LATEST.name} or of what follows"
        )
    return [releases.BY_NUMBER[n] for n in range(number, number + 1 + upstream.snapshot)]


def ambiguity(version: str, found: list[Release]) -> str:
    return f"{quoted(version)} is ambiguous: a snapshot that may be {' or '.join(r.name for r in found)}"
