#!/usr/bin/env python3
"""The subordinate charm. It runs the library's `RpcPin` beside a principal that knows nothing about the pin."""

from __future__ import annotations

import gc

if __name__ == "__main__":
    # A hook is short, and makes little garbage. Collecting it costs a tenth of the hook's time, in imports and at exit.
    gc.disable()

import ops

from nova_rpc_pin import RpcPin
from nova_rpc_pin.machine.system.host import Host


class NovaRpcPinCharm(ops.CharmBase):
    def __init__(self, framework: ops.Framework, host: Host | None = None) -> None:
        super().__init__(framework)
        self.pin = RpcPin(
            self, principal="juju-info", cos_agent="cos-agent", nrpe="nrpe-external-master", host=host
        )
        framework.observe(self.on.collect_unit_status, self._on_collect_unit_status)
        framework.observe(self.on.collect_app_status, self._on_collect_app_status)

    def _on_collect_unit_status(self, event: ops.CollectStatusEvent) -> None:
        event.add_status(self.pin.unit_status())

    def _on_collect_app_status(self, event: ops.CollectStatusEvent) -> None:
        event.add_status(self.pin.app_status())


if __name__ == "__main__":
    ops.main(NovaRpcPinCharm)
    gc.freeze()
