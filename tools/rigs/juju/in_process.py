"""Runs hooks in this process: ops' own framework and model, over the stand-in's hook tools.

Both of `ops.testing`'s runners copy the whole state in and out for every event, which costs several times
what the hook does. So this repeats the few steps of `ops.main` instead. `StoredState` lasts from one hook
to the next. An event goes straight to its observers without being stored, so it cannot be deferred.

This is the only file that uses private names of ops, so it is the one to mend when a new ops breaks the tests.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import marshal
import os
import re
from subprocess import CalledProcessError
from typing import Any, Callable, ClassVar, ContextManager, Iterator, Mapping, NamedTuple

import ops
import ops.jujucontext
import ops.storage
from ops._main import _Abort, _get_event_args

from rigs.juju.charms import Charm, JujuError
from rigs.juju.context import Context
from rigs.juju.entities import Hook, Unit
from rigs.juju.model import Model

_WAKE_UP = re.compile(r"(?:JUJU_DISPATCH_PATH=)?(hooks/[a-z-]+)(?: \./dispatch)?")


class Killed(BaseException):
    """Raise this inside a hook to kill it. Like a signal, it is not caught by `except Exception`."""


class HookFailed(Exception):
    """A hook keeps failing, or a wake-up or an action crashed. The cause is the charm's own exception."""


class Bound(NamedTuple):
    """A charm's class, with attributes to set on each instance before `__init__`, and extra arguments for `__init__`.

    A subclass for each unit would also work, but would be slower, because the interpreter optimizes class by class.
    """

    charm_class: type[ops.CharmBase]
    attributes: Mapping[str, object]
    arguments: tuple[object, ...] = ()


def bystander(unit: Unit, hook: Hook) -> bool:
    """Return whether nova-rpc-pin's `dispatch` would exit from this hook without starting Python."""
    return (
        bool(hook.remote_unit)
        and hook.endpoint in ("peers", "member", "coordinator")
        and unit.charm.name == "nova-rpc-pin"
        and not unit.is_leader
    )


class InProcess:
    def __init__(
        self,
        model: Model,
        charm_class: Callable[[Unit], type[ops.CharmBase] | Bound],
        *,
        skip: Callable[[Unit, Hook], bool] | None = None,
        around: Callable[[Context], ContextManager[Any]] = lambda _: contextlib.nullcontext(),
        shell: Callable[[Unit, str], str] | None = None,
    ) -> None:
        """Set up the back end.

        `around` is a context manager that wraps each hook that is not skipped. `shell` runs any `juju exec` command
        other than a wake-up of the charm. It returns the output, or raises.
        """
        self.model = model
        self.skip = skip
        self._charm_class = charm_class
        self._around, self._shell = around, shell
        self._stored: dict[Unit, dict[str, bytes]] = {}

    def step(self, unit: Unit) -> Context:
        """Run the unit's next hook, and return its context. If the hook crashed or was killed, `error` is set."""
        context = self.model.begin(unit)
        if self.skip and self.skip(unit, context.hook):
            context.skipped = True
            self.model.skipped[context.hook.kind] += 1
        else:
            try:
                with self._around(context), _like_a_hook_process(context):
                    self._run(context)
            except (Exception, Killed) as error:
                context.error = error
                unit.log.append(("ERROR", f"{context.hook.name} failed: {error!r}"))
                if context.hook.task:
                    context.hook.task.stderr = f"Uncaught {error!r} in charm code"
        self.model.finish(context, 1 if context.error else 0)
        return context

    def settle(self, limit: int = 5_000_000) -> None:
        """Run hooks, the longest waiting first, until none is due."""
        self.model.expire_leases()
        for _ in range(limit):
            unit = self.model.next_runnable()
            if unit is None:
                return
            self.step_or_raise(unit)
        raise HookFailed(f"hooks are still due after {limit}: {self.model.runnable()[:5]}")

    def wait(self, units: list[Unit], done: Callable[[], bool], timeout: float | None) -> bool:
        """Run hooks until `done()` is true, and return False if these units have none left to run.

        Only these units run, so that an action overtakes the hooks that other units have pending.
        """
        while not done():
            unit = next(filter(self.model.can_run, units), None)
            if unit is None:
                return False
            self.step_or_raise(unit)
        return True

    def changing(self) -> ContextManager[None]:
        return contextlib.nullcontext()

    def step_or_raise(self, unit: Unit) -> None:
        context = self.step(unit)
        crashed_task = context.hook.task and isinstance(context.error, Exception)
        if crashed_task and context.hook.task.command and isinstance(context.error, CalledProcessError):
            return  # A `juju exec` command has failed, and its caller sees that in the result.
        if crashed_task or (context.code and unit.failures >= 3):
            raise HookFailed(f"{unit.name}: {context.hook.name} failed") from context.error

    def _run(self, context: Context) -> None:
        task = context.hook.task
        if not (task and task.command):
            self._dispatch(context, os.environ["JUJU_DISPATCH_PATH"])
        elif wake_up := _WAKE_UP.fullmatch(task.command):
            self._dispatch(context, wake_up[1])
        elif self._shell:
            task.stdout = self._shell(context.unit, task.command)
        else:
            raise NotImplementedError(f"only a wake-up can run in process, not {task.command!r}")

    def _dispatch(self, context: Context, path: str) -> None:
        unit = context.unit
        environment = {**os.environ, "JUJU_CHARM_DIR": "/", "JUJU_DISPATCH_PATH": path}
        directory, name = path.replace("-", "_").split("/")
        event = f"{name}_action" if directory == "actions" else name
        juju = _juju_context(*environment.items())
        meta = _meta(unit.charm)
        model = ops.Model(
            meta,
            _HookTools(context, juju),
            broken_relation_id=juju.relation_id if context.hook.kind == "relation-broken" else None,
            remote_unit_name=juju.remote_unit_name if context.hook.kind == "relation-departed" else None,
        )
        storage = _Storage(self._stored.setdefault(unit, {}))
        framework = _Framework(storage, unit.charm.path, meta, model, event)
        try:
            with framework._event_context("__init__"):
                charm = self._charm(unit, framework)
            bound = getattr(charm.on, event, None)
            if bound:
                args, kwargs = _get_event_args(charm, bound, juju)
                bound.emit(*args, **kwargs)
            ops.charm._evaluate_status(charm)
            framework.commit()
        except _Abort as abort:
            if abort.exit_code:
                raise
        finally:
            framework.close()

    def _charm(self, unit: Unit, framework: ops.Framework) -> ops.CharmBase:
        given, meta = self._charm_class(unit), framework.meta
        base, attributes, arguments = given if isinstance(given, Bound) else Bound(given, {})
        charm = object.__new__(_with_events(base, *meta.relations, *meta.actions))
        for name, value in attributes.items():
            setattr(charm, name, value)
        charm.__init__(framework, *arguments)
        return charm


