"""One run lists every blocker, each with the unit, the cause and the cure."""

import pytest

from rigs.operator import CONTROLLER
from rigs.simulated.witness import CONF

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def blockers(operator, target="gazpacho"):
    return operator.refused("pre-upgrade-check", target=target)


@pytest.mark.parametrize("target", ["Gazpacho", 2026.1, "cloud:noble-gazpacho", "2026.1/stable"])
def test_a_sound_cloud_passes_and_is_left_as_it_was(deployed, target):
    operator = deployed(computes=1)

    results = operator.run("pre-upgrade-check", target=target)

    assert results["result"].startswith("safe to upgrade to gazpacho") and results["pins"] == "compute = 6.4"
    assert operator.pins() == {None} and operator.cloud.world.service_log == []


def test_one_run_lists_every_blocker(stock):
    operator = stock(release="dalmatian", computes=5, cell2_computes=1)
    cloud = operator.cloud
    operator.upgrade_all("epoxy", but=FIRST)
    operator.deploy("nova-cloud-controller", "nova-compute", "nova-cell-controller-cell2")
    cloud.power_off("nova-compute/3")
    cloud.databases.mapped.remove("nova-compute-4")
    cloud.databases.checks["Placement API"] = "Failure"
    cloud.databases.cells["cell2"].schema -= 1
    operator.append(LAST, "[upgrade_levels]\ncompute = yoga\n")
    operator.append("nova-compute/2", "[upgrade_levels]\ncompute = Epoxy\n")

    lines = blockers(operator).splitlines()

    for words in (
        (FIRST, "runs dalmatian, behind", "upgrade it to epoxy first"),
        (LAST, f"{CONF}:10 has a leftover pin", "delete that line"),
        ("nova-compute/2", f"{CONF}:10 sets a pin that no service can use", "delete that line"),
        ("nova-compute/3", "has stopped reporting", "openstack compute service delete"),
        ("nova-compute/4", "no cell has mapped", "run discover-hosts"),
        ("nova-compute-cell2-0", "has no nova-rpc-pin unit", "juju integrate nova-rpc-pin"),
        (CONTROLLER, "`nova-status upgrade check`", "fails: Placement API"),
        ("cell2", "schema", "nova-manage db sync --local_cell"),
    ):
        assert any(all(word in line for word in words) for line in lines), words


def test_a_compute_that_is_a_release_behind_fails_the_check(upgraded):
    operator = upgraded(release="dalmatian", target="epoxy", but=LAST)

    assert f"{LAST} runs dalmatian, behind the rest on epoxy" in blockers(operator)


def test_ussuri_to_yoga_is_refused_with_the_releases_in_between(deployed):
    assert "go by victoria, then wallaby, then xena, then yoga" in blockers(
        deployed(release="ussuri"), "yoga"
    )


@pytest.mark.parametrize("target", ["epoxy", "caracal"])
def test_a_target_that_is_not_newer_is_refused(deployed, target):
    assert "already runs epoxy" in blockers(deployed(computes=1), target)


def test_yoga_on_focal_must_upgrade_ubuntu_before_zed(deployed):
    found = blockers(deployed(release="yoga", series="focal"), "zed")

    assert f"zed is not packaged for Ubuntu 20.04, which {CONTROLLER}" in found
    assert "upgrade Ubuntu to 22.04 first" in found


def test_a_principal_unit_whose_subordinate_has_not_reported_is_a_blocker(deployed):
    operator = deployed()
    operator.juju.add_unit("nova-compute")
    operator.cloud.power_off("nova-compute/2")

    assert "nova-compute/2 has not reported" in blockers(operator)


def test_the_pin_of_the_last_upgrade_is_a_blocker(upgraded):
    operator = upgraded(computes=1)

    assert "epoxy, is still on; run unpin-rpc" in blockers(operator, "hibiscus")


def test_a_nova_status_that_hangs_is_no_pass(deployed):
    operator = deployed(computes=1)
    operator.cloud.machine(CONTROLLER).hung.add("nova-status")
    operator.tick()

    assert "has an unknown result: no answer" in blockers(operator)


def test_the_check_passes_on_the_run_after_a_fix(deployed):
    operator = deployed(computes=1)
    operator.cloud.databases.checks["Cells v2"] = "Failure"
    operator.tick()
    assert "fails: Cells v2" in blockers(operator)

    operator.cloud.databases.checks["Cells v2"] = "Warning"
    operator.ask("pre-upgrade-check", target="gazpacho")
    operator.cloud.settle()

    assert "warns: Cells v2" in operator.run("pre-upgrade-check", target="gazpacho")["warnings"]


def test_it_warns_of_what_the_pin_disables_breaks_and_cannot_cure(deployed):
    warnings = deployed(release="yoga").run("pre-upgrade-check", target="antelope")["warnings"]

    assert "Nova refuses: rebuilding a volume-backed guest" in warnings
    assert "rebuild fails on antelope before 27.2.0" in warnings
    assert "No pin covers object versions" in warnings and "conductors' own task calls" in warnings
    assert "charms support one release at a time" in warnings


@pytest.mark.parametrize("package, broken", [("27.1.0", True), ("27.2.0", False)])
def test_a_point_release_that_is_broken_while_pinned_is_told_from_its_fix(deployed, package, broken):
    operator = deployed(release="zed", target="antelope", computes=1)
    operator.cloud.archive["antelope"] = operator.cloud.archive["antelope"]._replace(nova=package)
    operator.upgrade(CONTROLLER)

    warnings = operator.run("pre-upgrade-check", target="antelope")["warnings"]

    assert ("rebuild fails on antelope before 27.2.0" in warnings) == broken


def test_it_gives_the_upgrade_order(deployed):
    operator = deployed(zones=2, cell2_computes=1, ironic_conductors=1)

    steps = operator.run("pre-upgrade-check", target="gazpacho")["order"].splitlines()

    assert [step.rpartition(": ")[2] for step in steps] == [
        "ironic-conductor/0",
        "ironic-api/0",
        "nova-cell-controller-cell2/0",
        CONTROLLER,
        FIRST,
        LAST,
        "nova-compute-cell2/0",
    ]
