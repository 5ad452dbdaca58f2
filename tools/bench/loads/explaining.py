"""Times `explain` against `grep -cE` on large logs, and measures its memory."""

from __future__ import annotations

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, NamedTuple

from bench.loads import logs
from nova_rpc_pin.explain import wordings

SIZE = 300 * 10**6
ROUNDS = 5
LOGS = {"quiet": logs.quiet_lines, "tracebacks": logs.lines_with_tracebacks}

# Linux starts a child's peak memory at its parent's, so a small process stands between this one and the command.
_MEASURE = """
import json, resource, subprocess, sys, time
began = time.monotonic()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True)
seconds, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([done.stdout, seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024]))
"""


class Run(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    peak_rss: int


def measure(say: Callable[[str], None]) -> dict[str, Any]:
    found: dict[str, Any] = {"cores": len(os.sched_getaffinity(0)), "signatures": len(wordings.BY_CLUE)}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "nova.log"
        for name, lines in LOGS.items():
            say(f"Searching {SIZE // 10**6} MB of the log '{name}', and then ten times as much")
            logs.write(path, lines(random.Random(0)), SIZE)
            _explain(path)  # This compiles the modules.
            greps, ours = zip(*((_grep(path), _explain(path)) for _ in range(ROUNDS)))
            logs.write(path, lines(random.Random(0)), 10 * SIZE)
            large = _explain(path)
            found[name] = {
                "grep": _medians(greps),
                "explain": _medians(ours),
                "peak_rss": large.peak_rss,
                "is_right": all(map(_has_only_the_last_error, (*ours, large))),
            }
    return {**found, "load": round(os.getloadavg()[0], 1)}


def _run(*argv: str | Path) -> Run:
    return Run(*json.loads(subprocess.check_output([sys.executable, "-IS", "-c", _MEASURE, *argv])))


def _explain(path: Path) -> Run:
    return _run(sys.executable, "-m", "nova_rpc_pin", "explain", "--format=json", path)


def _grep(path: Path) -> Run:
    """It gets one signature for each clue of `explain`, and the C locale, in which it is fastest."""
    signatures = {min(map(wordings.signature, rows), key=len) for rows in wordings.BY_CLUE.values()}
    pattern = "|".join(re.sub(r"[][().*+?{}|^$\\]", r"\\\g<0>", text) for text in sorted(signatures))
    return _run("env", "LC_ALL=C", "grep", "-cE", pattern, path)


def _medians(runs: tuple[Run, ...]) -> dict[str, float]:
    return {
        "seconds": round(statistics.median(run.seconds for run in runs), 3),
        "cpu_seconds": round(statistics.median(run.cpu_seconds for run in runs), 3),
    }


def _has_only_the_last_error(run: Run) -> bool:
    findings = json.loads(run.output)["findings"]
    return [(found["kind"], found["count"]) for found in findings] == [("rpc-too-new", 1)]
