"""The cap is on before new code starts, and stays on for as long as anything is older."""

import pytest

from rigs.cloud import OperationFailed
from rigs.operator import CONTROLLER
from rigs.simulated.witness import CONF, DROP_IN

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def test_pinning_a_uniform_cloud_restarts_nothing(deployed):
    operator = deployed()

    assert "no restart" in operator.run("pin-rpc")["result"]

    assert operator.pins() == {"6.4"} and operator.cloud.world.service_log == []
    assert operator.status() == "active: pinned to epoxy (6.4) on 3 units; safe to upgrade"


def test_a_compute_stays_capped_when_its_principal_regenerates_nova_conf(upgraded):
    operator = upgraded(but=LAST)
    before = operator.runs(FIRST)

    operator.configure("nova-compute", debug=True)

    assert operator.runs(FIRST) != before and operator.starts(FIRST, "gazpacho") == {"6.4"}
    operator.cloud.nova.live_migrate(operator.cloud.nova.boot(FIRST), LAST)


def test_new_packages_under_an_old_process_count_as_old(upgraded):
    operator = upgraded(but=LAST)

    operator.cloud.machine(LAST).apt.upgrade("gazpacho", restart=False)
    operator.cloud.settle()

    assert f"2/3 run gazpacho; waiting for {LAST}" in operator.status()
    assert f"{LAST} has gazpacho installed, but nova-compute started" in operator.refused("unpin-rpc")
    assert operator.pins() == {"6.4"} and operator.restarted() == []


def test_pause_and_resume_bring_an_old_process_onto_its_new_packages(upgraded):
    operator = upgraded(but=LAST)
    operator.cloud.machine(LAST).apt.upgrade("gazpacho", restart=False)

    operator.run("pause", operator.ours(LAST))
    operator.run("resume", operator.ours(LAST))

    assert operator.starts(LAST, "gazpacho") == {"6.4"}
    assert operator.status() == "active: all 3 units run gazpacho: run unpin-rpc"


def test_a_stale_auto_is_restarted_though_its_file_has_not_changed(stock):
    operator = stock()
    operator.upgrade_all()
    operator.deploy()
    conf = operator.cloud.read(CONTROLLER, CONF)
    assert operator.in_force(CONTROLLER) == {"6.4"}

    operator.run("unpin-rpc")

    assert operator.restarted() == [CONTROLLER] and operator.in_force() == {"6.5"}
    assert operator.cloud.read(CONTROLLER, CONF) == conf


def test_auto_is_not_restarted_until_every_row_shows_the_new_version(upgraded):
    operator = upgraded()
    row = operator.cloud.databases.cells["cell1"].rows["nova-compute-1", "nova-compute"]
    new, row.release = row.release, operator.cloud.archive["epoxy"]

    operator.ask("unpin-rpc")
    operator.cloud.pass_time(30)
    assert operator.restarted() == [] and f"{LAST} as old" in operator.status()

    row.release = new
    operator.cloud.settle()
    assert operator.in_force() == {"6.5"}


def test_a_pin_left_on_an_upgraded_cloud_is_never_plain_ready(upgraded):
    operator = upgraded()

    operator.cloud.pass_time(3600)

    assert operator.status() == "active: all 3 units run gazpacho: run unpin-rpc"
    assert "pinned to epoxy" in operator.status_beside(FIRST)
    assert operator.in_force() == {"6.4"} and operator.restarted() == []


def test_a_leftover_pin_is_reported_with_its_file_and_line(deployed):
    operator = deployed()

    operator.append(FIRST, "[upgrade_levels]\ncompute = yoga\n")

    line = operator.cloud.read(FIRST, CONF).splitlines().index("compute = yoga") + 1
    for status in operator.status(), operator.status_beside(FIRST):
        assert status.startswith(f"blocked: {FIRST}: {CONF}:{line} has a leftover pin, yoga")


def test_a_leftover_pin_that_was_deleted_is_restarted_away(deployed):
    operator = deployed()
    clean = operator.cloud.read(FIRST, CONF)
    operator.append(FIRST, "[upgrade_levels]\ncompute = yoga\n")
    operator.cloud.machine(FIRST).systemd.systemctl(["restart", "nova-compute"])
    operator.cloud.write(FIRST, CONF, clean)
    operator.tick()
    assert f"still capped on {FIRST}: run unpin-rpc" in operator.status()

    operator.run("unpin-rpc")

    assert operator.in_force() == {"6.4"} and LAST not in operator.restarted()


