"""Stand-ins for the stock charms, which do to a machine whatever can affect a pin.

They reach the machine only through `host` and `library`, so the same classes run in the lab and on simulated machines.
"""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
from typing import Callable, ClassVar, Iterator, Protocol

import ops

HEADER = """\
###############################################################################
# [ WARNING ]
# Configuration file maintained by Juju. Local changes may be overwritten.
###############################################################################
"""
# This directory holds what relations would bring: each project's settings, and the apt archive's URL.
SITE = "/etc/site"
# If this file exists, the controller sets no cap, like the stock charm in Launchpad bug 1825999.
UNCAPPED = f"{SITE}/uncapped"
SOURCES = "/etc/apt/sources.list.d/cloud-archive.list"
POLICY = "/usr/sbin/policy-rc.d"
POLICY_SCRIPT = '#!/bin/sh\ncase "$1 $2" in nova-*" start") exit 101 ;; esac\n'


class Host(Protocol):
    def run(self, argv: list[str]) -> str:
        """Run the command and return its output. Raise if it fails."""

    def read(self, path: str) -> str | None: ...
    def write(self, path: str, text: str) -> None: ...


class Library(Protocol):
    """The work that the stock charms leave to charmhelpers. Methods that start or stop a service ignore a failure."""

    def unit_paused(self) -> bool: ...
    def pause_unit(self, services: list[str]) -> None: ...
    def resume_unit(self, services: list[str]) -> None: ...
    def stop(self, services: list[str]) -> None: ...
    def start(self, services: list[str]) -> None: ...
    def restart(self, services: list[str]) -> None: ...
    def reload(self, service: str) -> None:
        """Reload the service, and restart it if the reload fails."""

    def resume(self, services: list[str]) -> None:
        """Unmask, enable and start the services."""

    def install(self, packages: list[str]) -> None: ...
    def dist_upgrade(self) -> None: ...
    def forbid_starts(self) -> None:
        """Write a policy-rc.d that lets a package restart a Nova service, but not start it."""

    def allow_starts(self) -> None: ...
    def upgrade_available(self, package: str) -> bool:
        """Return whether `openstack-origin` names a later release than that of the installed package."""

    def upgrade_action(self, package: str, upgrade: Callable[[], None], event: ops.ActionEvent) -> None:
        """Call `upgrade` if an upgrade is available and `action-managed-upgrade` is set. Set the action's outcome."""


class ComputeApi(Protocol):
    def disable(self, host: str) -> None:
        """Disable the host's compute service. This sets no reason, and erases any existing reason."""

    def enable(self, host: str) -> None: ...
    def guests(self) -> dict[str, int]:
        """Return the number of guests on each hypervisor, keyed by the hypervisor's name."""


