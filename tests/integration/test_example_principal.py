"""A principal that owns its nova.conf and uses the library, upgraded with `juju refresh`."""

from rigs.cloud import Layout
from rigs.operator import CONTROLLER

LAYOUT = Layout(computes=0, examples=2)
APP, FIRST, SECOND = "nova-example", "nova-example/0", "nova-example/1"
CONF = "/etc/nova/nova.conf"


def test_it_starts_unpinned(operator, cloud, hop):
    assert operator.status(APP) == f"active: {hop.old} on 2 units, not pinned"
    assert "upgrade_levels" not in cloud.read(FIRST, CONF)


def test_a_refresh_brings_the_new_release_up_with_the_pin_in_nova_conf(operator, cloud, hop):
    operator.upgrade(CONTROLLER)
    cloud.power_off(SECOND)

    operator.refresh(APP, cloud.example_charm(hop.new))

    assert cloud.services(FIRST)["nova-compute"].release == hop.new
    assert "[upgrade_levels]" in cloud.read(FIRST, CONF) and operator.caps(FIRST) == {hop.cap}


def test_the_pin_stays_until_every_peer_reports_the_new_release(operator, cloud, hop):
    assert f"{SECOND} still runs {hop.old}" in operator.refused("unpin-rpc", f"{APP}/leader")

    cloud.power_on(SECOND)
    cloud.settle()

    assert operator.status(APP) == f"active: all 2 units run {hop.new}: run unpin-rpc"
    assert operator.caps(FIRST, SECOND) == {hop.cap}


def test_unpin_rpc_lifts_it_through_pause_and_resume(operator, cloud, hop):
    operator.run("unpin-rpc", f"{APP}/leader")

    assert operator.status(APP) == f"active: {hop.new} on 2 units, not pinned"
    assert operator.caps(FIRST, SECOND) == {None}
    assert "upgrade_levels" not in cloud.read(FIRST, CONF)
    cloud.nova.live_migrate(cloud.nova.boot(FIRST), SECOND)
