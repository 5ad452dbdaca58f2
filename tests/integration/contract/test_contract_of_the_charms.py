"""What we assume of the stock charms, asked of the stand-ins and of the real ones alike. Our own charm is not there.

Where they differ, the stand-in is wrong. The last probes upgrade the cloud, so the order matters.
"""

import csv
import re

import pytest

from rigs.cloud import Layout
from rigs.lab.deploying import balancer
from rigs.lab.system.shell import wait_for
from rigs.operator import CONTROLLER

ON = ("lab",)
LAYOUT = Layout(controllers=2, computes=2)
EACH_STANDS_ALONE = True
FOLLOWER, COMPUTE, OTHER = "nova-cloud-controller/1", "nova-compute/0", "nova-compute/1"
CONF, POLICY = "/etc/nova/nova.conf", "/usr/sbin/policy-rc.d"
READ_THE_FLAG = """
import sqlite3, sys
print(sqlite3.connect(sys.argv[1]).execute("select data from kv where key = 'unit-paused'").fetchone())
"""
MIGRATING = "maintenance: Running nova db migration"
UPGRADE_FAILED = "upgrade callback resulted in an unexpected error"


@pytest.fixture(scope="module", autouse=True)
def _no_routine_hooks(cloud, judges):
    """`update-status` would replace what an action has left in a status, at a moment of its own choosing."""
    if judges.juju:
        cloud.juju.model_config({"update-status-hook-interval": "60m"})


def workload(operator, unit):
    found = operator.juju.status().apps[unit.partition("/")[0]].units[unit].workload_status
    return f"{found.current}: {found.message}"


def systemd_says(cloud, unit, service):
    """Whether it runs, and whether it starts at boot."""
    lines = cloud.machine(unit).run(["systemctl", "show", "--property=ActiveState,UnitFileState", service])
    states = dict(line.split("=") for line in lines.split())
    return states["ActiveState"], states["UnitFileState"]


def is_flagged_as_paused(cloud, unit):
    store = f"/var/lib/juju/agents/unit-{unit.replace('/', '-')}/charm/.unit-state.db"
    return cloud.machine(unit).run(["python3", "-c", READ_THE_FLAG, store]) == "('true',)\n"


def haproxys_servers(cloud, unit):
    rows = csv.DictReader(balancer.ask(cloud.machine(unit), "show stat").splitlines())
    ours = (row for row in rows if row["# pxname"].startswith("nova-api-os-compute"))
    return {row["svname"]: row for row in ours if row["svname"] not in ("FRONTEND", "BACKEND")}


def installed(cloud, unit):
    codename = cloud.machine(unit).path("/usr/lib/python3/dist-packages/nova").readlink()
    return re.search(r"/nova-(\w+)/", str(codename))[1]


def test_their_files_say_that_juju_maintains_them_and_only_the_controllers_sets_a_cap(cloud):
    controllers, computes = cloud.read(CONTROLLER, CONF), cloud.read(COMPUTE, CONF)

    assert "Configuration file maintained by Juju" in controllers and "maintained by Juju" in computes
    assert re.search(r"^\[upgrade_levels\]\n(#.*\n)*compute = auto$", controllers, re.MULTILINE)
    assert not re.search(r"^compute *=", computes, re.MULTILINE)


def test_a_compute_is_named_by_its_fqdn(cloud):
    fqdn = cloud.machine(COMPUTE).run(["hostname", "--fqdn"]).strip()

    assert "." in fqdn and f"\nhost = {fqdn}\n" in cloud.read(COMPUTE, CONF)


def test_they_rewrite_their_whole_file_and_restart_when_it_changes(operator, cloud):
    cloud.write(COMPUTE, CONF, f"{cloud.read(COMPUTE, CONF)}\n[upgrade_levels]\ncompute = 6.0\n")
    before = operator.runs(COMPUTE)

    operator.configure("nova-compute", debug=True)

    assert "compute = 6.0" not in cloud.read(COMPUTE, CONF) and operator.runs(COMPUTE) != before


