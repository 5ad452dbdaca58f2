"""The tally has each problem in the logs once, with how often, when and where it was logged."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterable

from ..openstack.releases import nova_release
from ..openstack.versions import Version
from . import sightings
from .diagnosis import Process, diagnose
from .mismatches import Problem
from .records import Record, Time, records
from .sightings import Side, Sighting
from .structured import Calendar
from .wordings import Event

MOST_FINDINGS = 100
_MOST_PROCESSES = 1000
_MOST_HOSTS = 10_000


@dataclass
class LogFinding:
    problem: Problem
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
    """Times without a year are taken in the order of the log."""
    return one.is_full and other.is_full and one.text < other.text


class Tally:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._findings: dict[Problem, LogFinding] = {}
        self._processes: dict[str | None, Process] = {}
        self._hosts: set[str | None] = set()
        self.left_out = 0  # This counts the errors that came when there was no room for another finding.

    def read(self, blocks: Iterable[str], name: str) -> None:
        """`name` is the file's, which may tell whose log it is."""
        self._processes.clear()
        unknown = Process(sightings.project_in(name.rpartition("/")[2]))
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

    def _recall(self, record: Record, seen: list[Sighting], unknown: Process) -> Process:
        """A library's logger names no project, and no error names a release, but other lines of the process do."""
        pid = record.source.pid
        process = self._processes.pop(pid, unknown)
        if project := sightings.project_of(record.source):
            process = Process(project, process.release if project == process.project else None)
        for sighting in seen:
            if sighting.wording.event is Event.STARTED and process.project == "nova":
                package = Version.parse(sighting.fields["package"])
                process = Process("nova", nova_release(package) if package else None)
        self._processes[pid] = process
        if len(self._processes) > _MOST_PROCESSES:
            del self._processes[next(iter(self._processes))]
        return process


def _most_telling(problems: Iterable[Problem]) -> list[Problem]:
    every = list(problems)
    return [problem for problem in every if not any(other.says_more_than(problem) for other in every)]


def _findings_in(record: Record, seen: list[Sighting], process: Process) -> list[LogFinding]:
    """A record echoes its error: in its first line, its last, and a remote traceback. That is one error.

    A paste with no prefixes is one record, though. There the same line again is the error again.
    """
    source, side = record.source, sightings.side_of(record)
    findings: dict[Problem, LogFinding] = {}
    first_lines: dict[Problem, str] = {}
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
    if len(findings) > MOST_FINDINGS:  # There are too many to compare each with each.
        return list(findings.values())
    return [findings[problem] for problem in _most_telling(findings)]
