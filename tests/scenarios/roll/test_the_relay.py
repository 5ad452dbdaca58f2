"""A conductor or scheduler is sent no new messages while we stop it."""

from nova_rpc_pin.machine.restart import relay_service
from rigs.juju.in_process import Killed
from rigs.operator import CONTROLLER


def relaying(machine):
    return (machine, relay_service.UNIT) in machine.jobs.transient


def watch(operator):
    """For each service that stops or starts from now on, whether a relay was up on its machine."""
    seen = {"stop": set(), "start": set()}

    def observe(effect):
        if effect.kind in seen:
            seen[effect.kind].add((effect.subject, relaying(effect.machine)))

    operator.cloud.world.observers.append(observe)
    return seen


def test_in_a_roll_it_is_up_for_each_stop_of_a_conductor_or_scheduler_and_gone_by_the_start(upgraded):
    operator = upgraded(controllers=2, cell2_computes=1)
    seen = watch(operator)

    operator.run("unpin-rpc")

    assert seen["stop"] == {("nova-conductor", True), ("nova-scheduler", True), ("nova-compute", False)}
    assert seen["start"] == {("nova-conductor", False), ("nova-scheduler", False), ("nova-compute", False)}


def test_the_pause_action_has_it_too_and_leaves_none_behind(deployed):
    operator = deployed()
    seen = watch(operator)

    assert not operator.ask("pause", operator.ours(CONTROLLER)).failed

    assert seen["stop"] == {("nova-conductor", True), ("nova-scheduler", True)}
    assert not relaying(operator.cloud.machine(CONTROLLER))


def test_if_it_cannot_start_the_roll_goes_on_and_the_log_says_so(upgraded):
    operator = upgraded()
    operator.cloud.machine(CONTROLLER).hung.add("relay.py")

    operator.run("unpin-rpc")

    assert operator.status() == "active: gazpacho on 3 units, not pinned"
    assert "nova-scheduler and nova-conductor may drop calls while stopping" in operator.logs()


def test_one_that_a_dead_hook_left_does_not_cost_the_next_hook_its_own(upgraded):
    operator = upgraded()
    seen, launches = watch(operator), []

    def kill_at_the_first_launch(effect):
        if (effect.kind, effect.subject) == ("launch", relay_service.UNIT):
            launches.append(effect)
            if len(launches) == 1:
                raise Killed

    operator.cloud.world.observers.append(kill_at_the_first_launch)
    operator.run("unpin-rpc")

    assert len(launches) == 2 and ("nova-conductor", False) not in seen["stop"]
    assert "may drop calls" not in operator.logs()