def test_no_hook_fails_on_a_service_that_we_have_masked_or_starts_it(operator, cloud):
    cloud.machine(COMPUTE).run(["systemctl", "mask", "--now", "nova-compute"])

    operator.configure("nova-compute", debug=False)

    found = workload(operator, COMPUTE), systemd_says(cloud, COMPUTE, "nova-compute")
    cloud.machine(COMPUTE).run(["sh", "-c", "systemctl unmask nova-compute; systemctl start nova-compute"])
    assert found == ("blocked: Services not running that should be: nova-compute", ("inactive", "masked"))


def test_pause_stops_masks_and_sets_a_flag_and_resume_undoes_that(operator, cloud):
    operator.run("pause", COMPUTE)

    assert systemd_says(cloud, COMPUTE, "nova-compute") == ("inactive", "masked")
    assert is_flagged_as_paused(cloud, COMPUTE) and workload(operator, COMPUTE).startswith(
        "maintenance: Paused"
    )

    operator.run("resume", COMPUTE)

    assert systemd_says(cloud, COMPUTE, "nova-compute") == ("active", "enabled")
    assert not is_flagged_as_paused(cloud, COMPUTE) and workload(operator, COMPUTE) == "active: Unit is ready"


def test_disable_goes_through_novas_api_and_wipes_the_reason(operator, cloud):
    cloud.nova.disable(OTHER, "its fans are failing")

    operator.run("disable", OTHER)
    assert cloud.nova.disabled() == {OTHER: None}

    operator.run("enable", OTHER)
    assert cloud.nova.disabled() == {}


def test_instance_count_counts_the_guests_of_its_own_host(operator, cloud):
    cloud.nova.boot(OTHER)

    assert [operator.run("instance-count", unit)["instance-count"] for unit in (COMPUTE, OTHER)] == ["0", "1"]


def test_archive_data_says_when_nothing_is_left(operator):
    for _ in range(2):
        results = operator.run("archive-data", CONTROLLER)

    assert "Nothing was archived" in results["archive-deleted-rows"]


def test_the_apis_are_apache_sites_with_titled_daemons(cloud):
    titles = cloud.machine(CONTROLLER).run(["ps", "-eo", "args"])

    assert set(re.findall(r"^\(wsgi:[\w-]*", titles, re.MULTILINE)) == {
        "(wsgi:nova-api-os",
        "(wsgi:nova_meta",
    }
    assert cloud.services(CONTROLLER)["apache2"].release == cloud.layout.release  # Both have answered.


def test_each_controller_has_a_haproxy_whose_servers_are_named_after_the_units(cloud):
    for unit in (CONTROLLER, FOLLOWER):
        servers = haproxys_servers(cloud, unit)

        assert {name: row["status"] for name, row in servers.items()} == {
            "nova-cloud-controller-0": "UP",
            "nova-cloud-controller-1": "UP",
        }


def test_a_controllers_pause_stops_its_haproxy_which_then_forgets_what_was_drained(operator, cloud):
    server = haproxys_servers(cloud, FOLLOWER)["nova-cloud-controller-0"]
    balancer.ask(cloud.machine(FOLLOWER), f"set server {server['# pxname']}/{server['svname']} state drain")
    assert haproxys_servers(cloud, FOLLOWER)["nova-cloud-controller-0"]["status"] == "DRAIN"

    operator.run("pause", FOLLOWER)
    stopped = [systemd_says(cloud, FOLLOWER, name)[0] for name in ("haproxy", "apache2", "nova-conductor")]
    operator.run("resume", FOLLOWER)

    assert "active" not in stopped
    assert haproxys_servers(cloud, FOLLOWER)["nova-cloud-controller-0"]["status"] == "UP"


