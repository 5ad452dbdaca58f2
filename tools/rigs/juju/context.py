"""What one running hook may see and change: the rules of the hook tools, for both back ends."""

from __future__ import annotations

import uuid
from collections import Counter
from typing import TYPE_CHECKING, Any, Mapping

from rigs.juju.charms import JujuError
from rigs.juju.entities import Application, Bag, Hook, Relation, Status, Task, Unit, View

if TYPE_CHECKING:
    from rigs.juju.model import Model

MODEL_UUID = str(uuid.UUID(int=1, version=4))


class Context:
    def __init__(self, model: Model, unit: Unit, hook: Hook) -> None:
        self.model = model
        self.unit = unit
        self.hook = hook
        self.writes: dict[tuple[Relation, Unit | Application], Bag] = {}
        # The number of calls of each hook tool. Under real Juju each call is one process.
        self.calls: Counter[str] = Counter()
        self.code: int | None = None  # The hook's exit code, or None until it has finished.
        self.committed = False
        self.skipped = False
        self.error: BaseException | None = None  # The exception that ended the hook, if it ran in process.

    def environment(self) -> dict[str, str]:
        unit, hook = self.unit, self.hook
        variables = {
            "JUJU_UNIT_NAME": unit.name,
            "JUJU_MODEL_NAME": self.model.name,
            "JUJU_MODEL_UUID": MODEL_UUID,
            "JUJU_VERSION": self.model.version,
            "JUJU_MACHINE_ID": unit.machine.id,
            "JUJU_AVAILABILITY_ZONE": unit.machine.zone,
            "JUJU_PRINCIPAL_UNIT": unit.principal.name if unit.principal else "",
        }
        if hook.task is None:
            variables.update(JUJU_HOOK_NAME=hook.name, JUJU_DISPATCH_PATH=f"hooks/{hook.name}")
        elif hook.task.action:
            variables.update(
                JUJU_ACTION_NAME=hook.name,
                JUJU_ACTION_UUID=hook.task.id,
                JUJU_DISPATCH_PATH=f"actions/{hook.name}",
            )
        if hook.view:
            variables.update(
                JUJU_RELATION=hook.endpoint,
                JUJU_RELATION_ID=f"{hook.endpoint}:{hook.view.relation.id}",
                JUJU_REMOTE_APP=hook.view.relation.alias(hook.view.remote_app.name),
                JUJU_REMOTE_UNIT=hook.remote_unit and hook.view.relation.alias(hook.remote_unit),
            )
            if hook.departing_unit:
                own = hook.departing_unit == unit.name
                variables["JUJU_DEPARTING_UNIT"] = unit.name if own else variables["JUJU_REMOTE_UNIT"]
        return variables

    def is_leader(self) -> bool:
        self.calls["is-leader"] += 1
        return self.unit.is_leader

    def config_get(self) -> dict[str, Any]:
        self.calls["config-get"] += 1
        return self.unit.app.config

    def relation_ids(self, endpoint: str) -> list[int]:
        self.calls["relation-ids"] += 1
        return [id_ for id_, view in self.unit.views.items() if view.created and view.endpoint == endpoint]

    def relation_list(self, relation_id: int) -> list[str]:
        self.calls["relation-list"] += 1
        view = self._view(relation_id)
        return sorted(map(view.relation.alias, view.members) if view.relation.cross_model else view.members)

    def relation_app(self, relation_id: int) -> str:
        self.calls["relation-list"] += 1
        view = self._view(relation_id)
        return view.relation.alias(view.remote_app.name)

    def relation_get(self, relation_id: int, name: str, app: bool) -> Bag:
        self.calls["relation-get"] += 1
        view = self._view(relation_id)
        relation, remote = view.relation, view.remote_app.name
        app_name, _, number = name.partition("/")
        if app and app_name == self.unit.app.name:
            if not (relation.peer or self.unit.is_leader):
                raise JujuError("permission denied")
            return self._own_bag(relation, self.unit.app)
        if not app and name == self.unit.name:
            return self._own_bag(relation, self.unit)
        if app_name != relation.alias(remote):
            raise JujuError("permission denied")
        if app:
            return relation.bags.get(remote, {})
        name = f"{remote}/{number}"
        if name not in view.members:
            return relation.bags.get(name, {})
        return view.cache.setdefault(name, relation.bags.get(name, {}))

    def relation_set(self, relation_id: int, changes: Mapping[str, str], app: bool) -> None:
        self.calls["relation-set"] += 1
        relation = self._view(relation_id).relation
        if app and not self.unit.is_leader:
            raise JujuError("cannot write relation settings: not the leader")
        owner = self.unit.app if app else self.unit
        merged = {**self._own_bag(relation, owner), **changes}
        self.writes[relation, owner] = {key: value for key, value in merged.items() if value}

    def goal_state(self) -> dict[str, Any]:
        self.calls["goal-state"] += 1
        app = self.unit.app
        related: dict[str, dict[str, Any]] = {}
        for relation in app.relations:
            if not (relation.peer or relation.cross_model):
                other = relation.other(app)
                entries = related.setdefault(relation.ends[app].name, {})
                entries.update({other.name: _goal("joined"), **_goals(other)})
        return {"units": _goals(app), "relations": related}

    def status_get(self, app: bool) -> Status:
        self.calls["status-get"] += 1
        return (self._led_application().status or Status()) if app else self.unit.status

    def status_set(self, name: str, message: str, app: bool) -> None:
        """Set the status. Unlike a databag write, this takes effect at once and survives a failed hook."""
        self.calls["status-set"] += 1
        if name not in ("active", "blocked", "maintenance", "waiting"):
            raise JujuError(f'invalid status "{name}", expected one of [maintenance blocked waiting active]')
        (self._led_application() if app else self.unit).status = Status(name, message)

    def application_version_set(self, version: str) -> None:
        self.calls["application-version-set"] += 1
        self.unit.app.version = version

    def juju_log(self, level: str, message: str) -> None:
        self.calls["juju-log"] += 1
        self.unit.log.append((level, message))

    def action_get(self) -> dict[str, Any]:
        return dict(self._action("action-get").params)

    def action_set(self, results: Mapping[str, Any]) -> None:
        """Add to the action's results. A key with dots makes nested results, and every value becomes a string."""
        task = self._action("action-set")
        for key, value in results.items():
            *parents, leaf = key.split(".")
            if key in ("stdout", "stderr", "stdout-encoding", "stderr-encoding"):
                raise JujuError(f'cannot set reserved action key "{key}"')
            node = task.results
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = str(value)

    def action_log(self, message: str) -> None:
        self._action("action-log").log.append(message)

    def action_fail(self, message: str) -> None:
        task = self._action("action-fail")
        task.status = "failing"
        task.message = message or "action failed without reason given, check action for errors"

    def _action(self, tool: str) -> Task:
        self.calls[tool] += 1
        if not (self.hook.task and self.hook.task.action):
            raise JujuError("not running an action")
        return self.hook.task

    def _led_application(self) -> Application:
        if not self.unit.is_leader:
            raise JujuError("this unit is not the leader")
        return self.unit.app

    def _view(self, relation_id: int) -> View:
        view = self.unit.views.get(relation_id)
        if view is None or not view.created:
            raise JujuError(f'invalid value "{relation_id}" for option -r: relation not found')
        return view

    def _own_bag(self, relation: Relation, owner: Unit | Application) -> Bag:
        return self.writes.get((relation, owner), relation.bags.get(owner.name, {}))


def _goal(status: str) -> dict[str, str]:
    return {"status": status, "since": "2000-01-01 00:00:00Z"}


def _goals(app: Application) -> dict[str, Any]:
    """Return the goal state of the application's units. Juju lists only principal units there."""
    return {
        name: _goal("dying" if unit.dying else unit.status.name if unit.installed else "waiting")
        for name, unit in app.units.items()
        if not unit.principal
    }
