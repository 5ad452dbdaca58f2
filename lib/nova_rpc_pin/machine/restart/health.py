"""Whether restarted services have come back.

They have when the daemons stay up, the API back ends answer 200, and their rows in Nova's database report again.
"""

from __future__ import annotations

import logging
from typing import Generator, Sequence

from ...errors import InputError
from ...openstack.projects import Project
from ...text import printable
from ..system import nova, services, systemd
from ..system.configuration import Configuration
from ..system.host import Host, HostError

logger = logging.getLogger(__name__)

# A daemon that dies while it starts usually does so within its first seconds.
STEADY_SECONDS = 5
_ROW_ATTEMPT_SECONDS = 45
_HAVE_ROWS = ("nova-conductor", "nova-scheduler", "nova-compute")


def urls(host: Host, project: Project, names: Sequence[str]) -> list[str]:
    found = services.wsgi_urls(host, project) if services.APACHE in names else []
    files = Configuration(host, project)
    for name in names:
        if name in services.LISTENERS:
            section, address, port, default = services.LISTENERS[name]
            listens = files.word(name, section, address) or "", files.word(name, section, port) or default
            found.append(services.local_url(*listens))
    return found


def runs(host: Host, names: Sequence[str]) -> list[str]:
    """Something that differs after any of them restarts. Raises if one is not up."""
    units = systemd.show(host, names)
    for name in names:
        if name not in units or units[name].state != "active":
            raise HostError(f"{name} did not come back")
    return [units[name].invocation for name in names]


def _answers(host: Host, url: str) -> None:
    try:
        status = host.get(url, 30).code
    except HostError as error:
        raise HostError(f"{url} {error}") from None
    if status != 200:
        raise HostError(f"{url} answers {status}")


def _rows_report(host: Host, nova_host: str, binaries: list[str], seconds: int) -> None:
    try:
        nova.ask(host, seconds + 60, "rows-report", binaries[-1], nova_host, str(seconds), *binaries)
    except HostError as error:
        raise HostError(f"{', '.join(binaries)} has not reported to Nova's database ({error})") from None


def watch(
    host: Host, project: Project, names: Sequence[str], nova_host: str, deadline: float
) -> Generator[float, None, str]:
    """Yields the seconds to sleep. Returns what was still wrong at the deadline, or nothing."""
    fault = yield from _watch(host, project, names, nova_host, deadline)
    if fault:
        logger.error("The health check has failed: %s.", printable(fault))
    else:
        logger.info("The health check has passed for %s.", ", ".join(names))
    return fault


def _watch(
    host: Host, project: Project, names: Sequence[str], nova_host: str, deadline: float
) -> Generator[float, None, str]:
    binaries = [name for name in names if name in _HAVE_ROWS]
    while True:
        try:
            since, before = host.now(), runs(host, names)
            for url in urls(host, project, names):
                _answers(host, url)
            if binaries:
                seconds = max(1, min(_ROW_ATTEMPT_SECONDS, round(deadline - host.now())))
                _rows_report(host, nova_host, binaries, seconds)
            yield max(0.0, since + STEADY_SECONDS - host.now())
            if runs(host, names) == before:
                return ""
            fault = f"{', '.join(names)} keeps restarting"
        except (HostError, InputError) as error:
            fault = str(error)
        if host.now() >= deadline:
            try:
                runs(host, names)
            except HostError as error:
                return str(error)  # A daemon that is down explains whatever else failed.
            return fault
        yield 1
