"""This module runs the subcommand that the arguments name, and returns the exit code.

The exit code is 0 for success, and 1 for a blocked plan, a stopped upgrade or a log with no finding. It is 2 for input
that cannot be used, and 130 if Ctrl-C ends the command.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from typing import Callable, Iterator, Sequence

from ..errors import InputError
from ..openstack.charms import parse_origin
from ..openstack.projects import PROJECTS
from ..openstack.releases import parse_release
from ..plan import juju_status, planner, route
from ..plan.progress import Progress
from ..plan.upgrade import Choices
from ..protocol.options import parse_batch_size
from ..text import printable, quoted
from ..views import plans
from . import arguments, output, rpc_status, status_file


@contextlib.contextmanager
def _about(path: str) -> Iterator[None]:
    """Turn an OS or input error in the block into an `InputError` that begins with the file's name."""
    name = "standard input" if path == "-" else path
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read(path: str) -> str:
    if path == "-" and sys.stdin is None:
        raise InputError("it is closed")
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        data = file.read(status_file.MAX_BYTES + 1)
    if len(data) > status_file.MAX_BYTES:
        raise InputError(f"it is over the limit of {status_file.MAX_BYTES // 2**20} MiB")
    return data.decode("utf-8-sig", "replace")


def _progress(paths: list[str]) -> Progress:
    pages = []
    for path in paths:
        with _about(path):
            pages.append(rpc_status.page_in(_read(path)))
    if not pages:
        return Progress()
    with _about(paths[0]):
        return rpc_status.read(pages)


def _plan(options: argparse.Namespace) -> int:
    target = parse_release(options.to)
    if options.status is None and (options.rpc_status or options.batch_size or options.origin):
        raise InputError("--rpc-status, --batch-size and --origin need a status, in place of --from")
    if options.status is None:
        plan = planner.from_release(parse_release(options.source), target)
    else:
        size = None if options.batch_size is None else parse_batch_size(options.batch_size)
        choices = Choices(size, origin=None if options.origin is None else parse_origin(options.origin))
        progress = _progress(options.rpc_status)
        with _about(options.status):
            plan = route.plan(status_file.parse(_read(options.status)), progress, target, choices)
    output.say(plans.as_json(plan) if options.format == "json" else plans.as_text(plan, output.width()))
    return 1 if plan.blockers else 0


def _upgrade(options: argparse.Namespace) -> int:
    from .upgrade import command
    from .upgrade.juju.workstation import Workstation

    return command.upgrade(options, Workstation())


def _explain(options: argparse.Namespace) -> int:
    from .explain import logs  # This import is late because the packed charm leaves the module out.

    return logs.explain(options)


def _beside(options: argparse.Namespace) -> int:
    with _about("-"):
        status = status_file.parse(_read("-"))
    names = []
    for name in options.units:
        of_application = [u for u in status.application(name).units if u.reachable and "/" not in name]
        for unit in of_application or [status.unit(name.rstrip("*"))]:
            ours = unit and status.subordinate(unit, juju_status.OURS)
            if not ours:
                who = quoted(unit.name if unit else name)
                raise InputError(f"this status shows no unit of {juju_status.OURS} beside {who}")
            names.append(ours.name)
    output.say(" ".join(names))
    return 0


def _release(options: argparse.Namespace) -> int:
    releases = juju_status.candidates(PROJECTS[options.project], options.version)
    if len(releases) > 1:
        raise InputError(juju_status.ambiguity(options.version, releases))
    output.say(releases[0].name)
    return 0


def _edit(options: argparse.Namespace) -> int:
    from . import edit  # This import is late because only `pin` and `unpin` need Jinja2.

    release = parse_release(options.release) if options.command == "pin" else None
    with _about(options.config_file):
        told = edit.pin(release, options.config_file) if release else edit.unpin(options.config_file)
    output.say(told)
    return 0


_COMMANDS: dict[str, Callable[[argparse.Namespace], int]] = {
    "plan": _plan,
    "upgrade": _upgrade,
    "explain": _explain,
    "beside": _beside,
    "release": _release,
    "pin": _edit,
    "unpin": _edit,
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = arguments.parser().parse_args(argv)
        return _COMMANDS[options.command](options)
    except InputError as error:
        output.complain(printable(str(error), 1000))
        return 2
    except KeyboardInterrupt:
        return 130
