"""The code that runs outside Juju: the apt hook, the guard at each service start, and the transient systemd units.

apt and systemd may call while the principal's hook holds the machine lock, so nothing they call waits for Juju. A job
is a generator that yields the seconds it wants to sleep, which lets a simulation run it on its own clock.
"""

from __future__ import annotations

import logging
import sys
import time
from typing import Iterator, Sequence

from ..errors import InputError
from ..openstack.projects import NOVA, PROJECTS, Project
from ..protocol.report import PinnedBy
from . import joblog
from .pinning import enforce, guard, loaded
from .system import packages, paths, store, systemd
from .system.host import Host, HostError
from .system.services import APACHE

logger = logging.getLogger(__name__)

_HOOK = "JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"
_WAKE_RETRY_SECONDS = (5, 30)


def start(host: Host, argv: Sequence[str], stdin: str = "") -> Iterator[float]:
    """Run the job that `argv` names, and yield the seconds to sleep between its steps."""
    steps = _steps(host, argv, stdin)
    while True:
        with joblog.kept_for_a_hook(host):
            seconds = next(steps, None)
        if seconds is None:
            return
        yield seconds


def _steps(host: Host, argv: Sequence[str], stdin: str) -> Iterator[float]:
    job, *words = argv
    settings = store.load(host, paths.SETTINGS, store.Settings)
    if settings is None:
        return  # The charm has been removed.
    if job == "wake":
        yield from _wake(host)
    elif job == "reboot":
        from .restart import reboot

        _run_through_agents(host, [unit.agent for unit in store.local_units(host)][:1], reboot.COMMAND)
    elif job == "starting":
        _starting(host, settings, PROJECTS[words[0]], words[1])
    elif job == "in-order":
        if version := _incoming(stdin).get(packages.package_of(NOVA)):
            enforce.require_in_order(host, version)
    elif job == "unpacking":
        _before_unpacking(host, settings, _incoming(stdin))
    else:
        yield from _run_job_that_wakes_the_charm(host, settings, job, words)
        systemd.wake(host)


def _run_job_that_wakes_the_charm(
    host: Host, settings: store.Settings, job: str, words: Sequence[str]
) -> Iterator[float]:
    if job == "changed":
        # A service has started or stopped.
        if host.modified(paths.HOLD) is not None:
            from .restart import hold

            hold.tend(host)
        return
    if job == "unpacked":
        _after_unpacking(host, settings)
    elif job == "alarm":
        yield int(words[0])
    else:
        yield from _in_the_background(host, job, words)


def _in_the_background(host: Host, job: str, words: Sequence[str]) -> Iterator[float]:
    # These imports are deferred, because apt and every service start wait for this module to load.
    from .background import census_job, ironic_api, migrations
    from .restart import drain, fence, turns

    if job == "census":
        census_job.job(host, int(words[0]))
    else:
        work = {
            "watch": turns.watch,
            "probe": ironic_api.job,
            "migrate": migrations.job,
            "drain": drain.job,
            "fence": fence.job,
        }
        yield from work[job](host, PROJECTS[words[0]], *words[1:])


def _incoming(stdin: str) -> dict[str, str]:
    """Return the version of each package that apt is about to unpack, by package name.

    `stdin` is in version 2 of apt's hook protocol: apt's settings, an empty line, and then lines of the form `package
    old direction new action`.
    """
    rows = (line.split(maxsplit=4) for line in stdin.partition("\n\n")[2].splitlines())
    return {row[0]: row[3] for row in rows if len(row) == 5 and not row[4].startswith("**")}


def _before_unpacking(host: Host, settings: store.Settings, incoming: dict[str, str]) -> None:
    for project in PROJECTS.values():
        version = incoming.get(packages.package_of(project))
        if version and (installed := packages.installed(host, project)):
            order = store.last_orders(host).of(project.name)
            if packages.leaves_release(project, installed, version):
                guard.before_upgrade(host, project, settings, installed, order, PinnedBy.APT)
            else:
                guard.guard(host, project, settings, installed, order)


def _after_unpacking(host: Host, settings: store.Settings) -> None:
    for project in PROJECTS.values():
        if installed := packages.installed(host, project):
            guard.guard(host, project, settings, installed, store.last_orders(host).of(project.name))


def _starting(host: Host, settings: store.Settings, project: Project, service: str) -> None:
    """Write the required pin just before a service starts, and record what a daemon is about to load.

    This is the last line of defence, for packages installed without apt and for a pin that was erased.
    """
    installed = packages.installed(host, project)
    if installed:
        order = store.last_orders(host).of(project.name)
        guard.guard(host, project, settings, installed, order)
        if service != APACHE:
            loaded.starting(
                host, project, systemd.show(host, [service])[service], installed, order.auto_bounds
            )


def _wake(host: Host) -> Iterator[float]:
    agents = _run_through_agents(host, [unit.agent for unit in store.local_units(host)], _HOOK)
    for seconds in _WAKE_RETRY_SECONDS:
        if agents:
            yield seconds
            agents = _run_through_agents(host, agents, _HOOK)
    if agents:
        fault = f"juju-exec failed {len(_WAKE_RETRY_SECONDS) + 1} times for {', '.join(agents)}"
        logger.warning("Could not trigger a hook, so the work was delayed until the next one: %s.", fault)
        host.remove(paths.WAKE_DUE)  # While this file exists, no later wake-up would be tried.
        raise HostError(fault)


def _run_through_agents(host: Host, agents: list[str], line: str) -> list[str]:
    """Run a command through each of these unit agents, under Juju's machine lock. Return the agents that failed."""
    command = "/usr/bin/juju-exec" if host.modified("/usr/bin/juju-exec") is not None else "/usr/bin/juju-run"
    try:
        return [agent for agent in agents if host.run([command, agent, line], 6 * 3600).code]
    except HostError:
        return agents


def main() -> None:
    try:
        from_apt = sys.argv[1] in ("in-order", "unpacking")
        stdin = sys.stdin.buffer.read().decode(errors="replace") if from_apt else ""
        for seconds in start(Host(), sys.argv[1:], stdin):
            time.sleep(seconds)
    except enforce.OutOfOrder as refusal:
        print(f"nova-rpc-pin: {refusal}", file=sys.stderr)
        sys.exit(enforce.REFUSED)
    except (HostError, InputError) as error:
        sys.exit(f"nova-rpc-pin: {error}")
