"""`juju status` as people save it: JSON, YAML or the table, perhaps indented, coloured, or under a prompt."""

from __future__ import annotations

import json
import re
from typing import Any

from ..errors import InputError
from ..plan.juju_status import JujuStatus
from . import status_document, status_table

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 50

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_JSON = re.compile(r'^[ \t]*(?=\{\s*")', re.MULTILINE)
_YAML = re.compile(r"([ \t]*)(model|machines|applications|controller):\s*$")
_YAML_KEY = re.compile(r"[a-z-]+:(\s|$)")


def parse(text: str) -> JujuStatus:
    if "\0" in text:
        raise InputError("it is not UTF-8 text: save the output of `juju status` as that")
    if not text.strip():
        raise InputError("it is empty")
    return status_document.read(_document(_COLOUR.sub("", text).replace("\xa0", " ")))


def _document(text: str) -> Any:
    if start := _JSON.search(text):
        try:
            return json.JSONDecoder().raw_decode(text, start.end())[0]
        except json.JSONDecodeError as error:
            if not re.search(
                r"^\s*applications:\s*$", text, re.MULTILINE
            ):  # Else it was a message inside YAML.
                raise InputError(f"its JSON is cut short or damaged, at line {error.lineno}") from None
        except (RecursionError, ValueError):
            raise InputError("its JSON is nested too deeply, or holds too long a number") from None
    lines = re.split(r"\r*\n|\r", text)
    for at, line in enumerate(lines):
        if status_table.HEADING.match(line):
            return status_table.parse(lines[at:])
        if start := _YAML.match(line):
            return _yaml(lines[at:], len(start[1]))
    raise InputError("it is not the output of `juju status`, as JSON, YAML or a table")


def _yaml(lines: list[str], indent: int) -> Any:
    import yaml  # It takes longer to import than a JSON status takes to plan.

    body = []
    for line in lines:
        if (
            line[: indent + 1].strip()
            and not _YAML_KEY.match(line, indent)
            and not line.lstrip().startswith("#")
        ):
            break  # The next prompt.
        body.append(line[indent:])
    # The base loader keeps `2024.1` and `18.10` as text.
    text, loader, depth = "\n".join(body), getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"its YAML is nested deeper than the limit of {MAX_DEPTH}")
        document = yaml.load(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"its YAML is cut short or damaged{f', at line {mark.line + 1}' if mark else ''}"
        ) from None
    # Any start of a YAML file is valid YAML.
    if "model" not in document or (_ends_with_controller(document["model"]) and "controller" not in document):
        raise InputError(
            "the status is cut short: its `model` or its closing `controller` section is missing"
        )
    return document


def _ends_with_controller(model: Any) -> bool:
    """Juju has ended a status so for as long as it has had `sla`, and still does in 4.0, which dropped that."""
    version = status_document.juju_version(model)
    return "sla" in model or (version is not None and version >= (4, 0))
