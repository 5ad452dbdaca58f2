"""Simulated versions of charmhelpers and of Nova's API, for the stand-in principals on a fake machine."""

from __future__ import annotations

import subprocess
import traceback
from typing import Callable

import ops

from rigs.juju.entities import Task
from rigs.principals import telemetry
from rigs.principals.charms import POLICY, POLICY_SCRIPT, Principal

from .openstack.nova import SimulatedNova
from .releases import RELEASES
from .ubuntu.machine import Machine

_APT = ["apt-get", "--assume-yes", "--option=Dpkg::Options::=--force-confnew"]


class SimulatedLibrary:
    """An implementation of `rigs.principals.charms.Library`."""

    def __init__(self, charm: Principal, machine: Machine) -> None:
        self._charm, self._machine = charm, machine

    def unit_paused(self) -> bool:
        return self._charm.unit.name in self._machine.paused

    def pause_unit(self, services: list[str]) -> None:
        self._systemctl(services, "stop", "disable", "mask")
        self._machine.paused.add(self._charm.unit.name)
        if self._machine.haproxy and not self._machine.running_haproxy:
            self._machine.haproxy.stop()

    def resume_unit(self, services: list[str]) -> None:
        self._machine.paused.discard(self._charm.unit.name)
        self.resume(services)

    def stop(self, services: list[str]) -> None:
        self._systemctl(services, "stop")

    def start(self, services: list[str]) -> None:
        self._systemctl(services, "start")

    def reload(self, service: str) -> None:
        if self._machine.host.run(["systemctl", "reload", service]).code:
            self.restart([service])

    def restart(self, services: list[str]) -> None:
        self._systemctl(services, "restart")

    def resume(self, services: list[str]) -> None:
        self._systemctl(services, "unmask", "enable")
        self.start(
            [name for name in services if self._machine.host.run(["systemctl", "is-active", name]).code]
        )

    def install(self, packages: list[str]) -> None:
        if packages == [telemetry.SERVICE]:
            self._machine.systemd.add(telemetry.SERVICE, requires="nova-compute")
            self.start(packages)
        else:
            self._apt("install", *packages)

    def dist_upgrade(self) -> None:
        self._apt("dist-upgrade")

    def forbid_starts(self) -> None:
        self._machine.disk.write(POLICY, POLICY_SCRIPT)

    def allow_starts(self) -> None:
        self._machine.disk.remove(POLICY)

    def upgrade_available(self, package: str) -> bool:
        installed = self._machine.apt.installed.get(package.partition("-")[0])
        _, offered = self._charm.origin
        return installed is not None and RELEASES[offered].number > installed.number

    def upgrade_action(self, package: str, upgrade: Callable[[], None], event: ops.ActionEvent) -> None:
        if not self.upgrade_available(package):
            outcome = "no upgrade available"
        elif not self._charm.config["action-managed-upgrade"]:
            outcome = "action-managed-upgrade config is False, skipped upgrade"
        else:
            outcome = _attempt(upgrade, event, self._machine.world.actor.context.hook.task)
        event.set_results({"outcome": outcome})

    def _apt(self, *arguments: str) -> None:
        self._charm.host.run([*_APT, "update"])
        self._charm.host.run([*_APT, *arguments])

    def _systemctl(self, services: list[str], *verbs: str) -> None:
        """Run each verb on the services. A failure, such as a restart of a masked service, does not fail the hook."""
        for verb in verbs:
            self._machine.host.run(["systemctl", verb, *services])


def _attempt(upgrade: Callable[[], None], event: ops.ActionEvent, task: Task) -> str:
    """Run the upgrade and return the action's outcome.

    Only a failed command fails the action. Any other error is a bug in the rig, and must reach the test.
    """
    try:
        upgrade()
    except subprocess.CalledProcessError as error:
        task.stderr += error.stderr
        event.set_results({"traceback": traceback.format_exc()})
        event.fail("upgrade callback resulted in an unexpected error")
        return "upgrade failed, see traceback"
    return "success, upgrade completed"


class SimulatedComputeApi:
    """An implementation of `rigs.principals.charms.ComputeApi`."""

    def __init__(self, nova: SimulatedNova) -> None:
        self.enable, self.guests = nova.enable, nova.guests
        self._nova = nova

    def disable(self, host: str) -> None:
        self._nova.disable(host, reason="")
