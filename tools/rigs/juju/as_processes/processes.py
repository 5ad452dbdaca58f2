"""Runs each hook as a real `dispatch` process, with hook tools, on a lab machine or in a plain directory."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Protocol

from rigs.juju.as_processes.relay import Relay, Reply, Request
from rigs.juju.charms import Charm, JujuError
from rigs.juju.context import Context
from rigs.juju.entities import Machine, Unit
from rigs.juju.model import Model
from rigs.juju.tools import TOOLS, call_tool

TOOLS_DIR = "var/lib/juju/tools"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
KILLED = -signal.SIGKILL


class Place(Protocol):
    """The place where a machine's hooks run: a lab machine or a plain directory."""

    @property
    def root(self) -> Path:
        """Return the path of the machine's root directory on the host."""

    def command(self, argv: list[str]) -> list[str]:
        """Return the command line that, run on the host, runs `argv` inside the machine."""


@dataclass(frozen=True)
class Directory:
    """A place that needs no root: Juju's files go under a directory, and hooks run on the host.

    It confines nothing. A charm that writes to /etc must be given a machine of its own some other way.
    """

    root: Path

    def command(self, argv: list[str]) -> list[str]:
        return argv


@dataclass(frozen=True)
class Record:
    unit: str
    hook: str
    code: int
    seconds: float
    peak_rss: int  # The peak RSS of the hook's largest process, in bytes.
    calls: Counter[str]
    output: str


