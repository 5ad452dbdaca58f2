"""Turn the units' reports and Nova's database into the hosts and states that the scheduler works with."""

from __future__ import annotations

import collections
from typing import Iterator

from ...openstack.neighbours import OSD
from ...text import application_of
from .. import follower
from ..fleet import FleetState
from ..inputs import Inputs
from ..order import Goal, Order, PauseAfter, Roll, Run
from ..report import Report, Role
from .schedule import Limits, Schedule, ScheduledHost, groups_for_osds, place_in_upgrade
from .states import IN_TURN, WAITING, HostState, Move, Turn, moved

# No pin covers the messages between units of these roles, so the first unit to be upgraded takes over from the rest.
_TAKE_OVER = (Role.CONTROLLER, Role.CELL_CONDUCTOR)


def needs_turn(report: Report, order: Order, roll: Roll) -> bool:
    """Return whether the roll still has to restart or upgrade this machine."""
    if roll.goal is Goal.UPGRADE:
        return needs_upgrade(report, roll) or report.drained
    return bool(follower.restarts_owed(report, order))


def needs_upgrade(report: Report, roll: Roll) -> bool:
    return report.release < roll.release or bool(report.outdated)


def states(order: Order, roll: Roll, fleet: FleetState) -> dict[str, HostState]:
    """Return the state of each machine that the roll has yet to finish with."""
    found = {report.machine: HostState.PENDING for report in fleet.counted if needs_turn(report, order, roll)}
    found.update((turn.machine, turn.state) for turn in roll.turns)
    if roll.run is None:
        return found
    control_plane = {found[r.machine] for r in fleet.counted if r.in_control_plane and r.machine in found}
    for report in fleet.counted:
        state = found.get(report.machine)
        if state is None or report.role is not Role.COMPUTE:
            continue
        if state is HostState.PENDING and report.drained:
            state = HostState.UNFINISHED  # Its upgrade was begun by hand, or by an earlier revision.
        # No compute may be upgraded ahead of its conductor.
        if state is HostState.UNFINISHED and control_plane:
            state = HostState.PENDING
        is_skipped = HostState.STUCK in control_plane or _is_left_out(report, roll.run)
        found[report.machine] = moved(state, Move.SKIP) if is_skipped else state
    return found


def any_waits(order: Order, roll: Roll, fleet: FleetState) -> bool:
    """Return whether some host has yet to get a turn."""
    return not WAITING.isdisjoint(states(order, roll, fleet).values())


def _is_left_out(report: Report, run: Run) -> bool:
    return report.unit in run.lost or not run.selection.includes(report.unit, report.host, report.zone)


def schedule(order: Order, roll: Roll, inputs: Inputs) -> Schedule:
    """Build the scheduler for this roll.

    Each host is named by its machine. Two of our units on one machine share a turn, so the first report stands for
    both.
    """
    fleet, options = inputs.fleet, inputs.options
    state_of, was = states(order, roll, fleet), {turn.machine: turn.was for turn in roll.turns}
    lost = set(roll.run.lost if roll.run else ())
    hosts = {}
    for report in _in_order(roll, fleet):
        if report.machine not in hosts:
            hosts[report.machine] = ScheduledHost(
                report.machine,
                state_of.get(report.machine, HostState.SKIPPED),
                report.role is Role.COMPUTE,
                report.zone,
                application_of(report.unit),
                (*fleet.groups.get(report.host, ()), *_failure_domains(report, roll)),
                report.unit in lost or fleet.is_out_of_service(report),
                was.get(report.machine, HostState.PENDING),
            )
    # To pause after the canary, schedule as if no compute had finished yet, so that only one begins.
    proven = {} if roll.pause_after is PauseAfter.CANARY else dict(roll.proven)
    limits = Limits(roll.batch_size or options.batch_size, options.max_share, proven)
    return Schedule(list(hosts.values()), limits)


