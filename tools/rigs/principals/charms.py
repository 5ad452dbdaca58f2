"""What the stock charms do to a machine, as far as a pin can tell.

They reach it through `host` alone, so the same classes run in the lab and on simulated machines.
"""

from __future__ import annotations

import re
from typing import ClassVar, Protocol

import ops

HEADER = """\
###############################################################################
# [ WARNING ]
# Configuration file maintained by Juju. Local changes may be overwritten.
###############################################################################
"""
SITE = "/etc/site"  # Holds what relations would bring: the settings of each project, and `archive`.
UNCAPPED = f"{SITE}/uncapped"  # If it exists, the controller sets no cap, like the stock charm of LP 1825999.
SOURCES = "/etc/apt/sources.list.d/cloud-archive.list"
APT = ["apt-get", "--assume-yes", "--option=Dpkg::Options::=--force-confnew"]


class Host(Protocol):
    def run(self, argv: list[str]) -> str:
        """The command's output. Raises if it fails."""

    def read(self, path: str) -> str | None: ...
    def write(self, path: str, text: str) -> None: ...


class Principal(ops.CharmBase):
    """A subclass that runs supplies `host`, `is_paused` and `set_paused`."""

    host: Host
    project = "nova"
    header = HEADER
    packages: ClassVar[list[str]]
    schema_commands: ClassVar[list[list[str]]] = []
    peers: ClassVar[list[str]] = []

    _stored = ops.StoredState()

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        self._stored.set_default(origin=None)
        framework.observe(self.on.install, self._install)
        framework.observe(self.on.config_changed, self._config_changed)
        framework.observe(self.on.upgrade_charm, self._regenerate)
        framework.observe(self.on.leader_elected, self._regenerate)
        for peer in self.peers:
            framework.observe(self.on[peer].relation_changed, self._cluster_changed)
        framework.observe(self.on.openstack_upgrade_action, self._openstack_upgrade)
        framework.observe(self.on.pause_action, self._pause)
        framework.observe(self.on.resume_action, self._resume)
        framework.observe(self.on.collect_unit_status, self._assess)

    @property
    def services(self) -> list[str]:
        """A package's service that is not among these is masked on purpose, and for good."""
        return self.packages

    def last_section(self) -> str:
        return ""

    def is_paused(self) -> bool:
        """The `unit-paused` flag."""
        raise NotImplementedError

    def set_paused(self, paused: bool) -> None:
        raise NotImplementedError

    def _install(self, _: ops.EventBase) -> None:
        self._write_config()
        if replaced := [name for name in self.packages if name not in self.services]:
            self._systemctl("mask", replaced)
        self._apt("install", *self.packages)
        self._start()
        self._stored.origin = self.config["openstack-origin"]

    def _config_changed(self, event: ops.EventBase) -> None:
        if self._upgrade_available() and not self.config["action-managed-upgrade"]:
            self._upgrade()
        self._regenerate(event)

    def _regenerate(self, _: ops.EventBase) -> None:
        if self._write_config() and not self.is_paused():
            self._systemctl("restart", self.services)

    def _cluster_changed(self, event: ops.EventBase) -> None:
        self._regenerate(event)
        if not self.is_paused():
            self._start()

    def _openstack_upgrade(self, event: ops.ActionEvent) -> None:
        if not self._upgrade_available():
            event.set_results({"outcome": "no upgrade available"})
            return
        self._upgrade()
        event.set_results({"outcome": "success, upgrade completed"})

    def _pause(self, _: ops.ActionEvent) -> None:
        for verb in ("stop", "disable", "mask"):
            self._systemctl(verb, self.services)
        self.set_paused(True)

    def _resume(self, _: ops.ActionEvent) -> None:
        self.set_paused(False)
        self._start()

    def _assess(self, event: ops.CollectStatusEvent) -> None:
        if self.is_paused():
            event.add_status(ops.MaintenanceStatus("Paused. Use 'resume' action to resume normal service."))
        elif down := [service for service in self.services if not self._running(service)]:
            event.add_status(ops.BlockedStatus(f"Services not running that should be: {', '.join(down)}"))
        else:
            event.add_status(ops.ActiveStatus("Unit is ready"))

    def _upgrade_available(self) -> bool:
        return self._stored.origin != self.config["openstack-origin"]

    def _upgrade(self) -> None:
        self._apt("dist-upgrade")
        self._write_config()
        if self.schema_commands and self.unit.is_leader():
            self._systemctl("stop", self.services)
            for command in self.schema_commands:
                self.host.run(command)
        if not self.is_paused():
            self._systemctl("restart", self.services)
        self._stored.origin = self.config["openstack-origin"]

    def _apt(self, *arguments: str) -> None:
        origin = re.fullmatch(r"cloud:([a-z]+)-([a-z]+)", str(self.config["openstack-origin"]))
        if not origin:
            raise ValueError(
                f"openstack-origin is not cloud:SERIES-RELEASE: {self.config['openstack-origin']!r}"
            )
        archive = self._site("archive").strip()
        self.host.write(SOURCES, f"deb {archive} {origin[1]}-updates/{origin[2]} main\n")
        self.host.run([*APT, "update"])
        self.host.run([*APT, *arguments])
        version = self.host.run(["dpkg-query", "--show", "--showformat=${Version}", f"{self.project}-common"])
        self.unit.set_workload_version(version.split(":")[-1].split("-")[0])

    def _write_config(self) -> bool:
        """Write the whole file, whatever anybody else put there. True if that changed it."""
        path = f"/etc/{self.project}/{self.project}.conf"
        own = f"[DEFAULT]\nhost = {self.unit.name.replace('/', '-')}\ndebug = {self.config['debug']}\n"
        site = self._site(f"{self.project}.conf")
        site = site[len("[DEFAULT]\n") :] if site.startswith("[DEFAULT]\n") else site
        # The stock compute charm's file has no final newline either.
        text = f"{self.header}{own}{site}\n{self.last_section()}".rstrip("\n")
        if self.host.read(path) == text:
            return False
        self.host.write(path, text)
        return True

    def _site(self, name: str) -> str:
        text = self.host.read(f"{SITE}/{name}")
        if text is None:
            raise FileNotFoundError(f"{SITE}/{name}")
        return text

    def _start(self) -> None:
        for verb in ("unmask", "enable", "start"):
            self._systemctl(verb, self.services)

    def _running(self, service: str) -> bool:
        state = self.host.run(["systemctl", "show", "--property=ActiveState", "--value", service])
        return state.strip() in ("active", "reloading")

    def _systemctl(self, verb: str, services: list[str]) -> None:
        self.host.run(["systemctl", verb, *services])


