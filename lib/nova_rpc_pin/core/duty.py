"""What an order asks of one machine. The charm, the apt hook and the guard at service start all ask here."""

from __future__ import annotations

from typing import Iterable

from .order import Goal, Order, Stage
from .report import Report
from .versions import Level


def required_pin(
    order: Order, held: Level | None, installed: Level, older: Iterable[Level] = ()
) -> Level | None:
    """The pin that must be on disk. `older` is this machine's own outgoing or still running code.

    Left to itself this only ever adds or lowers a pin. Lifting one takes `may_lift`.
    """
    pins = list(older)
    if order.oldest and order.oldest.release < installed.release:
        pins.append(order.oldest)
    if order.pin and not (order.roll and order.roll.cleared):
        pins.append(order.pin)
    if held and not (pins and held.release < order.raised):
        pins.append(held)
    return min(pins, default=None)


def restarts_owed(report: Report, order: Order) -> list[str]:
    """The services that the order's roll must restart: judged by what runs, never by what has changed."""
    roll = order.roll
    if roll and roll.goal is Goal.UNPIN:
        return [service.name for service in report.services if service.held_back(roll.doubt_auto)]
    return above_pin(report, order) if roll and roll.goal is Goal.PIN else []


def above_pin(report: Report, order: Order) -> list[str]:
    pin = order.pin
    return [
        service.name for service in report.services if pin and service.sends_above(pin.cap, order.uniform)
    ]


def _sound(report: Report, order: Order) -> bool:
    """Whether the roll is under way, and this machine is what the leader took it for."""
    roll = order.roll
    if not roll or roll.stage is not Stage.ROLLING or not report.installed or report.problem:
        return False
    if order.exclusion(report.unit, report.host):
        return False
    return roll.goal is Goal.PIN or (report.installed.release == roll.release and not report.outdated)


def grant_stands(order: Order, grant: int, now: float) -> bool:
    roll = order.roll
    return roll is not None and roll.stage is Stage.ROLLING and roll.grant == grant and now <= roll.deadline


def has_turn(report: Report, order: Order, now: float) -> bool:
    roll = order.roll
    if roll is None or report.machine not in roll.wave:
        return False
    return _sound(report, order) and grant_stands(order, roll.grant, now)


def still_at_fault(report: Report, order: Order) -> bool:
    """Whether a machine whose turn failed has shown no sign since of being put right."""
    roll = order.roll
    if roll is None or report.machine not in roll.blamed or report.changed <= roll.halted:
        return True
    stuck = report.machine in roll.stuck and restarts_owed(report, order)
    return bool(report.stopped or report.left_disabled or stuck)


def may_lift(report: Report, order: Order, now: float) -> bool:
    """A machine that needs a restart keeps its pin until its turn. Any other need not wait."""
    roll = order.roll
    if not roll or roll.goal is not Goal.UNPIN or not roll.cleared or not _sound(report, order):
        return False
    return roll.manual or has_turn(report, order, now) or not restarts_owed(report, order)
