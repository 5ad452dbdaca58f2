"""The provider's side of the interface `cos_agent`, for grafana-agent and opentelemetry-collector.

Its published library would bring cosl and pydantic, which from version 2 is compiled, to fill in one key.

A file for the node exporter would not do: grafana-agent's reads none, and nor does that of opentelemetry-collector's
track 2. So the agent scrapes a socket of systemd's, which starts a program for as long as the answer takes.
"""

from __future__ import annotations

import json
import logging
import posixpath
from typing import Any

import ops
import yaml

from ...machine.system import paths, store, systemd
from ...machine.system.host import Host
from ...views import metrics, problems
from . import places, sources
from .reading import Position, Reading
from .watched import Monitor

logger = logging.getLogger(__name__)

ADDRESS = "127.0.0.1:19774"
KEY = "config"

_SOCKET, _SERVICE = map(posixpath.basename, (places.SOCKET, places.SERVICE))


def write(host: Host, unit: str, reading: Reading) -> None:
    now = int(host.now())
    samples = [metrics.sample("unit_timestamp_seconds", now), *reading.samples]
    if reading.position is Position.LEADER:
        samples.append(metrics.sample("leader_timestamp_seconds", now))
    elif reading.position is Position.MEMBER:
        samples.append(metrics.sample("hub_watched", int(Monitor.COS in reading.leader_watched_by)))
    text = sources.rendered("metrics.prom.j2", samples=metrics.by_name(samples), help=metrics.HELP)
    host.write(places.of_unit(unit, places.METRICS), text)


def has_offer(model: ops.Model, relation: ops.Relation) -> bool:
    return KEY in relation.data[model.unit]


def offer(model: ops.Model, relation: ops.Relation) -> None:
    """Only a refresh changes this. The agent takes the rules from any one unit, so they are the same on all."""
    job = {
        "job_name": f"{model.app.name}_nova_rpc_pin",
        "metrics_path": f"/{posixpath.basename(places.of_unit(model.unit.name, places.METRICS))}",
        "static_configs": [{"targets": [ADDRESS]}],
    }
    config = {
        "metrics_alert_rules": _alert_rules(model),
        "log_alert_rules": {},
        "dashboards": [],
        "metrics_scrape_jobs": [job],
        "log_slots": [],
    }
    relation.data[model.unit][KEY] = json.dumps(config, sort_keys=True)


def _alert_rules(model: ops.Model) -> dict[str, Any]:
    """The agent gives these labels to what our job scrapes. A rule that lacked them would get the agent's own."""
    topology = {"juju_model": model.name, "juju_model_uuid": model.uuid, "juju_application": model.app.name}
    text = sources.rendered(
        "alerts.yaml.j2",
        # The agent puts every application's groups in one file, where no name may come twice.
        group=f"{model.name}_{model.uuid[:8]}_{model.app.name}_nova_rpc_pin_rules".replace("-", "_"),
        topology=topology,
        ours=",".join(f'{label}="{value}"' for label, value in topology.items()),
        alerts={kind.value: alert for kind, alert in problems.ALERTS.items()},
        stale=problems.STALE_SECONDS,
    )
    return yaml.safe_load(text)


def install(host: Host) -> None:
    store.put(host, places.EXPORTER, sources.program(places.EXPORTER))
    units = {
        places.SOCKET: sources.rendered("metrics.socket.j2", address=ADDRESS),
        places.SERVICE: sources.rendered(
            "metrics.service.j2", program=places.EXPORTER, directory=paths.CACHE
        ),
    }
    if any(host.read(path) != text for path, text in units.items()):
        # The socket listens again only once systemd has read the files, so a hook that dies here starts over.
        _stop_listening(host)
        for path, text in units.items():
            store.put(host, path, text)
    if not _is_listening(host):
        systemd.control(host, "daemon-reload")
        systemd.control(host, "enable", "--now", _SOCKET)
        logger.info("Started %s on %s, because a COS agent is related.", _SOCKET, ADDRESS)


def withdraw(host: Host, unit: str) -> None:
    host.remove(places.of_unit(unit, places.METRICS))
    if places.any_unit_has(host, places.METRICS):
        return
    if host.modified(places.SOCKET) is not None:
        systemd.control(host, "disable", "--now", _SOCKET)
        host.remove(places.SERVICE)
        host.remove(places.SOCKET)
        systemd.control(host, "daemon-reload")
        logger.info("Removed %s, because no COS agent is related any more.", _SOCKET)
    host.remove(places.EXPORTER)
    host.remove(places.PROGRAMS)


def _is_listening(host: Host) -> bool:
    return host.run(["systemctl", "is-active", _SOCKET]).code == 0


def _stop_listening(host: Host) -> None:
    """systemd does not start a socket whose service is still running."""
    if _is_listening(host):
        systemd.control(host, "stop", _SOCKET, _SERVICE)
