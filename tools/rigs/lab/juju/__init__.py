"""The two Jujus that the lab can run: the stand-in, and a real controller."""

from __future__ import annotations

from pathlib import Path
from typing import ContextManager, Protocol

import jubilant

from ..system.machine import Machine


class Agents(Protocol):
    """What the lab asks of either."""

    client: jubilant.Juju
    news_seconds: int  # By then every agent has heard of a change.

    def start(self) -> None:
        """From now on the agents run whatever is due."""

    def close(self) -> None: ...

    def publish(self, name: str, channel: str, charm: Path) -> None:
        """Put a packed charm in the store."""

    def enrol(self, machine: Machine, zone: str) -> str:
        """Switch a new machine on, add it to the model, and return its ID there."""

    def settle(self) -> object:
        """Wait until no hook is due or running, and return a mark of that moment."""

    def still_at(self, mark: object) -> bool:
        """Whether no hook has begun since `settle` returned this."""

    def switch_off(self, machine: Machine) -> None: ...
    def switch_on(self, machine: Machine) -> None: ...

    def elect(self, unit: str) -> None:
        """Make this unit its application's leader."""

    def program(self, directory: Path) -> ContextManager[object]:
        """Within the block, `directory` has a `juju` executable that reaches this model."""
