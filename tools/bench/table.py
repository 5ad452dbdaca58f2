"""Turn the raw measurements into the benchmark's rows, each with its limit if it has one."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any

from bench.loads.explaining import LOGS
from bench.loads.restarts import OPERATIONS, RESTARTS
from bench.loads.tenants import AIMED
from bench.upgrades import DRAWS, ideal_unpin, means_without_overhead
from rigs.timed.charges import RESTART_SECONDS, UPGRADE_SECONDS
from rigs.traffic import LONG_OPERATIONS

UNITS = 303
IDLE_UPGRADES = ("upgrade_303_a", "upgrade_303_b", "upgrade_303_c")


@dataclass(frozen=True)
class Row:
    key: str
    value: float
    limit: float | None
    how: str

    @property
    def met(self) -> bool:
        return self.limit is None or self.value <= self.limit

    def __str__(self) -> str:
        verdict = "" if self.limit is None else f"at most {self.limit:<6g} {'ok' if self.met else 'MISSED'}"
        return f"{self.key:<32} {self.value:>7g}  {verdict:<22} {self.how}"


def ratio(key: str, ours: float, other: float, limit: float | None, unit: str, how: str) -> Row:
    return Row(key, round(ours / other, 3), limit, f"{ours:g} / {other:g} {unit}, {how}")


def of_plan(raw: dict[str, Any]) -> list[Row]:
    seconds = raw["plan_seconds"]
    return [ratio("plan_3000_vs_300", seconds[3000], seconds[300], 12, "s", "real processes")]


def of_explain(raw: dict[str, Any]) -> list[Row]:
    found = raw["explain"]

    def times(key: str, name: str) -> Row:
        ours, grep = found[name]["explain"], found[name]["grep"]
        how = f"on the log '{name}'; in CPU time {ours['cpu_seconds']:g} / {grep['cpu_seconds']:g} s"
        return ratio(key, ours["seconds"], grep["seconds"], 5, "s", how)

    peak = round(max(found[name]["peak_rss"] for name in LOGS) / 1e6, 1)
    return [
        max((times("explain_time_vs_grep", name) for name in LOGS), key=lambda row: row.value),
        *(times(f"explain_time_vs_grep_{name}", name) for name in LOGS),
        Row("explain_peak_rss_mb", peak, 100, "a real process, on ten times as much of either log"),
    ]


def explain_faults(raw: dict[str, Any]) -> list[str]:
    found = raw["explain"]
    return [
        f"explain gave a wrong answer for the log '{name}'" for name in LOGS if not found[name]["is_right"]
    ]


def of_rollout(raw: dict[str, Any]) -> list[Row]:
    runs, busy = [raw[key] for key in IDLE_UPGRADES], raw["two_busy_hops_303"]

    def mean(key: str) -> float:
        return round(statistics.mean(run[key] for run in runs))

    how = f"simulated; the mean of {len(runs)} draws"
    by_our_rules, in_waves = means_without_overhead()
    overhead = mean("computes_seconds") - mean("computes_limit_seconds")
    return [
        ratio("upgrade_time_vs_limit", mean("seconds"), mean("limit_seconds"), 1.15, "s", how),
        ratio(
            "computes_time_vs_waves",
            *(round(by_our_rules + overhead), round(in_waves), 0.6, "s"),
            f"over {DRAWS} draws, with the {overhead} s of overhead that {len(runs)} simulated ones had; "
            f"those alone give {mean('computes_seconds') / mean('waves_seconds'):.3f}",
        ),
        ratio("upgrade_time_vs_serial", mean("seconds"), UNITS * UPGRADE_SECONDS, 0.1, "s", how),
        Row("busy_hops_operations_lost", busy["operations_lost"], 0, f"of {busy['operations']}, simulated"),
    ]


def of_calls(raw: dict[str, Any]) -> list[Row]:
    small, large = raw["load_200"], raw["load_2000"]
    return [
        ratio("juju_calls_2000_vs_200", large["juju_calls"], small["juju_calls"], 12, "calls", "simulated"),
        ratio(
            "status_units_read_2000_vs_200",
            *(large["status_units_read"], small["status_units_read"], 12, "units", "simulated"),
        ),
    ]


def of_tenants(raw: dict[str, Any]) -> list[Row]:
    sent = raw["tenants"]
    outcomes = sent["outcomes"]
    how = (
        f"under {sent['sent']} operations on real Nova, {sum(sent['aimed'].values())} of them inside windows"
    )
    return [
        Row("guests_damaged", len(sent["guests_damaged"]), 0, how),
        Row(
            "operations_dropped_unreported",
            len(sent["dropped_unreported"]),
            0,
            f"of {outcomes['dropped']} dropped",
        ),
        Row("locks_left", len(sent["locks_left"]), 0, "after the unpin"),
        Row("operations_refused", outcomes["refused"], None, "with 409"),
        Row("operations_unanswered", outcomes["unanswered"], None, "with another error, or none"),
    ]


def tenants_faults(raw: dict[str, Any]) -> list[str]:
    sent = raw["tenants"]
    found = [f"The command exited {sent['exit_code']}"] if sent["exit_code"] else []
    if (aimed := sum(sent["aimed"].values())) < AIMED:
        found.append(f"Only {aimed} operations were sent inside windows, of {AIMED}")
    return found


def of_window(raw: dict[str, Any]) -> list[Row]:
    seconds = raw["windows"]
    how = f"on real Nova, with a download and an install of {seconds['slow']} s each"
    return [ratio("window_vs_pause_upgrade_resume", seconds["ours"], seconds["by_hand"], 0.6, "s", how)]


def of_emptying(raw: dict[str, Any]) -> list[Row]:
    found = raw["emptying"]
    how = (
        f"simulated, in {found['seconds'] / 3600:.1f} hours; the most for one is {found['most_for_a_guest']}"
    )
    return [
        ratio("migrations_per_guest", found["migrations"], found["guests"], 1.3, "guests", how),
        Row(
            "guests_locked_when_emptying",
            found["guests_locked"],
            0,
            "so none could have an operation refused",
        ),
    ]


def _of_unpins_speed(raw: dict[str, Any]) -> list[Row]:
    peers = raw["hooks"]["peers_1000"]
    leader = max(peers, raw["hooks"]["hub_1000"], key=lambda costs: costs["leader"] / costs["bare"])
    large, serial, theirs = raw["unpin_303"], raw["unpin_50_serial"], raw["rollingops_50"]
    their_seconds = round(theirs["seconds"] * UNITS / theirs["units"])
    return [
        ratio("bystander_hook_vs_bare", peers["bystander"], peers["bare"], None, "s", "real processes"),
        ratio(
            "leader_hook_1000_vs_bare",
            *(leader["leader"], leader["bare"], None, "s"),
            f"real processes; the worse of peers and hub, which is {'peers' if leader is peers else 'hub'}",
        ),
        ratio(
            "unpin_time_vs_limit",
            *(large["seconds"], ideal_unpin(), 1.25, "s"),
            "simulated; hooks that dispatch skips are only charged",
        ),
        ratio(
            "unpin_time_vs_rollingops",
            *(large["seconds"], their_seconds, 0.1, "s"),
            f"simulated; the library's is extrapolated from {theirs['units']} units",
        ),
        ratio(
            "serial_hooks_vs_rollingops",
            *(serial["hooks"], theirs["hooks"], 1.0, "hooks"),
            "simulated; those that dispatch skips are only counted",
        ),
    ]


def of_unpin(raw: dict[str, Any]) -> list[Row]:
    hooks = raw["hooks"]
    large, serial, small_hub, hub = raw["unpin_303"], raw["unpin_50_serial"], raw["hub_100"], raw["hub_1000"]
    return [
        *_of_unpins_speed(raw),
        ratio(
            "hub_hooks_1000_vs_100",
            *(hub["hooks"], small_hub["hooks"], 12, "hooks"),
            "simulated; those that dispatch skips are only counted",
        ),
        Row(
            "restarts_per_service",
            max(run["restarts_per_service"] for run in (large, serial, small_hub, hub)),
            1,
            "simulated; the most in any of these upgrades",
        ),
        Row(
            "peak_hook_rss_mb",
            round(max(found["peak_rss"] for found in hooks.values()) / 1e6, 1),
            80,
            "real processes, up to the largest supported fleet",
        ),
        Row("order_1000_bytes", hub["order_bytes"], 64_000, "simulated; the largest of the upgrade"),
        Row(
            "rpc_status_1000_lines",
            len(hub["rpc_status"]),
            50,
            f"simulated; {hub['rpc_status_bytes']} bytes, with half of the computes upgraded",
        ),
    ]


def of_restarts(raw: dict[str, Any]) -> list[Row]:
    sent = raw["operations"]
    how = f"of {sent['sent']}, through {sent['controller_restarts']} controller restarts, on real Nova"
    return [
        Row("operations_lost", len(sent["lost"]), 0, how),
        Row(
            "peak_turn_rss_mb",
            round(sent["peak_rss"] / 1e6, 1),
            160,
            "real processes; a hook that restarts a unit, or Nova's interpreter that it waits for",
        ),
    ]


def restarts_faults(raw: dict[str, Any]) -> list[str]:
    sent = raw["operations"]
    found = [f"Lost: {op['name']}, sent at {op['sent']} s: {op['fault']}" for op in sent["lost"]]
    if sent["lost"]:
        found.append(f"Nova's logs are in {sent['logs']}")
    if sent["sent"] < OPERATIONS:
        found.append(f"Only {sent['sent']} operations were sent, of {OPERATIONS}")
    if sent["controller_restarts"] < RESTARTS:
        found.append(f"The controllers restarted only {sent['controller_restarts']} times, of {RESTARTS}")
    found += [f"No {name} was sent" for name in LONG_OPERATIONS if not sent["by_kind"].get(name)]
    return found


def unpin_faults(raw: dict[str, Any]) -> list[str]:
    found = []
    for name in ("unpin_303", "unpin_50_serial"):
        if raw[name]["stop_to_healthy_seconds"][0] < RESTART_SECONDS:
            found.append(f"In {name}, a unit took less than {RESTART_SECONDS} s from stop to healthy")
    for name, costs in raw["hooks"].items():
        found += [f"In {name}, this failed: {action}" for action in costs["failed_actions"]]
    return found
