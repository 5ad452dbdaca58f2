"""The real `dispatch`, with stand-ins for `is-leader` and for Python."""

import subprocess
import sys
from pathlib import Path

import pytest

DISPATCH = Path(__file__).parents[2] / "dispatch"


@pytest.mark.parametrize(
    "hook, remote_unit, is_leader, starts_python",
    [
        ("hooks/peers-relation-changed", "a/1", "echo false", False),
        ("hooks/peers-relation-joined", "a/1", "echo false", False),
        ("hooks/coordinator-relation-departed", "a/1", "echo false", False),
        ("hooks/peers-relation-changed", "a/1", "echo true", True),
        ("hooks/peers-relation-changed", "a/1", "exit 1", True),
        ("hooks/peers-relation-changed", "", "echo false", True),  # The order has changed.
        ("hooks/member-relation-changed", "", "echo false", True),
        ("hooks/member-relation-broken", "", "echo false", True),
        ("hooks/juju-info-relation-joined", "a/1", "echo false", True),
        ("hooks/update-status", "", "echo false", True),
        ("actions/pause", "", "echo false", True),
    ],
)
def test_only_a_bystanders_hook_ends_before_python(tmp_path, hook, remote_unit, is_leader, starts_python):
    for name, body in ("is-leader", is_leader), ("python3", 'echo "$PYTHONPATH $*"; exit 7'):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": str(tmp_path), "JUJU_DISPATCH_PATH": hook, "JUJU_REMOTE_UNIT": remote_unit}

    done = subprocess.run([DISPATCH], cwd=tmp_path, env=environment, capture_output=True, text=True)

    python = (7, f"{tmp_path}/lib:{tmp_path}/venv -S src/charm.py\n")
    assert (done.returncode, done.stdout) == (python if starts_python else (0, ""))


def test_the_shortcut_for_a_waves_reports_loads_nothing_slow():
    program = "import sys; from nova_rpc_pin.juju import wave_reports; print(*sys.modules)"
    environment = {"PYTHONPATH": str(DISPATCH.parent / "lib")}

    loaded = subprocess.check_output([sys.executable, "-SBc", program], env=environment, text=True).split()

    assert "nova_rpc_pin.juju.wave_reports" in loaded
    assert not {"ops", "dataclasses", "logging", "nova_rpc_pin.openstack"} & {*loaded}
