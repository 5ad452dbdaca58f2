"""The stand-ins' Juju metadata, and a directory that `juju deploy` takes."""

from __future__ import annotations

import shutil
from pathlib import Path

import yaml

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
CONFIG = {
    "options": {
        "openstack-origin": {"type": "string", "default": "", "description": "As in cloud:noble-epoxy."},
        "action-managed-upgrade": {
            "type": "boolean",
            "default": False,
            "description": "Upgrade on the openstack-upgrade action, and not when the origin changes.",
        },
        "debug": {"type": "boolean", "default": False, "description": "Rewrites the file and restarts."},
    }
}


def actions(name: str) -> dict:
    further = {"nova-compute": _COMPUTE_ACTIONS, "nova-cloud-controller": _CONTROLLER_ACTIONS}
    return {**_ACTIONS, **further.get(name, {})}


def metadata(name: str) -> dict:
    return {
        "name": name,
        "summary": f"Stand-in for the stock {name} charm",
        "description": CHARMS[name].__name__,
        "peers": {peer: {"interface": f"{name}-{peer}"} for peer in CHARMS[name].peers},
    }


def write_charm(name: str, directory: Path, python: str) -> Path:
    """Lay the charm out in a new directory. `python`, on its machines, must have ops and charmhelpers."""
    shutil.copytree(
        Path(__file__).parent, directory / "src/principals", ignore=shutil.ignore_patterns("__pycache__")
    )
    for stem, content in {"metadata": metadata(name), "actions": actions(name), "config": CONFIG}.items():
        (directory / f"{stem}.yaml").write_text(yaml.safe_dump(content))
    (directory / "revision").write_text("0\n")  # Without it charmhelpers cannot set its pause flag.
    dispatch = directory / "dispatch"
    dispatch.write_text(f"#!/bin/sh\nPYTHONPATH=src exec {python} -m principals.process {name}\n")
    dispatch.chmod(0o755)
    return directory
