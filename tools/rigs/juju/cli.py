"""The `juju` command. Like the real clients, the stand-ins for Juju 2.9 and 3 reject each other's subcommands."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any, Callable, ContextManager, Mapping, NamedTuple, NoReturn, Protocol, Sequence

import yaml

from rigs.juju.as_processes.relay import Reply
from rigs.juju.charms import Charm, JujuError, load_charm
from rigs.juju.entities import SERIES, Machine, Task, Unit
from rigs.juju.model import Model
from rigs.juju.status import status

_BOTH = "add-unit config debug-log deploy refresh remove-application remove-relation remove-unit status switch version"
_CONTROLLER = "stand-in"
_SHARED = {**{name: name for name in _BOTH.split()}, "relate": "integrate"}
_LEGACY = {
    **_SHARED,
    "add-relation": "integrate",
    "cancel-action": "cancel-task",
    "run": "exec",
    "show-action-status": "show-action-status",
    "run-action": "run-action",
    "show-action-output": "show-task",
    "upgrade-charm": "refresh",
    "upgrade-series": "upgrade-machine",
}
_CURRENT = {
    **_SHARED,
    **{
        name: name
        for name in ["cancel-task", "exec", "integrate", "operations", "run", "show-task", "upgrade-machine"]
    },
}


class BackEnd(Protocol):
    model: Model

    def changing(self) -> ContextManager[None]: ...
    def wait(self, units: list[Unit], done: Callable[[], bool], timeout: float | None) -> bool: ...
    def settle(self) -> None: ...


class Pending(NamedTuple):
    """A call that has queued its tasks, and waits for them."""

    tasks: dict[Unit, Task]
    seconds: float
    outcome: Callable[[], Reply]
    timeout: Reply  # The reply if the wait times out. The tasks then stay queued.

    def reply(self, *, ended: bool) -> Reply:
        return self.outcome() if ended else self.timeout


class _Misuse(JujuError):
    """A usage error, which the client reports without contacting the controller."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, args: Sequence[str], cwd: Path) -> None:
        super().__init__("juju", usage="", add_help=False, allow_abbrev=False)
        self.args, self.cwd = list(args), cwd
        self.add_argument("-m", "--model")

    def error(self, message: str) -> NoReturn:
        raise _Misuse(message)

    def read(self, *positional: str, flags: Sequence[str] = ()) -> argparse.Namespace:
        """Add these arguments and parse the command line. A positional name may end in argparse's `?`, `*` or `+`."""
        for name in positional:
            self.add_argument(name.rstrip("?*+"), nargs=name[-1] if name[-1] in "?*+" else None)
        for flag in flags:
            self.add_argument(*flag.split(), action="store_true")
        return self.parse_intermixed_args(self.args)


