"""The paths that monitoring uses on a machine. Our units on one machine share the programs and the socket."""

from __future__ import annotations

from ...machine.system import paths
from ...machine.system.host import Host

PROGRAMS = f"{paths.PROGRAMS}/monitoring"
EXPORTER = f"{PROGRAMS}/exporter.py"
PLUGIN = f"{PROGRAMS}/plugin.py"

SOCKET = "/etc/systemd/system/nova-rpc-pin-metrics.socket"
SERVICE = "/etc/systemd/system/nova-rpc-pin-metrics.service"

# The nrpe charm creates these two directories.
NRPE_COMMANDS = "/etc/nagios/nrpe.d"
NAGIOS_EXPORT = "/var/lib/nagios/export"

MEMORY = "-monitoring.json"
METRICS = ".prom"
VERDICT = "-nagios.json"


def of_unit(unit: str, suffix: str) -> str:
    return f"{paths.CACHE}/{unit.replace('/', '-')}{suffix}"


def any_unit_has(host: Host, suffix: str) -> bool:
    return any(name.endswith(suffix) for name in host.names(paths.CACHE))
