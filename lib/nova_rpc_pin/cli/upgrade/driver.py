"""The main loop: plan from the cloud's current state, run the plan's first section, and plan again."""

from __future__ import annotations

import contextlib
from typing import Sequence

from ...findings import Cause
from ...openstack.projects import NOVA, PROJECTS, Project
from ...openstack.table import Release
from ...plan import planner
from ...plan.juju_status import CHARMS, COMPUTE
from ...plan.planner import Plan
from ...plan.sections.controllers import ControlPlane
from ...plan.steps import Action, Section, Step, StepKind
from ...protocol.order import PauseAfter
from ...protocol.rollout.messages import Wish
from ...protocol.rollout.states import Move
from ...text import some
from ...views import commands, plans
from . import rollout, settings
from .context import Context
from .runner import Runner, StepFailed
from .stops import AGAIN, FIX_THEN_AGAIN, LostControl, Paused, Refusal, Stopped
from .telling import advice
from .telling.display import RESTART_SECONDS

_POINTING = (StepKind.CONFIGURE, StepKind.REFRESH, StepKind.SET_ORIGIN)
_PREPARING = (StepKind.CHECK_ARCHIVE, StepKind.ARCHIVE, StepKind.BACK_UP, StepKind.HOLD_COMPUTES)


class Driver:
    def __init__(self, context: Context) -> None:
        self._context, self._run_options = context, context.run_options
        self._cloud, self._display = context.cloud, context.display
        # The steps that have run in this hop. The cloud does not show every step that is done.
        self._ran: set[Step] = set()
        # Each project whose roll has run, paired with whether that roll had to leave the computes for later.
        self._rolled: set[tuple[Project, bool]] = set()
        self._pause_is_due = False

    async def run(self) -> None:
        """Run every hop. Raise `Stopped` unless the cloud ends on the target, unpinned and with its data migrated."""
        try:
            await self._cloud.reload()  # The cloud may have changed while the operator was being asked.
            units = (unit for app in self._cloud.status.of_charm(*CHARMS) for unit in app.units)
            await self._context.agents.give_up([unit.name for unit in units if not unit.reachable])
            finished = None
            while (target := self._cloud.next_target(self._run_options.target)) != finished:
                await self._hop(target)
                finished = target
        except Stopped as stop:
            if not isinstance(stop, LostControl):
                await self._tell_the_leader(stop)
                with contextlib.suppress(Stopped):
                    # A host may have died unnoticed, if no call was waiting for it.
                    await self._cloud.look_at_agents()
            raise
        if target != self._run_options.target or planner.is_unfinished(self._cloud.progress, target):
            raise Stopped(f"the upgrade to {target.name} has not finished", "See `juju status`.")

    async def _tell_the_leader(self, stop: Stopped) -> None:
        """Tell the leader that this run has stopped, so that its upgrade does not appear to be still running."""
        with contextlib.suppress(Stopped):
            if not isinstance(stop, Paused):
                await self._context.leader.tell(Wish.HALT, reason=str(stop))
            else:
                await self._context.leader.tell(Wish.STOP if self._context.interrupted else Wish.PAUSE)

    async def _hop(self, target: Release) -> None:
        self._ran, self._rolled = set(), set()
        self._context.held.clear()
        plan = self._cloud.plan(target)
        self._display.begin_hop(plan)
        while True:
            require_allowed(self._context, plan)
            sections = self._still_to_run(plan.sections)
            if not sections:
                await self._restore_options(plan)
                return
            self._display.expect(sections)
            self._stop_if_asked()
            await self._run_first(plan, sections[0])
            await self._cloud.reload()
            if self._context.agents.welcome_back():
                self._rolled.clear()
            plan = self._cloud.plan(target)

    def _still_to_run(self, sections: Sequence[Section]) -> list[Section]:
        left = (section for section in sections if not self._ran.issuperset(section.steps))
        return [section for section in left if not section.has(StepKind.AFTERWARDS)]

    def _stop_if_asked(self) -> None:
        if self._context.interrupted:
            raise Paused(self._context.interrupted, AGAIN)
        if self._pause_is_due:
            raise advice.paused(self._run_options)

    async def _run_first(self, plan: Plan, section: Section) -> None:
        require_ours_to_run(self._context, section)
        runner = Runner(self._context, plan.target)
        if section.has(StepKind.UNPIN):
            project = PROJECTS[section.steps[-1].targets[0]]
            state = self._cloud.progress.of(project)
            if state and state.is_upgrading and (project, False) not in self._rolled:
                # An earlier run was killed at the very end of a turn, so the leader's upgrade is still open.
                await self._roll(plan, project, section)
                return
            self._require_ready_to_unpin(plan, section)
            if project is NOVA:
                await self._restore_options(plan)
        before = [step for step in section.assumed if step.kind in (StepKind.SYNC_SCHEMA, StepKind.ENABLE)]
        if not section.phase:
            await self._run_section(runner, section, [*before, *section.steps])
            return
        if before := [*before, *(step for step in section.steps if step.kind in _PREPARING)]:
            await self._run_section(runner, Section("Prepare the upgrade", before), before)
        project = CHARMS.get(self._cloud.status.application(section.units[0]).charm)
        if project:
            await self._roll(plan, project, section)
        else:
            await self._upgrade_placement(plan, runner, section)

    async def _restore_options(self, plan: Plan) -> None:
        """Switch `action-managed-upgrade` off again where we switched it on, if this is the last hop.

        This runs before the last unpin, while the computes still hold back their restarts.
        """
        if plan.target != self._run_options.target:
            return
        runner = Runner(self._context, plan.target)
        steps = list(settings.steps_back(self._context, self._cloud.upgrade(plan)))
        for step in steps:
            await runner.run(step)
        # The leader forgets an option only now, so that a rerun also ends the hold that was put around its change.
        for step in (step for step in steps if step.kind is StepKind.RESTORE):
            await settings.forget_restored(self._context, step)

    def _require_ready_to_unpin(self, plan: Plan, section: Section) -> None:
        if section.steps[-1].targets == (NOVA.name,):
            if stop := advice.against_unpinning(self._context, plan):
                raise stop
            if self._run_options.keep_pin:
                raise advice.paused(self._run_options)
        if self._run_options.is_out_of_time(self._context.juju.now(), 2 * RESTART_SECONDS):
            raise advice.out_of_time()

    async def _run_section(self, runner: Runner, section: Section, steps: list[Step]) -> None:
        steps = [step for step in steps if step not in self._ran]
        if not steps:
            return
        with self._display.section(section):
            for at, step in enumerate(steps):
                try:
                    await runner.run(step)
                except (StepFailed, Refusal):
                    await self._restore_strict_mode(runner, steps[at + 1 : at + 2])
                    raise
                self._ran.add(step)
                if step.kind is not StepKind.BACK_UP and steps[at + 1 :]:
                    self._stop_if_asked()

    async def _restore_strict_mode(self, runner: Runner, following: list[Step]) -> None:
        """Restore Percona's strict mode after a failed dump. It is loosened for the dump, and must not stay so."""
        for step in following:
            if isinstance(step.command, Action) and ("mode", "ENFORCING") in step.command.params:
                await runner.run(step)

    async def _roll(self, plan: Plan, project: Project, section: Section) -> None:
        rolled = project, project is NOVA and rollout.computes_must_wait(plan)
        if rolled in self._rolled:
            why = (
                f"the charm's leader has not scheduled {some(section.units, 3)}, which still needs upgrading"
            )
            raise advice.without_turns(why, self._cloud.progress.of(project))
        self._rolled.add(rolled)
        turns = rollout.Rollout(self._context, plan, project)
        await turns.run()
        # The leader pauses only while hosts remain, so the driver itself pauses after the last host.
        passed = [unit for unit, ending in turns.endings.items() if ending.move is Move.PASS]
        if self._run_options.pause_after is PauseAfter.CANARY:
            passed = [unit for unit in passed if self._cloud.status.application(unit).charm == COMPUTE]
        self._pause_is_due = bool(passed) and self._run_options.pause_after is not PauseAfter.NONE

    async def _upgrade_placement(self, plan: Plan, runner: Runner, section: Section) -> None:
        """Upgrade the one placement unit of this section.

        Placement's units have no reports, so the leader cannot give them turns, and they go one at a time.
        `--pause-after` never pauses after them, since the next run could not tell that they are done.
        """
        context, (name,) = self._context, section.units
        if self._run_options.is_out_of_time(context.juju.now(), rollout.turn_seconds(context)):
            raise advice.out_of_time()
        rollout.open_upgrade(context, plan, NOVA)
        await context.leader.tell(Wish.WAIT)
        pointing = [step for step in (*section.assumed, *section.steps) if step.kind in _POINTING]
        for step in (step for step in pointing if step not in self._ran):
            await runner.run(step)
        began = self._display.begin_host(name, section.phase)
        context.unfinished.add(name)
        try:
            for step in (step for step in section.steps if step.kind not in (*_POINTING, *_PREPARING)):
                await runner.run(step)
        except StepFailed as failure:
            self._display.end_host(name, began, Move.FAIL, failure.fault)
            await self._put_placement_back(plan, runner, name)
            raise
        context.unfinished.discard(name)
        self._display.end_host(name, began, Move.PASS)
        self._ran.update([*pointing, *section.steps])

    async def _put_placement_back(self, plan: Plan, runner: Runner, name: str) -> None:
        """Return a failed placement unit to service if its packages are untouched.

        They are untouched if its application still shows the old release.
        """
        await self._cloud.look_at(self._cloud.status.application(name).name)
        app, unit = self._cloud.status.application(name), self._cloud.status.unit(name)
        if unit and (app.shown_release() or plan.target.number) < plan.target.number:
            with contextlib.suppress(StepFailed):
                for step in ControlPlane(self._cloud.upgrade(plan), app).put_back(unit, plan.source):
                    await runner.run(step)
                self._context.unfinished.discard(name)


