"""The loop that asks the leader for turns, runs them concurrently, and reports how each has ended."""

from __future__ import annotations

import asyncio
import functools
from typing import Any

from ...openstack.neighbours import OSD
from ...openstack.projects import NOVA, Project
from ...plan.juju_status import CHARMS, COMPUTE, Application, Unit
from ...plan.planner import Plan
from ...plan.progress import Flag
from ...plan.sections import computes, neighbour_order, origin
from ...plan.steps import StepKind
from ...protocol.order import Run, Selection, Stage
from ...protocol.rollout.messages import Answer, Granted, News, Start, Wish
from ...protocol.rollout.states import Move
from ...text import printable, some
from . import settings
from .context import Context
from .emptying.emptying_turn import EmptyingTurn
from .runner import Runner
from .stops import AGAIN, LostControl, Paused, Stopped
from .telling import advice
from .turn import Ending, PrincipalUnit, UpgradeTurn

# The leader is asked as soon as a turn ends. Otherwise it is polled slowly, or quickly when its answer is expected to
# change.
_SLOW_SECONDS, _QUICK_SECONDS = 15, 1
_IDLE_SECONDS = 900


def open_upgrade(context: Context, plan: Plan, project: Project) -> None:
    """Have the next message to the leader begin this project's upgrade, or continue it."""
    run_options, cloud = context.run_options, context.cloud
    units = [unit for app in cloud.status.of_project(project) for unit in app.units]
    upgrade = cloud.upgrade(plan)
    control_plane = Selection(only=tuple(app.name for app in upgrade.control_plane))
    run = Run(
        context.leader.holder,
        control_plane if computes_must_wait(plan) else run_options.choices.selection,
        lost=tuple(unit.name for unit in units if not unit.reachable),
        leaders=tuple(unit.name for unit in units if unit.leader),
        osds_by_zone=neighbour_order.osds_are_by_zone(upgrade),
    )
    anyway = run_options.units_to_stop_anyway(cloud.status, cloud.progress)
    size = run_options.choices.batch_size or ""
    # Options are restored just before the unpin, while restarts are held. `auto-unpin` would end those holds too early.
    keep_pin = run_options.keep_pin or (project is NOVA and settings.has_any_to_put_back(context))
    start = Start(run, size, run_options.pause_after, run_options.max_failures, anyway, keep_pin)
    context.leader.open(project.name, plan.target.number, start)


def computes_must_wait(plan: Plan) -> bool:
    """Return whether the operator must upgrade another application before the computes."""
    return any(section.has(StepKind.BEFORE_COMPUTES) for section in plan.sections)


def turn_seconds(context: Context) -> float:
    """Return the expected length of the next turn: that of the longest turn so far, or else a default."""
    return max(context.display.turn_seconds, default=computes.TURN_SECONDS)


