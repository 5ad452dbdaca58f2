"""The packed charm's socket under the lab's real systemd."""

import re
import time

from rigs.cloud import Layout
from rigs.lab.building.releases import UBUNTU_VERSIONS
from rigs.operator import APP, CONTROLLER
from rigs.principals.metadata import pack_charm

ON = ("lab",)
LAYOUT = Layout(computes=0)
AGENT = {
    "name": "agent",
    "subordinate": True,
    "requires": {
        "juju-info": {"interface": "juju-info", "scope": "container"},
        "cos-agent": {"interface": "cos_agent", "scope": "container"},
    },
}
GET = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1], timeout=60).read().decode())"


def run(operator, *argv):
    return operator.cloud.machine(CONTROLLER).run(argv)


def scrape(operator):
    return run(
        operator,
        "python3",
        "-c",
        GET,
        f"http://127.0.0.1:19774/{operator.ours(CONTROLLER).replace('/', '-')}.prom",
    )


def units(operator):
    """Those for the metrics that are active, or have failed."""
    listed = run(operator, "systemctl", "list-units", "--plain", "--no-legend", "nova-rpc-pin-metrics.*")
    return [line.split()[0] for line in listed.splitlines()]


def test_a_scrape_gives_what_the_last_hook_wrote(operator, cloud, tmp_path, hop):
    base = UBUNTU_VERSIONS[cloud.deployment.principals.series]
    agent = pack_charm(tmp_path / "agent.charm", base, {"metadata": AGENT}, "")
    operator.deploy()
    cloud.elect(operator.ours(CONTROLLER))
    operator.juju.deploy(agent)
    operator.integrate("agent:juju-info", "nova-cloud-controller")
    operator.integrate(f"{APP}:cos-agent", "agent")
    operator.cloud.settle()
    assert f'nova_rpc_pin_units{{project="nova",release="{hop.old}"}} {hop.units}\n' in scrape(operator)

    operator.run("pin-rpc")

    assert 'nova_rpc_pin_phase{project="nova",phase="pinned"} 1\n' in scrape(operator)
    assert not re.search("Cannot|Monitoring has failed", operator.juju.cli("debug-log", "--replay"))


def test_nothing_runs_between_scrapes_however_many_come(operator):
    for _ in range(7):
        assert "nova_rpc_pin_unit_timestamp_seconds" in scrape(operator)
        time.sleep(2.2)
    operator.cloud.settle()

    assert units(operator) == ["nova-rpc-pin-metrics.socket"]


def test_the_socket_is_back_after_a_reboot_before_any_hook(operator):
    operator.cloud.power_off(CONTROLLER)
    operator.cloud.machine(CONTROLLER).power_on()

    assert "nova_rpc_pin_unit_timestamp_seconds" in scrape(operator)

    operator.cloud.power_on(CONTROLLER)
    operator.cloud.settle()


def test_removing_the_relation_leaves_nothing(operator):
    scrape(operator)

    operator.juju.remove_relation(f"{APP}:cos-agent", "agent")
    operator.cloud.settle()

    names = [
        "-name",
        "nova-rpc-pin-metrics*",
        "-o",
        "-path",
        "*nova-rpc-pin*monitor*",
        "-o",
        "-name",
        "*.prom",
    ]
    places = ["/etc", "/usr/local", "/var/lib/nova-rpc-pin"]
    assert units(operator) == [] and run(operator, "find", *places, *names) == ""
