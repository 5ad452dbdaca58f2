"""Runs the real programs that test our monitoring. `make test-monitoring` unpacks them from Debian's packages."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence, TypeVar

UNPACKED = Path(__file__).parents[3] / "build/monitors"
_DIRECTORIES = ("usr/bin", "usr/sbin", "usr/lib/nagios/plugins")

T = TypeVar("T")


def find(name: str) -> str:
    path = [
        *(str(root / each) for root in (UNPACKED, Path("/")) for each in _DIRECTORIES),
        *os.get_exec_path(),
    ]
    found = shutil.which(name, path=os.pathsep.join(path))
    assert found, f"{name} is missing: run `make test-monitoring`"
    return found


def _environment() -> dict[str, str]:
    libraries = os.pathsep.join(str(library.parent) for library in UNPACKED.rglob("libwrap.so.0"))
    return {**os.environ, "LD_LIBRARY_PATH": libraries}


def run(name: str, *arguments: object, **how: Any) -> subprocess.CompletedProcess[str]:
    argv = [find(name), *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, env=_environment(), timeout=300, **how)


@contextlib.contextmanager
def running(argv: Sequence[object], **how: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, argv)), env=_environment(), **how) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]


def eventually(look: Callable[[], T]) -> T:
    """Call `look` until it returns a true value, and return that. OSError is ignored, as a server may be starting."""
    for _ in range(600):
        with contextlib.suppress(OSError):
            if found := look():
                return found
        time.sleep(0.2)
    raise TimeoutError(f"{look} never held")
