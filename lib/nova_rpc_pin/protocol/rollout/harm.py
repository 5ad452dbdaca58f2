"""What a compute's window has done to one guest. This class is part of the format of a unit's databag."""

from __future__ import annotations

from dataclasses import dataclass

# For each compute. Its own log names the rest too.
MAX_REPORTED = 50

# These outcomes leave the guest in need of its owner or an operator, and so they stop a roll.
DAMAGE = ("error", "stuck", "deleted")
_WORDS = {
    "error": "is in ERROR after {action}",
    "stuck": "is stuck in {action}",
    "deleted": "was deleted in the database alone, and may still be running",
    "failed": "has lost its {action}",
}


@dataclass(frozen=True)
class Harm:
    at: int  # When it was found, by its machine's clock.
    guest: str
    project: str
    action: str  # In Nova's own word, such as `resize`. Empty if Nova has recorded none.
    outcome: str  # A key of `_WORDS`, stored as text so that a later revision may add one.

    def __str__(self) -> str:
        words = _WORDS.get(self.outcome, "was harmed by {action}")
        return f"guest {self.guest} of project {self.project} {words.format(action=self.action or 'the restart')}"
