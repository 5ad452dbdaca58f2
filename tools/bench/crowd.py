"""A large Juju model in the middle of an unpin, in which only the units that are timed have real machines.

The rest are databags: copies of what a real compute and a real controller published, under other names.
"""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path

from nova_rpc_pin.juju.keys import GOAL_STATE, ORDER, REPORT
from nova_rpc_pin.openstack.projects import NOVA
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.order import Assignment, Goal, Orders, Roll, Stage
from nova_rpc_pin.protocol.report import REVISION, GoalState, Report, UnitData
from nova_rpc_pin.protocol.rollout.states import HostState, Turn
from rigs.juju.charms import Charm
from rigs.juju.entities import Relation, Unit
from rigs.juju.model import Model
from rigs.operator import APP, CONTROLLER

MEMBER_SIZE = 50
COMPUTE = "nova-compute/0"
_OLD_PIN = NOVA.level(BY_NAME["caracal"])


@dataclass(frozen=True)
class Sample:
    """The reports and orders that a real, settled cloud has in its peer relation."""

    controller: UnitData
    compute: UnitData
    orders: Orders

    @classmethod
    def of(cls, model: Model) -> Sample:
        bags = _relation(model.unit(f"{APP}/leader"), "peers").bags
        found = {name: wire.decode(UnitData, bag[REPORT]) for name, bag in bags.items() if REPORT in bag}
        by_unit = {data.unit: data for data in found.values()}
        census = next(data.census for data in found.values() if data.census)
        orders = wire.decode(Orders, bags[APP][ORDER])
        return cls(replace(by_unit[CONTROLLER], census=census), by_unit[COMPUTE], orders)


class Crowd:
    """A model of `size` nova-rpc-pin units. `leader` is on the real controller, and `follower` on the real compute."""

    def __init__(self, sample: Sample, charm: Charm, size: int, hub: bool) -> None:
        self.model, self._sample, self._charm = Model(), sample, charm
        self._endpoint = "member" if hub else "peers"
        computes = size - 2
        sizes = [min(MEMBER_SIZE, left) for left in range(computes, 0, -MEMBER_SIZE)] if hub else [computes]
        with contextlib.ExitStack() as stack:
            self.leader, self._census_taker = self._deploy(stack, "nova-cloud-controller", APP, 2)
            self.follower, *self._others = (
                unit
                for number, count in enumerate(sizes)
                for unit in self._deploy(
                    stack, f"nova-compute{number or ''}", f"pin{number}" if hub else APP, count
                )
            )
            for unit in self._others:
                self._publish(unit, self._held(unit))
        if hub:
            self.model.elect(self._others[0])
        self._wave = self._others[: size // 10]
        self._grant = max(sample.orders.nova.serial + 1, int(time.time()))
        self._changed = self._grant
        self._publish_census()
        self._publish_orders()
        self.pass_over()

    def report(self) -> None:
        """Publish a changed report from a unit that is not in the current wave."""
        unit = self._others[-1]
        self._changed += 1
        self._publish(unit, replace(self._held(unit), changed=self._changed))

    def pass_over(self) -> None:
        """Mark every hook that is due as done, without running it."""
        while unit := self.model.next_runnable():
            self.model.finish(self.model.begin(unit), 0)

    def _deploy(self, stack: contextlib.ExitStack, principal: str, ours: str, count: int) -> list[Unit]:
        model = self.model
        model.deploy(Charm(Path(), {"name": principal}, {}, {}))
        if ours not in model.apps:
            model.deploy(self._charm, ours)
            stack.enter_context(model.forming(ours))
            if ours != APP:
                model.integrate(f"{ours}:member", f"{APP}:coordinator")
        model.integrate(f"{ours}:juju-info", principal)
        units = [model.add_unit(principal) for _ in range(count)]
        self.pass_over()
        if ours != APP:
            goal_state = GoalState(0, tuple(unit.name for unit in units))
            relation = _relation(units[0].subordinates[0], "member")
            model.write_bag(relation, model.app(ours), {GOAL_STATE: wire.encode(goal_state)})
        return [unit.subordinates[0] for unit in units]

    def _copy(self, data: UnitData, unit: Unit) -> Report:
        host, zone = unit.machine.hostname, f"zone{int(unit.machine.id) % 3 + 1}"
        machine = unit.machine.id.zfill(len(data.nova.machine))
        return replace(
            data.nova, unit=unit.principal.name, agent=unit.name, machine=machine, host=host, zone=zone
        )

    def _held(self, unit: Unit) -> Report:
        """Return the report of a compute that is still pinned to the old release."""
        report = self._copy(self._sample.compute, unit)
        services = tuple(replace(service, cap=_OLD_PIN.cap) for service in report.services)
        return replace(report, services=services, pin=_OLD_PIN, on_disk=str(_OLD_PIN.cap))

    def _publish(self, unit: Unit, report: Report) -> None:
        bag = {REPORT: wire.encode(UnitData(report.unit, report, revision=REVISION))}
        self.model.write_bag(_relation(unit, self._endpoint), unit, bag)

    def _publish_census(self) -> None:
        real, unit = self._sample.controller.census, self._census_taker
        hosts = tuple(other.machine.hostname for other in (self.follower, *self._others))
        rows = tuple(replace(r, hosts=hosts) if r.binary == "nova-compute" else r for r in real.rows)
        census = replace(real, serial=self._grant, taken=int(time.time()), rows=rows)
        data = UnitData(
            unit.principal.name, self._copy(self._sample.controller, unit), census=census, revision=REVISION
        )
        self.model.write_bag(_relation(unit, "peers"), unit, {REPORT: wire.encode(data)})

    def _publish_orders(self) -> None:
        order, serial, now = self._sample.orders.nova, self._grant, int(time.time())
        release, machines = order.oldest.release, (self._held(unit).machine for unit in self._wave)
        turns = tuple(Turn(machine, HostState.DRAINING, serial, now + 3600) for machine in machines)
        roll = Roll(Goal.UNPIN, release, Stage.ROLLING, serial, now + 3600, turns)
        order = replace(
            order,
            serial=serial,
            pin=_OLD_PIN,
            roll=replace(roll, waves=4, proven=(("nova-compute", 3),), cleared=True, doubt_auto=False),
            census=Assignment(
                self._copy(self._sample.controller, self._census_taker).machine, serial, now, release
            ),
            links=tuple(sorted({unit.app.name for unit in self._others} - {APP})),
        )
        for relation in self.leader.app.relations:
            if not relation.container:
                self.model.write_bag(relation, self.leader.app, {ORDER: wire.encode(Orders(order))})


def _relation(unit: Unit, endpoint: str) -> Relation:
    return next(view.relation for view in unit.views.values() if view.endpoint == endpoint)
