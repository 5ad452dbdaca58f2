"""The lab's network: one bridge, and a namespace for each machine that is plugged into it. No route leads out."""

from __future__ import annotations

from .sandbox import Sandbox
from .shell import run

BRIDGE, GATEWAY, PREFIX_LENGTH = "lab0", "10.99.0.1", 16
DOMAIN = "lab.test"


def lay(box: Sandbox) -> None:
    """Create the bridge in the sandbox."""
    _ip(box, f"link add {BRIDGE} type bridge")
    _ip(box, f"address add {GATEWAY}/{PREFIX_LENGTH} dev {BRIDGE}")
    _ip(box, f"link set {BRIDGE} up")


class Cable:
    """One machine's network namespace and its link to the bridge.

    Both outlive a power-off, so that a service finds its address as the machine boots.
    """

    def __init__(self, box: Sandbox, address: str) -> None:
        self._box, self._link = box, "v" + "-".join(address.split(".")[2:])
        self.namespace = f"/run/netns/{self._link}"
        _ip(box, f"netns add {self._link}")
        _ip(box, f"link add {self._link} master {BRIDGE} type veth peer name eth0 netns {self._link}")
        for line in (f"address add {address}/{PREFIX_LENGTH} dev eth0", "link set eth0 up", "link set lo up"):
            _ip(box, f"-netns {self._link} {line}")

    def plug_in(self) -> None:
        _ip(self._box, f"link set {self._link} up")

    def pull(self) -> None:
        _ip(self._box, f"link set {self._link} down")


def _ip(box: Sandbox, line: str) -> None:
    run(box.command(["ip", *line.split()]))
