"""`pin` and `unpin`, for a file that no charm regenerates. Each returns what to tell the operator."""

from __future__ import annotations

import os
from typing import Iterator

from .. import files
from ..conf import parser, pinfile
from ..errors import InputError
from ..openstack import table
from ..openstack.projects import IRONIC, NOVA, Project
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..render import pin_templates


def _project(path: str) -> Project:
    """Ironic's files are `ironic.conf`, and those in `ironic.conf.d`."""
    directory, name = os.path.split(os.path.abspath(path))
    return IRONIC if name.startswith("ironic.conf") or directory.endswith("ironic.conf.d") else NOVA


def _read(path: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError("it is not a regular file")
    text = files.read(path)
    # An empty file in nova.conf.d is one that was made to take the pin. Anywhere else it is a mistake.
    if not text.strip() and not os.path.dirname(os.path.abspath(path)).endswith(".d"):
        raise InputError("it is empty")
    parser.parse(text)
    return text


def pin(release: Release, path: str) -> str:
    project, text = _project(path), _read(path)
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
            f"line {cells.lines.start + 1} enables cells v1, which no pin makes safe to upgrade rolling: "
            "upgrade every cell in lockstep"
        )
    if project is IRONIC and release.number < BY_NAME[table.FIRST_WITH_IRONIC_PIN].number - 1:
        raise InputError(f"no Ironic can be pinned to {release.name}")


def _cautions(project: Project, release: Release) -> Iterator[str]:
    if project is IRONIC and release.name == "bobcat":
        yield "Bobcat's own Ironic will not start with this value: upgrade it before you restart it."
    for (source, target), options in table.FURTHER_PINS.items():
        if source == release.name and project is NOVA:
            for key, value in options.items():
                yield f"For the upgrade to {target}, also set {key} = {value} there."


def unpin(path: str) -> str:
    project, text = _project(path), _read(path)
    after = pinfile.unpinned(text, project)
    told = "No pin of ours is there."
    if after != text:
        files.write(path, after)
        told = "Unpinned. Restart each service to apply it, never SIGHUP."
    theirs = parser.parse(after).get(project.section, project.option)
    if theirs and project.meaning(theirs.value):
        told += f"\nLine {theirs.lines.start + 1} still sets {project.option} = {theirs.value}, which is not ours."
    return told
