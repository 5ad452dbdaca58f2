"""What `plan` needs of the document that `juju status --format=json` prints."""

from __future__ import annotations

import re
from typing import Any, Iterator, Mapping

from ..errors import InputError
from ..openstack.table import UBUNTU
from ..plan.juju_status import Application, JujuStatus, Unit
from ..text import printable, quoted

_NAME = re.compile(r"[a-z][a-z0-9-]{0,200}(/[0-9]{1,9})?")
_SERIES = {version: series for series, version in UBUNTU.items()}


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
    machines = dict(_machines(document.get("machines") or {}, ""))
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
    return Application(_name(name), charm, version, channel, units)


def _name(name: str) -> str:
    """It will be a word of a command."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{quoted(name)} is not a name that Juju gives")
    return name


def _series(entry: Mapping[str, Any]) -> str:
    """From `series: jammy`, `base: {channel: 22.04}` or the table's `ubuntu@22.04`."""
    base = entry.get("base")
    shown = str(base.get("channel", "") if isinstance(base, dict) else base or entry.get("series") or "")
    word = re.search(r"[0-9]+\.[0-9]+|^[a-z]+$", shown)
    return _SERIES.get(word[0], word[0]) if word else ""


def _machines(entries: Mapping[str, Any], host_zone: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each machine's series and zone. A container that shows no zone is in its host's."""
    for name, machine in entries.items():
        zone = re.search(r"availability-zone=(\S+)", str(machine.get("hardware")))
        found = printable(zone[1], 60) if zone else host_zone
        yield str(name), (_series(machine), found)
        yield from _machines(machine.get("containers") or {}, found)


def _unit(
    name: str, entry: Mapping[str, Any], machines: Mapping[str, tuple[str, str]], app_series: str
) -> Unit:
    machine = str(entry.get("machine") or "")
    host = machine.partition("/")[0]
    if machine and host not in machines:
        raise InputError(
            f"the status is cut short: it lacks machine {quoted(machine)}, which {_name(name)} is on"
        )
    series, zone = machines.get(machine, ("", ""))
    subordinates = tuple(map(_name, entry.get("subordinates") or ()))
    leader = entry.get("leader") in (True, "true")
    return Unit(
        _name(name), leader, series or app_series, zone or machines.get(host, ("", ""))[1], subordinates
    )