class Principal(ops.CharmBase):
    """The behaviour that the stand-ins share. A concrete subclass must supply `host`, `library` and `api`."""

    host: Host
    library: Library
    api: ComputeApi
    project = "nova"
    header = HEADER
    packages: ClassVar[list[str]]
    schema_commands: ClassVar[list[list[str]]] = []
    peers: ClassVar[list[str]] = []

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        # The last status that an upgrade set stays until the next hook, and can hide that the unit is paused.
        self._keeps_its_status = False
        framework.observe(self.on.install, self._install)
        framework.observe(self.on.config_changed, self._config_changed)
        framework.observe(self.on.leader_elected, self._regenerate)
        for peer in self.peers:
            framework.observe(self.on[peer].relation_changed, self._cluster_changed)
        framework.observe(self.on.openstack_upgrade_action, self._openstack_upgrade)
        framework.observe(self.on.pause_action, self._pause)
        framework.observe(self.on.resume_action, self._resume)
        framework.observe(self.on.collect_unit_status, self._assess)

    @property
    def services(self) -> list[str]:
        """Return the services that the charm runs. It permanently masks any other service of its packages."""
        return self.packages

    @property
    def managed_services(self) -> list[str]:
        """Return the services that the charm starts, pauses and monitors.

        Only those in `services` restart when the configuration file changes.
        """
        return self.services

    @property
    def host_name(self) -> str:
        return self.unit.name.replace("/", "-")

    @property
    def origin(self) -> tuple[str, str]:
        """Return the series and the release that `openstack-origin` names."""
        option = str(self.config["openstack-origin"])
        found = re.match(r"cloud:([a-z]+)-([a-z]+)$", option) or re.search(
            r" ([a-z]+)-updates/([a-z]+) ", option
        )
        if not found:
            raise ValueError(f"openstack-origin is neither cloud:SERIES-RELEASE nor a deb line: {option!r}")
        return found[1], found[2]

    @property
    def _common_package(self) -> str:
        return f"{self.project}-common"

    def last_section(self) -> str:
        return ""

    def _install(self, _: ops.EventBase) -> None:
        self._write_config()
        if replaced := [name for name in self.packages if name not in self.services]:
            self.host.run(["systemctl", "mask", *replaced])
        self._write_sources()
        self.library.install(self.packages)
        self._show_version()
        self.library.resume(self.managed_services)

    def _config_changed(self, event: ops.EventBase) -> None:
        may_upgrade = not (self.config["action-managed-upgrade"] or self.library.unit_paused())
        if may_upgrade and self.library.upgrade_available(self._common_package):
            self._upgrade()
        self.apply_config(event)

    def apply_config(self, event: ops.EventBase) -> None:
        self._regenerate(event)

    def _regenerate(self, _: ops.EventBase) -> None:
        if self._write_config() and not self.library.unit_paused():
            self.library.restart(self.services)

    def _cluster_changed(self, event: ops.EventBase) -> None:
        self._regenerate(event)
        if not self.library.unit_paused():
            self.library.resume(self.services)

    def _openstack_upgrade(self, event: ops.ActionEvent) -> None:
        self._keeps_its_status = True
        self.library.upgrade_action(self._common_package, self._upgrade, event)

    def _pause(self, _: ops.ActionEvent) -> None:
        self.library.pause_unit(self.managed_services)

    def _resume(self, _: ops.ActionEvent) -> None:
        self.library.resume_unit(self.managed_services)

    def _assess(self, event: ops.CollectStatusEvent) -> None:
        if self._keeps_its_status:
            return
        if self.library.unit_paused():
            event.add_status(ops.MaintenanceStatus("Paused. Use 'resume' action to resume normal service."))
        elif down := [service for service in self.managed_services if not is_running(self.host, service)]:
            event.add_status(ops.BlockedStatus(f"Services not running that should be: {', '.join(down)}"))
        else:
            event.add_status(ops.ActiveStatus("Unit is ready"))

    def _upgrade(self) -> None:
        self.upgrade_packages()
        self._show_version()
        self._write_config()
        if self.schema_commands and self.unit.is_leader():
            self.library.stop(self.services)
            self.sync_schemas()
        if not self.library.unit_paused():
            self.library.restart(self.services)

    def upgrade_packages(self) -> None:
        self._write_sources()
        self.library.dist_upgrade()

    def sync_schemas(self) -> None:
        for command in self.schema_commands:
            self.host.run(command)

    def _write_sources(self) -> None:
        series, release = self.origin
        option = str(self.config["openstack-origin"])
        public = f"deb {self._site('archive').strip()} {series}-updates/{release} main"
        self.host.write(SOURCES, f"{option if option.startswith('deb ') else public}\n")

    def _show_version(self) -> None:
        version = self.host.run(["dpkg-query", "--show", "--showformat=${Version}", self._common_package])
        self.unit.set_workload_version(version.split(":")[-1].split("-")[0])

    def _write_config(self) -> bool:
        """Rewrite the project's configuration file, discarding any other edits. Return whether it changed."""
        path = f"/etc/{self.project}/{self.project}.conf"
        own = f"[DEFAULT]\nhost = {self.host_name}\ndebug = {self.config['debug']}\n"
        # The stock charms of two tracks render different files on most hops. The stand-ins do so on every hop.
        own += "".join(f"# Rendered for {track}\n" for track in self.meta.tags)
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


def is_running(host: Host, service: str) -> bool:
    state = host.run(["systemctl", "show", "--property=ActiveState", "--value", service])
    return state.strip() in ("active", "reloading")


