"""The leader's view: every unit's report, and the units that Juju means there to be.

Reading a databag starts a process, so the leader remembers what it has read, and Juju tells it which one changed.
It forgets all of that before it lifts a pin.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass
from typing import Iterator

import ops

from ..core import wire
from ..core.errors import InputError, printable
from ..core.findings import Cause, Finding
from ..core.fleet import Fleet
from ..core.projects import PROJECTS
from ..core.report import REVISION, Bulletin, Roster
from ..machine import paths
from ..machine.host import Host, HostError
from .relations import REPORT, ROSTER, Relations, unreadable


def goal_state(host: Host, principal: str | None, serial: int = 0) -> Roster:
    """The principals' units, pending and dying ones too. It is costly for the controller."""
    try:
        result = host.run(["goal-state", "--format=json"], 60)
        state = json.loads(result.out)
        names = (state.get("relations") or {}).get(principal, {}) if principal else state["units"]
        return Roster(serial, tuple(sorted(printable(name) for name in names if "/" in name)))
    except HostError as error:
        return Roster(serial, fault=str(error))
    except (ValueError, KeyError, TypeError, AttributeError):
        return Roster(serial, fault="its answer is unreadable")


@dataclass
class Survey:
    host: Host
    model: ops.Model
    relations: Relations
    principal: str | None

    def fleets(
        self, own: Bulletin, faults: list[Finding], afresh: bool, changed: ops.Unit | None = None
    ) -> dict[str, Fleet]:
        leads, path = self.model.unit.is_leader(), paths.memory(self.model.unit.name)
        before = {} if afresh else self._recall(path)
        memory = dict(self._texts(before, changed))
        # Only the leader may ask. Another unit that is asked for a table makes do with its peers.
        memory[ROSTER] = before.get(ROSTER) or wire.encode(
            goal_state(self.host, self.principal) if leads else Roster(0)
        )
        if leads and memory != before:
            with contextlib.suppress(HostError):
                self.host.write(path, json.dumps(memory))

        bulletins, unheard, serials = [own], list(faults), []
        for relation in self._relations():
            name = relation.app.name if relation.app else relation.name
            text = memory[ROSTER] if relation is self.relations.peers else memory[f"{relation.id}:{ROSTER}"]
            bags = {unit.name: memory[f"{relation.id}:{unit.name}"] for unit in relation.units}
            found, roster = _heard(
                name, text, bags, own if relation is self.relations.peers else None, unheard
            )
            bulletins += found
            serials += [roster.serial if roster else 0] if relation is not self.relations.peers else []
        censuses = [bulletin.census for bulletin in bulletins if bulletin.census]
        return {
            name: Fleet(
                project,
                reports=tuple(report for bulletin in bulletins if (report := bulletin.of(name))),
                census=max(censuses, key=lambda census: (census.serial, census.taken), default=None),
                unheard=tuple(unheard),
                links=tuple(relation.app.name for relation in self.relations.members if relation.app),
                rosters=min(serials, default=None),
                afresh=not before,
                app=self.model.app.name,
                earlier=tuple(bulletin for bulletin in bulletins if bulletin.revision < REVISION),
            )
            for name, project in PROJECTS.items()
        }

    def _relations(self) -> list[ops.Relation]:
        return [*filter(None, [self.relations.peers]), *self.relations.members]

    def _recall(self, path: str) -> dict[str, str]:
        with contextlib.suppress(HostError, ValueError):
            found = json.loads(self.host.read(path) or "")
            if isinstance(found, dict) and all(isinstance(text, str) for text in found.values()):
                return found
        return {}

    def _texts(self, before: dict[str, str], changed: ops.Unit | None) -> Iterator[tuple[str, str]]:
        for relation in self.relations.members:
            key = f"{relation.id}:{ROSTER}"
            # A hook that names no unit may be about a roster.
            yield key, before[key] if changed and key in before else self._roster_of(relation)
        for relation in self._relations():
            for unit in relation.units:
                key = f"{relation.id}:{unit.name}"
                known = key in before and unit is not changed
                # Enough of an oversized bag is kept to know it for one.
                yield key, before[key] if known else relation.data[unit].get(REPORT, "")[: wire.MAX_BYTES + 1]

    @staticmethod
    def _roster_of(relation: ops.Relation) -> str:
        return relation.data[relation.app].get(ROSTER, "") if relation.app else ""


def _heard(
    app: str, roster_text: str, bags: dict[str, str], own: Bulletin | None, unheard: list[Finding]
) -> tuple[list[Bulletin], Roster | None]:
    """One application's bulletins. Whoever should have one and has none is added to `unheard`."""
    found, empty = [], []
    for unit, text in sorted(bags.items()):
        try:
            found.append(wire.decode(Bulletin, text)) if text else empty.append(unit)
        except InputError as error:
            unheard.append(unreadable(unit, error, Cause.GARBLED))
    try:
        roster = wire.decode(Roster, roster_text) if roster_text else None
    except InputError as error:
        unheard.append(unreadable(app, error, Cause.GOAL_STATE))
        return found, None
    if roster is None or roster.fault:
        unheard.append(
            Cause.GOAL_STATE.of(app, fault=roster.fault if roster else "its leader has not passed it on")
        )
    heard = {bulletin.unit for bulletin in (*found, *filter(None, [own]))}
    missing = [name for name in (roster.units if roster else ()) if name not in heard]
    # An empty bag does not say whose subordinate it is. Prefer the principal's name, which operators know.
    unheard += map(Cause.SILENT.of, missing + (empty if len(empty) > len(missing) else []))
    return found, roster
