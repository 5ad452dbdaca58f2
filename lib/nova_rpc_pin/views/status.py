"""The status line, which tells an operator where things stand and what to do next.

An active status never hides a danger, and names any action that the operator still has to run.
"""

from __future__ import annotations

import collections
from typing import Literal, NamedTuple

from ..checks import halts, preflight, troubles
from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..openstack.versions import Level
from ..protocol import follower, requests
from ..protocol.census import GIVEN_UP_SECONDS
from ..protocol.fleet import FleetState
from ..protocol.follower import TurnStep
from ..protocol.inputs import Inputs
from ..protocol.order import Goal, Order, Roll, Stage
from ..protocol.report import Report
from ..protocol.rollout import hosts, stages
from ..protocol.rollout.stages import MAY_CLEAR
from ..protocol.rollout.states import HostState
from ..text import counted, some

StatusName = Literal["blocked", "maintenance", "waiting", "active"]
_WORST_FIRST = ("blocked", "maintenance", "waiting", "active")
_DOING = {
    Goal.PIN: "pinning",
    Goal.UNPIN: "unpinning",
    Goal.RAISE: "moving the pin up",
    Goal.UPGRADE: "upgrading",
}

# These findings appear for a while in any upgrade, so they give a waiting status instead of a blocked status.
_PASSING = {Cause.STOPPED, Cause.NO_CENSUS, Cause.IRONIC_UNKNOWN, Cause.IRONIC_TOO_OLD}


class Status(NamedTuple):
    kind: StatusName
    message: str


NO_SERVICE = Status("active", "no Nova or Ironic service on this machine")


def blocked(findings: list[Finding]) -> Status:
    more = len(findings) - 1
    return Status("blocked", f"{findings[0]} ({more} more in rpc-status)" if more else str(findings[0]))


def combined(statuses: dict[str, Status]) -> Status:
    """Join Nova's and Ironic's statuses into one line, with the worse status first."""
    if list(statuses) == ["nova"]:
        return statuses["nova"]
    ordered = sorted(statuses.items(), key=lambda item: (_WORST_FIRST.index(item[1].kind), item[0] != "nova"))
    return Status(ordered[0][1].kind, " | ".join(f"{name}: {status.message}" for name, status in ordered))


def pinned_to(pin: Level) -> str:
    return f"pinned to {name_of(pin.release)} ({pin.cap})"


def of_application(order: Order, inputs: Inputs, bare_metal: FleetState) -> Status:
    roll, fleet = order.roll, inputs.fleet
    if roll and roll.stage is Stage.HALTED:
        return Status("blocked", _why_halted(order, roll, inputs))
    if roll and roll.stage is Stage.CHECKING:
        return _of_check(roll, fleet)
    if roll:
        return _of_roll(order, roll, inputs)
    upgrade = order.upgrade
    if upgrade and (upgrade.abandoned or upgrade.stage is Stage.HALTED):
        return _of_halted_upgrade(upgrade, fleet)
    if found := troubles.troubles(order, fleet) or troubles.stale_census(fleet, inputs.now, GIVEN_UP_SECONDS):
        return blocked(found)
    if upgrade and (upgrade.under_way or upgrade.stopped):
        return _of_roll(order, upgrade, inputs)
    return _at_rest(order, inputs, bare_metal)


def _at_rest(order: Order, inputs: Inputs, bare_metal: FleetState) -> Status:
    """Return the status for when no roll is under way and nothing is known to be wrong."""
    fleet = inputs.fleet
    if not fleet.newest:
        return Status("waiting", "no unit has reported Nova or Ironic yet")
    if migrating := _of_migration(order, fleet):
        return migrating
    if order.pin is None:
        status = _of_steady(fleet)
    elif order.pin.release >= fleet.newest:
        status = _before_upgrade(order, order.pin, inputs, bare_metal)
    elif order.upgrade and not fleet.holds:
        status = Status("active", f"{pinned_to(order.pin)}, and a host has yet to finish its turn")
    else:
        status = _during_upgrade(order.pin, fleet)
    if order.upgrade:
        status = Status(status.kind, f"{status.message}; the upgrade is paused: run {order.upgrade.action}")
    return _with_absentees(status, fleet)


