"""The option `enforce-order`: stop apt before it unpacks a release of Nova out of order.

If the check cannot be made, apt goes ahead.
"""

from __future__ import annotations

import contextlib
import logging
import shlex

from ...openstack.projects import NOVA
from ...openstack.releases import Upstream, name_of
from ...protocol.order import Order
from ...protocol.report import Role
from ..system import nova, packages, paths, services, store, systemd
from ..system.host import Host, HostError

logger = logging.getLogger(__name__)

# This is the only exit code that makes the apt hook stop apt. Neither Python nor `timeout` uses it for a failure.
REFUSED = 77
# The saved order is trusted for this long after a hook, which is three of Juju's usual `update-status` intervals.
FRESH_SECONDS = 900


class OutOfOrder(Exception):
    """A refusal to let apt go on. The message is shown to whoever ran apt."""


def note_order(host: Host, order: Order) -> None:
    """Record that a hook has just read the order, so that the apt hook can tell that the saved copy is current."""
    if order.enforced_by:
        host.write(paths.ORDER_SEEN, "")


def require_in_order(host: Host, version: str) -> None:
    """Raise OutOfOrder if apt must not yet unpack this version of Nova's package."""
    order = store.last_orders(host).nova
    installed = packages.installed(host, NOVA) if order.enforced_by else None
    # A snapshot may belong to the release that its number names, or to the next. Only the earlier one is certain.
    incoming = NOVA.release_of(Upstream.parse(version).version) if installed else None
    if installed is None or incoming is None or incoming <= installed.level.release:
        return
    try:
        _require(host, order, installed.level.release, incoming)
    except HostError as error:
        logger.warning("enforce-order let apt install %s unchecked, because %s.", name_of(incoming), error)


def _require(host: Host, order: Order, installed: int, incoming: int) -> None:
    # The import is deferred, because every run of apt waits for this module to load.
    from ...checks import upgrade_order

    seen = host.modified(paths.ORDER_SEEN)
    if seen is None or not 0 <= host.now() - seen <= FRESH_SECONDS:
        raise HostError(
            f"no hook has run here in {FRESH_SECONDS // 60} minutes, so the leader's data may be stale"
        )
    here, ours = services.find(host, NOVA), store.local_units(host)
    if not here or not ours:
        return
    needs_a_conductor = services.role_of(NOVA, here) in (Role.COMPUTE, Role.GATEWAY)
    install = upgrade_order.Install(ours[0].unit, installed, incoming, needs_a_conductor)
    found = upgrade_order.against(install, nova.rows_of_this_cell(host, list(here)), order)
    if found is None:
        logger.info(
            "enforce-order let apt install %s, because that follows the upgrade order.", name_of(incoming)
        )
        return
    logger.warning("enforce-order stopped apt, because %s.", found)
    with contextlib.suppress(HostError):
        # Have a hook pass the warning on to Juju's log. A stock charm's action does not say why apt failed.
        systemd.wake(host)
    raise OutOfOrder(
        f"Stopped apt before it unpacked anything, because {found}.\n"
        f"To go ahead anyway, run `juju config {shlex.quote(order.enforced_by)} enforce-order=false`, and try again."
    )
