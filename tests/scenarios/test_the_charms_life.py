"""Refresh, a new Ubuntu, scaling, reboots, twins and removal. None restarts anything."""

import pytest

from rigs.operator import APP, CONTROLLER
from rigs.simulated.witness import CONF, DROP_IN

FIRST, LAST = "nova-compute/0", "nova-compute/1"
JOBS = "/usr/local/lib/nova-rpc-pin/jobs.pyz"


def remove(operator):
    operator.juju.remove_application(APP)
    operator.cloud.settle()


def test_upgrade_charm_renews_our_files_and_keeps_the_pin(upgraded):
    operator = upgraded(but=LAST)
    status, jobs = operator.status(), operator.cloud.read(FIRST, JOBS)
    operator.cloud.write(FIRST, JOBS, "of the last revision")

    operator.refresh(APP, operator.cloud.charm())

    assert operator.cloud.read(FIRST, JOBS) == jobs and operator.status() == status
    assert operator.pins() == {"6.4"} and operator.restarted() == []


def test_an_ordinary_hook_leaves_the_programs_of_another_revision_alone(upgraded):
    operator = upgraded(but=LAST)
    operator.cloud.write(FIRST, JOBS, "of a twin that was refreshed first")

    operator.tick()

    assert operator.cloud.read(FIRST, JOBS) == "of a twin that was refreshed first"


def test_a_roll_carries_on_through_upgrade_charm(upgraded):
    operator = upgraded()
    operator.unpin_until_restarted(CONTROLLER)

    operator.refresh(APP, operator.cloud.charm())

    assert operator.restarted() == [CONTROLLER, FIRST, LAST] and operator.in_force() == {"6.5"}


@pytest.mark.filterwarnings("ignore:.*series-upgrade events will not be emitted")
def test_the_pin_and_the_apt_hook_outlast_an_upgrade_of_ubuntu(upgraded):
    operator = upgraded(release="xena", target="yoga")
    machine = operator.cloud.model.unit(FIRST).machine.id

    operator.juju.cli("upgrade-machine", machine, "prepare", "ubuntu@22.04", "--yes")
    operator.cloud.settle()
    assert f"{FIRST} is in a series upgrade" in operator.refused("unpin-rpc")

    operator.juju.cli("upgrade-machine", machine, "complete")
    operator.cloud.settle()
    assert operator.pins() == {"6.0"} and operator.status() == "active: all 3 units run yoga: run unpin-rpc"

    operator.run("unpin-rpc")
    operator.cloud.machine(FIRST).apt.upgrade("zed")
    assert operator.starts(FIRST, "zed") == {"6.0"}


def test_a_new_unit_in_a_mixed_cloud_is_pinned_and_asks_for_its_restart(upgraded):
    operator, new = upgraded(but=LAST), "nova-compute/2"

    operator.juju.add_unit("nova-compute")  # Its principal starts Nova before any subordinate is there.
    operator.cloud.settle()
    assert operator.pin_on(new) == "6.4" and operator.restarted() == []
    assert operator.status().startswith(f"blocked: {new} runs nova-compute above the cap")

    operator.run("pin-rpc")
    assert operator.restarted() == [new] and operator.in_force() == {"6.4"}


def test_removing_the_last_old_unit_makes_the_cloud_ready(upgraded):
    operator = upgraded(but=LAST)

    operator.cloud.power_off(LAST)
    operator.cloud.nova.delete_service(LAST)
    operator.juju.remove_unit(LAST, force=True)
    operator.cloud.settle()

    assert operator.status() == "active: all 2 units run gazpacho: run unpin-rpc"


def test_a_whole_cloud_reboots_pinned(upgraded):
    operator = upgraded(but=LAST)
    status = operator.status()

    for switch in operator.cloud.power_off, operator.cloud.power_on:
        for unit in operator.principals():
            switch(unit)
    operator.cloud.settle()

    assert operator.caps(*operator.principals()) == {"6.4"} and operator.status() == status


def with_twins(upgraded, **how):
    operator = upgraded(**how)
    model = operator.cloud.model
    origin = {"openstack-origin": operator.cloud.origin("gazpacho")}
    operator.juju.deploy("nova-compute", "twin", to=model.unit(FIRST).machine.id, config=origin)
    conf = operator.cloud.read(FIRST, CONF)
    operator.cloud.settle()
    operator.cloud.write(FIRST, CONF, conf)  # Both principals write this file.
    operator.integrate(f"{APP}:juju-info", "twin")
    operator.cloud.settle()
    return operator


def test_twins_on_one_machine_share_one_restart(upgraded):
    operator = with_twins(upgraded)

    operator.run("unpin-rpc")

    log = operator.cloud.world.service_log
    ours = [e.kind for e in log if e.cause == "charm" and e.machine is operator.cloud.machine(FIRST)]
    assert ours == ["stop", "start"] and operator.in_force() == {"6.5"}


@pytest.mark.parametrize("resumed", ["before", "after"])
def test_a_principals_pause_still_counts_once_its_twin_has_left(upgraded, resumed):
    operator = with_twins(upgraded)
    staying = operator.ours("twin/0")
    operator.run("pause", staying)
    operator.run("pause", FIRST)
    if resumed == "before":
        operator.refused("resume", staying)

    operator.juju.remove_relation(APP, "nova-compute")
    operator.tick()
    if resumed == "after":
        assert f"juju run {FIRST} resume" in operator.refused("resume", staying)

    assert not operator.cloud.services(FIRST)["nova-compute"].active
    operator.run("resume", FIRST)
    assert operator.cloud.services(FIRST)["nova-compute"].active


