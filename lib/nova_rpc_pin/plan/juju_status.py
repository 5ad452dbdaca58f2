"""A cloud as far as `juju status` shows it."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import InputError
from ..openstack import releases
from ..openstack.projects import IRONIC, NOVA, Project
from ..openstack.table import Release
from ..text import quoted

# The stock charms whose version is that of Nova or Ironic, in the order in which they are upgraded.
CHARMS = {
    "ironic-conductor": IRONIC,
    "ironic-api": IRONIC,
    "nova-cell-controller": NOVA,
    "nova-cloud-controller": NOVA,
    "nova-compute": NOVA,
}


@dataclass(frozen=True)
class Unit:
    name: str
    leader: bool = False
    series: str = ""
    zone: str = ""
    subordinates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Application:
    name: str
    charm: str
    version: str = ""
    channel: str = ""
    units: tuple[Unit, ...] = ()

    def release(self) -> Release:
        """From the version that one of its units last set. The channel, which can run ahead, only settles doubt."""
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
    unreadable: tuple[str, ...] = ()  # Entries for which Juju gave only an error.

    def of_charm(self, *charms: str) -> list[Application]:
        return [app for charm in charms for app in self.applications if app.charm == charm and app.units]

    def of_project(self, project: Project) -> list[Application]:
        return self.of_charm(*(charm for charm in CHARMS if CHARMS[charm] is project))


def candidates(project: Project, version: str) -> list[Release]:
    """The one release of a package's version, or two for a snapshot."""
    upstream = releases.Upstream.parse(version)
    number = project.release_of(upstream.version)
    if number not in releases.BY_NUMBER:
        known = f"{releases.RELEASES[0].name} to {releases.LATEST.name}"
        raise InputError(f"{project.name} {quoted(version)} is of no known release ({known})")
    if upstream.snapshot and number + 1 not in releases.BY_NUMBER:
        raise InputError(
            f"{quoted(version)} is ambiguous: a snapshot of {releases.LATEST.name} or of what follows"
        )
    return [releases.BY_NUMBER[n] for n in range(number, number + 1 + upstream.snapshot)]


def ambiguity(version: str, found: list[Release]) -> str:
    return f"{quoted(version)} is ambiguous: a snapshot that may be {' or '.join(r.name for r in found)}"
