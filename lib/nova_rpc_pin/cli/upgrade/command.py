"""The top level of `upgrade`: show what the run will do, ask for confirmation, run it, and summarise it."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import signal
import sys
from typing import Any, Callable, Coroutine, Iterator

from ...errors import InputError
from ...plan import route
from ...plan.planner import Plan
from ...plan.steps import StepKind
from ...text import by_unit, printable
from ...views import commands, plans
from .. import output
from . import driver, settings
from .cloud import Cloud, leader_of
from .context import Context
from .emptying import checks
from .emptying.api import NovaApi
from .emptying.room import Room
from .juju.agents import Agents
from .juju.client import Juju
from .juju.workstation import Workstation
from .leader_client import Leader
from .run_options import RunOptions
from .stops import AGAIN, LostControl, Refusal, Stopped
from .telling import advice, summary
from .telling.display import Display, Events, out_of_service_lines


def upgrade(options: argparse.Namespace, workstation: Workstation) -> int:
    run_options = RunOptions.parse(options, workstation.now())
    if not (
        options.yes or options.dry_run or (options.format == "text" and sys.stdin and sys.stdin.isatty())
    ):
        raise InputError(
            "cannot ask for confirmation, since standard input is not a terminal or the format is json: add --yes"
        )
    display = Events(workstation.now) if options.format == "json" else _display(workstation.now)
    api = (
        NovaApi(workstation.openstack(options.os_cloud), workstation.now) if run_options.empty_hosts else None
    )
    with _event_loop(workstation) as loop:
        context = None
        try:
            context = loop.run_until_complete(_connect(workstation, options.model, display, run_options, api))
            if not loop.run_until_complete(_show(context, whole_plan=options.dry_run)) or options.dry_run:
                return 0
            if not (options.yes or _agrees(context.juju.model)):
                raise Stopped("nothing was changed")
        except Stopped as stop:
            display.stopped(stop, (context and advice.out_of_service(context)) or None)
            return 1
        return loop.run_until_complete(_run(context))


@contextlib.contextmanager
def _event_loop(workstation: Workstation) -> Iterator[asyncio.AbstractEventLoop]:
    loop = workstation.new_event_loop()
    try:
        yield loop
    finally:
        # Cancelling a call kills its `juju` process. Any action that Juju has already queued still runs.
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        loop.close()


def _display(now: Callable[[], float]) -> Display:
    if output.width() is None:
        return Display(now)
    try:
        from .telling.bars import Bars
    except ImportError:
        output.complain("for progress bars, install the extra: pip install '.[upgrade]'")
        return Display(now)
    return Bars(now)


async def _connect(
    workstation: Workstation,
    model: str | None,
    display: Display,
    run_options: RunOptions,
    api: NovaApi | None,
) -> Context:
    juju = Juju(workstation, display.note)
    try:
        await juju.connect(model)
        status = await juju.status()
    except Refusal as error:  # The model does not exist, or the operator is not logged in.
        raise InputError(str(error)) from None
    leader = Leader(juju, leader_of(status), display.note)
    leader.has_hosts_in_turn = lambda: bool(display.in_turn)
    cloud = Cloud(juju, leader, status, run_options.choices)
    # Retry transient errors from here on, since the application may be electing a leader.
    juju.is_patient = True
    await cloud.hear_the_leader()
    await cloud.read_options()
    run_options.require_known_names(status, cloud.progress)
    agents = Agents(juju, lambda: cloud.status, display.note)
    return Context(run_options, workstation, juju, agents, leader, cloud, display, api and Room(api))


async def _show(context: Context, *, whole_plan: bool) -> bool:
    """Show what the run will do, and return whether there is anything to do. Raise if the run cannot begin."""
    cloud, display, run_options = context.cloud, context.display, context.run_options
    plan = cloud.plan(cloud.next_target(run_options.target))
    driver.require_allowed(context, plan)
    if not (_has_work(plan) or list(settings.steps_back(context, cloud.upgrade(plan)))):
        display.page("finished", ["No step remains.", *_afterwards(context, plan)])
        return False
    survey = context.room and await checks.at_the_start(context, context.room, cloud.upgrade(plan))
    if whole_plan:
        whole = route.plan(cloud.status, cloud.progress, run_options.target, cloud.choices)
        display.page("plan", [plans.as_text(plan if whole.blockers else whole, output.width()), ""])
    if whole_plan and survey and survey.unmovable:
        display.page(
            "unmovable", summary.of_unmovable(context, survey), guests=summary.unmovable_facts(survey)
        )
    display.page("summary", summary.lines(context, plan, survey), warnings=plan.warnings)
    lost = advice.holding_the_pin(context, plan)
    if lines := list(advice.giving_up(context, lost, " at any time before the unpin")):
        display.page("advice", lines)
    for at, section in enumerate(plan.sections):
        # The control plane can be upgraded before a neighbour that only has to precede the computes.
        if not (at and section.has(StepKind.BEFORE_COMPUTES)):
            driver.require_ours_to_run(context, section)
    return True


def _has_work(plan: Plan) -> bool:
    return any(step.kind is not StepKind.AFTERWARDS for section in plan.sections for step in section.steps)


def _agrees(model: str) -> bool:
    try:
        return input(f"\nUpgrade Nova in {printable(model)}? [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, OSError, RuntimeError):  # The terminal has been closed.
        return False


async def _run(context: Context) -> int:
    display, model, target = context.display, printable(context.juju.model), context.run_options.target
    try:
        with display.showing(), _stopping_on_signals(context) as insisting:
            await _run_until_first_ends(
                _with_the_lease(context), display.keep_talking(), _until_set(insisting)
            )
    except (Stopped, InputError) as error:
        stop = error if isinstance(error, Stopped) else Stopped(str(error))
        if context.announced and context.run_options.after_host:
            names = " ".join(sorted(context.announced, key=by_unit))
            stop.advice.insert(0, f"--before-host has run, and --after-host has not, for: {names}")
        if record := display.record(model):
            display.page("record", record)
        display.stopped(stop, advice.out_of_service(context))
        return 1
    ending = [
        *context.changes,
        f"Nova runs {target.name}, and is not pinned.",
        *_afterwards(context, context.cloud.plan(target)),
    ]
    display.page("finished", [*display.record(model), *ending], out_of_service=advice.out_of_service(context))
    return 0


def _afterwards(context: Context, plan: Plan) -> list[str]:
    lines = [*settings.left_on(context), *out_of_service_lines(advice.out_of_service(context))]
    lines += advice.left_out(context)
    for section in (section for section in plan.sections if section.has(StepKind.AFTERWARDS)):
        lines += [section.title, *(f"  {line}" for line in commands.lines(section, context.juju.major))]
    return lines


async def _with_the_lease(context: Context) -> None:
    leader = context.leader
    leader.on_harm = context.display.name_harmed
    leader.on_stop_roll = lambda: context.interrupt("stopped by stop-roll")
    with context.display.waiting_for("lease", "the upgrade lease"):
        await leader.take_lease()
    try:
        await _run_until_first_ends(driver.Driver(context).run(), leader.keep_lease(), context.agents.watch())
    except LostControl:
        raise
    except Stopped:
        await leader.give_lease_back()
        raise
    await leader.give_lease_back()


async def _run_until_first_ends(*work: Coroutine[Any, Any, None]) -> None:
    """Run these coroutines concurrently until the first one returns or raises, and then cancel the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        ended = [task for task in tasks if task.done()]
        # Before Python 3.12, `wait_for` can swallow a cancellation that comes together with its result.
        while running := [task for task in tasks if not task.done()]:
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=10)
        await asyncio.gather(*tasks, return_exceptions=True)
    ended[0].result()


async def _until_set(insisting: asyncio.Event) -> None:
    await insisting.wait()
    raise LostControl("interrupted again; did not wait for the hosts that were being upgraded", AGAIN)


@contextlib.contextmanager
def _stopping_on_signals(context: Context) -> Iterator[asyncio.Event]:
    """Handle the signals that stop a run, and yield an event that is set by a Ctrl-C while it is already stopping.

    A second SIGHUP does not set the event, because a shell forwards a hangup, so one closed terminal may send two.
    """
    loop, insisting = asyncio.get_running_loop(), asyncio.Event()

    def stop(number: int) -> None:
        if context.interrupted and number == signal.SIGINT:
            insisting.set()
        context.interrupt("interrupted")

    # Leave an ignored signal ignored, as SIGHUP is under nohup.
    numbers = [
        n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN
    ]
    for number in numbers:
        loop.add_signal_handler(number, stop, number)
    try:
        yield insisting
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
