"""What the leader's actions do to an order. Each only records a wish, since an action may see old reports."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

from . import duty, planner, waves
from . import roll as rolls
from .errors import InputError, quoted
from .findings import Cause, Finding, some
from .fleet import Tally
from .order import Errand, Goal, Order, PauseAfter, Stage, spellings
from .policy import parse_names
from .projects import IRONIC
from .releases import name_of
from .report import Report, Role
from .roll import Moment


class Refused(Exception):
    def __init__(self, summary: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(summary)
        self.findings = list(findings)


@dataclass(frozen=True)
class Pin:
    anyway: tuple[str, ...] | None = None

    def __call__(self, order: Order, at: Moment) -> Order:
        return _with_parameters(_pin(order, at), anyway=self.anyway)


def _pin(order: Order, at: Moment) -> Order:
    tally, roll = at.tally, order.roll
    if order.oldest is None:
        raise Refused("no unit has reported a release", tally.unit_holds)
    if roll is None and order.pin and order.pin.release < tally.newest and _all_upgraded(order, tally):
        return rolls.begin(order, Goal.RAISE, tally.newest, at)
    if roll and roll.goal is not Goal.UNPIN and roll.stage in (Stage.CHECKING, Stage.ROLLING):
        return order
    pinned = order.pin or order.oldest
    aborts = roll is not None and roll.goal is Goal.UNPIN and roll.release == tally.newest and not order.mixed
    order = replace(order, pin=pinned, aborted=tally.newest if aborts else order.aborted)
    return rolls.begin(order, Goal.PIN, pinned.release, at)


def _all_upgraded(order: Order, tally: Tally) -> bool:
    if order.mixed and any(duty.above_pin(report, order) for report in tally.counted):
        return False  # Status has asked for pin-rpc to restart these, since an old host may be hiding.
    return not tally.unit_holds and tally.oldest is not None and tally.oldest.release == tally.newest


@dataclass(frozen=True)
class Unpin:
    batch_size: str | None = None
    pause_after: PauseAfter | None = None
    manual: bool | None = None
    anyway: tuple[str, ...] | None = None

    def __call__(self, order: Order, at: Moment) -> Order:
        tally, last = at.tally, order.roll
        if tally.unit_holds or not tally.newest:
            raise Refused(
                "the pin must stay" if tally.newest else "no unit has reported a release", tally.unit_holds
            )
        under_way = last and last.goal is Goal.UNPIN and last.stage is Stage.ROLLING and last.wave
        if not under_way:
            order = rolls.begin(replace(order, aborted=0), Goal.UNPIN, tally.newest, at)
        if order.roll and self.pause_after is PauseAfter.FIRST:
            # The first from now: the one that is unfinished, or else the next.
            unfinished = waves.unfinished(order.roll, tally)
            order = _with_parameters(order, first_wave=order.roll.waves + (not unfinished))
        return _with_parameters(order, **vars(self))


def _with_parameters(order: Order, **parameters: Any) -> Order:
    """One that is left out keeps the value that it had, for as long as the roll lasts."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return replace(order, roll=replace(order.roll, **given)) if order.roll else order


def stop(order: Order, _: Moment) -> Order:
    """The wave is kept, so that a unit that has restarted is still judged, and one that has not goes first."""
    roll = order.roll
    if roll is None or roll.goal is Goal.RAISE or roll.stage is Stage.HALTED:
        return order
    return replace(order, roll=replace(roll, stage=Stage.PAUSED, stopped=True))


def require_refreshed(what: str, tally: Tally) -> None:
    """An earlier revision ignores what it does not know, and as the leader it erases that."""
    if units := tally.unrefreshed:
        raise Refused(
            f"{what} needs this revision of the charm on every unit, and an earlier revision runs beside "
            f"{some(units, 5)}: wait for `juju refresh` to reach it, or if it is dead, add it to excluded-hosts"
        )


def computes_named(text: str, tally: Tally) -> tuple[str, ...]:
    """The machines that an operator means by host names, or by the names of the principal's units or ours."""
    machines = set()
    for name in parse_names(text):
        named = [r for r in tally.counted if name in spellings(r.unit, r.agent, r.host)]
        computes = {r.machine for r in named if any(s.name == "nova-compute" for s in r.services)}
        if len(computes) != 1:
            fault = "names several computes: use the full host name" if computes else "is not a compute here"
            raise InputError(f"{quoted(name)} {fault}")
        machines |= computes
    return tuple(sorted(machines))


def has_begun(order: Order, tally: Tally) -> bool:
    """Whether this project's upgrade is under way, as against merely pinned for."""
    unpinning = order.roll is not None and order.roll.goal is Goal.UNPIN
    return unpinning or bool(order.pin and min(order.pin.release, order.settled) < tally.newest)


def discover_hosts(order: Order, at: Moment) -> Order:
    if not at.tally.controllers:
        raise Refused(
            f"no controller is related: run `juju integrate {at.tally.fleet.app} nova-cloud-controller`"
        )
    return planner.ask_census(order, at, discover=True)


def migration_runners(tally: Tally) -> list[Report]:
    return [report for report in tally.counted if report.role in (Role.CONTROLLER, Role.IRONIC_CONDUCTOR)]


def must_unpin_to_migrate(order: Order, tally: Tally) -> bool:
    """Nova's cap is only on messages. An Ironic that runs pinned also goes on saving its data in the old form."""
    if order.pin and order.pin.release < tally.newest:
        return True
    held_back = (service.held_back(False) for report in tally.counted for service in report.services)
    return tally.fleet.project is IRONIC and any(held_back)


def migrate_data(order: Order, at: Moment) -> Order:
    """The migrations rewrite data in forms that only the new release reads."""
    tally = at.tally
    if holds := [hold for hold in tally.holds if hold.cause is not Cause.ROW_LAGGING]:
        raise Refused("the cloud is, or may be, mixed", holds)
    if order.roll:
        raise Refused("not yet", [Cause.ROLL_UNFINISHED.of("", action=order.roll.action)])
    if must_unpin_to_migrate(order, tally):
        raise Refused(f"the upgrade to {name_of(tally.newest)} is not finished: run unpin-rpc first")
    runners = migration_runners(tally)
    if not runners:
        raise Refused("no controller or conductor is related, so nothing can run the migrations")
    asked = order.migration
    for runner in runners:
        outcome = runner.migration
        if asked and runner.machine == asked.machine and outcome and not outcome.finished:
            return order
    # The controller that answers the census is known to be alive.
    runners.sort(key=lambda r: (not (order.census and order.census.machine == r.machine), not r.running))
    return replace(order, migration=Errand(runners[0].machine, at.serial, at.now, tally.newest))
