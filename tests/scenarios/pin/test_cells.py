"""The top level waits for every cell."""

from rigs.operator import CONTROLLER

CONDUCTOR, FAR = "nova-cell-controller-cell2/0", "nova-compute-cell2/0"
CELLS = {"computes": 1, "cell2_computes": 1}


def test_one_old_compute_in_another_cell_holds_the_top_level(upgraded):
    operator = upgraded(but=FAR, **CELLS)

    assert f"waiting for {FAR} in cell2; cell1 1/1, cell2 1/2" in operator.status()
    assert FAR in operator.refused("unpin-rpc")
    assert operator.caps(CONTROLLER, CONDUCTOR) == {"6.4"}
    operator.cloud.nova.boot(FAR)


def test_a_compute_ahead_of_a_cells_conductor_is_named_though_no_controller_can_tell_its_cell(deployed):
    operator = deployed(**CELLS)
    operator.cloud.model.remove_relation("nova-rpc-pin:juju-info", "nova-cloud-controller")
    operator.tick()

    operator.upgrade(CONTROLLER, FAR)
    operator.tick()

    assert operator.status().startswith(
        f"blocked: {FAR} runs gazpacho, which is newer than the conductor on {CONDUCTOR}"
    )


def test_an_unreachable_cell_holds_the_pin_and_is_named(upgraded):
    operator = upgraded(**CELLS)
    cell = operator.cloud.databases.cells["cell2"]
    cell.reachable = False

    operator.run("unpin-rpc")
    assert operator.status().startswith("blocked: the database of cell cell2 is unreachable")
    assert operator.pins() == {"6.4"} and operator.restarted() == []

    cell.reachable = True
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.5"}


def test_an_unreachable_cell_fails_the_pre_upgrade_check(deployed):
    operator = deployed(**CELLS)
    operator.cloud.databases.cells["cell2"].reachable = False
    operator.tick()

    assert "cell cell2 is unreachable" in operator.refused("pre-upgrade-check", target="gazpacho")


def test_an_unmapped_compute_is_reported_and_mapped_on_request(deployed):
    operator = deployed(**CELLS)
    operator.juju.add_unit("nova-compute-cell2")
    operator.tick()
    assert "nova-compute-cell2-1 is not mapped to a cell" in operator.run("rpc-status")["nova"]
    assert "nova-compute-cell2-1" not in operator.cloud.databases.mapped

    assert operator.run("discover-hosts")["hosts"] == "nova-compute-cell2-1"

    operator.cloud.nova.boot("nova-compute-cell2/1")
    assert "mapped" not in operator.run("rpc-status")["nova"]
