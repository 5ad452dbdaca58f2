"""One command upgrades real Nova while users keep it busy, though it is killed in the middle of a wave."""

import pytest

from rigs.cloud import Layout
from rigs.terminal import terminal
from rigs.traffic import Traffic

LAYOUT = Layout(controllers=2, computes=3)
ON = ("lab",)


@pytest.fixture(scope="module")
def shell(operator, cloud):
    operator.deploy()
    with terminal(cloud) as opened:
        yield opened


@pytest.fixture(scope="module")
def residents(operator, cloud):
    """A guest on each compute, which nobody touches."""
    return [cloud.nova.boot(unit) for unit in operator.units("nova-compute")]


def follow(run, until):
    for line in run.stdout:
        print(line, end="")
        if until in line:
            return
    pytest.fail(f"the command ended before it said {until!r}")


def test_no_operation_fails(operator, cloud, shell, residents, tmp_path, hop):
    command = f"exec nova-rpc-pin upgrade --to {hop.new} --yes"
    with Traffic(cloud, guests=3) as traffic:
        with shell.start(command) as first:
            try:
                follow(first, until="drain: nova-compute/0")
                with pytest.raises(AssertionError, match="another upgrade of this cloud is under way"):
                    shell.run(command)
                follow(first, until="upgrade: nova-compute/1")
            finally:
                first.kill()
        assert list(cloud.nova.disabled()) == ["nova-compute/1"]
        assert not cloud.services("nova-compute/1")["nova-compute"].active

        with shell.start(command) as second:
            follow(second, until=f"Nova runs {hop.new}, and is not pinned.")
        assert second.returncode == 0

    traffic.require_nothing_lost(tmp_path / "logs")


def test_the_cloud_ends_upgraded_unpinned_and_in_service(operator, cloud, residents, hop):
    units = operator.units("nova-cloud-controller", "nova-compute")
    cloud.settle()

    assert operator.status() == f"active: {hop.new} on 5 units, not pinned"
    assert {service.release for unit in units for service in cloud.services(unit).values()} == {hop.new}
    assert operator.caps(*units) == {"auto", None} and cloud.nova.disabled() == {}
    for server in residents:
        cloud.nova.stop(server)  # Nova refuses this unless it has stayed active.
