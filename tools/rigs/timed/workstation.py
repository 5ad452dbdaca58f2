"""An operator's `juju`, whose actions run side by side on the clock, while everything else goes on."""

from __future__ import annotations

import contextlib
from typing import Callable, ContextManager, Sequence

from nova_rpc_pin.cli.upgrade.client import Reply
from rigs.juju.cli import CommandLine
from rigs.juju.entities import Unit
from rigs.simulated.charms import STORE
from rigs.simulated.cloud import SimulatedCloud
from rigs.workstation import SimulatedWorkstation

from .charges import Timed
from .clock import Clock


class TimedWorkstation(SimulatedWorkstation):
    def __init__(self, cloud: SimulatedCloud, timed: Timed) -> None:
        super().__init__(cloud)
        self._clock, self._real = timed.clock, timed.real

    def seconds_of(self, words: Sequence[str]) -> float:
        return self._real.status if words[0] == "status" else self._real.run

    def call(self, words: Sequence[str], meanwhile: Callable[[], None]) -> Reply:
        return Reply(*CommandLine(_Waiting(self.cloud, self._clock, meanwhile), STORE)(words))

    def sleep(self, seconds: float) -> None:
        self._clock.pass_time(seconds)


class _Waiting:
    """A `BackEnd` for one call. Like the real command's, its wait looks up once a second."""

    def __init__(self, cloud: SimulatedCloud, clock: Clock, meanwhile: Callable[[], None]) -> None:
        self.model, self._world, self._clock, self._meanwhile = cloud.model, cloud.world, clock, meanwhile

    def changing(self) -> ContextManager[None]:
        return contextlib.nullcontext()

    def wait(self, units: list[Unit], done: Callable[[], bool], timeout: float | None) -> bool:
        deadline = self._world.now + (timeout or 86400)
        while not done() and self._world.now < deadline:
            second = self._world.now + 1
            self._clock.after(1, str)
            self._clock.until(lambda second=second: done() or self._world.now >= second)
            if not done():
                self._meanwhile()
        return done()
