"""One hook's work: follow the orders, report, and if this unit leads, issue the next ones."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping

import ops

from ..core import planner, status
from ..core.errors import quoted
from ..core.findings import Cause, Finding
from ..core.fleet import Fleet, Tally
from ..core.order import Order, Orders, Stage
from ..core.policy import Policy
from ..core.report import Bulletin
from ..core.roll import Moment, ironic_first
from ..core.status import Status
from ..machine import store
from ..machine.host import Host, HostError
from ..machine.store import Location
from .relations import Endpoints, Relations
from .survey import Survey, goal_state

if TYPE_CHECKING:
    from ..machine.machine import Machine

logger = logging.getLogger(__name__)

_LOCATIONS = {location.value: location for location in (Location.AUTO, Location.IN_PLACE, Location.DROP_IN)}


class Agent:
    def __init__(self, model: ops.Model, host: Host, endpoints: Endpoints) -> None:
        self.model, self.host, self._principal = model, host, endpoints.principal
        self.relations = Relations(model, endpoints)
        self.policy, self._location = self._options()
        unit = os.environ.get("JUJU_PRINCIPAL_UNIT", "") if endpoints.principal else ""
        self._unit = unit or model.unit.name
        saved = Orders()
        with contextlib.suppress(HostError):
            saved = store.last_orders(host)
        self.orders, self._order_fault = self.relations.orders(saved)
        self.bulletin = self.relations.published() or Bulletin(self._unit)
        self._fleets: dict[str, Fleet] | None = None

    @functools.cached_property
    def machine(self) -> Machine:
        from ..machine.machine import Machine  # A hook that is only about another unit need not load it.

        zone = os.environ.get("JUJU_AVAILABILITY_ZONE", "")
        return Machine(self.host, self.model.unit.name, self._unit, zone, self._location)

    def _options(self) -> tuple[Policy, Location]:
        policy = Policy.parse(self.model.config)
        if self._principal is None:
            return policy, Location.TEMPLATE
        chosen = str(self.model.config.get("pin-location", "auto")).strip().lower()
        if chosen in _LOCATIONS:
            return policy, _LOCATIONS[chosen]
        fault = Cause.OPTION.of(
            "pin-location", fault=f"{quoted(chosen)} is not one of {', '.join(_LOCATIONS)}"
        )
        return replace(policy, faults=(*policy.faults, fault)), Location.AUTO

    @property
    def plans(self) -> bool:
        """Whether this unit is the one that issues orders."""
        newer = self._order_fault is not None and self._order_fault.cause is Cause.NEWER_FORMAT
        return (
            self.model.unit.is_leader()
            and self.relations.peers is not None
            and not self.relations.hub
            and not newer
        )

    @property
    def may_trust_own_report(self) -> bool:
        """Whether to plan without a new look at this machine, which wakes a subordinate when it changes."""
        return bool(self._principal and self.plans and self.bulletin.reports and not self._checking)

    @property
    def _checking(self) -> list[int]:
        return [o.roll.serial for o in _both(self.orders) if o.roll and o.roll.stage is Stage.CHECKING]

    def report(self, renew: bool = False, series_upgrade: bool | None = None) -> None:
        """Act only on orders that Juju has committed: one from this very hook may yet be lost with it."""
        self.bulletin = self.machine.converge(self.orders, self.relations.published(), renew, series_upgrade)
        self.relations.publish(self.bulletin)
        self._fleets = None

    def fleets(self, afresh: bool = False, changed: ops.Unit | None = None) -> dict[str, Fleet]:
        if self._fleets is None:
            survey = Survey(self.host, self.model, self.relations, self._principal)
            self._fleets = survey.fleets(self.bulletin, list(self.policy.faults), afresh, changed)
        return self._fleets

    def tally(self, project: str, orders: Orders | None = None) -> Tally:
        return Tally(self.fleets()[project], (orders or self.orders).of(project))

    def lead(self, afresh: bool, changed: ops.Unit | None = None) -> None:
        checking = self._checking
        if self.plans:
            self.fleets(afresh or bool(checking), changed)
            self.issue(self.draft(), thorough=afresh)
        elif self.relations.hub and self.model.unit.is_leader():
            roster = self.relations.published_roster()
            if roster is None or afresh or roster.serial < max(checking, default=0):
                roster = goal_state(
                    self.host, self._principal, max([*checking, roster.serial if roster else 0])
                )
            self.relations.serve_hub(roster)

    def draft(self, requests: Mapping[str, planner.Request] | None = None) -> Orders:
        """The next orders, with the operator's request for each project that has one."""
        fleets, now, requests = self.fleets(), self.host.now(), requests or {}

        def plan(name: str, ironic: Order | None = None) -> Order:
            return planner.next_order(
                self.orders.of(name), fleets[name], self.policy, now, requests.get(name), ironic
            )

        # An order that outlives its units is planned too, so that it is withdrawn.
        ironic = self.orders.ironic
        if fleets["ironic"].reports or ironic.links or ironic.oldest or ironic.roll:
            ironic = plan("ironic")
        return Orders(plan("nova", ironic), ironic)

    def issue(self, orders: Orders, thorough: bool = True) -> None:
        self.relations.issue(orders, thorough)
        changed, self.orders, self._order_fault = orders != self.orders, orders, None
        try:
            if changed:
                # Juju may not wake a leader for its own write.
                self.machine.wake()
            elif any(order.roll and order.roll.stage is Stage.CHECKING for order in _both(orders)):
                self.machine.wake(after=planner.RECHECK_SECONDS)
        except HostError as error:
            logger.warning("Cannot arrange a wake-up, so this waits for update-status: %s", error)

    def _own_troubles(self) -> list[Finding]:
        found = [*self.policy.faults, *filter(None, [self._order_fault])]
        if self.relations.hub and self.relations.members:
            found.append(Cause.CHAINED_HUB.of(self.model.app.name))
        return found

    def unit_status(self) -> Status:
        try:
            found = self._own_troubles() + self.machine.troubles(self.bulletin, self.orders)
            activity = self.machine.activity()
        except HostError as error:
            return status.blocked([Cause.UNREADABLE.of(self.bulletin.unit, fault=error)])
        if found:
            return status.blocked(found)
        if activity:
            return Status("maintenance", activity)
        if reports := self.bulletin.reports:
            return status.combined(
                {name: status.of_unit(r, self.orders.of(name)) for name, r in reports.items()}
            )
        return Status("active", "no Nova or Ironic service on this machine")

    def statuses(self) -> dict[str, Status]:
        """The application's, for each project that it has."""
        hub = self.relations.hub
        if hub:
            names = [name for name in ("ironic", "nova") if self.orders.of(name).oldest] or ["nova"]
            return {
                n: status.of_member_application(self.orders.of(n), hub.app.name if hub.app else "")
                for n in names
            }
        bare_metal = self.tally("ironic")
        return {
            name: status.of_application(self.orders.of(name), self.moment(name, self.orders), bare_metal)
            for name in self.projects()
        }

    def moment(self, project: str, orders: Orders) -> Moment:
        order = orders.of(project)
        ironic = ironic_first(orders.ironic, order) if project == "nova" else None
        return Moment(self.tally(project, orders), self.policy, int(self.host.now()), order.serial, ironic)

    def projects(self) -> list[str]:
        return [name for name, fleet in self.fleets().items() if fleet.reports] or ["nova"]

    def app_status(self) -> Status:
        found = self._own_troubles()
        return status.blocked(found) if found else status.combined(self.statuses())


def _both(orders: Orders) -> tuple[Order, Order]:
    return orders.nova, orders.ironic