def _failure_domains(report: Report, roll: Roll) -> tuple[str, ...]:
    """Return the groups that the host's OSDs put it in. Only an upgrade touches the OSDs."""
    if roll.run is None or OSD not in dict(report.charms):
        return ()
    return groups_for_osds(report.zone, by_zone=roll.run.osds_by_zone)


def _in_order(roll: Roll, fleet: FleetState) -> Iterator[Report]:
    leaders = roll.run.leaders if roll.run else ()

    def place(report: Report) -> tuple[object, ...]:
        if roll.goal is not Goal.UPGRADE:
            return (report.role.rank,)
        among_peers = place_in_upgrade(
            is_upgraded=report.release >= roll.release,
            is_paused=report.principal_paused,
            leads=report.unit in leaders,
        )
        return report.role.rank, application_of(report.unit), among_peers

    yield from sorted((report for report in fleet.everyone if report.role is not Role.COMPUTE), key=place)
    yield from (report for report in fleet.everyone if report.role is Role.COMPUTE)


def waves(order: Order, roll: Roll, inputs: Inputs) -> list[list[Report]]:
    """Return a forecast of the remaining waves, with one report for each machine."""
    fleet = inputs.fleet
    found = ([fleet.on(host.name) for host in wave] for wave in schedule(order, roll, inputs).waves())
    return [[reports[0] for reports in wave if reports] for wave in found]


def is_taking_over(order: Order, roll: Roll, fleet: FleetState) -> bool:
    """Return whether some but not all of an application's controllers or cell conductors have begun their upgrade.

    The roll must not pause in that state, because no pin covers their messages to each other.
    """
    if roll.goal is not Goal.UPGRADE:
        return False
    in_turn = {turn.machine for turn in roll.turns if turn.state in IN_TURN}
    has_begun = collections.defaultdict(set)
    for report in fleet.counted:
        if report.role in _TAKE_OVER:
            has_begun[application_of(report.unit)].add(
                report.machine in in_turn or not needs_turn(report, order, roll)
            )
    return any(len(answers) > 1 for answers in has_begun.values())


def lacks_cover(report: Report, order: Order, roll: Roll, fleet: FleetState) -> bool:
    """Return whether this turn would stop the last healthy unit of its role. The only unit of a role is exempt."""
    if report.role is Role.COMPUTE:
        return False
    if roll.goal is Goal.UPGRADE and (report.stopped or not needs_upgrade(report, roll)):
        return False
    if not needs_turn(report, order, roll):
        return False
    peers = [r for r in fleet.counted if r.role is report.role and r.machine != report.machine]
    if report.role is Role.CELL_CONDUCTOR:
        peers = [peer for peer in peers if fleet.cells.get(peer.host) == fleet.cells.get(report.host)]
    return bool(peers) and not any(_is_serving(peer, order, roll, fleet) for peer in peers)


def _is_serving(report: Report, order: Order, roll: Roll, fleet: FleetState) -> bool:
    if report.stopped or report.problem:
        return False
    if _has_come_through(report, order, roll) or not fleet.controllers:
        return True
    # A unit that has lost power still has a healthy report. Only its row in Nova's database shows that it is dead.
    census = fleet.census_since(roll.serial)
    if census is None or census.fault:
        return False
    dead = (rows for rows in census.rows if not rows.alive and report.host in rows.hosts)
    return not any(fleet.report_of_row(rows, report.host) for rows in dead)


def _has_come_through(report: Report, order: Order, roll: Roll) -> bool:
    if roll.goal is Goal.UPGRADE:
        return not needs_turn(report, order, roll)
    return report.turn is not None and not report.turn.fault and report.turn.serial >= roll.serial > 0


def units_of(turns: list[Turn], fleet: FleetState) -> list[str]:
    """Return the principal units on the machines of these turns."""
    machines = {turn.machine for turn in turns}
    return [report.unit for report in fleet.everyone if report.machine in machines]
