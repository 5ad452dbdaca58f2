"""Juju's rules for which unit gets which hook, and when. This module has no clock and no randomness.

A caller changes the model as an operator would, picks a unit from `runnable()`, and has a back end run the hook that
`begin` returns. Only the order of those picks can vary.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter, OrderedDict
from typing import Any, Callable, Iterable, Iterator

from rigs.juju.charms import Charm, JujuError
from rigs.juju.context import Context
from rigs.juju.entities import Application, Bag, Hook, Machine, Relation, Task, Unit, View


class Model:
    def __init__(self, version: str = "3.6", *, name: str = "openstack", wake_leader: bool = True) -> None:
        self.version = {"2.9": "2.9.51", "3.6": "3.6.8"}.get(version, version)
        self.name = name
        # If true, the leader gets a hook for its own write to the peer application databag. Our charm must not depend
        # on that hook.
        self.wake_leader = wake_leader
        # This returns the machine for a new principal unit, given the unit's name.
        self.provision: Callable[[str], Machine] = lambda unit: self.add_machine(unit.replace("/", "-"))
        self.machines: dict[str, Machine] = {}
        self.apps: dict[str, Application] = {}
        self.units: dict[str, Unit] = {}
        # All units ever added, so that a removed unit's log can still be read.
        self.everyone: list[Unit] = []
        self.relations: dict[int, Relation] = {}
        self.hooks: Counter[str] = Counter()  # The number of hooks of each kind, including skipped hooks.
        self.skipped: Counter[str] = Counter()
        self._due: OrderedDict[Unit, None] = OrderedDict()
        self._serials: Counter[str] = Counter()
        self._forming: set[str] = set()
        self.actions: dict[str, tuple[Unit, Task]] = {}
        self.operation = 0  # The number of the latest call of `juju run`.

    @property
    def legacy(self) -> bool:
        return self.version.startswith("2.")

    def app(self, name: str) -> Application:
        if name not in self.apps:
            raise JujuError(f'application "{name}" not found')
        return self.apps[name]

    def unit(self, name: str) -> Unit:
        app, _, number = name.partition("/")
        unit = self.app(app).leader if number == "leader" else self.units.get(name)
        if unit is None:
            raise JujuError(f'unit "{name}" not found')
        return unit

    # What an operator does.

    def add_machine(self, hostname: str, zone: str = "", base: str = "ubuntu@24.04") -> Machine:
        machine = Machine(str(self._serial("machine")), hostname, zone, base)
        self.machines[machine.id] = machine
        return machine

    def deploy(
        self,
        charm: Charm,
        name: str | None = None,
        config: dict[str, Any] | None = None,
        base: str | None = None,
    ) -> Application:
        """Add an application with no units."""
        name = name or charm.name
        if name in self.apps:
            raise JujuError(f'cannot add application "{name}": application already exists')
        settings = {key: charm.option(key, value) for key, value in (config or {}).items()}
        charm.require_base(base)
        app = self.apps[name] = Application(name, charm, settings, base or next(iter(charm.bases), None))
        self._add_peer_relations(app)
        return app

    def add_unit(self, app: str, machine: Machine | None = None) -> Unit:
        application = self.app(app)
        if application.charm.subordinate:
            raise JujuError(f'cannot add unit to application "{app}": application is a subordinate')
        name = f"{app}/{self._serial(f'{app}/')}"
        machine = machine or self.provision(name)
        application.base = application.base or machine.base
        return self._add_unit(name, application, machine)

    def integrate(self, one: str, other: str, *, cross_model: bool = False) -> Relation:
        """Relate two applications, each given as `name` or `name:endpoint`."""
        matches = self._matches(one, other)
        if not matches:
            raise JujuError("no relations found")
        if len(matches) > 1:
            raise JujuError(f'ambiguous relation: "{one} {other}" could refer to {len(matches)} relations')
        ends = matches[0]
        if any(relation.ends == ends for relation in self.relations.values()):
            raise JujuError(f'cannot add relation "{one} {other}": relation already exists')
        if any(end.container for end in ends.values()):
            principal, subordinate = sorted(ends, key=lambda app: app.charm.subordinate)
            if cross_model or not subordinate.charm.subordinate:
                raise JujuError("a container scoped relation needs a subordinate, and both ends in one model")
            subordinate.charm.require_base(principal.base)
        return self._add_relation(Relation(self._serial("relation"), ends, cross_model))

    def configure(self, app: str, values: dict[str, Any]) -> None:
        application = self.app(app)
        before = application.config
        application.settings.update({key: application.charm.option(key, v) for key, v in values.items()})
        if application.config != before:
            for unit in application.units.values():
                self._enqueue(unit, "config-changed")

    def refresh(self, app: str, charm: Charm) -> None:
        application = self.app(app)
        application.charm = charm
        application.revision += 1
        application.settings = {key: v for key, v in application.settings.items() if key in charm.options}
        for unit in application.units.values():
            if not unit.held_back:
                self._upgrade(unit)
        self._add_peer_relations(application)

    def run_action(self, unit: str, action: str, params: dict[str, Any] | None = None) -> Task:
        target = self.unit(unit)
        if action not in target.charm.actions:
            raise JujuError(f'action "{action}" not defined on unit "{target.name}"')
        return self._add_task(target, action=action, params=target.charm.parameters(action, params or {}))

    def begin_operation(self) -> None:
        """Give the next operation its number. Operations and tasks share one sequence of numbers."""
        self.operation = self._serial("task") + 1

    def task(self, id_: str) -> tuple[Unit, Task]:
        if id_ not in self.actions:
            raise JujuError(f'task "{id_}" not found')
        return self.actions[id_]

    def cancel(self, id_: str) -> None:
        """Cancel a queued task. Real Juju can also abort a running task, but our code never asks for that."""
        unit, task = self.task(id_)
        if task in unit.tasks:
            unit.tasks.remove(task)
            task.status, task.message = "cancelled", "action cancelled via the API"
            self._review(unit)

    def exec(self, unit: str, command: str) -> Task:
        """Queue a command as `juju-exec` on the unit's machine does."""
        return self._add_task(self.unit(unit), command=command)

    def remove_relation(self, one: str, other: str, *, force: bool = False) -> None:
        matches = self._matches(one, other)
        found = [relation for relation in self.relations.values() if relation.ends in matches]
        if len(found) != 1:
            raise JujuError(f'relation "{one} {other}" {"is ambiguous" if found else "not found"}')
        self._remove_relation(found[0], force)

    def remove_unit(self, name: str, *, force: bool = False) -> None:
        """Remove a principal unit. With `force`, the unit is gone at once and runs no hook."""
        unit = self.unit(name)
        if unit.principal:
            raise JujuError(f'unit "{name}" is a subordinate, to remove use remove-relation')
        self._remove_unit(unit, force)

    def remove_application(self, name: str, *, force: bool = False) -> None:
        app = self.app(name)
        app.dying = True
        for unit in list(app.units.values()):
            self._remove_unit(unit, force)
        for relation in list(app.relations):
            self._remove_relation(relation, force=False)
        self._bury_application(app)

    def prepare_series_upgrade(self, machine: Machine, base: str, *, force: bool = False) -> None:
        if machine.next_base:
            raise JujuError(f"machine {machine.id} is already locked for a series upgrade")
        for unit in () if force else machine.units:
            unit.app.charm.require_base(base)
        machine.next_base = base
        for unit in machine.units:
            self._enqueue(unit, "pre-series-upgrade")

    def complete_series_upgrade(self, machine: Machine) -> None:
        if not machine.next_base or not all(unit.frozen for unit in machine.units):
            raise JujuError(f"machine {machine.id} is not prepared for a series upgrade")
        machine.base, machine.next_base = machine.next_base, None
        for unit in machine.units:
            unit.frozen = False
            unit.queue.insert(0, "post-series-upgrade")
            self._review(unit)

    # The passing of time, and faults.

    def update_status(self, units: Iterable[Unit] | None = None) -> None:
        for unit in self.units.values() if units is None else units:
            if unit.started and unit.machine.powered:
                self._enqueue(unit, "update-status")

    def hold_back(self, unit: Unit) -> None:
        """Make the unit ignore refreshes, and run its hooks with its present charm, until `catch_up`."""
        unit.held_back = True

    def catch_up(self, unit: Unit) -> None:
        unit.held_back = False
        if unit.charm is not unit.app.charm:
            self._upgrade(unit)

    def hang(self, unit: Unit) -> None:
        """Make the unit's agent hang until `recover`. The machine's other units go on, and a leader stays leader."""
        unit.frozen = True
        self._review(unit)

    def recover(self, unit: Unit) -> None:
        unit.frozen = False
        self._review(unit)

    def elect(self, unit: Unit) -> None:
        """Move leadership, even while the old leader is inside a hook."""
        old, unit.app.leader = unit.app.leader, unit
        if old is unit:
            return
        if old:
            self._enqueue(old, "leader-settings-changed")
        self._enqueue(unit, "leader-elected")

    def expire_leases(self) -> None:
        """Replace every leader whose machine is off, unless a series upgrade holds it there."""
        for app in self.apps.values():
            if not app.leader or not (app.leader.machine.powered or app.leader.machine.next_base):
                self._elect_any(app)

    def power_off(self, machine: Machine) -> None:
        """Turn the machine off. The back end must still `finish` any hook that was running, which counts as failed."""
        machine.powered = False
        for unit in machine.units:
            for task in [task for task in unit.tasks if task.command]:
                unit.tasks.remove(task)
                task.status, task.code = "failed", 1
            self._review(unit)

    def power_on(self, machine: Machine) -> None:
        if machine.powered:
            return
        machine.powered = True
        for unit in machine.units:
            for view in unit.views.values():
                view.cache.clear()
            if unit.started:
                self._enqueue(unit, "start")
            self._review(unit)

    def write_bag(self, relation: Relation, owner: Unit | Application, bag: Bag) -> None:
        """Replace a databag, and queue hooks for its readers. A test may call this to corrupt a databag."""
        if relation.bags.get(owner.name, {}) == bag:
            return
        relation.bags[owner.name] = bag
        if isinstance(owner, Unit):
            self._announce(relation, owner)
            return
        for view in relation.scope[relation.other(owner).name].values():
            if self.wake_leader or view.unit is not owner.leader:
                self._tell(view, owner.name)

    @contextlib.contextmanager
    def forming(self, app: str) -> Iterator[None]:
        """Let the application's peers join and see each other's databags without relation hooks, within the block.

        Settle inside the block. Afterwards the leader gets `leader-elected`, so that it reads all the databags.
        """
        self._forming.add(app)
        try:
            yield
        finally:
            self._forming.remove(app)
        self._enqueue(self.unit(f"{app}/leader"), "leader-elected")

    # The delivery of hooks.

    def runnable(self) -> list[Unit]:
        """Return the units that could run something now, the longest waiting first."""
        return [unit for unit in self._due if not unit.machine.lock]

    def next_runnable(self) -> Unit | None:
        return next((unit for unit in self._due if not unit.machine.lock), None)

    def is_due(self, unit: Unit) -> bool:
        return unit in self._due

    def can_run(self, unit: Unit) -> bool:
        return unit in self._due and not unit.machine.lock

    def begin(self, unit: Unit) -> Context:
        """Take the machine lock, and return the context of the unit's next hook."""
        if not self.can_run(unit):
            raise JujuError(f"{unit.name} cannot run anything now")
        unit.machine.lock = unit
        del self._due[unit]
        hook = self._take_hook(unit)
        if hook.view:
            hook.view.cache.pop(hook.remote_unit, None)
        self.hooks[hook.kind] += 1
        return Context(self, unit, hook)

    def finish(self, context: Context, code: int) -> None:
        """End a hook with this exit code, and free the machine lock. A negative code means that a signal killed it.

        A hook or an action commits its writes only if it exits with 0. `juju-exec` commits whenever its shell exits,
        even after a command that crashed or was killed. Nothing commits if the machine is off or the unit is gone.
        """
        unit, hook = context.unit, context.hook
        unit.machine.lock = None
        can_commit = _can_commit(context)
        context.committed = can_commit and (code >= 0 if hook.kind == "exec" else code == 0)
        if not code and not can_commit:
            code = 1
        context.code = code
        if context.committed:
            for (relation, owner), bag in context.writes.items():
                self.write_bag(relation, owner, bag)
        if hook.task:
            _end_task(hook.task, code)
        elif code:
            unit.failed, unit.failures = hook, unit.failures + 1
        else:
            unit.failed, unit.failures = None, 0
            self._after(unit, hook)
        self._review(unit)

    def _review(self, unit: Unit) -> None:
        """Update `_due` for one unit, so that no step has to scan all the units."""
        awake = unit.machine.powered and not (unit.frozen or unit.dead or unit.machine.lock is unit)
        if awake and _has_work(unit):
            self._due[unit] = None
        else:
            self._due.pop(unit, None)

    def _take_hook(self, unit: Unit) -> Hook:
        if unit.tasks and (unit.installed or unit.failed):
            task = unit.tasks.popleft()
            task.status = "running"
            return Hook("action" if task.action else "exec", task=task)
        if unit.failed:
            return unit.failed
        if not unit.installed:
            return Hook("install")
        if "upgrade-charm" in unit.queue:
            return _take_upgrade(unit)
        for view in unit.views.values():
            if not view.created:
                self._enter_scope(view)
                return Hook("relation-created", view)
        if unit.queue in ([], ["update-status"]) and (hook := self._take_relation_hook(unit)):
            return hook
        return _take_from_queue(unit)

    def _take_relation_hook(self, unit: Unit) -> Hook | None:
        for view in list(unit.views.values()):
            hook = self._take_departure(view) if view.leaving else self._take_news(view)
            if hook:
                return hook
        return None

    def _take_news(self, view: View) -> Hook | None:
        if not view.news:
            return None
        name = next(iter(view.news))
        present = name in view.relation.scope[view.remote_app.name]
        if present and name not in view.members:
            # The entry in `news` stays, so that relation-changed follows relation-joined.
            view.members[name] = None
            return Hook("relation-joined", view, name)
        del view.news[name]
        if "/" not in name:
            return Hook("relation-changed", view)
        if present:
            return Hook("relation-changed", view, name)
        del view.members[name]
        return Hook("relation-departed", view, name, departing_unit=name)

    def _take_departure(self, view: View) -> Hook | None:
        if view.members:
            name, _ = view.members.popitem()
            return Hook("relation-departed", view, name, view.unit.name if view.unit.dying else name)
        if view.relation.peer:
            self._drop_view(view)
            return None
        return Hook("relation-broken", view)

    def _after(self, unit: Unit, hook: Hook) -> None:
        if hook.kind == "install":
            unit.installed = True
        elif hook.kind in ("start", "stop"):
            unit.started = hook.kind == "start"
        elif hook.kind == "pre-series-upgrade":
            unit.frozen = True
        elif hook.kind == "relation-broken" and hook.view:
            self._drop_view(hook.view)
        elif hook.kind == "remove":
            self._bury_unit(unit)

    def _enqueue(self, unit: Unit, kind: str) -> None:
        if kind not in unit.queue and not unit.dying:
            unit.queue.append(kind)
            self._review(unit)

    def _add_task(self, unit: Unit, **what: Any) -> Task:
        task = Task(str(self._serial("task") + 1), **what)
        if task.action:
            self.actions[task.id] = unit, task
        unit.tasks.append(task)
        self._review(unit)
        return task

    def _serial(self, kind: str) -> int:
        self._serials[kind] += 1
        return self._serials[kind] - 1

    # Units.

    def _add_unit(self, name: str, app: Application, machine: Machine, principal: Unit | None = None) -> Unit:
        unit = self.units[name] = app.units[name] = Unit(name, app, machine, app.charm, principal)
        machine.units.append(unit)
        self.everyone.append(unit)
        app.leader = app.leader or unit
        unit.queue = [
            "leader-elected" if unit.is_leader else "leader-settings-changed",
            "config-changed",
            "start",
        ]
        for relation in app.relations:
            self._add_view(unit, relation)
        self._review(unit)
        return unit

    def _upgrade(self, unit: Unit) -> None:
        if unit.installed or unit.machine.lock is unit:
            self._enqueue(unit, "upgrade-charm")
        else:
            unit.charm = unit.app.charm

    def _elect_any(self, app: Application) -> None:
        able = (unit for unit in app.units.values() if unit.machine.powered and not unit.dead)
        heir = min(able, key=lambda unit: unit.dying, default=None)
        if heir:
            self.elect(heir)

    def _remove_unit(self, unit: Unit, force: bool) -> None:
        unit.dying = True
        for subordinate in list(unit.subordinates):
            self._remove_unit(subordinate, force)
        for view in list(unit.views.values()):
            self._leave_scope(view)
            if not view.created:
                self._drop_view(view)
        if force or not (unit.installed or unit.failed or unit.machine.lock is unit):
            self._bury_unit(unit)
        self._review(unit)

    def _bury_unit(self, unit: Unit) -> None:
        unit.dead = True
        self._review(unit)
        for view in list(unit.views.values()):
            self._drop_view(view)
        for task in unit.tasks:
            task.status, task.message, task.code = "failed", "unit removed", 1
        if unit.subordinates or self.units.pop(unit.name, None) is None:
            return
        del unit.app.units[unit.name]
        unit.machine.units.remove(unit)
        if unit.is_leader:
            unit.app.leader = None
            self._elect_any(unit.app)
        self._bury_application(unit.app)
        if unit.principal:
            unit.principal.subordinates.remove(unit)
            if unit.principal.dead:
                self._bury_unit(unit.principal)
            else:  # The principal may have been related again while this unit was being removed.
                for view in list(unit.principal.views.values()):
                    self._add_subordinate(view)

    def _bury_application(self, app: Application) -> None:
        if app.dying and not app.units and self.apps.get(app.name) is app:
            del self.apps[app.name]

    # Relations.

    def _matches(self, one: str, other: str) -> list[dict[Application, Any]]:
        sides = []
        for spec in (one, other):
            name, _, endpoint = spec.partition(":")
            app = self.app(name)
            sides.append([(app, end) for end in app.charm.endpoints.values() if endpoint in ("", end.name)])
        matches = [
            {a: x, b: y}
            for (a, x), (b, y) in itertools.product(*sides)
            if a is not b and x.interface == y.interface and {x.role, y.role} == {"provides", "requires"}
        ]
        # Every charm provides juju-info, so it is chosen only when nothing else fits.
        return [m for m in matches if all(end.interface != "juju-info" for end in m.values())] or matches

    def _add_peer_relations(self, app: Application) -> None:
        known = {relation.ends[app].name for relation in app.relations}
        for end in app.charm.endpoints.values():
            if end.role == "peers" and end.name not in known:
                self._add_relation(Relation(self._serial("relation"), {app: end}))

    def _add_relation(self, relation: Relation) -> Relation:
        self.relations[relation.id] = relation
        for app in relation.ends:
            app.relations.append(relation)
            relation.scope[app.name] = {}
            for unit in app.units.values():
                self._add_view(unit, relation)
        return relation

    def _add_view(self, unit: Unit, relation: Relation) -> None:
        foreign = unit.principal and relation.makes_units and unit.principal.app not in relation.ends
        if not (foreign or unit.dying or relation.dying):
            unit.views[relation.id] = relation.views[unit] = View(unit, relation)
            self._review(unit)

    def _add_subordinate(self, view: View) -> None:
        unit, app = view.unit, view.remote_app
        wanted = view.relation.container and view.created and not (view.leaving or unit.principal)
        if wanted and not any(subordinate.app is app for subordinate in unit.subordinates):
            name = f"{app.name}/{self._serial(f'{app.name}/')}"
            unit.subordinates.append(self._add_unit(name, app, unit.machine, unit))

    def _counterparts(self, relation: Relation, unit: Unit) -> list[View]:
        scope = relation.scope[relation.other(unit.app).name]
        if relation.container:
            near = [unit.principal, *unit.principal.subordinates] if unit.principal else unit.subordinates
            return [scope[other.name] for other in near if other.name in scope]
        return [view for view in scope.values() if view.unit is not unit]

    def _enter_scope(self, view: View) -> None:
        unit, relation = view.unit, view.relation
        view.created = True
        relation.scope[unit.app.name][unit.name] = view
        if relation.bags.get(view.remote_app.name):
            view.news[view.remote_app.name] = None
        silent = relation.peer and unit.app.name in self._forming
        for other in self._counterparts(relation, unit):
            if silent:
                view.members[other.unit.name] = other.members[unit.name] = None
            else:
                view.news[other.unit.name] = None
                self._tell(other, unit.name)
        self._add_subordinate(view)

    def _announce(self, relation: Relation, unit: Unit) -> None:
        if unit.name not in relation.scope[unit.app.name]:
            return
        silent = relation.peer and unit.app.name in self._forming
        for other in self._counterparts(relation, unit):
            if silent:
                other.cache.pop(unit.name, None)
            else:
                self._tell(other, unit.name)

    def _tell(self, view: View, name: str) -> None:
        view.news[name] = None
        if view.unit not in self._due:
            self._review(view.unit)

    def _leave_scope(self, view: View) -> None:
        unit = view.unit
        if view.relation.scope[unit.app.name].pop(unit.name, None) is None:
            return
        for other in self._counterparts(view.relation, unit):
            if unit.name in other.members:
                other.news[unit.name] = None
            else:
                other.news.pop(unit.name, None)
            self._review(other.unit)

    def _drop_view(self, view: View) -> None:
        self._leave_scope(view)
        view.unit.views.pop(view.relation.id, None)
        view.relation.views.pop(view.unit, None)
        self._bury_relation(view.relation)

    def _remove_relation(self, relation: Relation, force: bool) -> None:
        relation.dying = True
        for unit, view in list(relation.views.items()):
            if force or not view.created:
                self._drop_view(view)
            if unit.principal and not any(
                v.relation.makes_units and not v.leaving for v in unit.views.values()
            ):
                self._remove_unit(unit, force=False)
            self._review(unit)
        self._bury_relation(relation)

    def _bury_relation(self, relation: Relation) -> None:
        if relation.dying and not relation.views and self.relations.pop(relation.id, None):
            for app in relation.ends:
                app.relations.remove(relation)


