"""The parts of the benchmark: what each one measures, and which rows it gives."""

from __future__ import annotations

import json
import time
import warnings
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Callable, Dict, Mapping

from bench import costs, emptying, hub, rolls, table, upgrades
from bench.loads import explaining, restarts, tenants
from nova_rpc_pin.protocol.fleet import MAX_UNITS
from rigs.cloud import Layout
from rigs.lab.cloud import lab_cloud
from rigs.operator import APP, Operator
from rigs.timed.charges import Costs

LARGE, SERIAL = Layout(controllers=3, computes=300, zones=3), Layout(controllers=1, computes=49)
FLEETS = {
    "peers_303": (303, False),
    "peers_1000": (1000, False),
    "hub_1000": (1000, True),
    "hub_largest": (MAX_UNITS, True),
}
_BEGAN = time.monotonic()

Raw = Dict[str, Any]
# Each measurement has the key under which its result is stored in the raw figures.
Measurements = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class Part:
    rows: Callable[[Raw], list[table.Row]]
    faults: Callable[[Raw], list[str]] = lambda raw: []
    # These time real processes or load both cores, so they run one at a time, while nothing else does.
    alone: Measurements = field(default_factory=dict)
    # These run afterwards, two at a time, and may use the results of the others.
    shared: Callable[[Raw], Measurements] = lambda raw: {}


def say(line: str) -> None:
    print(f"[{time.monotonic() - _BEGAN:4.0f}s] {line}", flush=True)


def _hook_costs() -> dict[str, Any]:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        return {name: asdict(found) for name, found in costs.measure(cloud, FLEETS, say).items()}


def _charged(raw: Raw) -> Costs:
    return Costs(**raw["hooks"]["peers_303"])


def _rollingops(charged: Costs) -> object:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydantic warns about a dependency of the library.
        from bench import rollingops
    return rollingops.restart(50, charged)


def _unpins(raw: Raw) -> Measurements:
    return {
        "hub_1000": partial(hub.whole_upgrade, 1000),
        "unpin_303": partial(rolls.unpin, LARGE, 30, _charged(raw)),
        "hub_100": partial(hub.whole_upgrade, 100),
        "unpin_50_serial": partial(rolls.unpin, SERIAL, 1, _charged(raw)),
        "rollingops_50": partial(_rollingops, _charged(raw)),
    }


def _upgrades(raw: Raw) -> Measurements:
    idle = partial(upgrades.upgrade, "epoxy", "gazpacho", _charged(raw))
    return {
        "two_busy_hops_303": partial(upgrades.upgrade, "yoga", "antelope", _charged(raw), 0, 0.2),
        **{key: partial(idle, seed) for seed, key in enumerate(table.IDLE_UPGRADES)},
    }


def _windows() -> dict[str, Any]:
    with lab_cloud(tenants.TWO_HOSTS, say) as cloud:
        Operator(cloud).deploy()
        return tenants.windows(cloud, say)


def _tenants() -> dict[str, Any]:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        sent = tenants.through_an_upgrade(cloud, say)
    say(f"  {json.dumps(sent['outcomes'])}, with {len(sent['guests_damaged'])} guests damaged")
    return sent


def _restarts() -> dict[str, Any]:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        sent = restarts.measure(cloud, say)
        sent["peak_rss"] = max(r.peak_rss for r in cloud.agents.records if r.unit.startswith(f"{APP}/"))
    say(f"  {len(sent['lost'])} of {sent['sent']} were lost, in {sent['seconds']:.0f} s")
    return sent


# A host's window is mostly spent waiting for apt, so it can share the machine with one simulation.
_WINDOW = Part(table.of_window, shared=lambda raw: {"windows": _windows})
_TENANTS = Part(table.of_tenants, table.tenants_faults, {"tenants": _tenants})

# `make bench` runs these. The longest come first, so that both cores finish at about the same time.
QUICK = {
    "window": [_WINDOW],
    "unpin": [Part(table.of_unpin, table.unpin_faults, {"hooks": _hook_costs}, _unpins)],
    "upgrade": [Part(table.of_rollout, alone={"hooks": _hook_costs}, shared=_upgrades)],
    "emptying": [Part(table.of_emptying, shared=lambda raw: {"emptying": emptying.measure})],
    "plan": [Part(table.of_plan, alone={"plan_seconds": partial(upgrades.plan_seconds, (300, 3000))})],
    "explain": [Part(table.of_explain, table.explain_faults, {"explain": partial(explaining.measure, say)})],
}
# Each of these counts events under a load that takes too long for `make bench`, so it runs only when it is named.
LONG = {
    "calls": [
        Part(table.of_calls, shared=lambda raw: {f"load_{n}": partial(upgrades.load, n) for n in (2000, 200)})
    ],
    "operations": [_TENANTS, _WINDOW],
    "restarts": [Part(table.of_restarts, table.restarts_faults, {"operations": _restarts})],
}
