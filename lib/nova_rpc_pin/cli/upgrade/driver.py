"""The loop: plan from what the cloud says, run the first section of that plan, and plan again.

A run keeps nothing that the next one needs. So it may be killed anywhere, and the same command goes on.
"""

from __future__ import annotations

import contextlib
import signal
from dataclasses import replace
from typing import Iterator, Sequence

from ...findings import Cause
from ...openstack.table import Release
from ...plan import planner, route
from ...plan.planner import Plan
from ...plan.steps import Kind, Section, Step
from ...plan.upgrade import Pace
from ...protocol.order import PauseAfter
from ...text import some
from ...views import plans
from .client import Stopped
from .cloud import LOOK_SECONDS
from .runner import Runner

_POINTING = (Kind.CONFIGURE, Kind.REFRESH, Kind.SET_ORIGIN)


class Driver:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._wishes = runner, runner.wishes
        self._juju, self._cloud, self._display = runner.juju, runner.cloud, runner.display
        self._pace = Pace(self._wishes.batch_size)
        self._stuck: dict[str, str] = {}  # What each is still busy with.
        self._ran: set[Step] = set()  # In this hop. The cloud does not show every step that is done.
        self._has_had_a_wave = False

    def first_plan(self) -> Plan:
        plan = self._plan(self._next_target())
        if any(blocker.cause is Cause.PAUSED for blocker in plan.blockers):
            self._juju.sleep(
                LOOK_SECONDS
            )  # The leader may be about to hear that a killed run had drained it.
            self._cloud.look()
            plan = self._plan(self._next_target())
        return plan

    def run(self) -> None:
        """Raises `Stopped`, unless the cloud ends on the target, unpinned and migrated."""
        with self._holding_the_lease(), self._noting_interrupts():
            self._cloud.look()  # The operator may have taken their time to answer.
            finished = None
            while (target := self._next_target()) != finished:
                self._hop(target)
                finished = target
        if target != self._wishes.target or planner.is_unfinished(self._cloud.progress, target):
            raise Stopped(f"the upgrade to {target.name} has not finished: see `juju status`")

    def _next_target(self) -> Release:
        return route.next_target(self._cloud.status, self._cloud.progress, self._wishes.target)

    def _plan(self, target: Release) -> Plan:
        return planner.from_status(self._cloud.status, self._cloud.progress, target, self._pace)

    def _hop(self, target: Release) -> None:
        self._ran, self._pace = set(), Pace(self._wishes.batch_size)
        self._runner.hop_target = target
        self._display.begin_hop(self._plan(target))
        while sections := self._sections_left(target):
            self._display.expect(sections)
            section = sections[0]
            if not section.urgent:
                self._stop_if_asked()
                self._runner.lease.keep()
            if section.phase:
                self._upgrade_hosts(section, target)
            else:
                self._run_on_the_cloud(section, target)

    def _stop_if_asked(self) -> None:
        if self._runner.interrupted:
            raise Stopped("interrupted, after the wave that was in flight")
        if self._has_had_a_wave and self._wishes.pause_after is PauseAfter.FIRST:
            raise Stopped("paused after the first wave; without --pause-after it goes on to the end")
        if self._has_had_a_wave and self._wishes.pause_after is PauseAfter.EACH:
            raise Stopped("paused after a wave, as --pause-after asks")

    def _sections_left(self, target: Release) -> list[Section]:
        plan = self._plan(target)
        require_allowed(plan)
        left = (section._replace(steps=self._still_to_run(section.steps)) for section in plan.sections)
        return [section for section in left if section.steps and not section.has(Kind.AFTERWARDS)]

    def _still_to_run(self, steps: Sequence[Step]) -> list[Step]:
        """A unit is taken out of service and put back whenever the plan says so, unless that is all."""
        if self._ran.issuperset(steps):
            return []
        return [step for step in steps if step not in self._ran or step.kind in (Kind.DRAIN, Kind.ENABLE)]

    def _run_on_the_cloud(self, section: Section, target: Release) -> None:
        require_ours_to_run(section)
        if section.steps[0].kind is Kind.UNPIN:
            if self._stuck:
                busy = some([f"{unit} with {operation}" for unit, operation in self._stuck.items()], 5)
                raise Stopped(f"all that is left is busy, and still in service: {busy}")
            self._cloud.look()
            if self._sections_left(target)[:1] != [section]:
                return
        with self._display.section(section):
            self._run_each(list(section.steps))
        self._cloud.look()

    def _run_each(self, steps: list[Step]) -> None:
        for step in steps:
            if step not in self._ran:
                self._runner.run(step)
                self._ran.add(step)

    def _upgrade_hosts(self, section: Section, target: Release) -> None:
        with self._display.section(section) as entry:
            self._run_each([step for step in (*section.assumed, *section.steps) if step.kind in _POINTING])
            steps = [step for step in section.steps if step.kind not in _POINTING]
            if steps and steps[0].kind is Kind.DRAIN and self._cloud.is_compute(steps[0].targets[0]):
                steps = self._for_the_idle(steps[0], target)
            entry.units = section._replace(steps=steps).units
            faults = self._runner.take_through(steps)
            entry.units = [unit for unit in entry.units if unit not in faults]
            if faults:
                raise Stopped(f"{next(iter(faults.values()))}. Still out of service: {some(list(faults), 5)}")
        self._ran.update(steps)
        self._has_had_a_wave = self._has_had_a_wave or bool(steps)
        self._cloud.look_at_units()

    def _for_the_idle(self, drain: Step, target: Release) -> list[Step]:
        """Drain a wave, and return the steps that follow, for those of its hosts that fell idle."""
        postponed = self._pace.postponed
        busy = self._runner.drain_last(drain) if postponed >= {*drain.targets} else self._runner.drain(drain)
        self._stuck.update({unit: operation for unit, operation in busy.items() if unit in postponed})
        self._pace = replace(self._pace, postponed=postponed | {*busy}, stuck=frozenset(self._stuck))
        if busy:
            self._display.note(f"Busy, and back in service for now: {some(list(busy), 5)}")
        idle = {*drain.targets} - {*busy}
        # Each unit's answer may be news, as when a killed run has left an action under way.
        again = (section for section in self._sections_left(target) if idle & {*section.units})
        return [step for step in next(again).steps if step.kind is not Kind.DRAIN] if idle else []

    @contextlib.contextmanager
    def _holding_the_lease(self) -> Iterator[None]:
        lease = self._runner.lease
        self._juju.be_patient()
        lease.keep()
        self._juju.meanwhile = lease.keep_if_possible
        try:
            yield
        except Stopped:
            lease.give_back()
            raise
        lease.give_back()

    @contextlib.contextmanager
    def _noting_interrupts(self) -> Iterator[None]:
        def note(*_: object) -> None:
            self._runner.interrupted = True
            signal.signal(signal.SIGINT, before)
            self._display.note("Finishing what is in flight. Another Ctrl-C leaves it as it is")

        before = signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)


def require_allowed(plan: Plan) -> None:
    if plan.blockers:
        how = f". `nova-rpc-pin plan --to {plan.target.name}` gives the steps" if plan.ubuntu else ""
        raise Stopped(f"the upgrade to {plan.target.name} is blocked: {some(plans.blockers(plan))}{how}")


def require_ours_to_run(section: Section) -> None:
    step = section.steps[0]
    if step.kind is Kind.DEPLOY:
        raise Stopped(
            "the charm is not beside every application that needs it: `nova-rpc-pin plan` gives the commands"
        )
    if section.has(Kind.BY_HAND):
        raise Stopped("the charm cannot run on this cloud's Juju or Ubuntu: follow `nova-rpc-pin plan`")
    if step.kind is Kind.OTHER_SERVICES:
        raise Stopped(f"this goes before Nova, and is not ours to do. {section.title}")
