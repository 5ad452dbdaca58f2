"""What an order requires of one machine. The charm, the apt hook and the guard at service start all use this module."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Collection, Iterable

from ..openstack.versions import Level
from .order import Goal, Order, Stage
from .report import Report
from .rollout.states import HostState, Turn


@dataclass(frozen=True)
class Grant:
    """Everything that a machine needs to know to take its turn."""

    serial: int
    nova_host: str
    restart: tuple[str, ...]
    health_timeout: int
    wait: int  # How many seconds to wait for a compute's operations to end.
    disable: bool
    even_if_busy: bool
    even_if_nova_is_silent: bool


class TurnStep(enum.Enum):
    DRAINING = enum.auto()
    CHECKING_HEALTH = enum.auto()
    ENABLING = enum.auto()


def concerning(machines: Collection[str], order: Order) -> Order:
    """Return the order without the parts that only concern the turns of other machines."""
    roll = order.roll
    if roll:
        own = tuple(turn for turn in roll.turns if turn.machine in machines)
        roll = replace(roll, turns=own, deadline=0, waves=0, proven=(), pause_due=False)
    return replace(order, serial=0, roll=roll, upgrade=None, switched_on=())


def required_pin(
    order: Order, held: Level | None, installed: Level, older: Iterable[Level] = ()
) -> Level | None:
    """Return the pin that must be on this machine's disk, or None if no pin is needed.

    `held` is the machine's current pin. `older` has the levels of its own code that is being replaced or still runs.
    The result never lifts `held`, which takes `may_lift`, and is above `held` only if the leader has raised the pin.
    """
    pins = list(older)
    if order.oldest and order.oldest.release < installed.release:
        pins.append(order.oldest)
    being_lifted = order.roll is not None and order.roll.cleared
    if order.pin and not being_lifted:
        pins.append(order.pin)
    if held:
        gives_way = bool(pins) and held.release < order.raised
        if not gives_way:
            pins.append(held)
    return min(pins, default=None)


def may_lift(report: Report, order: Order, now: float) -> bool:
    """Return whether this machine may take the pin off its disk now.

    A machine that needs a restart keeps its pin until its turn, unless the roll is manual. Other machines need not
    wait.
    """
    roll = order.roll
    if roll is None or roll.goal is not Goal.UNPIN or not roll.cleared:
        return False
    if not _is_as_the_leader_saw_it(report, order):
        return False
    return roll.manual or not restarts_owed(report, order) or grant_for(report, order, now) is not None


def restarts_owed(report: Report, order: Order) -> list[str]:
    """Return the services that the order's roll must restart on this machine.

    This depends on what the processes have loaded, never on whether a file has just changed.
    """
    roll = order.roll
    if roll is None or roll.goal is Goal.RAISE:
        return []
    if roll.goal is Goal.PIN:
        return above_pin(report, order)
    capped = {s.name for s in report.services if (s.may_be_capped if roll.doubt_auto else s.is_capped)}
    return [service.name for service in report.services if service.name in capped.union(report.held_back)]


def above_pin(report: Report, order: Order) -> list[str]:
    if order.pin is None:
        return []
    return [service.name for service in report.services if service.sends_above(order.pin.cap)]


def grant_for(report: Report, order: Order, now: float) -> Grant | None:
    """Return the grant for this machine's turn, if it has a valid turn. Nothing else allows a restart."""
    roll, turn = order.roll, standing_turn(report, order, now)
    if roll is None or turn is None or not _is_as_the_leader_saw_it(report, order):
        return None
    anyway = report.machine in roll.anyway
    return Grant(
        serial=turn.serial,
        nova_host=report.host,
        restart=tuple(restarts_owed(report, order)),
        health_timeout=order.health_timeout,
        wait=roll.wait_of(turn),
        disable=report.may_be_disabled,
        even_if_busy=anyway,
        # If no controller is related, the action has already warned that the roll may be unable to check for
        # operations.
        even_if_nova_is_silent=anyway or order.census is None,
    )


def standing_turn(report: Report, order: Order, now: float) -> Turn | None:
    """Return this machine's turn in a restart, unless the roll has stopped or the turn's time is up."""
    roll = order.roll
    turn = roll.turn_of(report.machine) if roll and roll.stage is Stage.ROLLING else None
    return turn if turn and turn.state is HostState.DRAINING and now <= turn.deadline else None


def _is_as_the_leader_saw_it(report: Report, order: Order) -> bool:
    """Return whether the roll is rolling, and nothing has changed on this machine that would have stopped the roll."""
    roll = order.roll
    if roll is None or roll.stage is not Stage.ROLLING:
        return False
    if report.installed is None or report.problem or order.exclusion(report.unit, report.host):
        return False
    return roll.goal is Goal.PIN or (report.release == roll.release and not report.outdated)


def still_at_fault(report: Report, order: Order) -> bool:
    """Return whether a machine whose turn failed has shown no sign of being fixed since the roll halted."""
    roll = order.roll
    turn = roll.turn_of(report.machine) if roll else None
    if roll is None or turn is None or turn not in roll.blamed or report.changed <= roll.halted:
        return True
    stuck = turn.state is HostState.STUCK and restarts_owed(report, order)
    return bool(report.stopped or report.left_disabled or report.left_locked or stuck)