@functools.lru_cache(maxsize=64)
def _meta(charm: Charm) -> ops.CharmMeta:
    return ops.CharmMeta(charm.metadata, charm.actions, {"options": charm.options})


@functools.lru_cache(maxsize=4096)
def _juju_context(*variables: tuple[str, str]) -> Any:
    if hasattr(ops, "JujuContext"):  # ops 3 renamed this class.
        return ops.JujuContext._from_dict(dict(variables))
    return ops.jujucontext._JujuContext.from_dict(dict(variables))


def _own(events: type[ops.ObjectEvents]) -> Any:
    """Return an `on` attribute that is cached on its owner. ops' own is slower, and keeps every framework alive."""
    return functools.cached_property(lambda owner: events(owner))


@functools.lru_cache(maxsize=None)
def _with_events(base: type[ops.CharmBase], *endpoints_and_actions: str) -> type[ops.CharmBase]:
    """Return a subclass of the charm that ignores repeated definitions of its events.

    ops defines a charm's events on a class, and expects to do so once per process. Here one class serves many hooks.
    """
    defined: set[str] = set()

    class Events(type(base.on)):
        @classmethod
        def define_event(cls, event_kind: str, event_type: type[ops.EventBase]) -> None:
            if event_kind not in defined:
                defined.add(event_kind)
                super().define_event(event_kind, event_type)

    return type(base.__name__, (base,), {"on": _own(Events)})


