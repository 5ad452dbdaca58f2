"""The provider's side of the interface `cos_agent`, for grafana-agent and opentelemetry-collector.

The interface's published library is not used. To fill in one key, it would bring in cosl and pydantic, which is
compiled from version 2 on.

A text file for the node exporter would not work, because the exporters of grafana-agent and of
opentelemetry-collector's track 2 read none. So the agent scrapes a systemd socket, which starts a short-lived program
to answer.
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
    """Publish the scrape job and the alert rules, which change only with a refresh of the charm.

    The agent takes the rules from any one unit, so they must be the same on all units.
    """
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
    """Return the alert rules, with this application's Juju topology labels.

    The agent puts the same labels on the scraped metrics. A rule that lacked them would get the agent's own labels.
    """
    topology = {"juju_model": model.name, "juju_model_uuid": model.uuid, "juju_application": model.app.name}
    text = sources.rendered(
        "alerts.yaml.j2",
        # The agent puts every application's groups in one file, where each name must be unique.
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
    """Stop the socket and its service. systemd does not start a socket whose service is still running."""
    if _is_listening(host):
        systemd.control(host, "stop", _SOCKET, _SERVICE)
