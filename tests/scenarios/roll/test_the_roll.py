"""Who restarts when, and what the operator can do about it."""

import pytest

from rigs.operator import CONTROLLER

C0, C1, C2, C3, C4, C5 = (f"nova-compute/{number}" for number in range(6))
SECOND = "nova-cloud-controller/1"


def test_cell_conductors_then_controllers_then_a_canary_then_zones_and_the_busy_last(upgraded):
    operator = upgraded(controllers=2, computes=6, zones=2, cell2_computes=1, options={"batch_size": "2"})
    operator.cloud.operations.begin("snapshot", C4, seconds=200)

    operator.run("unpin-rpc")

    waves = operator.waves()
    assert waves[:3] == [["nova-cell-controller-cell2/0"], [CONTROLLER], [SECOND]]
    assert waves[3:] == [[C0], [C2], ["nova-compute-cell2/0"], [C1, C3], [C5], [C4]]
    assert operator.in_force() == {"6.5"} and operator.pins() == {None}
    log = operator.cloud.world.service_log
    assert {e.kind for e in log if (e.cause, e.subject) == ("charm", "apache2")} == {"reload"}


def test_a_dry_run_lists_the_waves_that_the_real_one_takes(upgraded):
    operator = upgraded(computes=4)

    listed = operator.run("unpin-rpc", dry_run=True, batch_size="50%")["waves"]
    assert operator.restarted() == [] and operator.pins() == {"6.4"}

    operator.run("unpin-rpc", batch_size="50%")
    assert operator.waves() == [[CONTROLLER], [C0], [C1, C2], [C3]]
    assert listed == f"1. {CONTROLLER}\n2. {C0}\n3. {C1}, {C2}\n4. {C3}"


def test_status_shows_whose_turn_it_is(upgraded):
    operator = upgraded()

    operator.unpin_until_restarted(C0)

    assert operator.status() == f"maintenance: unpinning: 1/3; in turn: {C0}"


def test_the_next_wave_waits_for_a_slow_service_to_report(upgraded):
    operator = upgraded()
    operator.cloud.world.start_seconds = 40

    operator.run("unpin-rpc")

    log = [e for e in operator.cloud.world.service_log if (e.cause, e.subject) == ("charm", "nova-compute")]
    assert [e.kind for e in log] == ["stop", "start"] * 2 and log[2].time - log[1].time >= 40


@pytest.mark.parametrize("pause_after, steps", [("first", [1, 3]), ("each", [1, 2, 3])])
def test_pause_after_waits_for_the_operator(upgraded, pause_after, steps):
    operator = upgraded()
    operator.run("unpin-rpc", pause_after=pause_after)

    for done in steps[:-1]:
        operator.cloud.pass_time(900)
        assert len(operator.restarted()) == done and operator.pin_on(C1) == "6.4"
        assert f"paused after wave {done} of 3; run unpin-rpc" in operator.status()
        operator.run("unpin-rpc")

    assert operator.restarted() == [CONTROLLER, C0, C1] and operator.in_force() == {"6.5"}


def test_a_manual_unpin_changes_files_and_leaves_restarts_to_pause_and_resume(upgraded):
    operator = upgraded(computes=1)

    operator.run("unpin-rpc", restart="manual")
    operator.cloud.pass_time(1800)
    assert operator.pins() == {None} and operator.in_force() == {"6.4"}
    assert "pause, then resume" in operator.status()

    for unit in CONTROLLER, C0:
        operator.run("pause", operator.ours(unit))
        operator.run("resume", operator.ours(unit))
    assert operator.in_force() == {"6.5"} and operator.status() == "active: gazpacho on 2 units, not pinned"


def test_a_compute_whose_cap_is_its_own_version_is_not_restarted(upgraded):
    operator = upgraded(target="flamingo")

    operator.run("unpin-rpc")

    assert operator.pins() == {None} and not {C0, C1} & {*operator.restarted()}


def test_a_second_unpin_restarts_nothing(upgraded):
    operator = upgraded()
    operator.unpin_until_restarted(C0)

    operator.run("unpin-rpc")
    operator.run("unpin-rpc")

    assert operator.restarted() == [CONTROLLER, C0, C1]


def test_auto_unpin_rolls_once_the_last_unit_is_upgraded(upgraded):
    operator = upgraded(but=C1, options={"auto_unpin": True})
    assert operator.restarted() == []

    operator.upgrade(C1)

    assert operator.in_force() == {"6.5"} and operator.status() == "active: gazpacho on 3 units, not pinned"


def test_auto_unpin_waits_for_a_last_compute_that_is_still_paused(upgraded):
    operator = upgraded(but=C1, options={"auto_unpin": True})

    operator.run("pause", C1)
    operator.upgrade(C1)
    operator.tick()
    assert operator.restarted() == [] and f"`juju run {C1} resume`" in operator.status()

    operator.run("resume", C1)
    operator.tick()
    assert operator.in_force() == {"6.5"}


@pytest.mark.parametrize("auto_unpin", [False, True])
def test_pin_rpc_aborts_an_unpin(upgraded, auto_unpin):
    operator = upgraded()
    operator.unpin_until_restarted(C0)

    operator.run("pin-rpc")
    operator.configure(auto_unpin=auto_unpin)
    operator.tick()

    assert operator.pins() == operator.in_force() == {"6.4"} and C1 not in operator.restarted()
    assert operator.status() == "active: all 3 units run gazpacho: run unpin-rpc"


def test_the_next_upgrade_stops_the_roll_and_comes_up_pinned(upgraded):
    operator = upgraded(release="yoga", target="zed", computes=3)
    operator.unpin_until_restarted(C0)

    operator.cloud.machine(CONTROLLER).apt.upgrade("antelope")
    operator.cloud.machine(CONTROLLER).systemd.systemctl(["reload", "apache2"])
    operator.cloud.settle()

    assert operator.starts(CONTROLLER, "antelope") == {"6.1"} and operator.restarted() == [CONTROLLER, C0]
    assert operator.status().startswith(f"blocked: the roll stopped because {CONTROLLER} now has antelope")

    operator.run("pin-rpc")
    assert operator.status().startswith("active: pinned to zed (6.1); 1/4 run antelope")


def test_an_old_unit_that_turns_up_mid_roll_brings_the_pin_back(upgraded):
    operator = upgraded(computes=3)
    operator.configure("nova-compute", openstack_origin=operator.cloud.origin("epoxy"))
    operator.unpin_until_restarted(C0)

    operator.juju.add_unit("nova-compute")
    operator.cloud.settle()
    assert operator.pins() == {"6.4"} and C2 not in operator.restarted()
    assert operator.status().startswith("blocked") and operator.status().endswith("run pin-rpc")

    operator.run("pin-rpc")
    assert operator.in_force() == {"6.4"}


@pytest.mark.parametrize("juju", [{"shortcut": False}, {"wake_leader": False}, {"juju": "2.9"}], ids=str)
def test_the_result_does_not_depend_on_how_hooks_are_delivered(upgraded, juju):
    operator = upgraded(computes=3, options={"max_share": "100%"}, **juju)

    operator.run("unpin-rpc", batch_size=2)

    assert operator.waves() == [[CONTROLLER], [C0], [C1, C2]] and operator.in_force() == {"6.5"}
    assert operator.status() == "active: gazpacho on 4 units, not pinned"
