"""The two Jujus that the lab can run: the stand-in, and a real controller."""

from __future__ import annotations

from pathlib import Path
from typing import ContextManager, Protocol

import jubilant

from ..system.machine import Machine


class Agents(Protocol):
    """The interface through which the lab uses either the Juju stand-in or real Juju."""

    client: jubilant.Juju
    news_seconds: int  # Every agent hears of a change within this many seconds.

    def start(self) -> None:
        """Let the agents begin to run the hooks that are due."""

    def close(self) -> None: ...

    def publish(self, name: str, channel: str, charm: Path) -> None:
        """Publish a packed charm in a channel of the lab's Charmhub."""

    def enrol(self, machine: Machine, zone: str) -> str:
        """Switch a new machine on, add it to the model, and return its ID there."""

    def settle(self) -> object:
        """Wait until no hook is due or running, and return a mark of that moment for `still_at`."""

    def still_at(self, mark: object) -> bool:
        """Return whether no hook has begun since `settle` returned this mark."""

    def switch_off(self, machine: Machine) -> None: ...
    def switch_on(self, machine: Machine) -> None: ...

    def elect(self, unit: str) -> None:
        """Make this unit its application's leader."""

    def program(self, directory: Path) -> ContextManager[object]:
        """Put a `juju` executable that reaches this model in `directory`, for the duration of the block."""
