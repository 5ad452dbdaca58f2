"""`stop-roll` undoes nothing, and the roll goes on from where it was. Its parameters mean what they say."""

import pytest

from rigs.operator import CONTROLLER

C0, C1, C2, C3 = (f"nova-compute/{number}" for number in range(4))


def test_the_unit_that_is_down_comes_back_and_no_other_starts(upgraded):
    operator = upgraded(computes=3)
    operator.cloud.world.start_seconds = 20
    operator.unpin_until_restarted(C0)

    operator.run("stop-roll")
    operator.cloud.pass_time(3600)

    assert operator.status() == "blocked: unpinning: 2/4, stopped by stop-roll; run unpin-rpc to go on"
    assert operator.restarted() == [CONTROLLER, C0] and operator.cloud.nova.disabled() == {}
    assert operator.caps(C0) == {None} and operator.caps(C1, C2) == {"6.4"}

    operator.run("unpin-rpc")
    assert operator.restarted() == [CONTROLLER, C0, C1, C2]


def test_a_stopped_roll_names_what_would_make_unpin_rpc_refuse(upgraded):
    operator = upgraded()
    operator.unpin_until_restarted(C0)
    operator.run("stop-roll")

    operator.append(C1, "[upgrade_levels]\ncompute = 6.4\n")

    assert f"stopped by stop-roll; {C1}: /etc/nova/nova.conf:" in operator.status()
    assert operator.status().endswith("has a leftover pin, 6.4; delete that line, then run unpin-rpc")


def test_a_compute_that_is_only_waiting_is_enabled_and_not_restarted(upgraded):
    operator = upgraded()
    operator.cloud.operations.begin("snapshot", C0, seconds=40)
    operator.ask("unpin-rpc")
    operator.until(lambda: operator.cloud.nova.disabled())

    operator.run("stop-roll")

    assert operator.restarted() == [CONTROLLER] and operator.cloud.nova.disabled() == {}


def test_a_unit_that_does_not_come_back_is_still_named(upgraded):
    operator = upgraded()
    operator.cloud.break_service(C0, "nova-compute")
    operator.unpin_until_restarted(C0)

    operator.run("stop-roll")

    assert operator.status() == f"blocked: {C0}: nova-compute did not come back; fix it, then run unpin-rpc"


def test_auto_unpin_does_not_start_it_again(upgraded):
    operator = upgraded()
    operator.juju.config("nova-rpc-pin", {"auto-unpin": True})
    operator.until(lambda: CONTROLLER in operator.restarted())

    operator.run("stop-roll")
    operator.cloud.pass_time(3600)

    assert operator.restarted() == [CONTROLLER]


def test_it_stops_a_roll_of_pin_rpc_too(stock):
    operator = stock(computes=3)
    operator.upgrade_all(but=C2)
    operator.deploy()
    operator.ask("pin-rpc")
    operator.until(lambda: C0 in operator.restarted())

    operator.run("stop-roll")
    assert operator.status().endswith("run pin-rpc to go on") and operator.restarted() == [CONTROLLER, C0]

    operator.run("pin-rpc")
    assert operator.restarted() == [CONTROLLER, C0, C1] and operator.in_force() == {"6.4"}


def test_with_no_roll_it_says_so_and_changes_nothing(upgraded):
    operator = upgraded()
    before = operator.status()

    assert operator.run("stop-roll") == {"result": "no roll is under way"} and operator.status() == before


def test_pause_after_first_counts_from_a_roll_that_has_begun(upgraded):
    operator = upgraded(computes=3)
    operator.run("unpin-rpc", pause_after="first")

    operator.run("unpin-rpc", pause_after="first")
    assert operator.restarted() == [CONTROLLER, C0]

    operator.run("unpin-rpc")
    assert operator.restarted() == [CONTROLLER, C0, C1, C2]


def test_pause_after_first_stops_a_roll_that_is_running(upgraded):
    operator = upgraded(computes=3)
    operator.unpin_until_restarted(C0)

    operator.run("unpin-rpc", pause_after="first")

    assert operator.restarted() == [CONTROLLER, C0] and "paused after wave 2 of 4" in operator.status()


def paused(operator):
    operator.run("unpin-rpc", pause_after="first")


def halted(operator):
    operator.cloud.break_service(C0, "nova-compute")
    operator.run("unpin-rpc")
    operator.cloud.repair_service(C0, "nova-compute")


def stopped_with_a_busy_host(operator):
    snapshot = operator.cloud.operations.begin("snapshot", C0)
    operator.unpin_until_restarted(C1)
    operator.run("stop-roll")
    snapshot.finish()


@pytest.mark.parametrize("begin", [paused, halted, stopped_with_a_busy_host])
def test_a_dry_run_lists_the_waves_that_a_continued_roll_takes(upgraded, begin):
    operator = upgraded(computes=6, zones=2)
    begin(operator)
    listed = operator.run("unpin-rpc", dry_run=True, batch_size="2")["waves"]
    operator.cloud.world.service_log.clear()

    operator.run("unpin-rpc", batch_size="2")

    starts = [e for e in operator.cloud.world.service_log if (e.kind, e.subject) == ("start", "nova-compute")]
    taken = {}
    for start in starts:
        taken.setdefault(int(start.time), []).append("/".join(start.machine.hostname.rsplit("-", 1)))
    assert listed.splitlines() == [
        f"{n}. {', '.join(sorted(wave))}" for n, wave in enumerate(taken.values(), 1)
    ]


def test_a_dry_run_says_what_would_halt_the_roll(upgraded):
    operator = upgraded(controllers=2)
    operator.run("pause", "nova-cloud-controller/1")

    assert "no other controller is healthy" in operator.run("unpin-rpc", dry_run=True)["halts-unless-fixed"]
