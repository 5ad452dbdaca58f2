"""A hook's work for the monitors. A failure with one is logged, and stops neither the other nor the hook."""

from __future__ import annotations

import contextlib
import hashlib
import logging
from dataclasses import dataclass, replace
from typing import Iterator, Tuple

import ops

from ...machine.system import paths, store
from ...machine.system.host import HostError
from ...views.problems import ProblemKind
from ..reconciler import Reconciler
from . import cos, nagios, places, reading, watched
from .watched import Monitor

logger = logging.getLogger(__name__)

# Hooks come in bursts, so a full review runs at most this often. The time is shorter than the default interval of
# `update-status`, so that each such hook runs a review.
REVIEW_SECONDS = 180


@dataclass(frozen=True)
class Onset:
    project: str
    kind: ProblemKind
    at: int


@dataclass(frozen=True)
class Memory:
    """What the last hook did for the monitors. If this is lost, the next hook does everything again."""

    reviewed: int = 0
    present: Tuple[Monitor, ...] = ()  # The monitors that have a unit beside our unit.
    digest: str = ""  # The hash of the reading that was last written to the monitors' files.
    onsets: Tuple[Onset, ...] = ()


class Monitors:
    """Keeps COS and Nagios up to date for one unit.

    A marker file exists while either endpoint has a relation. It tells each hook that monitoring has work to do.
    """

    def __init__(self, reconciler: Reconciler, cos_agent: str | None, nrpe: str | None) -> None:
        self._reconciler, self._mark = reconciler, paths.monitored(reconciler.model.unit.name)
        self._host, self._model, self._unit = reconciler.host, reconciler.model, reconciler.model.unit.name
        self._endpoints = {Monitor.COS: cos_agent, Monitor.NAGIOS: nrpe}
        self._memory_file = places.of_unit(self._unit, places.MEMORY)

    def update(self) -> None:
        """Run a full review if one is due. Otherwise write the reading, if it has changed."""
        memory = self._recall()
        if abs(self._host.now() - memory.reviewed) >= REVIEW_SECONDS:
            self.review()
        else:
            self._publish(memory)

    def review(self) -> None:
        """Set up or remove each monitor according to its relations, and rewrite the files to show the unit is alive."""
        related = {monitor: self._relations(monitor) for monitor in Monitor}
        if not any(related.values()):
            watched.announce(self._reconciler, ())
            self.remove()
            return
        with _logged("note that a monitor is related"):
            store.put(self._host, self._mark, "")
        # Every unit has the relation, but sees only a remote unit that shares its principal.
        met = {monitor: [each for each in related[monitor] if each.units] for monitor in Monitor}
        present = tuple(monitor for monitor in Monitor if met[monitor])
        self._publish(Memory(int(self._host.now()), present, onsets=self._recall().onsets))
        with _logged("set up the metrics for COS"):
            self._set_up_cos(met[Monitor.COS])
        with _logged("set up the check for Nagios"):
            self._set_up_nagios(met[Monitor.NAGIOS])

    def renew(self) -> None:
        """Publish the alert rules again and run a review. Call this after a refresh, which may change the rules."""
        for relation in self._relations(Monitor.COS):
            if cos.has_offer(self._model, relation):
                cos.offer(self._model, relation)
        self.review()

    def remove(self) -> None:
        """Remove this unit's monitoring. The marker file goes last, so that the next hook retries after a failure."""
        try:
            nagios.withdraw(self._host, self._unit)
        finally:
            cos.withdraw(self._host, self._unit)
        self._host.remove(self._memory_file)
        self._host.remove(self._mark)

    def _recall(self) -> Memory:
        with contextlib.suppress(HostError):
            return store.load(self._host, self._memory_file, Memory) or Memory()
        return Memory()

    def _relations(self, monitor: Monitor) -> list[ops.Relation]:
        found = self._model.relations.get(self._endpoints[monitor] or "", [])
        return [relation for relation in found if relation.active]

    def _publish(self, memory: Memory) -> None:
        with _logged("tell the other units whether the leader is monitored"):
            watched.announce(self._reconciler, memory.present)
        memory = self._write(memory) if memory.present else replace(memory, onsets=())
        with _logged("remember what the monitors were told"):
            store.save(self._host, self._memory_file, memory)

    def _write(self, memory: Memory) -> Memory:
        taken = reading.take(self._reconciler)
        digest = hashlib.sha256(repr(taken).encode()).hexdigest()
        if digest == memory.digest:
            return memory
        known, now = {(each.project, each.kind): each.at for each in memory.onsets}, int(self._host.now())
        problems = ((project, problem.kind) for project, problem in taken.problems)
        began = {problem: known.get(problem, now) for problem in problems}
        if Monitor.COS in memory.present:
            with _logged("write the metrics for COS"):
                cos.write(self._host, self._unit, taken)
        if Monitor.NAGIOS in memory.present:
            with _logged("write the check result for Nagios"):
                nagios.write(self._host, self._model, taken, began)
        onsets = tuple(Onset(project, kind, at) for (project, kind), at in began.items())
        return replace(memory, digest=digest, onsets=onsets)

    def _set_up_cos(self, relations: list[ops.Relation]) -> None:
        if not relations:
            cos.withdraw(self._host, self._unit)
            return
        # The offer comes first, so that a socket which does not start raises an alert.
        for relation in relations:
            if not cos.has_offer(self._model, relation):
                cos.offer(self._model, relation)
        cos.install(self._host)

    def _set_up_nagios(self, relations: list[ops.Relation]) -> None:
        if not relations:
            nagios.withdraw(self._host, self._unit)
            return
        # The offer comes first, so that Nagios complains if the command cannot be installed.
        nagios.offer(self._model, relations)
        nagios.install(self._host, self._unit)
        nagios.export(self._host, self._unit, relations)


@contextlib.contextmanager
def _logged(task: str) -> Iterator[None]:
    try:
        yield
    except (HostError, ops.ModelError) as error:
        logger.warning("Cannot %s, so update-status tries again: %s", task, error)
