"""The checks of whether the hosts can be emptied and rebooted, and of which guests cannot be live-migrated."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

from ....plan import moves
from ....plan.juju_status import CHARMS, COMPUTE
from ....plan.moves import MEMORY, Attempts, Group, Guest, Obstacle, Unmovable
from ....plan.progress import Flag, UnitState
from ....plan.upgrade import Upgrade
from ....text import application_of, by_unit, counted, printable, some
from ..stops import Stopped
from .room import Room

if TYPE_CHECKING:
    from ..context import Context


@dataclass(frozen=True)
class Survey:
    guests: int  # The number of guests on the hosts that are still to be upgraded.
    # Each guest that cannot be live-migrated, with its host's unit and the reason.
    unmovable: list[tuple[str, Guest, Obstacle]]


async def at_the_start(context: Context, room: Room, upgrade: Upgrade) -> Survey | None:
    """Run the checks before the operator is asked, and return the survey unless it is postponed or not needed.

    It is postponed if an earlier run has left a host mid-turn, because the API may be down until that turn ends.
    """
    if context.run_options.reboot:
        _require_machines_of_their_own(upgrade)
    units = (unit for app in upgrade.status.of_charm(*CHARMS) for unit in app.units if unit.reachable)
    if any(map(upgrade.is_drained, units)) or not _still_to_do(upgrade):
        return None
    return await survey(context, room, upgrade)


async def survey(context: Context, room: Room, upgrade: Upgrade) -> Survey:
    """Survey the guests of the remaining hosts. Raise `Stopped` unless those hosts can be emptied."""
    units, services = _still_to_do(upgrade), await room.api.services()
    if unknown := [unit.host for unit in units if unit.host not in services]:
        why = f"these OpenStack credentials are for a cloud that has no compute {some(unknown, 3)}"
        raise Stopped(why, "Use the credentials of the cloud in this Juju model.")
    providers = await room.api.providers()
    units = [unit for unit in units if unit.host in providers]
    await _require_migration(context, sorted({application_of(unit.unit) for unit in units}))
    guests, groups = await room.api.all_guests(), await room.api.groups()
    unmovable = [each for unit in units for each in _unmovable(unit, guests[unit.host], groups)]
    room.providers = providers
    anyway = context.run_options.units_to_stop_anyway(upgrade.status, upgrade.progress)
    free = await room.api.free()

    def memory_of(unit: UnitState) -> int:
        used = sum(guest.needs[MEMORY] for guest in guests[unit.host])
        return used + free.get(providers[unit.host], {}).get(MEMORY, 0)

    to_empty = (unit for unit in units if unit.unit not in anyway and Flag.STOPPED not in unit.flags)
    largest = {(services[unit.host].zone, unit.cell): unit for unit in sorted(to_empty, key=memory_of)}
    await _require_room(context, room, upgrade, largest, groups)
    return Survey(sum(len(guests[unit.host]) for unit in units), unmovable)


def _still_to_do(upgrade: Upgrade) -> list[UnitState]:
    apps = upgrade.status.of_charm(COMPUTE)
    names = (unit.name for app in apps for unit in upgrade.to_do(app) if upgrade.needs_restart(app, unit))
    return [state for state in map(upgrade.progress.unit, sorted(names, key=by_unit)) if state]


def _unmovable(
    unit: UnitState, guests: Sequence[Guest], groups: Sequence[Group]
) -> Iterator[tuple[str, Guest, Obstacle]]:
    ids = {guest.id for guest in guests}
    groups = [group for group in groups if group.members & ids]
    for guest in guests:
        if Flag.STOPPED in unit.flags:
            yield unit.unit, guest, moves.HOST_IS_STOPPED
        elif obstacle := moves.obstacle(guest, ids, groups):
            yield unit.unit, guest, obstacle


async def _require_migration(context: Context, apps: Sequence[str]) -> None:
    options = [
        "enable-live-migration",
        *["enable-resize"] * (context.run_options.unmovable is Unmovable.COLD),
    ]
    for app in apps:
        values = await context.juju.options(app, options)
        if off := [option for option in options if values.get(option) != "true"]:
            settings = " ".join(f"{option}=true" for option in off)
            raise Stopped(
                f"the guests of {app} cannot move, since its option {off[0]} is off",
                f"Run `juju config {app} {settings}` at a quiet time, since that "
                "restarts nova-compute on all its hosts. Or leave out --empty-hosts.",
            )


async def _require_room(
    context: Context,
    room: Room,
    upgrade: Upgrade,
    largest: Mapping[tuple[str, str], UnitState],
    groups: Sequence[Group],
) -> None:
    """Raise `Stopped` unless, in each zone of each cell, the guests of the largest host fit on the other hosts."""
    is_one_cell = len({cell for _, cell in largest}) == 1
    for (zone, cell), unit in largest.items():
        guests = await room.guests_on(unit.host)
        leaving, _ = Attempts(context.run_options.unmovable).split_leaving_and_staying(guests, groups)
        found = await room.assign(upgrade, unit, list(leaving), groups, {})
        if found.without_room and not room.booked:
            room.providers = None
            count = counted(len(found.without_room), "guest")
            where = "" if is_one_cell else f" in the cell {cell}"
            raise Stopped(
                f"the zone {printable(zone)}{where} has no room for {count} of {unit.unit}",
                "Make room there, and run the same command again.",
                f"Or add --restart-anyway={unit.unit}, which leaves such guests on their host, locked.",
            )


def _require_machines_of_their_own(upgrade: Upgrade) -> None:
    """Raise `Stopped` if a compute that would be rebooted shares its machine with another principal unit.

    The command does not know how many Ceph OSDs, or database members, may be down at once.
    """
    units = (unit for app in upgrade.status.of_charm(COMPUTE) for unit in upgrade.to_do(app))
    machines = {unit.machine: unit.name for unit in units if unit.machine}
    shared = [
        f"{unit.name} (beside {machines[machine]})"
        for app in upgrade.status.applications
        for unit in app.units
        if machines.get(machine := unit.machine.partition("/")[0], unit.name) != unit.name
    ]
    if shared:
        why = f"--reboot would also take down {some(shared, 3)}"
        raise Stopped(
            why,
            "Leave out --reboot, or upgrade those hosts in a separate run, with --only and without --reboot.",
        )
