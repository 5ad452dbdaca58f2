"""`juju status` as people save it: JSON, YAML or the table, perhaps indented, coloured, or under a prompt."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator, Mapping

from ..errors import InputError
from ..openstack.table import UBUNTU
from ..plan.juju_status import Application, JujuStatus, Unit
from ..text import printable, quoted
from . import status_table

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 50

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_JSON = re.compile(r'^[ \t]*(?=\{\s*")', re.MULTILINE)
_YAML = re.compile(r"([ \t]*)(model|machines|applications|controller):\s*$")
_YAML_KEY = re.compile(r"[a-z-]+:(\s|$)")
_NAME = re.compile(r"[a-z][a-z0-9-]{0,200}(/[0-9]{1,9})?")
_SERIES = {version: series for series, version in UBUNTU.items()}


def parse(text: str) -> JujuStatus:
    if "\0" in text:
        raise InputError("it is not UTF-8 text: save the output of `juju status` as that")
    if not text.strip():
        raise InputError("it is empty")
    document = _document(_COLOUR.sub("", text).replace("\xa0", " "))
    try:
        return _status(document)
    except (AttributeError, TypeError, RecursionError):
        raise InputError("it does not have the shape of `juju status`") from None


def _document(text: str) -> Any:
    if start := _JSON.search(text):
        try:
            return json.JSONDecoder().raw_decode(text, start.end())[0]
        except json.JSONDecodeError as error:
            if not re.search(
                r"^\s*applications:\s*$", text, re.MULTILINE
            ):  # Else it was a message inside YAML.
                raise InputError(f"its JSON is cut short or damaged, at line {error.lineno}") from None
        except (RecursionError, ValueError):
            raise InputError("its JSON is nested too deeply, or holds too long a number") from None
    lines = re.split(r"\r*\n|\r", text)
    for at, line in enumerate(lines):
        if status_table.HEADING.match(line):
            return status_table.parse(lines[at:])
        if start := _YAML.match(line):
            return _yaml(lines[at:], len(start[1]))
    raise InputError("it is not the output of `juju status`, as JSON, YAML or a table")


def _yaml(lines: list[str], indent: int) -> Any:
    import yaml  # It takes longer to import than a JSON status takes to plan.

    body = []
    for line in lines:
        if (
            line[: indent + 1].strip()
            and not _YAML_KEY.match(line, indent)
            and not line.lstrip().startswith("#")
        ):
            break  # The next prompt.
        body.append(line[indent:])
    # The base loader keeps `2024.1` and `18.10` as text.
    text, loader, depth = "\n".join(body), getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"its YAML is nested deeper than the limit of {MAX_DEPTH}")
        document = yaml.load(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"its YAML is cut short or damaged{f', at line {mark.line + 1}' if mark else ''}"
        ) from None
    # Any start of a YAML file is valid YAML.
    if "model" not in document or (_ends_with_controller(document["model"]) and "controller" not in document):
        raise InputError(
            "the status is cut short: its `model` or its closing `controller` section is missing"
        )
    return document


def _ends_with_controller(model: Any) -> bool:
    """Juju has ended a status so for as long as it has had `sla`, and still does in 4.0, which dropped that."""
    version = _juju_version(model)
    return "sla" in model or (version is not None and version >= (4, 0))


def _juju_version(model: Any) -> tuple[int, int] | None:
    found = (
        re.match(r"([0-9]{1,3})\.([0-9]{1,3})", str(model.get("version")))
        if isinstance(model, dict)
        else None
    )
    return (int(found[1]), int(found[2])) if found else None


def _status(document: Mapping[str, Any]) -> JujuStatus:
    if "applications" not in document:
        raise InputError("it has no applications, so it is cut short or is not `juju status`")
    version = _juju_version(document.get("model"))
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
