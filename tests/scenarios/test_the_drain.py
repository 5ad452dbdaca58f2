"""A compute takes no new guests during its turn, and takes them again afterwards."""

FIRST = "nova-compute/0"


def drained(operator):
    return [row.host for row in operator.cloud.databases.cells["cell1"].rows.values() if row.drained]


def test_each_compute_is_disabled_when_it_stops_and_enabled_by_the_end(deployed):
    operator, seen = deployed(), []
    operator.upgrade_all()
    operator.cloud.world.observers.append(
        lambda e: (e.kind, e.subject) == ("stop", "nova-compute") and seen.append(drained(operator))
    )

    operator.run("unpin-rpc")

    assert seen == [["nova-compute-0"], ["nova-compute-1"]] and drained(operator) == []


def test_a_halted_roll_leaves_no_compute_disabled(deployed):
    operator = deployed()
    operator.upgrade_all()
    operator.cloud.break_service(FIRST, "nova-compute")

    operator.run("unpin-rpc")

    assert "did not come back" in operator.status() and drained(operator) == []
