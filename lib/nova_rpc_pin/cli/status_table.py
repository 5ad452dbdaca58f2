"""The parser that converts the default table of `juju status` into the shape of its JSON.

Columns differ between versions of Juju and cells can be empty, so a cell is identified by the heading above it.
"""

from __future__ import annotations

import re
from typing import Any, Iterator

from ..errors import InputError

HEADING = re.compile(r"\s*(Model|App|Unit|Machine)\s{2,}(Controller|Version|Workload|State)\s")
_CELL = re.compile(r"\S+(?: \S+)*")
_FIRST_CELL = {
    "Model": re.compile(r"\S+"),
    "App": re.compile(r"[a-z][a-z0-9-]*"),
    "Unit": re.compile(r"[a-z][a-z0-9-]*/[0-9]+\*?"),
    "Machine": re.compile(r"[0-9]+(/[a-z]+/[0-9]+)*"),
}
_OTHER_HEADING = re.compile(r"\s*(SAAS|Offer|Relation provider|Integration provider|Storage Unit)\s{2,}")


def _rows(lines: list[str]) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Yield each row's section, its cells by heading, and whether it is indented, as a subordinate's row is."""
    section, margin, starts, ends = "", 0, {}, {}
    for line in lines:
        if heading := HEADING.match(line):
            section, margin = heading[1], heading.start(1)
            _, *columns = _CELL.finditer(line)
            starts = {column.start(): column[0] for column in columns}
            ends = {column.end(): column[0] for column in columns}
        elif _OTHER_HEADING.match(line):
            section = ""
        elif section and (cells := list(_CELL.finditer(line))) and len(cells) > 1:
            first, *others = cells
            if _FIRST_CELL[section].fullmatch(first[0]):
                row = _by_heading(others, starts, ends)
                if not row:
                    raise InputError(f"the columns of the {section} table do not line up: use --format json")
                yield section, {**row, section: first[0]}, first.start() > margin


def _by_heading(cells: list[re.Match[str]], starts: dict[int, str], ends: dict[int, str]) -> dict[str, str]:
    """Map each heading to its cell. A number lines up with the end of its heading, and all else with the start."""
    row = {}
    for cell in cells:
        if cell.start() in starts:
            row[starts[cell.start()]] = cell[0]
        if cell.end() in ends and cell[0][0].isdigit():
            row[ends[cell.end()]] = cell[0]
    return row


def parse(lines: list[str]) -> dict[str, Any]:
    document: dict[str, Any] = {"model": {}, "applications": {}, "machines": {}}
    applications, scales, principal = document["applications"], {}, {}
    for section, row, indented in _rows(lines):
        name = row[section]
        if section == "Model":
            document["model"].setdefault("version", row.get("Version"))
        elif section == "App":
            applications[name] = _application(row, str(document["model"].get("version")))
            scales[name] = row.get("Scale", "0").partition("/")[0]
        elif section == "Machine":
            document["machines"][name] = _machine(row)
        elif indented:
            principal.setdefault("subordinates", {})[name.rstrip("*")] = _unit(row)
        else:
            principal = _unit(row)
            applications.get(name.partition("/")[0], {"units": {}})["units"][name.rstrip("*")] = principal
    _require_every_unit(applications, scales)
    return document


def _application(row: dict[str, str], juju: str) -> dict[str, Any]:
    # Later versions of Juju 2.9 have no `Store` column. There, a channel without a track means the Charm Store.
    trackless = juju.startswith("2.") and row.get("Channel") in ("stable", "candidate", "beta", "edge")
    return {
        "charm": row.get("Charm"),
        "charm-channel": row.get("Channel"),
        "charm-origin": row.get("Store") or ("charmstore" if trackless else ""),
        "version": row.get("Version"),
        "units": {},
    }


def _machine(row: dict[str, str]) -> dict[str, Any]:
    return {
        "series": row.get("Series") or row.get("Base"),
        "hardware": f"availability-zone={row['AZ']}" if "AZ" in row else "",
        "juju-status": {"current": row.get("State")},
    }


def _unit(row: dict[str, str]) -> dict[str, Any]:
    return {
        "leader": row["Unit"].endswith("*"),
        "machine": row.get("Machine"),
        "workload-status": {"current": row.get("Workload"), "message": row.get("Message")},
        "juju-status": {"current": row.get("Agent")},
    }


def _require_every_unit(applications: dict[str, Any], scales: dict[str, str]) -> None:
    units = [unit for app in applications.values() for unit in app["units"].values()]
    listed = {name.partition("/")[0] for unit in units for name in unit.get("subordinates", ())}
    for name, scale in scales.items():
        if name not in listed and scale.isdecimal() and len(applications[name]["units"]) < int(scale[:9]):
            raise InputError(
                f"the status is cut short: it lists fewer units of {name} than its scale, {scale}"
            )
