"""Times a rolling restart by charmlibs-rollingops for comparison, on the same Juju stand-in and the same clock."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from unittest import mock

import ops
from charmlibs import rollingops
from charmlibs.rollingops._peer._worker import PeerRollingOpsAsyncWorker

from rigs.juju.charms import Charm
from rigs.juju.context import Context
from rigs.juju.in_process import InProcess
from rigs.juju.model import Model
from rigs.simulated.world import World
from rigs.timed.charges import RESTART_SECONDS, Costs
from rigs.timed.clock import Clock

APP = "rolling"
# The leader learns of its own turn from a worker that sleeps for `_WORKER_SECONDS` and then runs `_LOCK_GRANTED`.
_WORKER_SECONDS = 10
_LOCK_GRANTED = "JUJU_DISPATCH_PATH=hooks/rollingops-lock-granted ./dispatch"


@dataclass(frozen=True)
class Restart:
    version: str
    units: int
    seconds: float
    hooks: int


def restart(units: int, costs: Costs) -> Restart:
    """Time a rolling restart of this many units.

    One configuration change makes every unit request the lock. Each unit restarts in the hook in which it gets the
    lock.
    """
    restarted: list[str] = []
    charged: set[str] = set()

    class RollingCharm(ops.CharmBase):
        def __init__(self, framework: ops.Framework) -> None:
            super().__init__(framework)
            self.rolling = rollingops.RollingOpsManager(
                self, callback_targets={"restart": self._restart}, peer_relation_name="peers"
            )
            framework.observe(self.on.config_changed, self._on_config_changed)

        def _on_config_changed(self, _: ops.EventBase) -> None:
            if self.config.get("restart"):
                self.rolling.request_async_lock("restart")

        def _restart(self) -> rollingops.OperationResult:
            restarted.append(self.unit.name)
            return rollingops.OperationResult.RELEASE

    def cost(context: Context) -> float:
        """Return the hook's duration. Importing the library is not charged, which favours the library."""
        restarts = len(restarted) > len(charged)
        charged.update(restarted[-1:])
        return costs.bare + costs.call * context.calls["relation-get"] + RESTART_SECONDS * restarts

    def start_worker(_: object) -> None:
        clock.after(_WORKER_SECONDS, lambda: model.exec(f"{APP}/leader", _LOCK_GRANTED))

    model = Model()
    peers = {"peers": {"interface": "rollingops-peers"}}
    model.deploy(Charm(Path(), {"name": APP, "peers": peers}, {}, {"restart": {"type": "boolean"}}))
    hooks = InProcess(model, lambda _: RollingCharm)
    with model.forming(APP):
        for _ in range(units):
            model.add_unit(APP)
        hooks.settle()
    hooks.settle()

    clock, before = Clock(hooks, World(), cost), sum(model.hooks.values())
    model.configure(APP, {"restart": True})
    with mock.patch.object(PeerRollingOpsAsyncWorker, "start", start_worker):
        seconds = clock.run(lambda: len(restarted) == units and not model.unit(restarted[-1]).machine.lock)
    assert sorted(restarted) == sorted(model.units), restarted
    version = metadata.version("charmlibs-rollingops")
    return Restart(version, units, round(seconds, 1), sum(model.hooks.values()) - before)
