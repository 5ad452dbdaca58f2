"""Describe what the leader decided and why, by comparing two consecutive orders and reading the units' reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Iterator, NamedTuple, Sequence

from ..openstack.releases import name_of
from ..openstack.versions import Level
from ..protocol.fleet import FleetState
from ..protocol.order import Goal, Order, PauseAfter, Roll, Stage
from ..protocol.report import PinnedBy
from ..protocol.rollout import hosts, stages
from ..protocol.rollout.states import IN_TURN, HostState, Turn
from ..text import counted, printable, some
from .events import Event, EventKind, History

_ROLL = {
    Goal.PIN: "the pinning restart",
    Goal.UNPIN: "the unpin",
    Goal.UPGRADE: "the upgrade",
    Goal.RAISE: "the check before the pin is raised",
}
_PINNER = {PinnedBy.APT: "the apt hook", PinnedBy.PRINCIPAL: "its charm"}


@dataclass(frozen=True)
class OrderChange:
    """A change to one project's order."""

    last: Order
    order: Order
    fleet: FleetState
    action: str  # The name of the action that this hook ran, if any.


class _Told(NamedTuple):
    kind: EventKind
    text: str
    units: Sequence[str] = ()
    at: int = 0  # When the event happened, or 0 for now.


def events(change: OrderChange, history: History, now: int) -> list[Event]:
    """Return the events that describe this change, in the order in which `leader.next_order` decides them."""
    project = change.fleet.data.project.name
    told = [
        *_of_options(change),
        *_of_packages(change, since=history.last_uniform(project)),
        *_of_releases(change),
        *_of_a_new_pin(change),
        *_of_harm(change, history),
        *_of_a_roll(change.last.upgrade, change.order.upgrade, change),
        *_of_the_upgrades_end(change),
        *_of_a_roll(change.last.roll, change.order.roll, change),
        *_of_the_end(change),
        *_of_migrations(change),
        *_of_the_census(change),
    ]
    return [
        Event(at or now, kind.value, printable(text), tuple(units), project) for kind, text, units, at in told
    ]


def _of_options(change: OrderChange) -> Iterator[_Told]:
    """Yield events for changed options. Both projects' orders have the options, so only Nova's order yields events."""
    if change.fleet.data.project.name != "nova":
        return
    before, after = ({each.name for each in order.excluded} for order in (change.last, change.order))
    if after - before:
        yield _Told(
            EventKind.EXCLUDED,
            "Added to excluded-hosts, and so no longer holding the pin",
            sorted(after - before),
        )
    if before - after:
        yield _Told(EventKind.INCLUDED, "Taken out of excluded-hosts", sorted(before - after))
    if bool(change.last.enforced_by) != bool(change.order.enforced_by):
        yield _Told(
            EventKind.ENFORCE_ORDER, f"enforce-order was turned {'on' if change.order.enforced_by else 'off'}"
        )


def _of_packages(change: OrderChange, since: int) -> Iterator[_Told]:
    """Yield events for the units' package upgrades, once the last unit is upgraded.

    They cannot be recorded sooner, because one unit's upgrade does not change the order.
    """
    if not change.last.mixed or change.order.mixed:
        return
    left = [r for r in change.fleet.counted if r.release == change.last.target and r.unpacked > since]
    while left:
        first = min(left, key=lambda report: report.unpacked)
        wave = [r.unit for r in left if r.role is first.role and r.unpacked < first.unpacked + 60]
        yield _Told(EventKind.UPGRADED, f"Upgraded to {name_of(first.release)}", wave, first.unpacked)
        told = set(wave)
        left = [report for report in left if report.unit not in told]


def _of_releases(change: OrderChange) -> Iterator[_Told]:
    last, order, fleet = change.last, change.order, change.fleet
    if order.oldest is None or last.mixed == order.mixed:
        return
    oldest, newest = name_of(order.oldest.release), name_of(fleet.newest)
    if order.mixed:
        first = some(_with_release(fleet, fleet.newest), 3)
        yield _Told(
            EventKind.MIXED, f"The cloud is mixed: {newest} is on {first}, and the oldest release is {oldest}"
        )
    else:
        yield _Told(EventKind.UNIFORM, f"Confirmed that {oldest} is on all {counted(len(fleet.counted))}")


def _with_release(fleet: FleetState, release: int) -> list[str]:
    return [
        report.unit for report in fleet.counted if any(level.release == release for level in report.levels)
    ]


def _shown(pin: Level) -> str:
    return f"{name_of(pin.release)} ({pin.cap})"


def _of_a_new_pin(change: OrderChange) -> Iterator[_Told]:
    last, pin = change.last.pin, change.order.pin
    if pin and last is None:
        yield _Told(EventKind.PINNED, f"Pinned to {_shown(pin)}, because {_why_pinned(change, pin)}")
    elif pin and last and pin < last:
        holder = some(_with_release(change.fleet, pin.release), 3) or "a host in Nova's services table"
        yield _Told(
            EventKind.PIN_LOWERED, f"Lowered the pin to {_shown(pin)}, because that release is on {holder}"
        )


