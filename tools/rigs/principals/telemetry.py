"""A stand-in for ceilometer-agent, which does on a compute whatever can affect an upgrade of Nova."""

from __future__ import annotations

import json

import ops

from .charms import Host, Library, is_running

NAME, ENDPOINT, SERVICE = "ceilometer-agent", "nova-ceilometer", "ceilometer-agent-compute"
USSURI = 21  # Nova's major version in Ussuri.
RELEASES = (
    *("ussuri", "victoria", "wallaby", "xena", "yoga", "zed", "antelope", "bobcat"),
    *("caracal", "dalmatian", "epoxy", "flamingo", "gazpacho", "hibiscus"),
)


class CeilometerAgent(ops.CharmBase):
    """The stand-in charm. A concrete subclass must supply `host` and `library`."""

    host: Host
    library: Library

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        # As it loads, the real charm looks up the installed release in a table that ends at its own track's release.
        version = self.host.run(["dpkg-query", "--show", "--showformat=${Version}", "nova-common"])
        installed = int(version.rpartition(":")[2].partition(".")[0]) - USSURI
        if installed > RELEASES.index(self.meta.tags[0]):
            raise KeyError(RELEASES[installed])
        framework.observe(self.on.install, self._install)
        framework.observe(self.on[ENDPOINT].relation_joined, self._name_the_service)
        framework.observe(self.on.collect_unit_status, self._assess)

    def _install(self, _: ops.EventBase) -> None:
        self.library.install([SERVICE])

    def _name_the_service(self, event: ops.RelationEvent) -> None:
        """Tell the principal the service's name, so that the principal pauses and resumes it with its own services."""
        event.relation.data[self.unit]["services"] = json.dumps([SERVICE])

    def _assess(self, event: ops.CollectStatusEvent) -> None:
        if is_running(self.host, SERVICE):
            event.add_status(ops.ActiveStatus("Unit is ready"))
        else:
            event.add_status(ops.BlockedStatus(f"Services not running that should be: {SERVICE}"))
