"""The stored history. These classes are the format of one key in the peer relation's application databag.

Never rename a stored field, and give every new field a default.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Callable, Sequence, Tuple

from ..protocol import wire

MAX_UPGRADES = 3
# `rpc-status` passes the whole history in one command-line argument, which Linux limits to 128 KiB.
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
    # This event is logged but not stored, because it recurs every few minutes while no controller answers.
    CENSUS_MOVED = "census-moved"


@dataclass(frozen=True)
class Event:
    at: int
    kind: str  # An `EventKind`, stored as text so that a later revision may add a kind.
    text: str
    units: Tuple[str, ...] = ()  # The units that are listed after the text.
    project: str = "nova"

    def __str__(self) -> str:
        project = "" if self.project == "nova" else f"{self.project}: "
        return f"{project}{self.text}: {', '.join(self.units)}" if self.units else f"{project}{self.text}"


@dataclass(frozen=True)
class History:
    events: Tuple[Event, ...] = ()  # The events, in the order in which they were recorded.
    dropped: int = 0  # How many events have been dropped to stay within the limits.

    def last_uniform(self, project: str) -> int:
        """Return the time when the project's last upgrade reached every unit, or 0 if none is recorded."""
        return max(
            (e.at for e in self.events if e.project == project and e.kind == EventKind.UNIFORM), default=0
        )

    def followed_by(self, news: Sequence[Event]) -> History:
        """Return the history with `news` appended, and trimmed to `MAX_UPGRADES` and `MAX_BYTES`."""
        every = [*self.events, *news]
        kept = _within_size(_of_the_last_upgrades(every))
        return History(tuple(kept), self.dropped + len(every) - len(kept))


_NUMEROUS = (EventKind.WAVE_BEGAN, EventKind.WAVE_ENDED, EventKind.BUSY, EventKind.UPGRADED)


def _of_the_last_upgrades(events: list[Event]) -> list[Event]:
    """Return the events of the last `MAX_UPGRADES` upgrades. An upgrade begins when Nova's pin is set or raised."""
    pins = (EventKind.PINNED, EventKind.PIN_RAISED)
    starts = [index for index, event in enumerate(events) if event.project == "nova" and event.kind in pins]
    return events[starts[-MAX_UPGRADES] :] if len(starts) > MAX_UPGRADES else events


def _within_size(events: list[Event]) -> list[Event]:
    excess = len(wire.encode(History(tuple(events), dropped=10**9))) - MAX_BYTES
    return thinned(events, excess, _size)


def thinned(events: list[Event], excess: int, cost: Callable[[Event], int]) -> list[Event]:
    """Drop events until their total `cost` covers `excess`, and return the rest.

    Events about waves are dropped first, oldest first, so that a long roll keeps its pin and halt events. The ten
    newest events are dropped last.
    """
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
