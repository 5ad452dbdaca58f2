"""The command's arguments and its help."""

from __future__ import annotations

import argparse
import importlib.metadata
from typing import NoReturn

from ..errors import InputError
from ..openstack.projects import PROJECTS
from ..text import quoted

_PLAN = """\
  juju status | nova-rpc-pin plan --to caracal -
  nova-rpc-pin plan --to 2024.1 status.json --format json
  nova-rpc-pin plan --to caracal status.json --rpc-status rpc-status.yaml
  nova-rpc-pin plan --from yoga --to zed
"""
_UPGRADE = """\
  nova-rpc-pin upgrade --to caracal --dry-run
  nova-rpc-pin upgrade --to caracal --model openstack --batch-size 5 --pause-after canary
  nova-rpc-pin upgrade --to caracal --only zone1 --until 05:00 --after-host ./check-guests
  nova-rpc-pin upgrade --to caracal --empty-hosts --os-cloud admin --reboot
"""
_EXPLAIN = """\
  nova-rpc-pin explain /var/log/nova
  nova-rpc-pin explain sosreport-*.tar.xz juju-crashdump-*.tar.xz
  journalctl -u nova-conductor | nova-rpc-pin explain --format json
"""
_PIN = "  nova-rpc-pin pin epoxy --config-file /etc/nova/nova.conf\n"
_UNPIN = "  nova-rpc-pin unpin --config-file /etc/nova/nova.conf\n"
_BESIDE = "  juju status --format=json | nova-rpc-pin beside nova-compute/0 nova-compute/1\n"
_RELEASE = "  nova-rpc-pin release nova 3:29.0.1-0ubuntu1\n"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _version() -> str:
    try:
        return importlib.metadata.version("nova-rpc-pin")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a count")
    return int(text)


def _add_choices_of_upgrade(upgrading: argparse.ArgumentParser) -> None:
    add = upgrading.add_argument
    add("--model", "-m", metavar="M", help="the Juju model (default: the current one)")
    for flag, does in (
        ("--only", "take no computes but these units, hosts, applications or zones"),
        ("--skip", "leave out these computes, which then hold the pin"),
        ("--restart-anyway", "stop these computes after a minute even if they are still busy"),
    ):
        add(flag, action="append", default=[], metavar="NAMES", help=f"{does}; separate the names by commas")
    add(
        "--pause-after",
        choices=("none", "first", "each", "canary", "computes"),
        default="none",
        help="stop after the first wave, after each, after one compute, or after all of them and before the unpin",
    )
    add("--max-failures", type=_count, default=0, metavar="N", help="go on until more computes have failed")
    add(
        "--until", metavar="TIME", help="begin no host that would end after this: 05:30, or 2026-03-01T05:30Z"
    )
    for flag, when in (("--before-host", "before each host is drained"), ("--after-host", "once it is back")):
        add(flag, metavar="COMMAND", help=f"a shell command to run {when}; its failure is the host's")
    add("--empty-hosts", action="store_true", help="live-migrate each compute's guests away before it stops")
    add(
        "--unmovable",
        choices=("keep", "cold", "skip-host"),
        help="leave a guest that cannot move live where it is (the default), move it cold, or skip its host",
    )
    add(
        "--abort-after",
        type=_count,
        metavar="SECONDS",
        help="abort a live migration with no progress (default 600)",
    )
    add("--reboot", action="store_true", help="reboot each compute that is empty, before it returns")
    add("--os-cloud", metavar="NAME", help="the cloud in clouds.yaml (default: the OS_* variables)")
    add("--format", choices=("text", "json"), default="text", help="json gives one event on each line")
    add("--yes", "-y", action="store_true", help="do not ask")
    add("--dry-run", action="store_true", help="show the plan, and change nothing")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="nova-rpc-pin",
        description="Plan and run a rolling upgrade of Nova, with its RPC version capped while the cloud is mixed.",
        epilog=f"examples:\n{_PLAN}{_UPGRADE}{_EXPLAIN}{_PIN}{_UNPIN}{_RELEASE}\n"
        "exit code: 0, 1 when blocked or stopped or when a log has no finding, 2 for bad input",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"nova-rpc-pin {_version()}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str, examples: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=does,
            description=does,
            epilog=f"examples:\n{examples}",
            formatter_class=top.formatter_class,
        )

    planning = command(
        "plan", "say whether an upgrade is allowed, and give its steps; changes nothing", _PLAN
    )
    source = planning.add_mutually_exclusive_group(required=True)
    source.add_argument("--from", dest="source", metavar="RELEASE", help="plan without a status")
    source.add_argument(
        "status", nargs="?", metavar="STATUS_FILE", help="`juju status` in any format, or - for stdin"
    )
    planning.add_argument(
        "--rpc-status",
        action="append",
        default=[],
        metavar="FILE",
        help="the output of the action `rpc-status format=json`, so that only the remaining steps are given; "
        "once for each page",
    )
    planning.add_argument("--format", choices=("text", "json"), default="text")

    upgrading = command(
        "upgrade", "upgrade Nova through `juju`, or go on where an earlier run stopped", _UPGRADE
    )
    for each in (planning, upgrading):
        each.add_argument(
            "--to", required=True, metavar="RELEASE", help="such as caracal, 2024.1 or 2024.1/stable"
        )
        each.add_argument(
            "--batch-size", metavar="N", help="the most computes out of service: a count, or a percentage"
        )
        each.add_argument(
            "--origin",
            help="the openstack-origin for a private mirror, such as "
            "'deb http://mirror {series}-updates/{release} main'",
        )
    _add_choices_of_upgrade(upgrading)

    explaining = command(
        "explain", "say what the version errors in a log mean, and what cures them; changes nothing", _EXPLAIN
    )
    explaining.add_argument(
        "logs",
        nargs="*",
        metavar="PATH",
        help="a log, a directory, or an archive in tar, zip, gzip, xz or bzip2; - or none for stdin",
    )
    explaining.add_argument("--format", choices=("text", "json"), default="text")

    pinning = command(
        "pin", "pin a configuration file to a release, overriding any value that is there", _PIN
    )
    pinning.add_argument("release", metavar="RELEASE", help="the oldest release that any service still runs")
    for editing in (pinning, command("unpin", "restore a file that `pin` has edited", _UNPIN)):
        editing.add_argument("--config-file", required=True, metavar="F", help="nova.conf, or ironic.conf")

    finding = command("beside", "print the charm's units beside these, from a status on stdin", _BESIDE)
    finding.add_argument(
        "units",
        nargs="+",
        metavar="UNIT",
        help="a unit of a principal, or an application",
    )

    naming = command("release", "print the release of a package's version", _RELEASE)
    naming.add_argument("project", choices=sorted(PROJECTS), type=str.lower)
    naming.add_argument("version", metavar="VERSION", help="as dpkg shows it")
    return top
