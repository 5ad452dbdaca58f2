"""The parser that takes what `plan` needs from the document that `juju status --format=json` prints."""

from __future__ import annotations

import re
from typing import Any, Iterator, Mapping, NamedTuple

from ..errors import InputError
from ..openstack.table import INTERIM_UBUNTU, UBUNTU
from ..plan.juju_status import Application, Health, JujuStatus, Subordinate, Unit
from ..text import printable, quoted

_NAME = re.compile(r"[a-z][a-z0-9-]{0,200}(/[0-9]{1,9})?")
_MACHINE = re.compile(r"[0-9]{1,9}(/[a-z]{1,9}/[0-9]{1,9}){0,5}")
# A zone name that contains a space is quoted, except by early versions of Juju and in the tabular status.
_ZONE = re.compile(r'availability-zone=(?:"((?:[^"\\]|\\.)+)"|(\S.*?)(?= [a-z-]+=|$))')
# When policy overrides are in use, the stock charms prefix every status message with "PO:" or "PO (broken):".
_PAUSED = re.compile(r"(PO( \(broken\))?: *)?Paused")
_SERIES = {
    **{version: series for series, version in UBUNTU.items()},
    **{version: series for series, (version, _) in INTERIM_UBUNTU.items()},
}


class _Machine(NamedTuple):
    series: str = ""
    zone: str = ""
    down: bool = False


def juju_version(model: Any) -> tuple[int, int] | None:
    found = (
        re.match(r"([0-9]{1,3})\.([0-9]{1,3})", str(model.get("version")))
        if isinstance(model, dict)
        else None
    )
    return (int(found[1]), int(found[2])) if found else None


def read(document: Any) -> JujuStatus:
    try:
        return _status(document)
    except (AttributeError, TypeError, RecursionError):
        raise InputError("it does not have the shape of `juju status`") from None


def _status(document: Mapping[str, Any]) -> JujuStatus:
    if "applications" not in document:
        raise InputError("it has no applications, so it is cut short or is not `juju status`")
    version = juju_version(document.get("model"))
    if version is None:
        raise InputError("it does not say which version of Juju it is from: keep its `Model` lines")
    machines = dict(_machines(document.get("machines") or {}, _Machine()))
    applications, unreadable = [], []
    for name, app in (document["applications"] or {}).items():
        entries = app.get("units") or {}
        unreadable += [
            _name(key) for key, entry in ((name, app), *entries.items()) if "status-error" in entry
        ]
        units = tuple(_unit(unit, entry, machines, _series(app)) for unit, entry in entries.items())
        applications.append(_application(name, app, units))
    return JujuStatus(version, tuple(applications), tuple(unreadable))


def _application(name: str, app: Mapping[str, Any], units: tuple[Unit, ...]) -> Application:
    charm = str(app.get("charm-name") or re.sub(r"^.*[:/]|-[0-9]+$", "", str(app.get("charm"))))
    version, channel = (printable(str(app.get(key) or "")) for key in ("version", "charm-channel"))
    from_store = str(app.get("charm")).startswith("cs:") or app.get("charm-origin") in (
        "charmstore",
        "jujucharms",
    )
    # Each related application is a plain name before Juju 3, and an object from then on.
    others = (other for endpoint in (app.get("relations") or {}).values() for other in endpoint)
    related = tuple(
        str(other.get("related-application") if isinstance(other, dict) else other) for other in others
    )
    return Application(_name(name), charm, version, channel, units, from_store, related)


def _name(name: str) -> str:
    """Return the name if it is a valid Juju name. It is checked because it becomes part of a shell command."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{quoted(name)} is not a name that Juju gives")
    return name


def _series(entry: Mapping[str, Any]) -> str:
    """Return the Ubuntu series, from `series: jammy`, `base: {channel: 22.04}` or the table's `ubuntu@22.04`."""
    base = entry.get("base")
    shown = str(base.get("channel", "") if isinstance(base, dict) else base or entry.get("series") or "")
    word = re.search(r"[0-9]+\.[0-9]+|^[a-z]+$", shown[:40])
    return _SERIES.get(word[0], word[0]) if word else ""


def _machines(entries: Mapping[str, Any], host: _Machine) -> Iterator[tuple[str, _Machine]]:
    """Yield each machine and container by name. A container that shows no zone gets its host's zone."""
    for name, entry in entries.items():
        zone = _ZONE.search(str(entry.get("hardware"))[:10_000])
        down = _current(entry, "juju-status") == "down"
        machine = _Machine(_series(entry), printable(zone[1] or zone[2]) if zone else host.zone, down)
        yield str(name), machine
        yield from _machines(entry.get("containers") or {}, machine)


def _current(entry: Mapping[str, Any], key: str) -> str:
    return str((entry.get(key) or {}).get("current"))


def _health(entry: Mapping[str, Any]) -> Health:
    workload, agent = _current(entry, "workload-status"), _current(entry, "juju-status")
    if agent == "lost":
        return Health.AGENT_LOST
    if "error" in (workload, agent):
        return Health.HOOK_FAILED
    # Juju 3 tells the agents of a refresh before its controller has fetched the charm, and they fail until it has.
    if agent == "failed" and not entry.get("upgrading-from"):
        return Health.AGENT_FAILED
    # Only the message shows a pause in `juju status`. The planner prefers the unit's report, if there is one.
    if workload == "maintenance" and _PAUSED.match(str(entry["workload-status"].get("message"))):
        return Health.PAUSED
    return {"blocked": Health.BLOCKED, "maintenance": Health.MAINTENANCE}.get(workload, Health.WELL)


def _is_idle(entry: Mapping[str, Any]) -> bool:
    return _current(entry, "juju-status") == "idle" and not entry.get("upgrading-from")


def _unit(name: str, entry: Mapping[str, Any], machines: Mapping[str, _Machine], app_series: str) -> Unit:
    number = str(entry.get("machine") or "")
    host = number.partition("/")[0]
    if number and host not in machines:
        raise InputError(
            f"the status is cut short: it lacks machine {quoted(number)}, which {_name(name)} is on"
        )
    if number and not _MACHINE.fullmatch(number):
        raise InputError(f"{quoted(number)} is not a name that Juju gives")
    machine, subordinates = machines.get(number, _Machine()), entry.get("subordinates") or {}
    return Unit(
        _name(name),
        leader=str(entry.get("leader")).lower() == "true",
        series=machine.series or app_series,
        zone=machine.zone or machines.get(host, _Machine()).zone,
        subordinates=tuple(
            Subordinate(_name(key), _health(each), _is_idle(each)) for key, each in subordinates.items()
        ),
        machine=number,
        health=Health.MACHINE_DOWN if machine.down else _health(entry),
        idle=_is_idle(entry),
    )
