"""How grafana-agent and opentelemetry-collector use our `cos-agent` data. Both do it through the same library."""

from __future__ import annotations

import json
import re
import shlex
from typing import TYPE_CHECKING, Any, Iterator

from rigs.juju.context import MODEL_UUID
from rigs.juju.entities import Bag, Unit

if TYPE_CHECKING:
    from rigs.simulated import SimulatedCloud


def meetings(cloud: SimulatedCloud, endpoint: str) -> Iterator[tuple[Unit, Unit, Bag]]:
    """Yield each monitoring unit on this endpoint, with a related nova-rpc-pin unit and that unit's databag."""
    for unit in cloud.model.units.values():
        for view in unit.views.values():
            if view.endpoint == endpoint and unit.charm.name != "nova-rpc-pin":
                for name in filter(cloud.model.units.__contains__, view.members):
                    yield unit, cloud.model.units[name], view.relation.bags.get(name, {})


def _topology(cloud: SimulatedCloud, unit: Unit) -> dict[str, str]:
    return {"juju_model": cloud.model.name, "juju_model_uuid": MODEL_UUID, "juju_application": unit.app.name}


def scrape(cloud: SimulatedCloud) -> Iterator[tuple[dict[str, str], str | None]]:
    """Scrape each job whose machine is up. Yield the labels of its series, and its text or None if it fails."""
    for _, ours, bag in meetings(cloud, "cos-agent"):
        jobs = json.loads(bag["config"])["metrics_scrape_jobs"] if "config" in bag else []
        for job in jobs if ours.machine.powered else ():
            (target,) = job["static_configs"][0]["targets"]
            labels = {**_topology(cloud, ours), "juju_unit": ours.name, "job": job["job_name"]}
            yield {**labels, "instance": target}, _get(cloud, ours, target, job["metrics_path"])


def _get(cloud: SimulatedCloud, unit: Unit, address: str, path: str) -> str | None:
    machine = cloud.machine(unit.name)
    for socket in (name for name, bound in machine.systemd.listening.items() if bound == address):
        command = machine.systemd.setting(socket.replace(".socket", ".service"), "ExecStart")
        *_, program, directory = shlex.split(command)
        if program in machine.disk.files:
            return machine.disk.files.get(directory + path)
    return None


def rules(cloud: SimulatedCloud) -> dict[str, Any]:
    """Return the rules file that reaches Prometheus. Each application's rules come from its first unit."""
    groups: dict[str, list[Any]] = {}
    for agent, ours, bag in meetings(cloud, "cos-agent"):
        if ours.app.name not in groups:
            groups[ours.app.name] = json.loads(bag["config"])["metrics_alert_rules"]["groups"]
            for rule in (rule for group in groups[ours.app.name] for rule in group["rules"]):
                _inject(rule, _topology(cloud, agent), agent.charm.name)
    return {"groups": [group for each in groups.values() for group in each]}


def _inject(rule: dict[str, Any], own: dict[str, str], charm: str) -> None:
    """Complete a rule as the agent does: add the agent's labels that it lacks, then the matchers its selectors lack."""
    rule["labels"] = {**own, "juju_charm": charm, **rule.get("labels", {})}

    def complete(selector: re.Match[str]) -> str:
        name, given = selector[1], selector[2] or ""
        lacking = [f'{key}="{rule["labels"][key]}"' for key in own if not re.search(rf"\b{key}[=!]", given)]
        return f"{name}{{{','.join(filter(None, [given, *lacking]))}}}"

    rule["expr"] = re.sub(r"\b(nova_rpc_pin_\w+|up)\b(?:\{([^}]*)\})?", complete, rule["expr"])
