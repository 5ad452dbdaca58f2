"""Show the plan, ask once, run it, and sum it up."""

from __future__ import annotations

import argparse
import sys
from typing import Callable

from ...errors import InputError
from ...openstack.releases import parse_release
from ...plan import route
from ...plan.planner import Plan
from ...plan.steps import Kind
from ...protocol.options import parse_batch_size
from ...protocol.order import PauseAfter
from ...text import printable
from ...views import plans
from .. import output
from . import driver
from .client import Juju, Refusal, Stopped, Workstation
from .cloud import Cloud
from .display import Display
from .runner import Runner, Wishes


def upgrade(options: argparse.Namespace, workstation: Workstation) -> int:
    size = None if options.batch_size is None else parse_batch_size(options.batch_size)
    wishes = Wishes(parse_release(options.to), size, PauseAfter(options.pause_after))
    if not (options.yes or options.dry_run or (sys.stdin and sys.stdin.isatty())):
        raise InputError("standard input is not a terminal, so nobody can be asked: add --yes")
    display = _display(workstation.now)
    try:
        runner = _connect(workstation, options.model, display, wishes)
        run = driver.Driver(runner)
        plan = run.first_plan()
        _show(plan, wishes)
        if options.dry_run or not _has_work(plan):
            return 0
        if options.yes or _agrees(runner.juju.model):
            return _run(run, runner)
        raise Stopped("nothing was changed")
    except Stopped as why:
        output.complain(printable(str(why), 2000))
        return 1


def _display(now: Callable[[], float]) -> Display:
    if output.width() is None:
        return Display(now)
    try:
        from .bars import Bars
    except ImportError:
        output.complain("for progress bars, install the extra: pip install '.[upgrade]'")
        return Display(now)
    return Bars(now)


def _connect(workstation: Workstation, model: str | None, display: Display, wishes: Wishes) -> Runner:
    try:
        juju = Juju(workstation, model, display.note)
        status = juju.status()
    except Refusal as error:  # No such model, or no login.
        raise InputError(str(error)) from None
    return Runner(juju, Cloud(juju, status), display, wishes)


def _show(plan: Plan, wishes: Wishes) -> None:
    """Raises if it cannot begin."""
    if not plan.blockers:
        output.say(plans.as_text(plan, output.width()))
    driver.require_allowed(plan)
    if later := [release.name for release in route.onward(plan.target, wishes.target)]:
        output.say(f"\nThen likewise to {', then '.join(later)}.")
    for section in plan.sections:
        driver.require_ours_to_run(section)


def _has_work(plan: Plan) -> bool:
    return any(step.kind is not Kind.AFTERWARDS for section in plan.sections for step in section.steps)


def _agrees(model: str) -> bool:
    try:
        return input(f"\nUpgrade Nova in {printable(model)}? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _run(run: driver.Driver, runner: Runner) -> int:
    display, model, target = runner.display, printable(runner.juju.model), runner.wishes.target.name
    display.line("")
    try:
        with display.showing():
            run.run()
    except (Stopped, InputError) as why:
        display.line(display.summary(model, f"Stopped before Nova ran {target} everywhere."))
        raise Stopped(f"{str(why).rstrip('.')}. To go on, run the same command again") from None
    except KeyboardInterrupt:
        raise Stopped(
            "interrupted; hosts may be out of service until you run the same command again"
        ) from None
    after = [
        section.title for section in run.first_plan().sections if section.steps[0].kind is Kind.AFTERWARDS
    ]
    display.line(display.summary(model, " ".join([f"Nova runs {target}, and is not pinned.", *after])))
    return 0
