"""A quick share of `make simulate`, and proof that it notices when a safeguard is taken out."""

import contextlib
from dataclasses import replace
from unittest import mock

import pytest

from nova_rpc_pin.checks import troubles
from nova_rpc_pin.cli.upgrade import turn
from nova_rpc_pin.cli.upgrade.telling import advice
from nova_rpc_pin.findings import Finding
from nova_rpc_pin.juju import fleets
from nova_rpc_pin.machine import removal
from nova_rpc_pin.machine.pinning import guard, loaded, pins
from nova_rpc_pin.machine.restart import drain, fence, health, hold, pause, turns
from nova_rpc_pin.plan import planner
from nova_rpc_pin.plan.sections import controllers, origin
from nova_rpc_pin.protocol import leader, report, requests
from nova_rpc_pin.protocol.options import Options
from nova_rpc_pin.protocol.rollout import schedule
from nova_rpc_pin.views import status
from rigs.cloud import Layout
from rigs.operator import CONTROLLER
from rigs.principals.charms import NovaCloudController
from rigs.simulated import simulated_cloud
from rigs.simulated.witness import Witness
from simulation import Broken, run
from simulation.dangers import Dangers
from simulation.ledger import Ledger
from simulation.run import simulate
from simulation.upgrade import run as upgrade


@pytest.mark.parametrize("seed", range(10))
def test_the_promises_hold_and_the_upgrade_ends(seed):
    assert simulate(seed) > 100


@pytest.mark.parametrize("seed", range(2))
def test_the_command_ends_the_same_however_often_it_is_killed(seed):
    assert upgrade.simulate_kills(seed) > 100


@pytest.mark.parametrize("seed", range(4))
def test_the_command_keeps_the_promises_amid_faults_and_its_advice_leads_to_the_end(seed):
    assert upgrade.simulate(seed) > 100


def _unasked(order, fleet, options: Options, *rest, plan=leader.next_order):
    return plan(order, fleet, replace(options, auto_unpin=True), *rest)


def _assumed_healthy(*_):
    yield 0
    return ""


def _no_recovery(self):
    self.forget(pause.Reason.TURN)
    return []


def _judged_by_the_disk(host, project, *rest, running=loaded.running):
    pin = pins.held(host, project)
    return replace(running(host, project, *rest), cap=pin and pin.cap)


def _nobody_pending(_, __, serial=0):
    return report.GoalState(serial)


def _installed_only(self):
    return [self.installed] if self.installed else []


def _unguarded(host, project, settings, installed, order, running=None, in_a_hook=guard.guard):
    """Only a hook says what is running."""
    return running is not None and in_a_hook(host, project, settings, installed, order, running)


def _no_second_look(host, grant, proceed=drain.proceed):
    last = drain.current(host)
    done = last and last.serial == grant.serial and last.done and not last.given_up
    if not done:
        return proceed(host, grant)
    if not drain.refusal(last, grant):
        drain.fenced(host, last, drain.Why.TURN, fence.IfBusy.STAY)
    return last


def _lifts_at_once(host, *rest, put_up=fence.put_up):
    busy = put_up(host, *rest)
    fence.lift(host)
    return busy


def _without_the_way_on(self, _):
    return self.what


