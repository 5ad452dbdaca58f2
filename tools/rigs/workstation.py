"""Runs `nova-rpc-pin upgrade` in this process, against the stand-in for Juju and on a simulated cloud's clock.

The command's event loop never really waits. Whenever it would, the cloud runs its hooks and jobs instead, until one of
the command's calls has its answer or one of its timers is due.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import io
import math
import selectors
import signal
from dataclasses import dataclass
from typing import Callable, Iterator, Mapping, Sequence

from nova_rpc_pin.cli import arguments
from nova_rpc_pin.cli.upgrade import command
from nova_rpc_pin.cli.upgrade.juju.workstation import OpenStack, Reply, Response, Workstation
from rigs.juju.cli import Pending
from rigs.juju.entities import Machine, Task, Unit
from rigs.simulated.cloud import UPDATE_STATUS_SECONDS, SimulatedCloud
from rigs.simulated.openstack.api import USER

CALL_SECONDS = 1
REQUEST_SECONDS = 0.3
UPGRADE_SECONDS = 60
# An observer returns this for a call that never ends.
HANGS = Reply(-1, "", "")


class _Killed(BaseException):
    """Raised to end the command at once, as SIGKILL would."""


@dataclass(frozen=True)
class Ended:
    code: int | None  # The exit code, or None if the command was killed.
    out: str
    err: str


@contextlib.contextmanager
def _in_the_foreground() -> Iterator[None]:
    """Stop ignoring SIGINT and SIGHUP within the block.

    The tests may run in the background or under nohup, where the command would go on ignoring these signals.
    """
    ignored = [n for n in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, signal.SIG_DFL)
    try:
        yield
    finally:
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)


class SimulatedWorkstation(Workstation):
    def __init__(self, cloud: SimulatedCloud) -> None:
        self.cloud = cloud
        self.calls: list[Sequence[str]] = []
        # Each observer sees a `juju` call before it is made, and may return a reply in place of Juju's.
        self.observers: list[Callable[[Sequence[str]], Reply | None]] = []
        self.shell_calls: list[tuple[str, Mapping[str, str]]] = []
        self.shell_answers: Callable[[str, Mapping[str, str]], Reply] = lambda *_: Reply(0, "", "")
        self.upgrade_seconds: Callable[[str], float] = lambda unit: UPGRADE_SECONDS
        self._waits: dict[asyncio.Future[None], Pending] = {}
        # A hook takes effect at once. Its machine then stays locked, and its result is withheld, until the time at
        # which the hook would have ended.
        self._locked_until: dict[Machine, float] = {}
        self._ends: dict[Task, float] = {}
        self._is_dead = False

    def upgrade(self, *words: str) -> Ended:
        options = arguments.parser().parse_args(["upgrade", *words])
        out, err, code, self._is_dead = io.StringIO(), io.StringIO(), None, False
        killable = contextlib.suppress(_Killed)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), _in_the_foreground(), killable:
            code = command.upgrade(options, self)
        self._is_dead = True
        return Ended(code, out.getvalue(), err.getvalue())

    def kill(self) -> None:
        """End the command at once, as SIGKILL would. The actions that it has queued still run."""
        self._is_dead = True

    def handles(self, number: int) -> bool:
        """Return whether the command is listening for this signal, so that sending it would not end the tests."""
        return not self._is_dead and inspect.isfunction(signal.getsignal(number))

    def has_actions_under_way(self) -> bool:
        return any(until > self.now() for until in self._locked_until.values())

    def let_actions_end(self) -> None:
        """Advance the clock to the end of the actions that have taken effect but whose time has not yet passed."""
        self.advance(max(self._locked_until.values(), default=0))

    # What the command sees.

    def now(self) -> float:
        return self.cloud.world.now

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        loop, origin = asyncio.SelectorEventLoop(_Selector(self._wait)), self.now()
        loop.time = lambda: self.now() - origin
        return loop

    async def juju(self, words: Sequence[str]) -> Reply:
        await asyncio.sleep(self.seconds_of(words))
        reply = self.observed(words)
        if reply is HANGS:
            await asyncio.Future()
        if reply:
            return reply
        self.calls.append(words)
        begun = self.cloud.command_line.begin(words)
        if isinstance(begun, Pending):
            begun = begun.reply(ended=await self._has_ended(begun))
        return Reply(*begun)

    def openstack(self, cloud: str | None) -> OpenStack:
        return _SimulatedOpenStack(self)

    async def shell(self, command: str, variables: Mapping[str, str]) -> Reply:
        await asyncio.sleep(CALL_SECONDS)
        self.shell_calls.append((command, variables))
        return self.shell_answers(command, variables)

    def seconds_of(self, words: Sequence[str]) -> float:
        """Return the seconds that this call takes, not counting the action that it waits for."""
        return CALL_SECONDS

    def observed(self, words: Sequence[str]) -> Reply | None:
        replies = (observer(words) for observer in list(self.observers) if not self._is_dead)
        reply = next(filter(None, replies), None)
        return HANGS if self._is_dead else reply

    async def _has_ended(self, pending: Pending) -> bool:
        answered = asyncio.get_running_loop().create_future()
        self._waits[answered] = pending
        try:
            await asyncio.wait([answered], timeout=pending.seconds)
        finally:
            del self._waits[answered]
        return answered.done()

    # What the cloud does meanwhile.

    def _wait(self, seconds: float) -> None:
        if self._is_dead:
            raise _Killed
        self.advance(self.now() + seconds + 1e-5, lambda: self._deliver() or self._is_dead)

    def _deliver(self) -> bool:
        """Wake each call whose answer has come, and return whether there was any."""
        due = [
            wait for wait, pending in self._waits.items() if not wait.done() and self._is_answered(pending)
        ]
        for wait in due:
            wait.set_result(None)
        return bool(due)

    def _is_answered(self, pending: Pending) -> bool:
        """Return whether all the call's tasks have ended.

        No result comes from a machine that lost power in an action.
        """
        return all(
            task.done
            and (
                task.status == "cancelled" or (unit.machine.powered and self._ends.get(task, 0) <= self.now())
            )
            for unit, task in pending.tasks.items()
        )

    def advance(self, end: float, is_woken: Callable[[], bool] = bool) -> None:
        """Run the cloud until the time `end`, or until `is_woken()` is true."""
        world = self.cloud.world
        while not is_woken() and world.now < end:
            if self.work():
                continue
            beat = (world.now // UPDATE_STATUS_SECONDS + 1) * UPDATE_STATUS_SECONDS
            unlocked = (until for until in self._locked_until.values() if until > world.now)
            self.pass_time(min(end, beat, self.cloud.jobs.next_due() or math.inf, *unlocked) - world.now)

    def pass_time(self, seconds: float) -> None:
        world = self.cloud.world
        if (world.now + seconds) // UPDATE_STATUS_SECONDS > world.now // UPDATE_STATUS_SECONDS:
            self.cloud.model.update_status()
        world.now += max(0.0, seconds)

    def work(self) -> bool:
        """Run one hook or job, and return whether any was due."""
        if units := self.runnable():
            self.run_hook(units[0], self.cloud.hooks.step_or_raise)
        elif jobs := self.cloud.jobs.due():
            self.cloud.jobs.step(jobs[0])
        else:
            return False
        self.cloud.world.raise_held()
        return True

    def runnable(self) -> list[Unit]:
        model = self.cloud.model
        model.expire_leases()
        return [unit for unit in model.runnable() if self._locked_until.get(unit.machine, 0) <= self.now()]

    def run_hook(self, unit: Unit, step: Callable[[Unit], object]) -> None:
        """Run the unit's next hook, and lock its machine for the time that the hook would take.

        A hook that sleeps moves the shared clock, so the clock is put back for the sake of the other machines.
        """
        world, task = self.cloud.world, unit.tasks[0] if unit.tasks else None
        world.slept = 0.0
        step(unit)
        world.now -= world.slept
        seconds = world.slept + (
            self.upgrade_seconds(unit.name) if task and task.action == "openstack-upgrade" else 0
        )
        if seconds:
            self._locked_until[unit.machine] = world.now + seconds
        if seconds and task:
            self._ends[task] = world.now + seconds


class _SimulatedOpenStack(OpenStack):
    user = USER

    def __init__(self, station: SimulatedWorkstation) -> None:
        self._station = station

    async def request(self, service: str, method: str, path: str, body: object = None) -> Response:
        """Send an API request. The observers see it as a call, and a reply from one makes it time out."""
        await asyncio.sleep(REQUEST_SECONDS)
        if self._station.observed([service, method, path]):
            await asyncio.sleep(240)
            return Response(0, fault="no answer has come")
        return Response(*self._station.cloud.api.answer(method, path, body))


class _Selector(selectors.SelectSelector):
    """A selector that advances the simulation instead of blocking.

    Real signals still arrive, through the loop's pipe.
    """

    def __init__(self, wait: Callable[[float], None]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> list:
        ready = super().select(0)
        if not ready and timeout != 0:
            assert timeout is not None, "the command waits with no deadline"
            self._wait(timeout)
        return ready
