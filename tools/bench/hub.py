"""Runs one whole upgrade through a hub on the simulated cloud, to count its hooks and measure its output's size."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from bench.crowd import MEMBER_SIZE
from bench.rolls import most_restarts, upgrade
from nova_rpc_pin.juju.keys import ORDER
from rigs.cloud import Layout
from rigs.juju.in_process import bystander
from rigs.operator import APP, LEADER, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud

CONTROLLERS = 3


@dataclass(frozen=True)
class Upgrade:
    computes: int
    hooks: int  # The number of nova-rpc-pin's hooks, including wake-ups and actions.
    hooks_not_run: int  # How many of those hooks `dispatch` exits without starting Python.
    restarts_per_service: int
    order_bytes: int  # The largest size that the order reached.
    rpc_status_bytes: int  # The size of the output of `rpc-status` when half of the computes are upgraded.
    rpc_status: list[str]


def whole_upgrade(computes: int) -> Upgrade:
    """Pin, upgrade and unpin a cloud with this many computes, and return the figures.

    Each unit's upgrade settles before the next begins, so that no hook handles two reports at once.
    """
    with simulated_cloud(Layout(controllers=CONTROLLERS, computes=0, zones=3)) as cloud:
        model, operator = cloud.model, Operator(cloud)
        units = [*operator.units("nova-cloud-controller"), *_deploy(cloud, computes)]
        bags = next(relation for relation in model.app(APP).relations if relation.peer).bags
        sizes, hooks = set(), []
        cloud.world.observers.append(lambda _: sizes.add(len(bags[APP][ORDER])))

        def count(unit, hook):
            hooks.extend([bystander(unit, hook)] if unit.principal else [])
            return bystander(unit, hook)

        cloud.hooks.skip = count
        operator.run("pre-upgrade-check", target=cloud.layout.target)
        operator.run("pin-rpc")
        half = CONTROLLERS + computes // 2
        for unit in units[:half]:
            upgrade(cloud, unit)
        table = "\n".join(operator.run("rpc-status").values())
        for unit in units[half:]:
            upgrade(cloud, unit)
        operator.run("unpin-rpc")

        status = model.app(APP).status.message
        assert status == f"{cloud.layout.target} on {len(units)} units, not pinned", status
        return Upgrade(
            computes, len(hooks), sum(hooks), most_restarts(cloud), max(sizes), len(table), table.splitlines()
        )


def _deploy(cloud: SimulatedCloud, computes: int) -> list[str]:
    """Deploy the hub on the controllers and a member on each compute application. Return the computes' names."""
    model, operator = cloud.model, Operator(cloud)
    stock = {"openstack-origin": cloud.origin(cloud.layout.release), "action-managed-upgrade": True}
    apps = [f"nova-compute-g{number}" for number in range(computes // MEMBER_SIZE)]
    operator.deploy("nova-cloud-controller")
    for app in apps:
        cloud.juju.deploy("nova-compute", app, num_units=MEMBER_SIZE, config=stock)
    cloud.settle()
    cloud.databases.discover_hosts()

    # Joining the hub is not part of an upgrade, so the hub's leader skips those hooks and catches up afterwards.
    leader = model.unit(LEADER)
    cloud.hooks.skip = lambda unit, hook: unit is leader or bystander(unit, hook)
    with contextlib.ExitStack() as stack:
        for app in apps:
            cloud.juju.deploy(cloud.charm(), f"pin-{app}")
            stack.enter_context(model.forming(f"pin-{app}"))
            model.integrate(f"pin-{app}:member", f"{APP}:coordinator")
            model.integrate(f"pin-{app}:juju-info", app)
        cloud.settle()
    cloud.hooks.skip = bystander
    cloud.pass_time(300)
    return [name for app in apps for name in model.app(app).units]
