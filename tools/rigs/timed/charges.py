"""What each hook and job of a simulated cloud is charged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from nova_rpc_pin.machine.restart.health import STEADY_SECONDS
from rigs.juju.context import Context
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.ubuntu.jobs import Job
from rigs.simulated.world import Effect

from .clock import Clock
from .real_costs import RealCosts

# From a unit's stop until it is healthy: for a restart, and with an upgrade of its packages in between.
RESTART_SECONDS = 30
UPGRADE_SECONDS = 300


@dataclass(frozen=True)
class Costs:
    """Median seconds in a fleet of one size and shape, under the stand-in for Juju. `RealCosts` come on top."""

    bare: float
    bystander: float  # A non-leader's hook for another unit's report.
    follower: float  # A non-leader's hook that starts Python, as for an order or a wake-up.
    leader: float  # The leader's hook for one report.
    leader_afresh: float  # The leader's hook that reads every report.
    leader_calls: int  # Of hook tools, in `leader`.
    call: float  # One more call of a hook tool, such as the reading of a databag.
    census: float  # The job that reads Nova's database.
    look: float  # Loading Nova, disabling a compute, letting that settle, and finding it idle.
    lock: float  # Loading Nova again, locking the guests, and the last look.
    unlock: float  # Unlocking them, and finding what was harmed.
    peak_rss: int  # Bytes, of any of these hooks or of `rpc-status`.
    failed_actions: tuple[str, ...]


def _action(context: Context) -> str | None:
    return context.hook.task.action if context.hook.task else None


class Timed:
    """Puts a cloud's hooks and jobs on a clock."""

    def __init__(self, cloud: SimulatedCloud, costs: Costs) -> None:
        self.clock = Clock(cloud.hooks, cloud.world, self._cost)
        self.upgrade_seconds: Callable[[str], float] = lambda unit: UPGRADE_SECONDS
        self.leader_busy = 0.0
        self.turns: list[float] = []
        self._cloud, self._costs = cloud, costs
        self.real = RealCosts(sum(bool(unit.principal) for unit in cloud.model.units.values()))
        self._idle_from: dict[object, float] = {}
        self._fenced: set[object] = set()  # For a restart, whose watcher unlocks the guests.
        self._stopped: dict[object, float] = {}
        # A simulated hook acts as it begins, where a real one acts towards its end. The health check ends
        # with a time in which the service must stay up, which is part of the way from stop to healthy.
        cloud.world.start_seconds = costs.leader + RESTART_SECONDS - STEADY_SECONDS
        cloud.world.observers.append(self._observe)

    def _cost(self, context: Context) -> float:
        now, unit = self._cloud.world.now, context.unit
        of_charm = (
            self._of_ours(context) + self._of_real_tools(context)
            if unit.principal
            else self._of_stock(context)
        )
        seconds = self._of_the_agent(context) + of_charm
        self._idle_from[unit] = now + seconds + self._cloud.world.slept
        return seconds

    def _of_the_agent(self, context: Context) -> float:
        """Juju's own time before a hook begins. An action's is charged to the call of `juju run`."""
        if task := context.hook.task:
            return 0 if task.action else self.real.wake_up
        was_idle = self._cloud.world.now > self._idle_from.get(context.unit, 0) + 1e-6
        return self.real.news if was_idle else self.real.between_hooks

    def _of_real_tools(self, context: Context) -> float:
        """What the hook's calls would take beyond the stand-in's, which its measured cost has in it."""
        calls = {"is-leader": 1} if context.skipped else context.calls
        return sum(
            count * max(0.0, self.real.of_tool(name) - self._costs.call) for name, count in calls.items()
        )

    def _of_stock(self, context: Context) -> float:
        """The lab's packages are nearly empty, so an upgrade takes the benchmark's own time for it."""
        if _action(context) == "openstack-upgrade":
            return self.upgrade_seconds(context.unit.name) - RESTART_SECONDS
        return self.real.of_principal(context.unit.charm.name, context.hook.name)

    def _of_ours(self, context: Context) -> float:
        costs, unit, action = self._costs, context.unit, _action(context)
        if context.skipped:
            return costs.bystander
        if not unit.is_leader:
            return costs.follower + costs.call * context.calls["juju-log"] + self._of_asking_nova(action)
        seconds = costs.leader + costs.call * max(0, sum(context.calls.values()) - costs.leader_calls)
        self.leader_busy += seconds
        return seconds + self._of_asking_nova(action)

    def _of_asking_nova(self, action: str | None) -> float:
        """The others load Nova and make a few calls, as a census does. A sync loads it for each of four commands.

        The look at the packages is charged likewise. Their download is part of the time of `openstack-upgrade`.
        """
        census = self._costs.census
        costs = self._costs
        of_action = {
            "drain-host": costs.look + costs.lock,
            "check-host": census + costs.unlock,
            "enable-host": census,
        }
        return {**of_action, "sync-schemas": 4 * census, "fetch-packages": census}.get(action, 0)

    def _observe(self, effect: Effect) -> None:
        costs, machine = self._costs, effect.machine
        if effect.kind == "drain" and effect.context and not _action(effect.context):
            machine.host.sleep(costs.look)
        elif effect.kind == "lock" and effect.context and not _action(effect.context):
            self._fenced.add(machine)
            machine.host.sleep(costs.lock)
        elif effect.kind == "launch":
            # Starting a job is charged as a bare hook, on top of the hook that asked for it.
            delay = costs.census if "census" in effect.subject else costs.bare
            if "-watch-" in effect.subject and machine in self._fenced:
                self._fenced.remove(machine)
                delay += costs.unlock
            if "drain" in effect.subject:  # For a busy host. The job loads Nova, and so does the last look.
                delay = 2 * costs.census
            job = self._cloud.jobs.transient[machine, effect.subject]
            self.clock.after(delay + costs.follower * bool(effect.context), lambda: self._step(job))
        elif effect.kind == "stop":
            self._stopped.setdefault(machine, effect.time)
        elif effect.kind == "write" and effect.subject.endswith("verdict.json") and machine in self._stopped:
            self.turns.append(effect.time - self._stopped.pop(machine))

    def _step(self, job: Job) -> None:
        jobs = self._cloud.jobs
        jobs.step(job)
        if jobs.transient.get((job.machine, job.name)) is job:
            self.clock.after(job.due - self._cloud.world.now, lambda: self._step(job))
