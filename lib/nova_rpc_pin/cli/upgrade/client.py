"""The operator's `juju` command, of version 2.9 or 3. Every call is a list of words, and none meets a shell."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
import time
from dataclasses import dataclass, field
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ...errors import InputError
from ...plan.juju_status import JujuStatus
from ...plan.progress import Progress
from ...plan.steps import Action
from ...text import printable, spelled
from .. import rpc_status, status_document

# The pauses between tries, for about five minutes: as long as a controller takes to restart or to fail over.
_RETRY_SECONDS = (2, 5, 10, 20, 30, 60, 60, 60, 60)
# Juju gives its errors no codes. These are its words for one that may pass.
_PASSING = re.compile(
    "unable to connect to API|connection is shut down|connection (refused|reset)|open timed out|i/o timeout|"
    "broken pipe|unexpected EOF|upgrade in progress|try again"
)
_NOT_QUEUED = re.compile(r"(?:failed to schedule any tasks|could not be scheduled):\n((?:.+\n?)+)")


class Stopped(Exception):
    """The upgrade cannot go on. The message names the cause, and what to do."""


class Refusal(Stopped):
    """`juju` answered with an error that will not pass."""


class Reply(NamedTuple):
    code: int
    out: str
    err: str


class Workstation:
    """Where the command runs: its `juju` program, and its clock."""

    def run(self, words: Sequence[str], meanwhile: Callable[[], None]) -> Reply:
        try:
            # In a session of its own, so that Ctrl-C reaches only us.
            process = subprocess.Popen(
                ["juju", *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(
                f"cannot run `juju` ({error.strerror}): run this where your Juju client is"
            ) from None
        with process:
            try:
                return self._outcome(process, meanwhile)
            finally:
                process.kill()

    def _outcome(self, process: subprocess.Popen[str], meanwhile: Callable[[], None]) -> Reply:
        while True:
            try:
                out, err = process.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                meanwhile()
            else:
                return Reply(process.returncode, out, err)

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


@dataclass(frozen=True)
class Answer:
    """Of one unit to an action."""

    fault: str = ""
    results: Mapping[str, Any] = field(default_factory=dict)


class Juju:
    """Every command that it is given does no harm when it is repeated, so any may be tried again."""

    def __init__(self, workstation: Workstation, model: str | None, note: Callable[[str], None]) -> None:
        self.now, self._workstation, self._note = workstation.now, workstation, note
        self.meanwhile: Callable[[], None] = lambda: None  # Called every second or so, in any long wait.
        self._retries: Sequence[int] = ()  # Nothing is at stake yet.
        version = re.match(r"([0-9]+)\.([0-9]+)", self._call(["version"]).out.strip())
        if not version or not (2, 9) <= (int(version[1]), int(version[2])) < (4, 0):
            raise InputError("this needs a `juju` client of version 2.9 or 3")
        self.major = int(version[1])
        # Named in every call, so that a `juju switch` in another terminal cannot turn this run on another cloud.
        self.model = model or self._call(["switch"]).out.strip()

    def be_patient(self) -> None:
        """From now on, an error that may pass is tried again."""
        self._retries = _RETRY_SECONDS

    def sleep(self, seconds: float) -> None:
        self._workstation.sleep(seconds)
        self.meanwhile()

    def status(self) -> JujuStatus:
        return status_document.read(self._json(self._in_model(["status", "--format=json"])))

    def command(self, line: str) -> None:
        """One of a plan's."""
        self._in_model(shlex.split(spelled(line, self.major))[1:])

    def run(self, action: Action) -> dict[str, Answer]:
        """On all its units in one call. Juju's exit code says nothing of how each fared."""
        verb = "run" if self.major >= 3 else "run-action"
        params = [f"{key}={value}" for key, value in action.params]
        words = [
            verb,
            f"--model={self.model}",
            "--wait=2h",
            "--format=json",
            *action.units,
            action.name,
            *params,
        ]
        reply = self._call(words, answered=lambda reply: bool(_tasks(reply)))
        answers = {str(task.get("unit") or task.get("UnitId")): _answer(task) for task in _tasks(reply)}
        if len(action.units) == 1 == len(answers):  # `app/leader` answers under its own name.
            return dict(zip(action.units, answers.values()))
        missing = Answer(f"Juju did not run {action.name} there: {_error(reply)}")
        return {unit: answers.get(unit, missing) for unit in action.units}

    def ask(self, action: Action) -> Mapping[str, Any]:
        """The results of an action on one unit, which must succeed."""
        (answer,) = self.run(action).values()
        if answer.fault:
            raise Stopped(f"{action.name} failed on {action.units[0]}: {answer.fault}")
        return answer.results

    def progress(self, leader: str) -> Progress:
        first = self.page(leader, 1)
        others = [self.page(leader, number) for number in range(2, rpc_status.count(first) + 1)]
        return rpc_status.read([first, *others])

    def page(self, leader: str, number: int) -> rpc_status.Page:
        results = self.ask(Action("rpc-status", (leader,), (("format", "json"), ("page", str(number)))))
        return rpc_status.page_in(str(results.get("status")))

    def _in_model(self, words: Sequence[str]) -> Reply:
        return self._call([words[0], f"--model={self.model}", *words[1:]])

    def _call(
        self, words: Sequence[str], answered: Callable[[Reply], bool] = lambda reply: not reply.code
    ) -> Reply:
        for pause in (*self._retries, None):
            reply = self._workstation.run(words, lambda: self.meanwhile())
            if answered(reply):
                return reply
            why = f"`juju {words[0]}` failed: {_error(reply)}"
            if not _PASSING.search(_complaint(reply)):
                raise Refusal(why)
            if pause is None:
                raise Stopped(why)
            self._note(f"{why}. Trying again in {pause} s")
            self.sleep(pause)
        raise AssertionError("the last try returns or raises")

    def _json(self, reply: Reply) -> dict[str, Any]:
        try:
            return dict(json.loads(reply.out))
        except (ValueError, TypeError, RecursionError):
            raise Stopped("the answer of `juju` is not JSON") from None


def _document(reply: Reply) -> dict[str, Any]:
    """Return the JSON that `juju` printed, or an empty mapping if it printed none."""
    try:
        return dict(json.loads(reply.out))
    except (ValueError, TypeError, RecursionError):
        return {}


def _tasks(reply: Reply) -> list[dict[str, Any]]:
    """Return the tasks that have ended. Juju prints `{}` beside any error, so JSON alone is no answer."""
    return [task for task in _document(reply).values() if isinstance(task, dict) and "status" in task]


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
    fault = (
        "" if task["status"] == "completed" else str(task.get("message") or f"its status is {task['status']}")
    )
    return Answer(printable(fault, 2000), results if isinstance(results, dict) else {})
