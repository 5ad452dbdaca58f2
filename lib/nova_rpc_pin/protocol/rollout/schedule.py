"""Choose the hosts that may begin their turns next. This is the only scheduler: rolls follow it, and plans print it.

Hosts go in this order:

1. Hosts whose turn is unfinished. No other host begins until these have finished.
2. The control plane, one machine at a time.
3. The computes, one zone at a time.
4. The computes that were busy at their turn, or are out of service, again one zone at a time.

Inside a zone the computes move independently: when one is done the next begins, as far as the budgets allow.

- `batch-size` is the budget of the whole cloud. Each compute application, and each of Nova's availability zones and
  aggregates, has `max-share` of its own hosts.
- An upgrade also upgrades a host's Ceph packages. So hosts with OSDs go one at a time, unless their failure domain is
  the zone.
- A host that is out of service uses up budget, whoever took it out. But every budget allows one turn, so that a
  dead host does not stop the roll for good.
- Each compute application starts with one host, its canary. A few follow, and then as many as the budgets allow.
"""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass, field
from typing import Counter, Iterable, Mapping, NamedTuple, Sequence

from ..options import batch_of
from .states import IN_TURN, WAITING, HostState

# After its canary, an application has at most `FEW` hosts in turn at once, until `PROVEN` hosts have finished healthy.
FEW = 5
PROVEN = 3

_CLOUD = ""  # The name of the budget that every compute is in.
# This group holds the hosts that are each a Ceph failure domain of their own. Its budget is one host.
_OWN_FAILURE_DOMAIN = "OSDs"


def groups_for_osds(zone: str, *, by_zone: bool) -> tuple[str, ...]:
    """Return the groups that a host is in because it has OSDs.

    Where Ceph's failure domain is the zone, the rule of one zone at a time is enough.
    """
    return () if by_zone and zone else (_OWN_FAILURE_DOMAIN,)


class ScheduledHost(NamedTuple):
    name: str
    state: HostState
    is_compute: bool = True
    zone: str = ""
    application: str = ""
    # The host's availability zone and aggregates, and its group for OSDs, if any.
    groups: tuple[str, ...] = ()
    out_of_service: bool = False
    was: HostState = HostState.PENDING  # For a host in its turn, its state when the turn was granted.

    @property
    def is_out(self) -> bool:
        """True if the host uses up budget, because it is out of service or its turn has failed or is unfinished."""
        return self.out_of_service or self.state in (HostState.FAILED, HostState.UNFINISHED)

    @property
    def budgets(self) -> tuple[str, ...]:
        """The names of the budgets that this host counts against."""
        return (_CLOUD, f"application {self.application}", *self.groups) if self.is_compute else ()


@dataclass(frozen=True)
class Limits:
    batch_size: str
    max_share: str
    # For each application, how many of its computes have finished a turn healthy.
    proven: Mapping[str, int] = field(default_factory=dict)


class Schedule:
    def __init__(self, hosts: Sequence[ScheduledHost], limits: Limits) -> None:
        """Take every host in the cloud, including the finished hosts. The order of `hosts` breaks ties."""
        self.in_turn = [host for host in hosts if host.state in IN_TURN]
        self.queue = sorted((host for host in hosts if host.state in WAITING), key=_queue_position)
        self._proven = limits.proven
        self._out = _in_each_budget(host for host in hosts if host.is_out)
        self._budgets = {
            name: batch_of(limits.batch_size if name == _CLOUD else limits.max_share, size)
            for name, size in _in_each_budget(hosts).items()
        }
        self._budgets[_OWN_FAILURE_DOMAIN] = 1

    def next_turns(self) -> list[ScheduledHost]:
        """Return the hosts that may begin now, in addition to the hosts that are already in their turns."""
        return self._choose(self.queue, self.in_turn, self._out, self._proven)

    def waves(self) -> list[list[ScheduledHost]]:
        """Forecast the remaining waves, assuming that no host is busy and that all turns take equally long."""
        queue, out, proven = list(self.queue), self._out.copy(), collections.Counter(self._proven)
        waves = []
        wave = self.in_turn or self.next_turns()
        while wave:
            waves.append(wave)
            for host in wave:
                if host.state in WAITING:
                    queue.remove(host)
                if host.state is HostState.UNFINISHED:
                    out.subtract(host.budgets)
                proven[host.application] += host.is_compute
            wave = self._choose(queue, [], out, proven)
        return waves

    def _choose(
        self,
        queue: Sequence[ScheduledHost],
        in_turn: Sequence[ScheduledHost],
        out: Counter[str],
        proven: Mapping[str, int],
    ) -> list[ScheduledHost]:
        if not queue or not all(_may_overlap(queue[0], other) for other in in_turn):
            return []
        if not queue[0].is_compute:
            return [queue[0]]
        turns = _in_each_budget(in_turn)
        taken_out = _in_each_budget(host for host in in_turn if not host.is_out)
        chosen, position = [], _queue_position(queue[0])
        for host in itertools.takewhile(lambda each: _queue_position(each) == position, queue):
            if turns[_CLOUD] >= self._budgets[_CLOUD]:
                break
            has_room = all(
                not turns[name] or self._has_room(host, name, turns[name], out[name] + taken_out[name])
                for name in host.budgets
            )
            if has_room and _has_widened_enough(host, turns, proven):
                chosen.append(host)
                turns.update(host.budgets)
                taken_out.update(() if host.is_out else host.budgets)
        return chosen

    def _has_room(self, host: ScheduledHost, budget: str, turns: int, out: int) -> bool:
        """Return whether this budget allows the host to begin its turn.

        A host that is already out of service takes no further capacity away. A host that is only unfinished may still
        be serving, so it needs room like any other.
        """
        others_out = out - host.is_out
        return turns < self._budgets[budget] and (host.out_of_service or others_out < self._budgets[budget])


def place_in_upgrade(*, is_upgraded: bool, is_paused: bool, leads: bool) -> tuple[bool, ...]:
    """Return a sort key for one application's controllers: upgraded units first, then paused units, then the leader."""
    return not is_upgraded, not is_paused, not leads


def _queue_position(host: ScheduledHost) -> tuple[int, str]:
    """Return the host's position in the order at the top of this file. Only hosts of equal position begin together."""
    if not host.is_compute:
        return (0 if host.state is HostState.UNFINISHED else 2), ""
    if host.state is HostState.UNFINISHED:
        return 1, host.zone
    return (4 if host.state is HostState.BUSY or host.out_of_service else 3), host.zone


def _may_overlap(host: ScheduledHost, other: ScheduledHost) -> bool:
    """Return whether `host` may begin while `other` is in its turn."""
    if other.was is HostState.UNFINISHED and host.state is not HostState.UNFINISHED:
        return False
    return host.is_compute and other.is_compute and host.zone == other.zone


def _has_widened_enough(host: ScheduledHost, turns: Counter[str], proven: Mapping[str, int]) -> bool:
    """Return whether enough computes have finished healthy for this host to begin beside the current turns.

    A host that an unfinished turn has left out of service does not wait for a canary. One that still serves does.
    """
    if host.state is HostState.UNFINISHED and host.out_of_service:
        return True
    if not any(proven.values()):
        return not turns[_CLOUD]
    count, beside = proven.get(host.application, 0), turns[f"application {host.application}"]
    return count >= PROVEN or beside < (FEW if count else 1)


def _in_each_budget(hosts: Iterable[ScheduledHost]) -> Counter[str]:
    return collections.Counter(itertools.chain.from_iterable(host.budgets for host in hosts))
