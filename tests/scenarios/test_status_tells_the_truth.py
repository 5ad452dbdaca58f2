"""An active status hides no danger, a message goes once it is acted on, and no action claims more than it did."""

import pytest

from nova_rpc_pin.machine.system import systemd
from nova_rpc_pin.machine.system.host import HostError
from rigs.operator import APP, CONTROLLER

C0, C1 = "nova-compute/0", "nova-compute/1"
CONDUCTOR = "ironic-conductor/0"


def test_a_dead_host_blocks_though_nothing_is_pinned(deployed):
    operator = deployed()
    operator.cloud.power_off(C1)
    operator.cloud.pass_time(600)

    assert C1 in operator.refused("pre-upgrade-check", target="gazpacho")
    assert operator.status().startswith(f"blocked: {C1} has stopped reporting to Nova")


def test_paused_controllers_fail_the_check_and_are_not_safe(deployed):
    operator = deployed(controllers=3)
    operator.run("pin-rpc")
    for number in (1, 2):
        operator.run("pause", f"nova-cloud-controller/{number}")

    refusal = operator.refused("pre-upgrade-check", target="gazpacho")

    assert "nova-cloud-controller/1 is not running" in refusal and "nova-cloud-controller/2" in refusal
    assert operator.status().startswith(
        "waiting: pinned to epoxy (6.4) on 5 units, but not yet safe to upgrade"
    )


def test_a_stopped_conductor_is_named_before_the_computes_that_it_silences(deployed):
    operator = deployed()
    operator.run("pause", CONTROLLER)
    operator.cloud.pass_time(600)

    assert operator.status().startswith(f"blocked: {CONTROLLER} is not running nova-conductor")


def test_releases_that_no_pin_can_join_block_though_nobody_ran_the_check(deployed):
    operator = deployed(release="antelope", target="epoxy")

    operator.upgrade(CONTROLLER)

    assert operator.status().startswith(f"blocked: {C0} runs antelope, which is too far behind epoxy")
    assert operator.status_beside(CONTROLLER).startswith("blocked")


def test_what_would_fail_the_check_is_not_called_safe(deployed):
    operator = deployed()
    operator.cloud.databases.checks["Placement API"] = "Failure"
    operator.tick()

    operator.run("pin-rpc")

    assert "but not safe to upgrade: `nova-status upgrade check`" in operator.status()


def test_between_two_hops_status_asks_for_migrate_data_which_then_works(upgraded):
    operator = upgraded(release="caracal", target="dalmatian")

    operator.run("pin-rpc")
    assert operator.status().endswith("on 3 units; run migrate-data before the next upgrade")

    operator.run("migrate-data")
    assert not operator.cloud.cell("cell1").has_old_data() and operator.status().endswith("; safe to upgrade")


def test_a_halt_whose_cure_names_this_charm_still_says_how_to_go_on(stock):
    operator = stock(cell2_computes=1)
    operator.deploy("nova-cloud-controller", "nova-compute", "nova-cell-controller-cell2")
    operator.upgrade_all(but="nova-compute-cell2/0")

    operator.run("unpin-rpc")

    assert operator.status().endswith(f"`juju integrate {APP} <its application>`; then run unpin-rpc")


def test_a_halt_for_a_dead_row_goes_when_the_row_is_deleted(upgraded):
    operator = upgraded(but=C1)
    operator.cloud.power_off(C1)
    operator.juju.remove_unit(C1, force=True)
    operator.cloud.settle()
    operator.run("unpin-rpc")
    assert "which has stopped reporting" in operator.status()

    operator.cloud.nova.delete_service(C1)
    operator.tick()

    assert operator.status() == "blocked: the roll halted, but no known fault remains; run unpin-rpc to go on"


@pytest.mark.parametrize(("unit", "service"), [(C0, "nova-compute"), (CONTROLLER, "apache2")])
def test_a_halt_for_an_unhealthy_unit_goes_when_it_is_repaired(upgraded, unit, service):
    operator = upgraded()
    operator.cloud.break_service(unit, service)
    operator.run("unpin-rpc")
    operator.tick()
    assert operator.status().endswith("fix it, then run unpin-rpc")

    operator.cloud.repair_service(unit, service)
    operator.cloud.machine(unit).systemd.systemctl(["restart", service])
    operator.tick()

    assert operator.status().endswith("no known fault remains; run unpin-rpc to go on")
    assert operator.status_beside(unit).startswith("active")


def test_a_halt_for_a_late_unit_goes_when_it_is_back(upgraded):
    operator = upgraded()
    operator.run("unpin-rpc", pause_after="first")
    operator.lead_from(CONTROLLER)
    operator.cloud.power_off(C0)
    operator.run("unpin-rpc")
    operator.cloud.pass_time(1200)
    assert "did not finish its turn in time" in operator.status()

    operator.cloud.power_on(C0)
    operator.cloud.settle()

    assert operator.status().endswith("no known fault remains; run unpin-rpc to go on")


