"""Read and write the pin on disk: in the configuration file, or in files beside it if a charm regenerates it."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Optional

from ...conf import parser, pinfile
from ...errors import InputError
from ...openstack.projects import IRONIC, Project
from ...openstack.releases import name_of
from ...openstack.versions import Level
from ...protocol.report import PinnedBy
from ..system import directories, paths, store
from ..system.host import Host
from ..system.packages import Installed
from ..system.store import Location, Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PinRecord:
    """The charm's own record of the pin, which survives if a principal or a package erases the pin itself.

    It is written before the other files when pinning, and after them when unpinning.
    """

    # The release last seen installed. A change reveals an upgrade that bypassed apt.
    installed: Optional[Level] = None
    pin: Optional[Level] = None
    by: Optional[PinnedBy] = None


def record(host: Host, project: Project) -> PinRecord:
    return store.load(host, paths.record(project), PinRecord) or PinRecord()


def held(host: Host, project: Project) -> Level | None:
    """Return the lowest pin found in the record or in any of the pin's files, or None."""
    found = [record(host, project).pin, *map(pinfile.pin_in, _texts(host, project).values())]
    return min(filter(None, found), default=None)


def write(
    host: Host,
    project: Project,
    settings: Settings,
    installed: Installed,
    pin: Level | None,
    why: str,
    by: PinnedBy | None = None,
) -> bool:
    """Write `pin` to disk, or remove the pin if it is None. Return whether any file changed.

    `why` is the reason that is logged if the pin itself has changed.
    """
    last, before = record(host, project), _texts(host, project)
    new = PinRecord(installed.level, pin, last.by if pin == last.pin else by)
    if pin:
        store.save(host, paths.record(project), new)
    _place(host, project, settings, installed, pin)
    store.save(host, paths.record(project), new)
    after = _texts(host, project)

    if last.installed and last.installed.release != installed.level.release:
        was, now = name_of(last.installed.release), name_of(installed.level.release)
        logger.info("%s's packages have gone from %s to %s.", project.title, was, now)
    changed = [path for path in before if before[path] != after[path] and path != paths.record(project)]
    if pin != last.pin or changed:
        _log_change(project, last.pin, pin, why, changed)
    return after != before


def _log_change(project: Project, last: Level | None, pin: Level | None, why: str, files: list[str]) -> None:
    if pin is None:
        done = f"Removed {project.title}'s pin from disk, because {why}"
    elif pin != last:
        done = f"Pinned {project.title} to {name_of(pin.release)} ({pin.cap}), because {why}"
    else:
        done = f"Wrote {project.title}'s pin again, because it was not where the services would load it"
    logger.info("%s. Files changed: %s.", done, ", ".join(files) or "none yet")


def _place(host: Host, project: Project, settings: Settings, installed: Installed, pin: Level | None) -> None:
    """Put the pin where it belongs, and only then remove it from any other place."""
    templates = settings.templates(project)
    # Ironic 23.0 rejects its own number. The record keeps such a pin until code that accepts it is unpacked.
    live = pin if pin and installed.accepts(pin) else None
    text = host.read(paths.conf(project))
    if live and text is not None and _in_place(host, project, settings.location, text):
        store.put(host, paths.conf(project), pinfile.pinned(text, project, live, templates))
        _clear_beside(host, project)
    elif live:
        directories.note_if_missing(host, paths.drop_in(project))
        store.put(host, paths.drop_in(project), pinfile.fill(templates.drop_in, live))
        store.put(host, paths.environment(project), pinfile.fill(templates.environment, live))
        _clear_in_place(host, project)
    else:
        clear(host, project)


def _texts(host: Host, project: Project) -> dict[str, str]:
    places = (paths.conf, paths.drop_in, paths.environment, paths.record)
    return {place(project): host.read(place(project)) or "" for place in places}


def clear(host: Host, project: Project) -> None:
    _clear_in_place(host, project)
    _clear_beside(host, project)


def _in_place(host: Host, project: Project, location: Location, text: str) -> bool:
    """Return whether the pin belongs in the configuration file itself, whose content is `text`."""
    if location is Location.DROP_IN or not _parses(text):
        return False
    if location is Location.TEMPLATE:
        return True
    if project is IRONIC:
        # The stock charms regenerate ironic.conf in every hook, restart if it changes, and give it no warning header.
        return False
    # An upgrade can put the package's own file in place for a moment, before the principal regenerates it.
    was_beside = location is Location.AUTO and host.modified(paths.drop_in(project)) is not None
    return not parser.maintained_by_juju(text) and not was_beside


def _parses(text: str) -> bool:
    try:
        parser.parse(text)
    except InputError:
        return False
    return True


def _clear_in_place(host: Host, project: Project) -> None:
    text = host.read(paths.conf(project))
    if text is not None and pinfile.pin_in(text) and _parses(text):
        store.put(host, paths.conf(project), pinfile.unpinned(text, project))


def _clear_beside(host: Host, project: Project) -> None:
    store.put(host, paths.environment(project), None)
    store.put(host, paths.drop_in(project), None)
