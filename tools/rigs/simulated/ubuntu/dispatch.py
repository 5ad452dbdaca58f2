"""`ticked_off` in our `dispatch`, for a machine that has no shell. A test compares the two."""

from __future__ import annotations

from typing import Mapping

from nova_rpc_pin.juju.keys import REPORT
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import Host


def ticked_off(host: Host, hook: Mapping[str, str]) -> bool:
    sender = hook.get("JUJU_REMOTE_UNIT", "")
    endpoint, _, kind = hook["JUJU_DISPATCH_PATH"].partition("-relation-")
    if (
        not sender
        or kind != "changed"
        or endpoint not in ("hooks/peers", "hooks/member", "hooks/coordinator")
    ):
        return False
    digest, whole_line, _ = (host.read(paths.awaited(sender)) or "").partition("\n")
    if not whole_line or f'"digest":"{digest}"' not in host.run(["relation-get", REPORT, sender]).out:
        return False
    host.write(paths.awaited(sender), "")
    files = (f"{paths.RUN}/{name}" for name in host.names(paths.RUN))
    return any(host.read(path) for path in files if path.startswith(paths.AWAITED))
