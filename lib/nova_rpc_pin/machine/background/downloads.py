"""Check and download an upgrade's packages in advance, so that any failure comes while the host still serves."""

from __future__ import annotations

import json
import logging
from typing import Any, Mapping

from ...errors import InputError
from ...openstack.projects import Project
from ...openstack.releases import Upstream
from ...openstack.table import Release
from ...protocol.report import Report
from ...text import counted, printable, some
from ..system import paths
from ..system.host import Host, HostError
from ..system.packages import package_of

logger = logging.getLogger(__name__)

# These add up to less than the hour that a plan allows each command.
_INDEX_SECONDS, _RESOLVE_SECONDS, _DOWNLOAD_SECONDS = 480, 240, 2700


def require_offered(host: Host, reports: Mapping[Project, Report], release: Release, source: str) -> None:
    """Raise HostError unless the archive has this release of each project."""
    answer = _ask(host, _INDEX_SECONDS, "offered", source, *map(package_of, reports))
    for project in reports:
        if not any(_is_of(project, version, release) for version in answer["versions"][package_of(project)]):
            why = f" ({printable(answer['unreached'], 200)})" if answer["unreached"] else ""
            raise HostError(f"its archives have no {package_of(project)} of {release.name}{why}")


def fetch(host: Host, reports: Mapping[Project, Report], release: Release, source: str) -> str:
    """Check that apt can install the release, and download its packages. Return a summary for the operator."""
    require_offered(host, reports, release, source)
    plan = _ask(host, _RESOLVE_SECONDS, "resolve", source)
    for project, report in reports.items():
        package = package_of(project)
        if lost := sorted({package, *(service.name for service in report.services)} & {*plan["removed"]}):
            raise HostError(f"apt would remove {some(lost, 3)} to upgrade the rest")
        if package not in plan["versions"]:
            raise HostError(f"apt would keep {package} back; see `apt-mark showhold` and apt's preferences")
        if not _is_of(project, plan["versions"][package], release):
            version = printable(plan["versions"][package], 60)
            raise HostError(f"apt would install {package} {version}, which does not belong to {release.name}")
    _ask(host, _DOWNLOAD_SECONDS, "download", source)
    what = f"{counted(len(plan['versions']), 'package')} for {release.name}"
    logger.info("Downloaded %s, and installed none, because fetch-packages was run.", what)
    return f"downloaded {what}"


def _is_of(project: Project, version: str, release: Release) -> bool:
    """Return whether this package version may belong to the release.

    A snapshot may belong to the next release, and a version that is newer than the release table may belong to any.
    """
    try:
        upstream = Upstream.parse(version)
    except InputError:
        return False
    number = project.release_of(upstream.version)
    return number is None or release.number in (number, number + upstream.snapshot)


def _ask(host: Host, seconds: int, *arguments: str) -> dict[str, Any]:
    program = ["/usr/bin/python3", "-I", paths.FETCH_PACKAGES, *arguments]
    result = host.run(["timeout", "-k", "5", str(seconds), *program], seconds + 10)
    if result.code in (124, 137):
        raise HostError(f"apt did not finish in {seconds} s")
    if result.code:
        raise HostError(f"{paths.FETCH_PACKAGES} has exited with {result.code}")
    answer = json.loads(result.out)
    if "fault" in answer:
        raise HostError(printable(answer["fault"], 300))
    return answer
