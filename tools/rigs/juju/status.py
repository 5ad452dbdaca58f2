"""The output of `juju status --format json`, in the shape that the model's version of Juju gives it."""

from __future__ import annotations

from typing import Any, Collection

from rigs.juju.entities import SERIES, Application, Machine, Status, Unit
from rigs.juju.model import Model

_WORST_FIRST = ("error", "blocked", "waiting", "maintenance", "active", "unknown")


def status(model: Model, names: Collection[str] = ()) -> dict[str, Any]:
    """Return the status document.

    If `names` lists applications or units, it is limited to those, their principals and subordinates, and their
    machines.
    """
    shown = (
        _matching(model, names) if names else {app: list(app.units.values()) for app in model.apps.values()}
    )
    machines = {unit.machine.id: unit.machine for units in shown.values() for unit in units}
    return {
        "model": {
            "name": model.name,
            "type": "iaas",
            "controller": "stand-in",
            "cloud": "stand-in",
            "version": model.version,
            "model-status": {"current": "available"},
        },
        "machines": {id_: _machine(model, machines[id_]) for id_ in sorted(machines, key=int)},
        "applications": {app.name: _application(model, app, units) for app, units in shown.items()},
    }


def _matching(model: Model, names: Collection[str]) -> dict[Application, list[Unit]]:
    units = [model.units[name] for name in names if name in model.units]
    units += [unit for name in names if name in model.apps for unit in model.apps[name].units.values()]
    found: dict[Application, list[Unit]] = {}
    for principal in dict.fromkeys(unit.principal or unit for unit in units):
        for unit in (principal, *principal.subordinates):
            found.setdefault(unit.app, []).append(unit)
    return found


def _base(model: Model, base: str) -> dict[str, Any]:
    name, channel = base.split("@")
    return {"series": SERIES[base]} if model.legacy else {"base": {"name": name, "channel": channel}}


def _machine(model: Model, machine: Machine) -> dict[str, Any]:
    return {
        "juju-status": {"current": "started" if machine.powered else "down", "version": model.version},
        "machine-status": {"current": "running"},
        "hostname": machine.hostname,
        "instance-id": machine.hostname,
        "hardware": "arch=amd64" + (f" availability-zone={machine.zone}" if machine.zone else ""),
        **_base(model, machine.base),
    }


def _application(model: Model, app: Application, units: list[Unit]) -> dict[str, Any]:
    worst = min(map(_workload, units), key=lambda s: _WORST_FIRST.index(s.name), default=Status())
    current = worst if worst.name == "error" else app.status or worst
    optional = {
        "life": "dying" if app.dying else "",
        "version": app.version,
        "charm-channel": app.channel,
        "relations": _relations(model, app),
        "subordinate-to": sorted({unit.principal.app.name for unit in units if unit.principal}),
        "units": {unit.name: _unit(model, unit) for unit in units if not unit.principal},
    }
    return {
        "charm": app.charm.name if app.channel else f"local:{app.charm.name}-{app.revision}",
        "charm-origin": "charmhub" if app.channel else "local",
        "charm-name": app.charm.name,
        "charm-rev": app.revision,
        "exposed": False,
        "application-status": {"current": current.name, "message": current.message},
        **_base(model, units[0].machine.base if units else "ubuntu@24.04"),
        **{key: value for key, value in optional.items() if value},
    }


def _relations(model: Model, app: Application) -> dict[str, list[Any]]:
    relations: dict[str, list[Any]] = {}
    for relation in app.relations:
        end, other = relation.ends[app], relation.other(app).name
        scope = "container" if relation.container else "global"
        entry = {"related-application": other, "interface": end.interface, "scope": scope}
        relations.setdefault(end.name, []).append(other if model.legacy else entry)
    return relations


def _workload(unit: Unit) -> Status:
    if not unit.machine.powered:
        return Status("unknown", f"agent lost, see 'juju show-status-log {unit.name}'")
    if unit.failed:
        return Status("error", f'hook failed: "{unit.failed.name}"')
    return unit.status if unit.installed else Status("waiting", "agent initialising")


def _unit(model: Model, unit: Unit) -> dict[str, Any]:
    busy = unit.machine.lock is unit or model.is_due(unit)
    agent = "lost" if not unit.machine.powered else "executing" if busy and not unit.failed else "idle"
    workload = _workload(unit)
    optional = {
        "leader": unit.is_leader,
        "machine": "" if unit.principal else unit.machine.id,
        "subordinates": {subordinate.name: _unit(model, subordinate) for subordinate in unit.subordinates},
    }
    return {
        "workload-status": {"current": workload.name, "message": workload.message},
        "juju-status": {"current": agent, "version": model.version},
        **{key: value for key, value in optional.items() if value},
    }