class CommandLine:
    def __init__(
        self,
        back_end: BackEnd,
        store: Mapping[str, Path | Charm] | None = None,
        charmhub: Mapping[str, Mapping[str, Path | Charm]] | None = None,
    ) -> None:
        """Set up the command.

        `store` holds local charms that can be deployed by name. `charmhub` holds other charms, by name and channel.
        """
        self._charmhub = {} if charmhub is None else charmhub
        self.back_end = back_end
        self.model = back_end.model
        self._store = store or {}

    def __call__(self, args: Sequence[str], cwd: Path = Path()) -> Reply:
        with self.back_end.changing():
            begun = self.begin(args, cwd)
            if not isinstance(begun, Pending):
                return begun
            tasks = begun.tasks
            done = self.back_end.wait(
                list(tasks), lambda: all(task.done for task in tasks.values()), begun.seconds
            )
            return begun.reply(ended=done)

    def begin(self, args: Sequence[str], cwd: Path = Path()) -> Reply | Pending:
        """Run the command up to the point where it would wait for tasks. Return its reply, or the pending wait."""
        name, *rest = args or [""]
        command = (_LEGACY if self.model.legacy else _CURRENT).get(name)
        if command is None:
            return Reply(2, "", f'ERROR juju: "{name}" is not a juju command. See "juju --help".\n')
        try:
            self._require_model(rest)
            return getattr(self, f"_{command.replace('-', '_')}")(_Parser(rest, cwd)) or Reply()
        except _Misuse as error:
            return Reply(2, "", f"ERROR {error}\n")
        except JujuError as error:
            # A caller that asked for JSON gets an empty document along with the error.
            is_json = "--format=json" in rest or ("--format", "json") in zip(rest, rest[1:])
            return Reply(1, "{}\n" if is_json else "", f"ERROR {error}\n")

    def _require_model(self, words: Sequence[str]) -> None:
        for name in (word.partition("=")[2] for word in words if word.startswith("--model=")):
            if re.split("[:/]", name)[-1] != self.model.name:
                raise JujuError(f"model {_CONTROLLER}:admin/{name} not found")

    def _version(self, parser: _Parser) -> Reply:
        parser.add_argument("--format")
        options = parser.read(flags=["--all"])
        version = f"{self.model.version}-ubuntu-amd64"
        if options.format or options.all:
            return Reply(stdout=_render({"version": version} if options.all else version, options.format))
        return Reply(stdout=f"{version}\n")

    def _switch(self, parser: _Parser) -> Reply:
        parser.read()
        return Reply(stdout=f"{_CONTROLLER}:admin/{self.model.name}\n")

    def _status(self, parser: _Parser) -> Reply:
        parser.add_argument("--format", choices=["json", "yaml"], required=True)
        options = parser.read("names*", flags=["--relations"])
        return Reply(stdout=_render(status(self.model, options.names), options.format))

    def _debug_log(self, parser: _Parser) -> Reply:
        parser.add_argument("-i", "--include", action="append")
        options = parser.read(flags=["--replay", "--no-tail"])
        lines = [
            f"{_tag(unit)}: 00:00:00 {level} unit.{unit.name}.juju-log {message}\n"  # The model has no clock.
            for unit in self.model.everyone
            if not options.include or {unit.name, unit.app.name} & set(options.include)
            for level, message in unit.log
        ]
        return Reply(stdout="".join(lines))

    def _deploy(self, parser: _Parser) -> None:
        parser.add_argument("--channel", default="latest/stable")
        parser.add_argument("--config", action="append", default=[])
        parser.add_argument("--series" if self.model.legacy else "--base", dest="base", type=self._base)
        options = self._read_placement(parser, "charm", "name?")
        charm = self._charm(options.charm, options.channel, parser.cwd)
        if charm.subordinate and (options.num_units or options.to):
            raise JujuError("cannot use --num-units or --to with subordinate application")
        app = self.model.deploy(charm, options.name, _pairs(options.config), options.base)
        app.channel = options.channel if options.charm in self._charmhub else ""
        if not charm.subordinate:
            self._place_units(app.name, options)

    def _add_unit(self, parser: _Parser) -> None:
        options = self._read_placement(parser, "app")
        self._place_units(options.app, options)

    def _read_placement(self, parser: _Parser, *positional: str) -> argparse.Namespace:
        parser.add_argument("-n", "--num-units", type=int)
        parser.add_argument("--to", default="")
        return parser.read(*positional, flags=["--force"])

    def _place_units(self, app: str, options: argparse.Namespace) -> None:
        machines = iter([self._machine(id_) for id_ in options.to.split(",") if id_])
        for _ in range(1 if options.num_units is None else options.num_units):
            self.model.add_unit(app, next(machines, None))

    def _integrate(self, parser: _Parser) -> None:
        options = parser.read("one", "other")
        self.model.integrate(options.one, options.other)

    def _remove_relation(self, parser: _Parser) -> None:
        options = parser.read("one", "other", flags=["--force"])
        self.model.remove_relation(options.one, options.other, force=options.force)

    def _remove_unit(self, parser: _Parser) -> None:
        self._remove(parser, self.model.remove_unit)

    def _remove_application(self, parser: _Parser) -> None:
        self._remove(parser, self.model.remove_application)

    def _remove(self, parser: _Parser, remove: Callable[..., None]) -> None:
        prompt = [] if self.model.legacy else ["--no-prompt"]
        options = parser.read("names+", flags=["--force", "--no-wait", *prompt])
        for name in options.names:
            remove(name, force=options.force)

    def _config(self, parser: _Parser) -> Reply | None:
        parser.add_argument("--format")
        options = parser.read("app", "words*")
        app = self.model.app(options.app)
        if any("=" in word for word in options.words):
            return self.model.configure(app.name, _pairs(options.words))
        if options.words:
            return Reply(stdout=f"{app.config.get(options.words[0], '')}\n")
        settings = {key: dict(spec) for key, spec in app.charm.options.items()}
        for key, value in app.config.items():
            settings[key]["value"] = value
        document = {"application": app.name, "charm": app.charm.name, "settings": settings}
        return Reply(stdout=_render(document, options.format))

    def _refresh(self, parser: _Parser) -> None:
        parser.add_argument("--path", "--switch")
        parser.add_argument("--channel")
        parser.add_argument("--config", action="append", default=[])
        force_base = "--force-series" if self.model.legacy else "--force-base"
        parser.add_argument(force_base, dest="force_base", action="store_true")
        options = parser.read("app")
        app = self.model.app(options.app)
        channel = "" if options.path else options.channel or app.channel
        charm = self._charm(options.path or app.charm.name, channel, parser.cwd)
        if not options.force_base:
            charm.require_base(app.base)
        # An application that already has the channel's charm is up to date, and is not refreshed.
        if not (app.channel and channel and charm.path == app.charm.path):
            self.model.refresh(app.name, charm)
        app.channel = app.channel and channel
        self.model.configure(options.app, _pairs(options.config))

    def _upgrade_machine(self, parser: _Parser) -> None:
        options = parser.read("machine", "step", "base?", flags=["-y --yes", "--force"])
        machine = self._machine(options.machine)
        if options.step == "prepare":
            self.model.prepare_series_upgrade(machine, self._base(options.base), force=options.force)
            done = self.back_end.wait(machine.units, lambda: all(unit.frozen for unit in machine.units), 300)
        elif options.step == "complete":
            self.model.complete_series_upgrade(machine)
            done = self.back_end.wait(machine.units, lambda: not any(map(_completing, machine.units)), 300)
        else:
            raise JujuError(f'"{options.step}" is neither prepare nor complete')
        if not done:
            raise JujuError(f"timed out waiting for the units of machine {machine.id}")

    def _run(self, parser: _Parser) -> Reply | Pending:
        """Handle Juju 3's `juju run`.

        It exits with 1 if an action crashed, and with 0 if an action called `action-fail` or was never queued.
        """
        parser.add_argument("--wait", type=_seconds, default=60)
        parser.add_argument("--background", action="store_true")
        options, tasks, errors = self._queue_actions(parser)
        reasons = "".join(f"{error}\n" for error in errors.values())
        if not tasks:
            return Reply(stderr=f"Operation {self.model.operation} failed to schedule any tasks:\n{reasons}")
        stderr = f"Some actions could not be scheduled:\n{reasons}\n" if errors else ""
        if options.background:
            scheduled = (
                f"Scheduled operation {self.model.operation} with task {t.id}\n" for t in tasks.values()
            )
            return Reply(stderr=stderr + "".join(scheduled))

        def outcome() -> Reply:
            if options.format:
                stdout = _render(
                    {u.name: self._outcome(u, task) for u, task in tasks.items()}, options.format
                )
            else:
                stdout = "".join(map(_plainly, tasks.values()))
            if any(task.code for task in tasks.values()):
                return Reply(1, stdout, f"{stderr}ERROR the following task failed\n")
            return Reply(0, stdout, stderr)

        return self._pending(tasks, options, outcome)

    def _run_action(self, parser: _Parser) -> Reply | Pending:
        """Handle Juju 2.9's `juju run-action`.

        Unlike `run`, it waits only with `--wait`, and exits with 0 however the action ended.
        """
        parser.args = ["--wait=24h" if arg == "--wait" else arg for arg in parser.args]
        parser.add_argument("--wait", type=_seconds)
        options, tasks, errors = self._queue_actions(parser)
        if options.wait is None:
            if not tasks:
                raise JujuError(errors["0"])
            return Reply(stdout="".join(f'Action queued with id: "{task.id}"\n' for task in tasks.values()))

        def outcome() -> Reply:
            outcomes = {_tag(unit): self._outcome(unit, task) for unit, task in tasks.items()}
            return Reply(
                stdout=_render({**outcomes, "errors": errors} if errors else outcomes, options.format)
            )

        return self._pending(tasks, options, outcome)

    def _exec(self, parser: _Parser) -> Pending:
        """Handle `juju exec`. For an application, the units' output is joined without Juju's headings."""
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument("-u", "--unit")
        target.add_argument("--application")
        parser.add_argument("--format", choices=["json"])
        parser.add_argument("--wait", type=_seconds, default=300)
        options = parser.read("words+")
        names = [options.unit] if options.unit else self.model.app(options.application).units
        tasks = {self.model.unit(name): self.model.exec(name, " ".join(options.words)) for name in names}

        def outcome() -> Reply:
            stdout = "".join(task.stdout for task in tasks.values())
            if options.format:
                stdout = _render(
                    {unit.name: self._outcome(unit, task) for unit, task in tasks.items()}, "json"
                )
            failed = next((task for task in tasks.values() if task.code), None)
            return Reply(1, stdout, f"{failed.stderr}ERROR task failed\n") if failed else Reply(0, stdout)

        return self._pending(tasks, options, outcome)

    def _cancel_task(self, parser: _Parser) -> None:
        for id_ in parser.read("ids+").ids:
            self.model.cancel(id_)

    def _operations(self, parser: _Parser) -> Reply:
        """Handle `juju operations`. Each task is shown as an operation of its own."""
        for flag in ("--units", "--status", "--format"):
            parser.add_argument(flag, required=True)
        options = parser.read()
        found = {
            task.id: {
                "action": {"name": task.action},
                "tasks": {task.id: {"host": unit.name, "status": task.status}},
            }
            for unit, task in self.model.actions.values()
            if unit.name in options.units.split(",") and task.status == options.status
        }
        return (
            Reply(stdout=_render(found, options.format))
            if found
            else Reply(stderr="no matching operations\n")
        )

    def _show_action_status(self, parser: _Parser) -> Reply:
        parser.add_argument("--format", choices=["json", "yaml"], required=True)
        found = [
            {"id": task.id, "unit": unit.name, "action": task.action, "status": task.status}
            for unit, task in self.model.actions.values()
        ]
        if not found:
            raise JujuError("no actions found")
        return Reply(stdout=_render({"actions": found}, parser.read().format))

    def _show_task(self, parser: _Parser) -> Reply:
        parser.add_argument("--format", choices=["json", "yaml"], required=True)
        options = parser.read("id")
        return Reply(stdout=_render(self._outcome(*self.model.task(options.id)), options.format))

    def _queue_actions(self, parser: _Parser) -> tuple[argparse.Namespace, dict[Unit, Task], dict[str, str]]:
        """Queue the action on each named unit, and return the options, the queued tasks and the errors.

        An error says why a unit's task was not queued. Its key is the unit's position on the command line.
        """
        parser.add_argument("--format", choices=["json", "yaml"])
        parser.add_argument("--params")
        options = parser.read("words+")
        names = [word for word in options.words if re.fullmatch(r"[a-z0-9-]+/(\d+|leader)", word)]
        if not names or len(names) == len(options.words):
            raise _Misuse("no action specified" if names else "no unit specified")
        if len({name.partition("/")[0] for name in names}) > 1 and not self.model.legacy:
            raise _Misuse("all units must be of the same application")
        action, *words = options.words[len(names) :]
        params = yaml.safe_load((parser.cwd / options.params).read_text()) if options.params else {}
        for key, text in _pairs(words).items():
            params[key] = yaml.load(text, yaml.CSafeLoader) if text else text
        self.model.begin_operation()
        tasks, errors = {}, {}
        for place, name in enumerate(names):
            try:
                tasks[self.model.unit(name)] = self.model.run_action(name, action, params)
            except JujuError as error:
                errors[str(place)] = str(error)
        return options, tasks, errors

    def _pending(
        self, tasks: dict[Unit, Task], options: argparse.Namespace, outcome: Callable[[], Reply]
    ) -> Pending:
        units = ", ".join(f"unit {unit.name}" for unit in tasks)
        error = "timeout reached" if self.model.legacy else f"timed out waiting for results from: {units}"
        timeout = Reply(1, "{}\n" if options.format == "json" else "", f"ERROR {error}\n")
        return Pending(tasks, options.wait, outcome, timeout)

    def _outcome(self, unit: Unit, task: Task) -> dict[str, Any]:
        if self.model.legacy:
            own, output = "UnitId", {"Stdout": task.stdout, "Stderr": task.stderr, "ReturnCode": task.code}
            results = {**task.results, **{key: value for key, value in output.items() if value}}
        else:
            own, output = "unit", {"stdout": task.stdout, "stderr": task.stderr}
            results = {
                **task.results,
                **{key: text for key, text in output.items() if text},
                "return-code": task.code,
            }
        notes = {key: value for key, value in (("message", task.message), ("log", task.log)) if value}
        return {"id": task.id, own: unit.name, "status": task.status, "results": results, **notes}

    def _charm(self, source: str, channel: str, cwd: Path) -> Charm:
        if source in self._charmhub:
            if channel not in self._charmhub[source]:
                raise JujuError(f'selecting releases: charm or bundle not found for channel "{channel}"')
            found = self._charmhub[source][channel]
        else:
            found = self._store.get(source) or (cwd / source).absolute()
        return found if isinstance(found, Charm) else load_charm(found)

    def _base(self, typed: str) -> str:
        """Return the base that the user typed, which in Juju 2 is the name of a series."""
        bases = {series if self.model.legacy else base: base for base, series in SERIES.items()}
        if typed not in bases:
            raise JujuError(f'"{typed}" is not one of {", ".join(bases)}')
        return bases[typed]

    def _machine(self, id_: str) -> Machine:
        if id_ not in self.model.machines:
            raise JujuError(f"machine {id_} not found")
        return self.model.machines[id_]


def _completing(unit: Unit) -> bool:
    return "post-series-upgrade" in unit.queue or unit.machine.lock is unit


def _tag(unit: Unit) -> str:
    return f"unit-{unit.name.replace('/', '-')}"


def _plainly(task: Task) -> str:
    failure = f"Action id {task.id} failed: {task.message}\n" if task.status == "failed" else ""
    return failure + (_render(task.results, "yaml") if task.results else "")


def _pairs(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise JujuError(f'expected "key=value", got "{word}"')
    return dict(word.split("=", 1) for word in words)


def _seconds(text: str) -> float:
    if text[-1:] not in ("s", "m", "h"):
        raise ValueError(text)
    return float(text[:-1]) * {"s": 1, "m": 60, "h": 3600}[text[-1]]


def _render(document: Any, format_: str | None) -> str:
    return json.dumps(document) + "\n" if format_ == "json" else yaml.safe_dump(document)
