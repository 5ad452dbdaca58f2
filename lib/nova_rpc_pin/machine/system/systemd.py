"""Ask systemd about services, and hand it the work that a hook must not wait for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Iterable, Mapping

from . import paths
from .host import Host, HostError, Process

_DEPENDANTS = ("RequiredBy", "BoundBy", "ConsistsOf")
_PROPERTIES = (
    *("Id", "LoadState", "ActiveState", "Result", "UnitFileState"),
    *("MainPID", "InvocationID", "Environment", "RefuseManualStart", "RefuseManualStop"),
)


@dataclass(frozen=True)
class SystemdUnit:
    name: str
    state: str
    result: str
    masked: bool
    enabled: bool
    pid: int
    invocation: str
    environment: tuple[str, ...]
    dependants: tuple[str, ...]  # The services that stop when this service does.
    refuses: bool  # True if systemd refuses `systemctl restart` for this service.

    @property
    def running(self) -> bool:
        return self.pid > 0

    @property
    def down(self) -> bool:
        """Return whether the service is down, and systemd is not about to restart it."""
        return self.state in ("inactive", "failed")

    @property
    def was_stopped(self) -> bool:
        """Return whether the service is down because it was told to stop.

        A service that is slow to stop is killed, and systemd then marks it as failed with a timeout. From Gazpacho on,
        that happens at every stop.
        """
        return self.state == "inactive" or (self.state == "failed" and self.result == "timeout")


def show(host: Host, names: Iterable[str]) -> dict[str, SystemdUnit]:
    """Return the state of each named service that exists, by name."""
    services = [f"{name}.service" for name in names]
    if not services:
        return {}
    result = host.run(["systemctl", "show", f"--property={','.join(_PROPERTIES + _DEPENDANTS)}", *services])
    if result.code:
        raise HostError(f"systemctl show failed with code {result.code}")
    return dict(_units(result.out))


# The parsing is cached, because systemd's output seldom changes between calls.
@functools.lru_cache(maxsize=256)
def _units(shown: str) -> Mapping[str, SystemdUnit]:
    units = {}
    for block in shown.strip().split("\n\n"):
        facts = {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}
        if facts.get("LoadState", "not-found") != "not-found":
            name = facts["Id"].rpartition(".")[0]
            dependants = " ".join(facts.get(key, "") for key in _DEPENDANTS).split()
            units[name] = SystemdUnit(
                name=name,
                state=facts["ActiveState"],
                result=facts.get("Result", ""),
                masked=facts["LoadState"] == "masked" or facts.get("UnitFileState", "").startswith("masked"),
                enabled=facts.get("UnitFileState") == "enabled",
                pid=int(facts.get("MainPID", 0)),
                invocation=facts.get("InvocationID", ""),
                environment=tuple(facts.get("Environment", "").split()),
                refuses="yes" in (facts.get("RefuseManualStart"), facts.get("RefuseManualStop")),
                dependants=tuple(
                    sorted({d.rpartition(".")[0] for d in dependants if d.endswith(".service")})
                ),
            )
    return units


def main_process(host: Host, name: str) -> Process | None:
    unit = show(host, [name]).get(name)
    return next(iter(host.family(unit.pid)), None) if unit and unit.running else None


def started(host: Host, name: str) -> int:
    """Return when the service's process started, or 0 if it has none."""
    process = main_process(host, name)
    return int(process.started) if process else 0


def control(host: Host, *words: str) -> None:
    if host.run(["systemctl", *words], 120).code:
        raise HostError(f"systemctl {' '.join(words)} failed")


def launch(host: Host, name: str, limit: int, *job: str) -> None:
    """Run a job in a transient systemd unit for at most `limit` seconds, unless that unit is already running."""
    unit = f"nova-rpc-pin-{name}"
    command = ["systemd-run", f"--unit={unit}", "--collect", "--quiet", "--no-block"]
    failed = host.run([*command, f"--property=RuntimeMaxSec={limit}", *paths.RUN_JOB, *job]).code
    if failed and not show(host, [unit]):
        raise HostError(f"systemd-run could not start {unit}")


def wake(host: Host) -> None:
    """Have a hook run soon. Requests are merged until a hook starts and removes the `WAKE_DUE` file."""
    if host.modified(paths.WAKE_DUE) is not None:
        return
    host.write(paths.WAKE_DUE, "")
    try:
        launch(host, f"wake-{host.now():.6f}", 86400, "wake")
    except HostError:
        host.remove(paths.WAKE_DUE)  # Otherwise no later wake-up would be tried.
        raise
