"""The progress display for a terminal: a bar for each phase, the current waits and the time left. It needs rich."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ....text import some
from .display import Display, duration


class Bars(Display):
    def __init__(self, now: Callable[[], float], console: Console | None = None) -> None:
        super().__init__(now)
        self._console = console or Console()
        self._totals: dict[tuple[str, str], int] = {}  # The number of hosts in each hop and phase.

    def line(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The terminal has been closed.
            self._console.print(Text(text), soft_wrap=True)

    def _show(self, name: str, message: str, facts: dict[str, object]) -> None:
        """Print the event, unless it is a step, a status or a wait, which the live display already shows."""
        if name not in ("step", "status", "waiting"):
            super()._show(name, message, facts)
        self._spoke = self.now()

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        live = Live(
            get_renderable=self._picture_or_none, console=self._console, refresh_per_second=2, transient=True
        )
        with contextlib.suppress(OSError):
            live.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                live.stop()

    def _picture_or_none(self) -> RenderableType:
        """Return the live display, or a blank if it cannot be drawn just now.

        rich draws from its own thread, which may find a dict in the middle of a change.
        """
        try:
            return self.picture()
        except RuntimeError:
            return Text("")

    def picture(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        done = {entry.what: len(entry.units or ()) for entry in self.entries if entry.hop == self.hop}
        for phase, count in self.forecast.phases.items():
            self._totals.setdefault((self.hop, phase), count)
        for (hop, phase), total in self._totals.items():
            if hop == self.hop:
                count = done.get(phase, 0)
                table.add_row(Text(phase), ProgressBar(total, count, width=30), f"{count}/{total}")
        left = self.time_left()
        head = f"{self.hop}{f', about {duration(left)} left' if left else ''}"
        return Group(Text(head, style="bold"), table, Text(some(self.longest_waits(), 3)))
