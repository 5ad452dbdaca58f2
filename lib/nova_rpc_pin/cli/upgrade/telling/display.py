"""Progress as plain lines or as JSON, and the record from which the closing summary is made."""

from __future__ import annotations

import asyncio
import contextlib
import json
import statistics
import time
from dataclasses import dataclass, field
from typing import Callable, Hashable, Iterator, Sequence

from ....errors import InputError
from ....plan.moves import Guest, Way
from ....plan.planner import Plan
from ....plan.steps import Action, Section, Step, StepKind
from ....protocol.rollout.harm import Harm
from ....protocol.rollout.states import Move
from ....text import by_unit, counted, printable, some, utc
from ... import output
from ..stops import Stopped

# The assumed length of one turn of the unpin.
RESTART_SECONDS = 60
_QUIET_SECONDS = 45
_ENDINGS = {
    Move.PASS: ("host-done", "is upgraded"),
    Move.FAIL: ("host-failed", "has failed"),
    Move.POSTPONE: ("host-busy", "is back in service for now, since it is busy with"),
    Move.WITHDRAW: ("host-withdrawn", "is left as it was, since the upgrade is stopping"),
}
# The names of these steps do not say what they do.
_MEANINGS = {
    StepKind.ARCHIVE: "archiving deleted rows of the database",
    StepKind.HOLD_COMPUTES: "holding back restarts until each host's turn",
    StepKind.HOLD_CONTROLLERS: "holding back restarts while the charm changes",
    StepKind.CONFIGURE: "switching action-managed-upgrade on",
}


@dataclass
class Entry:
    """One row of the closing record: a section of the plan, or all the hosts of one phase."""

    hop: str
    what: str
    began: float
    ended: float
    # The units that have been upgraded, or None if the entry is not a phase of hosts.
    units: list[str] | None = None
    finished: bool = False


@dataclass
class Forecast:
    """The work that remained in the latest plan, for estimating the time left."""

    phases: dict[str, int] = field(default_factory=dict)  # The number of hosts in each phase.
    waves: int = 0
    waves_of_unpin: int = 0


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


