"""These tables have the API versions that appear in errors, but that our pins do not set.

The versions are taken from the released sources.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple

from .releases import BY_NAME
from .table import RELEASES
from .versions import Version as V


class Interface(NamedTuple):
    # This maps each release that raised the interface's highest version to that version.
    raised: Mapping[str, V]
    read_up_to: str  # This is the last release whose source was read.

    def highest(self) -> dict[str, V]:
        """Return the highest version in each release that is known to have this interface, oldest release first."""
        found, version = {}, None
        for release in RELEASES:
            version = self.raised.get(release.name, version)
            if version and release <= BY_NAME[self.read_up_to]:
                found[release.name] = version
        return found


# fmt: off
# These versions are from nova/api/openstack/compute/rest_api_version_history.rst.
NOVA_API = Interface({
    "kilo": V(2, 3), "liberty": V(2, 12), "mitaka": V(2, 25), "newton": V(2, 38), "ocata": V(2, 42),
    "pike": V(2, 53), "queens": V(2, 60), "rocky": V(2, 65), "stein": V(2, 72), "train": V(2, 79),
    "ussuri": V(2, 87), "wallaby": V(2, 88), "xena": V(2, 90), "zed": V(2, 93), "antelope": V(2, 95),
    "caracal": V(2, 96), "epoxy": V(2, 100), "gazpacho": V(2, 103),
}, "gazpacho")
# These versions are from `ComputeTaskManager.target` in nova/conductor/manager.py.
CONDUCTOR_TASKS = Interface({
    "juno": V(1, 9), "kilo": V(1, 11), "mitaka": V(1, 14), "newton": V(1, 15), "ocata": V(1, 16), "pike": V(1, 17),
    "queens": V(1, 20), "ussuri": V(1, 23), "zed": V(1, 24), "antelope": V(1, 25), "gazpacho": V(1, 26),
}, "hibiscus")
# These versions are from `SchedulerManager.target` in nova/scheduler/manager.py.
SCHEDULER = Interface({
    "juno": V(3, 0), "kilo": V(4, 2), "mitaka": V(4, 3), "pike": V(4, 4), "queens": V(4, 5),
}, "hibiscus")
# These versions are from `ConductorManager.RPC_API_VERSION` in ironic/conductor/manager.py.
IRONIC_CONDUCTOR = Interface({
    "juno": V(1, 17), "kilo": V(1, 27), "liberty": V(1, 31), "mitaka": V(1, 33), "newton": V(1, 34),
    "ocata": V(1, 40), "pike": V(1, 41), "queens": V(1, 44), "rocky": V(1, 47), "stein": V(1, 48),
    "ussuri": V(1, 50), "victoria": V(1, 51), "wallaby": V(1, 54), "xena": V(1, 55), "bobcat": V(1, 58),
    "caracal": V(1, 59), "dalmatian": V(1, 61), "gazpacho": V(1, 62),
}, "hibiscus")
# fmt: on
