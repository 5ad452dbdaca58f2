"""The pin on disk: in the configuration file where that lasts, and beside it where a charm regenerates it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from ...conf import parser, pinfile
from ...errors import InputError
from ...openstack.projects import IRONIC, Project
from ...openstack.versions import Level
from ..system import directories, paths, store
from ..system.host import Host
from ..system.packages import Installed
from ..system.store import Location, Settings


@dataclass(frozen=True)
class PinRecord:
    """Outlives an edit that a principal or a package erases. Written first on a pin, and last on an unpin."""

    installed: Optional[Level] = None  # As last seen, which shows an upgrade that went round apt.
    pin: Optional[Level] = None


def record(host: Host, project: Project) -> PinRecord:
    return store.load(host, paths.record(project), PinRecord) or PinRecord()


def held(host: Host, project: Project) -> Level | None:
    """The lowest pin of which there is any trace."""
    found = [record(host, project).pin, *map(pinfile.pin_in, _texts(host, project))]
    return min(filter(None, found), default=None)


def write(host: Host, project: Project, settings: Settings, installed: Installed, pin: Level | None) -> bool:
    """Make the files say `pin`, or nothing. Says if any changed. A new place is filled before an old is cleared."""
    templates, before = settings.templates(project), _texts(host, project)
    if pin:
        store.save(host, paths.record(project), PinRecord(installed.level, pin))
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
    store.save(host, paths.record(project), PinRecord(installed.level, pin))
    return _texts(host, project) != before


def _texts(host: Host, project: Project) -> list[str]:
    places = (paths.conf, paths.drop_in, paths.environment, paths.record)
    return [host.read(place(project)) or "" for place in places]


def clear(host: Host, project: Project) -> None:
    _clear_in_place(host, project)
    _clear_beside(host, project)


def _in_place(host: Host, project: Project, location: Location, text: str) -> bool:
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