# What is taken out: the promise that must then break, a seed from which that is soon seen, and the patches.
SAFEGUARDS = {
    "pinning from apt and at service start": (
        1,
        5,
        {guard: {"guard": _unguarded, "before_upgrade": lambda *_: None}},
    ),
    "installed is not running": (
        2,
        29,
        {report.Report: {"outdated": property(lambda _: []), "levels": property(_installed_only)}},
    ),
    "goal-state's units": (2, 69, {fleets: {"goal_state": _nobody_pending}}),
    "only the operator starts a roll": (3, 2, {leader: {"next_order": _unasked}}),
    "stop-roll stops it": (3, 112, {requests: {"stop": lambda order, _: order}}),
    "a turn ends only in health": (4, 5, {health.Watch: {"until": _assumed_healthy}}),
    "the batch size": (4, 4, {schedule: {"batch_of": lambda *_: 99}}),
    "a busy host is not restarted": (4, 5, {drain: {"refusal": lambda *_: None}}),
    "the look just before the stop": (4, 42, {drain: {"proceed": _no_second_look}}),
    "a host is enabled before its turn ends": (
        4,
        1,
        {turns: {"_ends_drain": lambda *_: False}, drain: {"give_up": lambda _: None}},
    ),
    "the next hook resumes what a dead one paused": (4, 9, {pause.Services: {"recover": _no_recovery}}),
    "the principal's pause is respected": (5, 12, {pause.Services: {"paused_principals": lambda _: []}}),
    "a restart is owed by what runs": (6, 1, {loaded: {"running": _judged_by_the_disk}}),
    "a needed cap outlives the charm": (7, 16, {removal: {"_still_needs_pin": lambda *_: False}}),
    "removal enables a compute": (
        7,
        5,
        {removal: {"_enable_compute": lambda _: []}, run: {"REMOVAL_IN_A_TURN": 0.1}},
    ),
    "status names what is stopped": (8, 0, {status: {"_with_absentees": lambda shown, _: shown}}),
    "a halt says how to go on": (9, 3, {Finding: {"halting": _without_the_way_on}}),
    "guests are locked": (11, 0, {fence: {"put_up": lambda *_: ""}}),
    "guests stay locked through the stop": (11, 0, {fence: {"put_up": _lifts_at_once}}),
    "guests are unlocked": (6, 0, {fence: {"lift": lambda _: None, "sweep": lambda *_: None}}),
}


def _assert_noticed(story, promise, first, patches):
    with contextlib.ExitStack() as stack, pytest.raises(Broken) as caught:
        for owner, attributes in patches.items():
            stack.enter_context(mock.patch.multiple(owner, **attributes))
        for seed in range(first, first + 60):
            print("seed", seed)
            story(seed)

    print(caught.value)
    assert caught.value.promise == promise


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_notices_a_missing_safeguard(safeguard):
    _assert_noticed(simulate, *SAFEGUARDS[safeguard])


def _no_syncs(*_):
    return ()


def _nobody_is_out(_):
    return {}


def _stops_without_a_look(self, step, action, original=turn.UpgradeTurn._drain_and_stop):
    self._granted = replace(self._granted, wait=0, even_if_busy=True)
    return original(self, step, action)


OF_THE_COMMAND = {
    "the schemas are synced": (
        10,
        9,
        {
            controllers.ControlPlane: {"_schema_commands": _no_syncs},
            planner: {"unproven_steps": _no_syncs},
            NovaCloudController: {"sync_schemas": _no_syncs},  # As when its leader moves, which is rare.
        },
    ),
    "it names what is out of service": (10, 3, {advice: {"out_of_service": _nobody_is_out}}),
    "a busy host is not stopped": (4, 4, {turn.UpgradeTurn: {"_drain_and_stop": _stops_without_a_look}}),
    "restarts are held back": (3, 0, {hold: {"begin": lambda *_: None}}),
    "subordinates are refreshed": (10, 0, {origin: {"_with_subordinates": lambda _, app: [app]}}),
    "the budgets": (4, 0, {schedule: {"batch_of": lambda *_: 99}}),
    "guests are locked": (11, 0, {fence: {"put_up": lambda *_: ""}}),
}


@pytest.mark.parametrize("safeguard", OF_THE_COMMAND)
def test_the_upgrade_story_notices_a_missing_safeguard(safeguard):
    _assert_noticed(upgrade.simulate, *OF_THE_COMMAND[safeguard])


def _a_new_compute_has_no_cap(operator):
    operator.upgrade(CONTROLLER, "nova-compute/0")
    operator.deploy()


def _a_compute_is_dead(operator):
    operator.deploy()
    operator.cloud.power_off("nova-compute/1")


def _judge_the_status(bring_about):
    with simulated_cloud(Layout(computes=2)) as cloud:
        ledger = Ledger(cloud)
        ledger.ran_nova.update(cloud.world.machines.values())
        dangers = Dangers(cloud, ledger)
        bring_about(Witness(cloud))
        cloud.pass_time(1200)
        dangers.check()


@pytest.mark.parametrize(
    ("bring_about", "check"),
    [(_a_new_compute_has_no_cap, "sends_above_cap"), (_a_compute_is_dead, "_hosts_down")],
)
def test_it_notices_a_status_that_hides_a_danger_which_random_runs_seldom_rest_in(bring_about, check):
    _judge_the_status(bring_about)

    with mock.patch.object(troubles, check, lambda *_: []), pytest.raises(Broken, match="promise 8"):
        _judge_the_status(bring_about)
