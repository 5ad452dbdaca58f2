"""Builders of reports and orders, for the tests that call the protocol directly."""

from __future__ import annotations

from dataclasses import replace

from nova_rpc_pin.openstack.projects import NOVA
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.protocol.order import Assignment, Goal, Order, Roll, Stage
from nova_rpc_pin.protocol.report import Report, Role, Service
from nova_rpc_pin.protocol.rollout.states import HostState, Turn

OLDER, OLD, NEW = (NOVA.level(BY_NAME[name]) for name in ("caracal", "epoxy", "gazpacho"))
NOW, BEGUN, GRANT = 1_000_000, 999_000, 999_500


def unit(name: str, runs=NEW, cap=OLD, **fields) -> Report:
    """Return a compute's report, or a controller's if the name has "controller". The default is upgraded and pinned."""
    role, service = (
        (Role.CONTROLLER, "nova-conductor") if "controller" in name else (Role.COMPUTE, "nova-compute")
    )
    running = Service(service, running=True, level=runs, cap=cap and cap.cap)
    report = Report(name, f"ours-{name}", name, name, role, installed=runs, services=(running,), pin=cap)
    return replace(report, **fields)


def pinned(**fields) -> Order:
    """Return the order of a cloud that is fully upgraded and still pinned."""
    census = Assignment("controller/0", BEGUN, BEGUN, NEW.release)
    order = Order(GRANT, oldest=NEW, settled=OLD.release, uniform=NEW, pin=OLD, census=census)
    return replace(order, **fields)


def turn(machine: str, state: HostState = HostState.DRAINING, **fields) -> Turn:
    return replace(Turn(machine, state, GRANT, NOW + 60), **fields)


def unpinning(stage: Stage = Stage.ROLLING, *turns: Turn, **fields) -> Order:
    roll = Roll(Goal.UNPIN, NEW.release, stage, BEGUN, NOW + 60, turns, cleared=stage is not Stage.CHECKING)
    return pinned(roll=replace(roll, **fields))
