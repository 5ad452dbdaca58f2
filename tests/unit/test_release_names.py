"""From what people type, and what dpkg says, to a release."""

import pytest

from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack import releases
from nova_rpc_pin.openstack.projects import IRONIC, NOVA
from nova_rpc_pin.openstack.versions import Version


@pytest.mark.parametrize(
    "text",
    [
        "caracal",
        " CARACAL\n",
        "2024.1",
        "2024.1/stable",
        "stable/2024.1",
        "cloud:jammy-caracal",
        "cloud:jammy-caracal/proposed",
        "cloud:jammy-updates/caracal",
        "OpenStack 2024.1 (Caracal)",
    ],
)
def test_a_release_as_people_type_it(text):
    assert releases.parse_release(text).name == "caracal"


@pytest.mark.parametrize("text", ["", "distro", "jammy", "latest/edge", "carcal", "2024.3", "29", "icehouse"])
def test_what_names_no_release_is_never_guessed_at(text):
    with pytest.raises(InputError, match="unknown release"):
        releases.parse_release(text)


def test_two_releases_in_one_name_are_ambiguous():
    with pytest.raises(InputError, match="names bobcat and caracal"):
        releases.parse_release("2023.2 (Caracal)")


@pytest.mark.parametrize(
    "project, version, name",
    [
        (NOVA, "1:2014.2.4-0ubuntu1~cloud0", "juno"),
        (NOVA, "1:2015.1.4-0ubuntu2", "kilo"),
        (NOVA, "2:21.0.0~b3~git2020041013.57ff308d6d-0ubuntu2", "ussuri"),
        (NOVA, "3:25.2.1-0ubuntu2.3+esm1", "yoga"),
        (NOVA, "2:26.2.2-1~deb12u3", "zed"),
        (NOVA, "29.0.1", "caracal"),
        (NOVA, "3:35.0.0-0ubuntu1", "2027.1"),
        (IRONIC, "1:20.1.0-0ubuntu1", "yoga"),
        (IRONIC, "1:21.1.0-3", "zed"),
        (IRONIC, "1:21.4.0-0ubuntu1", "antelope"),
        (IRONIC, "1:24.1.1-0ubuntu1", "caracal"),
    ],
)
def test_the_release_of_a_package(project, version, name):
    upstream = releases.Upstream.parse(version)

    assert releases.name_of(project.release_of(upstream.version)) == name and not upstream.snapshot


def test_a_snapshot_after_a_tag_is_marked_as_one():
    assert releases.Upstream.parse("3:31.0.0+git2025070714.1c03429337-0ubuntu1").snapshot


@pytest.mark.parametrize("version", ["", "yoga", "3:", "29", "29.0.1 30.0.0", "\u0662\u0669.0.1"])
def test_what_is_no_package_version(version):
    with pytest.raises(InputError):
        releases.Upstream.parse(version)


def test_versions_compare_as_numbers():
    assert Version.parse("5.11") > Version.parse("5.3") and Version.parse("1.100") > Version.parse("1.99")


@pytest.mark.parametrize(
    "project, value, cap",
    [
        (NOVA, "yoga", (6, 0)),
        (NOVA, "5.11", (5, 11)),
        (NOVA, "Yoga", None),
        (NOVA, "2023.1", None),
        (NOVA, "", None),
        (NOVA, "6.4 # for now", None),
        (IRONIC, "zed", (21, 1)),
        (IRONIC, "2024.1", (24, 1)),
    ],
)
def test_what_a_value_in_a_file_means_to_the_service(project, value, cap):
    assert project.meaning(value) == cap
