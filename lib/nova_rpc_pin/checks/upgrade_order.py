"""Check whether new packages would put a machine ahead of its conductor, or too far ahead of the rest of the cloud.

No pin helps in either case. `enforce-order` refuses such an install, so this check uses only what is certain. The
service rows have just been read from the machine's own cell, and show what runs there. The order adds only the
conductors' unit names, and their exact release where several releases write the same service version. Without that, a
row counts as the newest release that it can be.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from ..findings import Cause, Finding
from ..openstack import hop, releases
from ..openstack.releases import name_of
from ..protocol.order import Order
from ..protocol.report import ServiceRows


class Install(NamedTuple):
    """A pending install of a later Nova release on one machine."""

    unit: str
    installed: int
    incoming: int
    # True if the machine has a compute or a metadata service, and is not in the control plane.
    needs_a_conductor: bool


class _Running(NamedTuple):
    release: int
    name: str
    binary: str


def against(install: Install, rows: Sequence[ServiceRows], order: Order) -> Finding | None:
    """Return the reason to refuse this install, or None if it is allowed."""
    running = sorted(_running(rows, order))
    incoming = name_of(install.incoming)
    older = [each for each in running if each.binary == "nova-conductor" and each.release < install.incoming]
    oldest = min([_Running(install.installed, install.unit, ""), *running], key=lambda each: each.release)
    # If a service already runs the incoming release, allow the jump: upgrading the rest is then the only fix.
    goes_first = all(each.release < install.incoming for each in running)
    if goes_first and hop.furthest_from(oldest.release) < install.incoming:
        bridge = name_of(hop.furthest_from(oldest.release))
        return Cause.WOULD_JUMP.of(
            oldest.name, release=name_of(oldest.release), target=incoming, bridge=bridge
        )
    if older and install.needs_a_conductor:
        return Cause.WOULD_OVERTAKE.of(older[0].name, release=name_of(older[0].release), target=incoming)
    return None


def _running(rows: Sequence[ServiceRows], order: Order) -> Iterator[_Running]:
    """Yield each live service with its release. A dead row is skipped, since its host may be gone or in mid-upgrade."""
    conductors = {each.host: each for each in order.conductors}
    for alike in (each for each in rows if each.alive):
        by_row = releases.release_of_row(alike.version)
        for host in alike.hosts:
            known = conductors.get(host)
            if known and known.release and known.service_version == alike.version:
                yield _Running(known.release, known.unit, alike.binary)
            elif by_row:
                yield _Running(by_row.number, known.unit if known else host, alike.binary)
