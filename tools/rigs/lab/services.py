"""Reads the true state of a machine's Nova and Ironic services, from systemd and from the running processes."""

from __future__ import annotations

import contextlib
import functools
import re
import signal
from http.client import HTTPException
from pathlib import Path
from typing import Iterable

from rigs.cloud import Service

from . import site
from .building.archive import DAEMONS
from .building.releases import NOVA, RELEASES
from .system.machine import Machine
from .system.sandbox import Sandbox
from .system.shell import LabError, wait_for
from .system.web import Endpoint

COMPUTE_LOG = "/var/log/nova/nova-compute.log"
# The section and option under which a guru meditation report shows each project's pin.
PINS = {"nova": ("upgrade_levels", "compute"), "ironic": ("default", "pin_release_version")}


class Services:
    def __init__(self, box: Sandbox, machine: Machine, address: str):
        self._machine = machine
        self._applications = [Endpoint(box, address, port) for port in (site.API_PORT, site.METADATA_PORT)]

    def states(self) -> dict[str, Service]:
        if not self._machine.on:
            return {name: Service(False, self._masked(name), None, None) for name in self._installed()}
        return {name: self._state(name) for name in self._installed()}

    def dumps(self) -> dict[str, list[str]]:
        """Return each service's guru meditation reports. A service that is down, or ends first, is left out."""
        dumps = {}
        for name in self._installed() if self._machine.on else ():
            reports = self._wsgi_reports() if name == "apache2" else self._daemon_reports(name)
            if reports:
                dumps[name] = reports
        return dumps

    def caps(self) -> dict[str, str | None]:
        return {
            name: _one(f"caps in {name}", {_cap(name, report) for report in reports})
            for name, reports in self.dumps().items()
        }

    def serve(self) -> bool:
        """Return whether Nova's API answers, and under apache2 the metadata service too."""
        return bool(self._ask_applications("/"))

    def wait_for_compute(self) -> None:
        """Wait until nova-compute has finished starting, unless it is not running.

        From Train on, a starting nova-compute puts every build that is on its way to that host in ERROR.
        """

        def past_that() -> bool:
            pid, log = self._show("nova-compute")["MainPID"], self._machine.read(COMPUTE_LOG) or ""
            return pid == "0" or bool(re.search(rf" {pid} INFO .*Looking for unclaimed instances", log))

        if self._machine.on:
            wait_for("nova-compute to start", past_that, evidence=self._machine.journal)

    def _under_apache(self) -> bool:
        return any(self._machine.path("/etc/apache2/sites-enabled").glob("wsgi-*.conf"))

    def _installed(self) -> list[str]:
        daemons = (name for names in DAEMONS.values() for name in names)
        names = [name for name in daemons if self._machine.path(f"/usr/bin/{name}").exists()]
        replaced = {"nova-api-os-compute": "apache2"} if self._under_apache() else {}
        return [replaced.get(name, name) for name in names]

    def _masked(self, name: str) -> bool:
        return any(
            self._machine.path(f"{top}/systemd/system/{name}.service").is_symlink()
            for top in ("/etc", "/run")
        )

    def _show(self, name: str) -> dict[str, str]:
        lines = self._machine.run(["systemctl", "show", "--property=ActiveState,MainPID,InvocationID", name])
        return dict(line.split("=", 1) for line in lines.splitlines())

    def _state(self, name: str) -> Service:
        unit = self._show(name)
        if unit["ActiveState"] not in ("active", "reloading"):
            return Service(False, self._masked(name), None, None)
        if name == "apache2":
            # Asking first makes the WSGI daemons load their code, as any first request does.
            versions = {re.search(r"^version = (\S+)", r, re.MULTILINE)[1] for r in self._wsgi_reports()}
            releases = {release.name for release in NOVA.values() if release.version in versions}
            daemons = self._machine.run(["sh", "-c", r"pgrep --full '^\(wsgi:' || true"]).split()
            run = "-".join([unit["InvocationID"], *daemons])
        else:
            # A service may overwrite its command line, but not the list of the libraries that it has loaded.
            loaded = "".join(self._process_file(unit["MainPID"], name) for name in ("cmdline", "maps"))
            releases = {release.name for release in RELEASES if f"{release.prefix}/" in loaded}
            run = unit["InvocationID"]
        return Service(True, self._masked(name), _one(f"releases in {name}", releases), run)

    def _wsgi_reports(self) -> list[str]:
        return self._ask_applications("/guru-meditation")

    def _ask_applications(self, path: str) -> list[str]:
        """Return each API application's answer to a GET of this path, or [] unless all of them answer 200."""
        applications = self._applications if self._under_apache() else self._applications[:1]
        try:
            replies = [application.request("GET", path) for application in applications]
        except (ConnectionError, HTTPException):
            return []
        return [reply.text for reply in replies] if all(reply.status == 200 for reply in replies) else []

    def _daemon_reports(self, name: str) -> list[str]:
        pid = self._show(name)["MainPID"]

        def ended() -> bool:
            return not self._process_file(pid, "cmdline")

        def listening() -> bool:
            """Return whether the daemon has set its handler for SIGUSR2. Until then, the signal would kill it."""
            caught = re.search(r"^SigCgt:\s*(\w+)", self._process_file(pid, "status"), re.MULTILINE)
            return bool(caught and int(caught[1], 16) >> (signal.SIGUSR2 - 1) & 1)

        def files() -> list[Path]:
            return list(self._machine.path(site.reports(_project(name))).iterdir())

        def written() -> list[str]:
            # The blank line after the section shows that the file is written far enough.
            section = rf"^{PINS[_project(name)][0]}: ?\n(  .*\n)+\n"
            return [text for text in map(Path.read_text, files()) if re.search(section, text, re.MULTILINE)]

        def answers() -> bool:
            """Ask for a report, and return whether it was written or the daemon has ended.

            oslo.reports writes nothing if a child process ends while it lists them, so the caller retries.
            """
            self._machine.run(["kill", "-USR2", pid])
            with contextlib.suppress(LabError):
                return bool(wait_for("one report", lambda: written() or ended(), patience=15))
            return False

        wait_for(f"{name} to start", lambda: ended() or listening())
        if name == "nova-api-os-compute":
            wait_for(f"{name} to serve", lambda: ended() or self.serve())
        if ended():
            return []
        for file in files():
            file.write_text("")
        wait_for(f"the report of {name}", answers, evidence=self._machine.journal)
        return written()

    def _process_file(self, pid: str, name: str) -> str:
        try:
            return self._machine.read(f"/proc/{pid}/{name}") or ""
        except ProcessLookupError:
            return ""


def wait_for_conductors(machines: Iterable[Machine]) -> None:
    """Wait until every conductor has started. A compute that calls earlier waits for its call to time out."""
    for machine in machines:
        if machine.path("/usr/bin/nova-conductor").exists():
            wait_for(machine.name, functools.partial(_conductor_has_started, machine), 0.3, machine.journal)


def _conductor_has_started(machine: Machine) -> bool:
    return "Starting conductor" in (machine.read("/var/log/nova/nova-conductor.log") or "")


def _project(service: str) -> str:
    return "ironic" if service.startswith("ironic-") else "nova"


def option_in(report: str, section: str, option: str) -> str | None:
    """Return an option's value as a guru meditation report prints it, or None if the release has no such option."""
    found = re.search(rf"^{section.lower()}: ?\n(?:  .*\n)*?  {option} = (.*)$", report, re.MULTILINE)
    return found and found[1]


def _cap(service: str, report: str) -> str | None:
    value = option_in(report, *PINS[_project(service)])
    if value is None:
        raise LabError(f"the report of {service} does not give its cap")
    return None if value == "None" else value


def _one(what: str, values: set[str | None]) -> str | None:
    if len(values) > 1:
        raise LabError(f"found several {what}: {values}")
    return next(iter(values), None)
