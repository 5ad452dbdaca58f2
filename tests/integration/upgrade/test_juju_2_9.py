"""An upgrade in the words of Juju 2.9, with a refresh of our own charm while the cloud is mixed."""

import pytest

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER, LEADER

LAYOUT = Layout(computes=2, juju="2.9")
FIRST = "nova-compute/0"
DROP_IN = "/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"


@pytest.fixture(scope="module", autouse=True)
def _on_juju_2_9(judges):
    if judges.juju and not judges.version.startswith("2.9."):
        pytest.skip(f"JUJU is {judges.version}")


def test_the_first_units_come_up_pinned(operator, hop):
    operator.deploy()
    operator.paste(f"juju run-action --wait {LEADER} pin-rpc")

    operator.upgrade(CONTROLLER, FIRST)

    assert operator.status().startswith(
        f"active: pinned to {hop.old} ({hop.cap}); 2/{hop.units} run {hop.new}"
    )
    assert operator.caps(CONTROLLER, FIRST) == {hop.cap}


def test_upgrade_charm_keeps_the_pin_and_restarts_nothing(operator, cloud, hop):
    before = operator.status(), operator.runs(CONTROLLER, *hop.computes)
    revision = operator.juju.status().apps[APP].charm_rev

    operator.paste(f"juju upgrade-charm {APP} --path ./{APP}.charm")

    assert operator.juju.status().apps[APP].charm_rev > revision
    assert (operator.status(), operator.runs(CONTROLLER, *hop.computes)) == before
    assert f"compute = {hop.cap}" in cloud.read(FIRST, DROP_IN)


def test_run_action_unpins_once_every_compute_is_upgraded(operator, cloud, hop):
    assert f"{hop.computes[-1]} still runs {hop.old}" in operator.refused("unpin-rpc")
    operator.paste(f"juju run-action --wait {' '.join(hop.computes[1:])} openstack-upgrade")

    operator.paste(f"juju run-action --wait {LEADER} unpin-rpc")

    assert operator.status() == hop.done
    assert operator.caps(CONTROLLER) == {"auto"} and operator.caps(*hop.computes) == {None}
    cloud.nova.live_migrate(cloud.nova.boot(FIRST), hop.computes[-1])
