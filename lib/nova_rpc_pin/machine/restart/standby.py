"""A speed shortcut: a compute loads Nova's code during the wave before its own, and not at the start of its turn.

The process that stands by has read no configuration and made no connection. It answers one question, or ends
unasked after five minutes. To take the shortcut out, have `start` do nothing.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any

from ..system import nova, paths
from ..system.host import Host, HostError, Result

UNIT = "nova-rpc-pin-standby"
SOCKET = f"/run/{UNIT}/socket"
_PROPERTIES = (
    "User=nova",
    f"RuntimeDirectory={UNIT}",
    "RuntimeDirectoryMode=0700",
    "StandardOutput=null",
    "StandardError=null",  # Nova's libraries print connection strings there.
)


def start(host: Host) -> None:
    """systemd refuses a second one. Without any, a question only takes longer."""
    options = [f"--unit={UNIT}", "--collect", "--quiet", *(f"--property={each}" for each in _PROPERTIES)]
    with contextlib.suppress(HostError):
        host.run(["systemd-run", *options, *nova.interpreter(host), paths.ASK_NOVA, "stand-by", SOCKET])


def ask(host: Host, seconds: int, question: str, service: str, *arguments: str) -> dict[str, Any]:
    """As `nova.ask`, which it falls back on."""
    try:
        out = host.ask_socket(
            SOCKET, json.dumps([question, nova.files_of(host, service), *arguments]), seconds
        )
    except HostError:
        stop(host)
        raise
    if out is None:
        return nova.ask(host, seconds, question, service, *arguments)
    return nova.answer_in(Result(0, out))


def stop(host: Host) -> None:
    """One that has been asked goes on when its caller has gone, and could yet disable the compute."""
    with contextlib.suppress(HostError):
        host.run(["systemctl", "stop", f"{UNIT}.service"])
