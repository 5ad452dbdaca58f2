"""What the table says of going from one release to another."""

import re

import pytest

from nova_rpc_pin.openstack import hop
from nova_rpc_pin.openstack.changes import CHANGES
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
        ("antelope gazpacho", "jammy", "bobcat, caracal, Ubuntu 24.04, dalmatian, epoxy, flamingo, gazpacho"),
        ("bobcat flamingo", None, "caracal, Ubuntu 24.04, dalmatian, epoxy, flamingo"),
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


def warnings(releases, package=""):
    source, target = pair(releases)
    return list(hop.warnings(source, target, package))


@pytest.mark.parametrize(
    "releases, kind, row",
    [
        ("newton ocata", "Before it can start", "the placement API"),
        ("queens rocky", "does not start", "ExactCoreFilter, ExactDiskFilter, ExactRamFilter"),
        ("rocky stein", "While pinned", "cold migration fails on stein before 19.0.3"),
        ("stein train", "Before it can start", "placement as a service of its own"),
        ("stein train", "does not start", "CoreFilter, DiskFilter, RamFilter"),
        ("stein train", "Nova refuses", "minimum-bandwidth port"),
        ("stein train", "Until the computes are upgraded", "NUMA topology"),
        ("ussuri victoria", "does not start", "AggregateRamFilter, RetryFilter"),
        ("ussuri victoria", "no longer has", "XenAPI"),
        ("yoga antelope", "with or without a pin", "live migration between a yoga host and a newer one"),
        ("antelope bobcat", "does not start", "AvailabilityZoneFilter"),
        ("antelope caracal", "does not start", "AvailabilityZoneFilter"),
        ("epoxy gazpacho", "Until the computes are upgraded", "a sound device; live migration with a vTPM"),
        ("epoxy gazpacho", "task calls", "volume attach"),
        ("ussuri victoria", "While releases are mixed", "LP 2097359"),
    ],
)
def test_what_a_hop_changes_is_in_the_one_sentence_of_its_kind(releases, kind, row):
    (sentence,) = (each for each in warnings(releases) if kind in each)

    assert row in sentence


@pytest.mark.parametrize(
    "releases, package, words",
    [
        ("antelope bobcat", "", "Nova refuses"),
        ("bobcat caracal", "", "AvailabilityZoneFilter"),
        ("zed antelope", "", "yoga host"),
        ("yoga antelope", "", "fails on zed"),
        ("rocky stein", "2:19.0.3-0ubuntu1", "fails on stein"),
        ("epoxy flamingo", "", "task calls"),
    ],
)
def test_a_hop_is_not_warned_of_what_does_not_apply(releases, package, words):
    assert [each for each in warnings(releases, package) if words in each] == []


def test_the_warnings_of_any_hop_can_be_read_in_a_minute():
    hops = [f"{a.name} {b.name}" for a in RELEASES for b in RELEASES if hop.is_supported(a, b)]

    assert max(len(" ".join(warnings(each)).split()) for each in hops) <= 200


def test_every_change_has_a_release_and_a_source():
    for change in CHANGES:
        assert change.release in BY_NAME
        assert re.fullmatch(r"LP \d{7}|\S+-[0-9a-f]{16}\.yaml|[a-z_/]+(\.py)?", change.source), change
