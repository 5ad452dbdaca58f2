"""One run. Beside the promises of every run, it checks what the command itself must keep to."""

from __future__ import annotations

import contextlib
import random
from typing import Callable, ContextManager, Sequence

from nova_rpc_pin.cli.upgrade.client import Reply
from nova_rpc_pin.programs.ask_nova import REASONS
from rigs.juju.cli import CommandLine
from rigs.juju.entities import Unit
from rigs.simulated import simulated_cloud
from rigs.simulated.charms import STORE
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.operations import Operation
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.world import Effect
from rigs.workstation import Killed, SimulatedWorkstation

from .. import Broken
from ..run import UPGRADES, Run, random_layout
from ..users import Users

_MOST_KILLS, _MOST_RUNS = 12, 20


def simulate(seed: int, say: Callable[[str], None] = lambda _: None) -> int:
    """Raises if a promise is broken. Returns the number of hooks that it took."""
    rng = random.Random(seed)
    layout = random_layout(rng, [*UPGRADES[:-1], ("yoga", "antelope")])
    say(str(layout))
    with simulated_cloud(layout, wake_leader=rng.random() < 0.5) as cloud:
        KilledRun(cloud, rng, say).play()
        return sum(cloud.model.hooks.values())


class KilledRun(Run):
    """It is also the back end of the command's `juju`, so that every hook and job is taken in a random order."""

    def play(self) -> None:
        self.options["enforce-order"] = self.rng.random() < 0.5  # Which must never refuse the command.
        self._deploy()
        self._users, self._kills, self._rate = Users(self.cloud, self.rng, self.say), 0, 0.0
        # Hosts that the command has just found idle, and the operations begun there since. No look can see those.
        self._unseen: dict[Machine, list[Operation]] = {}
        self._pass_time(self.cloud.world.start_seconds)  # For the API, which has only just started.
        theirs = self._disable_one()
        self.cloud.world.observers.append(self._on_effect)
        self._run_until_it_ends()
        self._rest()
        disabled = self.cloud.nova.disabled()
        drained = [machine for machine in self._machines() if machine.haproxy and machine.haproxy.states]
        if why := self._unfinished() or disabled != theirs or drained:
            raise Broken(
                6, f"the command has ended, but {why}: disabled {disabled}, out of haproxy {drained}"
            )

    def _disable_one(self) -> dict[str, str]:
        theirs = {"nova-compute/1": "for repairs"} if self.rng.random() < 0.3 else {}
        for unit, reason in theirs.items():
            self.cloud.nova.disable(unit, reason)
        return theirs

    def _run_until_it_ends(self) -> None:
        for _ in range(_MOST_RUNS):
            self._rate = self.rng.choice((0.002, 0.01, 0.03)) if self._kills < _MOST_KILLS else 0
            ended = _Workstation(self).upgrade(f"--to={self.cloud.layout.target}", "--yes")
            self.say(ended.out.partition("Steps:")[2].rpartition("\n\n2")[2] + ended.err)
            if ended.code == 0:
                return
            if ended.code is None:
                self._after_a_kill()
            elif "busy" in ended.err:
                self._end_every_operation()
            else:
                raise Broken(6, f"nothing was wrong, and the command stopped: {ended.err}")
        raise Broken(9, f"the command has not ended in {_MOST_RUNS} runs")

    def _after_a_kill(self) -> None:
        """What it had asked of Juju goes on. The next run must look at a host again before it stops it."""
        self._kills, self._rate = self._kills + 1, 0
        self.say("operator: kills the command")
        stopping = {self.cloud.machine(unit.name) for unit in self.operator.principals() if unit.tasks}
        self._unseen = {machine: begun for machine, begun in self._unseen.items() if machine in stopping}
        for _ in range(self.rng.choice((0, 0, 5, 200))):
            self.tick()

    def _end_every_operation(self) -> None:
        for machine in self._machines():
            for operation in self.cloud.operations.on(machine.hostname):
                operation.finish()

    def tick(self) -> None:
        if self.rng.random() < self._rate:
            raise Killed
        self._users.maybe_act()
        for machine, begun in self._unseen.items():
            begun += self.cloud.operations.on(machine.hostname)
        self._step()

    def _hook(self, unit: Unit) -> None:
        task = unit.tasks[0] if unit.tasks else None
        super()._hook(unit)
        if task and task.action == "drain-host" and task.status == "completed":
            self._unseen[self.cloud.machine(unit.name)] = []

    def _on_effect(self, effect: Effect) -> None:
        machine = effect.machine
        if effect.kind == "drain":
            rows = (row for cell in self.cloud.databases.cells.values() for row in cell.rows.values())
            out = [row.host for row in rows if row.disabled_reason in REASONS.values()]
            if len(out) > int(self.options["batch-size"]):
                raise Broken(4, f"{out} are disabled at once")
        if (effect.kind, effect.subject, effect.cause) == ("stop", "nova-compute", "principal"):
            for operation in self.cloud.operations.last_ruined:
                if operation not in self._unseen.get(machine, ()):
                    raise Broken(4, f"{machine} was paused under {operation}")
        if (effect.kind, effect.subject) == ("stop", "apache2") and effect.cause == "principal":
            others = [other for other in self._machines() if other.haproxy and other is not machine]
            if any(machine.hostname not in other.haproxy.states for other in others):
                raise Broken(4, f"the API of {machine} was stopped while haproxy sent it requests")

    # As a back end.

    def changing(self) -> ContextManager[None]:
        return contextlib.nullcontext()

    def wait(self, units: list[Unit], done: Callable[[], bool], timeout: float | None) -> bool:
        while not done():
            self.tick()
        return True


class _Workstation(SimulatedWorkstation):
    def __init__(self, run: KilledRun) -> None:
        super().__init__(run.cloud)
        self._run = run

    def call(self, words: Sequence[str], meanwhile: Callable[[], None]) -> Reply:
        return Reply(*CommandLine(self._run, STORE)(words))

    def sleep(self, seconds: float) -> None:
        """Now and then the cloud is slow, and has run hardly a hook by the next call."""
        cloud: SimulatedCloud = self.cloud
        end = cloud.world.now + seconds
        for _ in range(self._run.rng.choice((1, 10, 1000))):
            if cloud.world.now < end:
                self._run.tick()
        cloud.world.now = max(cloud.world.now, end)
