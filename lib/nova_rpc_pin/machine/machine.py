"""One unit's side of the work: bring the machine in line with the orders, and say how it stands."""

from __future__ import annotations

from dataclasses import replace

from ..core import conf, duty, pinfile
from ..core.errors import InputError, printable
from ..core.findings import Cause, Finding
from ..core.order import Order, Orders
from ..core.projects import NOVA, PROJECTS, Project
from ..core.report import Bulletin, Report
from . import drain, errands, health, install, packages, paths, pins, removal, store, systemd, turns
from .guard import guard
from .host import Host, HostError
from .observe import observe
from .pause import Reason, Services
from .services import APACHE
from .store import Location, Settings, Tenant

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

        bulletin = Bulletin(self._tenant.unit)
        for project, report in seen.items():
            order, before = orders.of(project.name), published.of(project.name) if published else None
            try:
                if settings:
                    report = self._follow(project, settings, report, order, before)
                if project is NOVA:
                    bulletin = self._with_census(bulletin, report, order, published)
            except (HostError, InputError) as error:
                fault = str(error)
            bulletin = replace(
                bulletin, **{project.name: replace(report, problem=report.problem or printable(fault))}
            )
        return bulletin

    def _arrive(self, orders: Orders, series_upgrade: bool | None) -> None:
        host, path = self._host, paths.tenant(self._tenant.agent)
        store.put(host, paths.WAKE_DUE, None)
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
        if project is NOVA and not under_way:
            drain.give_up(host)
        if under_way:
            # Every write wakes every peer, so a turn is reported once, when it is over.
            if before and before.installed == report.installed and not report.problem:
                return before
        elif order.roll is None:
            ours.forget(Reason.UNPROVEN)
        return replace(
            report,
            turn=turn.outcome if turn and turn.outcome and turn.serial != turns.RESUMED else answered,
            paused=bool(ours.noted(Reason.OPERATOR)),
            heard=order.exclusion(report.unit, report.host),
            migration=errands.migration(host, project, report, order),
            ironic_api=errands.ironic_api(host, project, report),
        )

    def _with_census(
        self, bulletin: Bulletin, report: Report, order: Order, published: Bulletin | None
    ) -> Bulletin:
        census, before = errands.census(self._host, report, order), published.census if published else None
        if census and before and census.taken - before.taken < _CENSUS_REPUBLISH_SECONDS:
            census = before if replace(census, taken=before.taken) == before else census
        return replace(bulletin, census=census)

    def troubles(self, bulletin: Bulletin, orders: Orders) -> list[Finding]:
        """What is wrong here that no report carries."""
        found = []
        for name, report in bulletin.reports.items():
            project, facts = PROJECTS[name], {"agent": report.agent}
            if self._location is Location.IN_PLACE and conf.maintained_by_juju(
                self._read(paths.conf(project))
            ):
                found.append(Cause.LOCATION.of(report.unit, file=paths.conf(project)))
            running = {service.name for service in report.services if service.running}
            if report.paused:
                stopped = {note.service for note in Services(self._host, project).noted(Reason.OPERATOR)}
                if undone := sorted(stopped & running - {APACHE}):
                    found.append(Cause.PAUSE_UNDONE.of(report.unit, services=", ".join(undone), **facts))
            turn, roll = turns.current(self._host, project), orders.of(name).roll
            if turn and turn.outcome and turn.outcome.fault:
                if roll and roll.grant == turn.serial:
                    found.append(
                        Cause.UNHEALTHY.of(report.unit, fault=turn.outcome.fault, action=roll.action)
                    )
                elif turn.serial == turns.RESUMED and not report.paused and not running >= {*turn.watched}:
                    found.append(Cause.NOT_RESUMED.of(report.unit, fault=turn.outcome.fault, **facts))
        return found

    def is_watching(self) -> bool:
        found = (turns.current(self._host, project) for project in PROJECTS.values())
        return any(turn and not turn.outcome for turn in found)

    def _read(self, path: str) -> str:
        return self._host.read(path) or ""

    def pause(self, bulletin: Bulletin) -> list[str]:
        paused = []
        for name, report in reversed(list(bulletin.reports.items())):
            names = [service.name for service in report.services]
            paused += Services(self._host, PROJECTS[name]).pause(names, Reason.OPERATOR)
        return paused

    def resume(self, bulletin: Bulletin, orders: Orders) -> list[str]:
        """Raises if a service is not up at once. A job then watches that it stays up, and status tells."""
        started = []
        for name, report in bulletin.reports.items():
            if names := Services(self._host, PROJECTS[name]).resume(Reason.OPERATOR):
                turns.check(self._host, PROJECTS[name], report, orders.of(name), names)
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
