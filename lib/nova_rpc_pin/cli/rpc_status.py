"""The parser for the output of `rpc-status format=json`, either bare or as `juju` prints it in any format."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, Iterable, Iterator, Mapping, Sequence

from ..errors import InputError
from ..openstack.projects import PROJECTS
from ..openstack.releases import BY_NAME
from ..plan.progress import DataMigrationState, Flag, Progress, ProjectState, UnitState
from ..protocol.options import Options, parse_batch_size, parse_names, parse_share
from ..protocol.order import Goal, Stage
from ..protocol.rollout.harm import Harm
from ..text import printable
from . import status_file

Page = Mapping[str, Any]  # One page of the output, keyed by project name.

_START = re.compile(r"^(?:\{|status:|[a-z0-9/-]+:[ \t]*$)", re.MULTILINE)
_NOT_IT = "it is not the output of `rpc-status format=json`"
_FLAGS = {flag.value: flag for flag in Flag}


def page_in(text: str) -> Page:
    """Return the page of `rpc-status` output in this text.

    A shell prompt, and the lines in which Juju says that it is waiting, may come before it.
    """
    if not text.strip():
        raise InputError("it is empty")
    text = "\n".join(text.replace("\xa0", " ").splitlines())
    start = _START.search(text)
    if start is None:
        raise InputError(_NOT_IT)
    try:
        rest = text[start.start() :]
        found = _json(rest) if rest.startswith("{") else status_file.load_yaml(_before_the_prompt(rest))
        if len(found) == 1 and not found.keys() & {"status", *PROJECTS}:
            found = next(iter(found.values()))["results"]  # Juju nests the results under the unit's name.
        page = _json(found["status"]) if "status" in found else found
        if not all(isinstance(page[name], dict) for name in page) or not page:
            raise InputError(_NOT_IT)
        return page
    except (AttributeError, KeyError, TypeError):
        raise InputError(_NOT_IT) from None


def _json(text: str) -> Any:
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        raise InputError("its JSON is cut short or damaged") from None


def _before_the_prompt(text: str) -> str:
    first, *rest = text.splitlines()
    end = next((at for at, line in enumerate(rest) if line[:1].strip()), len(rest))
    return "\n".join([first, *rest[:end]])


def count(page: Page) -> int:
    """Return the total number of pages, as this page gives it."""
    with _refusing_other_shapes():
        return max(int(project["pages"]) for project in page.values())


def read(pages: Sequence[Page]) -> Progress:
    with _refusing_other_shapes():
        progress, given = _progress(pages), {project["page"] for page in pages for project in page.values()}
        missing = next((number for number in range(1, count(pages[0]) + 1) if number not in given), None)
    if missing:
        raise InputError(f"rpc-status has {count(pages[0])} pages, and `page={missing}` is missing")
    return progress


def read_first(page: Page) -> Progress:
    """Return the progress from the first page alone, which has every cloud-wide fact but only some of the units."""
    with _refusing_other_shapes():
        return _progress([page])


@contextlib.contextmanager
def _refusing_other_shapes() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InputError(_NOT_IT) from None


def _progress(pages: Sequence[Page]) -> Progress:
    names = [name for name in PROJECTS if name in pages[0]]
    if any("migration" not in page[name] and "summary" in page[name] for page in pages for name in names):
        raise InputError("this rpc-status is from an earlier revision of the charm: refresh it")
    if not names:
        raise InputError(_NOT_IT)
    return Progress({name: _project([page[name] for page in pages]) for name in names})


def _project(pages: list[Mapping[str, Any]]) -> ProjectState:
    first = pages[0]
    units = (unit_state(entry) for page in pages for entry in page["units"])
    pin, roll, upgrade = first["pin"], first["roll"] or {}, first.get("upgrade") or {}
    options = Options(
        batch_size=parse_batch_size(str(first["batch-size"])),
        max_share=parse_share(str(first.get("max-share", Options.max_share))),
        excluded=parse_names(",".join(first.get("excluded-hosts", ()))),
    )
    return ProjectState(
        {state.unit: state for state in units},
        status=str(first["status"]),
        summary=printable(str(first["summary"]), 1000),
        pin=_number(pin["release"]) if pin else 0,
        goal=Goal(roll["goal"]) if roll else None,
        stage=Stage(roll["stage"]) if roll else None,
        migration=DataMigrationState(first["migration"]),
        in_turn=_names(roll.get("in-turn", ())),
        failed=_names(roll.get("failed", ())),
        stuck=_names(roll.get("stuck", ())),
        options=options,
        uniform=_number(first.get("uniform") or ""),
        is_upgrading=bool(upgrade),
        proven={str(app): int(count) for app, count in upgrade.get("proven", {}).items()},
        still_listed=_names(first.get("excluded-but-listed", ())),
        switched_on=_names(first.get("switched-on", ())),
        harmed=harms(first.get("harmed", ())),
        guests=None if first.get("guests") is None else int(first["guests"]),
        revision=int(first.get("revision", 1)),
    )


def _names(entries: Iterable[Any]) -> tuple[str, ...]:
    return tuple(printable(str(entry)) for entry in entries)


def harms(entries: Iterable[Mapping[str, Any]]) -> tuple[tuple[str, Harm], ...]:
    def read(entry: Mapping[str, Any]) -> tuple[str, Harm]:
        unit, *words = _names(entry[key] for key in ("unit", "guest", "project", "action", "outcome"))
        return unit, Harm(int(entry["at"]), *words)

    return tuple(map(read, entries))


def unit_state(entry: Mapping[str, Any]) -> UnitState:
    """Parse one unit's entry. Unknown flags are ignored, since a later revision of the charm may add more."""
    flags = frozenset(_FLAGS[word] for word in entry["flags"] if word in _FLAGS)
    if entry.get("counted"):
        flags -= {Flag.EXCLUDED}  # An excluded unit counts again if it is running an old release.
    return UnitState(
        printable(str(entry["unit"])),
        _number(entry["installed"]),
        flags,
        printable(str(entry.get("host", ""))),
        _names(entry.get("groups", ())),
        bool(entry.get("out-of-service")),
        bool(entry.get("disabled")),
        printable(str(entry.get("cell", ""))),
        bool(entry.get("unfinished")),
    )


def _number(release: str) -> int:
    return BY_NAME[release].number if release in BY_NAME else 0
