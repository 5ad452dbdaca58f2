"""The steps that `plan` prints, for the newest upgrade that the stock charms have stable channels for."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.cloud import Layout

LAYOUT = Layout("bobcat", "caracal", controllers=2, computes=3)
ON = ("simulated", "juju")  # In the lab, `test_printed_plan.py` takes the same steps under load.
PRINCIPALS = ("nova-cloud-controller", "nova-compute")


def plan(cloud):
    done = subprocess.run(
        [sys.executable, "-m", "nova_rpc_pin", "plan", "--to=caracal", "--format=json", "-"],
        input=cloud.juju.cli("status", "--format=json"),
        cwd=Path(__file__).parents[3] / "lib",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [line for step in json.loads(done.stdout)["steps"] for line in step.splitlines()[1:]]


@pytest.fixture(scope="module")
def commands():
    return []


def follow(operator, commands, until):
    while True:
        command = commands.pop(0)
        operator.paste(command)
        if command.endswith(until):
            return


def test_deploying_and_pinning_restart_nothing(operator, commands):
    runs = operator.runs(*operator.units(*PRINCIPALS))

    follow(operator, plan(operator.cloud), until=":juju-info nova-compute")
    commands += plan(operator.cloud)  # Now our units have names.
    follow(operator, commands, until=" pin-rpc")

    assert operator.status() == "active: pinned to bobcat (6.2) on 5 units; safe to upgrade"
    assert operator.runs(*operator.units(*PRINCIPALS)) == runs


def test_an_upgraded_compute_has_loaded_the_cap_and_an_old_one_holds_it(operator, commands):
    follow(operator, commands, until="nova-compute/0 resume")

    assert operator.caps("nova-cloud-controller/0", "nova-compute/0") == {"6.2"}
    assert "nova-compute/1 still runs bobcat" in operator.refused("unpin-rpc")


def test_the_roll_lifts_it_everywhere(operator, commands):
    follow(operator, commands, until="migrate-data")

    assert operator.status() == "active: caracal on 5 units, not pinned"
    assert operator.caps(*operator.units(*PRINCIPALS)) == {"auto", None}
