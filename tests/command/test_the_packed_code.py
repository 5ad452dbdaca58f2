"""The packed charm leaves `explain` out, and nothing else in it needs that."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[2]
IMPORT_EVERYTHING = """
import importlib, pkgutil, charm, nova_rpc_pin
for module in pkgutil.walk_packages(nova_rpc_pin.__path__, "nova_rpc_pin."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__file__)
"""


def test_every_packed_module_loads_without_explain(tmp_path):
    recipe = yaml.safe_load((CHECKOUT / "charmcraft.yaml").read_text())["parts"]["code"]["override-build"]
    packing = {**os.environ, "CRAFT_PART_INSTALL": str(tmp_path)}
    subprocess.run(["bash", "-euc", recipe], cwd=CHECKOUT, env=packing, check=True)

    running = {**os.environ, "PYTHONPATH": f"{tmp_path}/lib:{tmp_path}/src"}
    loaded = subprocess.check_output([sys.executable, "-c", IMPORT_EVERYTHING], cwd=tmp_path, env=running)

    assert f"{tmp_path}/lib/nova_rpc_pin/juju/rpc_pin.py" in loaded.decode().split()
    assert list(tmp_path.rglob("explain*")) == []
    assert not [path for path in tmp_path.rglob("*.py") if "ahocorasick" in path.read_text()]
