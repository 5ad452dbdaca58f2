"""Run `programs/relay.py` while a conductor or scheduler stops, so that the service gets no message to drop."""

from __future__ import annotations

import contextlib
import logging
import os
from typing import Iterator, Sequence

from ..system import nova, paths
from ..system.host import Host, HostError
from ..system.systemd import SystemdUnit

logger = logging.getLogger(__name__)

# These services share a message queue with their peers on other machines. Each value is the name of that queue.
TOPICS = {"nova-conductor": "conductor", "nova-scheduler": "scheduler"}
UNIT = "nova-rpc-pin-relay"
_START_SECONDS = 90
_PROPERTIES = (
    "Type=notify",
    "User=nova",
    "StandardOutput=journal",
    "StandardError=null",  # Nova's libraries print connection strings there.
    f"TimeoutStartSec={_START_SECONDS}",
    "TimeoutStopSec=5",
    "RuntimeMaxSec=780",  # This is longer than a hook waits for two services to stop.
)


@contextlib.contextmanager
def diverting(host: Host, services: Sequence[SystemdUnit]) -> Iterator[None]:
    """Within this context, keep the services idle by diverting their messages.

    If the relay does not start, log a warning and go on, so that the services stop without its protection.
    """
    if not services:
        yield
        return
    try:
        _start(host, services)
    except HostError as error:
        names = " and ".join(service.name for service in services)
        logger.warning("%s may drop calls while stopping: %s", names, error)
    try:
        yield
    finally:
        _stop(host)


def _start(host: Host, services: Sequence[SystemdUnit]) -> None:
    _stop(host)  # A hook that has only just died may have left its relay running.
    files = nova.files_of(host, services[0].name)
    conductor = next((service.pid for service in services if service.name == "nova-conductor"), 0)
    topics = [TOPICS[service.name] for service in services]
    # The relay ends when this process does, so a hook that dies leaves no message held.
    program = [*nova.interpreter(host), paths.RELAY, files, str(os.getpid()), str(conductor), *topics]
    options = [f"--unit={UNIT}", "--collect", "--quiet", *(f"--property={each}" for each in _PROPERTIES)]
    if host.run(["systemd-run", *options, *program], _START_SECONDS + 15).code:
        raise HostError(f"the relay did not start; see `journalctl -u {UNIT}`")


def _stop(host: Host) -> None:
    with contextlib.suppress(HostError):
        host.run(["systemctl", "stop", f"{UNIT}.service"])
