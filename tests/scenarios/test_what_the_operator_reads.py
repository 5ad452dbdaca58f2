"""`rpc-status`, and commands that can be pasted."""

import json

import pytest

from rigs.operator import CONTROLLER

FIRST, LAST = "nova-compute/0", "nova-compute/1"


@pytest.mark.parametrize("beside", [CONTROLLER, LAST])
def test_any_unit_gives_the_table(upgraded, beside):
    operator = upgraded(but=LAST, zones=2)

    table = operator.run("rpc-status", operator.ours(beside))["nova"]

    assert table.startswith(f"pinned to epoxy (6.4); 2/3 run gazpacho; waiting for {LAST}\n")
    assert [" ".join(line.split()) for line in table.splitlines()[-4:]] == [
        "UNIT ROLE CELL ZONE INSTALLED RUNNING ON-DISK IN-FORCE NOTES",
        f"{CONTROLLER} controller - zone1 gazpacho gazpacho 6.4 6.4 -",
        f"{FIRST} compute cell1 zone1 gazpacho gazpacho 6.4 6.4 -",
        f"{LAST} compute cell1 zone2 epoxy epoxy 6.4 none -",
    ]


def test_json_tells_installed_from_running_and_disk_from_force(upgraded):
    operator = upgraded(but=LAST)
    operator.cloud.machine(LAST).apt.upgrade("gazpacho", restart=False)
    operator.cloud.settle()

    nova = json.loads(operator.run("rpc-status", format="json")["status"])["nova"]

    assert nova["pin"] == {"release": "epoxy", "cap": "6.4"}
    told = {"unit": LAST, "installed": "gazpacho", "running": "epoxy", "on-disk": "6.4", "in-force": "none"}
    assert told.items() <= nova["units"][-1].items() and operator.caps(LAST) == {None}
    assert [line.startswith(LAST) for line in nova["exceptions"]] == [True]


@pytest.mark.parametrize("juju, run", [("3.6", "juju run"), ("2.9", "juju run-action --wait")])
def test_a_leaders_action_elsewhere_gives_a_command_that_works(upgraded, juju, run):
    operator = upgraded(computes=1, juju=juju)

    command = operator.refused("unpin-rpc", operator.ours(FIRST), batch_size="50%").split("`")[1]

    assert command == f"{run} nova-rpc-pin/leader unpin-rpc batch-size=50%" and operator.restarted() == []
    operator.juju.cli(*command.split()[1:])
    operator.cloud.settle()
    assert operator.in_force() == {"6.5"}


def test_cures_are_spelled_for_juju_2_9(stock):
    operator = stock(juju="2.9", release="yoga", series="focal")
    operator.deploy("nova-cloud-controller")

    found = operator.refused("pre-upgrade-check", target="zed")

    assert "`juju add-relation nova-rpc-pin" in found


@pytest.mark.filterwarnings("ignore:.*series-upgrade events will not be emitted")
def test_the_end_of_a_series_upgrade_is_spelled_for_juju_2_9(upgraded):
    operator = upgraded(juju="2.9", release="xena", target="yoga")
    machine = operator.cloud.model.unit(FIRST).machine.id

    operator.juju.cli("upgrade-series", machine, "prepare", "jammy", "--yes")
    operator.cloud.settle()

    assert "`juju upgrade-series" in operator.refused("unpin-rpc")
