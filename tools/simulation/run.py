"""One run: a random cloud is upgraded carelessly amid faults. Then the faults stop, and the upgrade must finish."""

from __future__ import annotations

import contextlib
import random
from typing import Callable, Iterator, Sequence

from rigs.cloud import Layout
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import UPDATE_STATUS_SECONDS, SimulatedCloud
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.ubuntu.processes import APACHE

from . import Broken, truth
from .advice import Advice
from .dangers import Dangers
from .faults import Faults
from .ledger import Ledger, order_for
from .operators import Operator
from .pin_promises import PinPromises
from .restart_promises import Budgets, RestartPromises
from .truth import HUB
from .users import Users

# Removal must enable a disabled compute, but computes are seldom disabled. So each step in which one is disabled has
# this extra chance of removing the charm.
REMOVAL_IN_A_TURN = 0.002
UPGRADES = (
    *[("epoxy", "gazpacho")] * 3,
    ("victoria", "wallaby"),
    ("yoga", "zed"),
    ("bobcat", "caracal"),  # Bobcat's Ironic rejects its own version as a pin.
    ("epoxy", "flamingo"),  # These two have the same RPC version.
    ("hibiscus", "future"),
)
# The operator gets this many steps to reach steady after the faults end, which is several for each unit.
_MOST_ADVICE = 80


def simulate(seed: int, say: Callable[[str], None] = lambda _: None) -> int:
    """Play one run and return the number of hooks that it took. Raise `Broken` if a promise is broken."""
    rng = random.Random(seed)
    layout = random_layout(rng, UPGRADES)
    say(str(layout))
    started = simulated_cloud(layout, wake_leader=rng.random() < 0.5, shortcut=rng.random() < 0.95)
    with started as cloud:
        Run(cloud, rng, say).play()
        return sum(cloud.model.hooks.values())


def random_layout(rng: random.Random, upgrades: Sequence[tuple[str, str]]) -> Layout:
    release, target = rng.choice(upgrades)
    controllers = rng.randint(1, 3)
    cell2, ironic = rng.choice((0, 0, 0, 1, 2)), rng.choice((0, 0, 0, 1, 2))
    others = controllers + cell2 + bool(cell2) + ironic + bool(ironic)
    computes = max(2, rng.choice((6, 6, 7, 7, 8, 9, 10, 12)) - others)
    zones, juju = rng.randint(1, 3), rng.choice(("2.9", "3.6"))
    return Layout(
        release,
        target,
        controllers,
        computes,
        zones,
        cell2_computes=cell2,
        ironic_conductors=ironic,
        juju=juju,
    )


