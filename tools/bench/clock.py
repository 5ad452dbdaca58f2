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
        """The seconds until `done`. The hooks that are due by then are run too, so that they are counted."""
        model, began, seconds = self._model, self._world.now, None
        self._hooks.model = _Uncommitted(model)
        try:
            while seconds is None or len(self._events) > 1 or model.next_runnable():
                while unit := model.next_runnable():
                    self._begin(unit)
                due, _, event = heapq.heappop(self._events)
                self._world.now = max(self._world.now, due)
                event()
                if seconds is None and done():
                    seconds = self._world.now - began
                if self._world.now > began + limit:
                    raise TimeoutError(f"not at rest after {limit} simulated seconds")
        finally:
            self._hooks.model = model
        return seconds

    def _begin(self, unit: Unit) -> None:
        context = self._hooks.step(unit)
        self._world.raise_held()
        if context.error:
            raise context.error
        self.after(self._cost(context), lambda: self._model.finish(context, 0))

    def _update_status(self) -> None:
        self._model.update_status()
        self.after(UPDATE_STATUS_SECONDS, self._update_status)


class _Uncommitted:
    """The model, but for the end of a hook, which is the clock's to call."""

    def __init__(self, model: Model) -> None:
        self.begin, self.skipped = model.begin, model.skipped

    def finish(self, context: Context, code: int) -> None:
        pass
