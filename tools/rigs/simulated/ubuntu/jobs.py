"""Runs the product's own jobs in this process: as apt hooks, at a service's start, and as transient units."""

from __future__ import annotations

import contextlib
import fnmatch
from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator

from nova_rpc_pin.errors import InputError
from nova_rpc_pin.machine import jobs as product
from nova_rpc_pin.machine.pinning.enforce import OutOfOrder
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import HostError, Result
from rigs.juju.in_process import Killed

from ..world import Actor, World

if TYPE_CHECKING:
    from .machine import Machine


@dataclass(eq=False)
class Job:
    machine: Machine
    name: str
    steps: Iterator[float]
    due: float
    deadline: float


class Jobs:
    def __init__(self, world: World) -> None:
        self.transient: dict[tuple[Machine, str], Job] = {}
        self._world = world

    def call(self, machine: Machine, line: str, stdin: str = "") -> None:
        """Run a command line from apt's or systemd's configuration to completion."""
        with self._world.because("charm"):
            for _ in self._steps(machine, line.partition(" || ")[0].split(), stdin):
                self._world.hold(AssertionError(f"{line!r} sleeps while apt or systemd waits for it"))

    def systemd_run(self, machine: Machine, arguments: list[str]) -> Result:
        options = dict(word.partition("=")[::2] for word in arguments if word.startswith("--"))
        name, now = options["--unit"], self._world.now
        if (machine, name) in self.transient:
            return Result(1, "")
        if paths.RELAY in arguments:
            return self._relay(machine, name)
        limit = float(options.get("--property", "RuntimeMaxSec=inf").partition("RuntimeMaxSec=")[2])
        self.transient[machine, name] = Job(machine, name, self._steps(machine, arguments), now, now + limit)
        machine.effect("launch", name)
        return Result(0, "")

    def _relay(self, machine: Machine, name: str) -> Result:
        """Start a dummy relay, which passes on no messages. Like the real relay, it ends by itself after its hook."""
        if paths.RELAY not in machine.disk.files or "relay.py" in machine.hung:
            return Result(1, "")
        now = self._world.now
        self.transient[machine, name] = Job(machine, name, iter(()), now, now)
        machine.effect("launch", name)
        return Result(0, "")

    def stop(self, machine: Machine, pattern: str) -> bool:
        for key in [key for key in self.transient if key[0] is machine and fnmatch.fnmatch(key[1], pattern)]:
            del self.transient[key]
        return True

    def due(self) -> list[Job]:
        return [job for job in self.transient.values() if job.due <= self._world.now]

    def next_due(self) -> float | None:
        return min((job.due for job in self.transient.values()), default=None)

    def step(self, job: Job) -> None:
        """Run a transient unit until it next sleeps."""
        key, sleep = (job.machine, job.name), None
        if self.transient.get(key) is not job:
            return
        if self._world.now <= job.deadline:
            with self._world.acting(Actor("charm")), contextlib.suppress(Killed):
                sleep = next(job.steps, None)
        if sleep is None:
            self.transient.pop(key, None)
        else:
            job.due = self._world.now + sleep
        self._world.raise_held()

    def _steps(self, machine: Machine, words: list[str], stdin: str = "") -> Iterator[float]:
        index = next(index for index, word in enumerate(words) if word.endswith(".pyz"))
        if words[index] not in machine.disk.files:
            machine.journal.append(f"python3: can't open file {words[index]!r}")
            return
        try:
            yield from product.start(machine.host, words[index + 1 :], stdin)
        except OutOfOrder as refusal:
            machine.journal.append(f"nova-rpc-pin: {refusal}")
            raise
        except (HostError, InputError) as error:
            machine.journal.append(f"nova-rpc-pin: {error}")
        except Exception as error:  # A real machine would only log this crash in its journal.
            self._world.hold(error)
