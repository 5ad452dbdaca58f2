"""Put the pin into a configuration file, and take it out again without a trace.

Each line that we add follows a comment that says so, and each value that we override stays behind a prefix.
The file alone is therefore enough to undo the edit, and whatever else someone changes meanwhile is kept.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from string import Template

from . import conf
from .projects import Project
from .releases import name_of
from .versions import Level, Version
from .wire import Verbatim

# These three are a stored format: files that an earlier version pinned must still unpin.
_SECTION_MARK = "# nova-rpc-pin added this section."
_PIN_MARK = re.compile(
    r"^# nova-rpc-pin: release ([0-9]{1,3}), cap ([0-9]{1,4})\.([0-9]{1,4})\b", re.MULTILINE
)
_OVERRIDDEN = "# nova-rpc-pin overrides: "


@dataclass(frozen=True)
class Forms:
    """A project's rendered templates, with the level left blank for code that runs without Jinja2."""

    setting: Verbatim
    section: Verbatim
    drop_in: Verbatim
    environment: Verbatim


def fill(form: str, pin: Level) -> str:
    return Template(form).substitute(release=pin.release, name=name_of(pin.release), cap=pin.cap)


def pin_in(text: str) -> Level | None:
    """The pin that we wrote in this text, if any."""
    match = _PIN_MARK.search(text)
    return Level(int(match[1]), Version(int(match[2]), int(match[3]))) if match else None


def pinned(text: str, project: Project, pin: Level, forms: Forms) -> str:
    """The text with this pin as the option's only value."""
    values = [s.value for s in conf.parse(text).every(project.section, project.option)]
    if values == [str(pin.cap)] and pin_in(text) == pin:
        return text
    plain = conf.parse(unpinned(text, project))
    lines = list(plain.lines)
    for setting in plain.every(project.section, project.option):
        for at in setting.lines:
            lines[at] = _OVERRIDDEN + lines[at]

    # The last line may lack its line end. Nothing goes after such a line, so that it never has to gain one.
    whole = len(lines) if not lines or lines[-1][-1] in "\r\n" else len(lines) - 1
    ours = [at for at, section in plain.headers if section == project.section and at < whole]
    if ours:
        at, form = ours[-1] + 1, forms.setting
    elif whole == len(lines):
        at, form = whole, forms.section
    else:
        at, form = (plain.headers[-1][0] if plain.headers else 0), forms.section
    line_end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    lines.insert(at, fill(form, pin).replace("\n", line_end))
    return "".join(lines)


def unpinned(text: str, project: Project) -> str:
    """The text as it was before `pinned`."""
    if "# nova-rpc-pin" not in text:
        return text
    parsed = conf.parse(text)
    lines = parsed.lines
    ours = {at for at, line in enumerate(lines) if _PIN_MARK.match(line) or line.rstrip() == _SECTION_MARK}
    others = []
    for setting in parsed.settings:
        marked = setting.lines.start - 1 in ours
        if marked and (setting.section, setting.key) == (project.section, project.option):
            ours.update(setting.lines)
        else:
            others.append(setting.lines.start)
    starts = [at for at, _ in parsed.headers]
    for at, end in zip(starts, [*starts[1:], len(lines)]):
        if at and lines[at - 1].rstrip() == _SECTION_MARK and not any(at < line < end for line in others):
            ours.add(at)
    return "".join(
        line[len(_OVERRIDDEN) :] if line.startswith(_OVERRIDDEN) else line
        for at, line in enumerate(lines)
        if at not in ours
    )
