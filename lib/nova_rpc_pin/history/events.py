"""The history as it is stored. These classes are the format of one key in the peers' application databag.

A stored field keeps its name for good, and a new one needs a default.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Callable, Sequence, Tuple

from ..protocol import wire

MAX_UPGRADES = 3
# `rpc-status` gives it all in one argument of a command, which Linux limits to 128 KiB.
MAX_BYTES = 64 * 2**10


class EventKind(str, enum.Enum):
    PINNED = "pinned"
    PIN_LOWERED = "pin-lowered"
    PIN_RAISED = "pin-raised"
    UNPINNED = "unpinned"
    MIXED = "mixed"
    UPGRADED = "upgraded"
    UNIFORM = "uniform"
    ROLL_BEGAN = "roll-began"
    ROLL_CHECKING = "roll-checking"
    ROLL_PAUSED = "roll-paused"
    ROLL_HALTED = "roll-halted"
    ROLL_ENDED = "roll-ended"
    WAVE_BEGAN = "wave-began"
    WAVE_ENDED = "wave-ended"
    BUSY = "busy"
    HOST_FAILED = "host-failed"
    GUEST_HARMED = "guest-harmed"
    EXCLUDED = "excluded"
    INCLUDED = "included"
    MIGRATION_BEGAN = "migration-began"
    MIGRATION_ENDED = "migration-ended"
    ENFORCE_ORDER = "enforce-order"
    CENSUS_MOVED = "census-moved"  # Only logged: while no controller answers, it comes every few minutes.


@dataclass(frozen=True)
class Event:
    at: int
    kind: str  # A `EventKind`, stored as text so that a later revision may add one.
    text: str
    units: Tuple[str, ...] = ()  # Those that the text leads up to.
    project: str = "nova"

    def __str__(self) -> str:
        project = "" if self.project == "nova" else f"{self.project}: "
        return f"{project}{self.text}: {', '.join(self.units)}" if self.units else f"{project}{self.text}"


@dataclass(frozen=True)
class History:
    events: Tuple[Event, ...] = ()  # In the order in which they were recorded.
    dropped: int = 0  # How many have had to make room.

    def last_uniform(self, project: str) -> int:
        """When the last upgrade reached every unit, or 0."""
        return max(
            (e.at for e in self.events if e.project == project and e.kind == EventKind.UNIFORM), default=0
        )

    def followed_by(self, news: Sequence[Event]) -> History:
        """Within the limits."""
        every = [*self.events, *news]
        kept = _within_size(_of_the_last_upgrades(every))
        return History(tuple(kept), self.dropped + len(every) - len(kept))


_NUMEROUS = (EventKind.WAVE_BEGAN, EventKind.WAVE_ENDED, EventKind.BUSY, EventKind.UPGRADED)


def _of_the_last_upgrades(events: list[Event]) -> list[Event]:
    """An upgrade begins where Nova's pin goes on, or is raised."""
    pins = (EventKind.PINNED, EventKind.PIN_RAISED)
    starts = [index for index, event in enumerate(events) if event.project == "nova" and event.kind in pins]
    return events[starts[-MAX_UPGRADES] :] if len(starts) > MAX_UPGRADES else events


def _within_size(events: list[Event]) -> list[Event]:
    excess = len(wire.encode(History(tuple(events), dropped=10**9))) - MAX_BYTES
    return thinned(events, excess, _size)


def thinned(events: list[Event], excess: int, cost: Callable[[Event], int]) -> list[Event]:
    """The oldest waves go first, so that a roll of many leaves its pin and its halts. The newest ten go last."""
    older = range(max(0, len(events) - 10))
    waves_first = sorted(older, key=lambda index: events[index].kind not in _NUMEROUS)
    dropped = set()
    for index in [*waves_first, *range(len(older), len(events))]:
        if excess <= 0:
            break
        dropped.add(index)
        excess -= cost(events[index])
    return [event for index, event in enumerate(events) if index not in dropped]


def _size(event: Event) -> int:
    return len(wire.encode(History((event, event)))) - len(wire.encode(History((event,))))