def require_allowed(context: Context, plan: Plan) -> None:
    if plan.blockers:
        blockers = plans.blockers(plan)
        more = [f"{len(blockers) - 5} more blockers are in `nova-rpc-pin plan`"] if blockers[5:] else []
        lost = [finding.unit for finding in plan.blockers if finding.cause is Cause.UNREACHABLE]
        lost += advice.dead_with_osds(context)
        what = [f"the upgrade to {plan.target.name} is blocked:", *blockers[:5], *more]
        raise Stopped(what, FIX_THEN_AGAIN, *advice.giving_up(context, lost))


def require_ours_to_run(context: Context, section: Section) -> None:
    """Raise `Stopped` or `Paused` if the operator, and not this command, must carry out the section."""
    step = section.steps[0]
    if step.kind is StepKind.DEPLOY:
        why = "the nova-rpc-pin charm is not related to every application that needs it"
        raise Stopped(why, "`nova-rpc-pin plan` gives the commands.")
    if section.has(StepKind.BY_HAND):
        raise Stopped("the charm cannot run on this cloud's Juju or Ubuntu", "Follow `nova-rpc-pin plan`.")
    if step.kind is StepKind.BEFORE_COMPUTES:
        why = f"{step.targets[0]} must be upgraded before the computes, and this command does not upgrade it"
        lines = (f"  {line}" for line in commands.lines(section, context.juju.major))
        raise Paused(why, f"{section.title}:", *lines, "Then run the same command again.")
    if step.kind is StepKind.OTHER_SERVICES:
        why = "other services must be upgraded before Nova, and this command does not upgrade them"
        raise Stopped(why, f"{section.title}.", "Then run the same command again.")
