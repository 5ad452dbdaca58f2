"""A compute loads Nova during the wave before its own. That allows it nothing, and it can do without."""

import pytest

from nova_rpc_pin.machine.restart import drain, standby
from rigs.operator import CONTROLLER

CANARY, *OTHERS = COMPUTES = [f"nova-compute/{number}" for number in range(5)]


@pytest.fixture
def operator(upgraded, request):
    if request.config.getoption("--without-shortcuts"):
        pytest.skip("this is about a shortcut")
    return upgraded(computes=5, options={"batch_size": "2"})


def standing_by(operator):
    return [unit for unit in (CONTROLLER, *COMPUTES) if operator.cloud.machine(unit).standby.running]


def test_each_compute_is_disabled_by_the_process_that_stood_by_and_none_is_left(operator):
    prepared = []
    operator.cloud.world.observers.append(
        lambda effect: effect.kind == "drain" and prepared.append(effect.machine.standby.running)
    )

    operator.run("unpin-rpc")

    assert prepared == [True] * 5 and standing_by(operator) == []
    assert operator.status() == "active: gazpacho on 6 units, not pinned"


def test_only_the_next_wave_stands_by_and_it_stays_enabled_and_pinned(operator):
    operator.run("unpin-rpc", pause_after="each")
    assert standing_by(operator) == [CANARY]

    operator.run("unpin-rpc")

    assert standing_by(operator) == OTHERS[:2]
    assert operator.cloud.nova.disabled() == {} and operator.caps(*OTHERS) == {"6.4"}


def test_a_paused_roll_keeps_none_alive_and_goes_on_without(operator):
    operator.run("unpin-rpc", pause_after="first")

    operator.cloud.pass_time(900)
    assert standing_by(operator) == []

    operator.run("unpin-rpc")
    assert operator.status() == "active: gazpacho on 6 units, not pinned"


def test_one_that_does_not_answer_is_stopped_at_once_and_its_host_is_not_restarted(operator):
    operator.run("unpin-rpc", pause_after="first")
    machine = operator.cloud.machine(CANARY)
    machine.hung.add("ask_nova.py")

    operator.ask("unpin-rpc")
    operator.until(lambda: drain.current(machine.host) is not None)
    assert CANARY not in standing_by(operator)

    operator.cloud.settle()
    assert "Nova cannot say whether it is busy" in operator.status() and CANARY not in operator.restarted()


def test_none_is_left_to_disable_a_compute_after_it_has_been_enabled(operator):
    machine = operator.cloud.machine(CANARY)
    standby.start(machine.host)

    drain.enable(machine.host, machine.hostname, drain.Why.TURN)

    assert standing_by(operator) == []
