"""Bring about each thing that is worth an alert. Both kinds of monitor are tested on these."""

from __future__ import annotations

from nova_rpc_pin.juju.keys import REPORT
from rigs.operator import CONTROLLER

from .operator import Watcher

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def come_too_late(operator: Watcher) -> None:
    """Deploy the charm once FIRST runs its new code with no cap, and have it watched."""
    operator.upgrade(CONTROLLER, FIRST)
    operator.deploy()
    operator.lead_from(CONTROLLER)
    operator.watch()


def halt(operator: Watcher) -> None:
    operator.upgrade_all()
    operator.cloud.break_service(FIRST, "nova-compute")
    operator.run("unpin-rpc")


def garble(operator: Watcher, text: str = "{") -> None:
    """LAST's hooks stop first, or the next would write its report again."""
    operator.stop_hooks(LAST)
    operator.cloud.model.write_bag(operator.peers, operator.agent(LAST), {REPORT: text})
    operator.cloud.settle()
