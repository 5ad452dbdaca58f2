"""The table of OpenStack releases. Its values are taken from the released sources of Nova and Ironic."""

from __future__ import annotations

from typing import NamedTuple

from .versions import Version as V


class Release(NamedTuple):
    """One OpenStack release. The values for a new row are found in these places.

    In Nova: `ComputeManager.target` in compute/manager.py, `SERVICE_VERSION` in objects/service.py, and the lowest
    microversion in virt/ironic/driver.py. In Ironic: `RELEASE_MAPPING` in common/release_mappings.py.
    """

    # Nova's major version. Juno and Kilo had dates as versions, so their numbers count back from Liberty.
    number: int
    name: str
    compute_rpc: V
    service_version: int  # The value that the release's services write in `services.version`.
    ubuntu: tuple[str, ...]  # The LTS series that the release is packaged for. Empty if they are not known.
    first_ironic: V  # The first Ironic version of the cycle.
    ironic: V  # The version of Ironic's stable branch. From Ocata on, the next release accepts it as a pin.
    ironic_api: V | None  # The highest microversion that this Ironic offers.
    needs_ironic_api: V | None  # The lowest Ironic microversion that this Nova's driver works with.


# fmt: off
RELEASES = (
    Release(10, "juno",      V(3, 35),  0, ("trusty",),           V(2014, 2), V(2014, 2), None,  None),
    Release(11, "kilo",      V(4, 0),   0, ("trusty",),           V(2015, 1), V(2015, 1), V(1, 6), None),
    Release(12, "liberty",   V(4, 5),   2, ("trusty",),           V(4, 0),  V(4, 2),  V(1, 14),  None),
    Release(13, "mitaka",    V(4, 11),  9, ("trusty", "xenial"),  V(4, 3),  V(5, 1),  V(1, 16),  V(1, 8)),
    Release(14, "newton",    V(4, 13), 15, ("xenial",),           V(6, 0),  V(6, 2),  V(1, 22),  V(1, 21)),
    Release(15, "ocata",     V(4, 13), 16, ("xenial",),           V(7, 0),  V(7, 0),  V(1, 31),  V(1, 29)),
    Release(16, "pike",      V(4, 17), 22, ("xenial",),           V(8, 0),  V(9, 1),  V(1, 34),  V(1, 32)),
    Release(17, "queens",    V(5, 0),  30, ("xenial", "bionic"),  V(9, 2),  V(10, 1), V(1, 38),  V(1, 37)),
    Release(18, "rocky",     V(5, 0),  35, ("bionic",),           V(11, 0), V(11, 1), V(1, 46),  V(1, 37)),
    Release(19, "stein",     V(5, 1),  37, ("bionic",),           V(12, 0), V(12, 1), V(1, 56),  V(1, 38)),
    Release(20, "train",     V(5, 3),  40, ("bionic",),           V(12, 2), V(13, 0), V(1, 58),  V(1, 38)),
    Release(21, "ussuri",    V(5, 11), 51, ("bionic", "focal"),   V(14, 0), V(15, 0), V(1, 65),  V(1, 38)),
    Release(22, "victoria",  V(5, 12), 53, ("focal",),            V(15, 1), V(16, 0), V(1, 68),  V(1, 38)),
    Release(23, "wallaby",   V(6, 0),  56, ("focal",),            V(16, 1), V(17, 0), V(1, 72),  V(1, 38)),
    Release(24, "xena",      V(6, 0),  60, ("focal",),            V(18, 0), V(18, 2), V(1, 78),  V(1, 38)),
    Release(25, "yoga",      V(6, 0),  61, ("focal", "jammy"),    V(19, 0), V(20, 1), V(1, 78),  V(1, 38)),
    Release(26, "zed",       V(6, 1),  64, ("jammy",),            V(20, 2), V(21, 1), V(1, 80),  V(1, 38)),
    Release(27, "antelope",  V(6, 2),  66, ("jammy",),            V(21, 2), V(21, 4), V(1, 82),  V(1, 38)),
    Release(28, "bobcat",    V(6, 2),  66, ("jammy",),            V(22, 0), V(23, 0), V(1, 87),  V(1, 38)),
    Release(29, "caracal",   V(6, 3),  67, ("jammy", "noble"),    V(23, 1), V(24, 1), V(1, 90),  V(1, 46)),
    Release(30, "dalmatian", V(6, 3),  67, ("noble",),            V(25, 0), V(26, 1), V(1, 93),  V(1, 46)),
    Release(31, "epoxy",     V(6, 4),  68, ("noble",),            V(27, 0), V(29, 0), V(1, 96),  V(1, 46)),
    Release(32, "flamingo",  V(6, 4),  70, ("noble",),            V(30, 0), V(32, 0), V(1, 101), V(1, 46)),
    Release(33, "gazpacho",  V(6, 5),  72, ("noble", "resolute"), V(33, 0), V(35, 0), V(1, 111), V(1, 46)),
    Release(34, "hibiscus",  V(6, 5),  74, (),                    V(36, 0), V(39, 0), V(1, 115), V(1, 46)),
)
# fmt: on

UBUNTU = {
    "trusty": "14.04",
    "xenial": "16.04",
    "bionic": "18.04",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
    "resolute": "26.04",
}

# Each interim Ubuntu release has exactly one OpenStack release, and no cloud archive.
INTERIM_UBUNTU = {
    "utopic": ("14.10", "juno"),
    "vivid": ("15.04", "kilo"),
    "wily": ("15.10", "liberty"),
    "yakkety": ("16.10", "newton"),
    "zesty": ("17.04", "ocata"),
    "artful": ("17.10", "pike"),
    "cosmic": ("18.10", "rocky"),
    "disco": ("19.04", "stein"),
    "eoan": ("19.10", "train"),
    "groovy": ("20.10", "victoria"),
    "hirsute": ("21.04", "wallaby"),
    "impish": ("21.10", "xena"),
    "kinetic": ("22.10", "zed"),
    "lunar": ("23.04", "antelope"),
    "mantic": ("23.10", "bobcat"),
    "oracular": ("24.10", "dalmatian"),
    "plucky": ("25.04", "epoxy"),
    "questing": ("25.10", "flamingo"),
}

# Only `compute` is safe to pin, except in these hops. Each (source, target) maps to further [upgrade_levels] options.
FURTHER_PINS = {("ocata", "pike"): {"scheduler": "4.3"}}


class IronicFeature(NamedTuple):
    """A feature of Nova's Ironic driver that needs a minimum Ironic microversion."""

    what: str
    microversion: V
    since: str  # The first Nova release that requests the feature.
    # The option that enables the feature, if it is a node filter. Nova silently drops such a filter if it is
    # unsupported.
    option: str | None = None


IRONIC_FEATURES = (
    IronicFeature("rescue and unrescue", V(1, 38), "rocky"),
    IronicFeature("conductor groups", V(1, 46), "stein", "conductor_group"),
    IronicFeature("shards", V(1, 82), "caracal", "shard"),
)

# Release names from before the table that an existing pin in a file may still use.
OLDER_ALIASES = {"icehouse": V(3, 23)}

LAST_WITH_CELLS_V1 = "stein"
FIRST_TO_READ_ENVIRONMENT = "stein"
FIRST_WITH_IRONIC_PIN = "pike"
FIRST_WITH_PLACEMENT_CHARM = "train"
LAST_WITH_NOVA_ON_GATEWAYS = "queens"
