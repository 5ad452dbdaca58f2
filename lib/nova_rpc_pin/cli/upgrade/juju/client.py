"""The operator's `juju` command, of version 2.9 or 3. Every call is a list of words, and has a deadline."""

from __future__ import annotations

import asyncio
import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Callable, Collection, Mapping, Sequence

from ....errors import InputError
from ....plan.juju_status import JujuStatus
from ....plan.steps import Action, Script
from ....text import printable, spelled
from ... import status_document
from ..stops import FIX_THEN_AGAIN, Cut, Refusal
from .workstation import Reply, Workstation

# As long as a controller takes to restart or to fail over. It is also the longest that any call but an action takes.
PATIENCE_SECONDS = 300
ACTION_SECONDS = 7200
_LONGEST_PAUSE_SECONDS = 20
# Juju gives its errors no codes. These are its words for one that may pass.
_PASSING = re.compile(
    "unable to connect to API|connection is shut down|connection (refused|reset)|open timed out|i/o timeout|"
    "broken pipe|unexpected EOF|upgrade in progress|try again|could not determine leader|no route to host"
)
_DROPPED = re.compile("connection is shut down|connection reset|broken pipe|unexpected EOF")
# A call that has lasted this long before its connection was dropped had reached the controller.
_CONNECTED_SECONDS = 30
_TIMED_OUT = re.compile("timed out waiting for results|timeout reached")
_NOT_QUEUED = re.compile(r"(?:failed to schedule any tasks|could not be scheduled):\n((?:.+\n?)+)")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class Answer:
    """What one unit has answered to an action."""

    fault: str = ""
    results: Mapping[str, Any] = field(default_factory=dict)


class Juju:
    """Every command that it is given does no harm when it is repeated, so any may be tried again."""

    def __init__(self, workstation: Workstation, note: Callable[[str], None]) -> None:
        self.now, self._workstation, self._note = workstation.now, workstation, note
        self.major, self.model = 3, ""
        self.is_patient = False  # Until something is at stake, an error that may pass is not tried again.
        self._cut: Cut | None = None

    async def connect(self, model: str | None) -> None:
        version = re.match(r"([0-9]+)\.([0-9]+)", (await self._call(["version"])).out.strip())
        if not version or not (2, 9) <= (int(version[1]), int(version[2])) < (4, 0):
            raise InputError("this needs a `juju` client of version 2.9 or 3")
        self.major = int(version[1])
        # It is named in every call, so that a `juju switch` elsewhere cannot turn this run on another cloud.
        self.model = model or (await self._call(["switch"])).out.strip()

    async def status(self, *names: str) -> JujuStatus:
        """Return the status of these applications and units, or with none of the whole model."""
        document = _document(await self._call(self._in_model("status", "--format=json", *names)))
        if not document:
            raise Refusal("the answer of `juju status` is not JSON", FIX_THEN_AGAIN)
        return status_document.read(document)

    async def command(self, line: str) -> None:
        """Run one of a plan's commands."""
        await self._call(self._in_model(*shlex.split(spelled(line, self.major))[1:]))

    async def options(self, application: str, names: Collection[str]) -> dict[str, str]:
        """Return the values of those of these options that the application has, as Juju spells them."""
        settings = _document(await self._call(self._in_model("config", "--format=json", application))).get(
            "settings"
        )
        if not isinstance(settings, dict):
            raise Refusal(f"the answer of `juju config {application}` has no settings", FIX_THEN_AGAIN)
        values = {name: settings[name].get("value", "") for name in names if name in settings}
        return {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()
        }

    async def run(self, unit: str, action: Action, seconds: int = ACTION_SECONDS) -> Answer:
        """Run the action on one unit. Juju's exit code says nothing of how that has fared."""
        if isinstance(action, Script):
            return await self._execute(unit, action.name)
        params = (f"{key}={value}" for key, value in action.params)
        verb = "run" if self.major >= 3 else "run-action"
        words = self._in_model(verb, f"--wait={seconds}s", "--format=json", unit, action.name, *params)
        reply = await self._call(
            words, seconds, lambda reply: bool(_task(reply) or _TIMED_OUT.search(reply.err))
        )
        task = _task(reply)
        return _answer(task) if task else Answer(f"{action.name} did not end within {seconds} s")

    async def _execute(self, unit: str, line: str) -> Answer:
        """Juju itself gives up on it after five minutes."""
        words = self._in_model("exec" if self.major >= 3 else "run", "--unit", unit, line)
        reply = await self._call(
            words, PATIENCE_SECONDS, lambda reply: not reply.code or not _PASSING.search(_complaint(reply))
        )
        output = reply.err.rpartition("ERROR ")[0] if "ERROR " in reply.err else reply.err
        return Answer((cause_in(output) or _error(reply)) if reply.code else "")

    async def cancel_queued(self, units: Collection[str], actions: Collection[str]) -> int:
        """Cancel these units' tasks of these actions that have not begun, and return how many there were."""
        queued = [
            str(task["id"])
            for task in await self._tasks(units)
            if task.get("status") == "pending" and task.get("unit") in units and task.get("action") in actions
        ]
        if queued:
            await self._call(self._in_model("cancel-task" if self.major >= 3 else "cancel-action", *queued))
        return len(queued)

    async def _tasks(self, units: Collection[str]) -> list[dict[str, Any]]:
        """Return tasks as Juju 2.9 lists them. It fails if there has never been one."""
        if self.major < 3:
            words = self._in_model("show-action-status", "--format=json")
            reply = await self._call(
                words, answered=lambda reply: not reply.code or "no actions" in reply.err
            )
            return _document(reply).get("actions", [])
        words = self._in_model(
            "operations", f"--units={','.join(units)}", "--status=pending", "--format=json"
        )
        return [
            {**task, "id": id_, "unit": task.get("host"), "action": operation.get("action", task).get("name")}
            for operation in _document(await self._call(words)).values()
            for id_, task in operation.get("tasks", {}).items()
        ]

    def _in_model(self, verb: str, *words: str) -> list[str]:
        return [verb, f"--model={self.model}", *words]

    async def _call(
        self,
        words: Sequence[str],
        wait: int = 0,
        answered: Callable[[Reply], bool] = lambda reply: not reply.code,
    ) -> Reply:
        """`wait` is the time for which the call itself is told to wait."""
        pause, give_up_at = 2, self.now() + wait + PATIENCE_SECONDS
        while not self._cut:
            began = self.now()
            reply = await self._try(words, max(wait, give_up_at - self.now()))
            if reply and answered(reply):
                return reply
            why = (
                f"`juju {words[0]}` failed: {_error(reply)}" if reply else f"`juju {words[0]}` gave no answer"
            )
            if reply and not _PASSING.search(_complaint(reply)):
                raise Refusal(why, FIX_THEN_AGAIN)
            if reply and _DROPPED.search(_complaint(reply)) and self.now() - began > _CONNECTED_SECONDS:
                pause, give_up_at = 2, self.now() + PATIENCE_SECONDS  # This is a new outage.
            give_up_at = min(give_up_at, self.now() + PATIENCE_SECONDS)
            if not self.is_patient or self.now() + pause >= give_up_at:
                self._cut = Cut(why, "Once `juju status` answers, run the same command again.")
                break
            self._note(f"{why}. Trying again in {pause} s.")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        raise self._cut

    async def _try(self, words: Sequence[str], seconds: float) -> Reply | None:
        try:
            return await asyncio.wait_for(self._workstation.juju(words), seconds + 1)
        except asyncio.TimeoutError:
            return None


