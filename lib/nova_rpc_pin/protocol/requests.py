"""How the leader's actions change an order. Each only records a request, since an action may see stale reports."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

from ..errors import InputError
from ..findings import Cause, Finding
from ..openstack.projects import IRONIC
from ..openstack.releases import name_of
from ..text import quoted
from . import census, follower
from .fleet import FleetState
from .inputs import Inputs
from .options import parse_names
from .order import Assignment, Goal, Order, PauseAfter, Stage, spellings
from .report import Report, Role
from .rollout import stages
from .rollout.states import HostState


class Refused(Exception):
    def __init__(self, summary: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(summary)
        self.findings = list(findings)


@dataclass(frozen=True)
class Pin:
    """The request made by `pin-rpc`. `anyway` lists the machines to restart even if they are busy."""

    anyway: tuple[str, ...] | None = None

    def __call__(self, order: Order, inputs: Inputs) -> Order:
        return _with_parameters(_pin(order, inputs), anyway=self.anyway)


def _pin(order: Order, inputs: Inputs) -> Order:
    fleet, roll = inputs.fleet, order.roll
    if order.oldest is None:
        raise Refused("no unit has reported a release", fleet.unit_holds)
    if roll is None and _pin_is_outdated(order, fleet):
        return stages.begin(order, Goal.RAISE, fleet.newest, inputs)
    if roll and roll.goal is not Goal.UNPIN and roll.under_way:
        return order
    pin = order.pin or order.oldest
    if roll and (roll.goal, roll.release) == (Goal.UNPIN, fleet.newest) and not order.mixed:
        order = replace(order, aborted=fleet.newest)
    return stages.begin(replace(order, pin=pin), Goal.PIN, pin.release, inputs)


def _pin_is_outdated(order: Order, fleet: FleetState) -> bool:
    """Return whether `pin-rpc` should raise the pin, because every unit has been upgraded past it."""
    if order.mixed and any(follower.above_pin(report, order) for report in fleet.counted):
        # The status asked for pin-rpc to restart these services, since an unseen old host may exist.
        return False
    all_upgraded = not fleet.unit_holds and fleet.oldest is not None and fleet.oldest.release == fleet.newest
    pin = order.pin and (fleet.lowest_pin or order.pin)
    return all_upgraded and pin is not None and pin.release < fleet.newest


@dataclass(frozen=True)
class Unpin:
    """The request made by `unpin-rpc`. Each field that is not None replaces the `Roll` field of the same name."""

    batch_size: str | None = None
    pause_after: PauseAfter | None = None
    max_failures: int | None = None
    manual: bool | None = None
    anyway: tuple[str, ...] | None = None

    def __call__(self, order: Order, inputs: Inputs) -> Order:
        fleet, last = inputs.fleet, order.roll
        if not fleet.newest:
            raise Refused("no unit has reported a release", fleet.unit_holds)
        if fleet.unit_holds:
            raise Refused("the pin must stay", fleet.unit_holds)
        if order.upgrade and order.upgrade.is_at_work:
            raise Refused("`nova-rpc-pin upgrade` is still upgrading a host: wait for it, or run stop-roll")
        order = replace(order, upgrade=None)  # Every host is upgraded, by the command or by other means.
        if not (last and last.goal is Goal.UNPIN and last.stage is Stage.ROLLING and last.in_turn):
            order = stages.begin(replace(order, aborted=0), Goal.UNPIN, fleet.newest, inputs)
        if self.pause_after is not None:
            order = _with_parameters(order, pause_due=False)
        order = _with_parameters(order, **vars(self))
        if left_down := _left_down_in_a_manual_roll(order, fleet):
            raise Refused("a manual roll would start nothing, so use restart=rolling", left_down)
        return order


def _left_down_in_a_manual_roll(order: Order, fleet: FleetState) -> list[Finding]:
    """Return a finding for each unit whose failed turn has left a service down, if the roll is to be manual."""
    turns = order.roll.in_state(HostState.UNFINISHED) if order.roll and order.roll.manual else []
    reports = (report for turn in turns for report in fleet.on(turn.machine))
    return [
        Cause.NOT_RESUMED.of(
            report.unit, fault=f"{', '.join(report.stopped)} has not come back from its turn"
        )
        for report in reports
        if report.stopped and not (report.paused or report.principal_paused or report.stopped_on_purpose)
    ]


def _with_parameters(order: Order, **parameters: Any) -> Order:
    """Set these parameters on the order's roll. A parameter that is None keeps the value that the roll has."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return replace(order, roll=replace(order.roll, **given)) if order.roll else order


