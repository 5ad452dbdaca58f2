"""Parse a configuration file as oslo.config does, which differs from configparser.

The last duplicate wins. Section names other than DEFAULT are case-insensitive, and keys are case-sensitive. `:` works
like `=`. A `#` after a value is part of the value, and an indented line continues the value.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from ..text import MAX_FILE_BYTES

MAX_BYTES = MAX_FILE_BYTES

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SEPARATOR = re.compile("[=:]")
_JUJU_HEADER = re.compile(r"^#.*\b(maintained|managed) by juju\b", re.IGNORECASE | re.MULTILINE)


class Setting(NamedTuple):
    section: str
    key: str
    value: str
    lines: range  # The lines that the setting spans, counted from 0.


@dataclass(frozen=True)
class Conf:
    lines: tuple[str, ...]  # The file's lines, with their line endings.
    headers: tuple[tuple[int, str], ...]  # The line index and section name of each section header.
    settings: tuple[Setting, ...]

    def every(self, section: str, key: str) -> list[Setting]:
        return [s for s in self.settings if s.key == key and s.section == section]

    def get(self, section: str, key: str) -> Setting | None:
        found = self.every(section, key)
        return found[-1] if found else None


def split(text: str) -> list[str]:
    return _LINE.findall(text)


@functools.lru_cache(maxsize=64)
def parse(text: str) -> Conf:
    """Parse the text of a file. An error gives the line's number but never its text, which may hold a password."""
    if text.startswith(("\ufeff", "\udcff\udcfe", "\udcfe\udcff")):
        raise InputError(
            "line 1 starts with a byte-order mark, which OpenStack cannot read: save as plain UTF-8"
        )
    lines = split(text)
    headers: list[tuple[int, str]] = []
    settings: list[Setting] = []
    continuations: dict[int, list[str]] = {}  # The key is the line on which the setting starts.
    for at, line in enumerate(line.rstrip() for line in lines):
        if not line or line[0] in "#;":
            continue
        if line[0] in " \t":
            settings[-1] = _extended(settings[-1] if settings else None, at)
            continuations.setdefault(settings[-1].lines.start, []).append(line.lstrip())
        elif line[0] == "[":
            headers.append((at, _section(line, at)))
        else:
            settings.append(_setting(headers[-1][1] if headers else None, line, at))
    whole = (_continued(setting, continuations.get(setting.lines.start)) for setting in settings)
    return Conf(tuple(lines), tuple(headers), tuple(whole))


def _extended(last: Setting | None, at: int) -> Setting:
    if last is None or last.lines.stop != at:
        raise InputError(f"line {at + 1} is indented, but continues no value")
    return last._replace(lines=range(last.lines.start, at + 1))


def _continued(setting: Setting, more: list[str] | None) -> Setting:
    return setting._replace(value="\n".join([setting.value, *more])) if more else setting


def _section(line: str, at: int) -> str:
    if line[-1] != "]" or len(line) == 2:
        raise InputError(f"line {at + 1} is not a whole [section] header")
    return "DEFAULT" if line == "[DEFAULT]" else line[1:-1].lower()


def _setting(section: str | None, line: str, at: int) -> Setting:
    key, *value = (part.strip() for part in _SEPARATOR.split(line, maxsplit=1))
    if not key or not value:
        raise InputError(f"line {at + 1} is not `option = value`")
    if section is None:
        raise InputError(f"line {at + 1} sets an option before any [section]")
    return Setting(section, key, _unquoted(value[0]), range(at, at + 1))


def _unquoted(value: str) -> str:
    return value[1:-1] if value and value[0] in "'\"" and value[0] == value[-1] else value


def maintained_by_juju(text: str) -> bool:
    """Return whether the file's header comment says that a charm regenerates the file."""
    return _JUJU_HEADER.search(text[:2048]) is not None


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "1", "on", "yes")
