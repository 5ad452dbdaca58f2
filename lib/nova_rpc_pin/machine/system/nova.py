"""Query Nova through its own code and tools.

Each query takes seconds, so jobs and actions make most of them. A hook does so only to stop or enable a compute, or to
unlock guests on removal.
"""

from __future__ import annotations

import collections
import json
import re
from dataclasses import replace
from typing import Any, Sequence

from ...openstack.projects import NOVA
from ...protocol.report import Cell, Census, ServiceRows
from ...text import printable
from . import paths
from .configuration import named_files
from .host import Host, HostError, Result

# This limit keeps the census small enough for a databag. A host counts once for each aggregate and zone that it is in.
MAX_MEMBERSHIPS = 12_000

_CENSUS_TIMEOUT = 90
_ROWS_TIMEOUT = 40
_CHECK = re.compile(r"Check: (.*?) *\|\s*\| Result: (?:Failure|Warning)")


def run_as(host: Host, user: str, argv: Sequence[str], seconds: int) -> Result:
    """Run a command as the service's user. As root it would leave log files that the services cannot open."""
    result = host.run(["timeout", "-k", "5", str(seconds), "runuser", "-u", user, "--", *argv], seconds + 10)
    if result.code in (124, 137):
        raise HostError(f"no answer in {seconds} s")
    return result


def interpreter(host: Host) -> list[str]:
    """Return the command for the Python interpreter that the installed Nova uses."""
    shebang = (host.read("/usr/bin/nova-manage") or "").partition("\n")[0]
    return shebang[2:].split() if shebang.startswith("#!") else ["/usr/bin/python3"]


def files_of(host: Host, service: str) -> str:
    """Return the service's configuration files as one comma-separated argument, as the files in `programs/` expect."""
    return ",".join(named_files(host, NOVA, service))


def ask(host: Host, seconds: int, question: str, service: str, *arguments: str) -> dict[str, Any]:
    """Run `ask_nova.py` with this service's configuration files, and return its answer."""
    return _answer(host, seconds, [paths.ASK_NOVA, question, files_of(host, service), *arguments])


def ask_of_guests(host: Host, seconds: int, question: str, service: str, *arguments: str) -> dict[str, Any]:
    """Run `fence_guests.py` with this service's configuration files, and return its answer."""
    return _answer(host, seconds, [paths.FENCE_GUESTS, question, files_of(host, service), *arguments])


def _answer(host: Host, seconds: int, program: Sequence[str]) -> dict[str, Any]:
    result = run_as(host, "nova", [*interpreter(host), *program], seconds)
    try:
        answer = json.loads(result.out.strip().rpartition("\n")[2])
    except ValueError:
        answer = None
    if result.code or not isinstance(answer, dict):
        raise HostError(f"Nova's code gave no readable answer (exit code {result.code})")
    if "fault" in answer:
        raise HostError(printable(str(answer["fault"])))
    return answer


def take_census(host: Host, serial: int) -> Census:
    taken = int(host.now())
    try:
        answer = ask(host, _CENSUS_TIMEOUT, "census", "nova-conductor")
        cells = answer["cells"]
        rows, guests = _grouped(cells), [cell.get("guests") for cell in cells]
        return Census(
            serial,
            taken,
            cells=tuple(
                Cell(printable(c["name"]), printable(c.get("fault", "")), c.get("schema_current"))
                for c in cells
            ),
            rows=rows,
            groups=_groups(answer["aggregates"], rows),
            guests=None if None in guests else int(sum(guests)),
        )
    except HostError as error:
        return Census(serial, taken, fault=str(error))
    except (KeyError, TypeError, ValueError, AttributeError):
        return Census(serial, taken, fault="Nova's code gave no readable answer")


def _grouped(cells: list[dict[str, Any]]) -> tuple[ServiceRows, ...]:
    groups: dict[ServiceRows, list[str]] = collections.defaultdict(list)
    for cell in cells:
        for row in cell.get("rows", ()):
            facts = map(bool, (row["alive"], row["forced_down"], row.get("mapped", True), row["disabled"]))
            kind = ServiceRows(
                printable(cell["name"]), printable(row["binary"]), int(row["version"]), (), *facts
            )
            groups[kind].append(printable(row["host"] or ""))
    return tuple(replace(kind, hosts=tuple(sorted(groups[kind]))) for kind in sorted(groups, key=repr))


def _groups(aggregates: list[dict[str, Any]], rows: Sequence[ServiceRows]) -> tuple[tuple[str, ...], ...]:
    """Return the hosts of each aggregate and availability zone. A compute that is in no zone is in the default one."""
    groups = {frozenset(each["hosts"]) for each in aggregates}
    zones = collections.defaultdict(set)
    for each in aggregates:
        zones[each["zone"]].update(each["hosts"])
    zones.pop(None, None)
    computes = {host for alike in rows if alike.binary == "nova-compute" for host in alike.hosts}
    groups.update(map(frozenset, (*zones.values(), computes.difference(*zones.values()))))
    # Over the limit, the largest groups are left out, because `batch-size` is the most likely to bound them anyway.
    kept, room = [], MAX_MEMBERSHIPS
    for hosts in sorted((sorted(map(printable, group)) for group in groups), key=lambda g: (len(g), g)):
        room -= len(hosts)
        if len(hosts) > 1 and room >= 0:
            kept.append(tuple(hosts))
    return tuple(kept)


def rows_of_this_cell(host: Host, here: Sequence[str]) -> tuple[ServiceRows, ...]:
    """Return the rows of the services table in this machine's cell. `here` names the machine's services.

    Only a conductor has access to the database, so the other services ask through a conductor.
    """
    service = "nova-conductor" if "nova-conductor" in here else here[0]
    try:
        return _grouped([{**ask(host, _ROWS_TIMEOUT, "cell-rows", service, service), "name": ""}])
    except HostError as error:
        raise HostError(f"Nova's services table cannot be read ({error})") from None


def upgrade_check(host: Host) -> tuple[int | None, str]:
    """Run `nova-status upgrade check`, and return its exit code and the checks that did not pass.

    If it gives no results, return None and the reason.
    """
    try:
        result = run_as(host, "nova", ["nova-status", "upgrade", "check"], 120)
    except HostError as error:
        return None, str(error)
    if result.code not in (0, 1, 2) or "Result:" not in result.out:
        return None, f"it gave no results (exit code {result.code})"
    return result.code, printable(", ".join(_CHECK.findall(result.out)), 200)


def discover_hosts(host: Host) -> None:
    """Map the unmapped hosts to cells. `--by-service` also maps a compute that has no node yet, as under Ironic."""
    if code := run_as(host, "nova", ["nova-manage", "cell_v2", "discover_hosts", "--by-service"], 120).code:
        raise HostError(f"nova-manage exited with code {code}")
