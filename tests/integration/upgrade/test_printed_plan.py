"""The plan as it is printed, pasted into a shell command by command, while users keep Nova busy."""

import pytest

from rigs.cloud import Layout
from rigs.terminal import terminal
from rigs.traffic import Traffic

LAYOUT = Layout(controllers=2, computes=3)
ON = ("lab",)


@pytest.fixture(scope="module")
def residents(operator, cloud):
    """A guest on each compute, which nobody touches."""
    return [cloud.nova.boot(unit) for unit in operator.units("nova-compute")]


def test_no_operation_fails(operator, cloud, residents, tmp_path, hop):
    with terminal(cloud) as shell, Traffic(cloud, guests=3) as traffic:
        for line in shell.commands(
            shell.run(f"juju status --format=json | nova-rpc-pin plan --to {hop.new} -")
        ):
            print(f"[{traffic.now():6.1f}] {line}")
            shell.run(line)
            # Where the plan says to wait. Elsewhere the next command follows at once.
            if "juju run" not in line or line.endswith(("pin-rpc", "migrate-data")):
                cloud.settle()

    traffic.require_nothing_lost(tmp_path / "logs")


def test_the_cloud_ends_upgraded_unpinned_and_in_service(operator, cloud, residents, hop):
    units = operator.units("nova-cloud-controller", "nova-compute")

    assert operator.status() == f"active: {hop.new} on 5 units, not pinned"
    assert {service.release for unit in units for service in cloud.services(unit).values()} == {hop.new}
    assert operator.caps(*units) == {"auto", None} and cloud.nova.disabled() == {}
    for server in residents:
        cloud.nova.stop(server)  # Nova refuses this unless it has stayed active.