def _of_halted_upgrade(roll: Roll, fleet: FleetState) -> Status:
    lost = roll.run.lost if roll.run else ()
    out = [report.unit for report in fleet.counted if report.unit in lost or fleet.is_out_of_service(report)]
    which = f"{some(out, 3) or 'no host'} out of service"
    if roll.stage is not Stage.HALTED:
        return Status("blocked", str(Cause.ABANDONED.of("", fault=which, action=roll.action)))
    return Status("blocked", f"{roll.reason} ({which})")


def _why_halted(order: Order, roll: Roll, inputs: Inputs) -> str:
    if halts.reason_stands(order, roll, inputs.fleet):
        return roll.reason
    if why := halts.obstacle(order, roll, inputs):
        return why.halting(roll.action)
    return f"the roll halted, but no known fault remains; run {roll.action} to go on"


def _with_absentees(status: Status, fleet: FleetState) -> Status:
    """Append to the status the units that are stopped, drained or excluded, and any service without a unit of ours."""
    kind, parts = status.kind, [status.message]
    down = [report for report in fleet.counted if report.stopped]
    if control := [report for report in down if report.in_control_plane]:
        kind = "waiting" if kind == "active" else kind
        parts.append(str(troubles.stopped(control[0])))
    elif down:
        parts.append(f"stopped: {some([report.unit for report in down])}")
    if drained := [report for report in fleet.counted if report.drained]:
        if kind == "active" and any(report.in_control_plane for report in drained):
            kind = "waiting"
        parts.append(f"out of service until enable-host: {some([report.unit for report in drained])}")
    if unwatched := next(troubles.unwatched(fleet), None):
        kind = "waiting" if kind == "active" else kind
        parts.append(str(unwatched))
    if fleet.excluded_count:
        parts.append(f"{fleet.excluded_count} excluded")
    return Status(kind, "; ".join(parts))


def _waiting_for(fleet: FleetState) -> str:
    holds = [hold for hold in fleet.holds if hold.cause not in (Cause.ROW_LAGGING, Cause.NO_CENSUS)]
    host_of = {report.unit: report.host for report in fleet.counted}
    # An excluded host is left out of the totals, so name it only if there is nothing else to wait for.
    holds = [hold for hold in holds if hold.cause is not Cause.ROW_EXCLUDED] or holds
    names = list(dict.fromkeys(hold.unit for hold in holds))
    if names and len(set(fleet.cells.values())) > 1 and host_of.get(names[0]) in fleet.cells:
        names[0] += f" in {fleet.cells[host_of[names[0]]]}"
    return some(names)


def _of_migration(order: Order, fleet: FleetState) -> Status | None:
    for report in fleet.counted:
        if order.migration and order.migration.machine == report.machine:
            progress = report.migration.progress if report.migration else ""
            return Status("maintenance", f"migrating data on {report.unit}: {progress or 'first batch'}")
    return None


def _of_steady(fleet: FleetState) -> Status:
    steady = f"{name_of(fleet.newest)} on {counted(len(fleet.counted))}"
    if waiting := _waiting_for(fleet):
        return Status(
            "waiting",
            "; ".join([f"{steady}, not pinned", f"waiting for {waiting}", *_owed(fleet), *_silent(fleet)]),
        )
    if held := [report.unit for report in fleet.counted if report.pin or report.is_capped]:
        return Status("active", f"{steady}, but still capped on {some(held)}: run unpin-rpc")
    return Status("active", f"{steady}, not pinned")


def _owed(fleet: FleetState) -> list[str]:
    """Return the message of the first hold that asks the operator to restart or stop a service, in a list."""
    causes = (Cause.NOT_RESTARTED, Cause.ROW_RETURNED)
    return [str(hold) for hold in fleet.holds if hold.cause in causes][:1]


def _silent(fleet: FleetState) -> list[str]:
    """Return the message about the first unit that has not reported, in a list.

    The unit may have left, for example when a hub's member application has lost its last unit.
    """
    return [str(hold) for hold in fleet.unit_holds if hold.cause is Cause.SILENT][:1]


