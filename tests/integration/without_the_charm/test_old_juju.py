"""The printed plan for a cloud that is too old for the charm, pasted into a shell command by command.

The lab has no Juju older than 2.9. So the plan gets a status that claims 2.8, whose commands 2.9 also takes.
"""

import json

import pytest

from rigs.cloud import Layout
from rigs.operator import CONTROLLER
from rigs.terminal import terminal

LAYOUT = Layout(computes=2, juju="2.9")
ON = ("lab",)
FIRST, LAST = "nova-compute/0", "nova-compute/1"


@pytest.fixture(scope="module", autouse=True)
def _on_juju_2_9(judges):
    if judges.juju and not judges.version.startswith("2.9."):
        pytest.skip(f"JUJU is {judges.version}")


@pytest.fixture(scope="module")
def guest(cloud):
    return cloud.nova.boot(FIRST)


@pytest.fixture(scope="module")
def paste(cloud, hop, tmp_path_factory):
    """Return a function that runs the plan's next commands, up to the first that has these words."""
    status, file = json.loads(cloud.juju.cli("status", "--format=json")), tmp_path_factory.mktemp("old") / "s"
    status["model"]["version"] = "2.8.13"
    file.write_text(json.dumps(status))
    with terminal(cloud) as shell:
        commands = shell.commands(shell.run(f"nova-rpc-pin plan --to {hop.new} {file}"))

        def run(until=None):
            while commands and not (until and until in commands[0]):
                print(shell.run(commands.pop(0)))
                cloud.settle()
            assert bool(commands) == bool(until)

        yield run


def test_the_upgraded_compute_is_pinned_and_can_migrate_to_the_old_one(operator, cloud, guest, paste, hop):
    paste(until=f"{LAST} pause")

    assert [cloud.services(unit)["nova-compute"].release for unit in (FIRST, LAST)] == [hop.new, hop.old]
    assert operator.caps(FIRST) == {hop.cap}
    cloud.nova.live_migrate(guest, LAST)
    cloud.nova.live_migrate(guest, FIRST)


def test_the_cloud_ends_upgraded_and_unpinned(operator, cloud, guest, paste, hop):
    paste()

    units = (CONTROLLER, FIRST, LAST)
    assert {service.release for unit in units for service in cloud.services(unit).values()} == {hop.new}
    assert operator.caps(*units) == {"auto", None}
    cloud.nova.live_migrate(guest, LAST)
