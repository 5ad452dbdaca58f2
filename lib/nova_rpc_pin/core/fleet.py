"""Who counts, what they run, and what holds the pin.

Three sources are laid over each other: the units' reports, the units that Juju means there to be, and the rows
of Nova's own `services` table. Whatever is silent, pending or unreadable holds the pin.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Iterator

from . import releases
from .findings import Cause, Finding, by_unit
from .order import Order
from .projects import NOVA, Project
from .report import UNUSABLE, Bulletin, Census, Report, Role, Rows
from .versions import Level

MAX_UNITS = 2000

# These say what something runs. While any other hold stands, we cannot know the cloud's oldest release.
_KNOWN = {Cause.OLD, Cause.LEFTOVER_PIN, Cause.INVALID_PIN, Cause.OPTION, Cause.SERIES_UPGRADE}


@dataclass(frozen=True)
class Fleet:
    """All that the leader has heard of one project."""

    project: Project
    reports: tuple[Report, ...] = ()
    census: Census | None = None
    unheard: tuple[Finding, ...] = ()  # Silent units, unreadable bags, invalid options.
    links: tuple[str, ...] = ()  # The applications that a hub relation joins to this one now.
    rosters: int | None = None  # The lowest serial that a member's roster answers, if there are members.
    afresh: bool = True  # Every report and the goal state were read in this very hook.
    app: str = "nova-rpc-pin"
    earlier: tuple[Bulletin, ...] = ()  # From the units that run an earlier revision of this charm.


class Tally:
    """A fleet, judged under an order's exclusions."""

    def __init__(self, fleet: Fleet, order: Order) -> None:
        self.fleet, self._order = fleet, order
        self.everyone = everyone = sorted(fleet.reports, key=lambda report: by_unit(report.unit))
        self._by_host = {report.host: report for report in everyone}
        present = [report for report in everyone if not order.exclusion(report.unit, report.host)]
        self.newest = max((level.release for report in present for level in report.levels), default=0)
        self.counted = [r for r in everyone if not order.exclusion(r.unit, r.host) or self._has_returned(r)]
        self.excluded = len(everyone) - len(self.counted)
        # A controller that took the census once may have left an old one in its databag.
        census, since = fleet.census, order.census.since if order.census else 0
        self.census = (
            census
            if census and census.serial >= since and fleet.project is NOVA and self.controllers
            else None
        )

    def _has_returned(self, report: Report) -> bool:
        """Exclusion is for what is dead or stopped. A unit that has answered it, and runs old code, is neither."""
        old = any(s.running and s.level and s.level.release < self.newest for s in report.services)
        return old and report.heard == self._order.exclusion(report.unit, report.host)

    @cached_property
    def controllers(self) -> list[Report]:
        return [report for report in self.counted if report.role is Role.CONTROLLER]

    @property
    def unrefreshed(self) -> list[str]:
        """The units that count, and run an earlier revision of this charm."""
        found = []
        for bulletin in self.fleet.earlier:
            hosts = [report.host for report in bulletin.reports.values()]
            if not self._order.exclusion(bulletin.unit, *hosts):
                found.append(bulletin.unit)
        return sorted(found, key=by_unit)

    @cached_property
    def oldest(self) -> Level | None:
        """A dead row holds the pin but does not lower it: nothing is there to talk to."""
        levels = {level for report in self.counted for level in report.levels}
        for rows, host in self._old_rows:
            report, release = self._by_host.get(host), releases.release_of_row(rows.version)
            told = report and self._is_counted(report) and all(s.level for s in report.services if s.running)
            if rows.alive and release and not told:
                levels.add(NOVA.level(release))
        return min(levels, default=None)

    @cached_property
    def old_row(self) -> Level | None:
        """The oldest of the rows that `auto` goes by."""
        versions = {rows.version for rows, _ in self._old_rows if rows.counts_for_auto}
        known = filter(None, map(releases.release_of_row, versions))
        return min(map(NOVA.level, known), default=None)

    def _is_counted(self, report: Report) -> bool:
        return not self._order.exclusion(report.unit, report.host) or self._has_returned(report)

    @cached_property
    def upgraded(self) -> list[Report]:
        return [
            r for r in self.counted if r.installed and r.installed.release == self.newest and not r.outdated
        ]

    @cached_property
    def unit_holds(self) -> list[Finding]:
        """What holds the pin, whatever Nova's database says."""
        order, fleet = self._order, self.fleet
        found = [finding for finding in fleet.unheard if not order.exclusion(finding.unit)]
        found += [Cause.LOST_LINK.of(name) for name in order.links if name not in fleet.links]
        if len(fleet.reports) > MAX_UNITS:
            found.append(Cause.TOO_MANY.of(fleet.app, count=len(fleet.reports), limit=MAX_UNITS))
        return found + [finding for report in self.counted for finding in holds_of(report, self.newest)]

    @cached_property
    def census_holds(self) -> list[Finding]:
        if self.fleet.project is not NOVA or not self.controllers:
            return []
        census = self.census
        if census is None or census.fault:
            taker = self.census_taker
            return [
                Cause.CENSUS_FAILED.of(taker, fault=census.fault) if census else Cause.NO_CENSUS.of(taker)
            ]
        found = [
            Cause.CELL_UNREACHABLE.of(cell.name, fault=cell.fault) for cell in census.cells if cell.fault
        ]
        return found + [hold for rows, host in self._old_rows if (hold := self._row_hold(rows, host))]

    @property
    def holds(self) -> list[Finding]:
        return self.unit_holds + self.census_holds

    @property
    def certain(self) -> bool:
        """Whether nothing older than `oldest` can be hiding."""
        return all(hold.cause in _KNOWN for hold in self.holds)

    @property
    def census_taker(self) -> str:
        asked = self._order.census
        takers = [r for r in self.controllers if asked and r.machine == asked.machine] or self.controllers
        return takers[0].unit

    def rows(self) -> Iterator[tuple[Rows, str]]:
        return ((rows, host) for rows in (self.census.rows if self.census else ()) for host in rows.hosts)

    def report_of_row(self, rows: Rows, host: str) -> Report | None:
        report = self._by_host.get(host)
        return (
            report
            if report and (report.problem or any(s.name == rows.binary for s in report.services))
            else None
        )

    def row_is_excluded(self, host: str) -> bool:
        report = self._by_host.get(host)
        return not self._is_counted(report) if report else bool(self._order.exclusion(host))

    @cached_property
    def _old_rows(self) -> list[tuple[Rows, str]]:
        new = [r.service_version for r in self.counted if r.installed and r.installed.release == self.newest]
        current = min(new, default=0)
        return [(rows, host) for rows, host in self.rows() if rows.version < current]

    @cached_property
    def _auto(self) -> bool:
        return any(report.auto for report in self.counted)

    def _row_hold(self, rows: Rows, host: str) -> Finding | None:
        report = self.report_of_row(rows, host)
        name, facts = report.unit if report else host, {"host": host, "binary": rows.binary}
        holds_auto = self._auto and rows.counts_for_auto
        if self.row_is_excluded(host):
            stopped = report and report.heard and not report.running
            if rows.alive and not stopped:
                return Cause.ROW_RETURNED.of(name, **facts)
            return Cause.ROW_EXCLUDED.of(name, **facts) if holds_auto else None
        if report is None:
            return (Cause.ROW_UNWATCHED if rows.alive else Cause.ROW_DEAD).of(
                host, app=self.fleet.app, **facts
            )
        if report.problem or report.outdated or (report.installed and report.installed.release < self.newest):
            return None  # Its own report holds the pin.
        if report.runs(rows.binary):
            return Cause.ROW_LAGGING.of(name, **facts)
        resumer = report.agent if report.paused else report.unit
        return Cause.ROW_PAUSED.of(name, resumer=resumer, **facts) if holds_auto else None

    @cached_property
    def cells(self) -> dict[str, str]:
        """Each host's cell. The top level belongs to none, whichever database holds its rows."""
        top = {report.host for report in self.controllers}
        ordered = sorted(self.rows(), key=lambda found: found[0].alive)
        return {host: rows.cell for rows, host in ordered if host not in top}


def holds_of(report: Report, newest: int) -> Iterator[Finding]:
    """What one report has against lifting the pin from a cloud that runs `newest`."""
    unit, installed, foreign = report.unit, report.installed, report.foreign
    if report.problem or installed is None:
        yield Cause.UNREADABLE.of(unit, fault=report.problem or "its release is unknown")
    if installed is None:
        return
    if installed.release < newest:
        yield Cause.OLD.of(unit, release=releases.name_of(report.levels[0].release))
    elif outdated := report.outdated:
        release = releases.name_of(installed.release)
        yield Cause.NOT_RESTARTED.of(unit, release=release, services=", ".join(outdated), agent=report.agent)
    if report.series_upgrade:
        yield Cause.SERIES_UPGRADE.of(unit)
    if foreign and foreign.cap == UNUSABLE:
        yield Cause.INVALID_PIN.of(unit, where=foreign.where)
    elif foreign and foreign.cap < installed.cap:
        yield Cause.LEFTOVER_PIN.of(unit, where=foreign.where, value=foreign.value)