class Rollout:
    """The turns of one project, in one hop."""

    def __init__(self, context: Context, plan: Plan, project: Project) -> None:
        self._context, self._plan, self._project = context, plan, project
        self._display, self._now = context.display, context.juju.now
        self._tasks: dict[str, asyncio.Future[Any]] = {}  # The running tasks, by unit.
        self._seen: set[tuple[str, int]] = set()
        self._unsent: list[News] = []
        self._pointed: dict[str, asyncio.Future[None]] = {}
        self._pointing = asyncio.Lock()
        self._answer = Answer(Stage.CHECKING)
        # Ironic's units are included, since a compute that starts while no Ironic conductor runs can put its instances
        # in ERROR.
        apps = (app for app in context.cloud.status.of_charm(*CHARMS) if app.charm != COMPUTE)
        self._controllers = [unit.name for app in apps for unit in app.units if unit.reachable]
        self._lost_controllers: list[str] = []
        # The first failure that must halt the whole roll, and not just one turn.
        self._trouble: Stopped | None = None
        self.endings: dict[str, Ending] = {}  # The ending of each unit's latest turn.

    async def run(self) -> None:
        """Run turns until every host that the leader knows of is upgraded. Raise `Stopped` if the roll ends sooner."""
        context = self._context
        open_upgrade(context, self._plan, self._project)
        context.agents.watched, context.agents.on_lost = self._controllers, self._on_lost
        try:
            self._on_lost()
            with self._display.waiting_for(
                self, "the charm's leader to schedule the next host", fallback=True
            ):
                await self._loop()
        finally:
            context.agents.watched, context.agents.on_lost = (), context.news.set
            for task in (*self._tasks.values(), *self._pointed.values()):
                task.cancel()
        self._require_finished()

    async def _loop(self) -> None:
        context, idle_since = self._context, self._now()
        while True:
            self._reap()
            news, self._unsent = self._unsent, []
            self._answer = await context.leader.tell(self._wish(), news, str(self._trouble or ""))
            self._begin_new_turns()
            if self._tasks or self._unsent:
                idle_since = self._now()
            elif self._answer.stage not in (Stage.CHECKING, Stage.ROLLING):
                return
            elif self._now() - idle_since > _IDLE_SECONDS:
                self._trouble = await self._why_no_turn()
            if self._answer.reason:
                self._display.follow(self, f"the leader, which says that {self._answer.reason}")
            is_expected_to_move = self._answer.confirming or not self._tasks
            await context.wait_for_news(_QUICK_SECONDS if is_expected_to_move else _SLOW_SECONDS)

    async def _why_no_turn(self) -> Stopped:
        why = "the charm's leader has scheduled no host for 15 minutes"
        if self._answer.reason:
            return Stopped(f"{why}: {self._answer.reason}")
        return advice.without_turns(why, (await self._context.leader.glance()).of(self._project))

    def _reap(self) -> None:
        for unit in [unit for unit, task in self._tasks.items() if task.done()]:
            self._tasks.pop(unit).result()

    def _wish(self) -> Wish:
        if self._trouble:
            return Wish.HALT
        if self._context.interrupted:
            return Wish.STOP
        return Wish.PAUSE if self._is_out_of_time() else Wish.GRANT

    def _is_out_of_time(self) -> bool:
        """Return whether the next turn would end after `--until`.

        A control-plane application cannot be left half upgraded, so all of its remaining turns must fit.
        """
        run_options = self._context.run_options
        if run_options.until is None:
            return False
        upgrade = self._context.cloud.upgrade(self._plan)
        apps = (app for app in upgrade.status.of_project(self._project) if app.charm != COMPUTE)
        turns = max([1, *(len(upgrade.to_do(app)) for app in apps)])
        return run_options.is_out_of_time(self._now(), turns * turn_seconds(self._context))

    def _begin_new_turns(self) -> None:
        self._display.hosts_left(self._answer.left)
        for granted in self._answer.turns:
            if (granted.unit, granted.serial) not in self._seen and granted.unit not in self._tasks:
                self._seen.add((granted.unit, granted.serial))
                self._start(granted.unit, self._take(granted))

    def _start(self, unit: str, work: Any) -> None:
        self._tasks[unit] = task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._context.news.set())

    async def _take(self, granted: Granted) -> None:
        def report(move: Move, fault: str = "") -> None:
            self._unsent.append(News(granted.machine, granted.serial, move, printable(fault, 250)))

        try:
            app, unit = self._unit_to_take(granted.unit)
        except Stopped as error:
            self._trouble = self._trouble or error
            report(Move.WITHDRAW)
            return
        should_withdraw = functools.partial(self._should_withdraw, app)
        kind = EmptyingTurn if self._context.room and app.charm == COMPUTE else UpgradeTurn
        began = self._display.begin_host(unit.name, computes.phase(app, unit))
        try:
            ending = await kind(self._context, self._plan, granted, report, should_withdraw).take(self._point)
        except LostControl:
            raise
        except Stopped as error:
            self._trouble = self._trouble or error
            ending = (
                Ending(Move.FAIL, str(error))
                if unit.name in self._context.unfinished
                else Ending(Move.WITHDRAW)
            )
        self.endings[unit.name] = ending
        if ending.move is Move.FAIL and unit.name in self._context.unfinished:
            self._stop_if_it_has_osds(unit)
        self._display.end_host(unit.name, began, ending.move, ending.fault)
        report(*ending)

    def _stop_if_it_has_osds(self, unit: Unit) -> None:
        """Halt the roll if this failed host has OSDs.

        Its OSDs may be down, so no other failure domain may be taken down, whatever `--max-failures` allows.
        """
        if unit.machine in self._context.cloud.status.machines_of(OSD):
            why = f"{unit.name} has failed and has OSDs, so no more hosts will be upgraded"
            self._trouble = self._trouble or Stopped(why, *advice.for_hosts(self._context, [unit.name]))

    def _unit_to_take(self, name: str) -> tuple[Application, Unit]:
        """Return the granted unit with its application, or raise `Stopped` if the unit must not be upgraded yet.

        The leader can order only the units whose reports it has, so its grant is checked against Juju's status.
        """
        upgrade = self._context.cloud.upgrade(self._plan)
        unit = upgrade.status.unit(name)
        if unit is None:
            raise Stopped(f"{name} has joined the cloud during this run", AGAIN)
        app = upgrade.status.application(name)
        if not upgrade.has_target(app, unit) and (due := upgrade.due_before(app, self._project)):
            raise Stopped(
                f"{some([each.name for each in due], 3)} must be upgraded before {name}, but has not reported "
                "to the charm's leader",
                "Check in `juju status` that it has a working nova-rpc-pin unit. Then run the same command again.",
            )
        return app, unit

    def _should_withdraw(self, app: Application) -> bool:
        """Return whether a host of this application should give up its turn, because the roll is stopping.

        A controller ignores an interruption and `--until`, since only the leader knows whether the control plane can
        safely pause.
        """
        if self._answer.stage is not Stage.ROLLING or self._trouble:
            return True
        return app.charm == COMPUTE and (bool(self._context.interrupted) or self._is_out_of_time())

    def _point(self, app: Application) -> asyncio.Future[None]:
        """Return the task that points the application at the target.

        The application's first host starts the task, and its other hosts wait for the same task.
        """
        if app.name not in self._pointed:
            self._pointed[app.name] = asyncio.ensure_future(self._run_pointing(app))
        return self._pointed[app.name]

    async def _run_pointing(self, app: Application) -> None:
        async with self._pointing:
            for step in origin.steps(self._context.cloud.upgrade(self._plan), app):
                await Runner(self._context, self._plan.target).run(step)

    def _on_lost(self) -> None:
        """Halt the roll if a controller's agent is lost, and bring back old controllers to replace it.

        The cloud depends on the controllers that are not in their turn, so they are watched too. This must not wait for
        our leader, which may have been on the lost machine, or may now be on a machine whose lock is taken.
        """
        context = self._context
        context.news.set()
        for name in (name for name in self._controllers if name in context.agents.lost):
            if name not in self._lost_controllers:
                self._lost_controllers.append(name)
                context.cloud.mark_as_lost([name])
                self._trouble = self._trouble or advice.for_lost(context, [name])
                self._start(f"after {name}", self._bring_back_old(context.cloud.status.application(name)))

    async def _bring_back_old(self, app: Application) -> None:
        """Restart the old controllers that the take-over has stopped, unless an upgraded controller still serves."""
        context = self._context
        async with context.handing_over:
            for unit in app.units:
                flags = context.cloud.progress.flags(unit.name)
                if unit.reachable and unit.name not in self._tasks and flags & {Flag.PAUSED, Flag.DRAINED}:
                    await PrincipalUnit(
                        context, self._plan, unit.name, occupied=list(context.occupied)
                    ).put_back()

    def _require_finished(self) -> None:
        context, answer = self._context, self._answer
        failed = [unit for unit, ending in self.endings.items() if ending.move is Move.FAIL]
        busy = [unit for unit, ending in self.endings.items() if ending.move is Move.POSTPONE]
        causes = [f"{unit}: {self.endings[unit].fault}" for unit in failed]
        if self._trouble:
            raise Stopped(list(dict.fromkeys([*self._trouble.what, *causes])), *self._trouble.advice)
        stuck = busy if answer.stage is Stage.HALTED and answer.left <= len(busy) + len(failed) else []
        if failed or stuck:
            causes += [f"{unit} is still busy with {self.endings[unit].fault}" for unit in stuck]
            raise Stopped(causes, *advice.for_hosts(context, failed, stuck))
        if answer.stage is Stage.HALTED:
            raise Stopped(answer.reason)
        if context.interrupted or answer.stopped:
            raise Paused(context.interrupted or "stopped by stop-roll", AGAIN)
        if answer.left and self._is_out_of_time():
            raise advice.out_of_time()
        if answer.left:
            raise advice.paused(context.run_options)
