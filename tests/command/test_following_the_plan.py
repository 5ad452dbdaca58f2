"""The steps that `plan` prints, pasted into a simulated cloud."""

from dataclasses import replace

import pytest

from rigs.cloud import Layout
from rigs.juju.charms import load_charm
from rigs.simulated import simulated_cloud
from rigs.simulated.charms import STORE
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


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_computes_on_another_ubuntu_get_a_member_of_their_own(command, monkeypatch, juju):
    with simulated_cloud(Layout("bobcat", "caracal", computes=2, juju=juju)) as cloud:
        controllers = cloud.model.app("nova-cloud-controller")
        controllers.base = cloud.model.unit(f"{controllers.name}/0").machine.base = "ubuntu@24.04"
        for file, base in (("nova-rpc-pin", "ubuntu@24.04"), ("nova-rpc-pin-jammy", "ubuntu@22.04")):
            monkeypatch.setitem(STORE, f"./{file}.charm", replace(load_charm(cloud.charm()), bases=(base,)))

        def first_step():
            status = cloud.juju.cli("status", "--format", "json")
            done = command("plan", "--to", "caracal", "--format", "json", "-", stdin=status)
            return done.json["steps"][0].splitlines()

        for line in first_step()[1:]:
            cloud.juju.cli(*line.split()[1:])
        cloud.settle()

        assert Witness(cloud).status() == "active: bobcat on 3 units, not pinned"
        assert "nova-rpc-pin/leader pre-upgrade-check" in first_step()[1]
