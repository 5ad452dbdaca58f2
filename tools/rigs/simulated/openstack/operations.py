"""Users' operations that take time. An operation is ruined if nova-compute stops on any of its hosts."""

from __future__ import annotations

import collections
import itertools
import math
from dataclasses import dataclass

from ..world import Effect, World


@dataclass(eq=False)
class Operation:
    kind: str
    guest: str
    hosts: tuple[str, ...]  # The hosts involved. A migration has its source and its destination.
    ends: float
    ruined: bool = False

    def __str__(self) -> str:
        return f"instance {self.guest} ({self.kind})"

    def finish(self) -> None:
        self.ends = 0


class Operations:
    def __init__(self, world: World) -> None:
        self._world = world
        # The operations of each host.
        self._begun: dict[str, list[Operation]] = collections.defaultdict(list)
        self._numbers = itertools.count(1)
        # The operations that the latest stop of a nova-compute ruined.
        self.last_ruined: list[Operation] = []
        world.observers.append(self._on_effect)

    def begin(self, kind: str, *units: str, seconds: float = math.inf) -> Operation:
        hosts = tuple(unit.replace("/", "-") for unit in units)
        operation = Operation(kind, f"guest-{next(self._numbers)}", hosts, self._world.now + seconds)
        for host in hosts:
            self._begun[host].append(operation)
        return operation

    def on(self, host: str) -> list[Operation]:
        self._begun[host] = [
            each for each in self._begun[host] if each.ends > self._world.now and not each.ruined
        ]
        return list(self._begun[host])

    def _on_effect(self, effect: Effect) -> None:
        if (effect.kind, effect.subject) == ("stop", "nova-compute"):
            self.last_ruined = self.on(effect.machine.hostname)
            for operation in self.last_ruined:
                operation.ruined = True
