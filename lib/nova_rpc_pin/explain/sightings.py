"""Find the known error messages in a log record. Each match, with its prefix and traceback, is a `Sighting`."""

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
    """Whether a refused RPC message was logged by its receiver or by its sender."""

    RECEIVER = "receiver"
    SENDER = "sender"


class CallSite(NamedTuple):
    """What the traceback frames before an error say about where it was raised."""

    project: str | None
    # The last RPC client that the call went through. `method` is the method of that client.
    client: str | None = None
    method: str | None = None
    python: Version | None = None
    parses_cap: bool = False  # True if the innermost frame is the one that parses a cap.


class Sighting(NamedTuple):
    wording: wordings.Wording
    fields: Mapping[str, str]
    place: CallSite
    method: str | None  # The RPC method that the error names, if `apis` lists it.
    line: str  # The line on which the match begins. A second match on an identical line is a second error.
    functions: frozenset[str]  # The functions in the error's traceback.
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
    place = CallSite(first or project_of(record.source))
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


def _after(frame: re.Match[str], place: CallSite) -> CallSite:
    path = wordings.squashed(frame["path"])
    python = _PYTHON.search(path)
    place = place._replace(
        project=_project_of_frame(frame) or place.project,
        python=Version.parse(python[1]) if python else None,
        parses_cap=frame["method"].replace("\n", "").startswith(wordings.CAP_PARSER),
    )
    if client := next((api.client for api in apis.APIS if api.client and path.endswith(api.client)), None):
        return place._replace(client=client, method=_listed(frame["method"]) or place.method)
    # Only library frames lie between a client and its error, so a frame of a service belongs to another traceback.
    return place._replace(client=None, method=None) if _PACKAGE.search(path) else place


def _project_of_frame(frame: re.Match[str]) -> str | None:
    path = wordings.squashed(frame["path"])
    found = _PACKAGE.search(path) or _ENVIRONMENT.search(path)
    return found[1] if found else None


def _readings(name: str) -> tuple[str, ...]:
    """Return each way to read a name that was wrapped: as one word, or as the separate words on its lines."""
    return (name.replace("\n", ""), *name.split("\n"))


def _listed(method: str) -> str | None:
    return next((reading for reading in _readings(method) if reading in apis.METHODS), None)
