"""The releases of Nova and Ironic that the lab can install."""

from __future__ import annotations

from dataclasses import dataclass

UBUNTU_VERSIONS = {"focal": "20.04", "jammy": "22.04", "noble": "24.04"}


@dataclass(frozen=True)
class Release:
    project: str
    name: str
    version: str
    series: str  # The Ubuntu that its machines are labelled as.
    python: str | None = None  # The version that it needs, if the distribution's own is too new.

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def under_apache(self) -> bool:
        """The stock charm serves the API under apache2 from Rocky on. Before that it is a daemon."""
        return self.project == "nova" and self.major >= 18

    @property
    def package_version(self) -> str:
        return f"{3 if self.project == 'nova' else 1}:{self.version}-0ubuntu1~cloud0"

    @property
    def suite(self) -> str:
        return f"{self.series}-updates/{self.name}"

    @property
    def origin(self) -> str:
        return f"cloud:{self.series}-{self.name}"

    @property
    def prefix(self) -> str:
        """Where machines see its environment. An upgrade leaves it, so old processes keep their code."""
        return f"/opt/lab/{self.project}-{self.name}"

    def command(self, name: str) -> list[str]:
        """One of its own scripts, without a package. A script's first line names where it was built."""
        return [f"{self.prefix}/bin/python", f"{self.prefix}/bin/{name}"]


RELEASES = (
    # These two were packaged for Ubuntu 16.04, which is older than any that the charm runs on.
    Release("nova", "pike", "16.1.8", "focal", python="2.7"),
    Release("nova", "queens", "17.0.13", "focal", python="2.7"),
    Release("nova", "victoria", "22.4.0", "focal", python="3.8"),
    Release("nova", "wallaby", "23.2.2", "focal", python="3.8"),
    Release("nova", "antelope", "27.0.0", "jammy"),
    Release("nova", "bobcat", "28.0.1", "jammy"),
    Release("nova", "caracal", "29.0.1", "jammy"),
    Release("nova", "epoxy", "31.0.0", "noble"),
    Release("nova", "gazpacho", "33.0.0", "noble"),
    Release("ironic", "zed", "21.1.0", "jammy"),
    Release("ironic", "antelope", "21.4.0", "jammy"),
)
NOVA = {release.name: release for release in RELEASES if release.project == "nova"}
IRONIC = {release.name: release for release in RELEASES if release.project == "ironic"}
