"""The steps of `plan --from`, followed on real Nova with apt and systemctl. No charm takes part in the upgrade."""

import json
import shlex

import pytest

from rigs.cloud import Layout
from rigs.operator import CONTROLLER
from rigs.principals.charms import HEADER, SOURCES
from rigs.terminal import terminal

LAYOUT = Layout(computes=2)
ON = ("lab",)
NOT_ON_STOCK_CHARMS = "their hooks would erase the pin from nova.conf"
FIRST, LAST = "nova-compute/0", "nova-compute/1"
UNITS = (CONTROLLER, FIRST, LAST)
CONF = "/etc/nova/nova.conf"
APT_GET = ["apt-get", "--assume-yes", "--option=Dpkg::Options::=--force-confold"]


@pytest.fixture(scope="module")
def guest(cloud):
    return cloud.nova.boot(FIRST)


@pytest.fixture(scope="module")
def follow(cloud, hop, tmp_path_factory):
    """Return a function that runs the commands of the step with these words in its title, on each of these hosts."""
    copy = tmp_path_factory.mktemp("nova") / "nova.conf"
    with terminal(cloud) as shell:
        plan = json.loads(shell.run(f"nova-rpc-pin plan --from {hop.old} --to {hop.new} --format json"))

        def run(words, *units):
            (commands,) = (step.splitlines()[1:] for step in plan["steps"] if words in step.splitlines()[0])
            assert commands
            for machine in map(cloud.machine, units):
                for command in commands:
                    if command.startswith("nova-rpc-pin"):  # It is not installed on the lab's machines.
                        copy.write_text(machine.read(CONF))
                        shell.run(command.replace(CONF, str(copy)))
                        machine.write(CONF, copy.read_text())
                    else:
                        machine.run(shlex.split(command))

        yield run


def restart(cloud, unit):
    services = ["apache2", "nova-conductor", "nova-scheduler"] if unit == CONTROLLER else ["nova-compute"]
    cloud.machine(unit).run(["systemctl", "restart", *services])
    cloud.settle()


def install(cloud, unit, hop):
    """Install the new release, and restart nothing."""
    cloud.machine(unit).write_program("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
    cloud.write(unit, SOURCES, cloud.read(unit, SOURCES).replace(hop.old, hop.new))
    cloud.machine(unit).run([*APT_GET, "update"])
    cloud.machine(unit).run([*APT_GET, "dist-upgrade"])


def test_the_upgraded_hosts_are_pinned_and_can_migrate_to_the_old_one(operator, cloud, guest, follow, hop):
    for unit in UNITS:
        cloud.write(unit, CONF, cloud.read(unit, CONF).replace(HEADER, ""))  # Or `pin` would refuse the file.
    follow("On every Nova host, pin", *UNITS)
    install(cloud, CONTROLLER, hop)
    follow("sync the schema", CONTROLLER)
    restart(cloud, CONTROLLER)
    install(cloud, FIRST, hop)
    restart(cloud, FIRST)

    assert [cloud.services(unit)["nova-compute"].release for unit in (FIRST, LAST)] == [hop.new, hop.old]
    assert operator.caps(CONTROLLER, FIRST) == {hop.cap}
    cloud.nova.live_migrate(guest, LAST)
    cloud.nova.live_migrate(guest, FIRST)


def test_the_cloud_ends_upgraded_and_unpinned(operator, cloud, guest, follow, hop):
    install(cloud, LAST, hop)
    restart(cloud, LAST)
    for unit in UNITS:
        follow("unpin each host", unit)
        restart(cloud, unit)
    follow("Repeat until it exits 0", CONTROLLER)

    assert {service.release for unit in UNITS for service in cloud.services(unit).values()} == {hop.new}
    assert operator.caps(*UNITS) == {"auto", None}
    cloud.nova.live_migrate(guest, LAST)
