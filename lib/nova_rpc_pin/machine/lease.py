"""The lease that records who is running `nova-rpc-pin upgrade` on this cloud.

It is a file on the leader's machine, because in a databag each renewal would wake every unit. A new leader starts
without the lease, and a command that is still running takes it again within seconds.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from .system import paths, store
from .system.host import Host

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lease:
    holder: str
    renewed: int
    renewals: int = 0
    # True once `stop-roll` has been run. Between two rolls, nothing else would tell the holder to stop.
    stopped: bool = False

    @property
    def renewal(self) -> str:
        """Return a token that changes with every renewal."""
        return f"{self.holder}-{self.renewals}"


def take_or_renew(host: Host, holder: str, replaces: str) -> Lease:
    """Take or renew the lease, and return it as it now stands.

    The lease is taken from another holder only if `replaces` is the token of that holder's latest renewal.
    """
    lease = store.load(host, paths.LEASE, Lease)
    if lease and lease.holder != holder and lease.renewal != replaces:
        return lease
    if lease is None:
        logger.info("Gave the lease of `nova-rpc-pin upgrade` to %s.", holder)
    elif lease.holder != holder:
        logger.warning(
            "Gave the lease to %s, because %s has stopped renewing it.",
            holder,
            lease.holder,
        )
    stopped = lease is not None and lease.holder == holder and lease.stopped
    lease = Lease(holder, int(host.now()), lease.renewals + 1 if lease else 0, stopped)
    store.save(host, paths.LEASE, lease)
    return lease


def stop(host: Host) -> bool:
    """Tell the lease's holder to stop at its next renewal. Return whether there is a holder."""
    lease = store.load(host, paths.LEASE, Lease)
    if lease:
        store.save(host, paths.LEASE, replace(lease, stopped=True))
    return lease is not None


def end(host: Host, holder: str) -> None:
    lease = store.load(host, paths.LEASE, Lease)
    if lease and lease.holder == holder:
        host.remove(paths.LEASE)
        logger.info("%s has given back the lease of `nova-rpc-pin upgrade`.", holder)
