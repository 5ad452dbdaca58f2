"""The rules for which guests can leave a host, by which kind of migration, and to which destination.

Nova's scheduler still validates every destination. These rules avoid requests that it would refuse. They also do the
work of its weighers, which are bypassed when a request names the destination.
"""

from __future__ import annotations

import collections
import enum
from dataclasses import dataclass, field
from typing import Collection, Counter, Iterable, Mapping, NamedTuple, Sequence

MEMORY = "MEMORY_MB"
_ATTEMPTS = 3  # The number of tries per guest and kind of migration. Each try goes to a different host.
_SWITCHED_OFF = ("", "0", "false", "no", "off")


class Unmovable(str, enum.Enum):
    """The policy for a guest that cannot be live-migrated."""

    KEEP = "keep"
    COLD = "cold"
    SKIP_HOST = "skip-host"


class Way(str, enum.Enum):
    LIVE = "live"
    COLD = "cold"


@dataclass(frozen=True)
class Guest:
    id: str
    project: str
    host: str
    status: str
    task: str = ""
    # The extra specs of the guest's flavor.
    specs: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The resources that the guest needs, by placement resource class.
    needs: Mapping[str, int] = field(default_factory=dict, compare=False)

    @property
    def is_busy(self) -> bool:
        return bool(self.task) or self.status == "BUILD"

    def __str__(self) -> str:
        return f"guest {self.id} of project {self.project}"


class Group(NamedTuple):
    """A server group."""

    policy: str
    members: frozenset[str]
    most_on_a_host: int = 1


class Obstacle(NamedTuple):
    """The reason why a guest cannot be live-migrated."""

    reason: str
    allows_cold: bool = False


HOST_IS_STOPPED = Obstacle("nova-compute is stopped there")
_BY_SPEC = {
    # Only the guest's owner may read a vTPM's key, so the guest would not start after anyone else's cold migration.
    "hw:tpm_version": Obstacle("it has a vTPM"),
    "accel:device_profile": Obstacle("it has an accelerator"),
    "hw:mem_encryption": Obstacle("its memory is encrypted", allows_cold=True),
    "pci_passthrough:alias": Obstacle("it has a PCI device", allows_cold=True),
    "resources:VGPU": Obstacle("it has a vGPU", allows_cold=True),
}


def obstacle(guest: Guest, neighbours: Collection[str], groups: Iterable[Group]) -> Obstacle | None:
    """Return why the guest cannot be live-migrated, or None if it can.

    `neighbours` has the IDs of all the guests on its host. A busy guest's status is ignored, since it may change.
    """
    together = (group.members for group in groups if group.policy == "affinity" and guest.id in group.members)
    if any(len(members.intersection(neighbours)) > 1 for members in together):
        return Obstacle("its affinity group must stay on one host")
    found = [why for spec, why in _BY_SPEC.items() if guest.specs.get(spec, "").lower() not in _SWITCHED_OFF]
    if not guest.is_busy and guest.status not in ("ACTIVE", "PAUSED"):
        found.insert(0, Obstacle(f"its status is {guest.status}", allows_cold=True))
    if not found:
        return None
    return Obstacle(found[0].reason, can_move_cold(guest) and all(why.allows_cold for why in found))


def can_move_cold(guest: Guest) -> bool:
    return guest.is_busy or guest.status in ("ACTIVE", "SHUTOFF")


class Destination(NamedTuple):
    """A candidate host for a guest: it is in service, and in the same availability zone as the source."""

    host: str
    free: Mapping[str, int]
    is_alike: bool  # True if the host has the same application and aggregates as the source.
    is_upgraded: bool


@dataclass
class MovePlan:
    hosts: dict[str, str] = field(default_factory=dict)  # The destination of each guest that has one.
    without_room: list[Guest] = field(default_factory=list)
    # The guests that have already failed to move to every host with room.
    refused: list[Guest] = field(default_factory=list)
    # The guests whose anti-affinity group rules out every untried host with room.
    barred: list[Guest] = field(default_factory=list)
    moves_twice: bool = False  # True if some guest would go to a host that has yet to be upgraded.
    # True if some guest would go to a host of another application or aggregate.
    leaves_its_kind: bool = False


