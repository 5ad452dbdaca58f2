"""An invented cloud's `juju status`, in each format that Juju prints."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Sequence

import yaml

PAUSED = "Paused. Use 'resume' action to resume normal service."


@dataclass
class InventedCloud:
    juju: str = "3.6.8"
    ubuntu: str = "22.04"
    machines: dict[str, dict[str, Any]] = field(default_factory=dict)
    applications: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(
        self, name: str, charm: str, version: str, channel: str, machines: Sequence[object]
    ) -> InventedCloud:
        """Add an application with one unit on each of these machines.

        A machine's zone is its number modulo three. The first unit is the leader. A charm whose name begins with `cs:`
        is from the Charm Store.
        """
        units = {}
        for number, machine in enumerate(map(str, machines)):
            for each in (machine.partition("/")[0], machine):
                self.machines.setdefault(each, self._machine(each))
            units[f"{name}/{number}"] = {"machine": machine, "leader": not number}
            self._set(units[f"{name}/{number}"], "active", "idle", "Unit is ready")
        origin = "charmstore" if charm.startswith("cs:") else "charmhub"
        names = {
            "charm": f"{charm}-7" if origin == "charmstore" else charm,
            "charm-name": charm.split(":")[-1],
        }
        self.applications[name] = {
            **names,
            **{"charm-origin": origin, "charm-channel": channel, "version": version, "units": units},
        }
        return self

    def add_beside(
        self, name: str, charm: str, principal: str, version: str = "", channel: str = ""
    ) -> InventedCloud:
        facts = {"charm": charm, "charm-name": charm, "version": version, "charm-channel": channel}
        app = self.applications.setdefault(name, facts)
        for unit in self.applications[principal]["units"].values():
            app["count"] = app.get("count", 0) + 1
            entry = unit.setdefault("subordinates", {}).setdefault(f"{name}/{app['count'] - 1}", {})
            self._set(entry, "active", "idle", "Unit is ready")
        return self

    def set_status(self, unit: str, workload: str, agent: str = "idle", message: str = "") -> None:
        principals = {
            name: entry for app in self.applications.values() for name, entry in app.get("units", {}).items()
        }
        beside = {
            name: each
            for entry in principals.values()
            for name, each in entry.get("subordinates", {}).items()
        }
        self._set({**principals, **beside}[unit], workload, agent, message)

    def _set(self, entry: dict[str, Any], workload: str, agent: str, message: str) -> None:
        entry.update(
            {"workload-status": {"current": workload, "message": message}, "juju-status": {"current": agent}}
        )

    def _machine(self, name: str) -> dict[str, Any]:
        zone = {} if "/" in name else {"hardware": f"availability-zone=zone{int(name) % 3}"}
        return {
            "juju-status": {"current": "started"},
            "base": {"name": "ubuntu", "channel": self.ubuntu},
            **zone,
        }

    def document(self) -> dict[str, Any]:
        hosts = {name: dict(machine) for name, machine in self.machines.items() if "/" not in name}
        for name, machine in self.machines.items():
            if "/" in name:
                hosts[name.partition("/")[0]].setdefault("containers", {})[name] = machine
        model = {"name": "invented", "version": self.juju, "sla": "unsupported"}
        return {"model": model, "machines": hosts, "applications": self.applications, "controller": {}}

    def printed(self, format_: str) -> str:
        if format_ == "json":
            return json.dumps(self.document())
        if format_ == "yaml":
            return yaml.safe_dump(json.loads(json.dumps(self.document())), sort_keys=False)
        return "\n\n".join(map(_table, self._tables()))

    def _tables(self) -> list[list[list[str]]]:
        apps = [["App", "Version", "Scale", "Charm", "Channel"]]
        units = [["Unit", "Workload", "Agent", "Machine", "Message"]]
        for name, app in self.applications.items():
            scale = str(len(app.get("units", ())) or app["count"])
            apps.append(
                [name, app.get("version", ""), scale, app["charm-name"], app.get("charm-channel", "")]
            )
            for unit, entry in app.get("units", {}).items():
                units.append(_row(unit + "*" * entry["leader"], entry))
                units += [_row(f"  {each}", its) for each, its in entry.get("subordinates", {}).items()]
        machines = [["Machine", "State", "Base", "AZ"]]
        for name, machine in self.machines.items():
            zone = machine.get("hardware", "").partition("=")[2]
            machines.append(
                [name, machine["juju-status"]["current"], f"ubuntu@{machine['base']['channel']}", zone]
            )
        return [[["Model", "Controller", "Version"], ["invented", "maas", self.juju]], apps, units, machines]


def _row(name: str, entry: dict[str, Any]) -> list[str]:
    workload = entry["workload-status"]
    return [
        name,
        workload["current"],
        entry["juju-status"]["current"],
        entry.get("machine", ""),
        workload["message"],
    ]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows
    )


def of_nova(computes: int, version: str, channel: str, **how: str) -> InventedCloud:
    """Return a cloud with the controller `control` in three containers, and the compute `kvm` on machines from 0 up."""
    cloud = InventedCloud(**how)
    cloud.add(
        "control", "nova-cloud-controller", version, channel, [f"{number}/lxd/0" for number in range(3)]
    )
    return cloud.add("kvm", "nova-compute", version, channel, range(computes))
