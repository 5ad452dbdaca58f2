"""The real `dispatch`, with stand-ins for the hook tools and for Python."""

import subprocess
from pathlib import Path

import pytest

DISPATCH = Path(__file__).parents[2] / "dispatch"


def put_tools(directory, scripts):
    for name, body in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (directory / name).chmod(0o755)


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
    put_tools(tmp_path, {"is-leader": is_leader, "python3": 'echo "$PYTHONPATH $*"; exit 7'})
    environment = {"PATH": str(tmp_path), "JUJU_DISPATCH_PATH": hook, "JUJU_REMOTE_UNIT": remote_unit}

    done = subprocess.run([DISPATCH], cwd=tmp_path, env=environment, capture_output=True, text=True)

    python = (7, f"{tmp_path}/lib:{tmp_path}/venv -S src/charm.py\n")
    assert (done.returncode, done.stdout) == (python if starts_python else (0, ""))
