"""The runner, which runs one step of a plan and waits until the step has taken effect."""

from __future__ import annotations

import asyncio
import json
from dataclasses import replace

from ...openstack.table import Release
from ...plan.juju_status import CONTROLLER, Health
from ...plan.progress import DataMigrationState, ProjectState
from ...plan.steps import Action, Step, StepKind
from ...protocol.order import Goal, Stage
from ...protocol.rollout.messages import Wish
from ...text import application_of, some
from . import settings
from .context import Context
from .juju import subordinates
from .juju.agents import LOST
from .juju.client import ActionAnswer
from .stops import AGAIN, FIX_THEN_AGAIN, Paused, Stopped
from .telling import advice
from .telling.display import RESTART_SECONDS

LOOK_SECONDS = 5
_AGENTS_SECONDS = 3600
# The seconds to wait before each retry of the check. Its census of Nova's database may be stale, and a failed check
# requests a new one.
_CHECK_PAUSES = (20, 40)
_MOST_ARCHIVE_BATCHES = 1000
_HOLDS_AT_ONCE = 20
_CHANGES = (StepKind.CONFIGURE, StepKind.REFRESH, StepKind.SET_ORIGIN, StepKind.RESTORE)


class StepFailed(Stopped):
    def __init__(self, step: Step, action: Action, answer: ActionAnswer) -> None:
        self.step, self.answer = step, answer
        lost = answer.fault == LOST
        self.fault = LOST if lost else f"{action.name} failed: {answer.fault.rstrip('.')}"
        super().__init__(f"{some(step.targets, 3)}: {self.fault}", FIX_THEN_AGAIN)


def _require_units(action: Action) -> None:
    if not action.units:
        raise Stopped(f"there is no nova-rpc-pin unit yet on {some(action.beside, 5)}", FIX_THEN_AGAIN)


