"""The OpenStack releases that the lab can install."""

from __future__ import annotations

from dataclasses import dataclass

UBUNTU_VERSIONS = {"focal": "20.04", "jammy": "22.04", "noble": "24.04"}


@dataclass(frozen=True)
class Release:
    name: str
    nova: str
    series: str  # The Ubuntu that it is packaged for.
    epoch: int = 3
    python: str = "/usr/bin/python3"  # The same path on the host and in the machines.

    @property
    def constraints(self) -> str:
        return f"nova-{self.nova.split('.')[0]}"

    @property
    def package_version(self) -> str:
        return f"{self.epoch}:{self.nova}-0ubuntu1~cloud0"

    @property
    def suite(self) -> str:
        return f"{self.series}-updates/{self.name}"

    @property
    def origin(self) -> str:
        return f"cloud:{self.series}-{self.name}"

    @property
    def prefix(self) -> str:
        """Where machines see its environment. An upgrade leaves it, so old processes keep their code."""
        return f"/opt/lab/{self.name}"


RELEASES = {
    release.name: release
    for release in (
        Release("epoxy", "31.0.0", "noble"),
        Release("gazpacho", "33.0.0", "noble"),
    )
}
