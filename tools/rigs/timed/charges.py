"""Decides how much time each hook and job of a simulated cloud is charged."""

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

# The time from a unit's stop until it is healthy again: for a plain restart, and for an upgrade of its packages.
RESTART_SECONDS = 30
UPGRADE_SECONDS = 300


@dataclass(frozen=True)
class Costs:
    """Median costs in seconds, for a fleet of one size and shape under the Juju stand-in. `RealCosts` are added."""

    bare: float  # A hook of an empty ops charm.
    bystander: float  # A non-leader's hook for another unit's report.
    follower: float  # A non-leader's hook that starts Python, as for an order or a wake-up.
    leader: float  # The leader's hook for one report.
    leader_afresh: float  # The leader's hook that reads every report.
    leader_calls: int  # The number of hook tool calls in the hook that `leader` times.
    call: float  # One more call of a hook tool, such as the reading of a databag.
    census: float  # The job that reads Nova's database.
    look: float  # Loading Nova, disabling a compute, waiting for that to take effect, and finding it idle.
    lock: float  # Loading Nova again, locking the guests, and checking once more that the compute is idle.
    unlock: float  # Unlocking the guests, and finding which of them were harmed.
    enable: float  # Loading Nova, and enabling the compute.
    peak_rss: int  # The highest memory use of any of these hooks or of `rpc-status`, in bytes.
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
        # The machines whose guests are locked for a restart. The job that watches the restart unlocks them.
        self._fenced: set[object] = set()
        self._stopped: dict[object, float] = {}
        # A simulated hook acts as it begins, but a real hook acts near its end. The health check ends
        # with `STEADY_SECONDS` in which the service must stay up, and `RESTART_SECONDS` includes those.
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
        """Return Juju's own delay before a hook begins. An action's delay is charged to `juju run` instead."""
        if task := context.hook.task:
            return 0 if task.action else self.real.wake_up
        was_idle = self._cloud.world.now > self._idle_from.get(context.unit, 0) + 1e-6
        return self.real.news if was_idle else self.real.between_hooks

    def _of_real_tools(self, context: Context) -> float:
        """Return how much longer the hook's tool calls take on real Juju than on the stand-in.

        The hook's measured cost already includes the stand-in's time.
        """
        calls = {"is-leader": 1} if context.skipped else context.calls
        return sum(
            count * max(0.0, self.real.of_tool(name) - self._costs.call) for name, count in calls.items()
        )

    def _of_stock(self, context: Context) -> float:
        """Return the cost of a principal's hook or action.

        `openstack-upgrade` is charged an assumed time, because the packages that it was measured on are nearly empty.
        """
        if _action(context) == "openstack-upgrade":
            return self.upgrade_seconds(context.unit.name) - RESTART_SECONDS
        return self.real.of_principal(context.unit.charm.name, context.hook.name)

    def _of_ours(self, context: Context) -> float:
        costs, unit = self._costs, context.unit
        if context.skipped:
            return costs.bystander
        if not unit.is_leader:
            return costs.follower + costs.call * context.calls["juju-log"] + self._of_asking_nova(context)
        seconds = costs.leader + costs.call * max(0, sum(context.calls.values()) - costs.leader_calls)
        self.leader_busy += seconds
        return seconds + self._of_asking_nova(context)

    def _of_asking_nova(self, context: Context) -> float:
        """Return the time that an action spends on calls to Nova, beyond the cost of its hook.

        Work that was not measured is charged as a census, which also loads Nova and makes a few calls. `sync-schemas`
        loads Nova for each of four commands. `fetch-packages` is charged only for checking the packages, since their
        download is part of the time of `openstack-upgrade`. On a compute, `check-host` loads Nova only once, in the
        program that both waits for the compute's report and unlocks its guests.
        """
        costs, is_compute = self._costs, context.unit.principal.charm.name == "nova-compute"
        of_action = {
            "drain-host": costs.look + costs.lock,
            "check-host": costs.unlock if is_compute else costs.census,
            "enable-host": costs.enable,
            "sync-schemas": 4 * costs.census,
            "fetch-packages": costs.census,
            "pre-upgrade-check": costs.census,
        }
        return of_action.get(_action(context), 0)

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
            # This job waits for a busy host. It loads Nova, and so does the last check that the host is idle.
            if "drain" in effect.subject:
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
