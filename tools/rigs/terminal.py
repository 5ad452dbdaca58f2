"""A real bash in which `juju` reaches a cloud's model, and `nova-rpc-pin` is this checkout's command.

A simulated cloud's clock stands still while a command runs here, so there `upgrade` needs `SimulatedWorkstation`.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from rigs.cloud import Cloud
from rigs.operator import APP, FAILED_ACTION

_LIB = Path(__file__).parents[2] / "lib"


class Terminal:
    def __init__(self, cloud: Cloud, directory: Path) -> None:
        self._cloud = cloud
        self._environment = {
            **os.environ,
            "PATH": f"{directory}:{os.environ['PATH']}",
            "PYTHONPATH": str(_LIB),
        }
        self._directory = directory

    def start(self, line: str) -> subprocess.Popen:
        """Start a command line, with stderr merged into stdout.

        Signal handling is reset to the default, because the tests may run as a background job, which ignores some
        signals.
        """
        return subprocess.Popen(
            ["env", "--default-signal", "bash", "-c", line],
            cwd=self._directory,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, line: str) -> str:
        """Run a command line and return its output. The command must succeed, and so must every action that it runs."""
        with self.start(line) as process:
            output = process.stdout.read()
        assert not process.returncode and not FAILED_ACTION.search(output), f"{line}\n{output}"
        return output

    def commands(self, plan: str) -> list[str]:
        """Return the commands of a printed plan."""
        steps = plan.partition("\nSteps:\n")[2]
        return [line for line in steps.splitlines() if line and not line.startswith("#")]


@contextlib.contextmanager
def terminal(cloud: Cloud) -> Iterator[Terminal]:
    with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as scratch:
        directory = Path(scratch)
        command = directory / APP
        command.write_text(f'#!/bin/sh\nexec {sys.executable} -m nova_rpc_pin "$@"\n')
        command.chmod(0o755)
        (directory / f"{APP}.charm").symlink_to(cloud.charm())
        with cloud.juju_program(directory):
            yield Terminal(cloud, directory)