def _before_upgrade(order: Order, pin: Level, inputs: Inputs, bare_metal: FleetState) -> Status:
    fleet = inputs.fleet
    pinned = f"{pinned_to(pin)} on {counted(len(fleet.counted))}"
    unpinned = [report.unit for report in fleet.counted if report.pin is None]
    if waiting := _waiting_for(fleet) or some(unpinned):
        return Status(
            "waiting", "; ".join([pinned, f"waiting for {waiting}", *_owed(fleet), *_silent(fleet)])
        )
    if against := preflight.against_next_release(order, fleet, bare_metal, inputs.now):
        return _not_safe(pinned, against)
    if order.target == fleet.newest > order.migrated and requests.migration_runners(fleet):
        first = "unpin-rpc, then " if requests.must_unpin_to_migrate(order, fleet) else ""
        return Status("active", f"{pinned}; run {first}migrate-data before the next upgrade")
    return Status("active", f"{pinned}; safe to upgrade")


def _not_safe(pinned: str, against: list[Finding]) -> Status:
    if lasting := [finding for finding in against if finding.cause not in _PASSING]:
        return Status("blocked", f"{pinned}, but not safe to upgrade: {lasting[0]}")
    # Stopped services are left out here, because `_with_absentees` appends them to the status.
    told = [str(finding) for finding in against if finding.cause is not Cause.STOPPED]
    return Status("waiting", "; ".join([f"{pinned}, but not yet safe to upgrade", *told[:1]]))


def _during_upgrade(pin: Level, fleet: FleetState) -> Status:
    total, newest, waiting = len(fleet.counted), name_of(fleet.newest), _waiting_for(fleet)
    if not waiting:
        return Status("active", f"all {counted(total)} run {newest}: run unpin-rpc")
    parts = [pinned_to(pin), f"{len(fleet.upgraded)}/{total} run {newest}", f"waiting for {waiting}"]
    cells = progress_by_cell(fleet)
    if 1 < len(cells) <= 4:
        parts.append(", ".join(f"{cell} {done}/{size}" for cell, (done, size) in cells.items()))
    conductors = {n for report in fleet.counted for n in troubles.running_releases(report, "nova-conductor")}
    if len(conductors) > 1:
        parts.append("the conductors are mixed, which no pin covers: finish them first")
    parts += _owed(fleet)
    if silent := _silent(fleet):
        # The silent unit may run the new release without a cap.
        return Status("waiting", "; ".join([*parts, *silent]))
    return Status("active", "; ".join(parts))


def progress_by_cell(fleet: FleetState) -> dict[str, tuple[int, int]]:
    """Return, for each cell, the number of upgraded units and the total number of units."""
    sizes = collections.Counter(fleet.cells.get(report.host) for report in fleet.counted)
    done = collections.Counter(fleet.cells.get(report.host) for report in fleet.upgraded)
    return {cell: (done[cell], sizes[cell]) for cell in sorted(filter(None, sizes))}


def _of_check(roll: Roll, fleet: FleetState) -> Status:
    passing = [hold.what for hold in fleet.holds if hold.cause in MAY_CLEAR and roll.goal is not Goal.PIN]
    return Status(
        "maintenance", f"{_DOING[roll.goal]}: {passing[0] if passing else 'checking the cloud first'}"
    )


