"""Where the command runs: its programs and its clock. The tests put a simulated one in its place."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from typing import Any, Mapping, NamedTuple, Sequence

from ....errors import InputError


class Reply(NamedTuple):
    code: int
    out: str
    err: str


class Response(NamedTuple):
    status: int  # 0 if none has come.
    body: Mapping[str, Any] = {}
    fault: str = ""


class OpenStack:
    """The cloud's public APIs, as the operator."""

    user = ""  # Our account's ID, once a request has been made.

    async def request(self, service: str, method: str, path: str, body: object = None) -> Response:
        raise NotImplementedError


class Workstation:
    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def now(self) -> float:
        return time.time()

    async def juju(self, words: Sequence[str]) -> Reply:
        try:
            return await _run(["juju", *words], {})
        except OSError as error:
            raise InputError(
                f"cannot run `juju` ({error.strerror}): run this where your Juju client is"
            ) from None

    def openstack(self, cloud: str | None) -> OpenStack:
        try:
            from ..emptying.sdk import Sdk
        except ImportError:
            raise InputError("--empty-hosts needs openstacksdk: pip install '.[upgrade]'") from None
        return Sdk(cloud)

    async def shell(self, command: str, variables: Mapping[str, str]) -> Reply:
        """Run the operator's own command. What it is about comes in variables, so that no name becomes a word of it."""
        try:
            return await _run(["sh", "-c", command], variables)
        except OSError as error:
            return Reply(127, "", f"cannot run sh: {error.strerror}")


async def _run(argv: Sequence[str], variables: Mapping[str, str]) -> Reply:
    """Cancelling this kills the program. It has a session of its own, so that Ctrl-C and a hangup reach only us."""
    process = await asyncio.create_subprocess_exec(
        *argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **variables},
        start_new_session=True,
    )
    try:
        out, err = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    return Reply(process.returncode or 0, out.decode(errors="replace"), err.decode(errors="replace"))
