"""The slow things that an order asks of one machine: a census, a look at Ironic's API, data migrations.

A hook only starts the job and collects what it last wrote.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Generator, Optional, Tuple

from ..core.errors import InputError, printable
from ..core.order import Order
from ..core.projects import IRONIC, NOVA, Project
from ..core.report import Census, Outcome, Report
from ..core.versions import Version
from . import health, nova, paths, store, systemd
from .configuration import Configuration
from .host import Host, HostError

# A little less than Juju's usual `update-status` interval, so that each of those renews it.
REFRESH_SECONDS = 240
BATCH = 1000
_MAX_BATCHES = 100_000
_PROGRESS_SECONDS = 60


def census(host: Host, report: Report, order: Order) -> Census | None:
    asked = order.census
    if asked is None or asked.machine != report.machine:
        return None
    last = store.load(host, paths.CENSUS, Census)
    if last is None or last.serial != asked.serial or host.now() - last.taken >= REFRESH_SECONDS:
        systemd.launch(host, f"census-{asked.serial}", 600, "census", str(asked.serial))
    return last


def take_census(host: Host, serial: int) -> None:
    order, last = store.last_orders(host).nova, store.load(host, paths.CENSUS, Census)
    if order.census and order.census.discover and (last is None or last.serial != serial):
        try:
            nova.discover_hosts(host)
        except HostError as error:
            print(f"discover_hosts: {error}")  # The census will still list the hosts as unmapped.
    found = nova.take_census(host, serial)
    if order.roll is None:
        # A roll need not wait for nova-status.
        code, says = nova.upgrade_check(host)
        found = replace(found, upgrade_check=code, upgrade_check_says=says)
    elif last:
        found = replace(found, upgrade_check=last.upgrade_check, upgrade_check_says=last.upgrade_check_says)
    asked = store.last_orders(host).nova.census
    if asked and asked.serial == serial:
        store.save(host, paths.CENSUS, replace(found, taken=int(host.now())))


@dataclass(frozen=True)
class Probe:
    basis: str  # What ran when it was taken.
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
    url = files.option("nova-compute", "ironic", "endpoint_override") or ""
    # A command line is public on its machine, so a URL with a password in it is not used.
    return url if url.startswith(("http://", "https://")) and "@" not in url else None


def ironic_api(host: Host, project: Project, report: Report) -> tuple[Version, Version] | None:
    """The microversions that Ironic's API offers: our own API's, or for a compute those of the one it uses."""
    url = _ironic_url(host, project, report)
    if url is None:
        return None
    basis = printable(" ".join(f"{s.level and s.level.release}/{s.cap}" for s in report.services))
    last = store.load(host, paths.ironic_api(project), Probe)
    if last is None or last.basis != basis or host.now() - last.taken >= REFRESH_SECONDS:
        systemd.launch(host, f"probe-{project.name}-{host.now():.0f}", 300, "probe", project.name, basis, url)
    return last.offers if last and last.basis == basis else None


def probe(host: Host, project: Project, basis: str, url: str) -> Generator[float, None, None]:
    offers = None
    for pause in (0, 2, 4, 8, 16):  # It may have only just been started.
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


def migration(host: Host, project: Project, report: Report, order: Order) -> Outcome | None:
    asked = order.migration
    if asked is None or asked.machine != report.machine:
        return None
    last = store.load(host, paths.migration(project), Outcome)
    if last is None or last.serial != asked.serial:
        last = Outcome(asked.serial, finished=False)
    if not last.finished:
        systemd.launch(host, f"migrate-{project.name}", 7 * 86400, "migrate", project.name)
    return last


def _batch(host: Host, project: Project) -> dict[str, int]:
    """Each database's exit code: 0 for done, 1 for more to do."""
    if project is NOVA:
        return dict(nova.ask(host, 3600, "migrate", "nova-conductor", str(BATCH))["codes"])
    command = ["ironic-dbsync", f"--config-file={paths.conf(IRONIC)}", "online_data_migrations"]
    return {"ironic": nova.run_as(host, "ironic", [*command, "--max-count", str(BATCH)], 3600).code}


def migrate(host: Host, project: Project) -> Generator[float, None, None]:
    asked, told = store.last_orders(host).of(project.name).migration, host.now()
    if asked is None:
        return
    outcome = Outcome(asked.serial, fault=f"still not done after {_MAX_BATCHES} batches")
    for batches in range(1, _MAX_BATCHES + 1):
        if store.last_orders(host).of(project.name).migration != asked:
            return  # The leader withdraws it when the cloud turns out to be mixed.
        try:
            codes = _batch(host, project)
        except (HostError, InputError, KeyError, TypeError, ValueError) as error:
            outcome = replace(outcome, fault=printable(str(error)))
            break
        failed = [f"{name} (exit code {code})" for name, code in codes.items() if code not in (0, 1)]
        if failed or not any(codes.values()):
            fault = f"failed in {', '.join(failed)}" if failed else "" if codes else "Nova has no cells"
            outcome = replace(outcome, fault=printable(fault))
            break
        if batches == 1 or host.now() - told >= _PROGRESS_SECONDS:
            left = ", ".join(name for name, code in codes.items() if code)
            progress = printable(f"batch {batches} done, more in {left}")
            store.save(host, paths.migration(project), Outcome(asked.serial, False, progress=progress))
            systemd.wake(host)
            told = host.now()
        yield 1
    store.save(host, paths.migration(project), outcome)
