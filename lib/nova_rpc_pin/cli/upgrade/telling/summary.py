"""The summary of what a run is about to do, in at most ten lines, for the operator to confirm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from ....plan import planner, route
from ....plan.juju_status import COMPUTE, CONTROLLER
from ....plan.moves import Unmovable
from ....plan.planner import Plan
from ....plan.sections import computes
from ....plan.steps import StepKind
from ....plan.upgrade import Upgrade
from ....text import counted, printable, some
from . import advice

if TYPE_CHECKING:
    from ..context import Context
    from ..emptying.checks import Survey


def lines(context: Context, plan: Plan, survey: Survey | None) -> list[str]:
    upgrade = context.cloud.upgrade(plan)
    later = [release.name for release in route.onward(plan.target, context.run_options.target)]
    then = f" It then goes on to {', then '.join(later)}." if later else ""
    what = f"goes from {plan.source.name} to {plan.target.name}"
    if plan.is_installed:
        what = f"has the packages of {plan.target.name}, and this run finishes that upgrade"
    found = [
        f"Nova in {printable(context.juju.model)} {what}.{then}",
        *_of_the_backup(upgrade, plan),
        *_of_hosts(upgrade, plan),
        *_of_guests(context, plan, survey),
        *_of_absent_hosts(upgrade),
        *_of_the_end(context, plan),
    ]
    if plan.warnings:
        found.append(f"Warnings:      {len(plan.warnings)}. Read them, and every step, with --dry-run.")
    return found


def _of_the_backup(upgrade: Upgrade, plan: Plan) -> Iterator[str]:
    steps = (step for section in plan.sections for step in section.steps if step.kind is StepKind.BACK_UP)
    if apps := list(dict.fromkeys(step.targets[0] for step in steps)):
        yield f"Backup:        {some(apps, 3)} is dumped first, to /var/backups/mysql on its own unit."
    elif planner.is_untouched(upgrade):
        yield "Backup:        none, since this model has no supported database charm. Make one yourself first."
    else:
        yield "Backup:        none in this run, since the upgrade has already begun."


def _of_hosts(upgrade: Upgrade, plan: Plan) -> Iterator[str]:
    waves = [section.units for section in plan.sections if section.phase]
    of_computes = [units for units in waves if upgrade.status.application(units[0]).charm == COMPUTE]
    if others := [unit for units in waves if units not in of_computes for unit in units]:
        yield f"Control plane: {counted(len(others))}, one at a time: {some(others, 4)}."
    if planner.is_untouched(upgrade) and upgrade.status.of_charm(CONTROLLER):
        yield "No return:     once an upgraded conductor has started, going back means restoring a database dump."
    if names := [unit for units in of_computes for unit in units]:
        zones = {unit.zone for unit in map(upgrade.status.unit, names) if unit}
        where = f" in {len(zones)} zones, one zone at a time" if len(zones) > 1 else ""
        widest = max(map(len, of_computes))
        pace = "one at a time" if widest == 1 else f"at most {widest} at once, after a canary"
        yield f"Computes:      {counted(len(names))}{where}; {pace}. Their guests keep running."


def _of_guests(context: Context, plan: Plan, survey: Survey | None) -> Iterator[str]:
    if plan.impact is None:
        return
    if not context.run_options.empty_hosts:
        yield f"Guests:        {plan.impact}"
        return
    then = " Each empty host is rebooted." if context.run_options.reboot else ""
    if survey is None:
        yield f"Guests:        They are live-migrated off each host before it stops.{then}"
        return
    moving = (
        f"{survey.guests - len(survey.unmovable)} of {survey.guests} are live-migrated off their hosts first."
    )
    others = f" --dry-run says what becomes of the other {len(survey.unmovable)}." if survey.unmovable else ""
    yield f"Guests:        {moving}{others}{then}"


def of_unmovable(context: Context, survey: Survey) -> list[str]:
    policy, found = context.run_options.unmovable, []
    for unit, guest, obstacle in survey.unmovable:
        fate = "It stays there, locked while the host is down."
        if policy is Unmovable.SKIP_HOST:
            fate = "Its host is left out."
        elif policy is Unmovable.COLD and obstacle.allows_cold:
            fate = (
                "It is cold-migrated."
                if guest.status == "SHUTOFF"
                else "It is cold-migrated, which restarts it."
            )
        found.append(f"  - {guest} on {unit}: {obstacle.reason}. {fate}")
    return ["Guests that cannot be live-migrated:", *found, ""]


def unmovable_facts(survey: Survey) -> list[dict[str, object]]:
    return [
        {"unit": unit, "guest": guest.id, "project": guest.project, "reason": obstacle.reason}
        for unit, guest, obstacle in survey.unmovable
    ]


def _of_absent_hosts(upgrade: Upgrade) -> Iterator[str]:
    units = [(app, unit) for app in upgrade.status.of_charm(COMPUTE) for unit in app.units]
    if left := [u.name for app, u in units if upgrade.is_left_out(app, u) and upgrade.is_unfinished(app, u)]:
        yield f"Left out:      {some(left, 4)}."
    if out := [unit.name for _, unit in units if computes.is_out_of_service(upgrade, unit)]:
        yield f"Not serving:   {some(out, 4)}. That counts against the budgets."


def _of_the_end(context: Context, plan: Plan) -> Iterator[str]:
    first = [
        section.steps[0].targets[0] for section in plan.sections if section.has(StepKind.BEFORE_COMPUTES)
    ]
    if first:
        yield f"But:           it stops before the computes, since you must upgrade {some(first, 3)} first."
    elif not any(section.has(StepKind.UNPIN) for section in plan.sections):
        yield "Then:          the data migrations run."
    elif advice.not_chosen(context, plan):
        yield "Then:          it stops, with the pin on, since --only or --skip leaves out hosts that still need it."
    elif lost := advice.holding_the_pin(context, plan):
        yield f"Then:          it stops, with the pin on, unless {some(lost, 3)} is back or has been excluded."
    elif context.run_options.keep_pin:
        yield "Then:          it stops, with the pin on, as --pause-after asks."
    else:
        yield "Then:          a rolling restart lifts the pin once all are upgraded, and the data is migrated."
