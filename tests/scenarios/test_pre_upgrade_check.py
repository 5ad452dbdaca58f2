"""One run lists every blocker, each with the unit, the cause and the cure."""

import pytest

from nova_rpc_pin.checks import preflight
from nova_rpc_pin.findings import Cause
from nova_rpc_pin.machine.observe import Observer
from nova_rpc_pin.machine.system.store import LocalUnit
from nova_rpc_pin.openstack.projects import IRONIC, NOVA
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.fleet import FleetData, FleetState
from nova_rpc_pin.protocol.order import Order, Orders
from nova_rpc_pin.protocol.report import OtherPin
from rigs.operator import CONTROLLER
from rigs.reports import NOW, unit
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
        ("nova-compute/3", "has stopped reporting", "excluded-hosts", "compute service set --down"),
        ("nova-compute/4", "is not mapped to a cell", "run discover-hosts"),
        ("nova-compute-cell2-0", "has no nova-rpc-pin unit", "juju integrate nova-rpc-pin"),
        (CONTROLLER, "`nova-status upgrade check`", "fails: Placement API"),
        ("cell2", "schema", "nova-manage db sync --local_cell"),
    ):
        assert any(all(word in line for word in words) for line in lines), words


def test_a_compute_that_is_a_release_behind_fails_the_check(upgraded):
    operator = upgraded(release="dalmatian", target="epoxy", but=LAST)

    assert f"{LAST} runs dalmatian, behind the rest on epoxy" in blockers(operator)


