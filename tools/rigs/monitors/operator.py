"""An operator who deploys and queries the monitoring of a simulated cloud."""

from __future__ import annotations

from rigs.operator import APP
from rigs.simulated.witness import Witness

from . import agent, nrpe

AGENT = "grafana-agent"
# Each monitoring charm has one endpoint for a principal, and one for nova-rpc-pin.
_ENDPOINTS = {AGENT: ("juju-info", "cos-agent"), "nrpe": ("general-info", "nrpe-external-master")}


class Watcher(Witness):
    expects_monitoring_to_fail = False

    def watch(
        self, *principals: str, ours: tuple[str, ...] = (APP,), by: tuple[str, ...] = (AGENT, "nrpe")
    ) -> None:
        """Deploy the charms in `by` beside these applications (default: all), and relate them to the apps in `ours`."""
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
        """Let hours pass with one `update-status` an hour, which is the least Juju allows and quicker to simulate."""
        for _ in range(hours):
            self.cloud.world.now += 55 * 60
            self.wait(5)

    def stop_hooks(self, unit: str) -> None:
        """Hang the Juju agent of our unit beside this principal. The machine and its monitoring keep running."""
        self.cloud.model.hang(self.agent(unit))

    def resume_hooks(self, unit: str) -> None:
        self.cloud.model.recover(self.agent(unit))
        self.tick()

    def check(self, unit: str) -> str:
        return nrpe.check(self.cloud, unit)

    def metrics(self, unit: str) -> dict[str, int]:
        """Scrape our unit beside this principal, and return each series' value, without the `nova_rpc_pin_` prefix."""
        (text,) = (
            text for labels, text in agent.scrape(self.cloud) if labels["juju_unit"] == self.ours(unit)
        )
        lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
        return {series[len("nova_rpc_pin_") :]: int(value) for series, _, value in lines}