def _document(reply: Reply) -> dict[str, Any]:
    """Return the JSON object that `juju` printed, or an empty one if it printed none."""
    try:
        document = json.loads(reply.out)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _task(reply: Reply) -> dict[str, Any] | None:
    """Return the task, if it has ended. Juju prints `{}` beside any error, so JSON alone is no answer."""
    tasks = (task for task in _document(reply).values() if isinstance(task, dict))
    return next((task for task in tasks if task.get("status") not in (None, "pending", "running")), None)


def _complaint(reply: Reply) -> str:
    """Return what `juju` says went wrong, without the lines of progress that come before it.

    An action that cannot be queued is no error to it. Juju 3 then lists the reasons under a heading of their own,
    and 2.9 puts them among the results.
    """
    reasons = _document(reply).get("errors")
    if isinstance(reasons, dict):
        return "; ".join(map(str, reasons.values()))
    listed = _NOT_QUEUED.search(reply.err)
    return listed[1] if listed else reply.err.rpartition("ERROR ")[2]


def _error(reply: Reply) -> str:
    return printable(_complaint(reply)) or f"exit code {reply.code}"


def _answer(task: Mapping[str, Any]) -> Answer:
    results = task.get("results")
    results = results if isinstance(results, dict) else {}
    if task["status"] == "completed":
        return Answer("", results)
    message = str(task.get("message") or f"its status is {task['status']}")
    # Our own actions fail with a whole message. A stock charm's, or one that has crashed, has its cause elsewhere.
    if "traceback" in results or message.startswith("exit status"):
        output = (results.get("stderr") or results.get("Stderr"), results.get("traceback"))
        message = next(filter(None, (cause_in(str(text or "")) for text in output)), message)
    return Answer(printable(message, 2000), results)


def cause_in(output: str) -> str:
    """Return the line of a failed program's output that is likeliest to name the cause, without any password."""
    lines = [line.strip() for line in output[-20_000:].splitlines() if line.strip()]
    of_apt = [line for line in lines if line.startswith("E: ")]
    return printable(without_passwords((of_apt[:1] or lines[-1:] or [""])[0][:2000]), 240)


def without_passwords(text: str) -> str:
    return _CREDENTIALS.sub("", text)
