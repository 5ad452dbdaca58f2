"""The state that all the machines share: the clock, the current actor, and the record of side effects."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Iterator, Literal

from rigs.juju.context import Context
from rigs.juju.in_process import Killed

if TYPE_CHECKING:
    from .ubuntu.machine import Machine
    from .ubuntu.processes import Process

Cause = Literal["charm", "principal", "apt", "boot", "power", "operator"]

# A tick is long enough to put effects in order, and too short to lengthen a roll noticeably.
_TICK = 1e-5


@dataclass(frozen=True)
class Effect:
    """Something that has just happened on a machine."""

    time: float
    machine: Machine
    # A service's kinds are start, stop, reload, crash, mask, unmask, enable and disable. The others include write,
    # remove, daemon-reload, launch, unpack, download, reboot, drain, undrain, lock and unlock.
    kind: str
    subject: str  # The service, path, job, project or host that was acted on.
    # Who did it. `charm` is nova-rpc-pin: its hooks, its jobs, or its library's pause and resume.
    cause: Cause
    context: Context | None  # The hook that was running, if any.
    process: Process | None = None  # The process that started, stopped, or replaced another in a reload.


@dataclass
class Actor:
    """Whoever is causing the current effects: a hook, a transient job, or the operator."""

    cause: Cause
    context: Context | None = None
    mortal: bool = True
    killed: bool = False
    commands: int = 0  # The number of nested commands that the actor is waiting for.


class _Command:
    """A context manager around one command of an actor.

    What systemd or dpkg has begun goes on even if its caller is killed. So `Killed` is raised only when the outermost
    command returns, or when the actor tries to begin another.
    """

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def __enter__(self) -> None:
        self._die_if_killed()
        self._actor.commands += 1

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._actor.commands -= 1
        if error is None:
            self._die_if_killed()

    def _die_if_killed(self) -> None:
        if self._actor.killed and not self._actor.commands:
            raise Killed


class World:
    def __init__(self) -> None:
        self.now = 1_800_000_000.0
        self.slept = 0.0  # The seconds by which sleeping hooks and actions have advanced `now`.
        self.start_seconds = 0.0  # The seconds from a service's start until it serves and reports.
        self.observers: list[Callable[[Effect], None]] = []
        self.service_log: list[Effect] = []  # Every start, stop, reload and crash.
        self.machines: dict[str, Machine] = {}
        self.actor = Actor("operator", mortal=False)
        self._errors: list[Exception] = []

    def tick(self) -> float:
        self.now += _TICK
        return self.now

    def record(self, machine: Machine, kind: str, subject: str, process: Process | None = None) -> None:
        """Record an effect and pass it to the observers.

        If an observer raises `Killed`, the hook or job ends as soon as its current command returns.
        """
        effect = Effect(self.tick(), machine, kind, subject, self.actor.cause, self.actor.context, process)
        if kind in ("start", "stop", "reload", "crash"):
            self.service_log.append(effect)
        for observer in list(self.observers):
            try:
                observer(effect)
            except Killed:
                self.actor.killed = self.actor.mortal
            except Exception as error:
                self.hold(error)

    def hold(self, error: Exception) -> None:
        """Save an error for `raise_held`, so that the code under test cannot catch it."""
        self._errors.append(error)

    def raise_held(self) -> None:
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    @contextlib.contextmanager
    def acting(self, actor: Actor) -> Iterator[None]:
        previous, self.actor = self.actor, actor
        try:
            yield
        finally:
            self.actor = previous

    @contextlib.contextmanager
    def because(self, cause: Cause) -> Iterator[None]:
        """Attribute the effects within the block to this cause, without changing the actor."""
        actor = self.actor
        previous, actor.cause = actor.cause, cause
        try:
            yield
        finally:
            actor.cause = previous

    def command(self) -> _Command:
        return _Command(self.actor)