class Run:
    def __init__(self, cloud: SimulatedCloud, rng: random.Random, say: Callable[[str], None]) -> None:
        self.cloud, self.model, self.rng, self.say = cloud, cloud.model, rng, say
        self.options = {
            "batch-size": str(rng.randint(1, 3)),
            "auto-unpin": rng.random() < 0.2,
            "health-timeout": 30,
            "max-share": rng.choice(("50%", "100%")),
        }
        self.ledger = Ledger(cloud)
        self.pins = PinPromises(cloud, self.ledger)
        self.budgets = Budgets(int(self.options["batch-size"]), int(self.options["max-share"][:-1]))
        self.restarts = RestartPromises(cloud, self.ledger, self.budgets, self.options["auto-unpin"])
        self.dangers = Dangers(cloud, self.ledger)
        self.operator = Operator(cloud, self.ledger, rng, say)
        cloud.world.start_seconds = rng.choice((0, 3))

    def play(self) -> None:
        self._furnish()
        self._deploy()
        faults = Faults(self.cloud, self.ledger, self.rng, self.say)
        users = Users(self.cloud, self.rng, self.say)
        rate, remove_at = self.rng.choice((0, 0.01, 0.02, 0.05)), self.rng.randrange(6000)
        for turn, _ in enumerate(self.operator.careless_upgrade()):
            if turn == remove_at or (
                self.cloud.databases.drained() and self.rng.random() < REMOVAL_IN_A_TURN
            ):
                self._remove_the_charm()
                return
            if self.rng.random() < rate:
                faults.strike()
                self.dangers.disturb()
            # Sometimes the operator is quick, and overtakes hooks that are due.
            for _ in range(self.rng.choice((1, 1, 2, 8))):
                users.maybe_act()
                self._step()
        self.say("The faults stop.")
        # A removed relation can be added again only once it is completely gone, which takes a second pass.
        for _ in range(2):
            faults.cease()
            self.dangers.disturb()
            self._rest()
        self._finish()
        if self.rng.random() < 0.2:
            self._remove_the_charm()
            if left := [path for machine in self._machines() for path in truth.our_files(machine)]:
                raise Broken(7, f"removal from a steady cloud left {left}")

    def _furnish(self) -> None:
        """Add other services to the computes, and sometimes put a second principal on one machine."""
        self._furnish_computes()
        if self.cloud.layout.ironic_conductors and self.rng.random() < 0.4:
            self.model.add_unit("ironic-conductor", self.model.unit("nova-compute/0").machine)
            self.cloud.settle()

    def _furnish_computes(self) -> None:
        """Add services that a roll must leave alone or start again, and let some upgrades replace nova.conf."""
        for unit in self.model.app("nova-compute").units:
            machine = self.cloud.machine(unit)
            machine.apt.replaces_conf = self.rng.random() < 0.2
            machine.systemd.add("libvirtd")
            machine.systemd.add("ceilometer-agent-compute", requires="nova-compute")
            machine.systemd.systemctl(["start", "libvirtd", "ceilometer-agent-compute"])

    def _deploy(self) -> None:
        principals = [name for name, app in self.model.apps.items() if not app.charm.subordinate]
        members = (
            [app for app in principals if app.startswith("nova-compute")] if self.rng.random() < 0.25 else []
        )
        if [unit for unit in self.model.unit("nova-compute/0").machine.units if not unit.principal][1:]:
            # Two of our units on one machine must belong to one fleet, even when a relation is removed.
            members = []
        formed = self.rng.random() < 0.85
        self.cloud.juju.deploy(self.cloud.charm(), config=self.options)
        with self.model.forming(HUB) if formed else contextlib.nullcontext():
            for app in principals:
                ours = f"pin-{app}" if app in members else HUB
                if app in members:
                    self.cloud.juju.deploy(self.cloud.charm(), ours)
                    self.model.integrate(f"{ours}:member", f"{HUB}:coordinator")
                self.model.integrate(f"{ours}:juju-info", app)
            if formed or members:
                self._rest()
        if formed:
            self._rest()

    def _step(self, may_idle: bool = True) -> bool:
        """Run one hook or job, or let time pass. Return False if there is nothing to do and `may_idle` is false."""
        cloud, world = self.cloud, self.cloud.world
        self.model.expire_leases()
        units, jobs = self.model.runnable(), cloud.jobs.due()
        if not units and not cloud.jobs.transient:
            self.dangers.check()
        # Now and then time passes with hooks still due, as when the principal holds the machine lock.
        if (units or jobs) and not (may_idle and self.rng.random() < 0.002):
            choice = self.rng.choice(units + jobs)
            self._hook(choice) if choice in units else cloud.jobs.step(choice)
        elif (due := cloud.jobs.next_due()) is not None and not (units or jobs):
            self._pass_time(due - world.now)
        elif may_idle:
            self._pass_time(self.rng.choice((1, 1, 5, 20, 60)))
        else:
            return False
        self.restarts.after_step()
        world.raise_held()
        return True

    def _hook(self, unit) -> None:
        if not truth.is_ours(unit):
            context = self.cloud.step(unit)
            if unit.principal and isinstance(context.error, Exception):
                # Promise 10 says that every host serves, which a host whose subordinate is in error does not.
                raise Broken(10, f"{context.hook.name} has failed on {unit}: {context.error!r}")
            self._switch_off_empty_machines()
            return
        order = self.ledger.before_hook(unit)
        shown = unit.app.status
        context = self.cloud.step(unit)
        if isinstance(context.error, Exception):
            raise Broken(6, f"{context.hook.name} crashed on {unit}: {context.error!r}") from context.error
        self.ledger.after_hook(context, order)
        self.pins.after_hook(context)
        self._switch_off_empty_machines()
        if context.code:
            self.dangers.disturb()
        if unit.app.name == HUB and unit.app.status != shown:
            self.say(f"status ({unit}, {context.hook.name}): {unit.app.status}")

    def _switch_off_empty_machines(self) -> None:
        """Power off the machines that have no units, because Juju destroys a machine with its last unit."""
        for machine in self.model.machines.values():
            if machine.powered and not machine.units:
                self.model.power_off(machine)
                self.cloud.world.machines[machine.hostname].power_off()

    def _pass_time(self, seconds: float) -> None:
        world = self.cloud.world
        if (world.now + seconds) // UPDATE_STATUS_SECONDS > world.now // UPDATE_STATUS_SECONDS:
            self.model.update_status()
        world.now += seconds

    def _rest(self, waiting: Iterator[None] | None = None) -> None:
        """Drive the operator's `waiting` generator to its end, then run hooks and jobs until none is left."""
        for _ in waiting or ():
            self._step(may_idle=False)
        for _ in range(8000):
            if not self._step(may_idle=False):
                return
        raise Broken(6, "hooks keep waking each other")

    def _finish(self) -> None:
        self.operator.end_exclusions()
        advice = Advice(self.cloud, self.operator, self.say)
        self._wait_for_update_status()
        for _ in range(_MOST_ADVICE):
            before = advice.unsteady()
            if not before:
                break
            self._rest(advice.follow())
            if advice.unsteady() == before:
                self._wait_for_update_status()
        else:
            raise Broken(9, f"doing what status says leads nowhere: {advice.unsteady()}")
        if why := self._unfinished():
            raise Broken(6, f"status is steady, but {why}")

    def _wait_for_update_status(self) -> None:
        self._pass_time(UPDATE_STATUS_SECONDS)
        self._rest()

    def _machines(self) -> list:
        return list(dict.fromkeys(self.cloud.machine(unit.name) for unit in self.operator.principals()))

    def _unfinished(self) -> str | None:
        for machine in self._machines():
            for project in machine.apt.installed:
                if truth.pin_on_disk(machine, project):
                    return f"{machine} has a pin on disk"
                for name in truth.daemons(machine, project):
                    if not self._runs_free(machine, project, name):
                        return f"{name} on {machine} is masked, or is {machine.processes().get(name)}"
        present = {machine.hostname for machine in self._machines()}
        if locked := [guest.name for guest in self.cloud.guests.fenced() if guest.host in present]:
            return f"{locked} is still locked"
        drained = [row.host for row in self.cloud.databases.drained() if row.machine.powered]
        return f"{drained} is still disabled" if drained else None

    def _runs_free(self, machine: Machine, project: str, name: str) -> bool:
        process, release = machine.processes().get(name), machine.apt.installed[project]
        if name == APACHE and machine.systemd.services[name].process in self.ledger.broken_by_others:
            return True
        if process is None or name in machine.systemd.masked or process.release != release:
            return False
        if process in self.ledger.outlived_us:
            return True
        if project != "nova":
            return process.option in (None, release.ironic_branch)
        # The charm cannot read what `auto` resolved to, so it cannot know of an upgrade that ended before it was
        # deployed.
        saw_the_upgrade = "target" in order_for(self.model.app(HUB).leader)["nova"]
        return process.cap == release.rpc or (process.option == "auto" and not saw_the_upgrade)

    def _remove_the_charm(self) -> None:
        self.say("operator: removes the charm")
        for app in [app for app in self.model.apps.values() if app.charm.name == HUB]:
            self.model.remove_application(app.name)
        self._rest()
