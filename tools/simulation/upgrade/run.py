"""One run: the command runs amid faults. Then the faults stop, and following its advice must finish the upgrade."""

from __future__ import annotations

import random
from typing import Callable

from rigs.simulated import charms, simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.workstation import Ended, SimulatedWorkstation

from .. import Broken, truth
from ..faults import Faults
from ..run import UPGRADES, Run, random_layout
from ..users import Users
from .mishaps import Mishaps
from .promises import UpgradePromises
from .reader import Reader

_MOST_RUNS_AMID_FAULTS, _MOST_RUNS_IN_CALM = 6, 12
# Status must show an upgrade as abandoned within this time, which leaves one `update-status` to spare.
_SILENCE_SECONDS = 1500


def simulate(seed: int, say: Callable[[str], None] = lambda _: None) -> int:
    """Play one run and return the number of hooks that it took. Raise `Broken` if a promise is broken."""
    return _simulate(seed, say, UpgradeRun)


def simulate_kills(seed: int, say: Callable[[str], None] = lambda _: None) -> int:
    return _simulate(seed, say, KilledRun)


def _simulate(seed: int, say: Callable[[str], None], story: type[UpgradeRun]) -> int:
    rng = random.Random(seed)
    layout = random_layout(rng, [*UPGRADES[:-1], ("yoga", "antelope")])
    say(str(layout))
    has_channels = charms.channel(layout.target) is not None
    with simulated_cloud(layout, wake_leader=rng.random() < 0.5, from_charmhub=has_channels) as cloud:
        story(cloud, rng, say).play()
        return sum(cloud.model.hooks.values())


