"""Promise 9 for the command: an operator who does only what its output says finishes the upgrade.

Known phrases map to what a person would do on reading them. The charm's own messages go to `Advice`, as a status does.
"""

from __future__ import annotations

import math
import re
import shlex
from typing import TYPE_CHECKING

from rigs.simulated.cloud import UPDATE_STATUS_SECONDS
from rigs.simulated.ubuntu.machine import Machine
from rigs.workstation import Ended

from .. import Broken
from ..advice import Advice
from ..operators import Waiting

if TYPE_CHECKING:
    from .run import UpgradeRun

_UNIT = r"[a-z][a-z0-9-]*/[0-9]+"


class Reader:
    def __init__(self, run: UpgradeRun) -> None:
        self._run, self._cloud = run, run.cloud
        self._advice = Advice(run.cloud, run.operator, run.say)
        self.flags: list[str] = []  # The extra flags for the next run of the command.
        self.given_up: set[Machine] = set()  # These machines stay dead until the upgrade has finished.

    def follow_amid_faults(self, ended: Ended) -> Waiting:
        """Sometimes give up on a dead compute, with the commands in the output.

        Otherwise do nothing before the retry.
        """
        lines = [
            shlex.split(line) for line in ended.err.splitlines() if re.match(r"  (juju|openstack) ", line)
        ]
        units = re.findall(_UNIT, next((words[-1] for words in lines if words[0] == "juju"), ""))
        machines = [self._cloud.machine(unit) for unit in units]
        is_dead_compute = [
            unit.startswith("nova-compute/") and not m.powered for unit, m in zip(units, machines)
        ]
        if machines and all(is_dead_compute) and self._run.rng.random() < 0.7:
            self._give_up(lines, machines)
        yield from ()

    def _give_up(self, lines: list[list[str]], machines: list[Machine]) -> None:
        for machine in machines:
            self._run.ledger.exclude(machine)
        self.given_up.update(machines)
        for words in lines:
            self._paste(words)

    def _paste(self, words: list[str]) -> None:
        self._run.say(f"operator: {' '.join(words)}")
        if words[0] == "juju":
            assert not self._cloud.command_line(words[1:]).code
            return
        for cell in self._cloud.databases.cells.values():
            if row := cell.rows.get((words[-2], words[-1])):
                row.forced_down = True

    def has_more_to_do(self, ended: Ended) -> bool:
        return "Once such a host is back" in ended.out

    def follow(self, ended: Ended) -> Waiting:
        """Do everything that the output says. If the command has failed, the output must say how to continue."""
        if ended.code == 0:
            self._bring_back_the_given_up()
            return
        if not re.search("same command|; .*run (un)?pin-rpc|run nova-rpc-pin upgrade", ended.err):
            raise Broken(9, f"the command names no way on: {ended.err}")
        self.flags = []
        if stuck := re.search(r"add (--restart-anyway=(\S+))\.", ended.err):
            self._wait_or_insist(stuck[1], stuck[2].split(","))
            return
        if self.given_up and "To finish without" in ended.err:
            for line in re.findall(r"^  ((?:juju|openstack) .*)", ended.err, re.MULTILINE):
                self._paste(shlex.split(line))
        causes = ended.err.partition("\nOut of service")[0].partition("\nNo host is out")[0]
        for line in causes.replace("nova-rpc-pin: ", "").splitlines():
            yield from self._mend(line.strip())

    def _mend(self, message: str) -> Waiting:
        """Act on one line of the output.

        Ignore advice to then run `unpin-rpc`, as the command continues its own rolls.
        """
        if resumed := re.search(rf"`juju run(?:-action --wait)? ({_UNIT}) resume`", message):
            self._run.promises.paused_by_operator.discard(self._cloud.machine(resumed[1]))
        if re.search("fix it|see if it is masked", message) and (unit := re.search(_UNIT, message)):
            self._run.promises.paused_by_operator.discard(self._cloud.machine(unit[0]))
        if "; wait" in message:
            self._run.say("operator: waits")
            self._run.station.advance(self._cloud.world.now + UPDATE_STATUS_SECONDS)
        yield from self._advice.do_as_it_says(re.sub(r"(, |; )?(then|and) run unpin-rpc", "", message))

    def _wait_or_insist(self, flag: str, units: list[str]) -> None:
        under_way = [
            op for unit in units for op in self._cloud.operations.on(self._cloud.machine(unit).hostname)
        ]
        if any(operation.ends == math.inf for operation in under_way):
            self.flags = [flag]
        elif under_way:
            self._run.station.advance(max(operation.ends for operation in under_way))

    def _bring_back_the_given_up(self) -> None:
        self._run.say("operator: brings back the hosts that were given up")
        for unit in self._run.operator.principals():
            if self._cloud.machine(unit.name) in self.given_up:
                self._run.ledger.arrived[self._cloud.machine(unit.name)] = self._cloud.world.tick()
                self._cloud.power_on(unit.name)
        self.given_up = set()
        self._run.operator.end_exclusions()