class NovaCloudController(Principal):
    packages: ClassVar = ["nova-conductor", "nova-scheduler", "nova-api-os-compute"]
    schema_commands: ClassVar = [["nova-manage", "api_db", "sync"], ["nova-manage", "db", "sync"]]
    peers: ClassVar = ["cluster"]

    @property
    def services(self) -> list[str]:
        under_apache = self.host.read("/etc/apache2/sites-enabled/wsgi-api-os-compute.conf")
        return ["nova-conductor", "nova-scheduler", "apache2"] if under_apache else self.packages

    def last_section(self) -> str:
        return "[upgrade_levels]\ncompute = auto\n" if self.host.read(UNCAPPED) is None else ""


class NovaCellController(Principal):
    packages: ClassVar = ["nova-conductor"]
    schema_commands: ClassVar = [["nova-manage", "db", "sync", "--local_cell"]]


class NovaCompute(Principal):
    packages: ClassVar = ["nova-compute"]


class Ironic(Principal):
    """These two are reactive charms."""

    project = "ironic"
    header = ""
    renders_in_every_hook = True

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        if self.renders_in_every_hook:
            framework.observe(self.on.update_status, self._regenerate)


class IronicApi(Ironic):
    packages: ClassVar = ["ironic-api"]
    schema_commands: ClassVar = [["ironic-dbsync", "upgrade"]]


class IronicConductor(Ironic):
    packages: ClassVar = ["ironic-conductor"]


CHARMS: dict[str, type[Principal]] = {
    "nova-cloud-controller": NovaCloudController,
    "nova-cell-controller": NovaCellController,
    "nova-compute": NovaCompute,
    "ironic-api": IronicApi,
    "ironic-conductor": IronicConductor,
}
