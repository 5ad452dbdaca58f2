"""Write the fixtures, with the code and the rigs of commit f6ec468. For a checkout of it in $old:

PYTHONPATH=$old/lib:$old/src:$old/tests:tests python -m format_1
"""

import json
import subprocess
import sys
from pathlib import Path

from format_1 import COMMIT, FIXTURES, schema, story
from format_1.values import DOCUMENTS
from nova_rpc_pin.core import wire
from rigs.simulated import simulated_cloud
from rigs.simulated.witness import Witness

PROGRAMS = "/usr/local/lib/"


def main():
    for module in (wire, sys.modules[Witness.__module__]):
        describe = [
            "git",
            "-C",
            Path(module.__file__).parent,
            "describe",
            "--always",
            "--dirty",
            "--exclude=*",
        ]
        found = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
        if not found.startswith(COMMIT) or found.endswith("dirty"):
            sys.exit(f"{module.__name__} is not from a clean checkout of {COMMIT}")

    for name, value in DOCUMENTS.items():
        _write(f"encoded/{name}.json", wire.encode(value))
    _write("schema.json", json.dumps(schema.describe(), indent=1, sort_keys=True))
    with simulated_cloud(story.LAYOUT) as cloud:
        for moment in story.moments(Witness(cloud)):
            _write(f"cloud/{moment}.json", json.dumps(_snapshot(cloud), indent=1, sort_keys=True))


def _write(name, text):
    path = FIXTURES / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def _snapshot(cloud):
    files = {
        unit: {path: text for path, text in cloud.machine(unit).disk.files.items() if _is_ours(path, text)}
        for unit in story.UNITS
    }
    bags = {}
    for relation in cloud.model.relations.values():
        name = " ".join(f"{app.name}:{end.name}" for app, end in relation.ends.items())
        if written := {owner: bag for owner, bag in relation.bags.items() if "nova-rpc-pin-" in "".join(bag)}:
            bags[name] = written
    return {"files": files, "databags": bags}


def _is_ours(path, text):
    return not path.startswith(PROGRAMS) and ("nova-rpc-pin" in path or "# nova-rpc-pin" in text)


if __name__ == "__main__":
    main()
