"""Peers, the units that Juju means there to be, and the rows of Nova's database."""

import json

from rigs.operator import APP, CONTROLLER

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def dead_and_old(upgraded):
    operator = upgraded(but=LAST)
    operator.cloud.power_off(LAST)
    operator.tick()
    return operator


def unpinned_without_it(upgraded):
    operator = dead_and_old(upgraded)
    operator.cloud.nova.force_down(LAST)
    operator.configure(excluded_hosts="nova-compute-1")
    operator.run("unpin-rpc")
    return operator


def test_an_old_host_that_is_powered_off_holds_the_pin_and_is_named(upgraded):
    operator = dead_and_old(upgraded)

    assert operator.status() == (
        f"blocked: {LAST} has stopped reporting to Nova; bring it back, or add {LAST} to excluded-hosts and run "
        "`openstack --os-compute-api-version 2.11 compute service set --down nova-compute-1 nova-compute`"
    )
    assert f"add {LAST} to excluded-hosts" in operator.refused("unpin-rpc")
    assert operator.pins() == {"6.4"}


def test_excluding_it_is_not_enough_while_its_row_holds_auto_down(upgraded):
    operator = dead_and_old(upgraded)
    operator.configure(excluded_hosts=LAST)

    operator.run("unpin-rpc")

    assert operator.status().startswith(f"blocked: {LAST} is excluded")
    assert "compute service set --down nova-compute-1 nova-compute" in operator.status()
    assert operator.pins() == {"6.4"} and operator.restarted() == []


def test_excluded_and_forced_down_it_releases_the_pin(upgraded):
    operator = unpinned_without_it(upgraded)

    assert operator.in_force(CONTROLLER, FIRST) == {"6.5"}
    assert operator.status() == "active: gazpacho on 2 units, not pinned; 1 excluded"


def test_an_auto_that_saw_an_old_row_before_we_did_is_restarted_by_the_next_unpin(upgraded):
    operator = unpinned_without_it(upgraded)
    operator.cloud.nova.force_down(LAST, False)
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["restart", "nova-scheduler"])
    operator.tick()
    operator.cloud.nova.force_down(LAST)
    operator.tick()

    assert "6.4" in operator.in_force(CONTROLLER) and f"still capped on {CONTROLLER}" in operator.status()

    operator.run("unpin-rpc")
    assert operator.in_force(CONTROLLER) == {"6.5"} and "not pinned" in operator.status()


def test_if_it_returns_old_the_pin_is_written_again_and_status_asks_for_pin_rpc(upgraded):
    operator = unpinned_without_it(upgraded)
    restarted = operator.restarted()

    operator.cloud.power_on(LAST)
    operator.cloud.settle()
    assert operator.pins() == {"6.4"} and operator.restarted() == restarted
    assert operator.status().startswith("blocked") and "run pin-rpc" in operator.status()

    operator.run("pin-rpc")
    assert operator.in_force() == {"6.4"}


def test_an_old_host_that_runs_cannot_be_excluded(upgraded):
    operator = upgraded(but=LAST)
    operator.cloud.nova.force_down(LAST)
    operator.configure(excluded_hosts=LAST)

    assert f"{LAST} still runs epoxy" in operator.refused("unpin-rpc")
    assert operator.pins() == {"6.4"}


def test_a_stopped_unit_is_judged_by_what_is_installed(upgraded):
    operator = upgraded(but=LAST)

    operator.run("pause", LAST)

    assert f"{LAST} still runs epoxy" in operator.refused("unpin-rpc")


def test_the_row_of_a_removed_unit_is_named_with_the_command_that_deletes_it(upgraded):
    operator = upgraded(but=LAST)
    operator.juju.remove_unit(LAST)
    operator.cloud.settle()
    operator.cloud.machine(LAST).power_off()
    operator.tick()

    operator.run("unpin-rpc")
    assert operator.status().startswith(
        "blocked: Nova still lists nova-compute on nova-compute-1, which has stopped"
    )
    assert "openstack compute service delete" in operator.status() and operator.pins() == {"6.4"}

    operator.cloud.nova.delete_service(LAST)
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.5"}


