"""What an order asks of one machine. The charm, the apt hook and the guard at service start all ask here."""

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
    """All that a machine needs to know to take its turn."""

    serial: int
    nova_host: str
    restart: tuple[str, ...]
    health_timeout: int
    wait: int  # For a compute's operations to end.
    disable: bool
    even_if_busy: bool
    even_if_nova_is_silent: bool


class TurnStep(enum.Enum):
    DRAINING = enum.auto()
    CHECKING_HEALTH = enum.auto()
    ENABLING = enum.auto()


def concerning(machines: Collection[str], order: Order) -> Order:
    """Return the order without all that is only about the turns of other machines."""
    roll = order.roll
    if roll:
        own = tuple(turn for turn in roll.turns if turn.machine in machines)
        roll = replace(roll, turns=own, deadline=0, waves=0, proven=(), pause_due=False)
    return replace(order, serial=0, roll=roll, upgrade=None, switched_on=())


def required_pin(
    order: Order, held: Level | None, installed: Level, older: Iterable[Level] = ()
) -> Level | None:
    """The pin that must be on disk. `older` is this machine's own outgoing or still running code.

    Left to itself this only ever adds or lowers a pin. Lifting one takes `may_lift`.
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
    """A machine that needs a restart keeps its pin until its turn. Any other need not wait."""
    roll = order.roll
    if roll is None or roll.goal is not Goal.UNPIN or not roll.cleared:
        return False
    if not _is_as_the_leader_saw_it(report, order):
        return False
    return roll.manual or not restarts_owed(report, order) or grant_for(report, order, now) is not None


def restarts_owed(report: Report, order: Order) -> list[str]:
    """The services that the order's roll must restart: judged by what runs, never by what has changed."""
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
    """This machine's turn, if it has one. Nothing else allows a restart."""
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
        # With no controller related, the action has said that the roll may be unable to check.
        even_if_nova_is_silent=anyway or order.census is None,
    )


def standing_turn(report: Report, order: Order, now: float) -> Turn | None:
    """Return this machine's turn in a restart, unless the roll has stopped or the turn's time is up."""
    roll = order.roll
    turn = roll.turn_of(report.machine) if roll and roll.stage is Stage.ROLLING else None
    return turn if turn and turn.state is HostState.DRAINING and now <= turn.deadline else None


def _is_as_the_leader_saw_it(report: Report, order: Order) -> bool:
    """Whether the roll is rolling, and nothing has changed here that would have stopped it."""
    roll = order.roll
    if roll is None or roll.stage is not Stage.ROLLING:
        return False
    if report.installed is None or report.problem or order.exclusion(report.unit, report.host):
        return False
    return roll.goal is Goal.PIN or (report.release == roll.release and not report.outdated)


def still_at_fault(report: Report, order: Order) -> bool:
    """Whether a machine whose turn failed has shown no sign since of being put right."""
    roll = order.roll
    turn = roll.turn_of(report.machine) if roll else None
    if roll is None or turn is None or turn not in roll.blamed or report.changed <= roll.halted:
        return True
    stuck = turn.state is HostState.STUCK and restarts_owed(report, order)
    return bool(report.stopped or report.left_disabled or report.left_locked or stuck)
