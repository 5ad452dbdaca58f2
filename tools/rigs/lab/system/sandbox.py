"""The namespaces that hold a whole lab: every process, mount and socket of it ends with them."""

from __future__ import annotations

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Iterator, Sequence

from .shell import LabError, run

CLONE_NEWNET = 0x40000000

# The namespaces' first process waits for the end of its input, which comes no matter how the test process ends.
# The kernel then kills the other processes, and the keeper, which runs outside, removes their cgroups.
FIRST_PROCESS = """
read -r pid _ </proc/self/stat
mount -t proc proc /proc
mount -t tmpfs -o mode=755 lab /run
ip link set lo up
echo "$pid"
read -r _
"""
KEEPER = """
trap '' HUP INT TERM
first_process=$1
shift
unshare --pid --fork --mount --net sh -ec "$first_process"
for attempt in $(seq 100); do
    find "$@" -depth -type d -delete 2>/dev/null
    ls -d "$@" 2>/dev/null | grep -q . || break
    sleep 0.1
done
"""


def cgroups() -> list[Path]:
    """Return the lab's cgroup in each hierarchy that systemd uses."""
    top = Path("/sys/fs/cgroup")
    hybrid = [top / name for name in ("systemd", "unified") if (top / name / "cgroup.procs").exists()]
    return [hierarchy / "nova-rpc-pin-lab" for hierarchy in hybrid or [top]]


class Sandbox:
    def __init__(self, pid: int):
        self._pid = pid

    def path(self, path: str) -> Path:
        """Return the host's path to a file in the sandbox. Do not resolve it, since that leads to the host's file."""
        return Path(f"/proc/{self._pid}/root{path}")

    def command(self, argv: Sequence[object]) -> list[str]:
        return ["nsenter", f"--target={self._pid}", "--pid", "--mount", "--net", *map(str, argv)]

    def network_command(self, argv: Sequence[object]) -> list[str]:
        """Wrap a command so that it runs in the lab's network, but with the host's files and processes."""
        return ["nsenter", f"--target={self._pid}", "--net", *map(str, argv)]

    def run_online(self, argv: Sequence[object]) -> str:
        """Run a build step with the host's network and files. The step is still killed when the lab ends."""
        return run(["nsenter", f"--target={self._pid}", "--pid", "unshare", "--mount-proc", *argv])

    def socket(self) -> socket.socket:
        """Return a TCP socket in the lab's network."""
        with self.in_the_network():
            return socket.socket()

    @contextmanager
    def in_the_network(self) -> Iterator[None]:
        """Move this thread, and whatever it starts, to the lab's network for the duration of the block."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self._pid}/ns/net") as labs:
            _enter(labs)
            try:
                yield
            finally:
                _enter(own)

    def listens(self, address: str, port: int) -> bool:
        with self.socket() as probe:
            return probe.connect_ex((address, port)) == 0


def _enter(namespace: IO[str]) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise LabError(f"cannot enter a network namespace: {os.strerror(ctypes.get_errno())}")


@contextmanager
def sandbox(lock: int) -> Iterator[Sandbox]:
    """Create the lab's namespaces, and end them after the block.

    The keeper process inherits the descriptor `lock`, so that the next lab waits until this lab is cleaned up.
    """
    keeper = subprocess.Popen(
        ["sh", "-c", KEEPER, "nova-rpc-pin-lab", FIRST_PROCESS, *cgroups()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[lock],
        start_new_session=True,
    )
    try:
        pid = keeper.stdout.readline()
        if not pid:
            raise LabError("cannot make the lab's namespaces")
        yield Sandbox(int(pid))
    finally:
        keeper.communicate()
