"""The operator upgrades a compute before its conductor. apt is stopped, the host goes on working, and follows later."""

import pytest

from nova_rpc_pin.machine.system import paths
from rigs.cloud import Layout
from rigs.lab.system.shell import LabError
from rigs.operator import CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=2)
EARLY, OTHER = "nova-compute/0", "nova-compute/1"
UNPACKED = "/var/lib/dpkg/info/python3-nova.list"
DIST_UPGRADE = ["apt-get", "--assume-yes", "--option=Dpkg::Options::=--force-confold", "dist-upgrade"]


@pytest.fixture(scope="module")
def guest(cloud):
    return cloud.nova.boot(EARLY)


def test_the_stock_action_fails_before_anything_is_unpacked(operator, cloud, guest, hop):
    operator.deploy(enforce_order=True)
    operator.configure("nova-compute", openstack_origin=cloud.origin(hop.new))
    before = operator.runs(EARLY), cloud.modified(EARLY, UNPACKED)

    result = operator.ask("openstack-upgrade", EARLY)

    cloud.settle()
    assert result.failed and result.results["outcome"].startswith("upgrade failed")
    assert (operator.runs(EARLY), cloud.modified(EARLY, UNPACKED)) == before
    assert cloud.machine(EARLY).run(["dpkg", "--audit"]) == ""


def test_the_log_has_one_line_for_all_of_the_stock_charms_tries(operator):
    assert len([line for line in operator.logged(EARLY) if "enforce-order stopped apt" in line]) == 1


def test_apt_says_why_and_how_to_go_ahead(cloud, hop):
    with pytest.raises(LabError) as refused:
        cloud.machine(EARLY).run(DIST_UPGRADE)

    print(refused.value)
    assert f"{hop.new} would be newer than the conductor on {CONTROLLER}, which runs {hop.old}" in str(
        refused.value
    )
    assert "`juju config nova-rpc-pin enforce-order=false`" in str(refused.value)


def test_the_host_still_works_and_survives_its_charms_next_restart(operator, cloud, guest, hop):
    cloud.nova.live_migrate(guest, OTHER)
    operator.configure("nova-compute", debug=True)

    for unit in (EARLY, OTHER):  # This waits for each to have started, which would reset a migration.
        cloud.nova.boot(unit)
    cloud.nova.live_migrate(guest, EARLY)
    assert cloud.services(EARLY)["nova-compute"].release == hop.old
    assert operator.status() == hop.steady


def test_an_install_inside_the_release_goes_through(cloud, hop):
    machine, before = cloud.machine(EARLY), cloud.modified(EARLY, UNPACKED)
    version = machine.run(["dpkg-query", "--show", "--showformat=${Version}", "python3-nova"])
    sources = "/etc/apt/sources.list.d/cloud-archive.list"
    machine.write("/etc/apt/sources.list.d/old.list", machine.read(sources).replace(hop.new, hop.old))
    machine.run(["apt-get", "update"])

    machine.run(["apt-get", "--assume-yes", "--reinstall", "install", f"python3-nova={version}"])

    assert cloud.modified(EARLY, UNPACKED) > before


def test_the_same_action_succeeds_once_the_conductor_has_gone_first(operator, cloud, guest, hop):
    operator.upgrade(CONTROLLER)

    assert operator.run("openstack-upgrade", EARLY)["outcome"] == "success, upgrade completed"

    assert cloud.services(EARLY)["nova-compute"].release == hop.new and operator.caps(EARLY) == {hop.cap}
    cloud.nova.boot(EARLY)
    cloud.nova.live_migrate(guest, OTHER)
    for unit in (CONTROLLER, EARLY):
        assert (
            f"INFO enforce-order let apt install {hop.new}, because that follows the upgrade order."
            in operator.logged(unit)
        )


def test_a_hook_that_crashes_does_not_stop_apt(operator, cloud):
    cloud.write(OTHER, paths.JOBS, "raise RuntimeError")

    assert operator.run("openstack-upgrade", OTHER)["outcome"] == "success, upgrade completed"
