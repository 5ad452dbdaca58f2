"""Harm done to one guest while its nova-compute was down. This class is part of the format of a unit's databag."""

from __future__ import annotations

from dataclasses import dataclass

# Each compute reports at most this many harmed guests. Its own log names all of them.
MAX_REPORTED = 50

# After these outcomes the guest's owner or an operator must act, so they stop a roll.
DAMAGE = ("error", "stuck", "deleted")
_WORDS = {
    "error": "is in ERROR after {action}",
    "stuck": "is stuck in {action}",
    "deleted": "was deleted in the database alone, and may still be running",
    "failed": "has lost its {action}",
}


@dataclass(frozen=True)
class Harm:
    at: int  # When the harm was found, by the compute's clock.
    guest: str
    project: str
    action: str  # Nova's name for the operation, such as `resize`. Empty if Nova has recorded none.
    outcome: str  # A key of `_WORDS`, stored as text so that a later revision may add one.

    def __str__(self) -> str:
        words = _WORDS.get(self.outcome, "was harmed by {action}")
        return f"guest {self.guest} of project {self.project} {words.format(action=self.action or 'the restart')}"
