"""One unit's side of the work: observe the machine, act on the orders, and report."""

from __future__ import annotations

import contextlib
import enum
from dataclasses import replace

from ..conf import pinfile
from ..findings import Finding
from ..openstack.projects import NOVA, PROJECTS, Project
from ..protocol.follower import TurnStep
from ..protocol.order import Orders
from ..protocol.report import REVISION, PinnedBy, UnitData
from . import install, joblog, local_troubles, removal
from .installation import Installation
from .observe import Observer
from .pinning import enforce, guard, loaded, pins
from .restart import health, turns
from .restart.pause import Reason, Services
from .system import packages, paths, services, store, systemd
from .system.host import Host, HostError
from .system.store import LocalUnit, Location, Settings


class Occasion(enum.Enum):
    """The kinds of hook that need different work on the machine."""

    ORDINARY = enum.auto()
    NEW_CHARM = enum.auto()  # The charm's programs and templates may differ from those on the machine.
    SERIES_UPGRADE_BEGINS = enum.auto()
    SERIES_UPGRADE_ENDS = enum.auto()


class Machine:
    """This unit's machine, as a hook uses it.

    A failure in `observe`, `act` or `report` becomes the `problem` of a report, which holds the pin.
    """

    def __init__(self, host: Host, agent: str, unit: str, zone: str, location: Location) -> None:
        self._host, self._zone, self._location = host, zone, location
        self._unit = LocalUnit(agent, unit)

    def observe(self, orders: Orders, published: UnitData | None, occasion: Occasion) -> list[Installation]:
        fault = ""
        try:
            store.put(self._host, paths.WAKE_DUE, None)
            self._register(occasion)
            self._save_for_the_jobs(orders)
        except HostError as error:
            fault = str(error)
        with contextlib.suppress(HostError):
            joblog.pass_on(self._host)
        found = []
        for project in PROJECTS.values():
            order = orders.of(project.name)
            observer = Observer(self._host, project, self._unit, self._zone, order.auto_bounds)
            if report := observer.observe():
                found.append(Installation(observer, report, order, published, fault))
        return found

    def act(self, found: list[Installation], occasion: Occasion) -> None:
        names = {each.project: [service.name for service in each.seen.services] for each in found}
        put_in_place = install.renew if occasion is Occasion.NEW_CHARM else install.ensure
        settings = None
        try:
            settings = put_in_place(self._host, self._location, names)
        except HostError as error:
            for installation in found:
                installation.fault = str(error)
        for installation in found:
            installation.act(settings)

    def report(self, found: list[Installation]) -> UnitData:
        data = UnitData(self._unit.unit, revision=REVISION)
        for installation in found:
            if installation.project is NOVA:
                data = replace(data, census=installation.census, nova=installation.report())
            else:
                data = replace(data, ironic=installation.report())
        return data

    def _register(self, occasion: Occasion) -> None:
        """Record this unit on disk, so that the jobs know which unit agents to wake."""
        path = paths.local_unit(self._unit.agent)
        upgrading = (store.load(self._host, path, LocalUnit) or self._unit).series_upgrade
        if occasion in (Occasion.SERIES_UPGRADE_BEGINS, Occasion.SERIES_UPGRADE_ENDS):
            upgrading = occasion is Occasion.SERIES_UPGRADE_BEGINS
        self._unit = replace(self._unit, series_upgrade=upgrading)
        store.save(self._host, path, self._unit)

    def _save_for_the_jobs(self, orders: Orders) -> None:
        store.save(self._host, paths.ORDERS, orders)
        enforce.note_order(self._host, orders.nova)
        loaded.note_auto_bounds(self._host, orders.nova.auto_bounds)

    def troubles(self, own: UnitData, orders: Orders) -> list[Finding]:
        found = []
        for name, report in own.reports.items():
            found += local_troubles.troubles(
                self._host, PROJECTS[name], self._location, report, orders.of(name)
            )
        return found

    def turn_step(self) -> tuple[TurnStep, str] | None:
        return turns.step(self._host)

    def pause(self) -> list[str]:
        """Stop and mask the running services, and return their names.

        The services are found through systemd, because a report lists none when the packages cannot be read.
        """
        paused = []
        for project in reversed(PROJECTS.values()):
            names = services.find(self._host, project)
            paused += Services(self._host, project).pause(names, Reason.OPERATOR)
        return paused

    def resume(self, own: UnitData, orders: Orders) -> list[str]:
        """Start the services that `pause` stopped, and return their names.

        Raise HostError if a service is not up at once. A job then checks that the services stay up, and the unit's
        status shows any failure.
        """
        started = []
        for name, project in PROJECTS.items():
            names, report = Services(self._host, project).resume(Reason.OPERATOR), own.of(name)
            if names and report and not report.drained:  # After a drain, `check-host` checks the health.
                turns.watch_resumed(self._host, project, report.host, orders.of(name).health_timeout, names)
            started += names
        health.require_active(self._host, started)
        return started

    def paused_principals(self) -> list[str]:
        every = (Services(self._host, project).paused_principals() for project in PROJECTS.values())
        return sorted({unit for units in every for unit in units})

    def leave_release(self, orders: Orders) -> None:
        """Pin to the installed release, which is about to be replaced."""
        settings = store.load(self._host, paths.SETTINGS, Settings)
        settings = settings or install.renew(self._host, self._location, {})
        for project in PROJECTS.values():
            if installed := packages.installed(self._host, project):
                order = orders.of(project.name)
                guard.before_upgrade(self._host, project, settings, installed, order, PinnedBy.PRINCIPAL)

    def section(self, project: Project) -> str:
        """Return the pin's section for a principal's configuration template, or "" if there is no usable pin."""
        pin = pins.held(self._host, project)
        if pin is None:
            return ""
        installed = packages.installed(self._host, project)
        if installed and not installed.accepts(pin):
            return ""
        from ..render import pin_templates

        return pinfile.fill(pin_templates(project).section, pin)

    def wake(self) -> None:
        systemd.wake(self._host)

    def wake_after(self, seconds: int) -> None:
        systemd.launch(self._host, "alarm", seconds + 60, "alarm", str(seconds))

    def depart(self) -> list[str]:
        """Take this unit off the machine, and return advice for the operator about whatever is left behind."""
        with contextlib.suppress(HostError):
            joblog.pass_on(self._host)
        return removal.depart(self._host, self._unit)
