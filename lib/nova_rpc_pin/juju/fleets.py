"""Read and parse what the leader decides on: every unit's report, and Juju's goal state."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass, field
from typing import Callable, Dict, Iterable, Mapping

import ops

from ..errors import InputError
from ..findings import Cause, Finding
from ..machine.system import paths
from ..machine.system.host import Host, HostError
from ..openstack.projects import Project
from ..protocol import wire
from ..protocol.fleet import FleetData
from ..protocol.report import REVISION, GoalState, UnitData
from ..text import printable
from .keys import GOAL_STATE, REPORT
from .relations import Relations, unreadable

# This maps each databag's `key` to its text. Our own application's goal state has the key GOAL_STATE.
Texts = Dict[str, str]


def key(relation: ops.Relation, name: str) -> str:
    """Return a databag's key in `Texts`. `name` is a unit's name, or GOAL_STATE for a member's goal state."""
    return f"{relation.id}:{name}"


class ReportCache:
    """The databags that the leader has read, kept on its disk because each read starts a process.

    Juju tells a relation hook which databag has changed, so the hook has to read only that one.
    """

    def __init__(self, host: Host, unit: str) -> None:
        self._host, self._path = host, paths.report_cache(unit)

    def remember(self, texts: Texts) -> None:
        with contextlib.suppress(HostError):
            self._host.write(self._path, json.dumps(texts))

    def _remembered(self) -> Texts:
        with contextlib.suppress(HostError, ValueError):
            found = json.loads(self._host.read(self._path) or "")
            if isinstance(found, dict) and all(isinstance(text, str) for text in found.values()):
                return found
        return {}

    def still_true(self, changed: ops.Unit | None) -> Texts:
        """Return every remembered text but that of the unit `changed`.

        A hook that names no unit may be about a member's goal state, so then the goal states are left out.
        """
        outdated = f":{changed.name if changed else GOAL_STATE}"
        return {key: text for key, text in self._remembered().items() if not key.endswith(outdated)}


def goal_state(host: Host, principal: str | None, serial: int = 0) -> GoalState:
    """Ask Juju for the principals' units, including pending and dying ones. The call is costly for its controller."""
    try:
        result = host.run(["goal-state", "--format=json"], 60)
        state = json.loads(result.out)
        names = (state.get("relations") or {}).get(principal, {}) if principal else state["units"]
        return GoalState(serial, tuple(sorted(printable(name) for name in names if "/" in name)))
    except HostError as error:
        return GoalState(serial, fault=str(error))
    except (ValueError, KeyError, TypeError, AttributeError):
        return GoalState(serial, fault="its answer is unreadable")


def read(relations: Relations, own_goal_state: Callable[[], GoalState], known: Mapping[str, str]) -> Texts:
    """Read every databag whose text is not already `known`."""
    texts = {GOAL_STATE: known.get(GOAL_STATE) or wire.encode(own_goal_state())}
    for relation in relations.members:
        place = key(relation, GOAL_STATE)
        texts[place] = known[place] if place in known else _text(relation, relation.app, GOAL_STATE)
    for relation in relations.reporting:
        for unit in relation.units:
            place = key(relation, unit.name)
            texts[place] = known[place] if place in known else _text(relation, unit, REPORT)
    return texts


def _text(relation: ops.Relation, owner: ops.Unit | ops.Application | None, name: str) -> str:
    """Return a databag's value. An oversized value is cut to one character over the limit, so it is still refused."""
    return relation.data[owner].get(name, "")[: wire.MAX_BYTES + 1] if owner else ""


@dataclass
class Heard:
    """The parsed reports, and a finding for each unit whose report is missing or unreadable."""

    units: list[UnitData]
    unheard: list[Finding]
    members_answered: list[tuple[str, int]] = field(default_factory=list)

    def fleet(self, project: Project) -> FleetData:
        censuses = [data.census for data in self.units if data.census]
        return FleetData(
            project,
            reports=tuple(report for data in self.units if (report := data.of(project.name))),
            census=max(censuses, key=lambda census: (census.serial, census.taken), default=None),
            unheard=tuple(self.unheard),
            members_answered=tuple(self.members_answered),
            earlier_revision_units=tuple(data for data in self.units if data.revision < REVISION),
        )


def parse(relations: Relations, texts: Texts, own: UnitData, faults: Iterable[Finding]) -> Heard:
    heard = Heard([own], list(faults))
    if relations.peers:
        _add_application(heard, relations.peers, texts, texts[GOAL_STATE], [own])
    for relation in relations.members:
        state = _add_application(heard, relation, texts, texts[key(relation, GOAL_STATE)], [])
        heard.members_answered.append((_name(relation), state.serial if state else 0))
    return heard


def _name(relation: ops.Relation) -> str:
    return relation.app.name if relation.app else relation.name


def _add_application(
    heard: Heard, relation: ops.Relation, texts: Texts, goal_text: str, already: list[UnitData]
) -> GoalState | None:
    app, found, empty = _name(relation), [], []
    for name in sorted(unit.name for unit in relation.units):
        if not texts[key(relation, name)]:
            empty.append(name)
            continue
        try:
            found.append(wire.decode(UnitData, texts[key(relation, name)]))
        except InputError as error:
            heard.unheard.append(unreadable(name, error, Cause.GARBLED))
    heard.units += found
    try:
        state = wire.decode(GoalState, goal_text) if goal_text else None
    except InputError as error:
        heard.unheard.append(unreadable(app, error, Cause.GOAL_STATE))
        return None
    heard.unheard += _silent(app, state, [*found, *already], empty)
    return state


def _silent(app: str, state: GoalState | None, found: list[UnitData], empty: list[str]) -> list[Finding]:
    # A member's leader has not passed on its goal state, or could not read it and has no unit left to try again.
    if state is None or (state.fault and not found and not empty):
        return [Cause.SILENT.of(name) for name in (app, *empty)]
    reported = {data.unit for data in found}
    missing = [name for name in state.units if name not in reported]
    # An empty bag does not say whose subordinate it is. Prefer the principal's name, which operators know.
    if len(empty) > len(missing):
        missing += empty
    faults = [Cause.GOAL_STATE.of(app, fault=state.fault)] if state.fault else []
    return [*faults, *map(Cause.SILENT.of, missing)]
