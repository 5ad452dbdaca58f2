"""The versions in the simulated packages. They are kept separate from the product's table, so that they can test it."""

from __future__ import annotations

from typing import NamedTuple, Tuple

Rpc = Tuple[int, int]


class Release(NamedTuple):
    number: int
    name: str
    series: str  # The newest Ubuntu that the release is packaged for.
    nova: str
    rpc: Rpc
    service_version: int
    ironic: str
    ironic_api: str

    def package_version(self, project: str) -> str:
        return f"3:{self.nova}-0ubuntu1~cloud0" if project == "nova" else f"1:{self.ironic}-0ubuntu1~cloud0"

    @property
    def ironic_branch(self) -> str:
        return self.ironic.rpartition(".")[0]

    @property
    def identifier(self) -> str | None:
        years, half = divmod(self.number - 27, 2)
        return f"{2023 + years}.{half + 1}" if years >= 0 else None

    def ironic_pins(self) -> dict[str, Release]:
        """Return the values of `pin_release_version` that this Ironic accepts, and the release that each means."""
        pins = {}
        for other in RELEASES.values():
            if other.number < self.number or (other.number == self.number and self.name != "bobcat"):
                codename = other.name if other.number <= 27 else None
                pins.update(
                    {name: other for name in (other.ironic_branch, other.identifier, codename) if name}
                )
        return pins


RELEASES = {
    release.name: release
    for release in (
        Release(21, "ussuri", "focal", "21.2.4", (5, 11), 51, "15.0.0", "1.65"),
        Release(22, "victoria", "focal", "22.4.0", (5, 12), 53, "16.0.0", "1.68"),
        Release(23, "wallaby", "focal", "23.2.2", (6, 0), 56, "17.0.0", "1.72"),
        Release(24, "xena", "focal", "24.2.1", (6, 0), 60, "18.2.0", "1.78"),
        Release(25, "yoga", "jammy", "25.3.0", (6, 0), 61, "20.1.0", "1.78"),
        Release(26, "zed", "jammy", "26.3.0", (6, 1), 64, "21.1.0", "1.80"),
        Release(27, "antelope", "jammy", "27.5.1", (6, 2), 66, "21.4.0", "1.82"),
        Release(28, "bobcat", "jammy", "28.3.1", (6, 2), 66, "23.0.0", "1.87"),
        Release(29, "caracal", "noble", "29.4.0", (6, 3), 67, "24.1.0", "1.90"),
        Release(30, "dalmatian", "noble", "30.3.0", (6, 3), 67, "26.1.0", "1.93"),
        Release(31, "epoxy", "noble", "31.0.0", (6, 4), 68, "29.0.0", "1.96"),
        Release(32, "flamingo", "noble", "32.2.1", (6, 4), 70, "32.0.0", "1.101"),
        Release(33, "gazpacho", "noble", "33.0.0", (6, 5), 72, "35.0.0", "1.111"),
        Release(34, "hibiscus", "noble", "34.0.0", (6, 5), 74, "39.0.0", "1.115"),
        # This release is made up, to stand for one that the product does not know.
        Release(35, "future", "noble", "35.0.0", (6, 6), 77, "42.0.0", "1.120"),
    )
}