@pytest.mark.parametrize("what", ["application", "relation"])
def test_novas_roll_does_not_wait_for_an_ironic_that_has_gone(upgraded, what):
    operator = upgraded(computes=1, ironic_conductors=1)
    operator.cloud.break_service(CONDUCTOR, "ironic-conductor")
    operator.run("unpin-rpc")
    assert "the roll of Ironic must finish first" in operator.status()

    for app in ("ironic-conductor", "ironic-api"):
        if what == "application":
            operator.remove(app)
        else:
            operator.juju.cli("remove-relation", APP, app)
    operator.cloud.settle()
    operator.run("unpin-rpc")

    assert operator.status() == "active: gazpacho on 2 units, not pinned"


def test_pause_and_resume_work_while_the_packages_cannot_be_read(deployed):
    operator = deployed()
    operator.cloud.machine(C0).hung.add("dpkg-query")

    assert operator.run("pause", operator.ours(C0)) == {"result": "paused nova-compute"}
    assert not operator.cloud.services(C0)["nova-compute"].active

    assert operator.run("resume", operator.ours(C0))["result"].startswith("resumed nova-compute")
    assert operator.cloud.services(C0)["nova-compute"].active


def test_pause_fails_when_systemd_does_not_answer(deployed):
    operator = deployed()
    operator.cloud.machine(C0).hung.add("systemctl")

    assert operator.refused("pause", operator.ours(C0)) == "systemctl did not finish in 30 s"


def test_pin_rpc_does_not_say_that_an_unreadable_unit_needs_no_restart(deployed):
    operator = deployed()
    operator.cloud.machine(C1).hung.add("dpkg-query")
    operator.tick()

    assert operator.run("pin-rpc")["result"].endswith(f"what runs on {C1} is unknown: see status")


def test_discover_hosts_does_not_say_that_none_is_unmapped_when_it_cannot_tell(deployed):
    operator = deployed()
    operator.cloud.databases.api.cut_off()
    operator.tick()

    assert "cannot be listed" in operator.run("discover-hosts")["result"]


@pytest.mark.parametrize("action", ["pin-rpc", "unpin-rpc"])
def test_a_project_that_the_cloud_lacks_is_refused(deployed, action):
    operator = deployed()
    before = dict(operator.peers.bags[APP])

    assert operator.refused(action, project="ironic") == "project=ironic, but no unit has reported Ironic"
    assert operator.peers.bags[APP] == before


def test_a_page_of_a_table_is_refused(deployed):
    assert deployed(computes=1).refused("rpc-status", page=2) == "only format=json has pages"


def test_a_wake_up_that_keeps_failing_is_logged_and_later_ones_are_tried(deployed):
    operator = deployed()
    machine = operator.cloud.machine(C0)
    machine.hung.add("juju-exec")
    machine.systemd.systemctl(["stop", "nova-compute"])
    operator.cloud.settle()

    machine.hung.clear()
    machine.apt.upgrade("gazpacho")
    operator.cloud.settle()

    assert "Could not trigger a hook" in operator.logs() and "gazpacho" in operator.status_beside(C0)


def test_a_wake_up_that_cannot_be_launched_does_not_swallow_the_next(deployed):
    machine = deployed().cloud.machine(C0)
    machine.hung.add("systemd-run")

    for _ in range(2):
        with pytest.raises(HostError):
            systemd.wake(machine.host)


def test_a_failed_mapping_of_hosts_is_not_logged_as_done(deployed):
    operator = deployed()
    operator.juju.add_unit("nova-compute")
    operator.tick()
    operator.cloud.machine(CONTROLLER).failing.add("nova-manage cell_v2 discover_hosts")

    operator.run("discover-hosts")
    operator.tick()

    assert "Could not map the unmapped hosts" in operator.logs() and "Ran nova-manage" not in operator.logs()


def test_pin_rpc_does_what_status_asked_it_for_while_an_old_host_may_be_hiding(upgraded):
    operator = upgraded(but=C1)
    operator.juju.add_unit("nova-compute")
    operator.run("pause", C1)
    operator.upgrade(C1)
    assert "nova-compute/2 runs nova-compute above the cap of epoxy; run pin-rpc" in operator.status()

    operator.run("pin-rpc")

    assert operator.restarted() == ["nova-compute/2"] and "above the cap" not in operator.status()


def test_a_conductor_that_needs_only_its_restart_is_not_said_to_need_an_upgrade(deployed):
    operator = deployed()
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho", restart=False)

    operator.upgrade(C0)

    assert operator.status().startswith(f"blocked: {CONTROLLER} has gazpacho installed, but nova-conductor")


def test_an_auto_that_an_old_row_held_down_is_restarted_though_the_pin_came_after_the_upgrade(stock):
    operator = stock()
    operator.run("pause", C1)
    operator.upgrade_all()
    operator.deploy()
    operator.run("pin-rpc")
    operator.run("resume", C1)

    operator.run("unpin-rpc")

    assert operator.in_force() == {"6.5"}


def test_an_auto_that_started_before_the_charm_came_and_found_no_cell_is_restarted_under_the_pin(stock):
    operator = stock()
    operator.upgrade(CONTROLLER)
    operator.cloud.cell("cell1").reachable = False
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["restart", "apache2"])
    operator.cloud.cell("cell1").reachable = True
    operator.deploy()
    assert "6.5" in operator.in_force(CONTROLLER)

    assert "on auto, which may be above the cap of epoxy; run pin-rpc" in operator.status()
    operator.run("pin-rpc")

    assert operator.in_force() == {"6.4"}


