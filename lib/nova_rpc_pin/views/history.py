"""The history, as `rpc-status` shows it."""

from __future__ import annotations

from typing import Any

from ..history.events import Event, History
from ..text import counted, utc


def describe(history: History) -> dict[str, Any]:
    events = [{**vars(event), "at": utc(event.at)} for event in _by_time(history)]
    return {"events": events, "dropped": history.dropped}


def table(history: History) -> str:
    lines = [f"{utc(event.at)}  {event}" for event in _by_time(history)]
    if history.dropped:
        lines.insert(0, f"{counted(history.dropped, 'event')} had to make room: see `juju debug-log`")
    return "\n".join(lines)


def _by_time(history: History) -> list[Event]:
    return sorted(history.events, key=lambda event: event.at)
