"""Running commands and waiting, with errors that say what happened."""

from __future__ import annotations

import shlex
import subprocess
import time
from typing import Callable, Sequence, TypeVar

T = TypeVar("T")


class LabError(Exception):
    """The lab itself went wrong."""


def run(argv: Sequence[object]) -> str:
    words = [str(word) for word in argv]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)
    if done.returncode:
        raise LabError(
            f"{shlex.join(words)} exited {done.returncode}:\n{(done.stdout + done.stderr)[-4000:]}"
        )
    return done.stdout


def wait_for(
    what: str,
    probe: Callable[[], T | None],
    every: float = 0.1,
    evidence: Callable[[], str] = str,
    patience: int = 180,
) -> T:
    """Call `probe` until it returns a true value, and return that. After `patience` seconds, raise with `evidence`."""
    deadline = time.monotonic() + patience
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {patience} s for {what}\n{evidence()}".strip())
        time.sleep(every)
    return result
