"""A charm that logs its hooks and runs any script, to find out how a Juju really behaves. It needs the lab."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from rigs.lab.building.releases import UBUNTU_VERSIONS
from rigs.lab.cloud import LabCloud
from rigs.lab.system.machine import Machine
from rigs.lab.system.shell import wait_for
from rigs.principals.metadata import pack_charm

LOG = "/var/log/probe"
DISPATCH = f"""\
name=${{JUJU_DISPATCH_PATH#*/}}
echo "$JUJU_UNIT_NAME $name $JUJU_REMOTE_UNIT" >>{LOG}
if [ "$name" = script ]; then
    eval "$(action-get text)"
elif [ -e "/etc/probe/$JUJU_UNIT_NAME/$name" ]; then
    . "/etc/probe/$JUJU_UNIT_NAME/$name"
fi
"""
ACTIONS = {
    "script": {
        "description": "Run a shell script.",
        "params": {"text": {"type": "string"}, "number": {"type": "integer", "default": 7}},
        "additionalProperties": False,
    }
}
CONFIG = {"options": {"word": {"type": "string", "default": "", "description": "It only causes a hook."}}}
PRINCIPAL = {"name": "main", "peers": {"peers": {"interface": "probe"}}}
SUBORDINATE = {
    "name": "sub",
    "subordinate": True,
    "requires": {"host": {"interface": "juju-info", "scope": "container"}, "member": {"interface": "hub"}},
    "provides": {"coordinator": {"interface": "hub"}},
}


class Reply(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def tasks(self) -> dict[str, Any]:
        """Return each unit's task from the `--format=json` output, keyed by unit name."""
        return {task.get("unit") or task["UnitId"]: task for task in json.loads(self.out).values()}

    @property
    def task(self) -> dict[str, Any]:
        (only,) = self.tasks.values()
        return only


@contextlib.contextmanager
def probing(cloud: LabCloud) -> Iterator[Probe]:
    with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as scratch, cloud.juju_program(Path(scratch)):
        yield Probe(cloud, Path(scratch))


class Probe:
    """Packs and drives the probe charms. `directory` holds the cloud's `juju` program and the packed charms."""

    def __init__(self, cloud: LabCloud, directory: Path) -> None:
        self.cloud, self.principals, self.directory = cloud, cloud.deployment.principals, directory
        self.is_juju_2 = cloud.layout.juju.startswith("2.")
        self._packed = 0

    def pack(self, metadata: dict[str, Any], base: str | None = None, **documents: dict) -> Path:
        """Pack a probe charm. Each file is unique, so that a store treats it as a new revision."""
        self._packed += 1
        return pack_charm(
            self.directory / f"{metadata['name']}-{self._packed}.charm",
            base or UBUNTU_VERSIONS[self.principals.series],
            {"metadata": metadata, "actions": ACTIONS, "config": CONFIG, **documents},
            f"# Number {self._packed}\n{DISPATCH}",
        )

    def start(self, *words: object) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.directory / "juju", *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def juju(self, *words: object) -> Reply:
        return finish(self.start(*words))

    def action_words(self, units: str, script: str, *more: str, wait: str = "5m") -> list[str]:
        verb = "run-action" if self.is_juju_2 else "run"
        return [
            verb,
            f"--wait={wait}",
            "--format=json",
            *units.split(),
            "script",
            f"text={json.dumps(script)}",
            *more,
        ]

    def run(self, units: str, script: str, *more: str, wait: str = "5m") -> Reply:
        """Run the script as an action, on one unit or several."""
        return self.juju(*self.action_words(units, script, *more, wait=wait))

    def output(self, unit: str, script: str) -> str:
        """Return what the script prints in an action, which must succeed."""
        task = self.run(unit, f'action-set said="$({script})"').task
        assert task["status"] == "completed", task
        return task["results"].get("said", "")

    def status(self) -> dict[str, Any]:
        return json.loads(self.juju("status", "--format=json").out)

    def unit(self, name: str) -> dict[str, Any]:
        """Return a principal unit's entry in the status."""
        return self.status()["applications"][name.partition("/")[0]]["units"][name]

    def on_hook(self, unit: str, hook: str, script: str) -> None:
        """Make a principal unit run this script in the given hook from now on."""
        self.cloud.write(unit, f"/etc/probe/{unit}/{hook}", script)

    def hooks(self, principal: str, unit: str | None = None) -> list[str]:
        """Return the hooks and actions since `forget_hooks`, each with its remote unit if it had one."""
        lines = (line.partition(" ") for line in (self.cloud.read(principal, LOG) or "").splitlines())
        return [hook.strip() for who, _, hook in lines if who == (unit or principal)]

    def forget_hooks(self, *principals: str) -> None:
        for principal in principals:
            self.cloud.write(principal, LOG, "")

    def occupy(self, unit: str) -> Occupied:
        return Occupied(self, unit)


class Occupied:
    """A context manager in which a running action of this principal unit holds its machine's lock."""

    def __init__(self, probe: Probe, unit: str) -> None:
        self._probe, self._unit = probe, unit
        self._machine: Machine = probe.cloud.machine(unit)

    def __enter__(self) -> None:
        script = "touch /run/occupied; while [ -e /run/occupied ]; do sleep 0.1; done"
        self._action = self._probe.start(*self._probe.action_words(self._unit, script))
        wait_for(f"{self._unit} to be occupied", self._machine.path("/run/occupied").exists)

    def __exit__(self, *_: object) -> None:
        self._machine.path("/run/occupied").unlink()
        finish(self._action)


def finish(process: subprocess.Popen[str]) -> Reply:
    out, err = process.communicate(timeout=900)
    return Reply(process.returncode, out, err)