def test_ussuri_to_yoga_is_refused_with_the_releases_in_between(deployed):
    assert "upgrade to victoria, then wallaby, then xena, then yoga" in blockers(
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
    assert "conductors' own task calls" in warnings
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


STOCK_FILTERS = (
    "AvailabilityZoneFilter,ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,DifferentHostFilter,SameHostFilter"
)
ENABLED = "[filter_scheduler]\nenabled_filters = "


@pytest.mark.parametrize(
    "release, target, option, removed",
    [
        ("antelope", "bobcat", ENABLED, "AvailabilityZoneFilter"),
        ("antelope", "caracal", ENABLED, "AvailabilityZoneFilter"),
        ("ussuri", "victoria", "[DEFAULT]\nscheduler_default_filters = ", "RetryFilter"),
    ],
)
def test_a_removed_filter_blocks_and_no_other_text_is_repeated(deployed, release, target, option, removed):
    operator = deployed(release=release, computes=1)
    for name in (CONTROLLER, FIRST):
        operator.append(name, f"{option}hunter2, {removed} ,ComputeFilter\n")

    found = blockers(operator, target)

    assert f"{CONTROLLER} enables {removed}, which stops the scheduler of {target} from starting" in found
    assert "scheduler-default-filters" in found and FIRST not in found and "hunter2" not in found


@pytest.mark.parametrize(
    "release, target, text",
    [
        ("zed", "antelope", f"{ENABLED}AvailabilityZoneFilter"),
        ("antelope", "bobcat", "[DEFAULT]\nscheduler_default_filters = AvailabilityZoneFilter"),
        ("antelope", "bobcat", f"{ENABLED}AvailabilityZoneFilter\nenabled_filters = ComputeFilter"),
    ],
)
def test_a_filter_that_the_target_has_or_that_is_not_loaded_passes(deployed, release, target, text):
    operator = deployed(release=release, computes=1)
    operator.append(CONTROLLER, text)

    assert operator.run("pre-upgrade-check", target=target)["result"].startswith("safe to upgrade")


@pytest.mark.parametrize("more", ["", ",PciPassthroughFilter"])
def test_the_stock_charms_own_filters_get_only_a_warning(deployed, more):
    operator = deployed(release="antelope", computes=1)
    operator.append(CONTROLLER, f"{ENABLED}{STOCK_FILTERS}{more}\n")

    warnings = operator.run("pre-upgrade-check", target="bobcat")["warnings"]

    assert (
        "no longer has AvailabilityZoneFilter, which is enabled now. The stock charm removes it" in warnings
    )


def test_the_stock_filters_block_in_a_file_that_no_charm_rewrites(deployed):
    operator = deployed(release="antelope", computes=1)
    operator.append(CONTROLLER, f"{ENABLED}{STOCK_FILTERS}\n", f"{CONF}.d/filters.conf")

    assert "enables AvailabilityZoneFilter" in blockers(operator, "bobcat")


def test_a_removed_driver_blocks(deployed):
    operator = deployed(release="ussuri", computes=1)
    operator.append(FIRST, "[DEFAULT]\ncompute_driver = xenapi.XenAPIDriver\n", "/etc/nova/nova-compute.conf")

    assert f"{FIRST} uses the XenAPI driver, which is no longer part of victoria" in blockers(
        operator, "victoria"
    )


def test_every_other_pin_is_named_by_its_place_and_never_by_its_value(deployed):
    operator = deployed()
    extra = f"{CONF}.d/old.conf"
    operator.append(CONTROLLER, "[upgrade_levels]\nscheduler = 4.3\n", extra)
    for name in (FIRST, LAST):
        operator.append(name, "[upgrade_levels]\nconductor = yoga\n  hunter2\ncert = 2.0\nhunter2==\n", extra)

    found = blockers(operator)

    assert f"{CONTROLLER}: {extra}:3 pins scheduler" in found
    assert f"{FIRST}, {LAST}: {extra}:3 pins conductor" in found
    assert "hunter2" not in found and "yoga" not in found


def test_a_pin_that_harms_nothing_gets_a_warning_and_a_stray_line_is_not_repeated(deployed):
    operator = deployed(computes=1)
    extra = f"{CONF}.d/old.conf"
    operator.append(FIRST, "[upgrade_levels]\ncert = 2.0\nhunter2==\n", extra)

    warnings = operator.run("pre-upgrade-check", target="gazpacho")["warnings"]

    assert f"{FIRST}: {extra}:3 sets cert" in warnings and f"{extra}:4 sets an unknown option" in warnings
    assert "hunter2" not in warnings


@pytest.mark.parametrize("source, target, blocks", [("ocata", "pike", False), ("pike", "queens", True)])
def test_a_scheduler_pin_passes_only_for_the_upgrade_that_needs_it(source, target, blocks):
    report = unit(
        "controller/0", NOVA.level(BY_NAME[source]), None, other_pins=(OtherPin(CONF, "scheduler"),)
    )
    nova, ironic = FleetState(FleetData(NOVA, (report,)), Order()), FleetState(FleetData(IRONIC), Order())

    found = preflight.check(BY_NAME[target], Orders(), nova, ironic, NOW)

    assert any(blocker.cause is Cause.OTHER_PIN for blocker in found.blockers) == blocks


def test_no_value_from_the_file_reaches_a_report(deployed):
    operator = deployed(computes=1)
    operator.append(
        CONTROLLER, f"{ENABLED}RetryFilter,hunter2\n[upgrade_levels]\ncert = hunter2\nhunter2==\n"
    )
    host = operator.cloud.machine(CONTROLLER).host

    report = Observer(host, NOVA, LocalUnit(operator.ours(CONTROLLER), CONTROLLER)).observe()

    assert report and report.removed == ("RetryFilter",) and "hunter2" not in wire.encode(report)
    assert [pin.key for pin in report.other_pins] == ["cert", ""]


def test_the_other_principals_of_a_machine_are_named_until_its_nova_is_upgraded(deployed):
    operator = deployed()
    for agent, metadata in {
        "unit-ceph-osd-12": "name: ceph-osd\ndescription: |\n  subordinate: true\n",
        "unit-volumes-0": "name: cinder\nsubordinate: false\n",
        "unit-ovn-chassis-3": "name: ovn-chassis\nsubordinate: true\n",
        "unit-ntp-1": '"name": "ntp"\n"subordinate": !!bool "true"\n',
        "unit-nova-compute-0": "name: nova-compute\n",
        "machine-4": "",
    }.items():
        operator.cloud.write(FIRST, f"/var/lib/juju/agents/{agent}/charm/metadata.yaml", metadata)
    operator.tick()

    warnings = operator.run("pre-upgrade-check", target="gazpacho")["warnings"]
    assert f"Upgrading ceph-osd, volumes also upgrades Nova on the machines shared with {FIRST}," in warnings

    operator.run("pin-rpc")
    operator.upgrade(CONTROLLER, FIRST)
    assert "ceph-osd" not in operator.run("pre-upgrade-check", target="gazpacho")["warnings"]


@pytest.mark.parametrize(("controllers", "leader"), [(1, FIRST), (2, FIRST), (2, "nova-cloud-controller/1")])
def test_the_check_fails_if_the_controller_that_takes_the_census_has_died(deployed, controllers, leader):
    operator = deployed(controllers=controllers)
    operator.lead_from(leader)
    operator.cloud.pass_time(600)
    assert operator.run("pre-upgrade-check", target="gazpacho")["result"].startswith("safe")

    operator.cloud.power_off(CONTROLLER)
    operator.cloud.pass_time(300)

    assert f"{CONTROLLER} last read Nova's services table" in blockers(operator)
