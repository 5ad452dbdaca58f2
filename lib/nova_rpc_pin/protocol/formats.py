"""Migrate the orders that an earlier version of this charm stored.

Format 1 kept a roll as one wave and several lists of machines. Format 2 has one turn for each machine. It also drops
the order's `auto_rose`, a bound on `auto` that is no longer trusted. Every other kind of document still has format 1.
"""

from __future__ import annotations

from typing import Any

from .rollout.states import HostState

_FIRST_WAIT_IN_FORMAT_1 = 60


def orders_from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Convert orders from format 1 to format 2. A part of the wrong shape is left for the decoder to reject."""
    return {
        key: {**order, "roll": _roll(order["roll"])} if _has_roll(order) else order
        for key, order in document.items()
    }


def _has_roll(order: Any) -> bool:
    return isinstance(order, dict) and isinstance(order.get("roll"), dict)


def _roll(roll: dict[str, Any]) -> dict[str, Any]:
    turns = [{"machine": machine, **turn} for machine, turn in sorted(_turns(roll).items())]
    # Format 1 did not store which application's canary had passed, so each application gets a new canary.
    migrated = {**roll, "turns": turns, "proven": [["", 1]] if roll.get("canary") else []}
    if roll.get("pause_after") == "first" and _has_had_its_first_pause(roll):
        migrated["pause_after"] = "none"
    return migrated


def _has_had_its_first_pause(roll: dict[str, Any]) -> bool:
    waves, first = roll.get("waves", 0), roll.get("first_wave", 1)
    return waves > first or (waves == first and not roll.get("wave"))


def _turns(roll: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Convert the roll's lists of machines to turns. For a machine in several lists, the last list wins."""
    grant = {"serial": roll.get("grant", 0), "deadline": roll.get("deadline", 0)}
    if roll.get("wait", _FIRST_WAIT_IN_FORMAT_1) > _FIRST_WAIT_IN_FORMAT_1:
        grant["was"] = HostState.BUSY.value
    is_granted = grant["serial"] and roll.get("stage") != "checking"
    lists = {
        "postponed": {"state": HostState.BUSY.value},
        "held_over": {"state": HostState.UNFINISHED.value},
        "wave": {**grant, "state": (HostState.DRAINING if is_granted else HostState.UNFINISHED).value},
        "blamed": {**grant, "state": HostState.FAILED.value, "fault": roll.get("reason", "")},
        "stuck": {"state": HostState.STUCK.value},
    }
    return {machine: turn for name, turn in lists.items() for machine in roll.get(name, ())}
