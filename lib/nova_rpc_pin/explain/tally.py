"""Collect each problem in the logs once, with how often, when and where it was logged."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterable

from ..openstack.releases import nova_release
from ..openstack.versions import Version
from . import sightings
from .diagnosis import LoggingProcess, diagnose
from .mismatches import LogProblem
from .records import Record, Time, records
from .sightings import Side, Sighting
from .structured import Calendar
from .wordings import LogEvent

MOST_FINDINGS = 100
_MOST_PROCESSES = 1000
_MOST_HOSTS = 10_000


@dataclass
class LogFinding:
    problem: LogProblem
    count: int = 0
    first: Time | None = None
    last: Time | None = None
    methods: set[str] = field(default_factory=set)
    sides: set[Side] = field(default_factory=set)
    # Each source is the name of a file, and the host if the line names one.
    sources: set[tuple[str, str | None]] = field(default_factory=set)

    def add(self, other: LogFinding) -> None:
        self.count += other.count
        self.methods |= other.methods
        self.sides |= other.sides
        self.sources |= other.sources
        if other.first and (self.first is None or _is_before(other.first, self.first)):
            self.first = other.first
        if other.last and (self.last is None or not _is_before(other.last, self.last)):
            self.last = other.last


def _is_before(one: Time, other: Time) -> bool:
    """Return whether `one` is earlier. Times without a year cannot be compared, and keep the order of the log."""
    return one.is_full and other.is_full and one.text < other.text


class Tally:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._findings: dict[LogProblem, LogFinding] = {}
        self._processes: dict[str | None, LoggingProcess] = {}
        self._hosts: set[str | None] = set()
        self.left_out = 0  # The number of errors that were dropped because of `MOST_FINDINGS`.

    def read(self, blocks: Iterable[str], name: str) -> None:
        """Add the problems in one log. `name` is the name of its file, which may show which project wrote it."""
        self._processes.clear()
        unknown = LoggingProcess(sightings.project_in(name.rpartition("/")[2]))
        for record in records(blocks, self._calendar):
            seen = list(sightings.sightings(record))
            process = self._recall(record, seen, unknown)
            for finding in _findings_in(record, seen, process) if seen else []:
                finding.sources.add((name, self._host(record)))
                self._keep(finding)

    def findings(self) -> list[LogFinding]:
        """Return the findings in the order in which they first came."""
        merged = {problem: LogFinding(problem) for problem in _most_telling(self._findings)}
        for problem, finding in self._findings.items():
            fuller = [problem] if problem in merged else [p for p in merged if p.says_more_than(problem)]
            if len(fuller) == 1:
                merged[fuller[0]].add(finding)
        return list(merged.values())

    def _host(self, record: Record) -> str | None:
        host = record.source.host()
        if len(self._hosts) < _MOST_HOSTS:
            self._hosts.add(host)
        return host if host in self._hosts else None

    def _keep(self, finding: LogFinding) -> None:
        if finding.problem in self._findings:
            self._findings[finding.problem].add(finding)
        elif len(self._findings) < MOST_FINDINGS:
            self._findings[finding.problem] = finding
        else:
            self.left_out += finding.count

    def _recall(self, record: Record, seen: list[Sighting], unknown: LoggingProcess) -> LoggingProcess:
        """Update and return what is known of the process that wrote this record.

        An error does not name its release, and a library's logger does not name the project. Earlier lines from the
        same process may name both.
        """
        pid = record.source.pid
        process = self._processes.pop(pid, unknown)
        if project := sightings.project_of(record.source):
            process = LoggingProcess(project, process.release if project == process.project else None)
        for sighting in seen:
            if sighting.wording.event is LogEvent.STARTED and process.project == "nova":
                package = Version.parse(sighting.fields["package"])
                process = LoggingProcess("nova", nova_release(package) if package else None)
        self._processes[pid] = process
        if len(self._processes) > _MOST_PROCESSES:
            del self._processes[next(iter(self._processes))]
        return process


def _most_telling(problems: Iterable[LogProblem]) -> list[LogProblem]:
    every = list(problems)
    return [problem for problem in every if not any(other.says_more_than(problem) for other in every)]


def _findings_in(record: Record, seen: list[Sighting], process: LoggingProcess) -> list[LogFinding]:
    """Return the problems in one record.

    A record may give its error in its first line, in its last, and in a remote traceback, and that counts once. But
    pasted text without prefixes is all one record, so there each repeat of the same line counts as another error.
    """
    source, side = record.source, sightings.side_of(record)
    findings: dict[LogProblem, LogFinding] = {}
    first_lines: dict[LogProblem, str] = {}
    for sighting in seen:
        problem = diagnose(sighting, process)
        if problem is None:
            continue
        if problem not in findings:
            findings[problem] = LogFinding(
                problem, 1, source.time, source.time, sides={side} if side else set()
            )
            first_lines[problem] = sighting.line
        elif sighting.line == first_lines[problem] and not source.is_first:
            findings[problem].count += 1
        if method := sighting.method or sighting.place.method:
            findings[problem].methods.add(method)
    if len(findings) > MOST_FINDINGS:  # Comparing every pair would take too long.
        return list(findings.values())
    return [findings[problem] for problem in _most_telling(findings)]
