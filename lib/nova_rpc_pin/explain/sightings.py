"""A sighting is a place where a record has an error's wording, with what the prefix and the traceback say of it."""

from __future__ import annotations

import enum
import re
from typing import Iterable, Iterator, Mapping, NamedTuple

from ..openstack.versions import Version
from . import apis, wordings
from .records import Record, Source

_PROJECTS = "|".join(apis.PROJECTS)
_PROJECT_IN_NAME = re.compile(rf"(?:^|[\s/]|unit-)({_PROJECTS})(?![a-z])")
# The path of a frame names the package, or else the environment that holds it.
_PACKAGE = re.compile(rf"(?:^|-packages/|/opt/stack/(?:new/)?)({_PROJECTS})/")
_ENVIRONMENT = re.compile(rf"/({_PROJECTS})[-/]")
_PYTHON = re.compile(r"/python([0-9]\.[0-9]{1,2})/")
_FRAME = 'File "{path}", line {line}, in {method}'
_REMOTE = re.compile(r"Remote\s+error|_Remote\b")
_DISPATCHERS = (
    "oslo_messaging.rpc.",
    "oslo.messaging.rpc.",
    "oslo_messaging._drivers.",
    "oslo.messaging._drivers.",
)


class Side(enum.Enum):
    """This says whose log tells of a message that was refused."""

    RECEIVER = "receiver"
    SENDER = "sender"


class Place(NamedTuple):
    """This holds what the frames before an error say."""

    project: str | None
    client: str | None = (
        None  # This is the last RPC client that the call went through, and `method` is its method.
    )
    method: str | None = None
    python: Version | None = None
    parses_cap: bool = False  # This is true if the innermost frame is the one that reads a cap.


class Sighting(NamedTuple):
    wording: wordings.Wording
    fields: Mapping[str, str]
    place: Place
    method: str | None  # This is set only for a method that `apis` lists.
    line: str  # The sighting begins on this line, by which a repeat is told from an echo.
    functions: frozenset[str]  # These are the functions in its traceback.
    logger: str


def project_in(name: str) -> str | None:
    """Return the project in a prefix or a file's name. The last one counts, as a program follows its host."""
    found = _PROJECT_IN_NAME.findall(name)
    return found[-1] if found else None


def project_of(source: Source) -> str | None:
    return project_in(source.logger or "") or project_in(source.prefix)


def side_of(record: Record) -> Side | None:
    if _REMOTE.search(record.text):
        return Side.SENDER
    return Side.RECEIVER if (record.source.logger or "").startswith(_DISPATCHERS) else None


def sightings(record: Record) -> Iterator[Sighting]:
    found = [
        (match, wording) for match, wording in wordings.search(record.text) if match.start() in record.own
    ]
    if not found:
        return
    frames = list(wordings.pattern(_FRAME).finditer(record.text))
    # The first line of a record may repeat the error, ahead of the frames that tell whose it is.
    first = next(filter(None, map(_project_of_frame, frames)), None)
    place = Place(first or project_of(record.source))
    steps = sorted([*found, *((frame, None) for frame in frames)], key=lambda step: step[0].start())
    tracebacks = _tracebacks(steps)
    for match, wording in steps:
        if wording is None:
            place = _after(match, place)
            continue
        spelled = {name: text for name, text in match.groupdict().items() if name != "gap"}
        fields = {**wording.implies, **spelled}
        yield Sighting(
            wording=wording,
            fields={name: text.replace("\n", "") for name, text in fields.items()},
            place=place,
            method=_listed(fields.get("method", "")),
            line=_line_at(match.start(), record.text),
            functions=next(tracebacks),
            logger=record.source.logger or "",
        )


def _tracebacks(steps: Iterable[tuple[re.Match[str], wordings.Wording | None]]) -> Iterator[frozenset[str]]:
    """Yield the functions of the frames before each error, or of those after it if it comes ahead of all frames."""
    runs: list[set[str]] = [set()]
    for match, wording in steps:
        if wording:
            runs.append(set())
        else:
            runs[-1].update(_readings(match["method"]))
    functions = next(filter(None, runs), set())
    for run in runs[:-1]:
        functions = run or functions
        yield frozenset(functions)


def _line_at(position: int, text: str) -> str:
    before, after = text[max(0, position - 200) : position], text[position : position + 200]
    return before.rpartition("\n")[2] + after.partition("\n")[0]


def _after(frame: re.Match[str], place: Place) -> Place:
    path = wordings.squashed(frame["path"])
    python = _PYTHON.search(path)
    place = place._replace(
        project=_project_of_frame(frame) or place.project,
        python=Version.parse(python[1]) if python else None,
        parses_cap=frame["method"].replace("\n", "").startswith(wordings.CAP_PARSER),
    )
    if client := next((api.client for api in apis.APIS if api.client and path.endswith(api.client)), None):
        return place._replace(client=client, method=_listed(frame["method"]) or place.method)
    # Between a client and its error there are only libraries. More of a service's code is another traceback.
    return place._replace(client=None, method=None) if _PACKAGE.search(path) else place


def _project_of_frame(frame: re.Match[str]) -> str | None:
    path = wordings.squashed(frame["path"])
    found = _PACKAGE.search(path) or _ENVIRONMENT.search(path)
    return found[1] if found else None


def _readings(name: str) -> tuple[str, ...]:
    """A line break may be inside a name, or may part it from another word."""
    return (name.replace("\n", ""), *name.split("\n"))


def _listed(method: str) -> str | None:
    return next((reading for reading in _readings(method) if reading in apis.METHODS), None)