def test_a_unit_that_has_not_reported_in_the_middle_of_an_upgrade_is_not_called_active(upgraded):
    operator = upgraded(but=C1)
    operator.juju.add_unit("nova-compute")
    operator.cloud.power_off("nova-compute/2")
    operator.tick()

    assert (
        operator.status().startswith("waiting: ") and "nova-compute/2 has not reported" in operator.status()
    )


def test_the_death_of_the_only_controller_shows_until_it_is_back(upgraded):
    operator = upgraded(computes=1)
    operator.lead_from("nova-compute/0")

    operator.cloud.power_off(CONTROLLER)
    operator.cloud.pass_time(7200)
    assert operator.status().startswith(f"blocked: {CONTROLLER} last read Nova's services table")

    operator.cloud.power_on(CONTROLLER)
    operator.tick()
    assert operator.status() == "active: all 2 units run gazpacho: run unpin-rpc"


def all_that_is_said(operator):
    refusal = operator.refused("pre-upgrade-check", target="gazpacho")
    return f"{operator.status()}\n{refusal}\n{operator.run('rpc-status')}"


def calls_a_compute_dead(text):
    return "service delete" in text or any(f"{unit} has stopped reporting" in text for unit in (C0, C1))


@pytest.mark.parametrize("related", [("nova-compute",), ()], ids=["with our unit", "without"])
def test_a_compute_ahead_of_its_conductor_is_not_called_dead(stock, related):
    operator = stock()
    operator.deploy("nova-cloud-controller", *related)
    operator.upgrade(C0)
    operator.cloud.pass_time(600)

    said = all_that_is_said(operator)

    assert f"through the older conductor on {CONTROLLER}" in said and not calls_a_compute_dead(said)


def test_a_compute_whose_conductor_only_lacks_its_restart_is_not_called_dead(deployed):
    operator = deployed()
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho", restart=False)
    operator.upgrade(C0)
    operator.cloud.pass_time(600)

    assert not calls_a_compute_dead(all_that_is_said(operator))


def test_computes_are_not_called_dead_while_their_conductor_is_stopped_or_just_after(deployed):
    operator = deployed()
    operator.run("pause", CONTROLLER)
    operator.cloud.pass_time(600)
    said = all_that_is_said(operator)
    assert f"the conductor on {CONTROLLER} is down" in said and not calls_a_compute_dead(said)

    operator.run("resume", CONTROLLER)
    assert not calls_a_compute_dead(operator.status())

    operator.tick()
    assert operator.status().startswith("active")


def test_a_cell_conductor_that_lost_power_explains_only_its_own_cell(deployed):
    operator = deployed(cell2_computes=1)
    operator.cloud.power_off("nova-cell-controller-cell2/0")
    operator.cloud.power_off(C1)
    operator.cloud.pass_time(600)

    refusal = operator.refused("pre-upgrade-check", target="gazpacho")

    assert "the conductor on nova-cell-controller-cell2/0 is down" in refusal
    assert "nova-compute-cell2" not in refusal and f"{C1} has stopped reporting" in refusal


def test_a_dead_old_compute_is_still_called_dead_beside_one_that_is_ahead(deployed):
    operator = deployed()
    operator.upgrade(C0)
    operator.cloud.power_off(C1)
    operator.cloud.pass_time(600)

    refusal = operator.refused("pre-upgrade-check", target="gazpacho")

    assert "--down nova-compute-1 " in refusal and "--down nova-compute-0 " not in refusal


def test_an_auto_that_started_while_an_old_compute_was_forced_down_is_a_danger_once_that_is_back(stock):
    operator, old = stock(), "nova-compute/1"
    operator.cloud.power_off(old)
    operator.cloud.nova.force_down(old)
    operator.upgrade(CONTROLLER, "nova-compute/0")
    for action in ("pause", "resume"):
        operator.run(action, CONTROLLER)
    operator.deploy()

    operator.cloud.power_on(old)
    operator.cloud.nova.force_down(old, down=False)
    operator.tick()

    assert operator.in_force(CONTROLLER) == {"6.5"}
    assert operator.status_beside(CONTROLLER).startswith("blocked") and "run pin-rpc" in operator.status()
    operator.run("pin-rpc")
    assert operator.in_force() == {"6.4"}


def test_a_pin_from_an_upgrade_that_this_leader_never_saw_is_not_safe_to_upgrade_on(upgraded):
    operator = upgraded(but=C1)
    operator.remove(APP)  # The cap stays, since the cloud is mixed.
    operator.cloud.settle()
    operator.upgrade(C1)
    operator.deploy()

    operator.run("pin-rpc")
    assert "not safe to upgrade: the pin of the last upgrade, epoxy, is still on" in operator.status()

    operator.run("pin-rpc")
    assert operator.pins() == {"6.5"} and operator.status().endswith("safe to upgrade")
