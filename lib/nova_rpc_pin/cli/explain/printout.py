"""This module writes the result of `explain` as text or as JSON."""

from __future__ import annotations

import json
import textwrap
from typing import Any, NamedTuple

from ...explain.cures import advise
from ...explain.mismatches import LOOKED_FOR, RefusedCall, UnknownObject
from ...explain.sightings import Side
from ...explain.tally import MOST_FINDINGS, LogFinding
from ...explain.wordings import LogEvent
from ...text import counted, printable, some
from .coverage import Coverage, Unread
from .hostnames import Hosts
from .walk import STANDARD_INPUT

MOST_SHOWN = 10
_LONGEST_NAME = 1000
_HINTS = {
    LogEvent.TIMEOUT: "Some calls timed out, which by itself says nothing about versions. Try the log of the "
    "service that was called.",
    LogEvent.HIDDEN: "The API reports a RemoteError, and keeps its cause for its own log. Try nova-api's log.",
}
_SIDES = {
    frozenset({Side.RECEIVER}): "the service that refused it",
    frozenset({Side.SENDER}): "the sender, not the service that refused it",
    frozenset(Side): "both sides",
}


class Explanation(NamedTuple):
    findings: list[LogFinding]
    left_out: int
    events: set[LogEvent]
    coverage: Coverage
    hosts: Hosts


def complaint(covered: Coverage) -> str:
    """Return one line that names the first file which may have hidden an error."""
    assert covered.first_gap
    name, reason = covered.first_gap
    others = f" (and {counted(covered.gaps - 1, 'other file')} could not be read in full)"
    return f"{_shown(name)}: {reason}{others if covered.gaps > 1 else ''}"


def as_json(result: Explanation) -> str:
    covered = result.coverage
    document = {
        "findings": [_entry(finding, result.hosts) for finding in result.findings],
        "notes": _notes(result),
        "complete": not covered.gaps,
        "searched": {"files": covered.files, "bytes": covered.size},
        "not_read": [{"file": name, "reason": reason} for name, reason in covered.unread.items()],
        "looked_for": list(LOOKED_FOR.values()),
    }
    return json.dumps(document, indent=2)


def _entry(finding: LogFinding, hosts: Hosts) -> dict[str, Any]:
    problem, sources = finding.problem, _sources(finding, hosts)
    return {
        "kind": problem.category().value,
        **advise(problem)._asdict(),
        "pin_cures": problem.pin_cures(),
        "certain": problem.is_certain(),
        "project": problem.project,
        "count": finding.count,
        "first": finding.first and finding.first.text,
        "last": finding.last and finding.last.text,
        "calls": sorted(finding.methods),
        "logged_by": sorted(side.value for side in _sides(finding)),
        "files": sorted({name for name, _ in sources}),
        "hosts": sorted({host for _, host in sources if host}),
        "sources": [{"file": name, "host": host} for name, host in sources],
    }


