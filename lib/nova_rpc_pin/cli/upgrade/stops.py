"""The exceptions that end a run before the upgrade is complete."""

from __future__ import annotations

from typing import Sequence

AGAIN = "To go on, run the same command again."
FIX_THEN_AGAIN = "Fix that, and then run the same command again."


class Stopped(Exception):
    """The upgrade cannot go on. `what` has a short line for each cause, and `advice` says what to do."""

    def __init__(self, what: str | Sequence[str], *advice: str) -> None:
        self.what, self.advice = [what] if isinstance(what, str) else list(what), list(advice)
        super().__init__("; ".join(self.what))


class Paused(Stopped):
    """The operator has asked for this stop, and nothing has failed."""


class Refusal(Stopped):
    """`juju` has failed with an error that a retry will not cure."""


class LostControl(Stopped):
    """This run can no longer act on the cloud: Juju is out of reach, or another run has taken over."""
