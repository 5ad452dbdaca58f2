"""Findings as text or JSON."""

from __future__ import annotations

import json
import textwrap
from typing import Any

from ..text import counted, printable, some
from .advice import advise
from .problems import RefusedCall, UnknownObject, kind_of
from .sightings import Side
from .tally import MOST_FINDINGS, Finding, Tally
from .wordings import Event

_HINTS = {
    Event.TIMEOUT: "Some calls timed out, which by itself says nothing of versions. Try the log of the service "
    "that was called.",
    Event.HIDDEN: "The API reports a RemoteError, and keeps its cause for its own log. Try nova-api's log.",
}
_SIDES = {
    frozenset({Side.RECEIVER}): "the service that refused it",
    frozenset({Side.SENDER}): "the sender, not the service that refused it",
    frozenset(Side): "both sides",
}


def _notes(tally: Tally) -> list[str]:
    if tally.left_out:
        return [
            f"Left out: {counted(tally.left_out, 'error')} beyond the first {MOST_FINDINGS} distinct ones."
        ]
    return [] if tally.errors else [hint for event, hint in _HINTS.items() if event in tally.unexplained]


def _sides(finding: Finding) -> frozenset[Side]:
    """Only a message that was refused has two."""
    return frozenset(finding.sides if isinstance(finding.problem, (RefusedCall, UnknownObject)) else ())


def as_json(tally: Tally) -> str:
    return json.dumps({"findings": list(map(_entry, tally.findings())), "notes": _notes(tally)}, indent=2)


def _entry(finding: Finding) -> dict[str, Any]:
    problem = finding.problem
    return {
        "kind": kind_of(problem).value,
        **advise(problem)._asdict(),
        "pin_cures": problem.pin_cures(),
        "certain": problem.is_certain(),
        "project": problem.project,
        "count": finding.count,
        "first": finding.first and finding.first.text,
        "last": finding.last and finding.last.text,
        "calls": sorted(finding.methods),
        "logged_by": sorted(side.value for side in _sides(finding)),
        "files": sorted(finding.logs),
    }


def as_text(tally: Tally, width: int | None) -> str:
    """`width` is a terminal's. In a pipe nothing is wrapped, so that grep finds whole sentences."""
    paragraphs = ["\n".join(_paragraph(finding, width)) for finding in tally.findings()]
    paragraphs = paragraphs or ["Found no error that comes of mixed releases or of a pin."]
    return "\n\n".join([*paragraphs, *(_wrapped("", note, width) for note in _notes(tally))])


def _paragraph(finding: Finding, width: int | None) -> list[str]:
    advice = advise(finding.problem)
    rows = {
        "Cause": advice.cause,
        "Cure": advice.cure,
        "Calls": some(sorted(finding.methods), 5),
        "Seen": _seen(finding),
    }
    title = kind_of(finding.problem).value + ("" if finding.problem.is_certain() else " (not certain)")
    return [title, *(_wrapped(f"  {name + ':':<7}", text, width) for name, text in rows.items() if text)]


def _seen(finding: Finding) -> str:
    parts = ["once" if finding.count == 1 else f"{finding.count} times"]
    if finding.first and finding.last:
        first, last = finding.first.text, finding.last.text
        parts.append(f"at {first}" if first == last else f"from {first} to {last}")
    if files := sorted(printable(name) for name in finding.logs - {"-"}):
        parts.append(f"in {some(files, 3)}")
    if sides := _sides(finding):
        parts.append(f"logged by {_SIDES[sides]}")
    return ", ".join(parts)


def _wrapped(label: str, text: str, width: int | None) -> str:
    if width is None:
        return label + text
    wrapper = textwrap.TextWrapper(
        width, label, " " * len(label), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(text)
