"""Ironic has a pin and a phase of its own, and must offer what the next Nova needs."""

import pytest

from rigs.operator import CONTROLLER

API, CONDUCTOR, COMPUTE = "ironic-api/0", "ironic-conductor/0", "nova-compute/0"
IRONIC = {"computes": 1, "ironic_conductors": 1}


def use_ironic(operator, *settings):
    lines = ["[DEFAULT]", "compute_driver = ironic.IronicDriver", "[ironic]", *settings]
    operator.append(COMPUTE, "\n".join(lines), "/etc/nova/nova-compute.conf")


def test_ironic_starts_pinned_and_unpins_conductors_then_apis_before_nova(deployed):
    operator = deployed(computes=1, ironic_conductors=2)

    operator.upgrade_all()
    assert operator.starts(API, "gazpacho") == operator.starts(CONDUCTOR, "gazpacho") == {"29.0"}

    operator.run("unpin-rpc")
    assert operator.waves() == [[CONDUCTOR], ["ironic-conductor/1"], [API], [CONTROLLER], [COMPUTE]]
    assert operator.caps(API, CONDUCTOR) == {None} and operator.pins() == {None}


def test_ironic_is_unpinned_while_nova_stays_pinned_for_its_own_upgrade(deployed):
    operator = deployed(**IRONIC)
    operator.run("pin-rpc")
    operator.upgrade(CONDUCTOR)
    assert f"{API} still runs epoxy" in operator.refused("unpin-rpc")

    operator.upgrade(API)
    operator.run("unpin-rpc")

    assert operator.caps(API, CONDUCTOR) == {None} and operator.pin_on(COMPUTE) == "6.4"


@pytest.mark.parametrize("location", ["auto", "nova.conf"])
def test_the_pin_gives_the_stock_charms_no_cause_to_restart_ironic(deployed, location):
    operator = deployed({"pin_location": location}, **IRONIC)

    operator.run("pin-rpc")
    operator.cloud.pass_time(900)

    assert operator.cloud.world.service_log == []
    operator.upgrade(CONDUCTOR, API)
    assert operator.caps(CONDUCTOR, API) == {"29.0"}


def test_a_leftover_pin_is_looked_for_where_the_stock_conductor_reads(deployed):
    operator = deployed(**IRONIC)
    operator.upgrade(CONDUCTOR, API)
    for directory in ("ironic.conf.d", "conf.d"):
        operator.cloud.write(CONDUCTOR, f"/etc/ironic/{directory}/zzz.conf", "[DEFAULT]\n")
    operator.append(CONDUCTOR, "pin_release_version = 29.0", "/etc/ironic/conf.d/zzz.conf")

    assert "/etc/ironic/conf.d/zzz.conf:3 has a leftover pin, 29.0" in operator.refused("unpin-rpc")

    operator.cloud.write(CONDUCTOR, "/etc/ironic/conf.d/zzz.conf", "")
    operator.append(CONDUCTOR, "pin_release_version = 29.0", "/etc/ironic/ironic.conf.d/zzz.conf")
    operator.run("unpin-rpc")
    assert operator.caps(CONDUCTOR) == {None}


def test_bobcats_ironic_is_never_given_its_own_number_which_it_rejects(deployed):
    operator = deployed(release="bobcat", target="caracal", **IRONIC)
    operator.run("pin-rpc")

    operator.cloud.power_off(CONDUCTOR)
    operator.cloud.power_on(CONDUCTOR)
    assert operator.cloud.services(CONDUCTOR)["ironic-conductor"].active

    operator.upgrade(CONDUCTOR)
    assert operator.starts(CONDUCTOR, "caracal") == {"23.0"}


def test_a_shard_is_blocked_by_what_ironics_own_pin_lets_it_offer(stock):
    operator = stock(release="zed", target="antelope", **IRONIC)
    operator.deploy()
    operator.upgrade_all()
    operator.run("unpin-rpc", project="nova")
    use_ironic(operator, "shard = one")

    found = operator.refused("pre-upgrade-check", target="caracal")
    assert "needs Ironic API 1.82 for [ironic] shard" in found and f"{API} offers 1.80" in found
    assert "Ironic's own pin is the cause" in found

    operator.run("unpin-rpc")
    operator.run("pre-upgrade-check", target="caracal")


def test_an_optional_feature_that_ironic_lacks_is_only_a_warning(stock):
    operator = stock(release="zed", target="antelope", **IRONIC)
    operator.upgrade(CONTROLLER, COMPUTE)
    operator.deploy("nova-cloud-controller", "nova-compute")
    use_ironic(operator, "endpoint_override = http://ironic-api-0:6385")

    warnings = operator.run("pre-upgrade-check", target="caracal")["warnings"]

    assert "Ironic offers API 1.80" in warnings and "until 1.82: shards" in warnings


def test_an_unknown_maximum_is_no_pass(deployed):
    operator = deployed(**IRONIC)
    use_ironic(operator)
    operator.run("pause", API)

    assert "that Ironic offers" in operator.refused("pre-upgrade-check", target="gazpacho")


def test_a_compute_whose_ironic_is_not_related_is_no_pass(deployed):
    operator = deployed(computes=1)
    use_ironic(operator)

    assert "relate this charm to ironic-api" in operator.refused("pre-upgrade-check", target="gazpacho")
