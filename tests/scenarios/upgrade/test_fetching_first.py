"""What apt can do or find out while a host still serves is done before its stop."""

import pytest

from rigs.operator import CONTROLLER

OTHER, FIRST, SECOND = "nova-cloud-controller/1", "nova-compute/0", "nova-compute/1"
ASKED = {"release": "gazpacho", "origin": "cloud:noble-gazpacho"}


def test_every_host_downloads_once_and_before_any_of_its_services_stops(cloud):
    operator = cloud(computes=2)
    seen = {unit: [] for unit in operator.principals()}
    units = {operator.cloud.machine(unit): unit for unit in seen}

    def observe(effect):
        if effect.kind in ("download", "stop"):
            seen[units[effect.machine]].append(effect.kind)

    operator.cloud.world.observers.append(observe)
    assert operator.go().code == 0

    assert {unit: (kinds[0], kinds.count("download")) for unit, kinds in seen.items()} == dict.fromkeys(
        seen, ("download", 1)
    )


@pytest.mark.parametrize("pinned", [False, True])
def test_a_release_that_the_archive_lacks_is_found_before_anything_changes(cloud, pinned):
    operator = cloud(computes=2)
    if pinned:
        operator.run("pin-rpc")
    before = operator.status(), operator.runs(*operator.principals())

    with operator.cloud.archive_without("gazpacho"):
        ended = operator.go()

    assert ended.code == 1 and f"{CONTROLLER} cannot be upgraded: E: The repository" in ended.err
    assert (operator.status(), operator.runs(*operator.principals())) == before
    changing = (words for words in operator.station.calls if words[0] in ("config", "refresh"))
    assert [words for words in changing if "--format=json" not in words] == []
    assert operator.go().code == 0


@pytest.mark.parametrize("unit", [CONTROLLER, OTHER])
def test_no_controller_stops_while_any_of_them_cannot_download(cloud, unit):
    operator = cloud(computes=1)
    before = operator.runs(CONTROLLER, OTHER)

    with operator.cloud.failing(unit, "download"):
        ended = operator.go()

    assert ended.code == 1 and f"{unit} cannot be upgraded: E: You don't have enough" in ended.err
    assert operator.runs(CONTROLLER, OTHER) == before and "No host is out of service." in ended.err
    assert operator.go().code == 0


def test_a_compute_that_cannot_download_fails_its_turn_untouched(cloud):
    operator = cloud(computes=3)
    before = operator.runs(SECOND)

    with operator.cloud.failing(SECOND, "download"):
        ended = operator.go("--max-failures=1", "--before-host=true")

    assert ended.code == 1 and f"{SECOND}: fetch-packages failed" in ended.err
    assert operator.runs(SECOND) == before and operator.serves(SECOND)
    assert operator.upgraded() == [CONTROLLER, OTHER, FIRST, "nova-compute/2"]
    assert "--before-host" not in ended.err
    assert operator.go().code == 0


def test_an_upgraded_unit_fetches_nothing(cloud):
    operator = cloud(controllers=1, computes=1)
    operator.upgrade(CONTROLLER)

    with operator.cloud.archive_without("gazpacho"):
        told = operator.run("fetch-packages", operator.ours(CONTROLLER), **ASKED)

    assert told["result"] == f"{CONTROLLER} needs no packages for gazpacho"


@pytest.mark.parametrize("origin", ["gazpacho", "ppa:someone/nova", "cloud:noble-gazpacho main\ndeb x"])
def test_an_origin_of_another_form_is_refused(cloud, origin):
    operator = cloud(controllers=1, computes=1)

    why = operator.refused("fetch-packages", operator.ours(FIRST), **{**ASKED, "origin": origin})

    assert why.startswith("origin must be distro, like cloud:jammy-caracal, or like `deb ")
