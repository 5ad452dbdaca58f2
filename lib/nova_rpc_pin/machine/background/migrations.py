"""Run the online data migrations, in batches."""

from __future__ import annotations

import logging
from typing import Generator

from ...errors import InputError
from ...openstack.projects import IRONIC, NOVA, Project
from ...protocol.order import Assignment
from ...protocol.report import Outcome
from ...text import printable
from ..system import nova, paths, store, systemd
from ..system.host import Host, HostError

logger = logging.getLogger(__name__)

BATCH = 1000
_MAX_BATCHES = 100_000
_PROGRESS_SECONDS = 60
# ironic-dbsync exits with 1 both when it has more to do and when it crashes. This text tells the two apart.
_IRONIC_HAS_MORE = "Data migrations have not completed"


def progress(host: Host, project: Project, asked: Assignment) -> Outcome:
    """Return the progress of the data migrations, and start their job unless they have finished."""
    last = store.load(host, paths.migration(project), Outcome)
    if last is None or last.serial != asked.serial:
        last = Outcome(asked.serial, finished=False)
    if not last.finished:
        systemd.launch(host, f"migrate-{project.name}", 7 * 86400, "migrate", project.name)
    return last


def _batch(host: Host, project: Project) -> dict[str, int]:
    """Run one batch, and return the exit code for each database: 0 means done, and 1 means more to do."""
    if project is NOVA:
        return dict(nova.ask(host, 3600, "migrate", "nova-conductor", str(BATCH))["codes"])
    command = ["ironic-dbsync", f"--config-file={paths.conf(IRONIC)}", "online_data_migrations"]
    result = nova.run_as(host, "ironic", [*command, "--max-count", str(BATCH)], 3600)
    if result.code == 1 and _IRONIC_HAS_MORE not in result.out:
        raise HostError("failed in ironic (ironic-dbsync crashed)")
    return {"ironic": result.code}


def job(host: Host, project: Project) -> Generator[float, None, None]:
    asked, told = store.last_orders(host).of(project.name).migration, host.now()
    if asked is None:
        return
    logger.info("Running %s's online data migrations, because migrate-data was run.", project.title)
    fault = f"still not done after {_MAX_BATCHES} batches"
    for batches in range(1, _MAX_BATCHES + 1):
        if store.last_orders(host).of(project.name).migration != asked:
            return  # The leader withdraws the assignment if the cloud turns out to be mixed.
        try:
            left = _with_more_to_do(_batch(host, project))
        except (HostError, InputError, KeyError, TypeError, ValueError) as error:
            fault = printable(str(error))
            break
        if not left:
            fault = ""
            break
        if batches == 1 or host.now() - told >= _PROGRESS_SECONDS:
            so_far = printable(f"batch {batches} done, more in {', '.join(left)}")
            store.save(host, paths.migration(project), Outcome(asked.serial, finished=False, progress=so_far))
            systemd.wake(host)
            told = host.now()
        yield 1
    if fault:
        logger.error("%s's online data migrations have stopped: %s.", project.title, fault)
    store.save(host, paths.migration(project), Outcome(asked.serial, fault=fault))


def _with_more_to_do(codes: dict[str, int]) -> list[str]:
    """Return the databases that need another batch. Raise HostError if any has failed."""
    if not codes:
        raise HostError("Nova has no cells")
    if failed := [f"{name} (exit code {code})" for name, code in codes.items() if code not in (0, 1)]:
        raise HostError(f"failed in {', '.join(failed)}")
    return [name for name, code in codes.items() if code]
