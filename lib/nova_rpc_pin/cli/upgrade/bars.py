"""Progress on a terminal: a bar for each phase and zone, the hosts in flight, and the time left. It needs rich."""

from __future__ import annotations

import collections
import contextlib
from typing import Callable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ...plan.steps import Step
from ...text import some
from .display import Display, duration


class Bars(Display):
    def __init__(self, now: Callable[[], float], console: Console | None = None) -> None:
        super().__init__(now)
        self._console = console or Console()
        self._doing = ""

    def line(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def announce(self, title: str) -> None:
        """The bars say it."""

    def step(self, step: Step) -> None:
        self._doing = f"{step.kind.word}: {some(step.targets, 5)}"

    def follow(self, status: str) -> None:
        self._doing = status

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        with Live(get_renderable=self.picture, console=self._console, refresh_per_second=2, transient=True):
            yield

    def picture(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        for name, (done, total) in self._counts().items():
            table.add_row(Text(name), ProgressBar(total, done, width=30), f"{done}/{total}")
        left = self.time_left()
        head = f"{self.hop}{f', about {duration(left)} until the unpin' if left else ''}"
        return Group(Text(head, style="bold"), table, Text(self._doing))

    def _counts(self) -> dict[str, tuple[int, int]]:
        """For a phase of hosts they are units. Any other section counts as one."""
        done: dict[str, int] = collections.Counter()
        to_do: dict[str, int] = collections.Counter()
        for entry in list(self.entries):
            if entry.hop == self.hop and entry.finished:
                done[entry.phase or entry.what] += len(entry.units) if entry.phase else 1
        for section in self.ahead:
            to_do[section.phase or section.kinds] += len(section.units) if section.phase else 1
        return {name: (done[name], done[name] + to_do[name]) for name in (*done, *to_do)}