class Display:
    def __init__(self, now: Callable[[], float]) -> None:
        self.now, self.hop = now, ""
        self.entries: list[Entry] = []
        self.forecast = Forecast()
        self.turn_seconds: list[float] = []
        self.in_turn: dict[str, str] = {}  # The phase of each unit that is in its turn.
        self.upgraded: set[str] = set()  # The units that have been upgraded in this hop.
        # What each part of the run waits for, and since when.
        self.waits: dict[Hashable, tuple[str, float]] = {}
        self._fallbacks: set[Hashable] = set()
        self._numbers: dict[str, int] = {}
        self._total = 0
        # Each harmed guest, with the sentence that reports it.
        self._harmed: dict[tuple[str, Harm], str] = {}
        # The time, kind and sentence of each remark for the closing record.
        self._remarks: list[tuple[float, str, str]] = []
        self._spoke, self._began = now(), int(now())

    # The output methods, which each kind of display may override.

    def line(self, text: str) -> None:
        """Print a line. Errors are ignored, so that a full disk or a closed terminal never leaves a host half done."""
        with contextlib.suppress(InputError):
            output.say(text)

    def event(self, name: str, message: str, **facts: object) -> None:
        self._show(name, printable(message, 2000), facts)

    def _show(self, name: str, message: str, facts: dict[str, object]) -> None:
        if name in ("step", "guest-moved") and len(self.in_turn) > 1:
            return  # The steps of many hosts would bury what matters.
        self._spoke = self.now()
        self.line(
            f"{_moment(self.now())}  {'  ' if name in ('step', 'status', 'guest-moved') else ''}{message}"
        )

    def page(self, name: str, lines: Sequence[str], **facts: object) -> None:
        """Show several lines that belong together."""
        self.line("\n".join(lines))

    def stopped(self, stop: Stopped, out: dict[str, str] | None) -> None:
        """Report why the run stopped, and what to do next.

        `out` maps each host that is out of service to the reason. It is None if the run stopped before it could know.
        """
        first, *others = (printable(what, 600) for what in stop.what[:30])
        lines = [first, *(f"  {what}" for what in others)]
        if out is not None:
            lines += out_of_service_lines(out) or ["No host is out of service."]
        output.complain("\n".join([*lines, *stop.advice]))

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        yield

    # The events that the run reports.

    def note(self, text: str) -> None:
        self.event("note", text)

    def name_harmed(self, harmed: Sequence[tuple[str, Harm]]) -> None:
        """Report each harmed guest that has not been reported yet. Each is paired with its host's unit."""
        for unit, harm in harmed:
            if (unit, harm) not in self._harmed:
                when = "Before this run, while" if harm.at < self._began else "While"
                message = self._harmed[unit, harm] = f"{when} {unit} was down, {harm}."
                facts = {"guest": harm.guest, "project": harm.project, "action": harm.action}
                self.event("guest-harmed", message, unit=unit, outcome=harm.outcome, **facts)

    def guest_moved(self, unit: str, guest: Guest, way: Way) -> None:
        message = f"The {guest} has left {unit}, by a {way.value} migration."
        self.event("guest-moved", message, unit=unit, guest=guest.id, project=guest.project, way=way.value)
        if way is Way.COLD:
            self._remarks.append((self.now(), "cold", message))

    def guest_kept(self, unit: str, guest: Guest, reason: str) -> None:
        message = f"The {guest} stays on {unit}, since {reason}."
        self.event("guest-kept", message, unit=unit, guest=guest.id, project=guest.project, reason=reason)
        self._remarks.append((self.now(), "kept", message))

    def not_rebooted(self, unit: str, reason: str) -> None:
        message = f"{unit} is not rebooted, since {printable(reason)}."
        self.event("not-rebooted", message, unit=unit)
        self._remarks.append((self.now(), "skipped", message))

    def begin_hop(self, plan: Plan) -> None:
        source, target = None if plan.is_installed else plan.source.name, plan.target.name
        self.hop, self.upgraded, self._numbers = f"{source} to {target}" if source else target, set(), {}
        message = f"Upgrading from {self.hop}." if source else f"Finishing the upgrade to {target}."
        self.event("hop", message, source=source, target=target)

    def expect(self, sections: Sequence[Section]) -> None:
        waves = [section for section in sections if section.phase]
        phases: dict[str, int] = {}
        for section in waves:
            phases[section.phase] = phases.get(section.phase, 0) + len(section.units)
        # The unpin takes every host through much the same waves again.
        self.forecast = Forecast(phases, len(waves), max(len(waves), self.forecast.waves_of_unpin))
        self._total = len(self.upgraded) + sum(phases.values())

    def hosts_left(self, count: int) -> None:
        self._total = max(self._total, len(self._numbers), count)

    @contextlib.contextmanager
    def section(self, section: Section) -> Iterator[None]:
        entry = Entry(self.hop, section.kinds, self.now(), self.now())
        self.entries.append(entry)
        try:
            yield
            entry.finished = True
        finally:
            entry.ended = self.now()

    def step(self, step: Step) -> None:
        message = f"{step.kind.value}: {some(step.targets, 3)}"
        if step.kind in (StepKind.PAUSE, StepKind.RESUME) and isinstance(step.command, Action):
            # Both charms have these two actions, and a turn may run both.
            message += " (nova-rpc-pin's action)" if step.command.beside else " (its own charm's action)"
        elif step.kind in _MEANINGS:
            message += f" ({_MEANINGS[step.kind]})"
        self.event("step", message, kind=step.kind.value, targets=step.targets)

    def begin_host(self, unit: str, phase: str) -> float:
        self.in_turn[unit] = phase
        self._entry_of(phase)
        number = self._numbers.setdefault(unit, len(self._numbers) + 1)
        total, left = max(self._total, number), self.time_left()
        estimate = f" About {duration(left)} is left, including the unpin." if left else ""
        facts = {"unit": unit, "number": number, "total": total, "seconds_left": left and round(left)}
        self.event("host-began", f"Host {number} of {total}: {unit}.{estimate}", **facts)
        return self.now()

    def end_host(self, unit: str, began: float, move: Move, fault: str = "") -> None:
        entry, seconds = self._entry_of(self.in_turn.pop(unit)), self.now() - began
        entry.ended = self.now()
        name, words = _ENDINGS[move]
        if move is Move.PASS:
            self.upgraded.add(unit)
            self.turn_seconds.append(seconds)
            entry.units = [*(entry.units or ()), unit]
            words += f", in {duration(seconds)}"
        joint = ": " if move is Move.FAIL else " "
        message = f"{unit} {words}{joint if fault else ''}{fault}."
        self.event(name, message, unit=unit, seconds=round(seconds), cause=printable(fault) or None)

    def _entry_of(self, phase: str) -> Entry:
        for entry in self.entries:
            if (entry.hop, entry.what) == (self.hop, phase):
                return entry
        self.entries.append(Entry(self.hop, phase, self.now(), self.now(), [], finished=True))
        return self.entries[-1]

    @contextlib.contextmanager
    def waiting_for(self, key: Hashable, what: str = "", *, fallback: bool = False) -> Iterator[None]:
        """Record a wait for as long as the block runs.

        `what` describes the wait, and may be omitted if `key` is a step. A `fallback` wait is shown only while there is
        no other.
        """
        if isinstance(key, Step) and not what:
            what = f"{key.kind.value} of {some(key.targets, 3)}"
        self.waits[key] = what, self.now()
        self._fallbacks |= {key} if fallback else set()
        try:
            yield
        finally:
            self.waits.pop(key, None)
            self._fallbacks.discard(key)

    def follow(self, key: Hashable, what: str) -> None:
        """Update the description of a wait.

        For a pin, an unpin or the data migrations, the description is the charm's status, and each change is printed.
        """
        before, since = self.waits.get(key, ("", self.now()))
        self.waits[key] = what, since
        if (
            what != before
            and isinstance(key, Step)
            and key.kind in (StepKind.PIN, StepKind.UNPIN, StepKind.MIGRATE)
        ):
            self.event("status", what)

    async def keep_talking(self) -> None:
        """Print the current waits whenever nothing else has been printed for a while."""
        while True:
            await asyncio.sleep(max(1, self._spoke + _QUIET_SECONDS - self.now()))
            if self.now() >= self._spoke + _QUIET_SECONDS:
                waits = self.longest_waits()
                self.event("waiting", f"Waiting for {some(waits, 3) or 'Juju to answer'}.", waits=waits)

    def longest_waits(self) -> list[str]:
        waits = dict(self.waits)
        own = [wait for key, wait in waits.items() if key not in self._fallbacks] or list(waits.values())
        return [f"{what} ({duration(self.now() - since)})" for what, since in sorted(own, key=lambda w: w[1])]

    def time_left(self) -> float | None:
        """Return the seconds until this hop is unpinned, if the remaining hosts take as long as the earlier ones."""
        planned = sum(self.forecast.phases.values())
        if not self.turn_seconds or not planned:
            return None
        waves = self.forecast.waves * min(1, max(1, self._total - len(self.upgraded)) / planned)
        return waves * statistics.mean(self.turn_seconds) + self.forecast.waves_of_unpin * RESTART_SECONDS

    def record(self, model: str) -> list[str]:
        """Return what has run, when and for how long, for the change ticket."""
        if not self.entries:
            return []
        began, ended = self.entries[0].began, max(entry.ended for entry in self.entries)
        rows = [
            f"{_moment(entry.began)}  {duration(entry.ended - entry.began):>8}  {entry.hop}: {_what(entry)}"
            for entry in self.entries
        ]
        head = f"Nova in {model}, from {_moment(began)} to {_moment(ended)} UTC, in {duration(ended - began)}"
        remarks = [*self._remarks, *((harm.at, "harmed", text) for (_, harm), text in self._harmed.items())]
        return ["", head, *rows, *(f"{_moment(at)}  {kind:>8}  {text}" for at, kind, text in remarks)]


