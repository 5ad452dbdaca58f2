"""Times nova-rpc-pin's unpin on the simulated cloud, whose clock is charged with measured costs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from rigs.cloud import Layout
from rigs.operator import APP, LEADER, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.timed.charges import Costs, Timed


@dataclass(frozen=True)
class Roll:
    seconds: float
    hooks: int
    hooks_not_run: int  # The hooks that `dispatch` exits early. They are counted and charged, but not run.
    leader_busy_seconds: float
    stop_to_healthy_seconds: tuple[float, float]  # The shortest and the longest time of any unit.
    restarts_per_service: int


def unpin(layout: Layout, batch_size: int, costs: Costs) -> Roll:
    """Time an unpin without a hub, from `unpin-rpc` until the status says that the cloud is not pinned."""
    with simulated_cloud(layout) as cloud:
        model, operator = cloud.model, Operator(cloud)
        with model.forming(APP):
            operator.deploy(batch_size=batch_size)
            cloud.settle()
            operator.run("pin-rpc")
            for unit in operator.units("nova-cloud-controller", "nova-compute"):
                upgrade(cloud, unit)
        cloud.pass_time(600)

        timed, app = Timed(cloud, costs), model.app(APP)
        hooks, skipped = sum(model.hooks.values()), sum(model.skipped.values())
        model.run_action(LEADER, "unpin-rpc")
        seconds = timed.clock.run(lambda: app.status.message.endswith("not pinned"))
        assert len(timed.turns) == len(app.units), f"{len(timed.turns)} of {len(app.units)} units restarted"
        return Roll(
            round(seconds, 1),
            sum(model.hooks.values()) - hooks,
            sum(model.skipped.values()) - skipped,
            round(timed.leader_busy, 1),
            (round(min(timed.turns), 1), round(max(timed.turns), 1)),
            most_restarts(cloud),
        )


def upgrade(cloud: SimulatedCloud, unit: str) -> None:
    """Upgrade a principal unit the stock charms' way: set `openstack-origin`, and run `openstack-upgrade`."""
    cloud.model.configure(unit.partition("/")[0], {"openstack-origin": cloud.origin(cloud.layout.target)})
    cloud.settle()
    task = cloud.model.run_action(unit, "openstack-upgrade")
    cloud.settle()
    assert task.status == "completed", task


def most_restarts(cloud: SimulatedCloud) -> int:
    """Return the most times that nova-rpc-pin has started or reloaded any one service."""
    ours = (e for e in cloud.world.service_log if e.cause == "charm" and e.kind in ("start", "reload"))
    return max(Counter((effect.machine, effect.subject) for effect in ours).values(), default=0)
