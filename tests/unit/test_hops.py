"""What the table says of going from one release to another."""

import pytest

from nova_rpc_pin.openstack import hop
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.openstack.table import RELEASES


def pair(text):
    return [BY_NAME[name] for name in text.split()]


@pytest.mark.parametrize(
    "releases, supported",
    [
        ("pike queens", True),
        ("antelope caracal", True),
        ("yoga antelope", True),
        ("xena zed", False),
        ("bobcat dalmatian", False),
        ("antelope epoxy", False),
        ("zed zed", False),
        ("zed yoga", False),
    ],
)
def test_the_supported_skew(releases, supported):
    assert hop.is_supported(*pair(releases)) == supported


@pytest.mark.parametrize(
    "releases, series, route",
    [
        ("xena antelope", "focal", "yoga, Ubuntu 22.04, zed, antelope"),
        ("antelope gazpacho", "jammy", "caracal, Ubuntu 24.04, epoxy, gazpacho"),
        ("bobcat flamingo", None, "caracal, Ubuntu 24.04, epoxy, flamingo"),
    ],
)
def test_the_route(releases, series, route):
    assert ", ".join(hop.route(*pair(releases), series)) == route


def test_every_step_from_juno_on_is_supported_and_packaged():
    here, series = RELEASES[0], "trusty"
    for step in hop.route(RELEASES[0], RELEASES[-1]):
        if step.startswith("Ubuntu"):
            series = here.ubuntu[here.ubuntu.index(series) + 1]
            continue
        assert hop.is_supported(here, BY_NAME[step])
        assert hop.not_packaged(here, BY_NAME[step], "it", series) is None
        here = BY_NAME[step]
    assert here is RELEASES[-1]


@pytest.mark.parametrize(
    "releases, pins",
    [
        ("newton ocata", {"compute": "4.13"}),
        ("ocata pike", {"compute": "4.13", "scheduler": "4.3"}),
        ("pike queens", {"compute": "4.17"}),
        ("victoria wallaby", {"compute": "5.12"}),
    ],
)
def test_the_pins(releases, pins):
    assert hop.pins(*pair(releases)) == pins


def test_a_pin_that_changes_no_version_disables_nothing():
    assert hop.disabled(*pair("antelope bobcat")) == []
