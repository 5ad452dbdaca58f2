"""An operator at the `juju` command line, who spells each command for the model's version of Juju."""

from __future__ import annotations

import json
import re
import shlex
from dataclasses import dataclass

import jubilant

from rigs.cloud import Cloud

APP = "nova-rpc-pin"
LEADER = f"{APP}/leader"
CONTROLLER = "nova-cloud-controller/0"
FAILED_ACTION = re.compile(r"^(Action id \d+ failed|  status: failed)", re.MULTILINE)
# Juju prefixes a line that was logged in a relation hook with the relation's id.
_LOGGED = re.compile(
    r"^\S+ \S+ (INFO|WARNING|ERROR) \S+\.juju-log (?:[\w-]+:\d+: )?(?:At \S+Z: )?(.*)", re.MULTILINE
)
_ADDED_BY_JUJU = ("return-code", "returncode", "stdout", "stderr")
_PRINCIPALS = (
    "nova-cloud-controller",
    "nova-cell-controller",
    "nova-compute",
    "ironic-api",
    "ironic-conductor",
)


@dataclass(frozen=True)
class Result:
    failed: bool
    message: str
    results: dict[str, str]
    stderr: str


class Operator:
    def __init__(self, cloud: Cloud) -> None:
        self.cloud, self.juju = cloud, cloud.juju
        self._old = cloud.layout.juju.startswith("2.")

    def integrate(self, one: str, other: str) -> None:
        self.juju.cli("add-relation" if self._old else "integrate", one, other)

    def refresh(self, app: str, charm: object) -> None:
        self.juju.cli("upgrade-charm" if self._old else "refresh", app, "--path", str(charm))
        self.cloud.settle()

    def refresh_by_channel(self, app: str, release: str) -> None:
        """Refresh the application to the release's channel, if there is one and the application is not on it."""
        channel = self.cloud.channel(release)
        if channel and self.juju.status().apps[app].charm_channel != channel:
            self.juju.cli("refresh", app, "--channel", channel)
            self.cloud.settle()

    def remove(self, app: str) -> None:
        self.juju.cli("remove-application", *([] if self._old else ["--no-prompt"]), app)

    def configure(self, app: str = APP, **options: object) -> None:
        self.juju.config(app, {name.replace("_", "-"): value for name, value in options.items()})
        self.cloud.settle()

    def deploy(self, *principals: str, app: str = APP, **options: object) -> None:
        """Deploy our charm beside these applications, or by default beside every stock application."""
        self.juju.deploy(self.cloud.charm(), app, config={k.replace("_", "-"): v for k, v in options.items()})
        found = self.juju.status().apps
        for principal in principals or [name for name in found if found[name].charm_name in _PRINCIPALS]:
            self.integrate(f"{app}:juju-info", principal)
        self.cloud.settle()

    def ask(self, action: str, unit: str = LEADER, **params: object) -> Result:
        """Run an action and return its result, without waiting for the hooks that it causes."""
        words = [f"{name.replace('_', '-')}={json.dumps(value)}" for name, value in params.items()]
        command = ["run-action", "--wait=10m"] if self._old else ["run", "--wait=10m"]
        try:
            output = self.juju.cli(*command, "--format=json", unit, action, *words)
        except jubilant.CLIError as error:
            if not error.stdout:
                raise
            output = error.stdout
        (task,) = json.loads(output).values()
        everything = task.get("results", {})
        results = {key: value for key, value in everything.items() if key.lower() not in _ADDED_BY_JUJU}
        stderr = everything.get("Stderr" if self._old else "stderr", "")
        return Result(task["status"] != "completed", task.get("message", ""), results, stderr)

    def execute(self, unit: str, script: str) -> str:
        """Run a shell script in the unit's context, and return what it prints."""
        return self.juju.cli("run" if self._old else "exec", "--unit", unit, script)

    def run(self, action: str, unit: str = LEADER, **params: object) -> dict[str, str]:
        """Run an action that must succeed, wait for the cloud to settle, and return the results."""
        result = self.ask(action, unit, **params)
        assert not result.failed, f"{action} on {unit} failed: {result.message}"
        self.cloud.settle()
        return result.results

    def refused(self, action: str, unit: str = LEADER, **params: object) -> str:
        """Run an action that must fail, and return its failure message."""
        result = self.ask(action, unit, **params)
        assert result.failed, f"{action} on {unit} was not refused: {result.results}"
        self.cloud.settle()
        return result.message

    def upgrade(self, *units: str, release: str | None = None) -> None:
        """Upgrade these units one at a time, with the stock charms' `openstack-upgrade`."""
        release = release or self.cloud.layout.target
        for unit in units:
            app = unit.partition("/")[0]
            self.refresh_by_channel(app, release)
            self.configure(app, openstack_origin=self.cloud.origin(release))
            self.run("openstack-upgrade", unit)

    def paste(self, command: str) -> None:
        """Run a `juju` command exactly as the docs or a plan print it, and assert that it succeeds."""
        program, *words = shlex.split(command)
        assert program == "juju", command
        output = self.juju.cli(*(str(self.cloud.charm()) if w == f"./{APP}.charm" else w for w in words))
        assert not FAILED_ACTION.search(output), f"{command}\n{output}"
        self.cloud.settle()

    def units(self, *apps: str) -> list[str]:
        """Return the names of these applications' units, with each application's leader first."""
        status = self.juju.status()
        ordered = (
            sorted(status.apps[app].units.items(), key=lambda item: not item[1].leader) for app in apps
        )
        return [name for units in ordered for name, _ in units]

    def ours(self, unit: str) -> str:
        """Return the name of the nova-rpc-pin unit beside this principal unit."""
        (name,) = self._ours_beside(unit)
        return name

    def _ours_beside(self, unit: str) -> dict[str, jubilant.statustypes.UnitStatus]:
        apps = self.juju.status().apps
        beside = apps[unit.partition("/")[0]].units[unit].subordinates.items()
        return {name: each for name, each in beside if apps[name.partition("/")[0]].charm_name == APP}

    def status(self, app: str = APP) -> str:
        found = self.juju.status().apps[app].app_status
        return f"{found.current}: {found.message}"

    def statuses(self) -> str:
        """Return the status of every application, for a failure message."""
        return "\n".join(f"{app}: {self.status(app)}" for app in self.juju.status().apps)

    def status_beside(self, unit: str) -> str:
        (ours,) = self._ours_beside(unit).values()
        return f"{ours.workload_status.current}: {ours.workload_status.message}"

    def history(self, unit: str = LEADER) -> list[str]:
        """Return the lines of the history from `rpc-status`, without their timestamps."""
        lines = self.ask("rpc-status", unit, format="history").results.get("history", "").splitlines()
        return [line.partition("  ")[2] for line in lines]

    def logged(self, unit: str) -> list[str]:
        """Return the level and text of each line that our unit beside this principal has logged, without timestamps."""
        log = self.juju.cli("debug-log", "--replay", "--no-tail", "--include", self.ours(unit))
        return [f"{level} {text}" for level, text in _LOGGED.findall(log)]

    def caps(self, *units: str) -> set[str | None]:
        """Return the caps that these units' running services say that they have loaded."""
        return {cap for unit in units for cap in self.cloud.loaded_caps(unit).values()}

    def runs(self, *units: str) -> dict[tuple[str, str], str | None]:
        """Return an identifier of each service's current run. Compare two results to see whether anything restarted."""
        return {
            (unit, name): found.run for unit in units for name, found in self.cloud.services(unit).items()
        }
