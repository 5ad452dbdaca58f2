"""The built wheel works with nothing of the checkout in reach."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_has_the_types_the_templates_and_the_command(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    conf = tmp_path / "nova.conf"
    conf.write_text("[DEFAULT]\n")

    def run(*words):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        argv = [sys.executable, "-m", "nova_rpc_pin", *words]
        return subprocess.run(
            argv, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        ).stdout

    run("pin", "epoxy", "--config-file", "nova.conf")

    assert "\ncompute = 6.4\n" in conf.read_text()
    assert run("--version").startswith("nova-rpc-pin 0.") and "examples:" in run("plan", "--help")
    assert (tmp_path / "site/nova_rpc_pin/py.typed").exists()
    assert (tmp_path / "site/nova_rpc_pin/templates/monitoring/alerts.yaml.j2").exists()
    assert (
        "nova_rpc_pin.cli.main:main" in next(tmp_path.glob("site/*.dist-info/entry_points.txt")).read_text()
    )
