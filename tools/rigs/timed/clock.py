"""Runs hooks on the simulation's clock, each holding its machine's lock for as long as it would really take.

A hook sees the model as it is when it begins. Its writes reach the others only when its time is up.
"""

from __future__ import annotations

import heapq
import itertools
from typing import Callable

from rigs.juju.context import Context
from rigs.juju.entities import Unit
from rigs.juju.in_process import InProcess
from rigs.juju.model import Model
from rigs.simulated.cloud import UPDATE_STATUS_SECONDS
from rigs.simulated.world import World


class Clock:
    def __init__(self, hooks: InProcess, world: World, cost: Callable[[Context], float]) -> None:
        self._hooks, self._model, self._world, self._cost = hooks, hooks.model, world, cost
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._ties = itertools.count()
        self.after(UPDATE_STATUS_SECONDS, self._update_status)

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self._world.now + seconds, next(self._ties), event))

    def run(self, done: Callable[[], bool], limit: float = 86400) -> float:
        """Run until `done` returns true, and return the seconds that took.

        The hooks that are still due then are run too, so that they are counted. Their time is not included.
        """
        began = self._world.now
        self.until(done, limit)
        seconds = self._world.now - began
        self.until(lambda: len(self._events) == 1 and not self._model.next_runnable(), limit)
        return seconds

    def until(self, done: Callable[[], bool], limit: float = 86400) -> None:
        deadline = self._world.now + limit
        while not done():
            while unit := self._model.next_runnable():
                self._begin(unit)
            due, _, event = heapq.heappop(self._events)
            self._world.now = max(self._world.now, due)
            event()
            if self._world.now > deadline:
                raise TimeoutError(f"not done after {limit} simulated seconds")

    def _begin(self, unit: Unit) -> None:
        """Run a unit's next hook now, and schedule its commit for when its time is up.

        A hook that sleeps advances the clock. The clock is set back afterwards, so that other units lose no time.
        """
        world = self._world
        world.slept, self._hooks.model = 0.0, _Uncommitted(self._model)
        try:
            context = self._hooks.step(unit)
        finally:
            self._hooks.model = self._model
        world.now -= world.slept
        world.raise_held()
        if context.error:
            raise context.error
        self.after(self._cost(context) + world.slept, lambda: self._model.finish(context, 0))

    def _update_status(self) -> None:
        self._model.update_status()
        self.after(UPDATE_STATUS_SECONDS, self._update_status)


class _Uncommitted:
    """A view of the model whose `finish` does nothing, so that the clock decides when a hook ends."""

    def __init__(self, model: Model) -> None:
        self.begin, self.skipped = model.begin, model.skipped

    def finish(self, context: Context, code: int) -> None:
        pass