class Runner:
    def __init__(self, context: Context, target: Release) -> None:
        self._context, self._target = context, target
        self._juju, self._display = context.juju, context.display

    async def run(self, step: Step) -> None:
        """Run the step and wait for its effect. Raise `Stopped` if it fails."""
        if step in self._context.refreshed:
            return
        self._display.step(step)
        with self._display.waiting_for(step):
            if isinstance(step.command, str):
                await (self._change(step) if step.kind in _CHANGES else self._juju.command(step.command))
            elif step.command:
                special = {
                    StepKind.ARCHIVE: self._archive,
                    StepKind.CHECK: self._check,
                    StepKind.HOLD_COMPUTES: self._hold,
                    StepKind.UNPIN: self._unpin,
                }
                await special.get(step.kind, self.act)(step, step.command)
            conditions = {
                StepKind.CHECK_VERSION: self._require_version,
                StepKind.SET_ORIGIN: self._wait_for_agents,
                StepKind.RESTORE: self._wait_for_agents,
                # Wait only for restarts. The apt hook pins any unit that the order has not reached yet.
                StepKind.PIN: self._wait_for_roll,
                StepKind.UNPIN: self._wait_for_roll,
                StepKind.MIGRATE: self._wait_for_migrations,
            }
            if step.kind in conditions:
                await conditions[step.kind](step)

    async def act(self, step: Step, action: Action) -> ActionAnswer:
        """Run the action and return the first unit's answer. Raise `StepFailed` if it fails on any unit.

        When several units act on behalf of the target, as in draining it from their haproxies, a lost peer is ignored.
        """
        _require_units(action)
        answers = await self._context.run(action)
        for unit, answer in zip(action.beside or action.units, answers):
            if answer.fault and not (answer.fault == LOST and len(answers) > 1 and unit not in step.targets):
                raise StepFailed(step, action, answer)
        return answers[0]

    async def _change(self, step: Step) -> None:
        await settings.before_a_change(self._context, step)
        await self._juju.command(str(step.command))
        await settings.after_a_change(self._context, step)
        if step.kind is StepKind.REFRESH:
            self._context.refreshed.add(step)

    async def _hold(self, step: Step, action: Action) -> None:
        """Run `hold-restarts` on each unit that has not run it yet, and skip any unit whose agent is lost.

        Each unit needs its own `juju` process, so only a limited number are asked at once.
        """
        context, room = self._context, asyncio.Semaphore(_HOLDS_AT_ONCE)
        _require_units(action)

        async def hold(unit: str) -> ActionAnswer:
            async with room:
                answer = await context.agents.run(unit, action)
            context.held.update([] if answer.fault else [unit])
            return answer

        for answer in await asyncio.gather(
            *(hold(unit) for unit in action.units if unit not in context.held)
        ):
            if answer.fault not in ("", LOST):
                raise StepFailed(step, action, answer)

    async def _archive(self, step: Step, action: Action) -> None:
        """Repeat `archive-data` until it prints "Nothing was archived", its only sign that it has finished."""
        for _ in range(_MOST_ARCHIVE_BATCHES):
            if (
                "Nothing was archived" in str((await self.act(step, action)).results)
                or self._context.interrupted
            ):
                return

    async def _check(self, step: Step, action: Action) -> None:
        for pause in (*_CHECK_PAUSES, None):
            (answer,) = await self._context.run(action)
            if not answer.fault:
                return
            if pause is None or self._context.interrupted:
                raise Stopped(answer.fault.split(" - "), FIX_THEN_AGAIN)
            self._display.note(
                f"The check has failed. Trying again in {pause} s, with fresh data from Nova's database."
            )
            await asyncio.sleep(pause)

    async def _unpin(self, step: Step, action: Action) -> None:
        run_options, cloud = self._context.run_options, self._context.cloud
        # The answer reveals any `stop-roll` that was run while there was no roll to stop.
        await self._context.leader.tell(Wish.WAIT)
        if self._context.interrupted:
            raise Paused(self._context.interrupted, AGAIN)
        params = {"pause-after": run_options.pause_after.value, "max-failures": str(run_options.max_failures)}
        if run_options.choices.batch_size:
            params["batch-size"] = run_options.choices.batch_size
        if step.targets == ("nova",) and (
            anyway := run_options.units_to_stop_anyway(cloud.status, cloud.progress)
        ):
            params["restart-anyway"] = json.dumps(",".join(anyway))
        await self.act(step, replace(action, params=(*action.params, *params.items())))

    async def _wait_for_agents(self, step: Step) -> None:
        """Wait until each agent of the step's applications has been idle, so that no action overtakes the refresh.

        The agents need not be idle at the same time, because among many units one is always running a hook. An agent
        shows as failed from the refresh until it gets the machine's lock for its first hook, so that is waited for.
        Juju retries a failed hook, so only one that keeps failing stops the run.
        """
        deadline, idle = self._juju.now() + _AGENTS_SECONDS, set()
        first_failed: dict[str, float] = {}
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            status = await self._juju.status(*step.targets)
            apps = (app for app in status.applications if app.name in step.targets)
            principals = [unit for app in apps for unit in app.units if unit.reachable]
            units = [*principals, *(each for unit in principals for each in subordinates.of(status, unit))]
            now, failed = self._juju.now(), [unit.name for unit in units if unit.health is Health.HOOK_FAILED]
            idle.update(unit.name for unit in units if unit.idle)
            idle.difference_update(failed)
            for name in failed:
                first_failed.setdefault(name, now)
            if any(now - first_failed[name] >= subordinates.PATIENCE_SECONDS for name in failed):
                raise Stopped(
                    f"a hook has failed on {some(failed, 3)}",
                    "See `juju debug-log`, run `juju resolved`, and then run the same command again.",
                )
            waiting = [unit.name for unit in units if unit.name not in idle]
            if not waiting:
                return
            if now > deadline:
                raise Stopped(f"the agent of {some(waiting, 3)} has been busy for an hour", FIX_THEN_AGAIN)
            self._display.follow(step, f"the agents of {some(waiting, 3)}")

    async def _require_version(self, step: Step) -> None:
        """Raise `Stopped` if the application still shows an old version.

        For placement, this is the only evidence of whether `openstack-upgrade` did anything.
        """
        name, target = application_of(step.targets[0]), self._target
        for app in (await self._juju.status(name)).applications:
            if app.name == name and (app.shown_release() or target.number) < target.number:
                why = f"{name} still shows {app.version} after its upgrade: check its openstack-origin"
                raise Stopped(why, FIX_THEN_AGAIN)

    async def _wait_for_roll(self, step: Step) -> None:
        agents = self._context.agents
        try:
            while (
                state := (await self._context.leader.glance()).projects.get(step.targets[0])
            ) and state.goal:
                self._display.follow(step, state.summary)
                agents.watched = state.in_turn
                await self._stop_roll_if_due(state)
                await self._context.wait_for_news(LOOK_SECONDS)
        finally:
            agents.watched = ()

    async def _stop_roll_if_due(self, state: ProjectState) -> None:
        context = self._context
        context.unhealthy = set(state.failed)
        if state.stage is Stage.HALTED:
            raise Stopped(state.summary, *advice.for_hosts(context, state.failed, state.stuck))
        if state.stage is Stage.PAUSED:
            context.restarting.update(state.in_turn)
            raise Paused(state.summary, advice.after_a_pause(context.run_options))
        stop: Stopped | None = None
        if lost := [unit for unit in state.in_turn if unit in context.agents.lost]:
            stop = advice.for_lost(context, lost)
        elif context.interrupted:
            stop = Paused(
                f"{context.interrupted}; the units that are restarting come back by themselves", AGAIN
            )
        elif state.goal is Goal.UNPIN and context.run_options.is_out_of_time(
            self._juju.now(), RESTART_SECONDS
        ):
            stop = advice.out_of_time()
        if stop:
            context.restarting.update(state.in_turn)
            await context.leader.ask(Action("stop-roll", ()))
            raise stop

    async def _wait_for_migrations(self, step: Step) -> None:
        context = self._context
        apps = context.cloud.status.of_charm(CONTROLLER, "ironic-conductor")
        runners = [
            u.name for app in apps for u in app.units if u.reachable and u.name not in context.agents.lost
        ]
        context.agents.watched = runners
        try:
            while summary := await self._running_migrations():
                if lost := [unit for unit in runners if unit in context.agents.lost]:
                    raise advice.for_lost(context, lost)
                if context.interrupted:
                    raise Paused(
                        f"{context.interrupted}; the data migrations continue in the background", AGAIN
                    )
                self._display.follow(step, summary)
                await context.wait_for_news(LOOK_SECONDS)
        finally:
            context.agents.watched = ()

    async def _running_migrations(self) -> str:
        """Return the status summary while data migrations run, or "" once they have ended. Raise if they fail."""
        states = (await self._context.leader.glance()).projects.values()
        for state in (state for state in states if state.migration is DataMigrationState.FAILED):
            raise Stopped(state.summary, FIX_THEN_AGAIN)
        return next((state.summary for state in states if state.migration is DataMigrationState.RUNNING), "")
