from __future__ import annotations

import argparse
import gc
import importlib.util
import json
import multiprocessing
import os
import platform
import sys
import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any, Callable, NamedTuple

from bench import costs, emptying, hub, juju, rolls, table, upgrades
from bench.loads import explaining, restarts, tenants
from nova_rpc_pin import files
from nova_rpc_pin.protocol.fleet import MAX_UNITS
from rigs.cloud import Layout
from rigs.judges import Judges, JudgeUnusable, find
from rigs.lab.cloud import LabCloud, LabUnavailable, lab_cloud
from rigs.operator import APP, Operator
from rigs.timed import real_costs

OUTPUT = Path(__file__).parents[2] / "build/bench.json"
LARGE, SERIAL = Layout(controllers=3, computes=300, zones=3), Layout(controllers=1, computes=49)
FLEETS = {
    "peers_303": (303, False),
    "peers_1000": (1000, False),
    "hub_1000": (1000, True),
    "hub_largest": (MAX_UNITS, True),
}


class Outcome(NamedTuple):
    raw: dict[str, Any]
    rows: list[table.Row]
    faults: list[str]


def send_operations(cloud: LabCloud, say: Callable[[str], None]) -> dict[str, Any]:
    Operator(cloud).deploy()
    sent = restarts.measure(cloud, say)
    say(f"  {len(sent['lost'])} of {sent['sent']} were lost, in {sent['seconds']:.0f} s")
    return sent


def in_the_lab(
    say: Callable[[str], None], wait_for_quiet: Callable[[], None]
) -> tuple[dict[str, Any], dict[str, costs.Costs]]:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        sent = send_operations(cloud, say)
        sent["peak_rss"] = max(r.peak_rss for r in cloud.agents.records if r.unit.startswith(f"{APP}/"))
        wait_for_quiet()
        return sent, costs.measure(cloud, FLEETS, say)


def timed_rolls(charged: costs.Costs, say: Callable[[str], None]) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydantic warns about a dependency of the library.
        from bench import rollingops

    say("Rolling over 50 units, one at a time")
    serial, theirs = rolls.unpin(SERIAL, 1, charged), rollingops.restart(50, charged)
    say("Unpinning 300 computes and 3 controllers")
    large = rolls.unpin(LARGE, 30, charged)
    return {"unpin_303": asdict(large), "unpin_50_serial": asdict(serial), "rollingops_50": asdict(theirs)}


def require_rollingops() -> None:
    if not importlib.util.find_spec("charmlibs"):
        sys.exit("The benchmark needs the packages in requirements-bench.txt, and so Python 3.10 or later.")


def measure(say: Callable[[str], None]) -> dict[str, Any]:
    say("Counting the hooks of upgrades through a hub, in the background")
    with multiprocessing.Pool(1, os.nice, [5]) as background:
        counting = background.map_async(hub.whole_upgrade, [100, 1000])
        sent, hooks = in_the_lab(say, counting.wait)
        load = os.getloadavg()[0]
        timed = timed_rolls(hooks["peers_303"], say)
        small_hub, large_hub = counting.get()
    return {
        "host": {"cores": os.cpu_count(), "load": round(load, 1), "python": platform.python_version()},
        "hooks": {name: asdict(found) for name, found in hooks.items()},
        "operations": sent,
        **timed,
        "hub_100": asdict(small_hub),
        "hub_1000": asdict(large_hub),
    }


def everything(say: Callable[[str], None]) -> Outcome:
    require_rollingops()
    raw = measure(say)
    parts = [Outcome(raw, table.rows(raw), table.faults(raw))]
    parts += [only_plan(say), only_upgrade(say), only_operations(say), only_emptying(say), only_calls(say)]
    parts.append(only_explain(say))
    return Outcome(
        {key: value for part in parts for key, value in part.raw.items()},
        [row for part in parts for row in part.rows],
        [fault for part in parts for fault in part.faults],
    )


def only_plan(say: Callable[[str], None]) -> Outcome:
    say("Planning for 300 and 3,000 hosts")
    seconds = upgrades.plan_seconds((300, 3000))
    return Outcome({"plan_seconds": seconds}, [table.of_plan(seconds)], [])


def only_explain(say: Callable[[str], None]) -> Outcome:
    found = explaining.measure(say)
    return Outcome({"explain": found}, table.of_explain(found), table.explain_faults(found))


def only_upgrade(say: Callable[[str], None]) -> Outcome:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        charged = costs.measure(cloud, {"peers_303": FLEETS["peers_303"]}, say)["peers_303"]
    raw = simulated_upgrades(charged, say)
    return Outcome(raw, table.of_rollout(raw), [])


