"""Ways to cause the conditions that should raise an alert. Both COS and Nagios are tested with these."""

from __future__ import annotations

from nova_rpc_pin.juju.keys import REPORT
from rigs.operator import CONTROLLER

from .operator import Watcher

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def come_too_late(operator: Watcher) -> None:
    """Upgrade a controller and FIRST with no cap, and only then deploy the charm and its monitoring."""
    operator.upgrade(CONTROLLER, FIRST)
    operator.deploy()
    operator.lead_from(CONTROLLER)
    operator.watch()


def halt(operator: Watcher) -> None:
    operator.upgrade_all()
    operator.cloud.break_service(FIRST, "nova-compute")
    operator.run("unpin-rpc")


def garble(operator: Watcher, text: str = "{") -> None:
    """Corrupt the report of LAST. Its hooks are stopped first, because the next hook would rewrite the report."""
    operator.stop_hooks(LAST)
    operator.cloud.model.write_bag(operator.peers, operator.agent(LAST), {REPORT: text})
    operator.cloud.settle()
