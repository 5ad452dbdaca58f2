"""What this compute's windows have done to its guests. Its report names them for a day."""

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
    new_damage: Tuple[Harm, ...] = ()  # Those of them that have yet to fail a turn.
    window: int = 0  # When the last window that was compared began.


def _recent(host: Host) -> Harms:
    noted, oldest = store.load(host, paths.HARMS, Harms) or Harms(), host.now() - KEPT_SECONDS
    return replace(
        noted,
        harms=tuple(harm for harm in noted.harms if harm.at > oldest),
        new_damage=tuple(harm for harm in noted.new_damage if harm.at > oldest),
    )


def add(host: Host, found: Iterable[Mapping[str, Any]], window: int) -> None:
    """Note what `fence_guests.py` has found. After a crash it finds the same again."""
    noted, now = _recent(host), int(host.now())
    known = {harm.guest for harm in noted.harms if harm.at >= window == noted.window}
    for each in (each for each in found if each["guest"] not in known):
        words = (printable(str(each[key]), 64) for key in ("guest", "project", "action", "outcome"))
        harm = Harm(now, *words)
        logger.warning("While this host was down, %s.", harm)
        # The operator who had a busy host stopped has accepted what that does to its operations.
        damage = (harm,) if harm.outcome in DAMAGE and not each["was_busy"] else ()
        noted = Harms((*noted.harms, harm), (*noted.new_damage, *damage), window)
    store.save(host, paths.HARMS, noted if noted.harms else None)


def to_report(host: Host) -> tuple[Harm, ...]:
    """If there are too many, damage goes before a failed operation."""
    return tuple(sorted(_recent(host).harms, key=lambda h: (h.outcome not in DAMAGE, -h.at))[:MAX_REPORTED])


def take_new_damage(host: Host) -> str:
    """Return the damage that has not yet stopped a roll, which it will then not do again."""
    noted = _recent(host)
    if not noted.new_damage:
        return ""
    store.save(host, paths.HARMS, replace(noted, new_damage=()))
    return printable(some([str(harm) for harm in noted.new_damage]))
