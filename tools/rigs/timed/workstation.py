"""An operator's `juju`, on a cloud whose hooks and calls take their measured times."""

from __future__ import annotations

from typing import Callable, Sequence

from rigs.simulated.cloud import SimulatedCloud
from rigs.workstation import SimulatedWorkstation

from .charges import Timed


class TimedWorkstation(SimulatedWorkstation):
    def __init__(self, cloud: SimulatedCloud, timed: Timed) -> None:
        super().__init__(cloud)
        self._clock, self._real = timed.clock, timed.real

    def seconds_of(self, words: Sequence[str]) -> float:
        return self._real.status if words[0] == "status" else self._real.run

    def advance(self, end: float, is_woken: Callable[[], bool] = bool) -> None:
        self._clock.after(end - self.now(), str)
        self._clock.until(lambda: self.now() >= end or is_woken())
