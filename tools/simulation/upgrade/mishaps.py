"""The faults that only the command can meet. Each returns a description, or None if it cannot happen now."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING, Sequence

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from rigs.workstation import HANGS

if TYPE_CHECKING:
    from .run import UpgradeRun

_REFUSED = Reply(1, "{}\n", "ERROR unable to connect to API: dial tcp 192.0.2.1:17070: connection refused\n")
_NO_LEADER = Reply(1, "{}\n", 'ERROR could not determine leader for "nova-rpc-pin"\n')


class Mishaps:
    def __init__(self, run: UpgradeRun) -> None:
        self._run, self._cloud, self._rng = run, run.cloud, run.rng
        # The time at which Juju's outage ends, and the reply that calls get until then.
        self._outage: tuple[float, Reply] = 0, _REFUSED
        run.station.observers.append(self._answer_for_juju)

    def strike(self) -> None:
        mishaps = (
            *(
                self._command_fails,
                self._command_fails,
                self._principals_leader_moves,
                self._host_in_turn_dies,
            ),
            *(self._juju_is_out_of_reach, self._signal_comes, self.kill, self._someone_runs_stop_roll),
            self._someone_changes_an_option,
        )
        if what := self._rng.choice(mishaps)():
            self._run.say(f"fault: {what}")

    def cease(self) -> None:
        self._outage = 0, _REFUSED
        for machine in self._cloud.world.machines.values():
            machine.failing.clear()

    def _command_fails(self) -> str:
        unit = self._rng.choice(self._run.operator.principals())
        if self._rng.random() < 0.5:
            unit = self._rng.choice(list(self._cloud.model.app("nova-cloud-controller").units.values()))
        command = self._rng.choice(("apt-get", "download", "nova-manage db sync", "nova-manage api_db sync"))
        self._cloud.machine(unit.name).failing.symmetric_difference_update({command})
        return f"{command} fails, or no longer, on {unit}"

    def _principals_leader_moves(self) -> str | None:
        unit = self._rng.choice(list(self._cloud.model.app("nova-cloud-controller").units.values()))
        if not unit.machine.powered:
            return None
        self._cloud.model.elect(unit)
        return f"{unit} becomes leader"

    def _host_in_turn_dies(self) -> str | None:
        """Cut the power of a paused host. During a controller's turn, sometimes pick any controller instead."""
        machine_of, principals = self._cloud.machine, self._run.operator.principals()
        units = [unit for unit in principals if machine_of(unit.name).paused]
        if any(machine_of(unit.name).top_level for unit in units) and self._rng.random() < 0.5:
            units = [unit for unit in principals if machine_of(unit.name).top_level]
        if not units:
            return None
        unit = self._rng.choice(units)
        self._cloud.power_off(unit.name)
        return f"{unit.machine.hostname} loses power"

    def _juju_is_out_of_reach(self) -> str:
        seconds, reply = self._rng.choice((10, 100, 1000)), self._rng.choice((_REFUSED, _NO_LEADER, HANGS))
        self._outage = self._cloud.world.now + seconds, reply
        return f"for {seconds} s, Juju answers {reply.err or 'nothing'}"

    def _answer_for_juju(self, words: Sequence[str]) -> Reply | None:
        until, reply = self._outage
        applies = reply is not _NO_LEADER or any(word.endswith("/leader") for word in words)
        return (
            reply
            if applies and self._cloud.world.now < until and words[0] not in ("version", "switch")
            else None
        )

    def _signal_comes(self) -> str | None:
        """Send the command a signal, if it is listening. Before that, a signal would end it with nothing changed."""
        number = self._rng.choice((signal.SIGHUP, signal.SIGTERM, signal.SIGINT))
        if not self._run.station.handles(number):
            return None
        os.kill(os.getpid(), number)
        return f"the command gets {number.name}"

    def kill(self) -> str:
        self._run.station.kill()
        return "the command is killed"

    def _someone_changes_an_option(self) -> str | None:
        """Change an option of nova-compute, but only once a controller has been upgraded.

        Before the command has begun on Nova's hosts, the restart that this causes is the operator's responsibility.
        """
        controllers = (machine for machine in self._cloud.world.machines.values() if machine.top_level)
        if all(machine.apt.installed["nova"].name != self._cloud.layout.target for machine in controllers):
            return None
        app = self._cloud.model.app("nova-compute")
        self._cloud.model.configure(app.name, {"debug": not app.config["debug"]})
        return "someone changes an option of nova-compute"

    def _someone_runs_stop_roll(self) -> str | None:
        leader = self._cloud.model.app("nova-rpc-pin").leader
        if leader is None or not leader.machine.powered or not leader.installed:
            return None
        self._cloud.model.run_action(leader.name, "stop-roll")
        return "someone runs stop-roll"
