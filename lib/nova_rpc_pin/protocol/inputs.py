"""Everything that the leader's decision may depend on, besides the last order."""

from __future__ import annotations

from dataclasses import dataclass

from .fleet import FleetState
from .options import Options
from .order import Stage

# A turn gets this long on top of `health-timeout`, because our hook may queue behind the principal's hooks, and a
# service may be slow to stop.
GRACE_SECONDS = 420


@dataclass(frozen=True)
class Inputs:
    fleet: FleetState
    options: Options
    now: int
    serial: int  # The serial of the order that is being made.
    ironic: Stage | None = None  # The stage of Ironic's roll, if that roll must finish before Nova's starts.
    command_asks: bool = False  # True if `nova-rpc-pin upgrade` is asking for turns in the current hook.

    @property
    def allowance(self) -> int:
        """The number of seconds that a turn may take."""
        return self.options.health_timeout + GRACE_SECONDS

    @property
    def deadline(self) -> int:
        return self.now + self.allowance

    @property
    def ironic_has_stopped(self) -> bool:
        return self.ironic in (Stage.HALTED, Stage.PAUSED)