class UpgradeRun(Run):
    def __init__(self, cloud: SimulatedCloud, rng: random.Random, say: Callable[[str], None]) -> None:
        super().__init__(cloud, rng, say)
        # This option must never make the charm refuse one of the command's upgrades.
        self.options["enforce-order"] = rng.random() < 0.5
        self.station = _Workstation(self)
        self.promises = UpgradePromises(cloud, self.ledger, self.budgets)
        self.strike: Callable[[], None] = lambda: None

    def play(self) -> None:
        self._furnish_computes()
        if self.cloud.charmhub:
            self.cloud.add_telemetry()
        self._deploy()
        self._pass_time(self.cloud.world.start_seconds)  # Wait for the API, which has only just started.
        self._do_some_maintenance()
        self.users, self.mishaps = Users(self.cloud, self.rng, self.say), Mishaps(self)
        reader = Reader(self)
        ended = self._amid_faults(reader)
        if ended and ended.code != 0 and self.rng.random() < 0.03:
            self._remove_the_charm()
            self.promises.after_removal()
            return
        for _ in range(_MOST_RUNS_IN_CALM):
            ended = self._run_the_command(reader)
            if ended.code == 0 and not reader.has_more_to_do(ended):
                break
            self._rest(reader.follow(ended))
        else:
            raise Broken(9, f"doing what the command says leads nowhere: {ended.err}")
        self._judge_the_end(reader)

    def _do_some_maintenance(self) -> None:
        """Sometimes disable a host, pause a host or change an option before the upgrade, as an operator might."""
        if self.rng.random() < 0.3:
            self.say("operator: disables nova-compute/1")
            self.cloud.nova.disable("nova-compute/1", "for repairs")
        if self.rng.random() < 0.1:
            self._rest(self.operator.run(self.model.unit("nova-compute/0"), "pause"))
        if self.rng.random() < 0.3:
            self.say("operator: has never switched action-managed-upgrade on")
            for app in ("nova-cloud-controller", "nova-compute"):
                self.model.configure(app, {"action-managed-upgrade": False})
            self._rest()
        self.promises.note_operators_work()

    def _amid_faults(self, reader: Reader) -> Ended | None:
        faults, ended = Faults(self.cloud, self.ledger, self.rng, self.say), None
        rate = self.rng.choice((0, 0.001, 0.003, 0.01))

        def strike() -> None:
            if self.rng.random() < rate:
                faults.strike() if self.rng.random() < 0.5 else self.mishaps.strike()
                self.dangers.disturb()

        self.strike = strike
        for _ in range(self.rng.randint(1, _MOST_RUNS_AMID_FAULTS)):
            ended = self._run_the_command(reader)
            if ended.code == 0:
                break
            if self.rng.random() < 0.1:
                self._walk_away()
            if ended.code == 1:
                self._rest(reader.follow_amid_faults(ended))
        self.strike = lambda: None
        self.say("The faults stop.")
        self.mishaps.cease()
        # A removed relation can be added again only once it is completely gone, which takes a second pass.
        for _ in range(2):
            faults.cease(but=reader.given_up)
            self.dangers.disturb()
            self._rest()
        return ended

    def _run_the_command(self, reader: Reader) -> Ended:
        self.promises.before_run(reader.flags)
        ended = self.station.upgrade(f"--to={self.cloud.layout.target}", "--yes", *reader.flags)
        self.say(f"command: {' '.join(reader.flags)}\n{ended.out}{ended.err}exit code {ended.code}")
        self.station.let_actions_end()
        self.promises.after_run(ended)
        return ended

    def _walk_away(self) -> None:
        self.say("operator: walks away")
        strike, self.strike = self.strike, lambda: None
        self.station.advance(self.cloud.world.now + _SILENCE_SECONDS)
        self._rest()
        self.strike = strike
        self.promises.after_silence()

    def _judge_the_end(self, reader: Reader) -> None:
        """Do whatever status still asks for, then check that the end state is the same whatever happened on the way."""
        self._finish()
        self.promises.at_the_end()
        if self.rng.random() < 0.2:
            self._remove_the_charm()
            if left := [path for machine in self._machines() for path in truth.our_files(machine)]:
                raise Broken(7, f"removal from a steady cloud left {left}")

    def work(self) -> bool:
        """Run one due hook or job at random, after giving users and faults a chance. Return False if none is due."""
        cloud, station = self.cloud, self.station
        units, jobs = station.runnable(), cloud.jobs.due()
        if not units and not jobs:
            if not cloud.jobs.transient and not self.model.runnable() and not station.has_actions_under_way():
                self.dangers.check()
            return False
        self.strike()
        self.users.maybe_act()
        units, jobs = station.runnable(), cloud.jobs.due()
        # Now and then time passes with hooks still due, as when the principal holds the machine lock.
        if self.rng.random() < 0.01:
            station.pass_time(self.rng.choice((1, 1, 5, 20)))
        elif units or jobs:
            choice = self.rng.choice(units + jobs)
            station.run_hook(choice, self._hook) if choice in units else cloud.jobs.step(choice)
        self.restarts.after_step()
        cloud.world.raise_held()
        return True


class KilledRun(UpgradeRun):
    """A run in which the command is killed at random moments, with users at work.

    Nothing else goes wrong, so the command may stop by itself only for a busy or paused host.
    """

    def _amid_faults(self, reader: Reader) -> None:
        for _ in range(12):
            rate = self.rng.choice((0.002, 0.01, 0.03))
            self.strike = lambda rate=rate: self.rng.random() < rate and self.mishaps.kill()
            ended = self._run_the_command(reader)
            self.strike = lambda: None
            if ended.code == 0:
                return
            if ended.code == 1 and "busy" not in ended.err and "resume" not in ended.err:
                raise Broken(6, f"nothing was wrong, and the command stopped: {ended.err}")
            self._rest(reader.follow(ended) if ended.code else None)


class _Workstation(SimulatedWorkstation):
    def __init__(self, run: UpgradeRun) -> None:
        super().__init__(run.cloud)
        self.work = run.work
        self.upgrade_seconds = lambda _: run.rng.choice((5, 5, 20, 90))