def as_text(result: Explanation, width: int | None) -> str:
    """Format the result for a terminal of this width. With None, as in a pipe, each sentence stays whole for grep."""
    paragraphs = [_paragraph(finding, result.hosts, width) for finding in result.findings]
    paragraphs = paragraphs or [_nothing_found(result.coverage, width)]
    paragraphs += _not_read(result.coverage, width)
    paragraphs += [[_wrapped("", note, width)] for note in _notes(result)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _paragraph(finding: LogFinding, hosts: Hosts, width: int | None) -> list[str]:
    advice, sources = advise(finding.problem), _sources(finding, hosts)
    rows = {
        "Cause": advice.cause,
        "Cure": advice.cure,
        "Calls": some(sorted(finding.methods), 5),
        "Seen": _seen(finding),
        "Hosts": some(sorted({printable(host) for _, host in sources if host}), MOST_SHOWN),
    }
    title = finding.problem.category().value + ("" if finding.problem.is_certain() else " (not certain)")
    files = _file_lines(sorted({name for name, _ in sources} - {STANDARD_INPUT}))
    return [
        title,
        *(_wrapped(f"  {name + ':':<7}", text, width) for name, text in rows.items() if text),
        *(f"  {'' if number else 'Files:':<7}{line}" for number, line in enumerate(files)),
    ]


def _seen(finding: LogFinding) -> str:
    parts = ["once" if finding.count == 1 else f"{finding.count} times"]
    if finding.first and finding.last:
        first, last = finding.first.text, finding.last.text
        parts.append(f"at {first}" if first == last else f"from {first} to {last}")
    if sides := _sides(finding):
        parts.append(f"logged by {_SIDES[sides]}")
    return ", ".join(parts)


def _nothing_found(covered: Coverage, width: int | None) -> list[str]:
    amount = f"{covered.size / 10**6:,.1f} MB" if covered.size >= 10**6 else counted(covered.size, "byte")
    opening = "The search is incomplete. It covered" if covered.gaps else "The search covered"
    heading = f"{opening} {amount} in {counted(covered.files, 'file')}, and matched none of these errors:"
    caveat = "Mixed releases can also cause errors that are not on this list, or a hang with no error."
    return [
        _wrapped("", heading, width),
        *(_wrapped("  - ", errors, width) for errors in LOOKED_FOR.values()),
        _wrapped("", caveat, width),
    ]


def _not_read(covered: Coverage, width: int | None) -> list[list[str]]:
    """Return a paragraph for each reason. Files that look like logs come first, as a sosreport has many others."""
    by_reason: dict[str, list[str]] = {}
    for name in sorted(covered.unread, key=lambda name: "/log/" not in name and ".log" not in name):
        by_reason.setdefault(covered.unread[name], []).append(name)
    source_code = by_reason.pop(Unread.NOT_A_LOG.value, [])
    paragraphs = [
        [_wrapped("Not read: ", f"{reason}.", width), *(f"  {line}" for line in _file_lines(names))]
        for reason, names in by_reason.items()
    ]
    if source_code:
        summary = f"{counted(len(source_code), 'file')} of source code or documentation, which `--format json` lists."
        paragraphs.append([_wrapped("Not read: ", summary, width)])
    return paragraphs


def _notes(result: Explanation) -> list[str]:
    notes = [] if result.findings else [hint for event, hint in _HINTS.items() if event in result.events]
    if result.left_out:
        errors = counted(result.left_out, "error")
        notes.append(f"This report leaves out {errors} beyond the first {MOST_FINDINGS} distinct ones.")
    if result.coverage.unlisted:
        notes.append(f"The list of what was not read leaves out {counted(result.coverage.unlisted, 'file')}.")
    return notes


def _sources(finding: LogFinding, hosts: Hosts) -> list[tuple[str, str | None]]:
    """Return each file with its host. A host that the line names comes first, as one file may hold many hosts' logs."""
    sources = {(name, host or hosts.of(name)) for name, host in finding.sources}
    return sorted(sources, key=lambda source: (source[0], source[1] or ""))


def _sides(finding: LogFinding) -> frozenset[Side]:
    """Return which sides of the call logged the problem. This applies only to a call or object that was refused."""
    return frozenset(finding.sides if isinstance(finding.problem, (RefusedCall, UnknownObject)) else ())


def _file_lines(names: list[str]) -> list[str]:
    lines = [_shown(name) for name in names[:MOST_SHOWN]]
    if len(names) > MOST_SHOWN:
        lines.append(f"and {len(names) - MOST_SHOWN} more, which `--format json` lists")
    return lines


def _shown(name: str) -> str:
    top, slash, rest = name.partition("/")
    return printable(f"standard input{slash}{rest}" if top == STANDARD_INPUT else name, _LONGEST_NAME)


def _wrapped(label: str, text: str, width: int | None) -> str:
    if width is None:
        return label + text
    wrapper = textwrap.TextWrapper(
        width, label, " " * len(label), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(text)
