"""Ask Ironic's API which microversions it offers."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Generator, Optional, Tuple

from ...openstack.projects import IRONIC, NOVA, Project
from ...openstack.versions import Version
from ...protocol.report import Report
from ...text import printable
from ..restart import health
from ..system import paths, store, systemd
from ..system.configuration import Configuration
from ..system.host import Host, HostError
from . import REFRESH_SECONDS


@dataclass(frozen=True)
class Probe:
    basis: str  # The release and cap of each service when the probe was made.
    taken: int
    offers: Optional[Tuple[Version, Version]] = None


def _ironic_url(host: Host, project: Project, report: Report) -> str | None:
    if report.problem:
        return None
    if project is IRONIC:
        return next(iter(health.urls(host, IRONIC, [s.name for s in report.services if s.running])), None)
    if report.ironic_filters is None:
        return None
    files = Configuration(host, NOVA)
    url = files.word("nova-compute", "ironic", "endpoint_override") or ""
    # A command line is public on its machine, so a URL with a password in it is not used.
    return url if url.startswith(("http://", "https://")) and "@" not in url else None


def offered(host: Host, project: Project, report: Report) -> tuple[Version, Version] | None:
    """Return the lowest and highest microversions that Ironic's API offers, or None if they are not known.

    For Ironic this is the local API, and for an Ironic compute it is the API that the compute uses. A job is started if
    the last probe is out of date.
    """
    url = _ironic_url(host, project, report)
    if url is None:
        return None
    basis = printable(" ".join(f"{s.level and s.level.release}/{s.cap}" for s in report.services))
    last = store.load(host, paths.ironic_api(project), Probe)
    if last is None or last.basis != basis or host.now() - last.taken >= REFRESH_SECONDS:
        systemd.launch(host, f"probe-{project.name}-{host.now():.0f}", 300, "probe", project.name, basis, url)
    return last.offers if last and last.basis == basis else None


def job(host: Host, project: Project, basis: str, url: str) -> Generator[float, None, None]:
    offers = None
    for pause in (0, 2, 4, 8, 16):  # The API may have only just been started.
        yield pause
        try:
            document = json.loads(host.get(url, 20).out)
            version = document.get("default_version") or document["version"]
            lowest, highest = Version.parse(version["min_version"]), Version.parse(version["version"])
        except (HostError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            continue
        offers = (lowest, highest) if lowest and highest else None
        break
    store.save(host, paths.ironic_api(project), Probe(basis, int(host.now()), offers))
