"""The capacity that other hosts have for a host's guests, less what concurrent turns have booked."""

from __future__ import annotations

import asyncio
import collections
from typing import Collection, Counter, Iterable, Mapping, NamedTuple, Sequence

from ....openstack.projects import NOVA
from ....plan import moves
from ....plan.moves import Destination, Group, Guest, MovePlan
from ....plan.progress import UnitState
from ....plan.upgrade import Upgrade
from ....text import application_of
from .api import NovaApi

# While no upgraded host has room, one in this many of a zone's hosts may move its guests to old hosts. Those guests
# then move twice. If none could, the number of hosts in turn would grow only as fast as upgraded hosts add free room.
_MOVING_TWICE = 10


class Booking(NamedTuple):
    guest: Guest
    destination: str


def _share_a_cell(one: UnitState, other: UnitState) -> bool:
    """Return whether two hosts may be in the same cell. If a host's cell is unknown, Nova's scheduler decides."""
    return one.cell == other.cell or not (one.cell and other.cell)


class Room:
    def __init__(self, api: NovaApi) -> None:
        self.api = api
        # Each host's resource provider ID. This is None until the checks have passed.
        self.providers: dict[str, str] | None = None
        self.queue = asyncio.Lock()  # Hosts wait for room in the order of their turns.
        # The bookings of each host that is under way, by host and then by guest ID.
        self.booked: dict[str, dict[str, Booking]] = {}
        # The number of guests that have used up their attempts since a live migration last succeeded.
        self.failed_in_a_row = 0
        self._zone_sizes: dict[str, int] = {}  # The number of hosts in each host's availability zone.

    async def guests_on(self, host: str) -> list[Guest]:
        provider = (self.providers or {}).get(host)
        return await self.api.guests_on(host, provider) if provider else []

    async def assign(
        self,
        upgrade: Upgrade,
        source: UnitState,
        guests: Sequence[Guest],
        groups: Sequence[Group],
        refused: Mapping[str, Collection[str]],
    ) -> MovePlan:
        """Choose a destination for each guest.

        The caller must book the result before its next `await`, so that no other turn is given the same room.
        """
        ids = {guest.id for guest in guests}
        groups = [group for group in groups if group.members & ids]
        others = [member for group in groups for member in group.members - ids]
        their_hosts = await asyncio.gather(*map(self.api.host_of, others))
        destinations = await self._destinations(upgrade, source)
        homes = {member: host for member, host in zip(others, their_hosts) if host}
        homes.update((booking.guest.id, booking.destination) for booking in self._of_others(source.host))
        return moves.assign(guests, destinations, groups, homes, refused)

    async def _destinations(self, upgrade: Upgrade, source: UnitState) -> list[Destination]:
        """Return the hosts that can take guests from `source`, with the room that each has left.

        A guest stays in its availability zone, since Nova does not show whether its owner asked for that zone. It
        also stays in its cell, since Nova migrates no guest to another.
        """
        services, free = await asyncio.gather(self.api.services(), self.api.free())
        nova, providers = upgrade.progress.of(NOVA), self.providers or {}
        zone = services[source.host].zone if source.host in services else None
        in_zone = {host: service for host, service in services.items() if service.zone == zone}
        self._zone_sizes[source.host] = len(in_zone)
        taken: dict[str, Counter[str]] = collections.defaultdict(collections.Counter)
        for booking in self._of_others(source.host):
            taken[booking.destination].update(booking.guest.needs)
        found = []
        for unit in (unit for unit in (nova.counted if nova else ()) if _share_a_cell(unit, source)):
            service, is_under_way = in_zone.get(unit.host), unit.host in (source.host, *self.booked)
            if (
                service
                and service.is_enabled
                and service.is_up
                and unit.host in providers
                and not is_under_way
            ):
                left = collections.Counter(free.get(providers[unit.host], {}))
                left.subtract(taken[unit.host])
                is_alike = (application_of(unit.unit), unit.groups) == (
                    application_of(source.unit),
                    source.groups,
                )
                found.append(Destination(unit.host, left, is_alike, unit.release >= upgrade.target.number))
        return found

    def _of_others(self, host: str) -> Iterable[Booking]:
        return (booking for other, each in self.booked.items() if other != host for booking in each.values())

    def is_worth_waiting(self, host: str, found: MovePlan) -> bool:
        """Return whether to wait for the hosts that are under way, because they may offer better room than `found`."""
        if found.without_room or found.barred or found.leaves_its_kind:
            return bool(self.booked)
        return found.moves_twice and len(self.booked) >= max(1, self._zone_sizes[host] // _MOVING_TWICE)

    def book(self, host: str, guests: Iterable[Guest], found: MovePlan) -> None:
        self.booked[host] = {g.id: Booking(g, found.hosts[g.id]) for g in guests if g.id in found.hosts}