def stop(order: Order, _: Inputs) -> Order:
    """Mark the rolls as stopped, for `stop-roll`.

    The turns are kept, so that the result of a host that is down is still checked, and a host that is not yet down goes
    first when the roll continues.
    """
    for roll in order.rolls:
        if roll.goal is not Goal.RAISE and roll.stage is not Stage.HALTED:
            order = order.with_roll(replace(roll, stopped=True))
    return order


def computes_named(text: str, fleet: FleetState) -> tuple[str, ...]:
    """Return the machines of the computes that `text` names, each by its host, its principal unit or our unit."""
    machines = set()
    for name in parse_names(text):
        named = [r for r in fleet.counted if name in spellings(r.unit, r.agent, r.host)]
        computes = {r.machine for r in named if r.has("nova-compute")}
        if len(computes) != 1:
            fault = "names several computes: use the full host name" if computes else "is not a compute here"
            raise InputError(f"{quoted(name)} {fault}")
        machines |= computes
    return tuple(sorted(machines))


def has_begun(order: Order, fleet: FleetState) -> bool:
    """Return whether this project's upgrade has begun. A pin that was set in advance does not count."""
    unpinning = order.roll is not None and order.roll.goal is Goal.UNPIN
    return unpinning or bool(order.pin and min(order.pin.release, order.settled) < fleet.newest)


def discover_hosts(order: Order, inputs: Inputs) -> Order:
    if not inputs.fleet.controllers:
        raise Refused(
            f"no controller is related: run `juju integrate {inputs.fleet.data.app} nova-cloud-controller`"
        )
    order = census.ask(order, inputs)
    return replace(order, census=order.census and replace(order.census, discover=True))


def migration_runners(fleet: FleetState) -> list[Report]:
    return [report for report in fleet.counted if report.role in (Role.CONTROLLER, Role.IRONIC_CONDUCTOR)]


def must_unpin_to_migrate(order: Order, fleet: FleetState) -> bool:
    """Return whether the data migrations must wait for an unpin.

    Nova's cap affects only messages. A running Ironic that is capped also keeps saving its data in the old format.
    """
    if order.pin and order.pin.release < fleet.newest:
        return True
    return fleet.data.project is IRONIC and any(report.is_capped for report in fleet.counted)


def migrate_data(order: Order, inputs: Inputs) -> Order:
    """Assign the online data migrations to one machine, or raise `Refused`.

    The cloud must not be mixed, because the migrations rewrite data in formats that only the new release reads.
    """
    fleet = inputs.fleet
    if holds := [hold for hold in fleet.holds if hold.cause is not Cause.ROW_LAGGING]:
        raise Refused("the cloud is, or may be, mixed", holds)
    if order.roll:
        raise Refused("not yet", [Cause.ROLL_UNFINISHED.of("", action=order.roll.action)])
    if must_unpin_to_migrate(order, fleet):
        raise Refused(f"the upgrade to {name_of(fleet.newest)} is not finished: run unpin-rpc first")
    runners = migration_runners(fleet)
    if not runners:
        raise Refused("no controller or conductor is related, so nothing can run the migrations")
    if any(_is_migrating(runner, order) for runner in runners):
        return order
    runner = min(runners, key=lambda report: _doubts_about(report, order))
    return replace(order, migration=Assignment(runner.machine, inputs.serial, inputs.now, fleet.newest))


def _is_migrating(report: Report, order: Order) -> bool:
    asked, outcome = order.migration, report.migration
    return bool(asked and asked.machine == report.machine and outcome and not outcome.finished)


def _doubts_about(report: Report, order: Order) -> tuple[bool, bool]:
    """Return a sort key for choosing the runner. The census taker comes first, since it is known to be alive."""
    takes_the_census = order.census is not None and order.census.machine == report.machine
    return not takes_the_census, not report.running
