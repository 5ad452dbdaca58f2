"""Read Nova's services table in every cell, on the one controller that the order names."""

from __future__ import annotations

import contextlib
import logging
import math
from dataclasses import replace

from ...protocol.order import Assignment
from ...protocol.report import Census
from ..restart import fence
from ..system import nova, paths, store, systemd
from ..system.host import Host, HostError
from . import REFRESH_SECONDS

logger = logging.getLogger(__name__)

# An unchanged census is published again this often, so that the leader can tell that its controller lives.
_REPUBLISH_SECONDS = 1800


def latest(host: Host, asked: Assignment, published: Census | None) -> Census | None:
    """Return the census to publish, and start a job to take a new one if the last is out of date."""
    last = store.load(host, paths.CENSUS, Census)
    if last is None or last.serial != asked.serial or host.now() - last.taken >= REFRESH_SECONDS:
        systemd.launch(host, f"census-{asked.serial}", 600, "census", str(asked.serial))
    return published if last and published and _says_nothing_new(last, published) else last


def _says_nothing_new(census: Census, published: Census) -> bool:
    """Return whether the census is not worth publishing. Every databag write wakes every peer."""
    if census.taken - published.taken >= _REPUBLISH_SECONDS:
        return False
    if not math.isclose(census.guests or 0, published.guests or 0, rel_tol=0.1):
        return False
    # A census with a dead row is always published, because only its time tells a dead host from a service that had only
    # just started.
    is_alike = replace(census, taken=published.taken, guests=published.guests) == published
    return is_alike and all(rows.alive for rows in census.rows)


def job(host: Host, serial: int) -> None:
    """Take a census, and save it if the order still asks for it. Also unlock guests that their hosts left locked."""
    order, last = store.last_orders(host).nova, store.load(host, paths.CENSUS, Census)
    if order.census and order.census.discover and (last is None or last.serial != serial):
        try:
            nova.discover_hosts(host)
            logger.info("Ran nova-manage to map the unmapped hosts, because discover-hosts was run.")
        except HostError as error:
            logger.error("Could not map the unmapped hosts: %s.", error)  # The census will still list them.
    found = nova.take_census(host, serial)
    if not found.fault and not store.last_orders(host).checking_serial:
        with contextlib.suppress(HostError):  # The census names a cell that does not answer.
            fence.sweep(host, fence.Sweep.FORSAKEN)
    if order.roll is None:
        # nova-status is skipped during a roll, so that the roll does not wait for it.
        code, says = nova.upgrade_check(host)
        found = replace(found, upgrade_check=code, upgrade_check_says=says)
    elif last:
        found = replace(found, upgrade_check=last.upgrade_check, upgrade_check_says=last.upgrade_check_says)
    asked = store.last_orders(host).nova.census
    if asked and asked.serial == serial:
        store.save(host, paths.CENSUS, replace(found, taken=int(host.now())))
