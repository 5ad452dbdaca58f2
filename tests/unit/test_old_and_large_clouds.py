"""Clouds that are too old or too large to simulate, put to the core as reports."""

from dataclasses import replace

import pytest

from nova_rpc_pin.checks import preflight
from nova_rpc_pin.findings import Cause
from nova_rpc_pin.openstack.projects import IRONIC, NOVA
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.openstack.versions import Version
from nova_rpc_pin.protocol import leader, requests
from nova_rpc_pin.protocol.fleet import FleetData, FleetState
from nova_rpc_pin.protocol.inputs import Inputs
from nova_rpc_pin.protocol.options import Options
from nova_rpc_pin.protocol.order import Order, Orders
from nova_rpc_pin.protocol.report import Report, Role, Service
from nova_rpc_pin.protocol.rollout import hosts
from nova_rpc_pin.views import overview, status

NOW = 1_800_000_000


def report(unit, release, role=Role.COMPUTE, service="nova-compute", cap=None, **facts):
    level = (IRONIC if service.startswith("ironic") else NOVA).level(BY_NAME[release])
    services = (Service(service, True, level, cap and Version.parse(cap)),)
    series = BY_NAME[release].ubuntu[-1]
    return Report(unit, unit, unit, unit, role, series=series, installed=level, services=services, **facts)


def check(target, nova, ironic=()):
    tallies = (
        FleetState(FleetData(NOVA, tuple(nova)), Order()),
        FleetState(FleetData(IRONIC, tuple(ironic)), Order()),
    )
    return preflight.check(BY_NAME[target], Orders(), *tallies, NOW)


@pytest.mark.parametrize("cells_v1", [True, False])
def test_a_kilo_api_over_juno_computes_is_lockstep_only_under_cells_v1(cells_v1):
    api = report("api/0", "kilo", Role.CONTROLLER, "nova-api", cells_v1=cells_v1)

    found = check("kilo", [api, report("compute/0", "juno")])

    lockstep = [blocker for blocker in found.blockers if "lockstep: stop every Nova service" in str(blocker)]
    assert [blocker.unit for blocker in lockstep] == ["api/0"] * cells_v1


def queens_over_ironic(release, offers, cap=None):
    offered = offers and (Version(1, 1), Version.parse(offers))
    api = report("ironic-api/0", release, Role.IRONIC_API, "ironic-api", cap, ironic_api=offered)
    return check("queens", [report("compute/0", "pike", ironic_filters=())], [api]).blockers


def test_queens_nova_is_blocked_by_an_ironic_that_is_pinned_to_pike():
    (blocker,) = queens_over_ironic("queens", "1.34", cap="9.1")

    assert blocker.what == "Nova queens needs Ironic API 1.37, and ironic-api/0 offers 1.34"
    assert "Ironic's own pin is the cause" in blocker.cure and "unpin-rpc" in blocker.cure


def test_queens_nova_is_blocked_by_pikes_ironic():
    assert "upgrade Ironic to queens" in queens_over_ironic("pike", "1.34")[0].cure


def test_an_unknown_maximum_is_no_pass():
    assert [blocker.cause for blocker in queens_over_ironic("queens", None)] == [Cause.IRONIC_UNKNOWN]


@pytest.mark.parametrize("offers", ["1.37", "1.100"])
def test_an_ironic_that_offers_enough_passes(offers):
    assert queens_over_ironic("queens", offers) == []


@pytest.mark.parametrize("filters, blocked", [(("conductor_group",), True), ((), False)])
def test_a_conductor_group_that_would_be_dropped_blocks(filters, blocked):
    offered = (Version(1, 1), Version(1, 38))

    found = check("stein", [report("compute/0", "rocky", ironic_filters=filters, ironic_api=offered)])

    assert ["1.46 for [ironic] conductor_group" in str(each) for each in found.blockers] == [True] * blocked


def test_a_gateway_is_upgraded_before_the_computes():
    nova = [report("gateway/0", "pike", Role.GATEWAY, "nova-api-metadata"), report("compute/0", "pike")]

    assert check("queens", nova).order == ["gateways: gateway/0", "computes: compute/0"]


@pytest.fixture
def one_old_of_300():
    pin = NOVA.level(BY_NAME["epoxy"])
    units = [report(f"compute/{n}", "gazpacho", cap="6.4", pin=pin, zone=f"z{n % 3}") for n in range(300)]
    units[17] = report("compute/17", "epoxy", pin=pin)
    fleet = FleetData(NOVA, tuple(units))
    return fleet, leader.next_order(Order(), fleet, Options(), NOW)


def test_one_old_host_of_300_holds_the_pin_and_heads_the_table(one_old_of_300):
    fleet, order = one_old_of_300
    tally = FleetState(fleet, order)

    at = Inputs(tally, Options(), NOW, order.serial)
    shown = status.of_application(order, at, FleetState(FleetData(IRONIC), Order()))
    table = overview.table(overview.describe(shown, order, tally, Options())).splitlines()

    assert shown.message == "pinned to epoxy (6.4); 299/300 run gazpacho; waiting for compute/17"
    assert len(table) == 8 and table[4].startswith("compute/17 ")
    with pytest.raises(requests.Refused):
        leader.next_order(order, fleet, Options(), NOW, requests.Unpin())


def test_with_it_excluded_the_rest_roll_in_batches_that_stay_inside_a_zone(one_old_of_300):
    (fleet, order), policy = one_old_of_300, Options(excluded=("compute/17",))

    order = leader.next_order(order, fleet, policy, NOW, requests.Unpin())

    canary, *ahead = hosts.waves(order, order.roll, Inputs(FleetState(fleet, order), policy, NOW, 0))
    assert len(order.roll.turns) == len(canary) == 1
    assert sum(map(len, ahead)) == 298 and max(map(len, ahead)) == 30
    assert all(len({unit.zone for unit in wave}) == 1 for wave in ahead)


def test_a_leader_grants_nothing_on_remembered_reports(one_old_of_300):
    (fleet, order), policy = one_old_of_300, Options(excluded=("compute/17",))

    order = leader.next_order(order, replace(fleet, afresh=False), policy, NOW, requests.Unpin())

    assert order.roll.turns == () and not order.roll.cleared
