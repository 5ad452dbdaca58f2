"""Send reports to the leader and orders to the units, over the peer relation or the relation to a hub."""

from __future__ import annotations

import contextlib
import functools
import logging
from dataclasses import dataclass, replace
from typing import Callable, MutableMapping, TypeVar

import ops

from ..errors import InputError
from ..findings import Cause, Finding
from ..protocol import wire
from ..protocol.order import Order, Orders, Stage
from ..protocol.report import GoalState, UnitData
from .keys import GOAL_STATE, HISTORY, ORDER, REPORT

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Endpoints:
    """The names of the charm's relations. A charm need not have `member` or `coordinator`."""

    peers: str = "peers"
    member: str = "member"
    coordinator: str = "coordinator"
    principal: str | None = None  # Only a subordinate charm has this relation.


def unreadable(who: str, error: InputError, cause: Cause) -> Finding:
    return Cause.NEWER_FORMAT.of(who) if isinstance(error, wire.NewerFormat) else cause.of(who, fault=error)


class Relations:
    def __init__(self, model: ops.Model, endpoints: Endpoints) -> None:
        self._model, self._endpoints, self._unit, self._app = model, endpoints, model.unit, model.app
        self.hub = next(reversed(self._related(endpoints.member)), None)
        self.members = self._related(endpoints.coordinator)

    def _related(self, name: str) -> list[ops.Relation]:
        active = (relation for relation in self._model.relations.get(name, []) if relation.active)
        return sorted(active, key=lambda relation: relation.id)

    @functools.cached_property
    def peers(self) -> ops.Relation | None:
        """Return the peer relation, if it exists yet.

        It is looked up lazily, because ops lists all of a relation's units and most hooks of a member need none.
        A refresh and a rollback can leave a second peer relation. Every unit takes the newest.
        """
        return next(reversed(self._related(self._endpoints.peers)), None)

    @property
    def hub_name(self) -> str:
        return self.hub.app.name if self.hub and self.hub.app else ""

    @property
    def reporting(self) -> list[ops.Relation]:
        """Return the relations over which this application receives reports and sends orders."""
        return [self.peers, *self.members] if self.peers else self.members

    def orders(self, saved: Orders) -> tuple[Orders, Finding | None]:
        """Return the orders in force. If the published orders are unreadable, return the saved ones and a finding."""
        relation = self.hub or self.peers
        author = self.hub.app if self.hub else self._app
        text = relation.data[author].get(ORDER) if relation and author else None
        try:
            found = wire.decode(Orders, text) if text else None
        except InputError as error:
            return _each(saved, _unvouched), unreadable(author.name, error, Cause.GARBLED_ORDER)
        if found is None:
            return _each(saved, _unvouched), None
        if self.hub:
            return _each(found, lambda order: replace(order, links=(author.name,))), None
        return Orders(_later(found.nova, saved.nova), _later(found.ironic, saved.ironic)), None

    def issue(self, orders: Orders) -> None:
        for relation in self.reporting:
            told = orders if relation is self.peers else orders.for_members
            self._set_as_leader(relation, ORDER, wire.encode(told))

    def history(self) -> str:
        return self.peers.data[self._app].get(HISTORY, "") if self.peers else ""

    def keep_history(self, text: str) -> None:
        if self.peers:
            self._set_as_leader(self.peers, HISTORY, text)

    def peers_have(self, orders: Orders) -> bool:
        return self.peers is not None and self.peers.data[self._app].get(ORDER) == wire.encode(orders)

    def serve_hub(self, goal_state: GoalState) -> None:
        """As a member's leader, pass the goal state to the hub, and tell the peers which hub they follow."""
        if self.hub and self.hub.app:
            self._set_as_leader(self.hub, GOAL_STATE, wire.encode(goal_state))
            following = Order(links=(self.hub.app.name,))
            if self.peers:
                self._set_as_leader(self.peers, ORDER, wire.encode(Orders(following, following)))

    def published_goal_state(self) -> GoalState | None:
        return _own(self.hub.data[self._app], GOAL_STATE, GoalState) if self.hub else None

    def published(self) -> UnitData | None:
        relation = self.hub or self.peers
        return _own(relation.data[self._unit], REPORT, UnitData) if relation else None

    def publish(self, data: UnitData) -> None:
        """Publish this unit's report to the hub, or else to the peers.

        A unit that joins a hub removes its report from the peers, where it would go stale.
        """
        if self.hub and REPORT not in self.hub.data[self._unit] and self.peers:
            _set(self.peers.data[self._unit], REPORT, "")
        if relation := self.hub or self.peers:
            _set(relation.data[self._unit], REPORT, wire.encode(data))

    def _set_as_leader(self, relation: ops.Relation, key: str, text: str) -> None:
        try:
            _set(relation.data[self._app], key, text)
        except ops.ModelError:
            logger.info("Leadership moved during this hook, so the next leader writes %s.", key)


def _set(bag: MutableMapping[str, str], key: str, text: str) -> None:
    if bag.get(key, "") != text:
        bag[key] = text


def _own(bag: MutableMapping[str, str], key: str, kind: type[T]) -> T | None:
    with contextlib.suppress(InputError):
        return wire.decode(kind, bag.get(key, ""))
    return None


def _each(orders: Orders, change: Callable[[Order], Order]) -> Orders:
    return Orders(change(orders.nova), change(orders.ironic))


def _unvouched(order: Order) -> Order:
    """Weaken an order that no leader publishes any more. It still pins, but lifts, restarts and refuses nothing."""
    order, roll = replace(order, enforced_by=""), order.roll
    if roll and roll.stage is Stage.ROLLING:
        return replace(order, roll=replace(roll, stage=Stage.CHECKING, serial=order.serial + 1))
    return order


def _later(found: Order, saved: Order) -> Order:
    """Return the later of the peers' order and the saved one.

    The saved order is later when a hub has been removed. The hub's roll ends with the hub.
    """
    if found.serial >= saved.serial:
        return found
    links = found.links or saved.links
    return replace(_unvouched(saved), roll=None, upgrade=None, census=None, migration=None, links=links)
