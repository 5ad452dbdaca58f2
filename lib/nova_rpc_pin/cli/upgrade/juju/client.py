"""A wrapper for the operator's `juju` client, of version 2.9 or 3. Every call has a deadline, and uses no shell."""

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
from ..stops import FIX_THEN_AGAIN, LostControl, Refusal
from .workstation import Reply, Workstation

# Transient errors are retried for as long as a Juju controller takes to restart or fail over. This is also the time
# limit for any call other than an action.
PATIENCE_SECONDS = 300
ACTION_SECONDS = 7200
_LONGEST_PAUSE_SECONDS = 20
# Juju's errors have no codes, so a transient error is recognised by these phrases.
_PASSING = re.compile(
    "unable to connect to API|connection is shut down|connection (refused|reset)|open timed out|i/o timeout|"
    "broken pipe|unexpected EOF|upgrade in progress|try again|could not determine leader|no route to host"
)
_DROPPED = re.compile("connection is shut down|connection reset|broken pipe|unexpected EOF")
# If a call lasted this long before its connection was dropped, it is assumed to have reached the controller.
_CONNECTED_SECONDS = 30
_TIMED_OUT = re.compile("timed out waiting for results|timeout reached")
_NOT_QUEUED = re.compile(r"(?:failed to schedule any tasks|could not be scheduled):\n((?:.+\n?)+)")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class ActionAnswer:
    """One unit's answer to an action. `fault` is empty if the action succeeded."""

    fault: str = ""
    results: Mapping[str, Any] = field(default_factory=dict)


class Juju:
    """The `juju` client. Every command that it is given must be safe to repeat, because any call may be retried."""

    def __init__(self, workstation: Workstation, note: Callable[[str], None]) -> None:
        self.now, self._workstation, self._note = workstation.now, workstation, note
        self.major, self.model = 3, ""
        # If true, transient errors are retried. It stays false until the first status has been read.
        self.is_patient = False
        self._cut: LostControl | None = None

    async def connect(self, model: str | None) -> None:
        version = re.match(r"([0-9]+)\.([0-9]+)", (await self._call(["version"])).out.strip())
        if not version or not (2, 9) <= (int(version[1]), int(version[2])) < (4, 0):
            raise InputError("this needs a `juju` client of version 2.9 or 3")
        self.major = int(version[1])
        # Every call names the model, so that a `juju switch` elsewhere cannot redirect this run to another cloud.
        self.model = model or (await self._call(["switch"])).out.strip()

    async def status(self, *names: str) -> JujuStatus:
        """Return the status of these applications and units, or of the whole model if none is named."""
        document = _document(await self._call(self._in_model("status", "--format=json", *names)))
        if not document:
            raise Refusal("the answer of `juju status` is not JSON", FIX_THEN_AGAIN)
        return status_document.read(document)

    async def command(self, line: str) -> None:
        """Run one of a plan's commands."""
        await self._call(self._in_model(*shlex.split(spelled(line, self.major))[1:]))

    async def options(self, application: str, names: Collection[str]) -> dict[str, str]:
        """Return the named options' values, as Juju prints them. Options that the application lacks are omitted."""
        settings = _document(await self._call(self._in_model("config", "--format=json", application))).get(
            "settings"
        )
        if not isinstance(settings, dict):
            raise Refusal(f"the answer of `juju config {application}` has no settings", FIX_THEN_AGAIN)
        values = {name: settings[name].get("value", "") for name in names if name in settings}
        return {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()
        }

    async def run(self, unit: str, action: Action, seconds: int = ACTION_SECONDS) -> ActionAnswer:
        """Run the action on one unit. The result is read from the task, since Juju's exit code does not reflect it."""
        if isinstance(action, Script):
            return await self._execute(unit, action.name)
        params = (f"{key}={value}" for key, value in action.params)
        verb = "run" if self.major >= 3 else "run-action"
        words = self._in_model(verb, f"--wait={seconds}s", "--format=json", unit, action.name, *params)
        reply = await self._call(
            words, seconds, lambda reply: bool(_task(reply) or _TIMED_OUT.search(reply.err))
        )
        task = _task(reply)
        return _answer(task) if task else ActionAnswer(f"{action.name} did not end within {seconds} s")

    async def _execute(self, unit: str, line: str) -> ActionAnswer:
        """Run a shell command on the unit. Juju itself times the command out after five minutes."""
        words = self._in_model("exec" if self.major >= 3 else "run", "--unit", unit, line)
        reply = await self._call(
            words, PATIENCE_SECONDS, lambda reply: not reply.code or not _PASSING.search(_complaint(reply))
        )
        output = reply.err.rpartition("ERROR ")[0] if "ERROR " in reply.err else reply.err
        return ActionAnswer((cause_in(output) or _error(reply)) if reply.code else "")

    async def cancel_queued(self, units: Collection[str], actions: Collection[str]) -> int:
        """Cancel the pending tasks of these actions on these units, and return how many there were."""
        queued = [
            str(task["id"])
            for task in await self._tasks(units)
            if task.get("status") == "pending" and task.get("unit") in units and task.get("action") in actions
        ]
        if queued:
            await self._call(self._in_model("cancel-task" if self.major >= 3 else "cancel-action", *queued))
        return len(queued)

    async def _tasks(self, units: Collection[str]) -> list[dict[str, Any]]:
        """Return a list that includes these units' pending tasks, in the shape that Juju 2.9 uses.

        Juju 2.9's command fails if the model has never had a task, which is treated as an empty list.
        """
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
        """Run `juju` until `answered` accepts its reply, retrying transient errors if `is_patient` is set.

        `wait` is the number of seconds that the command itself is told to wait. Raise `Refusal` on a permanent error.
        Raise `LostControl` if Juju stays out of reach, and from then on in every call.
        """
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
                self._cut = LostControl(why, "Once `juju status` answers, run the same command again.")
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
    """Return the task, if it has ended. Juju prints `{}` along with any error, so valid JSON alone proves nothing."""
    tasks = (task for task in _document(reply).values() if isinstance(task, dict))
    return next((task for task in tasks if task.get("status") not in (None, "pending", "running")), None)


