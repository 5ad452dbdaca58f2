"""Stand-ins for the monitoring charms, limited to what they do to a machine or to a relation with our charm.

`agent.py` and `nrpe.py` read those machines and relations.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import ops

from rigs.juju.charms import Charm

if TYPE_CHECKING:
    from rigs.simulated.ubuntu.machine import Machine

NRPE_SERVER = "nagios-nrpe-server"
NRPE_COMMANDS = "/etc/nagios/nrpe.d"
NAGIOS_EXPORT = "/var/lib/nagios/export"


class Agent(ops.CharmBase):
    def __init__(self, framework: ops.Framework, machine: Machine) -> None:
        super().__init__(framework)
        framework.observe(self.on.start, self._on_start)

    def _on_start(self, _: ops.StartEvent) -> None:
        self.unit.status = ops.ActiveStatus()


class Nrpe(ops.CharmBase):
    """A stand-in for the nrpe charm. Like the real charm, it does nothing when a relation ends."""

    def __init__(self, framework: ops.Framework, machine: Machine) -> None:
        super().__init__(framework)
        self._machine = machine
        relation = self.on["nrpe-external-master"]
        for event in (self.on.install, relation.relation_joined, relation.relation_changed):
            framework.observe(event, self._manage)

    def _manage(self, _: ops.EventBase) -> None:
        hostname = f"juju-{os.environ['JUJU_PRINCIPAL_UNIT']}".replace("/", "-")
        self._machine.disk.write(f"{NRPE_COMMANDS}/check_load.cfg", "command[check_load]=check_load\n")
        self._machine.disk.write(f"{NAGIOS_EXPORT}/host__{hostname}.cfg", "")
        for relation in self.model.relations["nrpe-external-master"]:
            relation.data[self.unit].update(nagios_hostname=hostname, nagios_host_context="juju")
        self._machine.systemd.systemctl(["restart", NRPE_SERVER])
        self.unit.status = ops.ActiveStatus()


def _subordinate(name: str, interfaces: dict[str, str]) -> Charm:
    requires = {endpoint: {"interface": each, "scope": "container"} for endpoint, each in interfaces.items()}
    return Charm(Path(__file__).parent, {"name": name, "subordinate": True, "requires": requires}, {}, {})


_OF_AN_AGENT = {"juju-info": "juju-info", "cos-agent": "cos_agent"}
_OF_NRPE = {"general-info": "juju-info", "nrpe-external-master": "nrpe-external-master"}

CLASSES = {"grafana-agent": Agent, "opentelemetry-collector": Agent, "nrpe": Nrpe}
STORE = {name: _subordinate(name, _OF_NRPE if name == "nrpe" else _OF_AN_AGENT) for name in CLASSES}
