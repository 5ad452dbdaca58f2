"""This module defines the command's arguments and their help texts."""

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
_FORMAT_HELP = "Print the result in this format. Default: text."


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
    add("--model", "-m", metavar="M", help="Upgrade Nova in this Juju model. Default: the current model.")
    for flag, does in (
        ("--only", "Upgrade only these computes, named by unit, host, application or zone."),
        ("--skip", "Leave out these computes. The pin stays on until they are upgraded."),
        (
            "--restart-anyway",
            "Stop these computes after a minute, even if they are still busy or their guests cannot be locked.",
        ),
    ):
        add(
            flag, action="append", default=[], metavar="NAMES", help=f"{does} Separate the names with commas."
        )
    add(
        "--pause-after",
        choices=("none", "first", "each", "canary", "computes"),
        default="none",
        help="Stop after the first wave of hosts (first), after every wave (each), after one compute (canary), "
        "or after all computes and before the unpin (computes). Default: none.",
    )
    add(
        "--max-failures",
        type=_count,
        default=0,
        metavar="N",
        help="Continue until more than N computes have failed. Default: 0.",
    )
    add(
        "--until",
        metavar="TIME",
        help="Start no host that is expected to finish after this time, such as 05:30 or 2026-03-01T05:30Z.",
    )
    for flag, when in (
        ("--before-host", "before each host is drained"),
        ("--after-host", "once each host is back in service"),
    ):
        add(
            flag,
            metavar="COMMAND",
            help=f"Run this shell command {when}. If it fails, the host counts as failed.",
        )
    add(
        "--empty-hosts",
        action="store_true",
        help="Live-migrate each compute's guests to other hosts before the compute stops.",
    )
    add(
        "--unmovable",
        choices=("keep", "cold", "skip-host"),
        help="With --empty-hosts, choose what to do about a guest that cannot be live-migrated: leave it on its "
        "host (keep), cold-migrate it (cold), or leave its host out (skip-host). Default: keep.",
    )
    add(
        "--abort-after",
        type=_count,
        metavar="SECONDS",
        help="With --empty-hosts, abort a live migration that makes no progress for this long. Default: 600.",
    )
    add(
        "--reboot",
        action="store_true",
        help="With --empty-hosts, reboot each empty compute before it returns to service.",
    )
    add(
        "--os-cloud",
        metavar="NAME",
        help="With --empty-hosts, use this cloud from clouds.yaml. Default: the OS_* environment variables.",
    )
    add(
        "--format",
        choices=("text", "json"),
        default="text",
        help="With json, print one event on each line. Default: text.",
    )
    add("--yes", "-y", action="store_true", help="Do not ask for confirmation.")
    add("--dry-run", action="store_true", help="Show the plan, and change nothing.")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="nova-rpc-pin",
        description="Plan and run a rolling upgrade of Nova, with its RPC version capped while the cloud is mixed.",
        epilog=f"examples:\n{_PLAN}{_UPGRADE}{_EXPLAIN}{_PIN}{_UNPIN}{_RELEASE}\n"
        "The exit code is 0 for success, and 2 for input that cannot be used. It is 1 if a plan\n"
        "is blocked, an upgrade has stopped, or a log has no finding.",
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
        "plan", "Say whether an upgrade is allowed, and list its steps. This changes nothing.", _PLAN
    )
    source = planning.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--from",
        dest="source",
        metavar="RELEASE",
        help="Plan an upgrade from this release, without reading a status.",
    )
    source.add_argument(
        "status",
        nargs="?",
        metavar="STATUS_FILE",
        help="Read the output of `juju status`, in any format, from this file. Use - for standard input.",
    )
    planning.add_argument(
        "--rpc-status",
        action="append",
        default=[],
        metavar="FILE",
        help="Read the output of the action `rpc-status format=json` from this file, and list only the steps "
        "that remain. Give this option once for each page.",
    )
    planning.add_argument("--format", choices=("text", "json"), default="text", help=_FORMAT_HELP)

    upgrading = command(
        "upgrade", "Upgrade Nova through `juju`, or continue where an earlier run stopped.", _UPGRADE
    )
    for each in (planning, upgrading):
        each.add_argument(
            "--to",
            required=True,
            metavar="RELEASE",
            help="Name the target release, such as caracal, 2024.1 or 2024.1/stable.",
        )
        each.add_argument(
            "--batch-size",
            metavar="N",
            help="Take at most this many computes out of service at once. Give a count or a percentage.",
        )
        each.add_argument(
            "--origin",
            help="Use this openstack-origin, for a private mirror. An example is "
            "'deb http://mirror {series}-updates/{release} main'.",
        )
    _add_choices_of_upgrade(upgrading)

    explaining = command(
        "explain", "Explain the version errors in logs, and how to fix them. This changes nothing.", _EXPLAIN
    )
    explaining.add_argument(
        "logs",
        nargs="*",
        metavar="PATH",
        help="Read this log, directory, or tar, zip, gzip, xz or bzip2 file. With - or no path, "
        "read standard input.",
    )
    explaining.add_argument("--format", choices=("text", "json"), default="text", help=_FORMAT_HELP)

    pinning = command(
        "pin", "Pin a configuration file to a release, overriding any cap that it already sets.", _PIN
    )
    pinning.add_argument(
        "release", metavar="RELEASE", help="Name the oldest release that any service still runs."
    )
    for editing in (pinning, command("unpin", "Restore a file that `pin` has edited.", _UNPIN)):
        editing.add_argument(
            "--config-file",
            required=True,
            metavar="F",
            help="Edit this file, such as nova.conf or ironic.conf.",
        )

    finding = command(
        "beside", "Print each unit's nova-rpc-pin subordinate, from `juju status` on standard input.", _BESIDE
    )
    finding.add_argument(
        "units",
        nargs="+",
        metavar="UNIT",
        help="Name a principal unit, or an application for all of its units that are up.",
    )

    naming = command("release", "Print the OpenStack release that a package version belongs to.", _RELEASE)
    naming.add_argument(
        "project", choices=sorted(PROJECTS), type=str.lower, help="Name the project of the package."
    )
    naming.add_argument("version", metavar="VERSION", help="Give the package's version as dpkg shows it.")
    return top
