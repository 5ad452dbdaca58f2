"""A quick share of `make simulate`, and proof that it notices when a safeguard is taken out."""

import contextlib
from dataclasses import replace
from unittest import mock

import pytest

from nova_rpc_pin.core import planner, report, waves
from nova_rpc_pin.core.policy import Policy
from nova_rpc_pin.juju import agent, survey
from nova_rpc_pin.machine import health, jobs, pause, pins, removal, stamps
from simulation.promises import Broken
from simulation.run import simulate


@pytest.mark.parametrize("seed", range(10))
def test_the_promises_hold_and_the_upgrade_ends(seed):
    assert simulate(seed) > 100


def _unasked(order, fleet, policy: Policy, *rest, plan=planner.next_order):
    return plan(order, fleet, replace(policy, auto_unpin=True), *rest)


def _assumed_healthy(*_):
    yield 0
    return ""


def _no_recovery(self):
    self.forget(pause.Reason.TURN)
    return []


def _judged_by_the_disk(host, project, *rest, running=stamps.running):
    pin = pins.held(host, project)
    return replace(running(host, project, *rest), cap=pin and pin.cap)


def _nobody_pending(_, __, serial=0):
    return report.Roster(serial)


def _installed_only(self):
    return [self.installed] if self.installed else []


# What is taken out: the promise that must then break, a seed from which that is soon seen, and the patches.
SAFEGUARDS = {
    "pinning from apt and at service start": (1, 1, {jobs: {"guard": lambda *_, **__: False}}),
    "installed is not running": (
        2,
        52,
        {report.Report: {"outdated": [], "levels": property(_installed_only)}},
    ),
    "goal-state's units": (2, 29, {module: {"goal_state": _nobody_pending} for module in (agent, survey)}),
    "only the operator starts a roll": (3, 2, {planner: {"next_order": _unasked}}),
    "a turn ends only in health": (4, 3, {health: {"watch": _assumed_healthy}}),
    "the batch size": (4, 3, {waves: {"batch_size": lambda *_: 99}}),
    "the principal's pause is respected": (5, 9, {pause.Services: {"_principal_paused": lambda _: False}}),
    "the next hook resumes what a dead one paused": (4, 5, {pause.Services: {"recover": _no_recovery}}),
    "a restart is owed by what runs": (6, 0, {stamps: {"running": _judged_by_the_disk}}),
    "a needed cap outlives the charm": (7, 7, {removal: {"_still_needs_pin": lambda *_: False}}),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_notices_a_missing_safeguard(safeguard):
    promise, first, patches = SAFEGUARDS[safeguard]

    with contextlib.ExitStack() as stack, pytest.raises(Broken) as caught:
        for owner, attributes in patches.items():
            stack.enter_context(mock.patch.multiple(owner, **attributes))
        for seed in range(first, first + 200):
            print("seed", seed)
            simulate(seed)

    print(caught.value)
    assert caught.value.promise == promise