def _has_work(unit: Unit) -> bool:
    if unit.queue or unit.tasks or unit.failed or unit.dying:
        return True
    return any(view.news or view.leaving or not view.created for view in unit.views.values())


def _take_upgrade(unit: Unit) -> Hook:
    unit.queue[:] = [kind for kind in unit.queue if kind not in ("upgrade-charm", "config-changed")]
    unit.queue.insert(0, "config-changed")
    if not (unit.is_leader or "leader-settings-changed" in unit.queue):
        unit.queue.insert(1, "leader-settings-changed")
    unit.charm = unit.app.charm
    return Hook("upgrade-charm")


def _take_from_queue(unit: Unit) -> Hook:
    """Return the next queued hook. If the queue is empty, the unit is being removed, so return `stop` or `remove`."""
    if not unit.queue:
        return Hook("stop" if unit.started else "remove")
    kind = unit.queue.pop(0)
    return Hook("leader-settings-changed" if kind == "leader-elected" and not unit.is_leader else kind)


def _can_commit(context: Context) -> bool:
    unit = context.unit
    lost_leadership = not unit.is_leader and any(owner is unit.app for _, owner in context.writes)
    return unit.machine.powered and not (unit.dead or lost_leadership)


def _end_task(task: Task, code: int) -> None:
    task.code = code
    task.status = "failed" if code or task.status == "failing" else "completed"
    if code:
        task.message = f"exit status {code}" if code > 0 else "terminated"