class Processes:
    """The back end that runs each hook as a process.

    Call `step` to run one hook, or `start` to run every hook in the background as it becomes due. `close` kills the
    running hooks and stops the back end.
    """

    def __init__(
        self,
        model: Model,
        place: Callable[[Machine], Place],
        *,
        environment: dict[str, str] | None = None,
        parallel: int = 4,
        retry_delay: float = 1.0,
        lease: float = 3.0,
    ) -> None:
        """Set up the back end.

        `environment` is added to every hook's environment. A unit on a dead machine stays leader for `lease` seconds.
        """
        self.model = model
        self.records: list[Record] = []
        self._place = place
        self._environment = environment or {}
        self._parallel, self._retry_delay, self._lease = parallel, retry_delay, lease
        self._changed = threading.Condition()
        self._relays: dict[Machine, Relay] = {}
        self._unpacked: dict[Unit, tuple[Charm, list[Path]]] = {}
        self._running: dict[str, Context] = {}
        self._groups: dict[Context, int] = {}
        self._doomed: set[Context] = set()
        self._retry_at: dict[Unit, float] = {}
        self._expiry = 0.0
        self._ids = itertools.count()
        self._closed = False

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        threading.Thread(target=self._schedule, daemon=True).start()

    def close(self) -> None:
        with self.changing():
            self._closed = True
            for context in self._running.values():
                self._kill(context)
            self._changed.wait_for(lambda: not self._running, 10)
        while self._relays:
            self._relays.popitem()[1].close()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Lock the model. Hold this lock to read or change the model while hooks run in the background."""
        with self._changed:
            try:
                yield
            finally:
                self._changed.notify_all()

    def step(self, unit: Unit) -> Record:
        with self._changed:
            context_id = self._begin(unit)
        return self._run(context_id)

    def wait(self, units: list[Unit], done: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            self._changed.notify_all()  # The caller may have queued the work under this same lock.
            return self._changed.wait_for(done, timeout)

    def idle(self) -> bool:
        with self._changed:
            return not (self._running or self._expiry or self.model.next_runnable())

    def settle(self, timeout: float = 600) -> None:
        """Wait until no hook is due or running. Raise `JujuError` if a hook has failed five times in a row."""

        def stuck() -> Unit | None:
            return next(
                (u for u in self._retry_at if u.failures >= 5 and u.machine.powered and not u.dead), None
            )

        with self._changed:
            if not self._changed.wait_for(lambda: self.idle() or stuck(), timeout):
                busy = [f"{c.unit.name} {c.hook.name}" for c in self._running.values()]
                raise TimeoutError(f"after {timeout} s, running: {busy}; due: {self.model.runnable()}")
            unit = stuck()
            if unit:
                last = next(r for r in reversed(self.records) if r.unit == unit.name and r.code)
                log = "\n".join(message for level, message in unit.log[-5:] if level == "ERROR")
                raise JujuError(f"{unit.name}: {last.hook} keeps failing\n{last.output}\n{log}")

    def kill_hook(self, machine: Machine) -> bool:
        """Kill the hook that holds the machine's lock, and its children. Return False if no hook is running."""
        with self._changed:
            victims = [context for context in self._running.values() if context.unit.machine is machine]
            for context in victims:
                self._kill(context)
            return bool(victims)

    def power_off(self, machine: Machine) -> None:
        """Mark the machine as off and kill its running hook. Call this before the machine goes down."""
        with self.changing():
            self.model.power_off(machine)
            self._expiry = time.monotonic() + self._lease
            self.kill_hook(machine)
            self._changed.wait_for(lambda: not machine.lock, 10)
            relay = self._relays.pop(machine, None)
        if relay:
            relay.close()

    def power_on(self, machine: Machine) -> None:
        """Mark the machine as on and serve its hook tools again. Call this once the machine is up."""
        with self.changing():
            self._attach(machine)
            self.model.power_on(machine)

    def _schedule(self) -> None:
        with self._changed:
            while not self._closed:
                now = time.monotonic()
                if 0 < self._expiry <= now:
                    self._expiry = 0.0
                    self.model.expire_leases()
                    self._changed.notify_all()
                for unit in self.model.runnable():
                    # Actions and `juju exec` commands are exempt from the limit on parallel hooks.
                    turn = len(self._running) < self._parallel and self._retry_at.get(unit, 0) <= now
                    if (turn or unit.tasks) and self.model.can_run(unit):
                        threading.Thread(target=self._run, args=(self._begin(unit),), daemon=True).start()
                self._changed.wait(0.2)

    def _begin(self, unit: Unit) -> str:
        context = self.model.begin(unit)
        context_id = f"{unit.name}-{context.hook.name}-{next(self._ids)}"
        self._running[context_id] = context
        return context_id

    def _run(self, context_id: str) -> Record:
        context = self._running[context_id]
        unit, task = context.unit, context.hook.task
        try:
            reply, seconds, peak_rss = self._execute(context, self._command(context_id))
        except Exception:  # The machine lock must still be freed. `settle` reports the traceback.
            reply, seconds, peak_rss = Reply(1, "", traceback.format_exc()), 0.0, 0
        output = reply.stdout + reply.stderr
        record = Record(unit.name, context.hook.name, reply.code, seconds, peak_rss, context.calls, output)
        with self.changing():
            if task:
                task.stdout, task.stderr = reply.stdout, reply.stderr
            self.records.append(record)
            del self._running[context_id]
            self._doomed.discard(context)
            self.model.finish(context, reply.code)
            if unit.failed:
                self._retry_at[unit] = time.monotonic() + self._retry_delay
            else:
                self._retry_at.pop(unit, None)
        return record

    def _command(self, context_id: str) -> list[str]:
        context = self._running[context_id]
        unit, task = context.unit, context.hook.task
        place = self._place(unit.machine)
        charm_dir = f"var/lib/juju/agents/unit-{unit.name.replace('/', '-')}/charm"
        with self._changed:
            self._attach(unit.machine)
        self._unpack(unit, place.root / charm_dir)
        inside = _inside(place)
        path = f"{inside}/usr/bin:{os.environ['PATH']}" if isinstance(place, Directory) else SYSTEM_PATH
        environment = {
            "LANG": "C.UTF-8",
            "DEBIAN_FRONTEND": "noninteractive",
            **self._environment,
            "PATH": f"{inside / TOOLS_DIR}:{self._environment.get('PATH', path)}",
            "JUJU_CONTEXT_ID": context_id,
            "JUJU_CHARM_DIR": inside / charm_dir,
            "CHARM_DIR": inside / charm_dir,
            **context.environment(),
        }
        # Juju runs a script file, whose shell outlives the last command. `bash -c` would exec the last command instead,
        # and the `exit` prevents that.
        program = ["/bin/bash", "-c", f"{task.command}\nexit"] if task and task.command else ["./dispatch"]
        settings = [f"{name}={value}" for name, value in environment.items()]
        return place.command(["/usr/bin/env", "-i", "-C", str(inside / charm_dir), *settings, *program])

    def _execute(self, context: Context, argv: list[str]) -> tuple[Reply, float, int]:
        # The output goes to files, because a daemon that the hook started would hold a pipe open.
        with contextlib.ExitStack() as stack:
            files = out, err, report = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            measure = [
                sys.executable,
                "-IS",
                str(Path(__file__).with_name("measure.py")),
                str(report.fileno()),
            ]
            process = subprocess.Popen(
                [*measure, *argv],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=[report.fileno()],
                start_new_session=True,
            )
            with self._changed:
                self._groups[context] = process.pid
                if context in self._doomed:
                    self._kill(context)
            # Wait without reaping, so that the process group's id cannot be reused while `_kill` can still find it.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            with self._changed:
                del self._groups[context]
            process.wait()
            for file in files:
                file.seek(0)
            stdout, stderr, figures = (file.read().decode(errors="replace") for file in files)
        code, seconds, peak = figures.split() or (KILLED, 0, 0)
        return Reply(int(code), stdout, stderr), float(seconds), int(peak) * 1024

    def _kill(self, context: Context) -> None:
        self._doomed.add(context)
        if context in self._groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._groups[context], signal.SIGKILL)

    def _attach(self, machine: Machine) -> None:
        if machine in self._relays:
            return
        place = self._place(machine)
        answer = functools.partial(self._answer, machine)
        self._relays[machine] = Relay(place.root / TOOLS_DIR, _inside(place) / TOOLS_DIR, answer)
        links = {f"{TOOLS_DIR}/{tool}": "relay" for tool in TOOLS}
        links[f"usr/bin/juju-{'run' if self.model.legacy else 'exec'}"] = f"../../{TOOLS_DIR}/relay"
        for name, target in links.items():
            link = place.root / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(target)

    def _unpack(self, unit: Unit, directory: Path) -> None:
        """Replace the previous revision's files with the unit's current charm. Keep files that the charm wrote."""
        charm, files = self._unpacked.get(unit, (None, []))
        if charm is unit.charm:
            return
        for file in files:
            (directory / file).unlink(missing_ok=True)
        unpack = _copy if unit.charm.path.is_dir() else _unzip
        self._unpacked[unit] = unit.charm, unpack(unit.charm.path, directory)

    def _answer(self, machine: Machine, request: Request) -> Reply:
        if request.argv[0] in ("juju-exec", "juju-run"):
            return self._exec(machine, request)
        with self._changed:
            context = self._running.get(request.context_id)
            if context is None:
                raise JujuError(f'bad request: unknown context "{request.context_id}"')
            return Reply(stdout=call_tool(context, request.argv, request.stdin))

    def _exec(self, machine: Machine, request: Request) -> Reply:
        if request.context_id:
            raise JujuError(
                f'{request.argv[0]} cannot be called from within a hook, have context "{request.context_id}"'
            )
        words = [word for word in request.argv[1:] if word != "-u"]
        if len(words) != 2:
            raise JujuError(f"usage: {request.argv[0]} [-u] <unit-name> <commands>")
        with self.changing():
            if not machine.powered or self.model.unit(words[0]).machine is not machine:
                raise JujuError(f'unit "{words[0]}" not found on this machine')
            task = self.model.exec(*words)
            self.wait([], lambda: task.done or self._closed, None)
        return Reply(task.code if task.done and task.code >= 0 else 1, task.stdout, task.stderr)


def _inside(place: Place) -> Path:
    return place.root if isinstance(place, Directory) else Path("/")


def _copy(source: Path, directory: Path) -> list[Path]:
    hidden = shutil.ignore_patterns(".*")
    shutil.copytree(source, directory, symlinks=True, ignore=hidden, dirs_exist_ok=True)
    files = (path.relative_to(source) for path in source.rglob("*") if path.is_symlink() or path.is_file())
    return [file for file in files if not file.name.startswith(".")]


def _unzip(source: Path, directory: Path) -> list[Path]:
    """Extract a packed charm and return its files. `ZipFile.extract` would lose file modes and symbolic links."""
    with zipfile.ZipFile(source) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        for entry in entries:
            path, mode = directory / entry.filename, entry.external_attr >> 16
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode):
                path.symlink_to(archive.read(entry).decode())
            else:
                path.write_bytes(archive.read(entry))
                path.chmod(stat.S_IMODE(mode) or 0o644)
    return [Path(entry.filename) for entry in entries]
