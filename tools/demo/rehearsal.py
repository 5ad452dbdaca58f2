"""Let an operator type the runbook's commands against a simulated cloud. `make rehearse` runs this."""

from __future__ import annotations

import io
import shlex
import sys
from unittest import mock

from nova_rpc_pin.errors import InputError
from rigs.cloud import Layout
from rigs.operator import APP, Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.terminal import terminal
from rigs.workstation import SimulatedWorkstation

LAYOUT = Layout("bobcat", "caracal", controllers=2)
GREETING = """\
This is a simulated Bobcat cloud with two controllers and three computes. Nothing real is changed.
Type one `juju` or `nova-rpc-pin` command on each line, and press Ctrl-D to end. Any other line runs in a real shell.
Here `juju status` needs --format=json, `upgrade` needs --yes and takes no pipe, and the charm is already built.
Time is simulated, so `upgrade` ends within seconds. After each line you see the charm's status.
This cloud has no database charm and no Charmhub, so the backup and the charms' refresh are left out.
The commands of --before-host and --after-host are not run, and count as successful."""


def run(cloud: SimulatedCloud, line: str) -> tuple[int | None, str]:
    """Run one line and let the cloud settle. Return the line's exit code and output.

    `upgrade` runs in this process, because its waits must advance the simulated clock.
    """
    if line.split()[:2] == [APP, "upgrade"]:
        code, output = _upgrade(cloud, line)
    else:
        with terminal(cloud) as shell, shell.start(line) as process:
            output = process.stdout.read()
        code = process.returncode
    cloud.settle()
    return code, output


def _upgrade(cloud: SimulatedCloud, line: str) -> tuple[int | None, str]:
    try:
        # The output is shown only at the end, so a question would go unseen. Without a terminal, none is asked.
        with mock.patch("sys.stdin", io.StringIO()):
            ended = SimulatedWorkstation(cloud).upgrade(*shlex.split(line)[2:])
    except SystemExit as refusal:  # argparse has printed its message.
        return int(refusal.code or 0), ""
    except (InputError, ValueError) as error:
        return 2, f"{APP}: {error}\n"
    return ended.code, ended.out + ended.err


def main() -> None:
    print(GREETING)
    with simulated_cloud(LAYOUT) as cloud:
        print("\n$ ", end="", flush=True)
        for line in sys.stdin:
            if not sys.stdin.isatty():
                print(line.rstrip())
            code, output = run(cloud, line)
            print(output, end="")
            status = f"; status: {Operator(cloud).status()}" if APP in cloud.model.apps else ""
            print(f"[exit code {code}{status}]\n\n$ ", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