@pytest.mark.parametrize("way", ["upgrade", "dpkg_install"])
@pytest.mark.parametrize("replaces_conf", [False, True])
def test_packages_that_come_with_no_pin_rpc_and_no_juju_event_start_pinned(deployed, way, replaces_conf):
    operator = deployed()
    operator.upgrade(CONTROLLER)
    operator.cloud.power_off(CONTROLLER)  # No leader is left to give an order.
    apt = operator.cloud.machine(FIRST).apt
    apt.replaces_conf = replaces_conf

    getattr(apt, way)("gazpacho")

    assert operator.starts(FIRST, "gazpacho") == {"6.4"}


def test_dpkg_on_the_very_first_machine_starts_pinned_and_is_reported(deployed):
    operator = deployed()

    operator.cloud.machine(CONTROLLER).apt.dpkg_install("gazpacho")
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["reload", "apache2"])
    operator.cloud.settle()

    assert operator.starts(CONTROLLER, "gazpacho") == {"6.4"}
    assert "pinned to epoxy (6.4); 1/3 run gazpacho" in operator.status()


def test_a_point_release_pins_nothing(deployed):
    operator = deployed()
    archive = operator.cloud.archive
    archive["epoxy"] = archive["epoxy"]._replace(nova="31.1.0")

    operator.cloud.machine(FIRST).apt.upgrade("epoxy")
    operator.cloud.settle()

    assert operator.cloud.machine(FIRST).apt.installed["nova"].nova == "31.1.0"
    assert operator.pins() == {None} and operator.status() == "active: epoxy on 3 units, not pinned"


def test_a_pin_that_came_too_late_blocks_until_pin_rpc_restarts_just_the_upgraded_units(stock):
    operator = stock()
    operator.upgrade(CONTROLLER, FIRST)
    nova = operator.cloud.nova
    server = nova.boot(FIRST)
    with pytest.raises(OperationFailed):
        nova.live_migrate(server, LAST)

    operator.deploy()
    assert operator.pin_on(FIRST) == "6.4" and operator.restarted() == []
    for unit in CONTROLLER, FIRST:
        status = operator.status_beside(unit)
        assert status.startswith(f"blocked: {unit}") and status.endswith("run pin-rpc")
    assert operator.status().startswith("blocked: ") and "run pin-rpc" in operator.status()

    operator.run("pin-rpc")
    assert operator.restarted() == [CONTROLLER, FIRST]
    nova.live_migrate(server, LAST)


def test_an_erased_pin_is_back_before_the_service_starts(upgraded):
    operator = upgraded(but=LAST)
    machine = operator.cloud.machine(FIRST)
    machine.disk.remove(DROP_IN)
    machine.disk.remove("/etc/nova-rpc-pin/nova.env")

    machine.systemd.systemctl(["restart", "nova-compute"])

    assert operator.caps(FIRST) == {"6.4"}


def test_a_unit_that_goes_two_releases_ahead_keeps_the_oldest_pin(deployed):
    operator = deployed(release="yoga")

    operator.upgrade(CONTROLLER, FIRST, release="zed")
    operator.upgrade(CONTROLLER, FIRST, release="antelope")

    assert operator.starts(FIRST, "zed") == operator.starts(FIRST, "antelope") == {"6.0"}
    assert operator.status().startswith("active: pinned to yoga (6.0); 2/3 run antelope")


def test_pin_rpc_moves_the_pin_up_for_the_next_hop_with_no_restart(upgraded):
    operator = upgraded(release="yoga", target="zed")

    operator.run("pin-rpc")
    assert operator.pins() == {"6.1"} and operator.restarted() == []

    operator.upgrade_all("antelope")
    assert operator.starts(FIRST, "antelope") == {"6.1"}
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.2"}


def test_an_abandoned_upgrade_is_unpinned_with_no_restart(deployed):
    operator = deployed()
    operator.run("pin-rpc")

    operator.run("unpin-rpc")

    assert operator.pins() == {None} and operator.cloud.world.service_log == []
    assert operator.status() == "active: epoxy on 3 units, not pinned"


def test_a_release_newer_than_the_table_is_pinned_and_unpinned(deployed):
    operator = deployed(release="hibiscus", target="future")

    operator.upgrade_all()
    assert operator.starts(FIRST, "future") == {"6.5"}
    assert operator.status() == "active: all 3 units run 2027.1: run unpin-rpc"

    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.6"}
    operator.run("pin-rpc")
    assert operator.pins() == {"6.6"}


def test_a_compute_newer_than_its_conductor_is_named(deployed):
    operator = deployed()

    operator.upgrade(FIRST)

    assert operator.status().startswith(f"blocked: {FIRST} runs gazpacho, which is newer than its conductor")
    assert f"upgrade {CONTROLLER}" in operator.status()
