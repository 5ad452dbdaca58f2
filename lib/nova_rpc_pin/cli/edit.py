"""The `pin` and `unpin` commands, which edit a config file that no charm regenerates.

Each returns the message for the operator.
"""

from __future__ import annotations

import os
import re
from typing import Iterator

from .. import files
from ..conf import owner, parser, pinfile
from ..errors import InputError
from ..openstack import table
from ..openstack.projects import AUTO, IRONIC, NOVA, PROJECTS, Project
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..render import pin_templates

# Earlier versions pinned a file even if that took it over the limit.
_MAX_BYTES_TO_UNPIN = 2 * parser.MAX_BYTES
_OPTION_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


def _project(path: str, text: str) -> Project:
    # Ignore any Nova pin when working out whose file this is, since earlier versions wrote one into any file.
    conf = parser.parse(pinfile.unpinned(text, NOVA))
    return owner.project_of([os.path.abspath(path), os.path.realpath(path)], conf)


def _read(path: str, limit: int) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError("it is not a regular file")
    text = files.read(path, limit)
    # An empty file in nova.conf.d is one that was made to take the pin. Anywhere else it is a mistake.
    if not text.strip() and not os.path.dirname(os.path.abspath(path)).endswith(".d"):
        raise InputError("it is empty")
    parser.parse(text)
    return text


def pin(release: Release, path: str) -> str:
    text = _read(path, parser.MAX_BYTES)
    project = _project(path, text)
    _require_pinnable(text, project, release)
    level = project.level(release)
    setting = f"[{project.section}] {project.option} = {level.cap}"
    after = pinfile.pinned(text, project, level, pin_templates(project))
    if after == text:
        return f"Already pinned to {release.name}: {setting}."
    files.write(path, after)
    pinned = f"Pinned to {release.name}: {setting}. Each service loads it at its next start."
    return "\n".join([pinned, *_cautions(project, release)])


def _require_pinnable(text: str, project: Project, release: Release) -> None:
    if parser.maintained_by_juju(text):
        raise InputError("Juju maintains it and would erase the pin: deploy the nova-rpc-pin charm instead")
    cells = parser.parse(text).get("cells", "enable")
    if cells and parser.is_true(cells.value):
        raise InputError(
            f"line {cells.lines.start + 1} enables cells v1, which cannot have a rolling upgrade, even with a "
            "pin: upgrade every cell in lockstep"
        )
    if project is IRONIC and release.number < BY_NAME[table.FIRST_WITH_IRONIC_PIN].number - 1:
        raise InputError(f"Ironic cannot be pinned to {release.name}")


def _cautions(project: Project, release: Release) -> Iterator[str]:
    if project is IRONIC and release.name == "bobcat":
        yield "Bobcat's own Ironic will not start with this value: upgrade it before you restart it."
    for (source, target), options in table.FURTHER_PINS.items():
        if source == release.name and project is NOVA:
            for key, value in options.items():
                yield f"For the upgrade to {target}, also set {key} = {value} there."


def unpin(path: str) -> str:
    """Remove our pins from the file. They are removed whichever project the file belongs to."""
    text = _read(path, _MAX_BYTES_TO_UNPIN)
    after = pinfile.unpinned(text, *PROJECTS.values())
    left = list(_pins_left(parser.parse(after)))
    if after == text:
        return "\n".join(["The file has no pin from nova-rpc-pin.", *left])
    files.write(path, after, _MAX_BYTES_TO_UNPIN)
    return "\n".join(["Unpinned. Restart each service to apply it, never SIGHUP.", *left])


def _pins_left(conf: parser.Conf) -> Iterator[str]:
    """Yield a sentence for each pin that is still set in the file.

    Every option in Nova's `[upgrade_levels]` caps some RPC API. An option's last value applies, and an empty value sets
    no cap.
    """
    last = {
        (setting.section, setting.key): setting
        for setting in conf.settings
        if setting.section == NOVA.section
        or (setting.section, setting.key) == (IRONIC.section, IRONIC.option)
    }
    for setting in sorted(last.values(), key=lambda setting: setting.lines.start):
        if setting.value:
            yield f"Line {setting.lines.start + 1} still sets {_shown(setting)}, which nova-rpc-pin did not write."


def _shown(setting: parser.Setting) -> str:
    """Return the setting in a form that is safe to print.

    A value is shown only if it is `auto`, a version or a release, since anything else may be a misplaced password.
    """
    if not _OPTION_NAME.fullmatch(setting.key):
        return f"an option of [{setting.section}]"
    project = NOVA if setting.section == NOVA.section else IRONIC
    if setting.value == AUTO or (setting.value.isprintable() and project.meaning(setting.value)):
        return f"{setting.key} = {setting.value}"
    return setting.key
