"""The real Juju and the real stock charms that the lab may be given, in place of their stand-ins."""

from __future__ import annotations

import os
import re
import subprocess
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping

import yaml

from rigs.cloud import Layout

PROGRAMS = ("juju", "jujud", "jujuc")
# This maps each release that the lab can install to the stock charms' track. Later releases have no track.
TRACKS = {
    "victoria": "victoria",
    "wallaby": "wallaby",
    "antelope": "2023.1",
    "bobcat": "2023.2",
    "caracal": "2024.1",
}
NEWEST_STOCK_HOP = ("bobcat", "caracal")
SHARED_COMPUTES = 3


class JudgeUnusable(Exception):
    """JUJU or STOCK_CHARMS lacks something. The message is one line, and names it."""


def channel(release: str) -> str:
    return f"{TRACKS[release]}/stable" if release in TRACKS else "latest/edge"


@dataclass(frozen=True)
class Judges:
    """The real Juju and stock charms that the lab runs with. Whatever is left out is a stand-in."""

    juju: Path | None = None  # The directory that holds the real Juju's executables.
    version: str = ""  # The real Juju's version, such as 3.6.25.
    # The packed stock charms, keyed by charm name and release.
    charms: Mapping[tuple[str, str], Path] = field(default_factory=dict)

    def __str__(self) -> str:
        if not self.juju:
            return "Juju and the stock charms are stand-ins"
        if not self.charms:
            return f"Juju {self.version} is real, and the stock charms are stand-ins"
        return f"Juju {self.version} and the stock charms are real"

    def can_run(self, *releases: str) -> bool:
        """Return whether this Juju and these charms can run all of these releases.

        Releases after Caracal have no track of the stock charms, and need Ubuntu 24.04, which Juju 2.9 does not
        support.
        """
        return {*releases} <= {*TRACKS} or not (self.charms or self.version.startswith("2."))

    def adapt(self, layout: Layout) -> Layout:
        """Return the nearest layout that this Juju and these charms can run, and that other stories can share."""
        if not self.juju:
            return layout
        layout = replace(layout, juju=".".join(self.version.split(".")[:2]))
        if layout.controllers and not (layout.examples or layout.cell2_computes or layout.ironic_conductors):
            layout = replace(layout, computes=max(layout.computes, SHARED_COMPUTES))
        if not self.can_run(layout.release, layout.target):
            layout = replace(layout, release=NEWEST_STOCK_HOP[0], target=NEWEST_STOCK_HOP[1])
        return layout

    def require_charms(self, names: list[str], releases: list[str]) -> None:
        wanted = dict.fromkeys((name, release) for name in names for release in releases)
        if missing := [f"{name} {channel(of)}" for name, of in wanted if (name, of) not in self.charms]:
            raise JudgeUnusable(f"STOCK_CHARMS has no .charm file for {', '.join(missing)}")


STAND_INS = Judges()


def find(juju: str | None, stock_charms: str | None) -> Judges:
    """Return the Juju and the charms that are in the directories JUJU and STOCK_CHARMS. Each is optional."""
    if stock_charms and not juju:
        raise JudgeUnusable("STOCK_CHARMS needs JUJU too: the stand-in for Juju cannot run the stock charms")
    if not juju:
        return STAND_INS
    programs = _directory("JUJU", juju)
    if missing := [name for name in PROGRAMS if not os.access(programs / name, os.X_OK)]:
        raise JudgeUnusable(f"JUJU={juju} has no executable {' or '.join(missing)}")
    charms = _charms(_directory("STOCK_CHARMS", stock_charms)) if stock_charms else {}
    return Judges(programs, _version(programs), charms)


def _directory(variable: str, typed: str) -> Path:
    directory = Path(typed).expanduser().resolve()
    if not directory.is_dir():
        raise JudgeUnusable(f"{variable}={typed} is not a directory")
    return directory


def _version(programs: Path) -> str:
    """Return Juju's version.

    This asks `jujud`, because it runs outside the lab, where the client would try to reach Canonical's servers.
    """
    answer = subprocess.run([programs / "jujud", "version"], capture_output=True, text=True)
    found = re.match(r"(2\.9|3\.\d+)\.\d+", answer.stdout)
    if not found:
        said = " ".join((answer.stdout + answer.stderr).split())
        raise JudgeUnusable(f"The lab runs Juju 2.9 and 3, but `{programs}/jujud version` says {said!r}")
    return found[0]


def _charms(directory: Path) -> dict[tuple[str, str], Path]:
    found: dict[tuple[str, str], Path] = {}
    for file in sorted(directory.rglob("*.charm")):
        name, origin = _name_and_origin(file)
        release = _release_in(file.relative_to(directory)) or origin
        if release == "distro":
            raise JudgeUnusable(f"Cannot tell the track of {file}: put it in a folder named after its track")
        if other := found.get((name, release)):
            raise JudgeUnusable(f"Both {other} and {file} are {name} for {release}: remove one")
        found[name, release] = file
    if not found:
        raise JudgeUnusable(f"STOCK_CHARMS={directory} has no .charm file")
    return found


def _name_and_origin(file: Path) -> tuple[str, str]:
    """Return the charm's name and the default of its `openstack-origin`.

    From Xena on, a principal's default names the release of its track. Before Xena it is `distro`.
    """
    try:
        with zipfile.ZipFile(file) as charm:
            name = yaml.safe_load(charm.read("metadata.yaml"))["name"]
            options = yaml.safe_load(charm.read("config.yaml"))["options"]
    except (OSError, zipfile.BadZipFile, yaml.YAMLError, KeyError, TypeError) as error:
        raise JudgeUnusable(f"{file} is not a packed stock charm: {error}") from None
    return name, options.get("openstack-origin", {}).get("default", "distro")


def _release_in(path: Path) -> str | None:
    """Return the release whose name or track is a word of the path, as in `2024.1/x.charm` or `x_caracal.charm`."""
    words = re.split(r"[/_ -]", str(path.with_suffix("")).lower())
    return next((release for release, track in TRACKS.items() if release in words or track in words), None)