def test_a_compute_without_our_subordinate_is_named_before_anything_is_pinned(stock):
    operator = stock(computes=1)
    operator.deploy("nova-cloud-controller")
    operator.tick()

    assert operator.status() == (
        "waiting: epoxy on 1 unit, not pinned; nova-compute on nova-compute-0 has no nova-rpc-pin unit; "
        "add one with `juju integrate nova-rpc-pin <its application>`"
    )

    operator.integrate(APP, "nova-compute")
    operator.cloud.settle()
    assert operator.status() == "active: epoxy on 2 units, not pinned"


def test_an_old_compute_without_our_subordinate_holds_the_pin(stock):
    operator = stock(cell2_computes=1, computes=1)
    operator.deploy("nova-cloud-controller", "nova-compute", "nova-cell-controller-cell2")
    operator.upgrade_all(but="nova-compute-cell2/0")

    operator.run("unpin-rpc")

    assert operator.status().startswith("blocked: nova-compute on nova-compute-cell2-0 has no nova-rpc-pin")
    assert operator.pin_on(FIRST) == "6.4" and operator.restarted() == []


def test_a_unit_that_juju_has_yet_to_start_holds_the_pin(upgraded):
    operator = upgraded()
    operator.juju.add_unit("nova-compute")
    operator.cloud.power_off("nova-compute/2")

    assert "nova-compute/2 has not reported" in operator.refused("unpin-rpc")
    assert operator.in_force() == {"6.4"}


def test_the_package_decides_and_not_etc_openstack_release(stock):
    operator = stock(release="zed", computes=1)
    operator.cloud.write(FIRST, "/etc/openstack-release", "OPENSTACK_CODENAME=yoga\n")

    operator.deploy()

    assert operator.status_beside(FIRST) == "active: zed, not pinned"


def test_packages_that_change_between_two_reads_in_one_hook_are_reported_new(deployed, monkeypatch):
    operator = deployed(computes=1)
    operator.upgrade(CONTROLLER)
    machine = operator.cloud.machine(FIRST)
    query = machine.apt.dpkg_query

    def answer_then_upgrade(arguments):
        answer = query(arguments)
        monkeypatch.undo()
        machine.apt.dpkg_install("gazpacho", restart=False)
        return answer

    monkeypatch.setattr(machine.apt, "dpkg_query", answer_then_upgrade)
    told = operator.ask("rpc-status", operator.ours(FIRST), format="json").results["status"]

    (unit,) = (unit for unit in json.loads(told)["nova"]["units"] if unit["unit"] == FIRST)
    assert (unit["installed"], unit["running"]) == ("gazpacho", "epoxy")


def test_an_unpin_that_overtakes_the_report_of_an_old_newcomer_grants_nothing(upgraded):
    operator = upgraded()
    model, leader = operator.cloud.model, operator.agent(CONTROLLER)
    operator.configure("nova-compute", openstack_origin=operator.cloud.origin("epoxy"))
    model.run_action(leader.name, "unpin-rpc")
    operator.cloud.step(leader)
    assert model.app(APP).status.message.startswith("unpinning")

    operator.juju.add_unit("nova-compute")
    operator.cloud.settle()

    assert operator.restarted() == [] and operator.pins() == {"6.4"}
    assert "nova-compute/2" in operator.status()


def test_an_old_newcomers_report_that_the_leader_has_not_heard_refuses_the_unpin(upgraded):
    operator = upgraded()
    model, leader = operator.cloud.model, operator.agent(CONTROLLER)
    operator.configure("nova-compute", openstack_origin=operator.cloud.origin("epoxy"))
    operator.juju.add_unit("nova-compute")
    while others := [unit for unit in model.runnable() if unit is not leader]:
        operator.cloud.step(others[0])

    assert "nova-compute/2" in operator.refused("unpin-rpc")
    assert operator.restarted() == [] and operator.pins() == {"6.4"}


def test_another_controller_takes_the_census_when_the_first_is_dead_and_excluded(upgraded):
    operator = upgraded(controllers=2, computes=1)
    operator.cloud.power_off(CONTROLLER)
    operator.configure(excluded_hosts=CONTROLLER)

    operator.run("unpin-rpc")

    assert operator.restarted() == ["nova-cloud-controller/1", FIRST] and operator.in_force() == {"6.5"}
