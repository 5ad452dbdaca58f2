"""`nova-rpc-pin upgrade` in this process, with the stand-in for its `juju`, and a simulated cloud's clock."""

from __future__ import annotations

import contextlib
import io
from dataclasses import dataclass
from typing import Callable, Sequence

from nova_rpc_pin.cli import arguments
from nova_rpc_pin.cli.upgrade import command
from nova_rpc_pin.cli.upgrade.client import Reply, Workstation
from rigs.simulated.cloud import SimulatedCloud

CALL_SECONDS = 2


class Killed(BaseException):
    """Raise this in an observer, and the command ends at once, as it would on SIGKILL."""


@dataclass(frozen=True)
class Ended:
    code: int | None  # None if it was killed.
    out: str
    err: str


class SimulatedWorkstation(Workstation):
    def __init__(self, cloud: SimulatedCloud) -> None:
        self.cloud = cloud
        self.calls: list[Sequence[str]] = []
        # Each sees a call before it is made, and may answer in Juju's place.
        self.observers: list[Callable[[Sequence[str]], Reply | None]] = []

    def run(self, words: Sequence[str], meanwhile: Callable[[], None]) -> Reply:
        self.sleep(self.seconds_of(words))
        for observer in list(self.observers):
            if reply := observer(words):
                return reply
        self.calls.append(words)
        return self.call(words, meanwhile)

    def seconds_of(self, words: Sequence[str]) -> float:
        """What this call takes, apart from the actions that it waits for."""
        return CALL_SECONDS

    def call(self, words: Sequence[str], meanwhile: Callable[[], None]) -> Reply:
        return Reply(*self.cloud.command_line(words))

    def now(self) -> float:
        return self.cloud.world.now

    def sleep(self, seconds: float) -> None:
        self.cloud.pass_time(seconds)

    def upgrade(self, *words: str) -> Ended:
        options = arguments.parser().parse_args(["upgrade", *words])
        out, err, code = io.StringIO(), io.StringIO(), None
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), contextlib.suppress(Killed):
            code = command.upgrade(options, self)
        return Ended(code, out.getvalue(), err.getvalue())