def _complaint(reply: Reply) -> str:
    """Return what `juju` says went wrong, without the lines of progress that come before it.

    Juju does not treat an action that cannot be queued as an error. Juju 3 lists the reasons under a separate heading,
    and 2.9 puts them among the results.
    """
    reasons = _document(reply).get("errors")
    if isinstance(reasons, dict):
        return "; ".join(map(str, reasons.values()))
    listed = _NOT_QUEUED.search(reply.err)
    return listed[1] if listed else reply.err.rpartition("ERROR ")[2]


def _error(reply: Reply) -> str:
    return printable(_complaint(reply)) or f"exit code {reply.code}"


def _answer(task: Mapping[str, Any]) -> ActionAnswer:
    results = task.get("results")
    results = results if isinstance(results, dict) else {}
    if task["status"] == "completed":
        return ActionAnswer("", results)
    message = str(task.get("message") or f"its status is {task['status']}")
    # Our own actions fail with a complete message. For a stock charm's action, or one that crashed, the cause is in its
    # stderr or traceback.
    if "traceback" in results or message.startswith("exit status"):
        output = (results.get("stderr") or results.get("Stderr"), results.get("traceback"))
        message = next(filter(None, (cause_in(str(text or "")) for text in output)), message)
    return ActionAnswer(printable(message, 2000), results)


def cause_in(output: str) -> str:
    """Return the line of a failed program's output that is likeliest to name the cause, without any password."""
    lines = [line.strip() for line in output[-20_000:].splitlines() if line.strip()]
    of_apt = [line for line in lines if line.startswith("E: ")]
    return printable(without_passwords((of_apt[:1] or lines[-1:] or [""])[0][:2000]), 240)


def without_passwords(text: str) -> str:
    return _CREDENTIALS.sub("", text)
