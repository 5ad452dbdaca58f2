"""Promise 9: once the faults end, doing what status says reaches steady.

This operator knows only that the cloud should run the target release, and takes every step from a status message. Each
rule maps a phrase to what a person would do on reading it.
"""

from __future__ import annotations

import math
import re
from typing import Callable, Iterator

from rigs.juju.entities import Unit
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.releases import RELEASES
from rigs.simulated.ubuntu.machine import Machine

from . import Broken, truth
from .operators import Operator, Waiting
from .truth import HUB

_UNIT = r"[a-z][a-z0-9-]*/[0-9]+"


class Advice:
    def __init__(self, cloud: SimulatedCloud, operator: Operator, say: Callable[[str], None]) -> None:
        self._cloud, self._model, self._operator, self._say = cloud, cloud.model, operator, say
        # The unit that "it" means in the current message: the first unit named, or else the unit whose status it is.
        self._subject = ""
        self._project = "all"  # The project that the current message is about.
        target = RELEASES[cloud.layout.target]
        # The charm shows a release that it does not know by its identifier, not its name.
        self._target = f"(?:{target.name}|{target.identifier})"
        self._rules = {
            rf"^pinned to {self._target}\b(?!.*; run `).*": lambda: operator.on_hub(
                "unpin-rpc", project=self._project
            ),
            r"when that has ended, run (\S+), or if it is stuck, run \S+ restart-anyway=(\S+)": self._if_stuck,
            rf"`juju run(?:-action --wait)? ({_UNIT}) (pause|resume)`(?! again)": self._run,
            rf"run pause, then resume, on the nova-rpc-pin unit of ({_UNIT})": self._restart_by_hand,
            r"run ((?:un)?pin-rpc|migrate-data|discover-hosts)": operator.on_hub,
            r"run resume|Use 'resume' action": lambda: self._run(self._subject, "resume"),
            r"upgrade it\b": lambda: self._upgrade(self._subject),
            rf"(?:upgrade|waiting for) ({_UNIT})": self._upgrade,
            rf"; safe to upgrade|^{cloud.layout.release} on .*, not pinned": self._begin_the_upgrade,
            r"fix it|bring it back|see if it is masked": lambda: self._mend(self._subject),
            r"start nova-conductor": lambda: self._mend(self._subject),
            rf"stopped: ({_UNIT})": self._mend,
            r"if it is dead, add (\S+) to excluded-hosts": self._exclude_if_gone,
            r"finish that, then run \S+": lambda: None,  # Ironic's own status says how to finish.
            r"bring one back": self._mend_its_peers,
            r"if it is gone, run `openstack compute service delete .*?--host (\S+)": self._delete_or_mend,
            r"`nova-manage db sync --local_cell`|run it there, and do as it says": self._sync_the_schemas,
        }

    def unsteady(self) -> list[tuple[str, str]]:
        """Return each status message that does not show a finished upgrade, with its unit's name.

        The application's messages have "" for a unit. The units' messages are returned only if the application has
        none.
        """
        steady = rf"(?:\w+: )?{self._target} on \d+ units?, not pinned"
        status = self._model.app(HUB).status
        parts = status.message.split(" | ")
        if unfinished := [
            part for part in parts if status.name != "active" or not re.fullmatch(steady, part)
        ]:
            return [(part, "") for part in unfinished]
        units = self._model.units.values()
        return [(unit.status.message, unit.name) for unit in units if unit.status.name != "active"]

    def follow(self) -> Waiting:
        """Act on the first status that asks for anything, or on the next if that action is refused.

        If no status asks for anything, promise 9 is broken when the application is blocked and does not say to wait.
        """
        status, read_any = self._model.app(HUB).status, False
        for message, unit in self.unsteady():
            before, refusals = self._deeds_done(), self._operator.refusals
            for match, deed in self._read(message, unit):
                read_any = True
                self._say(f"operator: reads {match[0]!r}")
                yield from deed(*match.groups()) or ()
            if self._deeds_done() != before and self._operator.refusals == refusals:
                return
        if status.name == "blocked" and not read_any and "wait" not in status.message:
            raise Broken(9, f"status names nothing to do: {status}")

    def do_as_it_says(self, message: str) -> Waiting:
        """Act on a message from the charm that the command has printed."""
        for match, deed in self._read(message, ""):
            self._say(f"operator: reads {match[0]!r}")
            yield from deed(*match.groups()) or ()

    def _read(self, message: str, unit: str) -> Iterator[tuple[re.Match, Callable]]:
        """Yield each known phrase in the message, from left to right, with the function that acts on it."""
        prefix = re.match(r"(nova|ironic): ", message)
        self._project, message = (prefix[1], message[prefix.end() :]) if prefix else ("all", message)
        named = re.search(_UNIT, message)
        self._subject = named[0] if named else unit
        found = [(match, deed) for rule, deed in self._rules.items() for match in re.finditer(rule, message)]
        read_up_to = 0
        for match, deed in sorted(found, key=lambda each: each[0].start()):
            if match.start() >= read_up_to:
                read_up_to = match.end()
                yield match, deed

    def _deeds_done(self) -> tuple[int, float]:
        """Return a value that changes whenever a hook runs or time passes."""
        return sum(self._model.hooks.values()), self._cloud.world.now

    def _exclude_if_gone(self, name: str) -> None:
        """Add a unit or a member application to `excluded-hosts`, if the model has no such unit or no unit of it."""
        if not any(name in (unit.name, unit.app.name) for unit in self._model.units.values()):
            excluded = self._model.app(HUB).config["excluded-hosts"]
            self._model.configure(HUB, {"excluded-hosts": f"{excluded},{name}"})

    def _run(self, unit: str, action: str) -> Waiting:
        yield from self._operator.run(self._model.units.get(unit), action)

    def _if_stuck(self, action: str, unit: str) -> Waiting:
        under_way = self._cloud.operations.on(self._cloud.machine(unit).hostname)
        if any(operation.ends == math.inf for operation in under_way):
            yield from self._operator.on_hub(action, **{"restart-anyway": unit})
        elif not under_way:
            yield from self._operator.on_hub(action)

    def _restart_by_hand(self, unit: str) -> Waiting:
        ours = truth.ours_beside(self._model.unit(unit))[0]
        yield from self._operator.run(ours, "pause")
        yield from self._operator.run(ours, "resume")

    def _is_old(self, unit: Unit) -> bool:
        installed = self._cloud.machine(unit.name).apt.installed
        return any(release.name != self._cloud.layout.target for release in installed.values())

    def _begin_the_upgrade(self) -> Waiting:
        if old := next(filter(self._is_old, self._operator.principals()), None):
            yield from self._upgrade(old.name)

    def _upgrade(self, name: str) -> Waiting:
        unit = self._model.units.get(name)
        if unit and not unit.principal and self._is_old(unit):
            yield from self._operator.upgrade(unit)
            if self._is_old(unit):  # The stock action has wrongly decided that this unit is already upgraded.
                self._cloud.machine(name).apt.upgrade(self._cloud.layout.target)

    def _mend(self, name: str) -> Waiting:
        """Get the unit's services working. A compute works only through a conductor that is at least as new."""
        if name not in self._model.units:
            return
        machine = self._cloud.machine(name)
        yield from self._start(machine)
        cell = self._cloud.databases.cells[machine.cell]
        if "nova-compute" in machine.processes() and not cell.has_conductor_for(
            machine.apt.installed["nova"]
        ):
            for conductor in cell.conductors:
                for unit in self._principals_on(conductor):
                    yield from self._upgrade(unit.name)
                yield from self._start(conductor)
                if conductor.processes()["nova-conductor"].release != conductor.apt.installed["nova"]:
                    conductor.systemd.systemctl(["restart", "nova-conductor"])

    def _mend_its_peers(self) -> Waiting:
        for unit in self._model.unit(self._subject).app.units:
            yield from self._mend(unit)

    def _start(self, machine: Machine) -> Waiting:
        for unit in self._principals_on(machine):
            if unit.name in machine.paused:
                yield from self._operator.run(unit, "resume")
            for ours in truth.ours_beside(unit):
                if '"operator"' in "".join(machine.disk.texts("/etc/nova-rpc-pin", "-stopped.json")):
                    yield from self._operator.run(ours, "resume")
        for project in machine.apt.installed:
            for name in truth.daemons(machine, project):
                # The service is stopped, or is an apache2 that could not load Nova.
                if name not in machine.processes():
                    machine.systemd.systemctl(["unmask", name])
                    machine.systemd.systemctl(["restart", name])

    def _principals_on(self, machine: Machine) -> list[Unit]:
        return [unit for unit in self._operator.principals() if self._cloud.machine(unit.name) is machine]

    def _delete_or_mend(self, host: str) -> Waiting:
        for unit in self._principals_on(self._cloud.world.machines[host]):
            yield from self._mend(unit.name)
            return
        for cell in self._cloud.databases.cells.values():
            cell.rows = {key: row for key, row in cell.rows.items() if row.host != host}

    def _sync_the_schemas(self) -> None:
        databases = self._cloud.databases
        newest = max(self._cloud.machine(name).apt.installed["nova"] for name in self._controllers())
        for database in (databases.api, *databases.cells.values()):
            database.sync(newest)

    def _controllers(self) -> list[str]:
        return list(self._model.app("nova-cloud-controller").units)
