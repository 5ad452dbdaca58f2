"""Progress as plain lines, and the record from which the summary is made."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Callable, Iterator, Sequence

from ...errors import InputError
from ...plan.planner import Plan
from ...plan.steps import Section, Step
from ...text import counted, some
from ...views import plans
from .. import output


@dataclass
class Entry:
    """One section that has run, or is running."""

    hop: str
    what: str
    phase: str
    began: float
    units: list[str] = field(default_factory=list)
    ended: float = 0
    finished: bool = False


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


class Display:
    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self.entries: list[Entry] = []
        self.hop = ""
        self.ahead: Sequence[Section] = ()
        self._followed = ""

    def line(self, text: str) -> None:
        """A full disk must not leave a wave half done."""
        with contextlib.suppress(InputError):
            output.say(text)

    def note(self, text: str) -> None:
        self.line(f"{_moment(self.now())}  {text}")

    def begin_hop(self, plan: Plan) -> None:
        if self.hop and not plan.blockers:  # The first was shown before the run began.
            self.line("\n".join(["", *plans.verdict(plan, output.width()), ""]))
        self.hop = f"{plan.source.name} to {plan.target.name}"

    def expect(self, sections: Sequence[Section]) -> None:
        self.ahead = sections

    @contextlib.contextmanager
    def section(self, section: Section) -> Iterator[Entry]:
        entry = Entry(self.hop, section.kinds, section.phase, self.now())
        self.entries.append(entry)
        left = self.time_left()
        self.announce(f"{section.title}{f' (about {duration(left)} until the unpin)' if left else ''}")
        try:
            yield entry
            entry.finished, self.ahead = True, self.ahead[1:]
        finally:
            entry.ended = self.now()

    def announce(self, title: str) -> None:
        self.note(title)

    def step(self, step: Step) -> None:
        self.note(f"  {step.kind.word}: {some(step.targets, 3)}")

    def follow(self, status: str) -> None:
        """The charm's own, while it is at work."""
        if status != self._followed:
            self._followed = status
            self.note(f"  {status}")

    def time_left(self) -> float | None:
        """Of the hosts of this hop, if the waves to come take as long as those so far."""
        times = [entry.ended - entry.began for entry in self.entries if entry.finished and entry.units]
        waves = sum(bool(section.phase) for section in self.ahead)
        if not times or not waves:
            return None
        running = 0 if self.entries[-1].ended else self.now() - self.entries[-1].began
        return max(0.0, waves * sum(times) / len(times) - running)

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        yield

    def summary(self, model: str, outcome: str) -> str:
        """For the change ticket."""
        if not self.entries:
            return outcome
        began, ended = self.entries[0].began, self.entries[-1].ended
        rows = [
            f"{_moment(entry.began)}  {duration(entry.ended - entry.began):>8}  {entry.hop}: {_what(entry)}"
            for entry in self.entries
        ]
        head = f"Nova in {model}, from {_moment(began)} to {_moment(ended)} UTC, in {duration(ended - began)}"
        return "\n".join(["", head, *rows, outcome])


def _what(entry: Entry) -> str:
    unfinished = "" if entry.finished else " (stopped)"
    if not entry.phase:
        return f"{entry.what}{unfinished}"
    if not entry.units:
        return f"{entry.phase}, no unit upgraded{unfinished}"
    return f"{entry.phase}, {counted(len(entry.units))}: {' '.join(entry.units)}{unfinished}"