def test_removing_one_twin_leaves_the_others_pin_and_files(upgraded):
    operator = with_twins(upgraded)
    its_own = operator.ours("twin/0").replace("/", "-")
    files = [path for path in operator.files_of_ours(FIRST) if its_own not in path]

    operator.juju.remove_relation(APP, "twin")
    operator.cloud.settle()

    assert operator.pin_on(FIRST) == "6.4" and operator.files_of_ours(FIRST) == files


def test_removal_from_a_steady_cloud_leaves_no_file(upgraded):
    operator = upgraded()
    operator.run("unpin-rpc")
    runs = operator.runs(*operator.principals())

    remove(operator)

    assert [operator.files_of_ours(unit) for unit in operator.principals()] == [[], [], []]
    assert operator.runs(*operator.principals()) == runs


def test_removal_takes_away_a_pin_that_nothing_needs(deployed):
    operator = deployed()
    operator.run("pin-rpc")

    remove(operator)

    assert [operator.files_of_ours(unit) for unit in operator.principals()] == [[], [], []]


def test_removal_from_a_mixed_cloud_leaves_the_cap_and_says_how_to_remove_it(upgraded):
    operator = upgraded(but=LAST)

    remove(operator)
    for unit in CONTROLLER, FIRST:
        operator.cloud.power_off(unit)
        operator.cloud.power_on(unit)

    assert operator.caps(CONTROLLER, FIRST) == {"6.4"} and operator.restarted() == []
    assert f"the cap stays. Once it is not, remove {DROP_IN}" in operator.logs()
    assert operator.cloud.read(FIRST, JOBS) is None and operator.cloud.machine(FIRST).journal == []


@pytest.mark.parametrize("principals", [["nova-compute"], ["nova-compute", "nova-cloud-controller"]], ids=len)
def test_the_cap_stays_though_the_old_unit_is_the_first_to_go(stock, principals):
    operator = stock()
    operator.deploy(*principals)
    operator.upgrade_all(but=LAST)
    model, old = operator.cloud.model, operator.agent(LAST)

    operator.juju.remove_relation(APP, "nova-compute")
    while model.can_run(old):
        operator.cloud.step(old)
    operator.cloud.settle()

    assert operator.pin_on(FIRST) == "6.4" and operator.cloud.read(FIRST, JOBS) is None


def test_the_cap_stays_while_the_leader_has_heard_only_of_new_units(upgraded):
    operator = upgraded(but=LAST)
    remove(operator)
    operator.cloud.power_off(LAST)
    operator.deploy("nova-compute")
    assert f"waiting for {LAST}; {LAST} has not reported" in operator.status()

    operator.juju.cli("remove-relation", APP, "nova-compute")
    operator.cloud.settle()

    assert operator.cloud.read(FIRST, JOBS) is None and operator.pin_on(FIRST) == "6.4"


def test_a_cap_that_removal_left_is_taken_up_by_the_next_deployment(upgraded):
    operator = upgraded(but=LAST)
    remove(operator)
    operator.upgrade(LAST)

    operator.deploy()
    operator.run("unpin-rpc")

    assert operator.in_force() == {"6.5"} and operator.pins() == {None}


def test_removal_before_the_unpin_says_that_the_running_services_are_still_capped(upgraded):
    operator = upgraded(computes=1)

    remove(operator)

    assert operator.files_of_ours(FIRST) == [] and operator.in_force() == {"6.4"}
    assert "restart" in operator.logs()


def test_removal_leaves_the_directories_that_were_there_before_us(stock):
    operator, theirs = stock(), ["/etc/nova/nova.conf.d", "/etc/systemd/system/nova-compute.service.d"]
    for directory in theirs:
        operator.cloud.write("nova-compute/0", f"{directory}/gone", "")
        operator.cloud.machine("nova-compute/0").disk.remove(f"{directory}/gone")
    operator.deploy()
    operator.run("pin-rpc")

    operator.remove(APP)
    operator.cloud.settle()

    assert [d for d in theirs if operator.cloud.modified("nova-compute/0", d)] == theirs
    assert [d for d in theirs if operator.cloud.modified("nova-compute/1", d)] == []


def test_removal_ends_a_data_migration_and_says_so(upgraded):
    operator = upgraded(computes=1)
    operator.run("unpin-rpc")
    operator.cloud.cell("cell1").batches_owed = 500
    operator.ask("migrate-data")
    operator.until(lambda: "batch 1 done" in operator.status())

    operator.remove(APP)
    operator.cloud.hooks.settle()

    assert [name for _, name in operator.cloud.jobs.transient] == []
    assert operator.files_of_ours(CONTROLLER) == [] and "migrations were interrupted" in operator.logs()


def test_a_refresh_removes_a_program_of_another_revision(deployed):
    operator, stale = deployed(computes=1), "/usr/local/lib/nova-rpc-pin/old.py"
    operator.cloud.write(CONTROLLER, stale, "")
    operator.cloud.write(CONTROLLER, "/usr/local/lib/nova-rpc-pin/jobs.pyz", "an earlier archive")

    operator.refresh(APP, operator.cloud.charm())

    assert operator.cloud.read(CONTROLLER, stale) is None
