"""Real Juju's agents on the lab's machines."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path
from typing import Any, Iterable, Iterator

from rigs.juju.client import Client

from ..infrastructure import Infrastructure
from ..system.machine import Machine
from ..system.shell import LabError, wait_for
from . import charmhub
from .controller import Controller

# An agent looks idle until it hears of a change. Juju 3 tells it at once, and 2.9 polls at up to five seconds.
NEWS_SECONDS = {"2": 7, "3": 3}
SETTLE_SECONDS = 2400
# Juju retries a failed hook after 5 s, and then doubles the wait.
FAILING_SECONDS = 90
# A unit that is just being made has nothing but a `status-error`.
_NO_STATUS_YET = {"juju-status": {"current": "allocating"}, "workload-status": {}}


class RealAgents:
    """The implementation of `Agents` for real Juju."""

    def __init__(
        self,
        controller: Controller,
        version: str,
        infrastructure: Infrastructure,
        machines: Iterable[Machine],
    ) -> None:
        self.controller, self._infrastructure, self._machines = controller, infrastructure, machines
        self.news_seconds = NEWS_SECONDS[version[0]]
        self.client = Client(cli_binary=controller.program, wait_timeout=SETTLE_SECONDS)

    def start(self) -> None:
        """Do nothing, since real agents are already running."""

    def close(self) -> None:
        """Do nothing, since real agents end with the lab."""

    def publish(self, name: str, channel: str, charm: Path) -> None:
        charmhub.publish(self._infrastructure.machine, name, channel, charm)

    def enrol(self, machine: Machine, zone: str) -> str:
        """Add the machine over SSH, and return its ID. `zone` is ignored, since the manual provider has no zones."""
        self._infrastructure.name(machine)
        self.controller.let_in(machine)
        command = [self.controller.program, "add-machine", f"ssh:ubuntu@{machine.address}"]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stderr
        created = re.search(r"created machine (\d+)", said)
        if not created:
            raise LabError(f"Juju did not add {machine.name}: {said}")
        return created[1]

    def settle(self) -> object:
        began = calm_since = well_at = time.monotonic()
        mark = None
        while True:
            units, now = self._units(), time.monotonic()
            busy = {name: _doing(unit) for name, unit in units.items() if _doing(unit)}
            if busy or mark != _mark(units):
                mark, calm_since = _mark(units), now
            if now - calm_since >= self.news_seconds:
                return mark
            failing = [name for name in busy if units[name]["workload-status"].get("current") == "error"]
            well_at = well_at if failing else now
            if now - well_at > FAILING_SECONDS:
                raise LabError(
                    f"{failing[0]}: {busy[failing[0]]}\n{self._log(failing[0], units[failing[0]])}"
                )
            if now - began > SETTLE_SECONDS:
                raise LabError(f"after {SETTLE_SECONDS} s Juju is still at work: {busy}")
            time.sleep(2 if busy else 1)  # Each `juju status` takes a tenth of a second from the hooks.

    def still_at(self, mark: object) -> bool:
        return mark == _mark(self._units())

    def switch_off(self, machine: Machine) -> None:
        machine.power_off()

    def switch_on(self, machine: Machine) -> None:
        """Switch the machine on and wait for its agents. Until they are back, `juju status` shows their old status."""
        before = {
            name: unit for name, unit in self.everyone().items() if unit["public-address"] == machine.address
        }
        machine.power_on()
        self.wait_for_news_of(before)

    def wait_for_news_of(self, before: dict[str, Any]) -> None:
        """Wait until each unit's agent is not lost, and has reported a status other than the one in `before`."""

        def silent() -> list[str]:
            now = self.everyone()
            agents = {name: (now[name]["juju-status"], unit["juju-status"]) for name, unit in before.items()}
            return [name for name, (new, old) in agents.items() if new["current"] == "lost" or new == old]

        wait_for("Juju's agents to return", lambda: not silent(), 1, lambda: str(silent()), patience=600)

    def elect(self, unit: str) -> None:
        """Make this unit the leader. Juju has no command for that, so stop the other agents until the lease expires."""
        units, app = self._units(), unit.partition("/")[0]
        if units[unit].get("leader"):
            return
        others = {name: found for name, found in units.items() if name.startswith(f"{app}/") and name != unit}
        self._tell_agents("juju_stop_unit", others)
        self.wait_until_it_leads(unit)
        stopped = {name: found for name, found in self._units().items() if name in others}
        self._tell_agents("juju_start_unit", others)
        self.wait_for_news_of(stopped)

    def wait_until_it_leads(self, unit: str) -> None:
        wait_for(f"{unit} to lead", lambda: self.everyone()[unit].get("leader"), 2)

    @contextlib.contextmanager
    def program(self, directory: Path) -> Iterator[None]:
        (directory / "juju").symlink_to(self.controller.program)
        yield

    def _tell_agents(self, function: str, units: dict[str, Any]) -> None:
        for name, unit in units.items():
            script = f'. /etc/profile.d/juju-introspection.sh; {function} "$0"'
            self._machine_of(unit).run(["bash", "-c", script, name])

    def everyone(self) -> dict[str, Any]:
        """Return every unit's entry in `juju status`, keyed by unit name.

        A subordinate is given its principal's address, since it may not have its own yet.
        """
        found = {}
        for app in json.loads(self.client.cli("status", "--format=json"))["applications"].values():
            for principal, unit in app.get("units", {}).items():
                for name, each in {principal: unit, **unit.get("subordinates", {})}.items():
                    found[name] = {**_NO_STATUS_YET, **each, "public-address": unit.get("public-address")}
        return found

    def _units(self) -> dict[str, Any]:
        """Return the status entries of the units whose machine is not switched off."""
        off = {machine.address for machine in self._machines if not machine.on}
        return {name: unit for name, unit in self.everyone().items() if unit["public-address"] not in off}

    def _machine_of(self, unit: dict[str, Any]) -> Machine:
        return next(machine for machine in self._machines if machine.address == unit["public-address"])

    def _log(self, name: str, unit: dict[str, Any]) -> str:
        log = self._machine_of(unit).read(f"/var/log/juju/unit-{name.replace('/', '-')}.log") or ""
        return "\n".join(log.splitlines()[-40:])


def _doing(unit: dict[str, Any]) -> str:
    """Return why the unit is not settled, or "" if it is."""
    agent, workload = unit["juju-status"], unit["workload-status"]
    if workload.get("current") == "error":
        return workload["message"]
    if agent.get("current") != "idle":
        return f"{agent.get('current')}: {agent.get('message')}"
    return agent.get("life") or ("refreshing" if "upgrading-from" in unit else "")


def _mark(units: dict[str, Any]) -> object:
    return {name: unit["juju-status"] for name, unit in units.items()}
