"""The online data migrations, once nothing old is left to read the data."""

from rigs.operator import CONTROLLER


def owed(operator):
    databases = operator.cloud.databases
    return {each.name for each in (databases.ironic, *databases.cells.values()) if each.batches_owed}


def test_it_is_refused_while_the_cloud_is_mixed_or_pinned(upgraded):
    operator = upgraded(computes=1, but="nova-compute/0")

    assert "nova-compute/0 still runs epoxy" in operator.refused("migrate-data")
    operator.upgrade("nova-compute/0")
    assert "run unpin-rpc first" in operator.refused("migrate-data")

    assert owed(operator) == {"cell0", "cell1"}


def test_it_migrates_every_cell_and_ironic_and_shows_progress(upgraded):
    operator = upgraded(computes=1, cell2_computes=1, ironic_conductors=1)
    operator.run("unpin-rpc")
    assert owed(operator) == {"cell0", "cell1", "cell2", "ironic"}
    assert "may not have run yet" in operator.run("pre-upgrade-check", target="hibiscus")["warnings"]

    operator.ask("migrate-data")
    operator.until(lambda: f"migrating data on {CONTROLLER}: batch 1 done" in operator.status())
    operator.run("migrate-data")

    assert owed(operator) == set() and operator.status().startswith("active")
    assert "may not have run yet" not in operator.run("pre-upgrade-check", target="hibiscus")["warnings"]


def test_a_failed_migration_names_its_cell_and_can_be_repeated(upgraded):
    operator = upgraded(computes=1)
    operator.run("unpin-rpc")
    cell = operator.cloud.databases.cells["cell1"]
    cell.migrations_fail = True

    operator.run("migrate-data")
    assert operator.status().startswith("blocked") and "failed in cell1" in operator.status()

    cell.migrations_fail = False
    operator.run("migrate-data")
    assert owed(operator) == set() and operator.status() == "active: gazpacho on 2 units, not pinned"


def test_a_crash_of_ironics_migrations_is_not_taken_for_progress(upgraded):
    operator = upgraded(computes=1, ironic_conductors=1)
    operator.run("unpin-rpc")
    operator.cloud.databases.ironic.migrations_fail = True

    operator.ask("migrate-data")
    operator.cloud.pass_time(120)

    assert operator.status().startswith("blocked") and "ironic-dbsync crashed" in operator.status()
