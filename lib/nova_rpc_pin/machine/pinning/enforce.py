"""`enforce-order`: stop apt before it unpacks a release of Nova that comes out of order. In any doubt it goes ahead."""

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

# The only exit code that the apt hook passes on. Neither Python nor `timeout` has it for a fault.
REFUSED = 77
# Three of Juju's usual `update-status` intervals.
FRESH_SECONDS = 900


class OutOfOrder(Exception):
    """The message is for whoever ran apt."""


def note_order(host: Host, order: Order) -> None:
    """For each hook, to show that the saved order is still the one in force."""
    if order.enforced_by:
        host.write(paths.ORDER_SEEN, "")


def require_in_order(host: Host, version: str) -> None:
    """`version` is that of the package which apt is about to unpack."""
    order = store.last_orders(host).nova
    installed = packages.installed(host, NOVA) if order.enforced_by else None
    # A snapshot may be of the release that its number names, or of the next. Only the first is certain.
    incoming = NOVA.release_of(Upstream.parse(version).version) if installed else None
    if installed is None or incoming is None or incoming <= installed.level.release:
        return
    try:
        _require(host, order, installed.level.release, incoming)
    except HostError as error:
        logger.warning("enforce-order let apt install %s unchecked, because %s.", name_of(incoming), error)


def _require(host: Host, order: Order, installed: int, incoming: int) -> None:
    from ...checks import upgrade_order  # Late: every run of apt waits for this file to load.

    seen = host.modified(paths.ORDER_SEEN)
    if seen is None or not 0 <= host.now() - seen <= FRESH_SECONDS:
        raise HostError(f"no hook has run here in {FRESH_SECONDS // 60} minutes, so the order may be stale")
    here, ours = services.find(host, NOVA), store.local_units(host)
    if not here or not ours:
        return
    needs_a_conductor = services.role_of(NOVA, here) in (Role.COMPUTE, Role.GATEWAY)
    install = upgrade_order.Install(ours[0].unit, installed, incoming, needs_a_conductor)
    found = upgrade_order.against(install, nova.rows_of_this_cell(host, list(here)), order)
    if found is None:
        logger.info("enforce-order let apt install %s, because that is in order.", name_of(incoming))
        return
    logger.warning("enforce-order stopped apt, because %s.", found)
    with contextlib.suppress(HostError):
        systemd.wake(host)  # For that line. A stock charm's action does not say why apt has failed.
    raise OutOfOrder(
        f"Stopped apt before it unpacked anything, because {found}.\n"
        f"To go ahead anyway, run `juju config {shlex.quote(order.enforced_by)} enforce-order=false`, and try again."
    )
