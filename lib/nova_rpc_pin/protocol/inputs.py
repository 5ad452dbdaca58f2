"""All that the leader's decision may look at, besides the last order."""

from __future__ import annotations

from dataclasses import dataclass

from .fleet import FleetState
from .options import Options
from .order import Stage

# On top of `health-timeout`: a hook may queue behind the principal's, and a service may be slow to stop.
GRACE_SECONDS = 420


@dataclass(frozen=True)
class Inputs:
    fleet: FleetState
    options: Options
    now: int
    serial: int  # The serial of the order that is being made.
    ironic: Stage | None = None  # The stage of a roll of Ironic that must finish before this one starts.
    command_asks: bool = False  # `nova-rpc-pin upgrade` is asking for turns in this very hook.

    @property
    def allowance(self) -> int:
        """The seconds that a turn may take."""
        return self.options.health_timeout + GRACE_SECONDS

    @property
    def deadline(self) -> int:
        return self.now + self.allowance

    @property
    def ironic_has_stopped(self) -> bool:
        return self.ironic in (Stage.HALTED, Stage.PAUSED)
