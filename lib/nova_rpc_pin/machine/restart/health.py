"""The health check of restarted services.

Services are healthy when the daemons stay up, the API back ends answer 200, and their rows in Nova's database report
again.
"""

from __future__ import annotations

import contextlib
import logging
from typing import Callable, Generator, Sequence

from ...errors import InputError
from ...openstack.projects import Project
from ...text import printable
from ..system import nova, services, systemd
from ..system.configuration import Configuration
from ..system.host import Host, HostError, Process

logger = logging.getLogger(__name__)

# A daemon that dies while it starts usually does so within its first seconds.
STEADY_SECONDS = 5
_ROW_ATTEMPT_SECONDS = 45
_COMPUTE = "nova-compute"
_HAVE_ROWS = ("nova-conductor", "nova-scheduler", _COMPUTE)
# A compute that is still starting gets this much time per guest beyond `health-timeout`. In the lab, each guest takes
# up to 3 s.
_SECONDS_FOR_EACH_GUEST = 10
_EXTENSION_SECONDS = 120
MOST_EXTRA_SECONDS = 2400


def urls(host: Host, project: Project, names: Sequence[str]) -> list[str]:
    found = services.wsgi_urls(host, project) if services.APACHE in names else []
    files = Configuration(host, project)
    for name in names:
        if name in services.LISTENERS:
            section, address, port, default = services.LISTENERS[name]
            listens = files.word(name, section, address) or "", files.word(name, section, port) or default
            found.append(services.local_url(*listens))
    return found


def require_active(host: Host, names: Sequence[str]) -> list[str]:
    """Return the services' invocation IDs, which change on a restart. Raise HostError if a service is not active."""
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


class Watch:
    """One health check of these services."""

    def __init__(
        self, host: Host, project: Project, names: Sequence[str], nova_host: str, reported: Sequence[str] = ()
    ) -> None:
        """Prepare the check. `reported` names the services whose rows were just seen to report, and need no wait."""
        self._reported = reported
        self._host, self._project, self._names, self._nova_host = host, project, names, nova_host
        self._compute: Process | None = None  # nova-compute's process, as it was when last seen.

    def until(
        self, deadline: float, on_progress: Callable[[], None] = lambda: None
    ) -> Generator[float, None, str]:
        """Check until the services are healthy or the deadline passes. Return what was still wrong, or "".

        The generator yields the seconds to sleep. A compute that is still starting is given more time, and
        `on_progress` is called at each extension.
        """
        self._compute = self._computes_process()
        fault = yield from self.attempts(deadline)
        while fault and self._is_still_starting(overdue=self._host.now() - deadline):
            on_progress()
            fault = yield from self.attempts(self._host.now() + _EXTENSION_SECONDS)
        if fault:
            logger.error("The health check has failed: %s.", printable(fault))
        else:
            logger.info("The health check has passed for %s.", ", ".join(self._names))
        return fault

    def attempts(self, deadline: float) -> Generator[float, None, str]:
        """Check as `until` does, but never extend the deadline, and log nothing."""
        host, names = self._host, self._names
        binaries = [name for name in names if name in _HAVE_ROWS and name not in self._reported]
        while True:
            try:
                since, before = host.now(), require_active(host, names)
                for url in urls(host, self._project, names):
                    _answers(host, url)
                if binaries:
                    seconds = max(1, min(_ROW_ATTEMPT_SECONDS, round(deadline - host.now())))
                    _rows_report(host, self._nova_host, binaries, seconds)
                yield max(0.0, since + STEADY_SECONDS - host.now())
                if require_active(host, names) == before:
                    return ""
                fault = f"{', '.join(names)} keeps restarting"
            except (HostError, InputError) as error:
                fault = str(error)
            if host.now() >= deadline:
                try:
                    require_active(host, names)
                except HostError as error:
                    return str(error)  # A daemon that is down explains whatever else failed.
                return fault
            yield 1

    def _is_still_starting(self, overdue: float) -> bool:
        """Return whether nova-compute still seems to be making progress with its start.

        nova-compute goes through all its guests before it reports, and does not publish its progress. It counts as
        making progress while it is the same process, goes on using the processor, can reach a conductor, and has not
        used up the time that its number of guests could explain.
        """
        before, self._compute = self._compute, self._computes_process()
        now = self._compute
        if before is None or now is None or now.pid != before.pid or now.cpu_seconds <= before.cpu_seconds:
            return False
        try:
            guests = int(nova.ask(self._host, 90, "guests", _COMPUTE, self._nova_host)["guests"])
        except (HostError, InputError):
            return False
        return overdue < min(guests * _SECONDS_FOR_EACH_GUEST, MOST_EXTRA_SECONDS)

    def _computes_process(self) -> Process | None:
        with contextlib.suppress(HostError):
            return systemd.main_process(self._host, _COMPUTE) if _COMPUTE in self._names else None
        return None
