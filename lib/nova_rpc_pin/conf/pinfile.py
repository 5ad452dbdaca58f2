"""Put the pin into a configuration file, and take it out again without a trace.

Each line that we add follows a marker comment, and each line that we override is commented out with a prefix.
The file alone is therefore enough to undo the edit, and any other change that someone makes meanwhile is kept.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from string import Template

from ..openstack.projects import PROJECTS, Project
from ..openstack.releases import name_of
from ..openstack.versions import Level, Version
from ..text import Verbatim
from . import parser

# These three markers are a stored format: we must still be able to unpin files that an earlier version pinned.
_SECTION_MARK = "# nova-rpc-pin added this section."
_PIN_MARK = re.compile(
    r"^# nova-rpc-pin: release ([0-9]{1,3}), cap ([0-9]{1,4})\.([0-9]{1,4})\b", re.MULTILINE
)
_OVERRIDDEN = "# nova-rpc-pin overrides: "


@dataclass(frozen=True)
class PinTemplates:
    """A project's rendered templates, with placeholders for the pin that `fill` can replace without Jinja2."""

    setting: Verbatim
    section: Verbatim
    drop_in: Verbatim
    environment: Verbatim


def fill(template: str, pin: Level) -> str:
    return Template(template).substitute(release=pin.release, name=name_of(pin.release), cap=pin.cap)


def pin_in(text: str) -> Level | None:
    """Return the pin that we wrote in this text, if any."""
    match = _PIN_MARK.search(text)
    return Level(int(match[1]), Version(int(match[2]), int(match[3]))) if match else None


def pinned(text: str, project: Project, pin: Level, templates: PinTemplates) -> str:
    """Return the text with this pin as the option's only value. Any pin of ours, for either project, is replaced."""
    values = [s.value for s in parser.parse(text).every(project.section, project.option)]
    if values == [str(pin.cap)] and pin_in(text) == pin:
        return text
    plain = parser.parse(unpinned(text, *PROJECTS.values()))
    lines = list(plain.lines)
    for setting in plain.every(project.section, project.option):
        for at in setting.lines:
            lines[at] = _OVERRIDDEN + lines[at]
    at, template = _place(plain, project, templates)
    line_end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    lines.insert(at, fill(template, pin).replace("\n", line_end))
    return "".join(lines)


def _place(conf: parser.Conf, project: Project, templates: PinTemplates) -> tuple[int, str]:
    """Return the line index at which to insert the pin, and the template, which adds a section header if needed."""
    # The last line may lack a line ending. Insert nothing after such a line, so that we never have to add an ending.
    ends_whole = not conf.lines or conf.lines[-1][-1] in "\r\n"
    whole = len(conf.lines) if ends_whole else len(conf.lines) - 1
    if headers := [at for at, section in conf.headers if section == project.section and at < whole]:
        return headers[-1] + 1, templates.setting
    if ends_whole:
        return whole, templates.section
    return (conf.headers[-1][0] if conf.headers else 0), templates.section


def unpinned(text: str, *projects: Project) -> str:
    """Return the text as it was before `pinned` edited it, for any of these projects."""
    if "# nova-rpc-pin" not in text:
        return text
    conf = parser.parse(text)
    ours = _our_comments_and_settings(conf, projects)
    ours |= _our_empty_headers(conf, ours)
    kept = (line for at, line in enumerate(conf.lines) if at not in ours)
    return "".join(line[len(_OVERRIDDEN) :] if line.startswith(_OVERRIDDEN) else line for line in kept)


def _our_comments_and_settings(conf: parser.Conf, projects: tuple[Project, ...]) -> set[int]:
    ours = {
        at for at, line in enumerate(conf.lines) if _PIN_MARK.match(line) or line.rstrip() == _SECTION_MARK
    }
    settings = (setting for project in projects for setting in conf.every(project.section, project.option))
    return ours.union(*(setting.lines for setting in settings if setting.lines.start - 1 in ours))


def _our_empty_headers(conf: parser.Conf, ours: set[int]) -> set[int]:
    """Return the lines of the section headers that we added, unless someone else has put a setting in the section."""
    theirs = {setting.lines.start for setting in conf.settings} - ours
    starts = [at for at, _ in conf.headers]
    sections = zip(starts, [*starts[1:], len(conf.lines)])
    added = ((at, end) for at, end in sections if at and conf.lines[at - 1].rstrip() == _SECTION_MARK)
    return {at for at, end in added if theirs.isdisjoint(range(at, end))}
