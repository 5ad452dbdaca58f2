"""Work out which units count, what they run, and what holds the pin (that is, why it must stay).

Three sources are combined: the units' reports, the units in Juju's `goal-state`, and the rows of Nova's own `services`
table. Anything that is silent, pending or unreadable holds the pin.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Iterator, NamedTuple

from ..findings import Cause, Finding
from ..openstack import releases
from ..openstack.projects import NOVA, Project
from ..openstack.versions import Level
from ..text import by_unit
from .order import Order
from .report import UNUSABLE, Census, Report, Role, ServiceRows, UnitData
from .rollout.harm import Harm

MAX_UNITS = 2000
# A service that has just started has this long to report, before a census can show it as down.
_FIRST_REPORT_SECONDS = 60

# These holds leave no doubt about what a unit runs. With any other hold, the cloud's oldest release is uncertain.
_KNOWN = {Cause.OLD, Cause.LEFTOVER_PIN, Cause.INVALID_PIN, Cause.OPTION, Cause.SERIES_UPGRADE}


@dataclass(frozen=True)
class FleetData:
    """Everything that the leader has read about one project."""

    project: Project
    reports: tuple[Report, ...] = ()
    census: Census | None = None
    unheard: tuple[Finding, ...] = ()  # Findings for silent units, unreadable databags and invalid options.
    links: tuple[str, ...] = ()  # The applications that a hub relation joins to this one now.
    # Each member application of the hub, with the serial of the order that its goal state answers.
    members_answered: tuple[tuple[str, int], ...] = ()
    # True if every report and the goal state were read in this hook, and not from the cache.
    afresh: bool = True
    app: str = "nova-rpc-pin"
    # The data of the units that run an earlier revision of this charm.
    earlier_revision_units: tuple[UnitData, ...] = ()


class _Conductor(NamedTuple):
    """A conductor's row in the census, with its unit's current report if it has a unit."""

    rows: ServiceRows
    name: str
    report: Report | None

    @property
    def is_up(self) -> bool:
        report = self.report
        return self.rows.alive and (report is None or bool(report.problem) or report.runs(self.rows.binary))

    def is_older_than(self, release: int) -> bool:
        if self.report and self.rows.binary in self.report.outdated and self.report.release == release:
            return True
        return 0 < _release_running(self.rows, self.report) < release

    @property
    def was_upgraded_since(self) -> bool:
        """True if the conductor has been upgraded since the census read its row."""
        return self.report is not None and self.rows.version < self.report.service_version


def _release_running(rows: ServiceRows, report: Report | None) -> int:
    """Return the release that a service runs, from its unit's report or else from its row. Return 0 if unknown."""
    for service in report.services if report else ():
        if service.name == rows.binary and service.level:
            return service.level.release
    release = releases.release_of_row(rows.version)
    return release.number if release else 0


