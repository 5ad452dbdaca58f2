"""The provider's side of the interface `nrpe-external-master`, for the nrpe charm.

Each of our units has a check of its own, since two may share a machine and its NRPE server.
"""

from __future__ import annotations

import json
import logging
import re
from typing import Mapping, Sequence

import ops

from ...machine.system import store
from ...machine.system.host import Host, HostError
from ...text import printable, quoted, spelled
from ...views.problems import ALERTS, STALE_SECONDS, Problem, ProblemKind
from . import places, sources
from .reading import Reading
from .watched import Monitor

logger = logging.getLogger(__name__)

_NAGIOS_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@-]{0,150}")
_UNWATCHED = (
    "the cloud as a whole is not monitored: the nova-rpc-pin leader has no nrpe unit on its machine, or is "
    "not working; relate nrpe to its application and to its principal, and see `juju status`"
)


def check_name(unit: str) -> str:
    return re.sub("[-/]", "_", unit)


def write(
    host: Host, model: ops.Model, reading: Reading, began: Mapping[tuple[str, ProblemKind], int]
) -> None:
    """Write the verdict file for `programs/plugin.py`, which takes its state from the first alert that is due.

    `began` gives the time at which each problem began.
    """

    def line(text: str) -> str:
        return printable(spelled(text, model.juju_version.major), 900)

    def alert(project: str, problem: Problem) -> dict[str, object]:
        severity, minutes = ALERTS[problem.kind]
        due = began[project, problem.kind] + 60 * minutes
        return {"state": severity.name, "due": due, "text": line(f"{project}: {problem.message}")}

    urgent_first = sorted(reading.problems, key=lambda found: list(ProblemKind).index(found[1].kind))
    alerts = [alert(project, problem) for project, problem in urgent_first]
    if Monitor.NAGIOS not in reading.leader_watched_by:
        alerts.append({"state": "UNKNOWN", "due": 0, "text": _UNWATCHED})
    verdict = {
        "written": int(host.now()),
        "stale_after": STALE_SECONDS,
        "alerts": alerts,
        "summary": line(reading.summary),
    }
    host.write(places.of_unit(model.unit.name, places.VERDICT), json.dumps(verdict))


def install(host: Host, unit: str) -> None:
    if host.modified(places.NRPE_COMMANDS) is None:
        raise HostError(f"the nrpe charm has not made {places.NRPE_COMMANDS}")
    store.put(host, places.PLUGIN, sources.program(places.PLUGIN))
    verdict = places.of_unit(unit, places.VERDICT)
    command = sources.rendered("nrpe.cfg.j2", name=check_name(unit), program=places.PLUGIN, verdict=verdict)
    if store.put(host, _command_file(unit), command):
        _reload(host)
        logger.info("Added %s and reloaded NRPE, because nrpe is related.", _command_file(unit))


def offer(model: ops.Model, relations: Sequence[ops.Relation]) -> None:
    """Publish this unit's check for the nrpe charm to pass on to Nagios.

    The nrpe charm then also restarts its server, so a new command is never missed.
    """
    name = check_name(model.unit.name)
    monitors = {"monitors": {"remote": {"nrpe": {name: {"command": f"check_{name}"}}}}}
    for relation in relations:
        for key, text in ("monitors", json.dumps(monitors)), ("primary", "False"):
            if relation.data[model.unit].get(key) != text:
                relation.data[model.unit][key] = text


def export(host: Host, unit: str, relations: Sequence[ops.Relation]) -> None:
    """Define the service for a Nagios outside Juju, which fetches such files from the nrpe charm with rsync."""
    if host.modified(places.NAGIOS_EXPORT) is None:
        return
    name, wanted = check_name(unit), {}
    for bag in (relation.data[remote] for relation in relations for remote in relation.units):
        if hostname := _name_in(bag, "nagios_hostname"):
            group = _name_in(bag, "nagios_host_context")
            path = f"{places.NAGIOS_EXPORT}/service__{hostname}_check_{name}.cfg"
            wanted[path] = sources.rendered(
                "nagios-service.cfg.j2", name=name, hostname=hostname, group=group
            )
    for path in _exported(host, unit):
        if path not in wanted:
            host.remove(path)  # This file is for a name that the host no longer has.
    for path, text in wanted.items():
        store.put(host, path, text)


def withdraw(host: Host, unit: str) -> None:
    for path in _exported(host, unit):
        host.remove(path)
    verdict = places.of_unit(unit, places.VERDICT)
    # A verdict file without a command file means that an earlier hook died before the reload.
    if store.put(host, _command_file(unit), None) or host.modified(verdict) is not None:
        _reload(host)
        logger.info("Removed %s and reloaded NRPE, because nrpe is no longer related.", _command_file(unit))
    host.remove(verdict)
    if not places.any_unit_has(host, places.VERDICT):
        host.remove(places.PLUGIN)
        host.remove(places.PROGRAMS)


def _name_in(bag: Mapping[str, str], key: str) -> str:
    """Return the name under this key, or "" if it is not a plain name.

    The name goes into a path and into Nagios's configuration, where one bad line stops the whole server.
    """
    name = bag.get(key, "")
    if name and not _NAGIOS_NAME.fullmatch(name):
        logger.warning("The nrpe charm's %s is left out, since %s is not a plain name.", key, quoted(name))
        return ""
    return name


def _command_file(unit: str) -> str:
    return f"{places.NRPE_COMMANDS}/check_{check_name(unit)}.cfg"


def _exported(host: Host, unit: str) -> list[str]:
    ending = f"_check_{check_name(unit)}.cfg"
    return [f"{places.NAGIOS_EXPORT}/{n}" for n in host.names(places.NAGIOS_EXPORT) if n.endswith(ending)]


def _reload(host: Host) -> None:
    """Reload the NRPE server. A failure is ignored, because a stopped server reads its commands when it starts."""
    host.run(["systemctl", "reload", "nagios-nrpe-server"])