def _why_pinned(change: OrderChange, pin: Level) -> str:
    if change.action == "pin-rpc":
        return "pin-rpc was run"
    for report in change.fleet.counted:
        if report.pinned_by and report.pin == pin:
            return f"{_PINNER[report.pinned_by]} pinned {report.unit} before its packages were upgraded"
    return "the cloud runs more than one release"


def _of_harm(change: OrderChange, history: History) -> Iterator[_Told]:
    if change.order.harmed == change.last.harmed:
        return
    told = {(event.at, event.text) for event in history.events}
    for unit, harm in change.fleet.harmed:
        text = printable(f"While {unit} was down, {harm}")
        if (harm.at, text) not in told:
            yield _Told(EventKind.GUEST_HARMED, text, at=harm.at)


def _units(fleet: FleetState, machines: Collection[str]) -> list[str]:
    return [report.unit for report in fleet.everyone if report.machine in machines]


def _of_a_roll(last: Roll | None, roll: Roll | None, change: OrderChange) -> Iterator[_Told]:
    if last:
        yield from _of_ended_turns(last, roll, change)
    if roll is None:
        return
    if last is None or last.serial != roll.serial:
        yield _of_a_request(last, roll, change)
    before = {(turn.machine, turn.serial) for turn in (last.turns if last else ())}
    if granted := [turn for turn in roll.in_turn if (turn.machine, turn.serial) not in before]:
        yield _Told(
            EventKind.WAVE_BEGAN,
            f"Began a wave of {_ROLL[roll.goal]} on",
            hosts.units_of(granted, change.fleet),
        )
    if not roll.under_way and not (last and _rests_alike(last, roll)):
        yield _of_a_rest(roll, last or roll)
    if last and last.abandoned != roll.abandoned and last.serial == roll.serial:
        yield _of_silence(roll, change.fleet)


def _of_ended_turns(last: Roll, roll: Roll | None, change: OrderChange) -> Iterator[_Told]:
    healthy = []
    for turn in last.in_state(*IN_TURN, HostState.FAILED):
        now = roll.turn_of(turn.machine) if roll else None
        unit = some(_units(change.fleet, [turn.machine]))
        if now is None:
            healthy += [turn] if _came_through(turn, last, change) else []
        elif _was_busy(turn, now):
            what = "upgraded" if last.goal is Goal.UPGRADE else "restarted"
            yield _Told(EventKind.BUSY, f"{unit} was not {what}, because it was busy with {now.fault}")
        elif roll and now.state is HostState.FAILED is not turn.state and now.fault != roll.reason:
            yield _Told(EventKind.HOST_FAILED, f"Failed: {now.fault}")
    if healthy:
        yield _Told(EventKind.WAVE_ENDED, "Finished and healthy", hosts.units_of(healthy, change.fleet))


def _came_through(turn: Turn, roll: Roll, change: OrderChange) -> bool:
    """Return whether a dropped turn succeeded. A turn is also dropped if it is withdrawn or its host stops counting."""
    reports = change.fleet.on(turn.machine)
    return bool(reports) and not any(hosts.needs_turn(report, change.last, roll) for report in reports)


def _was_busy(before: Turn, now: Turn) -> bool:
    """Return whether the turn `before` ended because the host was busy.

    The last host of a roll gets its second turn in the same order that ends its first, so it is never seen as BUSY.
    """
    is_granted_again = now.was is HostState.BUSY and now.serial != before.serial
    return is_granted_again or now.state in (HostState.BUSY, HostState.STUCK)


def _of_silence(roll: Roll, fleet: FleetState) -> _Told:
    if roll.abandoned:
        units = hosts.units_of(roll.in_turn, fleet)
        text = "Halted: the upgrade command has stopped responding"
        return _Told(EventKind.ROLL_HALTED, f"{text}, while it was upgrading" if units else text, units)
    return _Told(EventKind.ROLL_BEGAN, "Resumed the upgrade, because the upgrade command is responding again")


def _of_the_upgrades_end(change: OrderChange) -> Iterator[_Told]:
    last = change.last.upgrade
    if last and change.order.upgrade is None:
        why = (
            f"every host runs {name_of(last.release)}"
            if change.fleet.counted
            else "every unit is gone or excluded"
        )
        yield _Told(EventKind.ROLL_ENDED, f"Ended the upgrade, because {why}")


