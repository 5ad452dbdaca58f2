"""A refresh restarts no service outside its host's turn, and a host is healthy only with its neighbours."""

import json

import jubilant
import pytest

from rigs.cloud import Layout
from rigs.lab import site
from rigs.lab.system.shell import wait_for
from rigs.terminal import terminal
from rigs.traffic import Traffic

LAYOUT = Layout("bobcat", "caracal", controllers=2, computes=3)
ON = ("lab",)
HOST, CONTROLLERS = "nova-compute/0", ("nova-cloud-controller/0", "nova-cloud-controller/1")
PRINCIPALS = ("nova-cloud-controller", "nova-compute")
AGENT = "neutron-openvswitch-agent"
TELL_NEUTRON = """
import sys, urllib.request
request = urllib.request.Request(sys.argv[1], sys.argv[2].encode(), method="PUT")
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
"""


def run_of(cloud, unit):
    return cloud.machine(unit).run(
        ["systemctl", "show", "--property=InvocationID", "--value", "nova-compute"]
    )


def succeeds(cloud, unit, line):
    return cloud.machine(unit).run(["sh", "-c", f"{line} 2>/dev/null; echo $?"]).strip() == "0"


def set_heartbeats(cloud, unit, alive):
    url = f"{site.NEIGHBOURS}/network/v2.0/agents/{unit.replace('/', '-')}"
    cloud.machine(unit).run(["python3", "-c", TELL_NEUTRON, url, json.dumps({"alive": alive})])


def test_without_a_hold_any_option_reloads_every_controllers_api(operator, cloud):
    cloud.add_telemetry()
    operator.deploy()
    before = operator.runs(*CONTROLLERS)

    for app in PRINCIPALS:
        operator.juju.config(app, {"action-managed-upgrade": False})
    cloud.settle()

    after = operator.runs(*CONTROLLERS)
    assert {key for key in before if before[key] != after[key]} == {(unit, "apache2") for unit in CONTROLLERS}


def test_a_held_compute_refuses_a_restart_and_still_comes_back_from_a_crash_or_a_stop(operator, cloud):
    operator.run("pin-rpc")
    operator.run("hold-restarts", operator.ours(HOST))
    before = run_of(cloud, HOST)

    assert not succeeds(cloud, HOST, "systemctl restart nova-compute") and run_of(cloud, HOST) == before

    cloud.machine(HOST).run(["systemctl", "kill", "--signal=KILL", "nova-compute"])
    wait_for("systemd to restart it", lambda: run_of(cloud, HOST).strip() not in ("", before.strip()), 1)
    cloud.settle()
    assert not succeeds(cloud, HOST, "systemctl restart nova-compute")

    assert succeeds(cloud, HOST, "systemctl stop nova-compute && systemctl start nova-compute")
    for action in ("pause", "resume"):
        operator.run(action, HOST)
    operator.run("hold-restarts", operator.ours(HOST), end=True)
    assert succeeds(cloud, HOST, "systemctl restart nova-compute")


def test_a_host_is_not_healthy_until_neutron_has_heard_from_its_agent(operator, cloud, hop):
    ours = operator.ours(HOST)
    cloud.machine(HOST).run(["systemd-run", f"--unit={AGENT}", "sleep", "infinity"])
    operator.run("drain-host", ours)
    operator.run("check-host", ours, release=hop.old)  # nova-compute has just restarted.
    set_heartbeats(cloud, HOST, alive=False)
    operator.configure(health_timeout=30)

    assert f"Neutron has not heard from {AGENT}" in operator.refused("check-host", ours, release=hop.old)

    set_heartbeats(cloud, HOST, alive=True)
    operator.configure(health_timeout=300)
    operator.run("enable-host", ours)


def test_the_command_refreshes_a_busy_cloud_and_nothing_restarts_before_its_turn(
    operator, cloud, hop, tmp_path
):
    controllers, computes = operator.runs(*CONTROLLERS), {unit: run_of(cloud, unit) for unit in hop.computes}
    command, held_back = f"exec nova-rpc-pin upgrade --to {hop.new} --yes --format json 2>/dev/null", []

    with Traffic(cloud, guests=3) as traffic, terminal(cloud) as shell, shell.start(command) as run:
        try:
            for event in map(json.loads, run.stdout):
                print(event["time"], event["message"], flush=True)
                if event.get("kind") != "fetch-packages":
                    continue  # A host fetches its packages after the refresh, and before it is drained.
                if controllers:
                    assert operator.runs(*CONTROLLERS) == controllers
                    controllers = None
                elif event["targets"][0] in computes:
                    assert {unit: run_of(cloud, unit) for unit in computes} == computes
                    del computes[event["targets"][0]]
                    if len(computes) == 1:
                        held_back.append(operator.status_beside(*computes))
        except BaseException:
            run.kill()
            raise

    assert run.returncode == 0 and not computes
    assert "a restart of nova-compute was held back" in held_back[0]
    traffic.require_nothing_lost(tmp_path / "logs")


def test_the_charms_are_refreshed_the_option_is_back_and_no_hold_is_left(operator, cloud, hop):
    cloud.settle()
    apps = operator.juju.status().apps

    assert operator.status() == hop.done
    assert {apps[name].charm_channel for name in (*PRINCIPALS, "ceilometer-agent")} == {
        cloud.channel(hop.new)
    }
    assert [operator.juju.config(app)["action-managed-upgrade"] for app in PRINCIPALS] == [False, False]
    for unit in (*CONTROLLERS, *hop.computes):
        assert not succeeds(cloud, unit, "ls /run/systemd/system/*.d/nova-rpc-pin-hold.conf >/dev/null")


def test_a_subordinate_on_the_old_track_fails_its_hooks(operator, cloud, hop):
    def agent():
        beside = operator.juju.status().apps["nova-compute"].units[HOST].subordinates
        return next(each for each in beside.items() if each[0].startswith("ceilometer-agent/"))

    operator.juju.cli("refresh", "ceilometer-agent", "--channel", cloud.channel(hop.old))

    wait_for("its hook to fail", lambda: agent()[1].workload_status.current == "error", 2)
    with pytest.raises(jubilant.CLIError, match="KeyError"):
        operator.execute(agent()[0], "hooks/update-status")