def simulated_upgrades(charged: costs.Costs, say: Callable[[str], None]) -> dict[str, Any]:
    say("Upgrading 300 simulated hosts, when idle and by two busy hops")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        runs = [
            ("yoga", "antelope", charged, 0, 0.2),
            *(("epoxy", "gazpacho", charged, seed) for seed in range(3)),
        ]
        busy, *idle = pool.starmap(upgrades.upgrade, runs, chunksize=1)
        return {
            "upgrade_costs": asdict(charged),
            "upgrades_303": list(map(asdict, idle)),
            "two_busy_hops_303": asdict(busy),
        }


def only_calls(say: Callable[[str], None]) -> Outcome:
    raw = {}
    for units in (200, 2000):
        say(f"Counting the calls of juju for {units} simulated units")
        load = upgrades.load(units)
        say(f"  {load.juju_calls} calls, whose statuses list {load.status_units_read} units")
        raw[f"load_{units}"] = asdict(load)
    return Outcome(raw, table.of_calls(raw), [])


def only_emptying(say: Callable[[str], None]) -> Outcome:
    say("Emptying and upgrading 300 simulated hosts")
    found = asdict(emptying.measure())
    return Outcome({"emptying": found}, table.of_emptying(found), [])


def only_unpin(say: Callable[[str], None]) -> Outcome:
    require_rollingops()
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        hooks = costs.measure(
            cloud, {name: FLEETS[name] for name in ("peers_303", "peers_1000", "hub_1000")}, say
        )
    timed = timed_rolls(hooks["peers_303"], say)
    raw = {"hooks": {name: asdict(found) for name, found in hooks.items()}, **timed}
    return Outcome(raw, table.of_unpin(raw), table.unpin_faults(raw))


def only_operations(say: Callable[[str], None]) -> Outcome:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        Operator(cloud).deploy()
        sent = tenants.through_an_upgrade(cloud, say)
    say(f"  {json.dumps(sent['outcomes'])}, with {len(sent['guests_damaged'])} guests damaged")
    window = only_window(say)
    rows = [*table.of_tenants(sent), *window.rows]
    return Outcome({"tenants": sent, **window.raw}, rows, table.tenants_faults(sent))


def only_window(say: Callable[[str], None]) -> Outcome:
    with lab_cloud(tenants.TWO_HOSTS, say) as cloud:
        Operator(cloud).deploy()
        seconds = tenants.windows(cloud, say)
    return Outcome({"windows": seconds}, [table.of_window(seconds)], [])


def only_restarts(say: Callable[[str], None]) -> Outcome:
    with lab_cloud(restarts.LAYOUT, say) as cloud:
        sent = send_operations(cloud, say)
    return Outcome({"operations": sent}, [table.operations_lost(sent)], table.operation_faults(sent))


def only_juju(judges: Judges, say: Callable[[str], None]) -> Outcome:
    measured = juju.measure(judges, say)
    files.write(str(real_costs.FILE), json.dumps(measured, indent=2) + "\n")
    say(f"Wrote {real_costs.FILE.name}, with which the simulation is charged")
    print(real_costs.FILE.read_text())
    return Outcome({"real_costs": measured}, [], [])


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parts = {"emptying": only_emptying, "operations": only_operations, "plan": only_plan, "unpin": only_unpin}
    parts.update(calls=only_calls, restarts=only_restarts, upgrade=only_upgrade, window=only_window)
    parts.update(explain=only_explain)
    parser.add_argument("--only", choices=[*parts, "juju"])
    parser.add_argument("--juju")
    parser.add_argument("--stock-charms")
    options = parser.parse_args()
    if (options.only == "juju") != bool(options.juju and options.stock_charms):
        sys.exit("ONLY=juju needs both JUJU and STOCK_CHARMS, and no other part of the benchmark takes them.")
    parts["juju"] = lambda say: only_juju(find(options.juju, options.stock_charms), say)
    benchmark = parts.get(options.only, everything)
    gc.set_threshold(100_000)  # A thousand simulated machines make every collection slow.
    began = time.monotonic()

    def say(line: str) -> None:
        print(f"[{time.monotonic() - began:4.0f}s] {line}", flush=True)

    try:
        raw, rows, faults = benchmark(say)
    except (JudgeUnusable, LabUnavailable) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    OUTPUT.parent.mkdir(exist_ok=True)
    files.write(str(OUTPUT), json.dumps({**{row.key: row.value for row in rows}, **raw}, indent=2) + "\n")
    print("", *rows, "", *faults, sep="\n")
    say("Wrote build/bench.json")
    sys.exit(bool(faults) or not all(row.met for row in rows))


if __name__ == "__main__":
    main()
