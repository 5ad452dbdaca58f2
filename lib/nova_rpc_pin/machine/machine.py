"""One unit's side of the work: bring the machine in line with the orders, and say how it stands."""

from __future__ import annotations

import logging
from dataclasses import replace

from ..core import conf, duty, pinfile
from ..core.errors import InputError, printable
from ..core.findings import Cause, Finding
from ..core.order import Order, Orders
from ..core.projects import NOVA, PROJECTS, Project
from ..core.report import REVISION, Bulletin, Report
from . import drain, errands, health, install, packages, paths, pins, removal, services, store, systemd, turns
from .guard import guard
from .host import Host, HostError
from .observe import observe
from .pause import Reason, Services
from .services import APACHE
from .store import Location, Settings, Tenant

logger = logging.getLogger(__name__)

# An unchanged census is published again this often, so that the leader can tell that its controller lives.
_CENSUS_REPUBLISH_SECONDS = 1800


class Machine:
    def __init__(self, host: Host, agent: str, unit: str, zone: str, location: Location) -> None:
        self._host, self._zone, self._location = host, zone, location
        self._tenant = Tenant(agent, unit)

    def converge(
        self,
        orders: Orders,
        published: Bulletin | None,
        renew: bool = False,
        series_upgrade: bool | None = None,
    ) -> Bulletin:
        """Never raises: what goes wrong becomes the `problem` of a report, which holds the pin."""
        fault, settings = "", None
        try:
            self._arrive(orders, series_upgrade)
        except HostError as error:
            fault = str(error)
        seen = {p: report for p in PROJECTS.values() if (report := self._observe(p, orders.of(p.name)))}
        try:
            names = {
                project: [service.name for service in report.services] for project, report in seen.items()
            }
            settings = install.install(self._host, self._location, names, renew)
        except HostError as error:
            fault = str(error)

        bulletin = Bulletin(self._tenant.unit, revision=REVISION)
        for project, report in seen.items():
            order, before = orders.of(project.name), published.of(project.name) if published else None
            try:
                if settings:
                    report = self._follow(project, settings, report, order, before)
                if project is NOVA:
                    bulletin = self._with_census(bulletin, report, order, published)
            except (HostError, InputError) as error:
                fault = str(error)
            report = replace(report, problem=report.problem or printable(fault))
            bulletin = replace(bulletin, **{project.name: self._complete(project, report, order, before)})
        return bulletin

    def _arrive(self, orders: Orders, series_upgrade: bool | None) -> None:
        host, path = self._host, paths.tenant(self._tenant.agent)
        store.put(host, paths.WAKE_DUE, None)
        if failure := host.read(paths.WAKE_FAILED):
            logger.warning("A wake-up failed, so its work has waited for this hook: %s", printable(failure))
            host.remove(paths.WAKE_FAILED)
        if series_upgrade is None:
            series_upgrade = (store.load(host, path, Tenant) or self._tenant).series_upgrade
        self._tenant = replace(self._tenant, series_upgrade=series_upgrade)
        store.save(host, path, self._tenant)
        store.save(host, paths.ORDERS, orders)
        store.put(host, paths.UNIFORM, f"{orders.nova.auto_reaches} {orders.nova.dip}")

    def _observe(self, project: Project, order: Order) -> Report | None:
        return observe(self._host, project, self._tenant, self._zone, order)

    def _follow(
        self, project: Project, settings: Settings, report: Report, order: Order, before: Report | None
    ) -> Report:
        host, ours = self._host, Services(self._host, project)
        installed = packages.installed(host, project)
        if installed is None:
            return report
        now, running = host.now(), report.services
        if guard(host, project, settings, installed, order, running):
            report = self._observe(project, order) or report
        if report.pin and duty.may_lift(report, order, now):
            pins.write(host, project, settings, installed, None)
            report = self._observe(project, order) or report
        if ours.recover():
            report = self._observe(project, order) or report
        answered, draining = before.turn if before else None, False
        if (
            order.roll
            and duty.has_turn(report, order, now)
            and not (answered and answered.serial == order.roll.grant)
        ):
            draining = not turns.take(host, project, report, order)
            report = self._observe(project, order) or report

        turn = turns.follow(host, project)
        under_way = draining or (turn and not turn.outcome)
        if under_way:
            # Every write wakes every peer, so a turn is reported once, when it is over.
            if before and before.installed == report.installed and not report.problem:
                return before
        elif order.roll is None:
            ours.forget(Reason.UNPROVEN)
        return replace(
            report,
            turn=turn.outcome if turn and turn.outcome and turn.serial != turns.RESUMED else answered,
            heard=order.exclusion(report.unit, report.host),
            migration=errands.migration(host, project, report, order),
            ironic_api=errands.ironic_api(host, project, report),
        )

    def _complete(self, project: Project, report: Report, order: Order, before: Report | None) -> Report:
        """What must be done and told even on a machine whose Nova or Ironic cannot be read."""
        if report.problem and before:
            report = replace(report, role=before.role, host=before.host)
        try:
            report = replace(report, paused=bool(Services(self._host, project).noted(Reason.OPERATOR)))
            if project is NOVA:
                self._give_up_needless_drain(order)
                report = replace(report, left_disabled=drain.left_disabled(self._host))
            same = before is not None and replace(report, changed=before.changed) == before
            if before and same and not self._has_news_for_halt(project, before, order):
                return before
        except HostError as error:
            report = replace(report, problem=report.problem or printable(str(error)))
        return replace(report, changed=max(int(self._host.now()), before.changed + 1 if before else 0))

    def _give_up_needless_drain(self, order: Order) -> None:
        drained = drain.current(self._host)
        if drained is None:
            return
        turn = turns.current(self._host, NOVA)
        if turn and turn.serial >= drained.serial:
            needed = turns.ends_drain(self._host, NOVA, turn)
        else:
            needed = duty.grant_stands(order, drained.serial, self._host.now()) and not drained.given_up
        if not needed:
            drain.give_up(self._host)

    def _has_news_for_halt(self, project: Project, report: Report, order: Order) -> bool:
        """A machine that halted a roll may be put right, or come back, with the very report that it had."""
        roll = order.roll
        if roll is None or report.machine not in roll.blamed or report.changed > roll.halted:
            return False
        turn = turns.current(self._host, project)
        if turn is None or turn.serial != roll.grant:
            return True  # It missed its turn, and here it is.
        return bool(turn.outcome) and turns.restarted_since(self._host, project, report)

    def _with_census(
        self, bulletin: Bulletin, report: Report, order: Order, published: Bulletin | None
    ) -> Bulletin:
        census, before = errands.census(self._host, report, order), published.census if published else None
        if census and before and census.taken - before.taken < _CENSUS_REPUBLISH_SECONDS:
            # Whether a dead row is a dead host, or a service that had only just started, goes by the time.
            unchanged = replace(census, taken=before.taken) == before
            census = before if unchanged and all(rows.alive for rows in census.rows) else census
        return replace(bulletin, census=census)

    def troubles(self, bulletin: Bulletin, orders: Orders) -> list[Finding]:
        """What is wrong here that no report carries."""
        found = []
        for name, report in bulletin.reports.items():
            project, path = PROJECTS[name], paths.conf(PROJECTS[name])
            if self._location is Location.IN_PLACE and conf.maintained_by_juju(self._read(path)):
                found.append(Cause.LOCATION.of(report.unit, file=path))
            paused = Services(self._host, project).noted(Reason.OPERATOR)
            if undone := sorted(n.service for n in paused if n.service != APACHE and report.runs(n.service)):
                names = ", ".join(undone)
                found.append(Cause.PAUSE_UNDONE.of(report.unit, services=names, agent=report.agent))
            found += filter(None, [self._trouble_of_turn(project, report, orders.of(name))])
        return found

    def _trouble_of_turn(self, project: Project, report: Report, order: Order) -> Finding | None:
        turn, roll = turns.current(self._host, project), order.roll
        if turn is None or turn.outcome is None or not turn.outcome.fault:
            return None
        fault = turn.outcome.fault
        if turn.serial == turns.RESUMED:
            down = not report.paused and not all(map(report.runs, turn.watched))
            return Cause.NOT_RESUMED.of(report.unit, fault=fault, agent=report.agent) if down else None
        if roll and turn.outcome.busy:
            stuck = report.machine in roll.stuck and duty.restarts_owed(report, order)
            return Cause.BUSY.of(report.unit, fault=fault, action=roll.action) if stuck else None
        if roll and roll.grant == turn.serial and duty.still_at_fault(report, order):
            return Cause.UNHEALTHY.of(report.unit, fault=fault, action=roll.action)
        return None

    def activity(self) -> str:
        """What this machine's turn is waiting for, if anything."""
        for project in PROJECTS.values():
            turn = turns.current(self._host, project)
            if turn and not turn.outcome and turn.watched and not turn.failure:
                return "restarted; waiting for the services to be healthy"
        drained = drain.current(self._host)
        if drained is None or drain.left_disabled(self._host):
            return ""
        if drained.given_up or drained.done:
            return "enabling nova-compute again in Nova"
        return f"about to restart; waiting for {drained.busy or 'Nova to say that nothing is under way here'}"

    def _read(self, path: str) -> str:
        return self._host.read(path) or ""

    def pause(self) -> list[str]:
        """systemd says what runs. A report lists no service when the packages cannot be read."""
        paused = []
        for project in reversed(PROJECTS.values()):
            names = services.find(self._host, project)
            paused += Services(self._host, project).pause(names, Reason.OPERATOR)
        return paused

    def resume(self, bulletin: Bulletin, orders: Orders) -> list[str]:
        """Raises if a service is not up at once. A job then watches that it stays up, and status tells."""
        started = []
        for name, project in PROJECTS.items():
            names, report = Services(self._host, project).resume(Reason.OPERATOR), bulletin.of(name)
            if names and report:
                turns.check(self._host, project, report.host, orders.of(name), names)
            started += names
        health.runs(self._host, started)
        return started

    def leave_release(self, orders: Orders) -> None:
        """Pin to the installed release, which is about to be replaced."""
        settings = store.load(self._host, paths.SETTINGS, Settings) or install.install(
            self._host, self._location, {}, renew=True
        )
        for project in PROJECTS.values():
            if installed := packages.installed(self._host, project):
                guard(self._host, project, settings, installed, orders.of(project.name), leaving=True)

    def section(self, project: Project) -> str:
        pin = pins.held(self._host, project)
        installed = packages.installed(self._host, project) if pin else None
        if pin is None or (installed and not installed.accepts(pin)):
            return ""
        from ..render import forms

        return pinfile.fill(forms(project).section, pin)

    def wake(self, after: int = 0) -> None:
        if after:
            systemd.launch(self._host, "alarm", after + 60, "alarm", str(after))
        else:
            systemd.wake(self._host)

    def depart(self) -> list[str]:
        return removal.depart(self._host, self._tenant)
