"""Arguments in, and an exit code out: 0, 1 for a blocked plan, or 2 for input that cannot be used."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import os
import shutil
import sys
from typing import Iterator, NoReturn, Sequence

from ..errors import InputError
from ..openstack.projects import PROJECTS
from ..openstack.releases import parse_release
from ..plan import juju_status, planner
from ..text import printable
from ..views import plans
from . import status_file

_PLAN = """\
  juju status | nova-rpc-pin plan --to caracal -
  nova-rpc-pin plan --to 2024.1 status.json --format json
  nova-rpc-pin plan --from yoga --to zed
"""
_PIN = "  nova-rpc-pin pin epoxy --config-file /etc/nova/nova.conf\n"
_UNPIN = "  nova-rpc-pin unpin --config-file /etc/nova/nova.conf\n"
_RELEASE = "  nova-rpc-pin release nova 3:29.0.1-0ubuntu1\n"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _version() -> str:
    try:
        return importlib.metadata.version("nova-rpc-pin")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nova-rpc-pin",
        description="Plan a rolling upgrade of Nova, and cap its RPC version for as long as the cloud is mixed.",
        epilog=f"examples:\n{_PLAN}{_PIN}{_UNPIN}{_RELEASE}\nexit code: 0, 1 for a blocked plan, 2 for bad input",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nova-rpc-pin {_version()}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str, examples: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=does,
            description=does,
            epilog=f"examples:\n{examples}",
            formatter_class=parser.formatter_class,
        )

    planning = command(
        "plan", "say whether an upgrade is allowed, and give its steps; changes nothing", _PLAN
    )
    planning.add_argument(
        "--to", required=True, metavar="RELEASE", help="such as caracal, 2024.1 or 2024.1/stable"
    )
    source = planning.add_mutually_exclusive_group(required=True)
    source.add_argument("--from", dest="source", metavar="RELEASE", help="plan without a status")
    source.add_argument(
        "status", nargs="?", metavar="STATUS_FILE", help="`juju status` in any format, or - for stdin"
    )
    planning.add_argument("--format", choices=("text", "json"), default="text")

    pinning = command(
        "pin", "pin a configuration file to a release, overriding any value that is there", _PIN
    )
    pinning.add_argument("release", metavar="RELEASE", help="the oldest release that any service still runs")
    for editing in (pinning, command("unpin", "restore a file that `pin` has edited", _UNPIN)):
        editing.add_argument("--config-file", required=True, metavar="F", help="nova.conf, or ironic.conf")

    naming = command("release", "print the release of a package's version", _RELEASE)
    naming.add_argument("project", choices=sorted(PROJECTS), type=str.lower)
    naming.add_argument("version", metavar="VERSION", help="as dpkg shows it")
    return parser


@contextlib.contextmanager
def _about(path: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    name = "standard input" if path == "-" else path
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _plan(options: argparse.Namespace) -> planner.Plan:
    target = parse_release(options.to)
    if options.status is None:
        return planner.from_release(parse_release(options.source), target)
    with _about(options.status):
        with (
            contextlib.nullcontext(sys.stdin.buffer) if options.status == "-" else open(options.status, "rb")
        ) as file:
            data = file.read(status_file.MAX_BYTES + 1)
        if len(data) > status_file.MAX_BYTES:
            raise InputError(f"it is over the limit of {status_file.MAX_BYTES // 2**20} MiB")
        return planner.from_status(status_file.parse(data.decode("utf-8-sig", "replace")), target)


def _run(options: argparse.Namespace) -> tuple[int, str]:
    if options.command == "plan":
        found = _plan(options)
        width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else None
        text = plans.as_json(found) if options.format == "json" else plans.as_text(found, width)
        return (1 if found.blockers else 0), text
    if options.command == "release":
        releases = juju_status.candidates(PROJECTS[options.project], options.version)
        if len(releases) > 1:
            raise InputError(juju_status.ambiguity(options.version, releases))
        return 0, releases[0].name

    from . import edit  # Only this needs Jinja2.

    release = parse_release(options.release) if options.command == "pin" else None
    with _about(options.config_file):
        return 0, edit.pin(release, options.config_file) if release else edit.unpin(options.config_file)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        code, text = _run(_parser().parse_args(argv))
    except InputError as error:
        print(f"nova-rpc-pin: {printable(str(error), 1000)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    try:
        print(text, flush=True)
    except BrokenPipeError:  # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code
