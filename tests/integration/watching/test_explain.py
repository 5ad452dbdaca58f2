"""`explain` reads the logs of a cloud that is upgraded out of order and with no pin, and then pinned badly by hand."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rigs.cloud import Layout, OperationFailed
from rigs.lab.system.shell import wait_for
from rigs.operator import CONTROLLER

NOT_ON_STOCK_CHARMS = "it reads the errors of Epoxy and Gazpacho, for which the stock charms have no channel"
LAYOUT = Layout(computes=2)
ON = ("lab",)
NEW, OLD = "nova-compute/0", "nova-compute/1"
CONF = "/etc/nova/nova.conf"


class Logs:
    """Every log and journal of the cloud."""

    def __init__(self, cloud):
        self._cloud, self._known = cloud, set()

    def findings(self, pattern="*/*"):
        with tempfile.TemporaryDirectory() as directory:
            self._cloud.keep_logs(Path(directory))
            done = subprocess.run(
                [
                    sys.executable,
                    "-m",
                    "nova_rpc_pin",
                    "explain",
                    "--format=json",
                    *Path(directory).glob(pattern),
                ],
                cwd=Path(__file__).parents[3] / "lib",
                stdout=subprocess.PIPE,
            )
        findings = json.loads(done.stdout)["findings"]
        assert done.returncode == (0 if findings else 1)
        return findings

    def new(self):
        return [found for found in self.findings() if found["cause"] not in self._known]

    def new_finding(self):
        """There must be just one. A service may log a moment after the API has shown the failure."""
        (found,) = wait_for("a new finding", self.new, 2, patience=60)
        self._known.add(found["cause"])
        return found


@pytest.fixture(scope="module")
def logs(cloud):
    return Logs(cloud)


def restart(cloud, unit, service):
    cloud.machine(unit).run(["systemctl", "restart", service])


def cap(cloud, value):
    cloud.write(NEW, CONF, f"{cloud.read(NEW, CONF)}\n[upgrade_levels]\ncompute = {value}\n")
    restart(cloud, NEW, "nova-compute")
    # A compute that is restarted again and again before its first heartbeat comes to count as down.
    before = cloud.nova.last_heartbeat(NEW)
    wait_for("a heartbeat", lambda: cloud.nova.last_heartbeat(NEW) != before, 0.5)


def migration_fails(cloud):
    server = cloud.nova.boot(NEW)
    with pytest.raises(OperationFailed) as failure:
        cloud.nova.live_migrate(server, OLD)
    print(failure.value)


def test_a_healthy_cloud_has_no_finding(cloud, logs):
    server = cloud.nova.boot(NEW)
    cloud.nova.live_migrate(server, OLD)
    cloud.nova.attach_volume(server)

    assert logs.findings() == []


def test_a_compute_ahead_of_its_conductor_sends_objects_that_are_too_new(cloud, operator, logs):
    server = cloud.nova.boot(OLD)
    operator.upgrade(NEW)
    with pytest.raises(OperationFailed):
        cloud.nova.live_migrate(server, NEW)

    found = logs.new_finding()

    assert (found["kind"], found["pin_cures"]) == ("object-too-new", False)


def test_upgrading_the_controller_cures_that(cloud, operator, logs):
    operator.upgrade(CONTROLLER)
    restart(cloud, NEW, "nova-compute")

    cloud.nova.stop(cloud.nova.boot(NEW))

    assert logs.new() == []


def test_a_migration_from_an_unpinned_compute_is_too_new(cloud, logs):
    migration_fails(cloud)

    found = logs.new_finding()

    assert (found["kind"], found["pin_cures"]) == ("rpc-too-new", True)
    assert "sender runs gazpacho" in found["cause"] and "compute = 6.4" in found["cure"]
    assert found["kind"] not in [other["kind"] for other in logs.findings("nova-compute-1/*")]


def test_the_cure_that_it_gives_works(cloud, logs):
    cap(cloud, "6.4")

    cloud.nova.live_migrate(cloud.nova.boot(NEW), OLD)

    assert logs.new() == []


@pytest.mark.parametrize(
    "value, kind, cause",
    [
        ("Epoxy", "bad-pin", "`Epoxy`, is a name"),
        ("2025.1", "bad-pin", "`2025.1`, is not an RPC version"),
        ("4.17", "pin-left-on", "4.17, is that of pike"),
    ],
)
def test_a_wrong_cap_is_named(cloud, logs, value, kind, cause):
    cap(cloud, value)
    migration_fails(cloud)

    found = logs.new_finding()

    assert (found["kind"], found["pin_cures"]) == (kind, False) and cause in found["cause"]


def test_a_microversion_that_is_too_high_is_found_in_the_apis_log(cloud, logs):
    assert cloud.nova.answer_to("2.200").status == 406

    found = logs.new_finding()

    assert found["kind"] == "microversion" and "2.200" in found["cause"]


def test_an_old_compute_that_joins_new_ones_is_too_old(cloud, logs):
    cloud.nova.force_down(OLD)
    restart(cloud, CONTROLLER, "nova-conductor")
    restart(cloud, OLD, "nova-compute")

    found = logs.new_finding()

    assert found["kind"] == "service-too-old"
    assert "of epoxy" in found["cause"] and "of gazpacho" in found["cause"]