class FleetState:
    """The conclusions drawn from `FleetData`, with the order's exclusions applied."""

    def __init__(self, data: FleetData, order: Order) -> None:
        self.data, self._order = data, order
        self.everyone = sorted(data.reports, key=lambda report: by_unit(report.unit))
        self._by_host = {report.host: report for report in self.everyone}
        present = [report for report in self.everyone if not order.exclusion(report.unit, report.host)]
        self.newest = max((level.release for report in present for level in report.levels), default=0)
        self.counted = [report for report in self.everyone if self.counts(report)]
        self.excluded_count = len(self.everyone) - len(self.counted)

    # Which units count.

    def counts(self, report: Report) -> bool:
        """Return whether the unit counts, which means that it can hold the pin.

        Exclusion is meant for dead or stopped units. So an excluded unit still counts if it has acknowledged its
        exclusion and runs old code.
        """
        exclusion = self._order.exclusion(report.unit, report.host)
        if not exclusion:
            return True
        runs_old_code = any(s.running and s.level and s.level.release < self.newest for s in report.services)
        return runs_old_code and report.heard == exclusion

    def on(self, machine: str) -> list[Report]:
        """Return the reports from this machine, leaving out those of units that do not count."""
        return self._by_machine.get(machine, [])

    @cached_property
    def _by_machine(self) -> dict[str, list[Report]]:
        found: dict[str, list[Report]] = {}
        for report in self.counted:
            found.setdefault(report.machine, []).append(report)
        return found

    @cached_property
    def controllers(self) -> list[Report]:
        return [report for report in self.counted if report.role is Role.CONTROLLER]

    @cached_property
    def harmed(self) -> list[tuple[str, Harm]]:
        """The harmed guests in all reports, each with its unit, newest first."""
        found = ((report.unit, harm) for report in self.everyone for harm in report.harmed)
        return sorted(found, key=lambda each: -each[1].at)

    @cached_property
    def upgraded(self) -> list[Report]:
        return [r for r in self.counted if r.installed and r.release == self.newest and not r.outdated]

    @cached_property
    def unrefreshed(self) -> list[str]:
        """The units that count, and run an earlier revision of this charm."""
        found = []
        for data in self.data.earlier_revision_units:
            hosts = [report.host for report in data.reports.values()]
            if not self._order.exclusion(data.unit, *hosts):
                found.append(data.unit)
        return sorted(found, key=by_unit)

    @property
    def lowest_pin(self) -> Level | None:
        """The lowest pin in the order or on a unit that counts.

        A unit's pin is lower than the order's if the apt hook set it for an upgrade that the leader never saw.
        """
        order = self._order
        held = (report.pin for report in self.counted if report.pin and report.pin.release >= order.raised)
        return min(filter(None, (order.pin, *held)), default=None)

    def members_behind(self, serial: int) -> list[str]:
        """Return the member applications whose leaders have not sent a goal state for this serial or a later one."""
        late = (app for app, answered in self.data.members_answered if answered < serial)
        return [app for app in late if not self._order.exclusion(app)]

    @cached_property
    def oldest(self) -> Level | None:
        """The oldest level among the units that count and the live rows of Nova's services table.

        A dead row holds the pin but does not lower it, because no service is there to receive messages.
        """
        levels = {level for report in self.counted for level in report.levels}
        for rows, host in self._old_rows:
            release = releases.release_of_row(rows.version)
            if rows.alive and release and not self._reports_what_runs(host):
                levels.add(NOVA.level(release))
        return min(levels, default=None)

    def _reports_what_runs(self, host: str) -> bool:
        report = self._by_host.get(host)
        if report is None or not self.counts(report):
            return False
        return all(service.level for service in report.services if service.running)

    # What holds the pin.

    @property
    def holds(self) -> list[Finding]:
        return self.unit_holds + self.census_holds

    @property
    def certain(self) -> bool:
        """True if nothing that we cannot see could be older than `oldest`."""
        return all(hold.cause in _KNOWN for hold in self.holds)

    @property
    def unheard(self) -> list[Finding]:
        """The reasons why reports may be missing from units that count."""
        order, data = self._order, self.data
        found = [finding for finding in data.unheard if not order.exclusion(finding.unit)]
        return found + [Cause.LOST_LINK.of(name) for name in order.links if name not in data.links]

    @cached_property
    def unit_holds(self) -> list[Finding]:
        """The reasons to keep the pin that do not depend on Nova's database."""
        found, data = self.unheard, self.data
        if len(data.reports) > MAX_UNITS:
            found.append(Cause.TOO_MANY.of(data.app, count=len(data.reports), limit=MAX_UNITS))
        for report in self.counted:
            found += holds_of(report, self.newest)
        return found

    @cached_property
    def census_holds(self) -> list[Finding]:
        """The reasons to keep the pin that come from Nova's database, or from being unable to read it."""
        if self.data.project is not NOVA or not self.controllers:
            return []
        if self.census is None:
            return [Cause.NO_CENSUS.of(self.census_taker)]
        if self.census.fault:
            return [Cause.CENSUS_FAILED.of(self.census_taker, fault=self.census.fault)]
        found = [Cause.CELL_UNREACHABLE.of(c.name, fault=c.fault) for c in self.census.cells if c.fault]
        return found + [hold for rows, host in self._old_rows if (hold := self._hold_of_old_row(rows, host))]

    def _hold_of_old_row(self, rows: ServiceRows, host: str) -> Finding | None:
        report = self.report_of_row(rows, host)
        if self.row_is_excluded(host):
            return self._hold_of_excluded_row(rows, host, report)
        if report is None:
            return self.row_without_unit(rows, host)
        if report.problem or report.outdated or 0 < report.release < self.newest:
            return None  # The unit's own report already holds the pin.
        if report.runs(rows.binary):
            return Cause.ROW_LAGGING.of(report.unit, host=host, binary=rows.binary)
        if not self._holds_auto_down(rows):
            return None
        return Cause.ROW_PAUSED.of(report.unit, resumer=report.resumer, host=host, binary=rows.binary)

    def _hold_of_excluded_row(self, rows: ServiceRows, host: str, report: Report | None) -> Finding | None:
        name = report.unit if report else host
        known_to_be_stopped = report is not None and report.heard and not report.running
        if rows.alive and not known_to_be_stopped:
            return Cause.ROW_RETURNED.of(name, host=host, binary=rows.binary)
        if self._holds_auto_down(rows):
            return Cause.ROW_EXCLUDED.of(name, host=host, binary=rows.binary)
        return None

    def _holds_auto_down(self, rows: ServiceRows) -> bool:
        return rows.counts_for_auto and self._any_uses_auto

    @cached_property
    def _any_uses_auto(self) -> bool:
        return any(report.auto for report in self.counted)

    # Nova's services table.

    @cached_property
    def census(self) -> Census | None:
        census, asked = self.data.census, self._order.census
        if census is None or self.data.project is not NOVA or not self.controllers:
            return None
        # A controller that took the census earlier may have left a stale census in its databag.
        return None if asked and census.serial < asked.since else census

    def census_since(self, serial: int) -> Census | None:
        """Return the census if it answers the order with this serial or a later one, and otherwise None."""
        return self.census if self.census and self.census.serial >= serial else None

    @property
    def census_taker(self) -> str:
        asked = self._order.census
        takers = [r for r in self.controllers if asked and r.machine == asked.machine] or self.controllers
        return takers[0].unit

    def rows(self) -> Iterator[tuple[ServiceRows, str]]:
        """Yield each row of Nova's services table, as the group that it belongs to and its host."""
        for rows in self.census.rows if self.census else ():
            for host in rows.hosts:
                yield rows, host

    def report_of_row(self, rows: ServiceRows, host: str) -> Report | None:
        report = self._by_host.get(host)
        return report if report and (report.problem or report.has(rows.binary)) else None

    def row_is_excluded(self, host: str) -> bool:
        report = self._by_host.get(host)
        return not self.counts(report) if report else bool(self._order.exclusion(host))

    def is_out_of_service(self, report: Report) -> bool:
        """Return whether the host is stopped, drained, disabled or dead, no matter who caused that."""
        if report.drained or report.left_disabled or report.stopped:
            return True
        rows = self._doubtful_computes.get(report.host)
        if rows is None:
            return False
        is_dead = self.had_time_to_report(report) and not self.conductor_at_fault(rows, report.host)
        return rows.disabled or rows.forced_down or is_dead

    def is_disabled(self, report: Report) -> bool:
        """Return whether someone else has disabled the compute in Nova."""
        rows = self._doubtful_computes.get(report.host)
        return rows is not None and rows.disabled

    @cached_property
    def _doubtful_computes(self) -> dict[str, ServiceRows]:
        every = (rows for rows in (self.census.rows if self.census else ()) if rows.binary == "nova-compute")
        doubtful = (rows for rows in every if rows.disabled or rows.forced_down or not rows.alive)
        return {host: rows for rows in doubtful for host in rows.hosts}

    @cached_property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """A map from each host to its availability zone and aggregates, each named by its index in the census."""
        found: dict[str, tuple[str, ...]] = {}
        for number, hosts in enumerate(self.census.groups if self.census else ()):
            for host in hosts:
                found[host] = (*found.get(host, ()), str(number))
        return found

    def row_without_unit(self, rows: ServiceRows, host: str) -> Finding:
        cause = Cause.ROW_UNWATCHED if rows.alive else Cause.ROW_DEAD
        found = cause.of(host, app=self.data.app, host=host, binary=rows.binary)
        return self.conductor_at_fault(rows, host) or found

    def had_time_to_report(self, report: Report) -> bool:
        return self.census is not None and self.census.taken >= report.changed + _FIRST_REPORT_SECONDS

    def conductor_at_fault(self, rows: ServiceRows, host: str) -> Finding | None:
        """Return a finding against a conductor if that explains why this compute's row is dead.

        A compute reports through a conductor. While the conductor is down or older than the compute, a dead row does
        not mean a dead host.
        """
        conductors = self._conductors.get(rows.cell) or self._top_conductors
        if rows.alive or rows.binary != "nova-compute" or not conductors:
            return None
        up = [each for each in conductors if each.is_up]
        if not up:
            return self._why_none_is_up(conductors)
        release = _release_running(rows, self.report_of_row(rows, host))
        for each in up:
            if each.is_older_than(release):
                return Cause.CONDUCTOR_OLD.of(each.name)
            if each.was_upgraded_since and each.rows.version < rows.version:
                return Cause.CONDUCTOR_BACK.of(each.name)
        return None

    def _why_none_is_up(self, conductors: list[_Conductor]) -> Finding:
        for rows, name, report in conductors:
            if report and report.runs(rows.binary) and not self.had_time_to_report(report):
                return Cause.CONDUCTOR_BACK.of(name)
        likeliest = min(conductors, key=lambda each: not (each.report and self.counts(each.report)))
        return Cause.CONDUCTOR_DOWN.of(likeliest.name)

    @cached_property
    def _conductors(self) -> dict[str, list[_Conductor]]:
        """The conductors, grouped by the cell whose database has their rows."""
        found: dict[str, list[_Conductor]] = {}
        for rows, host in self.rows():
            if rows.binary == "nova-conductor":
                report = self.report_of_row(rows, host)
                found.setdefault(rows.cell, []).append(
                    _Conductor(rows, report.unit if report else host, report)
                )
        return found

    @cached_property
    def _top_conductors(self) -> list[_Conductor]:
        """The conductors on the controllers. They serve any cell that has no conductor of its own."""
        every = (each for conductors in self._conductors.values() for each in conductors)
        return [each for each in every if each.report and each.report.role is Role.CONTROLLER]

    @cached_property
    def _old_rows(self) -> list[tuple[ServiceRows, str]]:
        new = [r.service_version for r in self.counted if r.installed and r.release == self.newest]
        current = min(new, default=0)
        return [(rows, host) for rows, host in self.rows() if rows.version < current]

    @cached_property
    def old_row(self) -> Level | None:
        """The level of the oldest outdated row that Nova uses to compute `auto`, if there is such a row."""
        versions = {rows.version for rows, _ in self._old_rows if rows.counts_for_auto}
        known = filter(None, map(releases.release_of_row, versions))
        return min(map(NOVA.level, known), default=None)

    @cached_property
    def cells(self) -> dict[str, str]:
        """A map from each host to its cell. Controllers are left out, whichever database holds their rows."""
        top = {report.host for report in self.controllers}
        live_last = sorted(self.rows(), key=lambda found: found[0].alive)
        return {host: rows.cell for rows, host in live_last if host not in top}


def holds_of(report: Report, newest: int) -> Iterator[Finding]:
    """Yield the reasons in one report not to lift the pin from a cloud whose newest release is `newest`."""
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
