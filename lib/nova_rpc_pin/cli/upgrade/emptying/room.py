"""The room that the other hosts have for a host's guests, less what the turns beside this one have booked."""

from __future__ import annotations

import asyncio
import collections
from typing import Collection, Counter, Iterable, Mapping, NamedTuple, Sequence

from ....openstack.projects import NOVA
from ....plan import moves
from ....plan.moves import Assignment, Destination, Group, Guest
from ....plan.progress import UnitState
from ....plan.upgrade import Upgrade
from ....text import application_of
from .api import Api

# While no upgraded host has room, one host in this many of a zone may move its guests to old ones. They then move
# twice. With none, the number of hosts in turn would grow only as fast as upgraded hosts bring free room.
_MOVING_TWICE = 10


class Booking(NamedTuple):
    guest: Guest
    destination: str


class Room:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.providers: dict[str, str] | None = None  # By host. None until the checks have passed.
        self.queue = asyncio.Lock()  # Hosts wait for room in the order of their turns.
        self.booked: dict[str, dict[str, Booking]] = {}  # By each host that is under way, and by guest.
        self.failed_in_a_row = 0  # The guests whose migrations have all failed, since one last moved live.
        self._zone_sizes: dict[str, int] = {}  # By host.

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
    ) -> Assignment:
        """Book the result before the next `await`, so that no other turn is given the same room."""
        ids = {guest.id for guest in guests}
        groups = [group for group in groups if group.members & ids]
        members = await asyncio.gather(*(self.api.guest(m) for group in groups for m in group.members - ids))
        destinations = await self._destinations(upgrade, source)
        homes = {member.id: member.host for member in members if member}
        homes.update((booking.guest.id, booking.destination) for booking in self._of_others(source.host))
        return moves.assign(guests, destinations, groups, homes, refused)

    async def _destinations(self, upgrade: Upgrade, source: UnitState) -> list[Destination]:
        """A guest stays in its availability zone, since Nova does not show whether its owner has asked for that."""
        services, free = await asyncio.gather(self.api.services(), self.api.free())
        nova, providers = upgrade.progress.of(NOVA), self.providers or {}
        zone = services[source.host].zone if source.host in services else None
        in_zone = {host: service for host, service in services.items() if service.zone == zone}
        self._zone_sizes[source.host] = len(in_zone)
        taken: dict[str, Counter[str]] = collections.defaultdict(collections.Counter)
        for booking in self._of_others(source.host):
            taken[booking.destination].update(booking.guest.needs)
        found = []
        for unit in nova.counted if nova else ():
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

    def is_worth_waiting(self, host: str, found: Assignment) -> bool:
        """Return whether the hosts that are under way will bring better room than this."""
        if found.without_room or found.barred or found.leaves_its_kind:
            return bool(self.booked)
        return found.moves_twice and len(self.booked) >= max(1, self._zone_sizes[host] // _MOVING_TWICE)

    def book(self, host: str, guests: Iterable[Guest], found: Assignment) -> None:
        self.booked[host] = {g.id: Booking(g, found.hosts[g.id]) for g in guests if g.id in found.hosts}
