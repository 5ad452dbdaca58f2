"""Reboot a compute that has no guests, once, between its `drain-host` and its `resume`.

The request is recorded on disk, and also by a marker file under /run. If the record exists and the marker does not, the
machine has booted since the request.
"""

from __future__ import annotations

import logging
from dataclasses import replace

from ...protocol.report import Report
from ...text import counted
from ..system import paths, store, systemd
from ..system.host import Host, HostError
from . import fence, maintenance

logger = logging.getLogger(__name__)

_DOMAINS = "/run/libvirt/qemu"  # libvirt keeps an XML file here for each running domain.
_JOB_SECONDS = 3600
# This command runs under Juju's machine lock, as a hook does, so that the reboot interrupts no charm's hook.
COMMAND = f"test -e {paths.REBOOT_DUE} && systemctl reboot && sleep 300"


def is_done(host: Host) -> bool:
    return maintenance.current(host).reboot_asked and host.modified(paths.REBOOT_DUE) is None


def why_not_empty(host: Host, report: Report) -> str:
    """Return why the compute does not count as empty, or "". Raise HostError unless `drain-host` has stopped it."""
    if not maintenance.current(host).drained or report.runs(fence.COMPUTE):
        raise HostError(f"{report.unit} has not been stopped: run drain-host stop=if-idle first")
    noted = fence.current(host)
    if noted is None or not noted.is_listed:
        return "Nova could not say which guests it has"
    if noted.guests:
        return f"it still has {counted(len(noted.guests), 'guest')}"
    domains = [name for name in host.names(_DOMAINS) if name.endswith(".xml")]
    return f"libvirt still runs {counted(len(domains), 'domain')} there" if domains else ""


def request(host: Host) -> None:
    host.write(paths.REBOOT_DUE, "")
    noted = maintenance.current(host)
    if not noted.reboot_asked:
        store.save(host, paths.MAINTENANCE, replace(noted, reboot_asked=True))
        logger.info("Rebooting this machine, because reboot-host was run.")
    systemd.launch(host, "reboot", _JOB_SECONDS, "reboot")
