"""The core is pure, and the jobs on a machine need only the standard library."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import nova_rpc_pin
from nova_rpc_pin.machine import paths
from rigs.cloud import Layout
from rigs.operator import CONTROLLER, Operator
from rigs.simulated import simulated_cloud

CORE = Path(nova_rpc_pin.__file__).parent / "core"
PURE = {
    *("__future__", "collections", "dataclasses", "enum", "functools", "itertools"),
    *("json", "math", "re", "shlex", "string", "textwrap", "typing"),
}

# Runs the archive as apt does, on a machine that is only a dictionary of files.
APT_HOOK = """
import json, runpy, sys
archive, disk = sys.argv[1], json.load(open(sys.argv[2]))
sys.path.insert(0, archive)
from nova_rpc_pin.machine import host

class Dictionary:
    read, write = disk.get, disk.__setitem__
    def remove(self, path): disk.pop(path, None)
    def names(self, directory): return []
    def modified(self, path): return 1.0 if path in disk else None
    def run(self, argv, timeout=0): return host.Result(0, "installed 3:31.0.0-1" * (argv[0] == "dpkg-query"))

host.Host = Dictionary
from nova_rpc_pin.machine import errands, turns  # Only some jobs load these.
sys.argv[1:] = ["unpacking"]
runpy.run_path(archive, run_name="__main__")
print(disk.get("/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"))
"""


def test_the_core_has_no_ops_clock_subprocess_or_io():
    sources = sorted(CORE.glob("*.py"))
    imported, called = set(), set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source.read_text()))):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level != 1:
            imported.add("." * node.level + (node.module or ""))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            called.add(node.func.id)

    assert sources and imported <= PURE
    assert not called & {"open", "print", "input", "eval", "exec", "__import__"}


@pytest.mark.parametrize("incoming, pins", [("3:33.0.0-1", True), ("3:31.1.0-1", False)])
def test_the_archive_pins_with_no_site_packages(tmp_path, incoming, pins):
    with simulated_cloud(Layout(computes=0)) as cloud:
        Operator(cloud).deploy()
        files = cloud.machine(CONTROLLER).disk.files
    archive, disk = tmp_path / "jobs.pyz", tmp_path / "disk.json"
    archive.write_bytes(files.pop(paths.JOBS).encode(errors="surrogateescape"))
    disk.write_text(json.dumps(files))

    done = subprocess.run(
        [sys.executable, "-IS", "-c", APT_HOOK, archive, disk],
        input=f"VERSION 2\n\npython3-nova 3:31.0.0-1 < {incoming} /var/cache/apt/archives/nova.deb\n",
        capture_output=True,
        text=True,
    )

    assert done.stderr == "" and ("\ncompute = 6.4\n" in done.stdout) == pins
