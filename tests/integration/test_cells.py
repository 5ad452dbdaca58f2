"""Two cells, each with its own database, queue and conductor, upgraded one after the other."""

import json

import pytest

from rigs.cloud import Layout, OperationFailed
from rigs.operator import CONTROLLER

NOT_ON_STOCK_CHARMS = "nova-cell-controller is a reactive charm, and the lab has no second cell for it"
LAYOUT = Layout(computes=1, cell2_computes=1)
NEAR, CONDUCTOR, FAR = "nova-compute/0", "nova-cell-controller-cell2/0", "nova-compute-cell2/0"
EVERY_UNIT = (CONTROLLER, NEAR, CONDUCTOR, FAR)


def boot_in_both_cells(cloud):
    for unit in (NEAR, FAR):
        cloud.nova.boot(unit)


def test_the_check_finds_an_unmapped_host_and_a_schema_that_is_behind(operator, cloud):
    cloud.unmap(FAR)
    cloud.cell("cell2").rewind_schema()
    operator.deploy()

    check = operator.ask("pre-upgrade-check", target="gazpacho")

    assert check.failed and "for 2 reasons" in check.message
    assert f"{FAR} is not mapped to a cell" in check.message and "the schema of cell cell2" in check.message
    assert check.results["order"].startswith(f"1. cell-conductors, cell2: {CONDUCTOR}\n2. controllers")
    with pytest.raises(OperationFailed):
        cloud.nova.boot(FAR)


def test_discover_hosts_maps_it(operator, cloud):
    assert operator.run("discover-hosts")["hosts"] == cloud.host_name(FAR)

    assert "mapped" not in operator.run("rpc-status")["nova"]
    boot_in_both_cells(cloud)


def test_boots_work_under_a_cell_conductor_that_is_newer_than_the_top_level(operator, cloud):
    operator.run("pin-rpc")

    operator.upgrade(CONDUCTOR)

    assert cloud.services(CONDUCTOR)["nova-conductor"].release == "gazpacho"
    assert operator.caps(CONDUCTOR) == {"6.4"}
    boot_in_both_cells(cloud)


def test_the_top_level_stays_pinned_after_the_first_cell_is_done(operator, cloud):
    for unit in (CONTROLLER, NEAR):
        operator.upgrade(unit)
        boot_in_both_cells(cloud)

    assert operator.status().endswith(f"waiting for {FAR} in cell2; cell1 1/1, cell2 1/2")
    assert f"{FAR} still runs epoxy" in operator.refused("unpin-rpc")
    assert "the cloud is, or may be, mixed" in operator.refused("migrate-data")


def test_the_second_cell_follows(operator, cloud):
    operator.upgrade(FAR)

    assert operator.status() == "active: all 4 units run gazpacho: run unpin-rpc"
    boot_in_both_cells(cloud)


def test_an_unreachable_cell_holds_the_pin_and_is_named(operator, cloud):
    runs = operator.runs(*EVERY_UNIT)
    cloud.cell("cell2").cut_off()

    assert not operator.ask("unpin-rpc").failed
    # Actions queue behind hooks, so this one shows that no hook waits for the cell.
    meanwhile = json.loads(operator.run("rpc-status", format="json")["status"])["nova"]

    assert meanwhile["pin"]["cap"] == "6.4"
    assert operator.status().startswith("blocked: the database of cell cell2 is unreachable: no answer in")
    cloud.cell("cell2").reconnect()
    assert operator.runs(*EVERY_UNIT) == runs and operator.caps(*EVERY_UNIT) == {"6.4"}


def test_once_it_is_back_both_cells_are_unpinned(operator, cloud):
    operator.run("unpin-rpc")

    assert operator.status() == "active: gazpacho on 4 units, not pinned"
    assert operator.caps(CONTROLLER) == {"auto"} and operator.caps(NEAR, CONDUCTOR, FAR) == {None}
    boot_in_both_cells(cloud)


def test_migrate_data_reaches_every_cell(operator, cloud):
    cells = [cloud.cell("cell1"), cloud.cell("cell2")]
    for cell in cells:
        cell.add_old_data()
    assert all(cell.has_old_data() for cell in cells)

    operator.run("migrate-data")

    assert not any(cell.has_old_data() for cell in cells)


def test_the_check_passes_now_that_the_cell_conductor_has_synced_its_schema(operator):
    assert "may not have run yet" not in operator.run("pre-upgrade-check", target="hibiscus")["warnings"]
