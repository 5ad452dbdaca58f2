"""The messages between `nova-rpc-pin upgrade` and the leader. It is harmless if a message arrives twice."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Optional, Tuple

from ...errors import InputError
from ...findings import Cause
from ..inputs import Inputs
from ..order import Goal, Order, PauseAfter, Roll, Run, Stage
from . import hosts, stages
from .states import AT_WORK, HostState, Move

# An upgrade counts as abandoned when its command has been silent for ten to fifteen minutes. The time is stored
# coarsely, because each change of the order wakes the leader's peers.
_LEAST_SILENCE_SECONDS, _MOST_SILENCE_SECONDS = 600, 900


class Wish(str, enum.Enum):
    """What the command asks the leader to do next."""

    GRANT = "grant"  # Give further hosts their turns.
    WAIT = "wait"  # Grant no turns for now.
    PAUSE = "pause"  # Pause once the turns that are under way have ended.
    STOP = "stop"  # Do as `stop-roll` does.
    HALT = "halt"  # Halt the roll, and record the message's `reason`.


@dataclass(frozen=True)
class News:
    """What has happened to one host since the last message."""

    machine: str
    serial: int
    move: Move
    fault: str = ""


@dataclass(frozen=True)
class Start:
    """The operator's choices for an upgrade. The command sends them with every message until it gets an answer."""

    run: Run
    batch_size: str = ""
    pause_after: PauseAfter = PauseAfter.NONE
    max_failures: int = 0
    anyway: Tuple[str, ...] = ()  # The principal units to stop even if they stay busy.
    keep_pin: bool = False  # If true, `auto-unpin` must not lift the pin after this upgrade.


@dataclass(frozen=True)
class Message:
    project: str
    release: int
    holder: str
    wish: Wish
    start: Optional[Start] = None
    news: Tuple[News, ...] = ()
    reason: str = ""


@dataclass(frozen=True)
class Granted:
    unit: str
    machine: str
    serial: int
    wait: int  # How many seconds to wait for a compute's operations to end.
    even_if_busy: bool = False


@dataclass(frozen=True)
class Answer:
    stage: Optional[Stage] = None  # The roll's stage, or None once the upgrade has finished.
    stopped: bool = False
    reason: str = ""  # Why the roll has halted, or else why no turn can be granted for now.
    turns: Tuple[Granted, ...] = ()  # Every host that the command should be working on.
    left: int = 0  # The number of hosts that are neither done nor skipped.
    confirming: bool = False  # True while the leader waits for the report of a host that is done.


def receive(message: Message, order: Order, inputs: Inputs) -> Order:
    """Apply a message from the command to the order, and advance the upgrade."""
    roll = order.upgrade
    is_known = roll and roll.run and (roll.run.holder, roll.release) == (message.holder, message.release)
    # The same run begins its upgrade again if its `Run` has changed, as when a host that it left out has come back.
    if message.start and not (is_known and roll and roll.run == message.start.run):
        order = _begin(order, message.release, message.start, inputs)
    elif roll and not is_known:
        raise InputError("another run of `nova-rpc-pin upgrade` has taken over this upgrade")
    if order.upgrade is None:
        return order
    roll = _with_news(order.upgrade, message.news, inputs)
    if roll.command_due < inputs.now + _LEAST_SILENCE_SECONDS:
        roll = replace(roll, command_due=inputs.now + _MOST_SILENCE_SECONDS)
    order = stages.collect(order.with_roll(replace(roll, abandoned=False)), inputs)
    return _as_wished(order, message, inputs)


def _begin(order: Order, release: int, start: Start, inputs: Inputs) -> Order:
    if order.pin is None and any(report.release < release for report in inputs.fleet.counted):
        raise InputError("the cloud is not pinned: run pin-rpc first")
    order = stages.begin(order, Goal.UPGRADE, release, inputs)
    assert order.upgrade is not None
    anyway = {report.machine for report in inputs.fleet.counted if report.unit in start.anyway}
    roll = replace(
        order.upgrade,
        run=start.run,
        batch_size=start.batch_size,
        pause_after=start.pause_after,
        max_failures=start.max_failures,
        anyway=tuple(sorted(anyway)),
    )
    return replace(order, upgrade=roll, aborted=release if start.keep_pin else order.aborted)


def _with_news(roll: Roll, news: Tuple[News, ...], inputs: Inputs) -> Roll:
    for each in news:
        turn = roll.turn_of(each.machine)
        if turn is None or turn.serial != each.serial:
            continue
        moved = turn.after(each.move, _fault_in(each, roll, inputs))
        if moved.state is HostState.DONE and turn.state is not HostState.DONE:
            moved = replace(moved, deadline=inputs.deadline)
        roll = roll.with_turns([moved])
    return roll


def _fault_in(news: News, roll: Roll, inputs: Inputs) -> str:
    if news.move is not Move.FAIL:
        return news.fault
    unit = next((report.unit for report in inputs.fleet.everyone if report.machine == news.machine), "a host")
    return Cause.UNHEALTHY.of(unit, fault=news.fault, action=roll.action).halting(roll.action)


def _as_wished(order: Order, message: Message, inputs: Inputs) -> Order:
    roll = order.upgrade
    assert roll is not None
    if message.wish is Wish.HALT and roll.stage is not Stage.HALTED:
        why = Cause.UPGRADE_FAILED.of("", fault=message.reason, action=roll.action)
        return stages.halt(order, roll, why.halting(roll.action), inputs.fleet)
    if roll.under_way:
        pause_due, stopped = message.wish is Wish.PAUSE, message.wish is Wish.STOP
        roll = replace(roll, pause_due=roll.pause_due or pause_due, stopped=roll.stopped or stopped)
    # Even a command that is stopping accepts turns, so that it can finish upgrading an application's controllers.
    asks = message.wish not in (Wish.WAIT, Wish.HALT)
    return stages.advance_upgrade(order.with_roll(roll), roll, replace(inputs, command_asks=asks))


def answer(order: Order, inputs: Inputs) -> Answer:
    roll, fleet = order.upgrade, inputs.fleet
    if roll is None:
        return Answer()
    at_work = {turn.machine: turn for turn in roll.in_state(*AT_WORK)}
    granted = [
        Granted(report.unit, turn.machine, turn.serial, roll.wait_of(turn), turn.machine in roll.anyway)
        for report in fleet.everyone
        if (turn := at_work.pop(report.machine, None))
    ]
    states = hosts.states(order, roll, fleet).values()
    left = sum(state not in (HostState.SKIPPED, HostState.DONE) for state in states)
    confirming = bool(roll.in_state(HostState.DONE))
    obstacle = stages.obstacle(order, roll, inputs)
    reason = roll.reason or (obstacle.halting(roll.action) if obstacle else "")
    return Answer(roll.stage, roll.stopped, reason, tuple(granted), left, confirming)