def _of_a_request(last: Roll | None, roll: Roll, change: OrderChange) -> _Told:
    """Return the event for a roll whose serial is new.

    Either `stages.begin` has started or continued the roll, or the roll has gone back to checking by itself.
    """
    same_goal = last is not None and (last.goal, last.release) == (roll.goal, roll.release)
    if roll.run:
        why = f"{roll.run.holder} asked for {name_of(roll.release)}"
    elif change.action == roll.action:
        why = f"{roll.action} was run"
    elif same_goal:
        why = next((hold.what for hold in change.fleet.holds), "something holds the pin")
        return _Told(
            EventKind.ROLL_CHECKING, f"Suspended restarts until the cloud is checked again, because {why}"
        )
    else:
        why = "auto-unpin is on, and all are upgraded"
    what = f"{_began(last, roll)} {_ROLL[roll.goal]}{_parameters(roll, change.fleet)}"
    return _Told(EventKind.ROLL_BEGAN, f"{what}, because {why}")


def _began(last: Roll | None, roll: Roll) -> str:
    if last is None:
        return "Began"
    return "Resumed" if last.goal is roll.goal else f"Replaced {_ROLL[last.goal]} with"


def _parameters(roll: Roll, fleet: FleetState) -> str:
    given = {
        "batch-size": roll.batch_size,
        "restart": "manual" if roll.manual else "",
        "restart-anyway": some(_units(fleet, roll.anyway), 5),
    }
    words = [f"{name}={value}" for name, value in given.items() if value]
    return f" ({'; '.join(words)})" if words else ""


def _rests_alike(last: Roll, roll: Roll) -> bool:
    return (last.serial, last.stage, last.reason, last.stopped) == (
        roll.serial,
        roll.stage,
        roll.reason,
        roll.stopped,
    )


def _of_a_rest(roll: Roll, last: Roll) -> _Told:
    if roll.stage is Stage.HALTED:
        return _Told(EventKind.ROLL_HALTED, f"Halted: {roll.reason}")
    if roll.stopped:
        how = "stop-roll was run" + (", or the upgrade command was interrupted" if roll.run else "")
        return _Told(EventKind.ROLL_PAUSED, f"Stopped {_ROLL[roll.goal]}, because {how}")
    why = f"pause-after is {last.pause_after.value}"
    if last.pause_after is PauseAfter.NONE:
        why = "the --until time was reached, or all remaining hosts are skipped"
    when = "" if roll.run else f" after wave {roll.waves}"  # The command counts hosts, and not waves.
    return _Told(EventKind.ROLL_PAUSED, f"Paused {_ROLL[roll.goal]}{when}, because {why}")


def _of_the_end(change: OrderChange) -> Iterator[_Told]:
    last, order, fleet = change.last, change.order, change.fleet
    if last.pin and order.pin and last.pin < order.pin:
        yield _Told(
            EventKind.PIN_RAISED,
            f"Raised the pin to {_shown(order.pin)}, because everything has run that release",
        )
    elif last.pin and order.pin is None:
        yield _of_the_unpin(order, fleet)
    elif last.roll and order.roll is None:
        yield _Told(
            EventKind.ROLL_ENDED, f"Ended {_ROLL[last.roll.goal]}, because {_why_ended(last.roll, change)}"
        )


def _of_the_unpin(order: Order, fleet: FleetState) -> _Told:
    if not fleet.counted:
        return _Told(EventKind.UNPINNED, "Unpinned, because no unit is left")
    text = f"Unpinned, with {name_of(fleet.newest)} and no cap on {counted(len(fleet.counted))}"
    excluded = [each.name for each in order.excluded]
    return _Told(
        EventKind.UNPINNED, f"{text}, not counting the excluded hosts" if excluded else text, excluded
    )


def _why_ended(roll: Roll, change: OrderChange) -> str:
    fleet = change.fleet
    if not fleet.counted:
        return "every unit is gone or excluded"
    if roll.goal is Goal.UNPIN and change.action == "pin-rpc":
        return "pin-rpc was run"
    if roll.goal is not Goal.RAISE:
        return "nothing more needs a restart"
    holds = stages.awaited(roll, fleet)
    return holds[0].what if holds else "the cloud's release has changed"


def _of_migrations(change: OrderChange) -> Iterator[_Told]:
    last, asked = change.last.migration, change.order.migration
    if asked and asked != last:
        runner = some(_units(change.fleet, [asked.machine]))
        yield _Told(
            EventKind.MIGRATION_BEGAN,
            f"Began the online data migrations on {runner}, because migrate-data was run",
        )
    elif last and asked is None and change.order.migrated == last.release and not change.order.mixed:
        yield _Told(
            EventKind.MIGRATION_ENDED, f"The online data migrations of {name_of(last.release)} are done"
        )
    elif last and asked is None:
        why = "the cloud's release has changed, or their unit has gone"
        yield _Told(EventKind.MIGRATION_ENDED, f"Cancelled the online data migrations, because {why}")


def _of_the_census(change: OrderChange) -> Iterator[_Told]:
    last, asked = change.last.census, change.order.census
    if last and asked and last.machine != asked.machine:
        taker = change.fleet.census_taker
        yield _Told(
            EventKind.CENSUS_MOVED,
            f"Asked {taker} to read Nova's services table, because the last unit asked is gone or not responding",
        )
