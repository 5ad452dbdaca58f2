"""Nova and Ironic: the option that pins each, and what a value of that option means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from . import releases
from .table import OLDER_ALIASES, Release
from .versions import Level, Version

AUTO = "auto"


@dataclass(frozen=True)
class Project:
    name: str
    section: str
    option: str
    cap_of: Callable[[Release], Version]
    release_of: Callable[[Version], int | None]

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def variable(self) -> str:
        """Return the name of the pin's environment variable, which oslo.config prefers to every config file."""
        return f"OS_{self.section}__{self.option}".upper()

    def level(self, release: Release) -> Level:
        return Level(release.number, self.cap_of(release))

    def meaning(self, value: str) -> Version | None:
        """Return the cap that a fixed value of the pin option stands for, or None if the service cannot use it."""
        if value in releases.BY_NAME:
            return self.cap_of(releases.BY_NAME[value])
        number = Version.parse(value)
        if number is None:
            return OLDER_ALIASES.get(value) if self is NOVA else None
        if number.major < 2000:
            return number
        release = releases.BY_NUMBER.get(releases.number_of_id(number) or 0)
        return release.ironic if release and self is IRONIC else None


NOVA = Project("nova", "upgrade_levels", "compute", lambda r: r.compute_rpc, releases.nova_release)
IRONIC = Project("ironic", "DEFAULT", "pin_release_version", lambda r: r.ironic, releases.ironic_release)

# The projects are listed in the order in which they are upgraded.
PROJECTS = {project.name: project for project in (IRONIC, NOVA)}

# The stock charm starts ironic-conductor with this `--config-dir`, which takes the place of ironic.conf.d.
IRONIC_CONDUCTOR_DIR = "/etc/ironic/conf.d"
