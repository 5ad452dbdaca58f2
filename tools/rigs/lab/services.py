"""The truth about a machine's Nova and Ironic services, from systemd and from the running processes themselves."""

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
# Where a guru meditation report has each project's pin.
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
        """Guru meditation reports. A service that is down, or that ends before it can answer, is left out."""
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
        """Whether Nova's API answers, and under apache2 the metadata service too."""
        return bool(self._ask_applications("/"))

    def wait_for_compute(self) -> None:
        """From Train on, a starting nova-compute puts every build that is on its way to it in ERROR."""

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
        """The answers of all, or of none."""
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
            """Until a starting daemon has set its handler, the signal would kill it."""
            caught = re.search(r"^SigCgt:\s*(\w+)", self._process_file(pid, "status"), re.MULTILINE)
            return bool(caught and int(caught[1], 16) >> (signal.SIGUSR2 - 1) & 1)

        def files() -> list[Path]:
            return list(self._machine.path(site.reports(_project(name))).iterdir())

        def written() -> list[str]:
            # The blank line after the section shows that the file is written far enough.
            section = rf"^{PINS[_project(name)][0]}: ?\n(  .*\n)+\n"
            return [text for text in map(Path.read_text, files()) if re.search(section, text, re.MULTILINE)]

        def answers() -> bool:
            """oslo.reports writes nothing if a child process ends while it lists them, so this is repeated."""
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
    """A compute that calls before there is a conductor waits for its call to time out."""
    for machine in machines:
        if machine.path("/usr/bin/nova-conductor").exists():
            wait_for(machine.name, functools.partial(_conductor_has_started, machine), 0.3, machine.journal)


def _conductor_has_started(machine: Machine) -> bool:
    return "Starting conductor" in (machine.read("/var/log/nova/nova-conductor.log") or "")


def _project(service: str) -> str:
    return "ironic" if service.startswith("ironic-") else "nova"


def option_in(report: str, section: str, option: str) -> str | None:
    """As the report spells it, or None if that release has no such option."""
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
