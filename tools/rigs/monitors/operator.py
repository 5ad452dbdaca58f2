"""An operator who has the simulated cloud watched."""

from __future__ import annotations

from rigs.operator import APP
from rigs.simulated.witness import Witness

from . import agent, nrpe

AGENT = "grafana-agent"
# The endpoint for a principal, and the one for us.
_ENDPOINTS = {AGENT: ("juju-info", "cos-agent"), "nrpe": ("general-info", "nrpe-external-master")}


class Watcher(Witness):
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

    def stop_hooks(self, unit: str) -> None:
        """The Juju agent of our unit hangs. Its machine, and the monitors there, go on."""
        self.agent(unit).frozen = True

    def resume_hooks(self, unit: str) -> None:
        self.agent(unit).frozen = False
        self.cloud.model.update_status([self.agent(unit)])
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