def _of_roll(order: Order, roll: Roll, inputs: Inputs) -> Status:
    fleet = inputs.fleet
    left = [report for report in fleet.counted if is_still_to_do(report, order, roll)]
    done = f"{_DOING[roll.goal]}: {len(fleet.counted) - len(left)}/{len(fleet.counted)}"
    if roll.stage is Stage.PAUSED:
        stopper = "stop-roll or a signal" if roll.run else "stop-roll"
        how = (
            f"stopped by {stopper}"
            if roll.stopped
            else f"paused after wave {roll.waves} of {_all_waves(order, roll, inputs)}"
        )
        if failed := hosts.units_of(roll.in_state(HostState.FAILED), fleet):
            how += f"; failed: {some(failed)}"
        return Status("blocked", f"{done}, {how}; {_way_on(roll, fleet)}")
    if roll.manual:
        units = some([report.unit for report in left])
        return Status("maintenance", f"{done}; run pause, then resume, on the nova-rpc-pin unit of {units}")
    if not roll.in_turn and (obstacle := stages.obstacle(order, roll, inputs)):
        return Status(
            "blocked" if obstacle.cause is Cause.UNREFRESHED else "maintenance", f"{done}; {obstacle}"
        )
    waited_for = [turn for turn in roll.in_state(HostState.DRAINING) if turn.was is HostState.BUSY]
    lists = {
        "in turn": [turn for turn in roll.in_turn if turn not in waited_for],
        "in turn once idle": waited_for,
        "busy, postponed to the end": roll.in_state(HostState.BUSY, HostState.STUCK),
        "failed": roll.in_state(HostState.FAILED),
    }
    parts = [
        f"{name}: {some(units)}" for name, turns in lists.items() if (units := hosts.units_of(turns, fleet))
    ]
    return Status("maintenance", "; ".join([done, *parts]))


def _all_waves(order: Order, roll: Roll, inputs: Inputs) -> int:
    return roll.waves + len(hosts.waves(order, roll, inputs))


def _way_on(roll: Roll, fleet: FleetState) -> str:
    """Tell the operator how to continue a paused roll. Name any unit's hold first, since unpin-rpc would refuse."""
    if roll.goal is Goal.UNPIN and fleet.unit_holds:
        return fleet.unit_holds[0].halting(roll.action)
    return f"run {roll.action} to go on"


def is_still_to_do(report: Report, order: Order, roll: Roll) -> bool:
    return hosts.needs_turn(report, order, roll) or bool(roll.goal is Goal.UNPIN and report.pin)


def of_member_application(order: Order, hub: str) -> Status:
    """Return the status of a hub's member application.

    A member's leader cannot read the other units' reports, so this status shows only what is in the order.
    """
    roll = order.roll
    if roll is None:
        return Status(
            "active", f"{pinned_to(order.pin) if order.pin else 'not pinned'}; coordinated by {hub}"
        )
    message = f"{roll.action} is {roll.stage.value}; coordinated by {hub}"
    return (
        Status("maintenance", message) if roll.under_way else Status("blocked", f"{message}: see its status")
    )


def of_unit(report: Report, order: Order) -> Status:
    if found := troubles.of_unit(report, order):
        return blocked(found)
    release = name_of(report.installed.release) if report.installed else "unknown"
    parts = [release, pinned_to(report.pin) if report.pin else "not pinned", *_notes_on_unit(report, order)]
    if report.paused or report.stopped or report.series_upgrade or report.drained:
        return Status("maintenance", ", ".join(parts))
    return Status("waiting" if troubles.sends_above_cap(report, order) else "active", ", ".join(parts))


def of_turn(step: TurnStep, busy: str) -> Status:
    """Return the status of a unit in its turn. `busy` names the operation that a compute is waiting for, if known."""
    messages = {
        TurnStep.DRAINING: f"about to restart; waiting for {busy or 'Nova to confirm that this host is idle'}",
        TurnStep.CHECKING_HEALTH: "restarted; waiting for the services to be healthy",
        TurnStep.ENABLING: "enabling nova-compute again in Nova",
    }
    return Status("maintenance", messages[step])


def _notes_on_unit(report: Report, order: Order) -> list[str]:
    notes = []
    if report.outdated:
        notes.append(f"{', '.join(report.outdated)} not yet restarted: run pause, then resume")
    if follower.restarts_owed(report, order):
        notes.append("restart pending")
    elif report.held_back:
        cure = "it will restart in its next turn" if report.pin else "run pause, then resume"
        notes.append(f"a restart of {', '.join(report.held_back)} was held back: {cure}")
    elif not report.pin and report.is_capped:
        notes.append("but still capped: run unpin-rpc")
    if report.paused:
        notes.append("paused: run resume")
    elif report.stopped:
        notes.append(f"{', '.join(report.stopped)} stopped" if report.running else "services stopped")
    if report.drained:
        notes.append("out of service until enable-host")
    if order.exclusion(report.unit, report.host):
        notes.append("excluded")
    if report.series_upgrade:
        notes.append("in a series upgrade")
    return notes