def test_a_computes_pause_and_resume_take_ceilometers_agent_along(operator, cloud):
    agent = "ceilometer-agent-compute"
    cloud.add_telemetry()
    assert systemd_says(cloud, COMPUTE, agent) == ("active", "enabled")

    cloud.machine(OTHER).run(["sh", "-c", "systemctl stop nova-compute; systemctl start nova-compute"])
    operator.run("pause", COMPUTE)
    assert [systemd_says(cloud, unit, agent)[0] for unit in (COMPUTE, OTHER)] == ["inactive", "inactive"]

    operator.run("resume", COMPUTE)
    assert systemd_says(cloud, COMPUTE, agent) == ("active", "enabled")
    cloud.machine(OTHER).run(["systemctl", "start", agent])


def test_an_upgrade_with_nothing_to_do_completes(operator):
    assert operator.run("openstack-upgrade", COMPUTE)["outcome"] == "no upgrade available"


def test_a_refresh_and_a_new_origin_upgrade_nothing_while_that_is_left_to_the_action(operator, cloud, hop):
    operator.refresh_by_channel("nova-cloud-controller", hop.new)
    operator.configure("nova-cloud-controller", openstack_origin=cloud.origin(hop.new))

    assert installed(cloud, CONTROLLER) == installed(cloud, FOLLOWER) == hop.old


def test_a_failed_apt_has_its_cause_only_in_stderr_and_leaves_a_policy_behind(operator, cloud, hop):
    operator.run("pause", CONTROLLER)

    with cloud.archive_without(hop.new):
        result = operator.ask("openstack-upgrade", CONTROLLER)

    assert (result.failed, result.message) == (True, UPGRADE_FAILED)
    assert result.results["outcome"] == "upgrade failed, see traceback"
    assert f"-updates/{hop.new}" in result.stderr and f"-updates/{hop.new}" not in result.results["traceback"]
    assert installed(cloud, CONTROLLER) == hop.old and "exit 101" in cloud.read(CONTROLLER, POLICY)
    assert workload(operator, CONTROLLER).startswith("maintenance: Paused")


def test_a_failed_sync_hides_the_pause_and_is_never_repeated(operator, cloud, hop):
    with cloud.failing(CONTROLLER, "nova-manage db sync"):
        result = operator.ask("openstack-upgrade", CONTROLLER)
        status = workload(operator, CONTROLLER)

        assert (result.failed, result.message) == (True, UPGRADE_FAILED)
        assert "broken on purpose" in result.stderr
        assert installed(cloud, CONTROLLER) == hop.new and cloud.read(CONTROLLER, POLICY) is None
        assert status == MIGRATING and is_flagged_as_paused(cloud, CONTROLLER)
        assert operator.run("openstack-upgrade", CONTROLLER)["outcome"] == "no upgrade available"


def test_a_new_leader_syncs_and_a_failed_sync_of_the_apis_schema_is_swallowed(operator, cloud):
    cloud.elect(FOLLOWER)
    operator.run("pause", FOLLOWER)

    with cloud.failing(FOLLOWER, "nova-manage api_db sync"):
        result = operator.ask("openstack-upgrade", FOLLOWER)

    assert not result.failed and "broken on purpose" in result.stderr
    assert workload(operator, FOLLOWER) == MIGRATING and is_flagged_as_paused(cloud, FOLLOWER)


def test_a_controllers_cluster_hooks_unmask_its_services_unless_it_is_paused_itself(operator, cloud):
    operator.run("resume", FOLLOWER)
    cloud.machine(FOLLOWER).run(["systemctl", "mask", "--now", "nova-scheduler"])

    for unit in (CONTROLLER, FOLLOWER):
        operator.execute(unit, 'relation-set -r "$(relation-ids cluster)" news=yes')

    wait_for("the hook", lambda: systemd_says(cloud, FOLLOWER, "nova-scheduler") == ("active", "enabled"), 1)
    cloud.settle()
    assert systemd_says(cloud, CONTROLLER, "nova-scheduler")[1] == "masked"