class _Framework(ops.Framework):
    """An ops framework without the storage and tracing around each observer, which cost more than most observers."""

    on = _own(ops.FrameworkEvents)
    _checked: ClassVar[set[Callable[..., None]]] = set()

    def __init__(self, *args: Any) -> None:
        self._handlers: list[tuple[ops.BoundEvent, Callable[[Any], None]]] = []
        super().__init__(*args)

    def observe(self, bound_event: ops.BoundEvent, observer: Any) -> None:
        if observer.__func__ not in self._checked:
            # ops checks the observer's signature here, and once per observer is enough.
            super().observe(bound_event, observer)
            self._checked.add(observer.__func__)
        self._handlers.append((bound_event, observer))

    def register_type(self, cls: type, parent: Any, kind: str | None = None) -> None:
        if cls is ops.StoredStateData:
            super().register_type(cls, parent, kind)

    def _emit(self, event: ops.EventBase) -> None:
        kind, emitter = event.handle.kind, event.handle.parent
        for source, observer in self._handlers:
            if source.event_kind == kind and source.emitter.handle == emitter:
                event.restore(event.snapshot())  # An action event loads its parameters only in `restore`.
                with self._event_context(kind):
                    observer(event)
                if event.deferred:
                    raise NotImplementedError(f"{kind} cannot be deferred in process")


class _Storage:
    """An in-memory replacement for ops' `.unit-state.db`."""

    def __init__(self, committed: dict[str, bytes]) -> None:
        self._committed = committed
        self._snapshots = dict(committed)

    def commit(self) -> None:
        self._committed.clear()
        self._committed.update(self._snapshots)

    def close(self) -> None:
        self._snapshots.clear()

    def save_snapshot(self, path: str, data: Any) -> None:
        self._snapshots[path] = marshal.dumps(data)

    def load_snapshot(self, path: str) -> Any:
        if path not in self._snapshots:
            raise ops.storage.NoSnapshotError(path)
        return marshal.loads(self._snapshots[path])


class _JujuLog(logging.Handler):
    def __init__(self, context: Context) -> None:
        super().__init__(logging.INFO)
        self._context = context

    def emit(self, record: logging.LogRecord) -> None:
        self._context.juju_log(record.levelname, self.format(record))


@contextlib.contextmanager
def _like_a_hook_process(context: Context) -> Iterator[None]:
    """Replace the environment with Juju's variables and send logging to juju-log, within the block."""
    root = logging.getLogger()
    if not root.isEnabledFor(logging.INFO):
        root.setLevel(logging.INFO)
    handlers, root.handlers = root.handlers, [_JujuLog(context)]
    environment, os.environ = os.environ, context.environment()
    try:
        yield
    finally:
        root.handlers, os.environ = handlers, environment


def _tool(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, relation_name: str | None = None, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except JujuError as error:
            gone = "relation not found" in str(error)
            raise (ops.RelationNotFoundError if gone else ops.ModelError)(f"ERROR {error}") from None

    return call


class _HookTools(ops.model._ModelBackend):
    def __init__(self, context: Context, juju: Any) -> None:
        super().__init__(juju_context=juju)
        self._context = context

    def is_leader(self) -> bool:
        if self._is_leader is None:  # Real ops also caches the answer, for 30 s.
            self._is_leader = self._context.is_leader()
        return self._is_leader

    def config_get(self) -> dict[str, Any]:
        return self._context.config_get()

    def relation_ids(self, relation_name: str) -> list[int]:
        return self._context.relation_ids(relation_name)

    @_tool
    def relation_list(self, relation_id: int) -> list[str]:
        return self._context.relation_list(relation_id)

    @_tool
    def relation_remote_app_name(self, relation_id: int) -> str:
        if relation_id == self._juju_context.relation_id:
            return self._juju_context.remote_app_name
        return self._context.relation_app(relation_id)

    @_tool
    def relation_get(self, relation_id: int, member_name: str, is_app: bool) -> dict[str, str]:
        return dict(self._context.relation_get(relation_id, member_name, is_app))

    @_tool
    def relation_set(self, relation_id: int, data: Mapping[str, str], is_app: bool) -> None:
        self._context.relation_set(relation_id, data, is_app)

    def planned_units(self) -> int:
        return sum(goal["status"] != "dying" for goal in self._context.goal_state()["units"].values())

    @_tool
    def status_get(self, *, is_app: bool = False) -> dict[str, str]:
        name, message = self._context.status_get(is_app)
        return {"status": name, "message": message}

    @_tool
    def status_set(self, status: str, message: str = "", *, is_app: bool = False) -> None:
        self._context.status_set(status, message, is_app)

    def application_version_set(self, version: str) -> None:
        self._context.application_version_set(version)

    def action_get(self) -> dict[str, Any]:
        return self._context.action_get()

    @_tool
    def action_set(self, results: dict[str, Any]) -> None:
        self._context.action_set(ops.model._format_action_result_dict(results))

    def action_log(self, message: str) -> None:
        self._context.action_log(message)

    def action_fail(self, message: str = "") -> None:
        self._context.action_fail(message)