def assign(
    guests: Iterable[Guest],
    destinations: Sequence[Destination],
    groups: Sequence[Group],
    homes: Mapping[str, str],
    refused: Mapping[str, Collection[str]],
) -> MovePlan:
    """Choose a destination for each guest, starting with the guest that needs the most memory.

    `homes` maps each server group member to its host. `refused` maps each guest to the hosts that it has failed to move
    to.
    """
    free = {each.host: collections.Counter(each.free) for each in destinations}
    homes, found = dict(homes), MovePlan()
    for guest in sorted(guests, key=lambda guest: -guest.needs.get(MEMORY, 0)):
        roomy = [each for each in destinations if _fits(guest, free[each.host])]
        untried = [each for each in roomy if each.host not in refused.get(guest.id, ())]
        group = next((group for group in groups if guest.id in group.members), Group("", frozenset()))
        peers = collections.Counter(homes.get(member) for member in group.members - {guest.id})
        allowed = [
            each
            for each in untried
            if group.policy != "anti-affinity" or peers[each.host] < group.most_on_a_host
        ]
        if not roomy:
            found.without_room.append(guest)
        elif not untried:
            found.refused.append(guest)
        elif not allowed:
            found.barred.append(guest)
        else:
            best = _best(allowed, group, peers, free)
            found.hosts[guest.id] = homes[guest.id] = best.host
            found.moves_twice |= not best.is_upgraded
            found.leaves_its_kind |= not best.is_alike
            free[best.host].subtract(guest.needs)
    return found


def _fits(guest: Guest, free: Counter[str]) -> bool:
    return all(free[resource] >= amount for resource, amount in guest.needs.items())


def _best(
    allowed: Sequence[Destination], group: Group, peers: Counter[str | None], free: Mapping[str, Counter[str]]
) -> Destination:
    """Return the best of the allowed destinations.

    A server group's policy outranks our preference for moving each guest only once, because the guest stays wherever we
    leave it.
    """
    attraction = {"affinity": 1, "soft-affinity": 1, "soft-anti-affinity": -1}.get(group.policy, 0)

    def merit(each: Destination) -> tuple[bool, int, bool, int]:
        return each.is_alike, attraction * peers[each.host], each.is_upgraded, free[each.host][MEMORY]

    return max(allowed, key=merit)


class Attempts:
    """The record of the failed migrations in one host's turn, and of the guests that turn out to be unmovable."""

    def __init__(self, unmovable: Unmovable) -> None:
        self._unmovable = unmovable
        # The hosts that each guest has failed to move to, by guest ID.
        self.refused: dict[str, list[str]] = collections.defaultdict(list)
        self.failed: list[str] = []  # The last cause of failure for each guest that has used up its attempts.
        self._last_failures: dict[str, Obstacle] = {}
        self._obstacles: dict[str, Obstacle] = {}

    def split_leaving_and_staying(
        self, guests: Sequence[Guest], groups: Sequence[Group]
    ) -> tuple[dict[Guest, Way], dict[Guest, str]]:
        """Split all of a host's guests into those that are to leave (and how) and those that stay (and why)."""
        ids, leaving, staying = {guest.id for guest in guests}, {}, {}
        groups = [group for group in groups if group.members & ids]
        for guest in guests:
            found = self._obstacles.get(guest.id) or obstacle(guest, ids, groups)
            if found is None:
                leaving[guest] = Way.LIVE
            elif found.allows_cold and self._unmovable is Unmovable.COLD:
                leaving[guest] = Way.COLD
            else:
                staying[guest] = found.reason
        return leaving, staying

    def note_failure(self, guest: Guest, destination: str, why: Obstacle) -> None:
        self.refused[guest.id].append(destination)
        self._last_failures[guest.id] = why
        if len(self.refused[guest.id]) >= _ATTEMPTS:
            self._give_up_trying(guest)

    def note_unplaced(self, found: MovePlan) -> None:
        for guest in found.refused:
            self._give_up_trying(guest)
        for guest in found.barred:
            self.give_up(guest, Obstacle("its anti-affinity group has a member on every host with room"))
        for guest in found.without_room:
            self.give_up(guest, Obstacle("no other host has room for it"))

    def _give_up_trying(self, guest: Guest) -> None:
        self.failed.append(self._last_failures[guest.id].reason)
        self.give_up(guest, self._last_failures[guest.id])

    def give_up(self, guest: Guest, why: Obstacle) -> None:
        """Stop trying the guest's current kind of migration.

        If a cold migration follows a live one, it may try the same hosts again.
        """
        self._obstacles[guest.id] = why
        self.refused.pop(guest.id, None)
