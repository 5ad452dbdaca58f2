"""The parser for a saved `juju status`: JSON, YAML or the table, perhaps indented, coloured or after a prompt."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator

from ..errors import InputError
from ..plan.juju_status import JujuStatus
from ..text import quoted
from . import status_document, status_table

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 50
# Each YAML node takes hundreds of bytes of memory to load. A unit has about a hundred nodes.
MAX_NODES = 3_000_000
MAX_REPEATED = 100_000  # This is roughly the number of characters that YAML aliases may add to a document.

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_JSON = re.compile(r'^[ \t]*(?=\{\s*")', re.MULTILINE)
_YAML = re.compile(r"([ \t]*)(model|machines|applications|controller):\s*$")
_YAML_KEY = re.compile(r"[a-z-]+:(\s|$)")
_TAG_DIRECTIVE = re.compile(r"(?<![^\r\n\x85\u2028\u2029\ufeff])%TAG[ \t]")
_DAMAGED = "its YAML is cut short or damaged"
_TOO_DEEP = f"its YAML is nested deeper than the limit of {MAX_DEPTH}"


def parse(text: str) -> JujuStatus:
    if "\0" in text:
        raise InputError("it is not UTF-8 text: save the output of `juju status` as that")
    if not text.strip():
        raise InputError("it is empty")
    return status_document.read(_document(_COLOUR.sub("", text).replace("\xa0", " ")))


def _document(text: str) -> Any:
    lines = [line for piece in text.split("\n") for line in piece.rstrip("\r").split("\r")]
    if start := _JSON.search(text):
        try:
            # Numbers stay text, as they do in YAML and the table. Converting a long one takes quadratic time.
            return json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(text, start.end())[0]
        except json.JSONDecodeError as error:
            is_a_message_inside_yaml = any(line.strip() == "applications:" for line in lines)
            if not is_a_message_inside_yaml:
                raise InputError(f"its JSON is cut short or damaged, at line {error.lineno}") from None
        except RecursionError:
            raise InputError("its JSON is nested too deeply") from None
    for at, line in enumerate(lines):
        if status_table.HEADING.match(line):
            return status_table.parse(lines[at:])
        if start := _YAML.match(line):
            return _yaml(lines[at:], len(start[1]))
    raise InputError("it is not the output of `juju status`, as JSON, YAML or a table")


def _yaml(lines: list[str], indent: int) -> Any:
    body = []
    for line in lines:
        if (
            line[: indent + 1].strip()
            and not _YAML_KEY.match(line, indent)
            and not line.lstrip().startswith("#")
        ):
            break  # This line is the next shell prompt.
        body.append(line[indent:])
    document = load_yaml("\n".join(body))
    _require_whole(document)
    return document


def load_yaml(text: str) -> Any:
    """Load one YAML document as dicts, lists and strings, or return None if the text has none.

    The document's size and depth are limited, so any code that walks it does a bounded amount of work.
    """
    import yaml  # This is imported late because the import takes longer than planning from a JSON status.

    # The parser compares every %TAG directive with every other, which takes quadratic time.
    if _TAG_DIRECTIVE.search(text):
        raise InputError("its YAML has a %TAG directive, which is not supported")
    # The base loader keeps `2024.1` and `18.10` as text.
    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        # Loading recurses and takes much memory, so the depth and the size are checked first.
        for count, event in enumerate(yaml.parse(text, loader)):
            if count > MAX_NODES:
                raise InputError(f"its YAML has over {MAX_NODES:,} values, which is the limit")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(_TOO_DEEP)
        document = yaml.load(text, loader)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(_damage(text, mark.line) if mark else _DAMAGED) from None
    _require_bounded(document, len(text) + MAX_REPEATED)
    return document


def _damage(text: str, at: int) -> str:
    if any(line.lstrip(" ").startswith("\t") for line in text.split("\n")[at : at + 1]):
        return f"line {at + 1} of its YAML is indented with a tab: use spaces"
    return f"{_DAMAGED}, at line {at + 1}"


def _require_bounded(document: Any, room: int) -> None:
    """Raise InputError if the document is too large or too deep once its aliases are expanded.

    An alias loads as just another reference, so a few lines can stand for a document of any size or depth.
    """
    pending = [(document, 1)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, (dict, list)):
            if depth > MAX_DEPTH:
                raise InputError(_TOO_DEEP)
            children = [*node, *node.values()] if isinstance(node, dict) else node
            pending += [(child, depth + 1) for child in children]
        room -= len(node or ())
        if room < 0:
            raise InputError("its YAML repeats too much through aliases: write the values out")


def _require_whole(document: Any) -> None:
    """Raise InputError if the status is truncated.

    A truncated YAML file is usually still valid YAML, so only the missing sections reveal the cut.
    """
    if not isinstance(document, dict) or "model" not in document:
        raise InputError("the status is cut short: its `model` section is missing")
    if "controller" in document:
        return
    if _ends_with_controller(document["model"]):
        raise InputError("the status is cut short: its closing `controller` section is missing")
    applications = _mapping(document.get("applications"))
    listed = {*applications, *_mapping(document.get("application-endpoints"))}
    for name in _related(applications):
        # Status does not list the stand-in for an application that consumes an offer.
        if name not in listed and not name.startswith("remote-"):
            raise InputError(
                f"the status is cut short or filtered: it lacks the related application {quoted(name)}"
            )


def _ends_with_controller(model: Any) -> bool:
    """Return whether this version of Juju ends its status with a `controller` section, as it has since 2.4.

    Before 4.0 the version is trusted only if `model` has `sla`, which a complete `model` has from 2.2 until 4.0.
    """
    version = status_document.juju_version(model)
    return version is not None and version >= ((2, 4) if "sla" in model else (4, 0))


def _related(applications: dict[str, Any]) -> Iterator[str]:
    """Yield the name of every related application, from the format before Juju 2.4: a list for each endpoint."""
    for application in applications.values():
        for names in _mapping(_mapping(application).get("relations")).values():
            if isinstance(names, list):
                yield from (name for name in names if isinstance(name, str))


def _mapping(node: Any) -> dict[str, Any]:
    """Return the node if it is a dict, or else an empty dict. `status_document` rejects a wrong shape later."""
    return node if isinstance(node, dict) else {}
