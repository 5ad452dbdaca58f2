"""Put what the leader has decided in Juju's log, and in the history.

The history is written only by a hook that changes the order, into the same databag, so it wakes nobody. It is committed
with the order or lost with it. A hub's members never read it.
"""

from __future__ import annotations

import logging
from typing import Iterable

from ..errors import InputError
from ..history import decisions
from ..history.decisions import OrderChange
from ..history.events import EventKind, History
from ..protocol import wire
from ..text import utc
from .relations import Relations

logger = logging.getLogger(__name__)

_LEVELS: dict[str, int] = {
    EventKind.ROLL_HALTED: logging.ERROR,
    EventKind.GUEST_HARMED: logging.WARNING,
    **dict.fromkeys(
        (
            EventKind.PIN_LOWERED,
            EventKind.ROLL_CHECKING,
            EventKind.BUSY,
            EventKind.HOST_FAILED,
            EventKind.EXCLUDED,
            EventKind.CENSUS_MOVED,
        ),
        logging.WARNING,
    ),
}


def read(relations: Relations) -> History:
    """Return the history in the peer relation. Raise `InputError` if it cannot be read."""
    text = relations.history()
    return wire.decode(History, text) if text else History()


def add(relations: Relations, changes: Iterable[OrderChange], now: int) -> None:
    """Log the events that these changes of the order amount to, and append them to the history.

    A history of a newer format is left as it is. A damaged history is replaced by a new one.
    """
    history, fault = History(), None
    try:
        history = read(relations)
    except InputError as error:
        fault = error
    news = [event for change in changes for event in decisions.events(change, history, now)]
    for event in news:
        earlier = "" if event.at == now else f"At {utc(event.at)}: "
        logger.log(_LEVELS.get(event.kind, logging.INFO), "%s%s.", earlier, event)
    news = [event for event in news if event.kind != EventKind.CENSUS_MOVED]
    if not news or isinstance(fault, wire.NewerFormat):
        return
    if fault:
        logger.warning("The history begins again here, because the old one cannot be read: %s.", fault)
    relations.keep_history(wire.encode(history.followed_by(news)))
