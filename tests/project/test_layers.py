"""The core is pure, the jobs on a machine need only the standard library, and no folder is crowded."""

import ast
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import nova_rpc_pin
from nova_rpc_pin.machine.system import paths
from rigs.cloud import Layout
from rigs.operator import CONTROLLER, Operator
from rigs.simulated import simulated_cloud

PACKAGE = Path(nova_rpc_pin.__file__).parent
CHECKOUT = PACKAGE.parents[1]
CORE = (
    "openstack/*",
    "conf/*",
    "protocol/*",
    "checks/*",
    "explain/*",
    "history/*",
    "plan/*",
    "views/*",
    "errors",
    "findings",
    "text",
)
PURE = {
    *("__future__", "collections", "dataclasses", "datetime", "enum", "functools", "itertools"),
    *("json", "math", "re", "shlex", "string", "textwrap", "typing"),
}

# Runs the archive as apt does, on a machine that is only a dictionary of files.
APT_HOOK = """
import json, runpy, sys
archive, disk = sys.argv[1], json.load(open(sys.argv[2]))
sys.path.insert(0, archive)
from nova_rpc_pin.machine.system import host

class Dictionary:
    read, write = disk.get, disk.__setitem__
    def now(self): return 1.0
    def remove(self, path): disk.pop(path, None)
    def names(self, directory): return []
    def modified(self, path): return 1.0 if path in disk else None
    def run(self, argv, timeout=0): return host.Result(0, "installed 3:31.0.0-1" * (argv[0] == "dpkg-query"))

host.Host = Dictionary
from nova_rpc_pin.machine.background import census_job, ironic_api, migrations  # Only some jobs load these.
from nova_rpc_pin.machine.restart import turns
sys.argv[1:] = ["unpacking"]
runpy.run_path(archive, run_name="__main__")
print(disk.get("/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"))
"""


def nodes(*patterns):
    sources = [source for pattern in patterns for source in PACKAGE.glob(f"{pattern}.py")]
    assert len(sources) >= len(patterns)
    return [node for source in sources for node in ast.walk(ast.parse(source.read_text()))]


def test_the_core_imports_nothing_that_has_io_or_a_clock():
    """import-linter holds the imports within the package."""
    whole = {alias.name for node in nodes(*CORE) if isinstance(node, ast.Import) for alias in node.names}
    parts = {node.module for node in nodes(*CORE) if isinstance(node, ast.ImportFrom) and not node.level}

    assert whole | parts <= PURE


def test_the_core_never_asks_datetime_for_the_time():
    called = {getattr(node.func, "attr", "") for node in nodes(*CORE) if isinstance(node, ast.Call)}

    assert not called & {"now", "utcnow", "today"}


def test_the_core_calls_no_builtin_that_has_io():
    called = {getattr(node.func, "id", "") for node in nodes(*CORE) if isinstance(node, ast.Call)}

    assert not called & {"open", "print", "input", "eval", "exec", "__import__"}


def test_the_programs_for_novas_interpreter_keep_to_the_syntax_of_python_2():
    later = (ast.JoinedStr, ast.NamedExpr, ast.AnnAssign, ast.Nonlocal, ast.YieldFrom, ast.AsyncFunctionDef)
    extras = ("annotation", "returns", "kwonlyargs", "posonlyargs", "cause")

    for node in nodes("programs/*"):
        assert not isinstance(node, later) and not any(getattr(node, extra, None) for extra in extras), node


def test_no_folder_has_more_than_twelve_modules():
    modules = (path for top in ("lib", "tests", "tools") for path in (CHECKOUT / top).rglob("*.py"))

    assert [item for item in Counter(path.parent for path in modules).items() if item[1] > 12] == []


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
