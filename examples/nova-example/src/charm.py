#!/usr/bin/env python3
"""An example principal charm that owns its nova.conf. The lines that the library needs are marked `Pin:`."""

import re
from pathlib import Path

import jinja2
import ops
from workload import Workload

from nova_rpc_pin import RpcPin

HERE = Path(__file__).parent.parent


class NovaExampleCharm(ops.CharmBase):
    workload = Workload()

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        for event in (self.on.install, self.on.config_changed, self.on.upgrade_charm):
            framework.observe(event, self._reconcile)
        framework.observe(self.on.collect_unit_status, self._on_collect_unit_status)
        framework.observe(self.on.collect_app_status, self._on_collect_app_status)
        # Pin: create this last, so that it reports the release that `_reconcile` has just installed.
        self.pin = RpcPin(self)

    @property
    def release(self) -> str:
        return (HERE / "release").read_text().strip()

    @property
    def archive(self) -> str:
        """Return the option `archive`, or "" unless it is a single URL. The value goes into apt's sources."""
        url = str(self.config["archive"]).strip()
        return url if re.fullmatch(r"(https?|file):[\w./:~%-]+", url) else ""

    def _reconcile(self, _: ops.EventBase) -> None:
        if not self.archive:
            return
        upgrading = self.workload.release() != self.release
        if upgrading:
            # Pin: cap RPC at the outgoing release, before the package starts new code.
            self.pin.before_upgrade()
        template = jinja2.Template((HERE / "templates" / "nova.conf.j2").read_text())
        # Pin: the section is empty once the cloud is unpinned. This charm need not restart anything when it changes.
        self.workload.configure(
            template.render(host=self.unit.name.replace("/", "-"), rpc_pin=self.pin.section())
        )
        if upgrading:
            self.workload.install(self.archive, self.release)

    def _on_collect_unit_status(self, event: ops.CollectStatusEvent) -> None:
        if not self.archive:
            event.add_status(ops.BlockedStatus("set the option `archive` to a URL"))
        # Pin: the library returns statuses, and never sets them.
        event.add_status(self.pin.unit_status())

    def _on_collect_app_status(self, event: ops.CollectStatusEvent) -> None:
        event.add_status(self.pin.app_status())


if __name__ == "__main__":
    ops.main(NovaExampleCharm)
