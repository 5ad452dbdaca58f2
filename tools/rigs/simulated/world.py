"""What all the machines share: the clock, who is acting, and the record of what they did."""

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

# Enough to put effects in order, and too little to add to the length of a roll.
_TICK = 1e-5


@dataclass(frozen=True)
class Effect:
    """Something that has just happened on a machine."""

    time: float
    machine: Machine
    # Of a service: start, stop, reload, crash, mask, unmask, enable, disable.
    # Others: write, remove, daemon-reload, launch, unpack.
    kind: str
    subject: str  # A service, path, job or project.
    cause: Cause  # `charm` is nova-rpc-pin: its hooks, its jobs, or its library's pause and resume.
    context: Context | None  # The hook that was running, if any.
    process: Process | None = None  # The one that started, stopped or replaced another in a reload.


@dataclass
class Actor:
    """A hook, a transient job, or the operator."""

    cause: Cause
    context: Context | None = None
    mortal: bool = True
    killed: bool = False
    commands: int = 0  # Those that it is waiting for, one inside the other.


class _Command:
    """What systemd or dpkg has begun goes on, though its caller is killed. The caller does no more."""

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
        self.slept = 0.0  # The part of that time which actions have waited away.
        self.start_seconds = 0.0  # From a service's start until it serves and reports.
        self.observers: list[Callable[[Effect], None]] = []
        self.service_log: list[Effect] = []  # Every start, stop, reload and crash.
        self.machines: dict[str, Machine] = {}
        self.actor = Actor("operator", mortal=False)
        self._errors: list[Exception] = []

    def tick(self) -> float:
        self.now += _TICK
        return self.now

    def record(self, machine: Machine, kind: str, subject: str, process: Process | None = None) -> None:
        """An observer's `Killed` ends the hook or job as soon as its current command returns."""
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
        """Keep an error for the test, out of reach of the code under test."""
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
        actor = self.actor
        previous, actor.cause = actor.cause, cause
        try:
            yield
        finally:
            actor.cause = previous

    def command(self) -> _Command:
        return _Command(self.actor)
