"""Carry the jobs' log lines to Juju's log, which only a hook can write.

Each line is saved in its own file, so concurrent jobs need no lock. The file is named after a hash of the text, so a
line that is repeated before the next hook, as on each of apt's retries, is passed on only once.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
from dataclasses import dataclass
from typing import Iterator

from ..text import printable, utc
from .system import paths, store
from .system.host import Host, HostError

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Line:
    at: int
    microseconds: int
    level: int
    text: str


class _Waiting(logging.Handler):
    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host

    def emit(self, record: logging.LogRecord) -> None:
        text, (seconds, fraction) = printable(record.getMessage()), divmod(self._host.now(), 1)
        path = f"{paths.JOB_LOG}/{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
        # A failure to save a log line must not fail the job.
        with contextlib.suppress(HostError):
            store.save(self._host, path, Line(int(seconds), int(fraction * 10**6), record.levelno, text))


@contextlib.contextmanager
def kept_for_a_hook(host: Host) -> Iterator[None]:
    """Within this context, save whatever `machine/` logs to disk, for the next hook to pass on."""
    machine, handler = logging.getLogger(__package__), _Waiting(host)
    machine.setLevel(logging.INFO)
    machine.addHandler(handler)
    machine.propagate = False
    try:
        yield
    finally:
        machine.propagate = True
        machine.removeHandler(handler)


def pass_on(host: Host) -> None:
    """Write the saved lines to Juju's log, oldest first, and delete them.

    Juju stamps a line with the time of the hook, so each line is prefixed with the time at which the job logged it.
    """
    files = (f"{paths.JOB_LOG}/{name}" for name in host.names(paths.JOB_LOG) if name.endswith(".json"))
    lines = [(store.load(host, path, Line), path) for path in files]
    for line, path in sorted(lines, key=lambda found: found[0] or Line(0, 0, 0, "")):
        if line:
            logger.log(line.level, "At %s: %s", utc(line.at), line.text)
        host.remove(path)
