"""The work of one hook. `Reconciler.reconcile` does all of it, and no event is ever deferred."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from dataclasses import replace
from typing import Mapping

import ops

from ..findings import Cause, Finding
from ..machine.machine import Machine, Occasion
from ..machine.system import store
from ..machine.system.host import Host, HostError
from ..machine.system.store import Location
from ..openstack.projects import PROJECTS
from ..protocol import census, follower, leader
from ..protocol.fleet import FleetData, FleetState
from ..protocol.inputs import Inputs
from ..protocol.options import Options
from ..protocol.order import Order, Orders
from ..protocol.report import GoalState, UnitData
from ..protocol.rollout.stages import ironic_first
from ..text import quoted
from ..views import status
from ..views.status import Status
from . import fleets
from .relations import Endpoints, Relations

logger = logging.getLogger(__name__)

_LOCATIONS = {location.value: location for location in (Location.AUTO, Location.IN_PLACE, Location.DROP_IN)}


class Reconciler:
    def __init__(self, model: ops.Model, host: Host, endpoints: Endpoints) -> None:
        self.model, self.host, self.endpoints = model, host, endpoints
        self.relations = Relations(model, endpoints)
        self._cache = fleets.ReportCache(host, model.unit.name)
        self.options, self._location = self._read_options()
        self.orders, self._order_fault = self.relations.orders(self._saved_orders())
        self.own = self.relations.published() or UnitData(self._principal_unit)
        self._recalled: fleets.Texts = {}
        self._fleets: dict[str, FleetData] | None = None

    def reconcile(self, occasion: Occasion = Occasion.ORDINARY) -> None:
        self.follow_orders(occasion)
        self.lead()

    def follow_orders(self, occasion: Occasion = Occasion.ORDINARY) -> None:
        """Observe this machine, do what the orders ask of it, and publish its report.

        A unit acts before it decides, because an order made in this hook is lost if the hook fails. The leader wakes
        itself to act on its own orders, once Juju has committed them.
        """
        found = self.machine.observe(self.orders, self.relations.published(), occasion)
        self.machine.act(found, occasion)
        self.own = self.machine.report(found)
        self.relations.publish(self.own)
        self._fleets = None

    def lead(self) -> None:
        """Issue the next orders if this unit decides them. The leader of a hub's member passes on its goal state."""
        if self.decides:
            self.issue(self.decide())
        elif self.leads_a_member:
            last = self.relations.published_goal_state()
            serial = max(self.orders.checking_serial, last.serial if last else 0)
            self.relations.serve_hub(fleets.goal_state(self.host, self.endpoints.principal, serial))

    def decide(self, requests: Mapping[str, leader.Request] | None = None) -> Orders:
        """Return the next orders. `requests` has the operator's request for each project that has one."""
        data, now, requests = self.read_fleets(), self.host.now(), requests or {}

        def next_order(name: str, ironic: Order | None = None) -> Order:
            return leader.next_order(
                self.orders.of(name), data[name], self.options, now, requests.get(name), ironic
            )

        ironic = self.orders.ironic
        # An order that outlives its units is looked at too, so that it is withdrawn.
        if data["ironic"].reports or ironic.links or ironic.oldest or ironic.roll:
            ironic = next_order("ironic")
        return Orders(next_order("nova", ironic), ironic)

    def issue(self, orders: Orders, action: str = "") -> None:
        """Publish and record the orders. `action` names the action that asked for them, if one did."""
        self.relations.issue(orders)
        is_news_here = self._as_seen_here(orders) != self._as_seen_here(self.orders)
        # Unless the peers have these orders, leadership has moved, and nothing is decided.
        if orders != self.orders and self.relations.peers_have(orders):
            self._record(orders, action)
        self.orders, self._order_fault = orders, None
        try:
            if is_news_here:
                self.machine.wake()  # Juju may not wake a leader for its own write.
            elif orders.checking_serial:
                self.machine.wake_after(census.RECHECK_SECONDS)
        except HostError as error:
            logger.warning("Cannot schedule a hook, so the remaining work waits for update-status: %s", error)

    def _as_seen_here(self, orders: Orders) -> list[Order]:
        """Return the parts of the orders that concern this machine.

        Only a change to those parts wakes the leader, because a wake-up reads every report.
        """
        own = {report.machine for report in self.own.reports.values()}
        return [follower.concerning(own, orders.of(name)) for name in PROJECTS]

    def _record(self, orders: Orders, action: str) -> None:
        from ..history.decisions import OrderChange  # Imported late, because most hooks change no order.
        from . import record

        changes = (
            OrderChange(self.orders.of(n), orders.of(n), self.fleet(n, orders), action) for n in PROJECTS
        )
        record.add(self.relations, changes, int(self.host.now()))

    # Who this unit is.

    @property
    def decides(self) -> bool:
        """Return whether this unit issues the orders. It never overwrites orders of a newer format."""
        if self._order_fault and self._order_fault.cause is Cause.NEWER_FORMAT:
            return False
        return self.model.unit.is_leader() and self.relations.peers is not None and not self.relations.hub

    @property
    def leads_a_member(self) -> bool:
        return self.relations.hub is not None and self.model.unit.is_leader()

    @property
    def _principal_unit(self) -> str:
        """Return the name of the unit that runs Nova here, by which operators know this machine."""
        principal = os.environ.get("JUJU_PRINCIPAL_UNIT") if self.endpoints.principal else None
        return principal or self.model.unit.name

    @functools.cached_property
    def machine(self) -> Machine:
        zone = os.environ.get("JUJU_AVAILABILITY_ZONE", "")
        return Machine(self.host, self.model.unit.name, self._principal_unit, zone, self._location)

    # What it reads.

    def _read_options(self) -> tuple[Options, Location]:
        options = Options.parse(self.model.config)
        if self.endpoints.principal is None:
            return options, Location.TEMPLATE
        chosen = str(self.model.config.get("pin-location", "auto")).strip().lower()
        if chosen in _LOCATIONS:
            return options, _LOCATIONS[chosen]
        fault = Cause.OPTION.of(
            "pin-location", fault=f"{quoted(chosen)} is not one of {', '.join(_LOCATIONS)}"
        )
        return replace(options, faults=(*options.faults, fault)), Location.AUTO

    def _saved_orders(self) -> Orders:
        with contextlib.suppress(HostError):
            return store.last_orders(self.host)
        return Orders()

    def recall_reports(self, changed: ops.Unit | None = None) -> None:
        """Let this hook take the reports from the leader's cache, except that of the unit `changed`.

        The check before a roll reads every report, so that no pin is lifted on a report that is only remembered.
        """
        if self.decides and not self.orders.checking_serial:
            self._recalled = self._cache.still_true(changed)

    def read_fleets(self) -> dict[str, FleetData]:
        """Return each project's reports. They are read once, and again after each `follow_orders`."""
        if self._fleets is None:
            known = self._recalled
            texts = fleets.read(self.relations, self._goal_state, known)
            if self.model.unit.is_leader() and texts != known:
                self._cache.remember(texts)
            heard = fleets.parse(self.relations, texts, self.own, self.options.faults)
            links = tuple(relation.app.name for relation in self.relations.members if relation.app)
            self._fleets = {
                name: replace(heard.fleet(project), links=links, afresh=not known, app=self.model.app.name)
                for name, project in PROJECTS.items()
            }
        return self._fleets

    def _goal_state(self) -> GoalState:
        """Return Juju's goal state. Only the leader may read it, so any other unit gets an empty one."""
        if not self.model.unit.is_leader():
            return GoalState(0)
        return fleets.goal_state(self.host, self.endpoints.principal)

    def projects(self) -> list[str]:
        return [name for name, data in self.read_fleets().items() if data.reports] or ["nova"]

    def fleet(self, project: str, orders: Orders | None = None) -> FleetState:
        return FleetState(self.read_fleets()[project], (orders or self.orders).of(project))

    def inputs(self, project: str, orders: Orders) -> Inputs:
        order = orders.of(project)
        ironic = ironic_first(orders.ironic, order) if project == "nova" else None
        return Inputs(self.fleet(project, orders), self.options, int(self.host.now()), order.serial, ironic)

    # What it shows.

    def unit_status(self) -> Status:
        try:
            found = self._own_troubles() + self.machine.troubles(self.own, self.orders)
            turn = self.machine.turn_step()
        except HostError as error:
            return status.blocked([Cause.UNREADABLE.of(self.own.unit, fault=error)])
        if found:
            return status.blocked(found)
        if turn:
            return status.of_turn(*turn)
        if not self.own.reports:
            return status.NO_SERVICE
        return status.combined({n: status.of_unit(r, self.orders.of(n)) for n, r in self.own.reports.items()})

    def app_status(self) -> Status:
        found = self._own_troubles()
        return status.blocked(found) if found else status.combined(self.project_statuses())

    def project_statuses(self) -> dict[str, Status]:
        """Return the application's status for each project that it runs."""
        orders, hub = self.orders, self.relations.hub_name
        if self.relations.hub:
            names = [name for name in PROJECTS if orders.of(name).oldest] or ["nova"]
            return {name: status.of_member_application(orders.of(name), hub) for name in names}
        bare_metal = self.fleet("ironic")
        return {
            n: status.of_application(orders.of(n), self.inputs(n, orders), bare_metal)
            for n in self.projects()
        }

    def _own_troubles(self) -> list[Finding]:
        found = list(self.options.faults)
        if self._order_fault:
            found.append(self._order_fault)
        if self.relations.hub and self.relations.members:
            found.append(Cause.CHAINED_HUB.of(self.model.app.name))
        return found
