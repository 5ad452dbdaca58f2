"""In nova.conf where that lasts, and beside it where a charm would erase it."""

import pytest

from rigs.operator import CONTROLLER
from rigs.simulated.witness import CONF, DROP_IN

UNIT = "nova-compute/0"
BY_HAND = "[DEFAULT]\r\nhost = nova-compute-0\r\n[upgrade_levels]\r\ncompute: auto\r\n[api]\r\n# café"


@pytest.fixture
def hand_written(deployed):
    operator = deployed(computes=1)
    operator.cloud.write(UNIT, CONF, BY_HAND)
    return operator


def test_a_file_that_juju_maintains_is_left_alone_and_its_auto_is_beaten(deployed):
    operator = deployed(computes=1)
    conf = operator.cloud.read(CONTROLLER, CONF)

    operator.run("pin-rpc")
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["restart", "nova-conductor", "apache2"])

    assert operator.cloud.read(CONTROLLER, CONF) == conf
    caps = operator.cloud.loaded_caps(CONTROLLER)
    assert caps["nova-conductor"] == caps["apache2"] == "6.4"
    assert operator.cloud.machine(CONTROLLER).systemd.services["apache2"].environment == {}


def test_any_other_file_is_pinned_in_place_and_gets_its_bytes_back(hand_written):
    operator, cloud = hand_written, hand_written.cloud
    operator.upgrade(CONTROLLER)

    cloud.machine(UNIT).apt.upgrade("gazpacho")
    cloud.settle()
    assert operator.starts(UNIT, "gazpacho") == {"6.4"} and cloud.read(UNIT, DROP_IN) is None

    operator.run("unpin-rpc")
    assert cloud.read(UNIT, CONF) == BY_HAND and operator.in_force() == {"6.5"}


def test_changing_pin_location_moves_the_pin_and_restarts_nothing(hand_written):
    operator, cloud = hand_written, hand_written.cloud
    operator.run("pin-rpc")

    operator.configure(pin_location="drop-in")
    assert cloud.read(UNIT, CONF) == BY_HAND and "compute = 6.4" in cloud.read(UNIT, DROP_IN)

    operator.configure(pin_location="nova.conf")
    assert "compute = 6.4" in cloud.read(UNIT, CONF) and cloud.read(UNIT, DROP_IN) is None
    assert cloud.world.service_log == []


def test_nova_conf_is_refused_for_a_file_that_juju_maintains_and_the_pin_still_holds(upgraded):
    operator = upgraded(options={"pin_location": "nova.conf"}, but="nova-compute/1")

    assert operator.status_beside(UNIT).startswith("blocked: pin-location is nova.conf, but Juju maintains")
    assert "6.4" not in operator.cloud.read(UNIT, CONF) and operator.caps(UNIT) == {"6.4"}


def test_a_file_that_outranks_the_pin_is_named(hand_written):
    later = "/etc/nova/nova-compute.conf"
    hand_written.append(UNIT, "[upgrade_levels]\ncompute = 6.5\n", later)

    hand_written.run("pin-rpc")

    assert hand_written.status().startswith(f"blocked: {UNIT}: {later}:5 overrides the pin")


def test_an_edit_made_while_pinned_in_place_outlasts_the_unpin(hand_written):
    hand_written.run("pin-rpc")
    hand_written.append(UNIT, "max_limit = 5\n")

    hand_written.run("unpin-rpc")

    assert hand_written.cloud.read(UNIT, CONF) == f"{BY_HAND}\nmax_limit = 5\n"


def test_a_pin_in_place_outlasts_a_package_that_replaces_the_file(hand_written):
    hand_written.run("pin-rpc")
    apt = hand_written.cloud.machine(UNIT).apt
    apt.replaces_conf = True

    apt.upgrade("gazpacho")

    assert hand_written.starts(UNIT, "gazpacho") == {"6.4"}
