"""The times that real Juju and the real stock charms take, as measured by `make bench ONLY=juju`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("real_costs.json")


class RealCosts:
    """Real Juju's costs in seconds, for a model with this many nova-rpc-pin units.

    Juju was measured at two sizes. A cost that grew between them is extrapolated linearly. A cost that did not grow is
    taken to stay at the higher of its two values.
    """

    def __init__(self, units: int, measured: dict[str, Any] | None = None) -> None:
        measured = measured or json.loads(FILE.read_text())
        (few, small), (many, large) = sorted(
            (int(size), costs) for size, costs in measured["by_size"].items()
        )

        def at_this_size(with_few: float, with_many: float) -> float:
            return with_few + max(0.0, with_many - with_few) * max(0, units - few) / (many - few)

        self.tools = {
            name: at_this_size(seconds, large["tools"][name]) for name, seconds in small["tools"].items()
        }
        self.wake_up = at_this_size(small["wake_up"], large["wake_up"])
        self.between_hooks = at_this_size(small["between_hooks"], large["between_hooks"])
        self.news = at_this_size(small["news"], large["news"])
        self.status = at_this_size(small["status"], large["status"])
        self.run = at_this_size(small["run"], large["run"])
        self._stock: dict[str, dict[str, float]] = measured["stock_charms"]

    def of_tool(self, name: str) -> float:
        """Return a hook tool's cost.

        An unmeasured tool costs as much as `status-set`, which also writes to the controller.
        """
        return self.tools.get(name, self.tools["status-set"])

    def of_principal(self, charm: str, hook: str) -> float:
        """Return the cost of a principal's hook or action.

        An unmeasured hook or action costs as much as `update-status`, and an unmeasured charm as much as nova-compute.
        """
        costs = self._stock.get(charm, self._stock["nova-compute"])
        return costs.get(hook, costs["update-status"])
