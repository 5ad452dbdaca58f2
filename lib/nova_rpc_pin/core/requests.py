"""What the leader's actions do to an order. Each only records a wish, since an action may see old reports."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Sequence

from . import planner
from . import roll as rolls
from .findings import Cause, Finding
from .fleet import Tally
from .order import Errand, Goal, Order, PauseAfter, Stage
from .releases import name_of
from .report import Role
from .roll import Moment


class Refused(Exception):
    def __init__(self, summary: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(summary)
        self.findings = list(findings)


def pin(order: Order, at: Moment) -> Order:
    tally, roll = at.tally, order.roll
    if order.oldest is None:
        raise Refused("no unit has reported a release", tally.unit_holds)
    if roll is None and order.pin and order.pin.release < tally.newest and _all_upgraded(tally):
        return rolls.begin(order, Goal.RAISE, tally.newest, at)
    if roll and roll.goal is not Goal.UNPIN and roll.stage in (Stage.CHECKING, Stage.ROLLING):
        return order
    pinned = order.pin or order.oldest
    aborts = roll is not None and roll.goal is Goal.UNPIN and roll.release == tally.newest and not order.mixed
    order = replace(order, pin=pinned, aborted=tally.newest if aborts else order.aborted)
    return rolls.begin(order, Goal.PIN, pinned.release, at)


def _all_upgraded(tally: Tally) -> bool:
    return not tally.unit_holds and tally.oldest is not None and tally.oldest.release == tally.newest


@dataclass(frozen=True)
class Unpin:
    """A parameter that is left out keeps the value that it had when the roll began."""

    batch_size: str | None = None
    pause_after: PauseAfter | None = None
    manual: bool | None = None

    def __call__(self, order: Order, at: Moment) -> Order:
        tally, last = at.tally, order.roll
        if tally.unit_holds or not tally.newest:
            raise Refused(
                "the pin must stay" if tally.newest else "no unit has reported a release", tally.unit_holds
            )
        under_way = last and last.goal is Goal.UNPIN and last.stage is Stage.ROLLING and last.wave
        if not under_way:
            order = rolls.begin(replace(order, aborted=0), Goal.UNPIN, tally.newest, at)
        chosen = {name: value for name, value in vars(self).items() if value is not None}
        return replace(order, roll=replace(order.roll, **chosen)) if order.roll else order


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


def migrate_data(order: Order, at: Moment) -> Order:
    """The migrations rewrite data in forms that only the new release reads."""
    tally = at.tally
    if holds := [hold for hold in tally.holds if hold.cause is not Cause.ROW_LAGGING]:
        raise Refused("the cloud is, or may be, mixed", holds)
    if order.roll:
        raise Refused("not yet", [Cause.ROLL_UNFINISHED.of("", action=order.roll.action)])
    if order.pin and min(order.pin.release, order.settled) < tally.newest:
        raise Refused(f"the upgrade to {name_of(tally.newest)} is not finished: run unpin-rpc first")
    runners = [r for r in tally.counted if r.role in (Role.CONTROLLER, Role.IRONIC_CONDUCTOR)]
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
