"""A stand-in for Nagios, which asks each NRPE server to run the commands that the nrpe charm has passed on."""

from __future__ import annotations

import functools
import shlex
from typing import TYPE_CHECKING, Any, Iterator

import yaml

from .agent import meetings

if TYPE_CHECKING:
    from rigs.simulated import SimulatedCloud


def commands(cloud: SimulatedCloud) -> Iterator[tuple[str, str]]:
    """Yield each monitored principal unit's name, with the name of its NRPE command."""
    for _, ours, bag in meetings(cloud, "nrpe-external-master"):
        for check in yaml.safe_load(bag["monitors"])["monitors"]["remote"]["nrpe"].values():
            yield ours.principal.name, check["command"]


def check(cloud: SimulatedCloud, unit: str) -> str:
    """Run the plugin that is on a principal unit's machine, at the simulated time, and return its line."""
    machine = cloud.machine(unit)
    *_, program, verdict = shlex.split(machine.systemd.nrpe_commands[dict(commands(cloud))[unit]])
    code, line = _loaded(machine.disk.files[program])["check"](machine.disk.files[verdict], cloud.world.now)
    assert line.startswith(("OK: ", "WARNING: ", "CRITICAL: ", "UNKNOWN: ")[code])
    return line


@functools.lru_cache(maxsize=None)
def _loaded(source: str) -> dict[str, Any]:
    names = {"__name__": "plugin"}
    exec(source, names)
    return names
