"""An upgrade through a hub on the controller. Its members are a subordinate and the example principal."""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER

LAYOUT = Layout(computes=1, examples=1)
MEMBER, STOCK, EXAMPLE = "pin-computes", "nova-compute/0", "nova-example/0"


def test_the_hub_counts_both_members_and_pins_them(operator, cloud, hop):
    operator.deploy("nova-cloud-controller")
    operator.integrate("nova-example:member", f"{APP}:coordinator")
    operator.deploy("nova-compute", app=MEMBER)
    operator.integrate(f"{MEMBER}:member", f"{APP}:coordinator")
    cloud.settle()
    assert operator.status() == f"active: {hop.old} on 3 units, not pinned"

    operator.run("pin-rpc")

    assert f"compute = {hop.cap}" in cloud.read(STOCK, "/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf")
    assert f"compute = {hop.cap}" in cloud.read(EXAMPLE, "/etc/nova/nova.conf")


def test_an_old_member_holds_the_pin_of_the_other(operator, cloud, hop):
    operator.upgrade(CONTROLLER, STOCK)

    assert f"{EXAMPLE} still runs {hop.old}" in operator.refused("unpin-rpc")
    assert cloud.services(STOCK)["nova-compute"].release == hop.new and operator.caps(STOCK) == {hop.cap}


def test_the_example_comes_up_pinned(operator, cloud, hop):
    operator.refresh("nova-example", cloud.example_charm(hop.new))

    assert operator.status() == f"active: all 3 units run {hop.new}: run unpin-rpc"
    assert operator.caps(EXAMPLE) == {hop.cap}


def test_the_hub_unpins_every_application(operator, cloud, hop):
    operator.run("unpin-rpc")

    assert operator.status() == f"active: {hop.new} on 3 units, not pinned"
    assert operator.caps(STOCK, EXAMPLE) == {None} and operator.caps(CONTROLLER) == {"auto"}
    cloud.nova.live_migrate(cloud.nova.boot(STOCK), EXAMPLE)
