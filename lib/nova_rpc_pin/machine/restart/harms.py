"""The record of guests that were harmed while this compute was down. The report lists each for a day."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Any, Iterable, Mapping, Tuple

from ...protocol.rollout.harm import DAMAGE, MAX_REPORTED, Harm
from ...text import printable, some
from ..system import paths, store
from ..system.host import Host

logger = logging.getLogger(__name__)

KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Harms:
    harms: Tuple[Harm, ...] = ()
    new_damage: Tuple[Harm, ...] = ()  # The damage among `harms` that has not yet failed a turn.
    window: int = 0  # The start time of the latest window in which harm was recorded.


def _recent(host: Host) -> Harms:
    noted, oldest = store.load(host, paths.HARMS, Harms) or Harms(), host.now() - KEPT_SECONDS
    return replace(
        noted,
        harms=tuple(harm for harm in noted.harms if harm.at > oldest),
        new_damage=tuple(harm for harm in noted.new_damage if harm.at > oldest),
    )


def add(host: Host, found: Iterable[Mapping[str, Any]], window: int) -> None:
    """Record the harm that `fence_guests.py` found in the window that began at `window`.

    A retry after a crash finds the same harm again, so a guest is recorded only once for each window.
    """
    noted, now = _recent(host), int(host.now())
    known = {harm.guest for harm in noted.harms if harm.at >= window == noted.window}
    for each in (each for each in found if each["guest"] not in known):
        words = (printable(str(each[key]), 64) for key in ("guest", "project", "action", "outcome"))
        harm = Harm(now, *words)
        logger.warning("While this host was down, %s.", harm)
        # An operator who chose to stop a busy host has accepted the damage to the operations that were under way.
        damage = (harm,) if harm.outcome in DAMAGE and not each["was_busy"] else ()
        noted = Harms((*noted.harms, harm), (*noted.new_damage, *damage), window)
    store.save(host, paths.HARMS, noted if noted.harms else None)


def to_report(host: Host) -> tuple[Harm, ...]:
    """Return the recent harms for the report. If there are too many, damage is kept before failed operations."""
    return tuple(sorted(_recent(host).harms, key=lambda h: (h.outcome not in DAMAGE, -h.at))[:MAX_REPORTED])


def take_new_damage(host: Host) -> str:
    """Describe the damage that has not yet stopped a roll, and mark it so that it stops a roll only once."""
    noted = _recent(host)
    if not noted.new_damage:
        return ""
    store.save(host, paths.HARMS, replace(noted, new_damage=()))
    return printable(some([str(harm) for harm in noted.new_damage]))
