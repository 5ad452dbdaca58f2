"""The released charm begins a roll and today's finishes it."""

import zipfile

import pytest

from format_1 import COMMIT
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.openstack.projects import NOVA
from rigs.cloud import Layout
from rigs.lab.building.packing import CHECKOUT
from rigs.lab.system.shell import wait_for
from rigs.operator import APP, CONTROLLER

ON = ["lab"]
NOT_ON_REAL_JUJU = "no real agent can be held back from a refresh while it goes on running hooks"
LAYOUT = Layout(computes=4)
COMPUTES = [f"nova-compute/{number}" for number in range(4)]
FIRST, SECOND, THIRD, LAST = COMPUTES
UNITS = [CONTROLLER, *COMPUTES]  # In the order of their turns.
HELD_BACK = [SECOND, LAST]

# apt shows its hooks only a package's name and version, so an empty one does for the next release.
INSTALL_THE_NEXT_RELEASE = """
mkdir -p /root/next/DEBIAN
cat >/root/next/DEBIAN/control <<END
Package: python3-nova
Version: 3:34.0.0-0ubuntu1
Architecture: all
Maintainer: nova-rpc-pin lab
Description: Nova's next release, in name only
END
dpkg-deb --build /root/next /root/next.deb
apt-get install --assume-yes /root/next.deb
"""


class Restarts:
    """Counts each unit's restarts from now on, by systemd's journal."""

    def __init__(self, cloud):
        self._cloud = cloud
        self._before = {unit: self._starts(unit) for unit in UNITS}

    def of(self, unit):
        return self._starts(unit) - self._before[unit]

    def so_far(self):
        """A unit is listed once for each restart."""
        return [unit for unit in UNITS for _ in range(self.of(unit))]

    def _starts(self, unit):
        service = "nova-conductor" if unit == CONTROLLER else "nova-compute"
        started = [f"UNIT={service}.service", "JOB_TYPE=start", "JOB_RESULT=done"]
        return len(self._cloud.machine(unit).run(["journalctl", "--output=cat", *started]).splitlines())


@pytest.fixture(scope="module")
def restarts(cloud):
    """Since the first step that asks for it."""
    return Restarts(cloud)


def tell_juju(operator, change, *principals):
    """Apply a method of Juju's model to our unit beside each of these."""
    agents = operator.cloud.agents
    for name in map(operator.ours, principals):
        with agents.changing():
            change(agents.model.unit(name))


def stale_programs(cloud, unit):
    """What the machine runs outside the charm and the working tree does not have, word for word."""
    stale = []
    for program in cloud.machine(unit).path(paths.PROGRAMS).iterdir():
        if program.suffix == ".pyz":
            stale += stale_modules(program)
        elif not is_current(f"lib/nova_rpc_pin/programs/{program.name}", program.read_bytes()):
            stale.append(program.name)
    return stale


def stale_modules(archive):
    with zipfile.ZipFile(archive) as jobs:
        modules = [name for name in jobs.namelist() if name.endswith(".py") and name != "__main__.py"]
        return [name for name in modules if not is_current(f"lib/{name}", jobs.read(name))]


def is_current(name, content):
    source = CHECKOUT / name
    return source.is_file() and source.read_bytes() == content


def test_the_released_charm_pins_the_upgrade(operator, cloud):
    operator.juju.deploy(cloud.charm_of(COMMIT), APP)
    for principal in ("nova-cloud-controller", "nova-compute"):
        operator.integrate(f"{APP}:juju-info", principal)
    cloud.settle()
    operator.run("pin-rpc")

    operator.upgrade(CONTROLLER)
    operator.configure("nova-compute", openstack_origin=cloud.origin(LAYOUT.target))
    operator.paste(f"juju run --wait=10m {' '.join(COMPUTES)} openstack-upgrade")

    assert operator.status() == "active: all 5 units run gazpacho: run unpin-rpc"
    assert operator.caps(CONTROLLER, LAST) == {"6.4"}


def test_a_turn_that_the_released_charm_began_ends_under_todays_and_no_other_begins(
    operator, cloud, restarts
):
    todays = cloud.charm()
    tell_juju(operator, cloud.agents.model.hold_back, *HELD_BACK)
    assert not operator.ask("unpin-rpc").failed
    wait_for("the first compute's turn", lambda: restarts.of(FIRST), 0.2, operator.statuses)

    operator.refresh(APP, todays)

    assert [unit for unit in UNITS if stale_programs(cloud, unit)] == HELD_BACK
    assert restarts.so_far() == [CONTROLLER, FIRST] and cloud.nova.disabled() == {}
    assert f"an earlier revision of this charm runs on {SECOND}, {LAST}" in operator.status()


def test_the_refresh_reaches_the_rest_and_leaves_no_stale_program(operator, cloud):
    tell_juju(operator, cloud.agents.model.catch_up, *HELD_BACK)
    cloud.settle()

    assert [program for unit in UNITS for program in stale_programs(cloud, unit)] == []


def test_the_roll_has_gone_on_by_itself_and_no_unit_has_restarted_twice(operator, cloud, restarts):
    assert operator.status() == "active: gazpacho on 5 units, not pinned"
    assert restarts.so_far() == UNITS
    assert cloud.nova.disabled() == {}
    assert operator.caps(*COMPUTES) == {None} and operator.caps(CONTROLLER) == {"auto"}


def test_the_refreshed_apt_hook_pins_before_the_next_release_is_unpacked(cloud):
    drop_in = paths.drop_in(NOVA)
    assert cloud.read(SECOND, drop_in) is None

    cloud.machine(SECOND).run(["sh", "-ec", INSTALL_THE_NEXT_RELEASE])

    assert "compute = 6.5" in cloud.read(SECOND, drop_in)
    assert cloud.modified(SECOND, drop_in) < cloud.modified(SECOND, "/var/lib/dpkg/info/python3-nova.list")