class NovaCloudController(Principal):
    packages: ClassVar = ["nova-conductor", "nova-scheduler", "nova-api-os-compute"]
    schema_commands: ClassVar = [["nova-manage", "db", "sync"]]
    peers: ClassVar = ["cluster"]

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        framework.observe(self.on.archive_data_action, self._archive_data)

    def apply_config(self, event: ops.EventBase) -> None:
        """Reload apache2 even if nothing has changed. If nova.conf has changed, stop and then start each service."""
        has_changed = self._write_config()
        if self.library.unit_paused():
            return
        if "apache2" in self.services:
            self.library.reload("apache2")
        for service in self.services if has_changed else ():
            self.library.stop([service])
            self.library.start([service])

    def upgrade_packages(self) -> None:
        """Upgrade under a policy-rc.d that forbids starts. If apt fails, that file is left behind."""
        self.library.forbid_starts()
        super().upgrade_packages()
        self.library.allow_starts()

    def sync_schemas(self) -> None:
        self.unit.status = ops.MaintenanceStatus("Running nova db migration")
        with contextlib.suppress(subprocess.CalledProcessError):
            self.host.run(["nova-manage", "api_db", "sync"])
        super().sync_schemas()

    def _archive_data(self, event: ops.ActionEvent) -> None:
        try:
            told = self.host.run(
                ["nova-manage", "db", "archive_deleted_rows", "--verbose", "--max_rows=10000"]
            )
        except subprocess.CalledProcessError as error:
            if error.returncode != 1:  # Exit code 1 only means that some rows were archived.
                raise
            told = error.output
        event.set_results({"archive-deleted-rows": told})

    @property
    def services(self) -> list[str]:
        under_apache = self.host.read("/etc/apache2/sites-enabled/wsgi-api-os-compute.conf")
        return ["nova-conductor", "nova-scheduler", "apache2"] if under_apache else self.packages

    @property
    def managed_services(self) -> list[str]:
        balances = "nova-api-os-compute" in (self.host.read("/etc/haproxy/haproxy.cfg") or "")
        return [*self.services, "haproxy"] if balances else self.services

    def last_section(self) -> str:
        return "[upgrade_levels]\ncompute = auto\n" if self.host.read(UNCAPPED) is None else ""


class NovaCellController(Principal):
    packages: ClassVar = ["nova-conductor"]
    schema_commands: ClassVar = [["nova-manage", "db", "sync", "--local_cell"]]


class NovaCompute(Principal):
    packages: ClassVar = ["nova-compute"]

    @property
    def managed_services(self) -> list[str]:
        """Add the subordinates' services. They come last, since they need nova-compute."""
        bags = (
            relation.data[unit]
            for relation in self.model.relations["nova-ceilometer"]
            for unit in relation.units
        )
        return [*self.services, *(name for bag in bags for name in json.loads(bag.get("services", "[]")))]

    @property
    def host_name(self) -> str:
        """Return the machine's FQDN, by which the stock charm names a compute."""
        domain = self.host.read(f"{SITE}/domain")
        return f"{super().host_name}.{domain.strip()}" if domain else super().host_name

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        framework.observe(self.on.disable_action, self._disable)
        framework.observe(self.on.enable_action, self._enable)
        framework.observe(self.on.instance_count_action, self._instance_count)

    def _disable(self, event: ops.ActionEvent) -> None:
        with _failing_on_error(event, "disable"):
            self.api.disable(self.host_name)

    def _enable(self, event: ops.ActionEvent) -> None:
        with _failing_on_error(event, "enable"):
            self.api.enable(self.host_name)

    def _instance_count(self, event: ops.ActionEvent) -> None:
        with _failing_on_error(event, "instance-count"):
            guests = self.api.guests()
            if self.host_name not in guests:
                raise LookupError(f"Nova has no hypervisor named {self.host_name}")
            event.set_results({"instance-count": guests[self.host_name]})


@contextlib.contextmanager
def _failing_on_error(event: ops.ActionEvent, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        event.fail(f"Action {action} failed: {error}")


class Ironic(Principal):
    """The base of the two Ironic stand-ins. The real charms are reactive, and render their file in every hook."""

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
