"""Publishes charms in the lab's Charmhub, which `files/charmhub.py` serves."""

from __future__ import annotations

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import yaml

from ..system.machine import Machine
from ..system.network import GATEWAY

PORT = 8080
CHARMHUB_URL = f"http://{GATEWAY}:{PORT}"
DIRECTORY = "/srv/charmhub"


def publish(server: Machine, name: str, channel: str, charm: Path) -> None:
    """Publish the charm in the channel. It gets a new revision unless the store already has an identical file."""
    index = json.loads(server.read(f"{DIRECTORY}/index.json") or "[]")
    content = charm.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    revisions = {entry["charm"]["download"]["hash-sha-256"]: entry["charm"]["revision"] for entry in index}
    revision = revisions.get(digest, len(revisions) + 1)
    file = f"{name}_r{revision}.charm"
    with zipfile.ZipFile(charm) as archive:
        metadata, config, manifest = (
            archive.read(f"{stem}.yaml").decode() for stem in ("metadata", "config", "manifest")
        )
    entity = {
        "type": "charm",
        "id": hashlib.sha256(name.encode()).hexdigest()[:32],
        "name": name,
        "revision": revision,
        "resources": [],
        "bases": [
            {"name": base["name"], "channel": base["channel"], "architecture": architecture}
            for base in yaml.safe_load(manifest)["bases"]
            for architecture in base["architectures"]
        ],
        "download": {
            "url": f"{CHARMHUB_URL}/{file}",
            "size": len(content),
            "hash-sha-256": digest,
            "hash-sha-384": hashlib.sha384(content).hexdigest(),
        },
        "metadata-yaml": metadata,
        "config-yaml": config,
    }
    server.write(f"{DIRECTORY}/index.json", json.dumps([{"channel": channel, "charm": entity}, *index]))
    shutil.copyfile(charm, server.path(f"{DIRECTORY}/{file}"))
