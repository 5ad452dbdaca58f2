"""The releases of Nova and Ironic that the lab can install."""

from __future__ import annotations

from dataclasses import dataclass

UBUNTU_VERSIONS = {"focal": "20.04", "jammy": "22.04", "noble": "24.04"}


@dataclass(frozen=True)
class Release:
    project: str
    name: str
    version: str
    series: str  # The Ubuntu series that the release's machines are labelled as.
    python: str | None = None  # The Python version that the release needs, if the distribution's is too new.

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def under_apache(self) -> bool:
        """Return whether the stock charm serves the API under apache2. Before Rocky it runs the API as a daemon."""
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
        """Return the path of the release's environment in a machine.

        An upgrade leaves the old environment in place, so old processes keep their code.
        """
        return f"/opt/lab/{self.project}-{self.name}"

    def command(self, name: str) -> list[str]:
        """Return the command that runs one of the release's scripts, with no package installed.

        The command names the interpreter, because a script's shebang has the path where the environment was built.
        """
        return [f"{self.prefix}/bin/python", f"{self.prefix}/bin/{name}"]


RELEASES = (
    # Pike and Queens were packaged for Ubuntu 16.04, which is older than any Ubuntu that the charm runs on.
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
