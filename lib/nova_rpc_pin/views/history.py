"""The history, as `rpc-status` shows it."""

from __future__ import annotations

import json
from dataclasses import replace

from ..history.events import Event, History, thinned
from ..text import counted, some, utc

# The brief history shows at most this many events, and this many units for each. It then fits on a screen together with
# the table of the largest fleet.
_BRIEF_EVENTS, _BRIEF_UNITS = 25, 5


def as_json(history: History) -> str:
    events = [{**vars(event), "at": utc(event.at)} for event in _by_time(history)]
    return json.dumps({"events": events, "dropped": history.dropped})


def whole(history: History) -> str:
    lines = [_line(event) for event in _by_time(history)]
    if history.dropped:
        lines.insert(0, f"{counted(history.dropped, 'event')} dropped to save space: see `juju debug-log`")
    return "\n".join(lines)


def brief(history: History) -> str:
    every = _by_time(history)
    shown = [_with_few_units(event) for event in thinned(every, len(every) - _BRIEF_EVENTS, lambda _: 1)]
    if shown == every:
        return whole(history)
    return "\n".join(["Shortened: format=history has all of it", *map(_line, shown)])


def _with_few_units(event: Event) -> Event:
    return (
        replace(event, units=(some(event.units, _BRIEF_UNITS),)) if len(event.units) > _BRIEF_UNITS else event
    )


def _line(event: Event) -> str:
    return f"{utc(event.at)}  {event}"


def _by_time(history: History) -> list[Event]:
    return sorted(history.events, key=lambda event: event.at)
