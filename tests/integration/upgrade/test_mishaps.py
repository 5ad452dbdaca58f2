"""One upgrade meets a failed apt, a failed sync, a hangup and a host that loses power. The cloud serves throughout."""

import signal
import time
from contextlib import ExitStack

import pytest

from rigs.cloud import Layout
from rigs.principals.charms import POLICY
from rigs.terminal import terminal

LAYOUT = Layout(controllers=2, computes=3)
ON = ("lab",)
CANARY, DYING, LAST = (f"nova-compute/{number}" for number in range(3))


@pytest.fixture(scope="module")
def controllers(operator):
    """The leader, which goes first, and the other."""
    return operator.units("nova-cloud-controller")


@pytest.fixture(scope="module")
def resident(cloud):
    return cloud.nova.boot(LAST)


@pytest.fixture(scope="module")
def upgrade(operator, cloud, hop):
    """It runs the command, does the deed when that says these words, and returns the exit code and the output."""

    def run(words=None, deed=None):
        with shell.start(f"exec nova-rpc-pin upgrade --to {hop.new} --yes") as command:
            said = []
            for line in command.stdout:
                print(line, end="")
                said.append(line)
                if words and words in line:
                    deed(command)
                    words = None
        return command.returncode, "".join(said)

    operator.deploy()
    with terminal(cloud) as shell:
        yield run


def releases(cloud, unit):
    return {service.release for service in cloud.services(unit).values()}


def assert_the_cloud_works(cloud, resident):
    assert resident in cloud.nova.guests()
    cloud.nova.delete(cloud.nova.boot(LAST))


def test_a_release_that_the_archive_lacks_is_found_before_anything_changes(operator, cloud, hop, upgrade):
    before = operator.runs(*operator.units("nova-cloud-controller"), *hop.computes)

    with cloud.archive_without(hop.new):
        code, said = upgrade()

    assert code == 1 and "cannot be upgraded: E: " in said and f"-updates/{hop.new}" in said
    assert operator.runs(*operator.units("nova-cloud-controller"), *hop.computes) == before
    assert operator.status().endswith("not pinned")


def test_a_held_package_is_found_while_its_host_serves(operator, cloud, upgrade, controllers):
    before = operator.runs(*controllers)

    cloud.machine(controllers[1]).run(["apt-mark", "hold", "python3-nova"])
    code, said = upgrade()
    cloud.machine(controllers[1]).run(["apt-mark", "unhold", "python3-nova"])

    assert code == 1 and f"{controllers[1]} cannot be upgraded: apt would keep python3-nova back" in said
    assert operator.runs(*controllers) == before and "No host is out of service." in said


def test_a_failed_apt_is_named_and_its_controller_is_put_back(
    operator, cloud, hop, upgrade, controllers, resident
):
    with ExitStack() as outage:
        code, said = upgrade(
            words=f"drain: {controllers[0]}",
            deed=lambda _: outage.enter_context(cloud.archive_without(hop.new)),
        )

    assert code == 1 and f"{controllers[0]}: openstack-upgrade failed: E: " in said
    assert f"-updates/{hop.new}" in said and "No host is out of service." in said
    assert releases(cloud, controllers[0]) == {hop.old} and cloud.read(controllers[0], POLICY) is None
    assert operator.status().startswith(f"blocked: {controllers[0]}: openstack-upgrade failed")
    assert_the_cloud_works(cloud, resident)


@pytest.mark.parametrize(
    "command, cause",
    [
        ("nova-manage db sync", "openstack-upgrade failed"),
        ("nova-manage --config-file", "sync-schemas failed"),
    ],
    ids=["the-stock-charms", "ours"],
)
def test_after_a_failed_sync_the_old_controller_goes_on_serving(
    cloud, hop, upgrade, controllers, resident, command, cause
):
    with cloud.failing(controllers[0], command):
        code, said = upgrade()

    assert code == 1 and f"{controllers[0]}: {cause}" in said
    assert f"Out of service (stopped): {controllers[0]}\n" in said
    assert not cloud.services(controllers[0])["nova-conductor"].active
    assert releases(cloud, controllers[1]) == {hop.old}
    assert_the_cloud_works(cloud, resident)


def test_a_hangup_lets_the_canary_finish(operator, cloud, hop, upgrade, controllers, resident):
    code, said = upgrade(words=f"upgrade: {CANARY}", deed=lambda command: command.send_signal(signal.SIGHUP))
    cloud.settle()

    assert code == 1 and said.endswith("No host is out of service.\nTo go on, run the same command again.\n")
    assert [releases(cloud, unit) for unit in (*controllers, CANARY, DYING)] == [*3 * [{hop.new}], {hop.old}]
    assert operator.status().startswith("blocked: upgrading: 3/5, stopped") and cloud.nova.disabled() == {}
    assert_the_cloud_works(cloud, resident)


def test_a_host_that_loses_power_is_named_and_nothing_stays_queued_for_it(
    operator, cloud, hop, upgrade, resident
):
    died = []

    def pull_the_plug(_):
        cloud.agents.switch_off(cloud.machine(DYING))
        died.append(time.monotonic())

    code, said = upgrade(words=f"pause: {DYING}", deed=pull_the_plug)
    print(f"The command ended {time.monotonic() - died[0]:.0f} s after the host had lost power.")

    assert (
        code == 1
        and f"{DYING}: its Juju agent is lost" in said
        and f"Out of service (lost): {DYING}\n" in said
    )
    assert f"excluded-hosts={DYING}" in said
    assert_the_cloud_works(cloud, resident)

    cloud.power_on(DYING)
    cloud.settle()
    state = operator.run("rpc-status", operator.ours(DYING), format="host")["state"]
    assert f'"installed": "{hop.old}"' in state
    # Its pause may have begun, or ended, before it died.
    if "Cancelled" in said and f"upgrade: {DYING}" not in said:
        assert "principal-paused" not in state


def test_one_more_run_finishes_the_upgrade(operator, cloud, hop, upgrade, controllers, resident):
    code, said = upgrade()
    cloud.settle()

    units = (*controllers, CANARY, DYING, LAST)
    assert code == 0 and said.endswith(f"Nova runs {hop.new}, and is not pinned.\n")
    assert operator.status() == hop.done and {
        release for unit in units for release in releases(cloud, unit)
    } == {hop.new}
    assert operator.caps(*units) == {"auto", None} and cloud.nova.disabled() == {}
    assert_the_cloud_works(cloud, resident)
    cloud.nova.live_migrate(resident, DYING)
