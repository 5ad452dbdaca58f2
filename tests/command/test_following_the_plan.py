"""The steps that `plan` prints, pasted into a simulated cloud."""

import pytest

from rigs.cloud import Layout
from rigs.simulated import simulated_cloud
from rigs.simulated.witness import Witness


@pytest.mark.parametrize(
    "layout",
    [
        Layout(controllers=2, computes=4, zones=2),
        Layout("yoga", "zed", juju="2.9", cell2_computes=1, ironic_conductors=2),
    ],
    ids=["plain", "cells-and-ironic-on-2.9"],
)
def test_the_cloud_ends_upgraded_and_unpinned(command, layout):
    with simulated_cloud(layout) as cloud:
        operator = Witness(cloud)
        done = command("plan", "--to", layout.target, "-", stdin=cloud.juju.cli("status", "--format", "json"))

        for line in done.out.partition("Steps:")[2].splitlines():
            if line and not line.startswith("#"):
                operator.paste(line)
                if line.endswith("openstack-upgrade") and "nova-compute" in line:
                    cloud.nova.live_migrate(cloud.nova.boot("nova-compute/0"), "nova-compute/1")
                if line.endswith("resume") and "ironic" in line:
                    cloud.ironic.enroll()

        units = operator.principals()
        assert {s.release for unit in units for s in cloud.services(unit).values()} == {layout.target}
        assert operator.caps(*units) == {None, "auto"}
        assert len(operator.in_force()) == 1 and not any(map(operator.pin_on, units))
        assert operator.status().startswith("active: ") and "not pinned" in operator.status()
