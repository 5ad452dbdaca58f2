"""Bring the database schemas up to the installed release. This is safe to repeat.

The stock charms cannot be relied on to do it. Nova's charms sync only on the unit that leads at that moment, reach only
that unit's cell, never retry after a failure, and treat a failed sync of the API's schema as a success. Ironic's
conductor charm syncs nothing.
"""

from __future__ import annotations

import logging

from ...openstack.projects import IRONIC
from ...protocol.report import Report, Role
from ...text import printable
from ..system import nova, paths
from ..system.host import Host, HostError

logger = logging.getLogger(__name__)

_SECONDS = 3000


def sync(host: Host, report: Report) -> list[str]:
    """Sync every database that this machine is responsible for, and return their names."""
    if report.role is Role.IRONIC_CONDUCTOR:
        command = ["ironic-dbsync", f"--config-file={paths.conf(IRONIC)}", "upgrade"]
        code = nova.run_as(host, "ironic", command, _SECONDS).code
        synced = [{"name": "ironic", "command": "ironic-dbsync upgrade", "code": code}]
    elif report.role in (Role.CONTROLLER, Role.CELL_CONDUCTOR):
        scope = "cloud" if report.role is Role.CONTROLLER else "cell"
        synced = nova.ask(host, _SECONDS, "sync", "nova-conductor", scope)["synced"]
    else:
        return []
    for each in synced:
        if each["code"]:
            fault = f"`{each['command']}` exited {each['code']} for the database {each['name']}"
            raise HostError(f"{printable(fault)}: run it on {report.unit} to see why")
    names = [printable(str(each["name"])) for each in synced]
    logger.info("Synced the schema of %s, because sync-schemas was run.", ", ".join(names))
    return names
