"""Our unpin on the simulated cloud, with measured costs on its clock."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from bench.clock import Clock
from bench.costs import Costs
from nova_rpc_pin.machine.restart.health import STEADY_SECONDS
from rigs.cloud import Layout
from rigs.juju.context import Context
from rigs.operator import APP, LEADER, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.ubuntu.jobs import Job
from rigs.simulated.world import Effect

RESTART_SECONDS = 30
SETTLE_SECONDS = 4  # As in ask_nova.py.


@dataclass(frozen=True)
class Roll:
    seconds: float
    hooks: int
    hooks_not_run: int  # Those that `dispatch` leaves early: counted and charged only.
    leader_busy_seconds: float
    stop_to_healthy_seconds: tuple[float, float]  # The least and the most.
    restarts_per_service: int


def unpin(layout: Layout, batch_size: int, costs: Costs) -> Roll:
    """From the action until the status says that it is over, in one application of peers."""
    with simulated_cloud(layout) as cloud:
        model, operator = cloud.model, Operator(cloud)
        with model.forming(APP):
            operator.deploy(batch_size=batch_size)
            cloud.settle()
            operator.run("pin-rpc")
            for unit in operator.units("nova-cloud-controller", "nova-compute"):
                upgrade(cloud, unit)
        cloud.pass_time(600)

        timed, app = _Timed(cloud, costs), model.app(APP)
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
    """As the stock charms do it."""
    cloud.model.configure(unit.partition("/")[0], {"openstack-origin": cloud.origin(cloud.layout.target)})
    cloud.settle()
    task = cloud.model.run_action(unit, "openstack-upgrade")
    cloud.settle()
    assert task.status == "completed", task


def most_restarts(cloud: SimulatedCloud) -> int:
    ours = (e for e in cloud.world.service_log if e.cause == "charm" and e.kind in ("start", "reload"))
    return max(Counter((effect.machine, effect.subject) for effect in ours).values(), default=0)


class _Timed:
    """Puts a cloud's hooks and jobs on a clock."""

    def __init__(self, cloud: SimulatedCloud, costs: Costs) -> None:
        self.clock = Clock(cloud.hooks, cloud.world, self._cost)
        self.leader_busy = 0.0
        self.turns: list[float] = []
        self._cloud, self._costs = cloud, costs
        self._stopped: dict[object, float] = {}
        # A simulated hook acts as it begins, where a real one acts towards its end. The health check ends
        # with a time in which the service must stay up, which is part of the way from stop to healthy.
        cloud.world.start_seconds = costs.leader + RESTART_SECONDS - STEADY_SECONDS
        cloud.world.observers.append(self._observe)

    def _cost(self, context: Context) -> float:
        costs, unit = self._costs, context.unit
        if context.skipped:
            return costs.bystander
        if not unit.principal:
            return costs.bare
        if not unit.is_leader:
            return costs.follower
        seconds = costs.leader + costs.call * max(0, sum(context.calls.values()) - costs.leader_calls)
        self.leader_busy += seconds
        return seconds

    def _observe(self, effect: Effect) -> None:
        costs, machine = self._costs, effect.machine
        if effect.kind == "launch":
            # Starting a job is charged as a bare hook, on top of the hook that asked for it.
            delay = costs.census if "census" in effect.subject else costs.bare
            if "drain" in effect.subject:  # It and the hook's second look each load Nova, as a census does.
                delay = 2 * costs.census + SETTLE_SECONDS
            job = self._cloud.jobs.transient[machine, effect.subject]
            self.clock.after(delay + costs.follower * bool(effect.context), lambda: self._step(job))
        elif effect.kind == "stop":
            self._stopped.setdefault(machine, effect.time)
        elif effect.kind == "write" and effect.subject.endswith("verdict.json"):
            self.turns.append(effect.time - self._stopped.pop(machine))

    def _step(self, job: Job) -> None:
        jobs = self._cloud.jobs
        jobs.step(job)
        if jobs.transient.get((job.machine, job.name)) is job:
            self.clock.after(job.due - self._cloud.world.now, lambda: self._step(job))