class Events(Display):
    """A display that prints one JSON object on each line, for a program to read."""

    def _show(self, name: str, message: str, facts: dict[str, object]) -> None:
        self._spoke = self.now()
        self.line(json.dumps({"time": utc(int(self.now())), "event": name, "message": message, **facts}))

    def page(self, name: str, lines: Sequence[str], **facts: object) -> None:
        self._show(name, "\n".join(lines), facts)

    def stopped(self, stop: Stopped, out: dict[str, str] | None) -> None:
        causes = [printable(what, 600) for what in stop.what]
        self._show("stopped", causes[0], {"causes": causes, "out_of_service": out, "advice": stop.advice})
        super().stopped(stop, out)


def out_of_service_lines(out: dict[str, str]) -> list[str]:
    """Return one line for each reason, naming every host that is out of service for it, however many there are."""
    by_reason: dict[str, list[str]] = {}
    for unit, reason in out.items():
        by_reason.setdefault(reason, []).append(unit)
    return [f"Out of service ({reason}): {' '.join(units)}" for reason, units in by_reason.items()]


def _what(entry: Entry) -> str:
    if entry.units is None:
        return f"{entry.what}{'' if entry.finished else ' (stopped)'}"
    if not entry.units:
        return f"{entry.what}, no unit upgraded"
    return f"{entry.what}, {counted(len(entry.units))}: {' '.join(sorted(entry.units, key=by_unit))}"
