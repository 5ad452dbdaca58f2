"""The stand-ins' Juju metadata, and the packed files that `juju deploy` takes."""

from __future__ import annotations

import platform
import stat
import zipfile
from pathlib import Path

import yaml

from . import telemetry
from .charms import CHARMS

_ACTIONS = {
    "openstack-upgrade": {"description": "Upgrade this unit's packages to openstack-origin."},
    "pause": {"description": "Stop, disable and mask this unit's services."},
    "resume": {"description": "Unmask, enable and start this unit's services."},
}
_COMPUTE_ACTIONS = {
    "disable": {"description": "Have the scheduler put no new guest on this host."},
    "enable": {"description": "Undo disable."},
    "instance-count": {"description": "Count the guests on this host."},
}
_CONTROLLER_ACTIONS = {
    "archive-data": {"description": "Move one batch of deleted rows to the shadow tables."}
}
# The real ceilometer-agent has its hooks as files. ops runs such a file too, and the file must then do nothing.
_UPDATE_STATUS = '[ -n "$OPERATOR_DISPATCH" ] || JUJU_DISPATCH_PATH=hooks/update-status exec ./dispatch\n'
CONFIG = {
    "options": {
        "openstack-origin": {"type": "string", "default": "", "description": "As in cloud:noble-epoxy."},
        "action-managed-upgrade": {
            "type": "boolean",
            "default": False,
            "description": "Upgrade on the openstack-upgrade action, and not when the origin changes.",
        },
        "enable-live-migration": {
            "type": "boolean",
            "default": False,
            "description": "Only a compute has it.",
        },
        "enable-resize": {"type": "boolean", "default": False, "description": "Only a compute has it."},
        "debug": {"type": "boolean", "default": False, "description": "Rewrites the file and restarts."},
    }
}


def actions(name: str) -> dict:
    further = {"nova-compute": _COMPUTE_ACTIONS, "nova-cloud-controller": _CONTROLLER_ACTIONS}
    return {**_ACTIONS, **further.get(name, {})}


def metadata(name: str, release: str | None = None) -> dict:
    """Return a stand-in's metadata. A charm that is published in a channel has the channel's release as its tag."""
    named = {"name": name, "tags": [release] if release else []}
    with_telemetry = {telemetry.ENDPOINT: {"interface": telemetry.ENDPOINT, "scope": "container"}}
    if name == telemetry.NAME:
        container = {"container": {"interface": "juju-info", "scope": "container"}}
        return {**named, "subordinate": True, "provides": with_telemetry, "requires": container}
    return {
        **named,
        "peers": {peer: {"interface": f"{name}-{peer}"} for peer in CHARMS[name].peers},
        "requires": with_telemetry if name == "nova-compute" else {},
    }


def pack_stand_in(file: Path, name: str, release: str, base: str, python: str) -> Path:
    """Pack a stand-in for one release's channel. `python` is a machine's interpreter with ops and charmhelpers."""
    documents = {"metadata": metadata(name, release), "actions": actions(name), "config": CONFIG}
    pack_charm(file, base, documents, f"PYTHONPATH=src exec {python} -m principals.process {name}\n")
    with zipfile.ZipFile(file, "a") as charm:
        for module in Path(__file__).parent.glob("*.py"):
            charm.write(module, f"src/principals/{module.name}")
        if name == telemetry.NAME:
            _add_script(charm, "hooks/update-status", _UPDATE_STATUS)
        charm.writestr("revision", "0\n")  # Without it charmhelpers cannot set its pause flag.
    return file


def pack_charm(file: Path, base: str, documents: dict[str, dict], script: str) -> Path:
    """Pack a charm for one version of Ubuntu, from its YAML documents and the shell script of its `dispatch`."""
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    manifest = {"bases": [{"name": "ubuntu", "channel": base, "architectures": [architecture]}]}
    described = {"summary": "For tests", "description": "For tests", **documents["metadata"]}
    with zipfile.ZipFile(file, "w") as charm:
        for stem, content in {"manifest": manifest, **documents, "metadata": described}.items():
            charm.writestr(f"{stem}.yaml", yaml.safe_dump(content))
        _add_script(charm, "dispatch", script)
    return file


def _add_script(charm: zipfile.ZipFile, name: str, script: str) -> None:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | 0o755) << 16
    charm.writestr(entry, f"#!/bin/sh\n{script}")
