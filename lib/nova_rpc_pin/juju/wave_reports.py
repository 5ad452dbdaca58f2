"""A speed shortcut: `dispatch` ticks off a wave's good reports, and the leader reads them all at the last.

They come in a burst, and each is a hook of its own. Until the last there is nothing to decide, unless one has a
fault or any other news. So a report carries a digest of its outcome, and of all that a turn leaves alone. For each
unit of the wave the leader writes the digest that it expects to a file, which `dispatch` empties when it finds that.
To take the shortcut out, have `expect` do nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from dataclasses import replace
from typing import Sequence

from ..machine.system import paths
from ..machine.system.host import Host, HostError
from ..protocol import wire
from ..protocol.report import Outcome, Report, UnitData


def with_digest(data: UnitData) -> UnitData:
    """A unit that has more to tell than its Nova gets none."""
    if data.nova is None or data.nova.turn is None or data.ironic or data.census:
        return data
    return replace(data, digest=_digest(data.nova, data.nova.turn))


def _digest(report: Report, turn: Outcome) -> str:
    rest = replace(report, turn=turn, services=(), pin=None, pinned_by=None, on_disk="", changed=0)
    return hashlib.sha256(wire.encode(rest).encode()).hexdigest()[:16]


def expect(host: Host, grant: int, reports: Sequence[Report]) -> None:
    """`reports` are of the units that have yet to answer this grant."""
    wanted = {paths.awaited(report.agent): f"{_digest(report, Outcome(grant))}\n" for report in reports}
    with contextlib.suppress(HostError):
        for path in _files(host) - wanted.keys():
            host.remove(path)
        for path, text in wanted.items():
            if host.read(path) != text:
                host.write(path, text)


def ticked_off(host: Host) -> list[str]:
    """Our units whose reports have changed since the leader last read them."""
    names = (path[len(paths.AWAITED) :] for path in _files(host) if not host.read(path))
    return ["/".join(name.rsplit("-", 1)) for name in names]


def _files(host: Host) -> set[str]:
    everything = (os.path.join(paths.RUN, name) for name in host.names(paths.RUN))
    return {path for path in everything if path.startswith(paths.AWAITED)}
