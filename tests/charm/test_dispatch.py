"""The real `dispatch`, with stand-ins for the hook tools and for Python."""

import shlex
import subprocess
from pathlib import Path

import pytest

from nova_rpc_pin.juju import wave_reports
from nova_rpc_pin.juju.keys import REPORT
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import Host
from rigs.simulated.ubuntu.dispatch import ticked_off

DISPATCH = Path(__file__).parents[2] / "dispatch"
RUN = paths.RUN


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


CHANGED, GOOD = "hooks/peers-relation-changed", '{"unit":"nova-compute/1","digest":"abc"}'
WAVE = {"pin-a/1": "abc\n", "pin-a/2": "def\n"}
# The hook, the sender's report, what each unit's file holds, and whether the hook ends in `dispatch`.
OF_A_WAVE = {
    "a good turn": (CHANGED, GOOD, WAVE, True),
    "one through a hub": ("hooks/coordinator-relation-changed", GOOD, WAVE, True),
    "the last": (CHANGED, GOOD, {**WAVE, "pin-a/2": ""}, False),
    "the only one": (CHANGED, GOOD, {"pin-a/1": "abc\n"}, False),
    "a second report": (CHANGED, GOOD, {**WAVE, "pin-a/1": ""}, False),
    "not of the wave": (CHANGED, GOOD, {"pin-a/2": "abc\n", "pin-a/11": "abc\n"}, False),
    "a departure": ("hooks/peers-relation-departed", GOOD, WAVE, False),
    "other news": (CHANGED, GOOD.replace("abc", "abcd"), WAVE, False),
    "an earlier revision's": (CHANGED, '{"unit":"nova-compute/1"}', WAVE, False),
    "an empty bag": (CHANGED, "", WAVE, False),
    "shell words": (CHANGED, '$(exit 0); * `true` "digest":"*"', WAVE, False),
    "a file that holds a pattern": (CHANGED, GOOD, {**WAVE, "pin-a/1": "*\n"}, False),
    "a file that is cut short": (CHANGED, GOOD, {**WAVE, "pin-a/1": "abc"}, False),
}


def in_the_shell(directory, hook):
    dispatch = DISPATCH.read_text().replace(f"={RUN}/", f"={directory}/")
    return not subprocess.run(["/bin/sh", "-c", dispatch], env={**hook, "PATH": str(directory)}).returncode


def as_simulated(directory, hook):
    return ticked_off(Host(), hook)


@pytest.mark.parametrize("run", [in_the_shell, as_simulated])
@pytest.mark.parametrize("case", OF_A_WAVE)
def test_the_leader_ticks_off_each_good_turn_but_the_last(tmp_path, monkeypatch, case, run):
    hook, report, files, ends = OF_A_WAVE[case]
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(paths, "AWAITED", paths.AWAITED.replace(RUN, str(tmp_path)))
    monkeypatch.setattr(paths, "RUN", str(tmp_path))
    answer = f'[ "$*" = "{REPORT} pin-a/1" ] && echo {shlex.quote(report)}'
    put_tools(tmp_path, {"is-leader": "echo true", "relation-get": answer, "python3": "exit 7"})
    for unit, text in files.items():
        Path(paths.awaited(unit)).write_text(text)

    assert run(tmp_path, {"JUJU_DISPATCH_PATH": hook, "JUJU_REMOTE_UNIT": "pin-a/1"}) == ends
    if ends:
        assert wave_reports.ticked_off(Host()) == ["pin-a/1"]
