"""An operator who has the simulated cloud watched."""

from __future__ import annotations

from rigs.operator import APP
from rigs.simulated.witness import Witness

from . import agent, nrpe

AGENT = "grafana-agent"
# The endpoint for a principal, and the one for us.
_ENDPOINTS = {AGENT: ("juju-info", "cos-agent"), "nrpe": ("general-info", "nrpe-external-master")}


class Watcher(Witness):
    expects_monitoring_to_fail = False

    def watch(
        self, *principals: str, ours: tuple[str, ...] = (APP,), by: tuple[str, ...] = (AGENT, "nrpe")
    ) -> None:
        """Put monitors beside these applications, or else beside all, and relate them to those of `ours`."""
        every = dict.fromkeys(unit.partition("/")[0] for unit in self.principals())
        for monitor in by:
            if monitor not in self.cloud.model.apps:
                self.juju.deploy(monitor)
            self.put_beside(monitor, *principals or every)
            for app in ours:
                self.integrate(f"{app}:{_ENDPOINTS[monitor][1]}", monitor)
        self.cloud.settle()

    def put_beside(self, monitor: str, *principals: str) -> None:
        for principal in principals:
            self.integrate(f"{monitor}:{_ENDPOINTS[monitor][0]}", principal)
        self.cloud.settle()

    def ours(self, unit: str) -> str:
        return self.agent(unit).name

    def wait(self, minutes: float) -> None:
        self.cloud.pass_time(60 * minutes)

    def wait_hours(self, hours: int) -> None:
        """With `update-status` as seldom as Juju allows, which is also quicker to simulate."""
        for _ in range(hours):
            self.cloud.world.now += 55 * 60
            self.wait(5)

    def stop_hooks(self, unit: str) -> None:
        """The Juju agent of our unit hangs. Its machine, and the monitors there, go on."""
        self.cloud.model.hang(self.agent(unit))

    def resume_hooks(self, unit: str) -> None:
        self.cloud.model.recover(self.agent(unit))
        self.tick()

    def check(self, unit: str) -> str:
        return nrpe.check(self.cloud, unit)

    def metrics(self, unit: str) -> dict[str, int]:
        """What a scrape beside this principal's unit gives, without the prefix."""
        (text,) = (
            text for labels, text in agent.scrape(self.cloud) if labels["juju_unit"] == self.ours(unit)
        )
        lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
        return {series[len("nova_rpc_pin_") :]: int(value) for series, _, value in lines}
