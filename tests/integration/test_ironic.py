"""Ironic goes from Zed to Antelope, so that the Nova beside it can go on to Caracal and use shards."""

from rigs.cloud import Layout
from rigs.operator import CONTROLLER

NOT_ON_STOCK_CHARMS = "Ironic's charms need Neutron, Swift and TFTP, which the lab lacks"
LAYOUT = Layout(
    "antelope", "antelope", computes=0, ironic_computes=1, ironic_conductors=1, ironic_release="zed"
)
API, CONDUCTOR, COMPUTE = "ironic-api/0", "ironic-conductor/0", "nova-compute-ironic/0"


def test_the_check_wants_a_later_ironic_for_a_shard(operator, cloud):
    cloud.write(COMPUTE, "/etc/nova/nova-compute.conf", "[ironic]\nshard = one\n")
    operator.deploy()

    found = operator.refused("pre-upgrade-check", target="caracal")

    assert cloud.ironic.offers() == "1.80"
    assert f"{API} offers 1.80; upgrade Ironic to antelope or later" in found


def test_the_conductor_and_then_the_api_come_up_pinned(operator, cloud):
    operator.run("pin-rpc", project="ironic")

    for unit in (CONDUCTOR, API):
        operator.run("pause", unit)
        operator.upgrade(unit)
        if unit == CONDUCTOR:
            operator.paste(f"juju exec --unit {unit} 'ironic-dbsync upgrade'")
        operator.run("resume", unit)

        assert {service.release for service in cloud.services(unit).values()} == {"antelope"}
        assert operator.caps(unit) == {"21.1"}
        cloud.ironic.enroll()


def test_the_check_blocks_on_what_the_pinned_api_advertises(operator, cloud):
    found = operator.refused("pre-upgrade-check", target="caracal")

    assert cloud.ironic.offers() == "1.80"
    assert "Nova caracal needs Ironic API 1.82 for [ironic] shard" in found
    assert f"{API} offers 1.80; Ironic's own pin is the cause" in found


def test_the_conductor_is_unpinned_first(operator, cloud):
    operator.run("unpin-rpc", pause_after="first")

    assert operator.caps(CONDUCTOR) == {None} and operator.caps(API) == {"21.1"}
    cloud.ironic.enroll()


def test_the_api_follows_and_nova_is_left_alone(operator, cloud):
    runs = operator.runs(CONTROLLER, COMPUTE, CONDUCTOR)

    operator.run("unpin-rpc")

    assert operator.caps(API) == {None} and cloud.ironic.offers() == "1.82"
    assert operator.runs(CONTROLLER, COMPUTE, CONDUCTOR) == runs
    assert "ironic: antelope on 2 units, not pinned" in operator.status()
    cloud.ironic.enroll()


def test_after_the_data_migrations_nothing_stands_in_caracals_way(operator):
    operator.run("migrate-data")

    results = operator.run("pre-upgrade-check", target="caracal")

    assert "may not have run yet" not in results["warnings"] and "shard" not in results["warnings"]
