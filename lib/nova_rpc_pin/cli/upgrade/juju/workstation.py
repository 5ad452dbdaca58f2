"""The machine that the command runs on: its programs and its clock. The tests replace it with a simulation."""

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
    status: int  # The HTTP status, or 0 if no response came.
    body: Mapping[str, Any] = {}
    fault: str = ""


class OpenStack:
    """The interface to the cloud's public APIs, with the operator's credentials."""

    user = ""  # The ID of our Keystone user. It is set by the first request.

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
        """Run the operator's own shell command.

        The host's details are passed in environment variables, so that no name is ever parsed as part of the command.
        """
        try:
            return await _run(["sh", "-c", command], variables)
        except OSError as error:
            return Reply(127, "", f"cannot run sh: {error.strerror}")


async def _run(argv: Sequence[str], variables: Mapping[str, str]) -> Reply:
    """Run a program and return its output. Cancelling this kills the program.

    The program gets its own session, so that Ctrl-C and a hangup reach only our process.
    """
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
