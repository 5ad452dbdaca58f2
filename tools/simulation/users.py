"""The cloud's users, who begin operations whatever the roll is doing."""

from __future__ import annotations

import math
import random
from typing import Callable

from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.world import Effect

# These are the durations of operations. Most end within a compute's first wait and some within its last. A few outlast
# both, and some never end.
_SECONDS = (*[3] * 8, *[20] * 6, *[100] * 3, 2000, math.inf)


class Users:
    def __init__(self, cloud: SimulatedCloud, rng: random.Random, say: Callable[[str], None]) -> None:
        self._cloud, self._rng, self._say = cloud, rng, say
        self._rate = rng.choice((0, 0.005, 0.02))
        cloud.world.observers.append(self._on_effect)

    def _on_effect(self, effect: Effect) -> None:
        """Sometimes begin an operation at the worst moments: just after a host is disabled, or its wait ends."""
        wakes_the_charm = effect.kind == "launch" and "-wake-" in effect.subject
        if effect.kind == "drain" or wakes_the_charm:
            for row in self._cloud.databases.drained():
                if row.machine is effect.machine and self._rng.random() < 15 * self._rate:
                    self._begin("snapshot", row)

    def maybe_act(self) -> None:
        if self._rng.random() >= self._rate:
            return
        cell = self._rng.choice(list(self._cloud.databases.cells.values()))
        computes = [row for row in cell.rows.values() if row.binary == "nova-compute"]
        if computes:
            source = self._rng.choice(computes)
            free = [row for row in computes if row is not source and not row.disabled_reason]
            if free and self._rng.random() < 0.5:
                self._begin("migration", source, self._rng.choice(free))
            else:
                self._begin("snapshot", source)

    def _begin(self, kind: str, *rows) -> None:
        if all(map(self._cloud.databases.reports, rows)):
            hosts, seconds = [row.host for row in rows], self._rng.choice(_SECONDS)
            operation = self._cloud.operations.begin(kind, *hosts, seconds=seconds)
            self._say(f"user: {operation} on {hosts}, for {seconds} s")
