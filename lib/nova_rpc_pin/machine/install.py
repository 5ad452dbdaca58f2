"""Put our programs, apt hook and systemd drop-ins on a machine, and take them off. Neither restarts anything."""

from __future__ import annotations

import functools
import io
import logging
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from ..openstack.projects import IRONIC, NOVA, PROJECTS, Project
from .pinning import enforce, pins
from .system import directories, paths, store, systemd
from .system.host import Host
from .system.services import APACHE, DAEMONS
from .system.store import Location, Settings

logger = logging.getLogger(__name__)

Services = Mapping[Project, Sequence[str]]

_PACKAGE = Path(__file__).parent.parent
_JOBS = " ".join(paths.RUN_JOB)


def ensure(host: Host, location: Location, services: Services) -> Settings:
    """Install our files if any is missing, or if `pin-location` has changed.

    Only a new revision of the charm replaces files that are in place. Otherwise, while two of our units on one machine
    ran different revisions, each hook would overwrite the other unit's programs.
    """
    last = store.load(host, paths.SETTINGS, Settings)
    if last and last.location is location and _is_whole(host, last, services):
        return last
    return renew(host, location, services)


def renew(host: Host, location: Location, services: Services) -> Settings:
    from ..render import pin_templates, render

    files = {**_programs(), paths.APT_CONF: render("apt.conf.j2", jobs=_JOBS, refused=enforce.REFUSED)}
    for project, name in _each(services):
        files[paths.service_conf(project, name)] = _service_conf(project, name, _JOBS)
    last = store.load(host, paths.SETTINGS, Settings)
    settings = Settings(location, pin_templates(NOVA), pin_templates(IRONIC))
    if not (last and _is_whole(host, last, services)) or any(
        host.read(path) != files[path] for path in files
    ):
        # The list of files is saved only once systemd has read them, so a hook that dies here starts over.
        store.save(host, paths.SETTINGS, settings)
        _write(host, files, services)
    settings = replace(settings, files=tuple(sorted(_needed(services))))
    store.save(host, paths.SETTINGS, settings)
    return settings


def _write(host: Host, files: Mapping[str, str], services: Services) -> None:
    for project, name in _each(services):
        directories.note_if_missing(host, paths.service_conf(project, name))
    if written := [path for path, text in files.items() if store.put(host, path, text)]:
        logger.info(
            "Installed what was missing or out of date, and restarted nothing: %s.", ", ".join(written)
        )
    for name in host.names(paths.PROGRAMS):
        if f"{paths.PROGRAMS}/{name}" not in files:
            host.remove(f"{paths.PROGRAMS}/{name}")  # It belongs to another revision of the charm.
    systemd.control(host, "daemon-reload")


def _each(services: Services) -> Iterator[tuple[Project, str]]:
    return ((project, name) for project, names in services.items() for name in names)


def _needed(services: Services) -> set[str]:
    drop_ins = (paths.service_conf(project, name) for project, name in _each(services))
    programs = (paths.JOBS, paths.ASK_NOVA, paths.FENCE_GUESTS, paths.FETCH_PACKAGES, paths.RELAY)
    return {*programs, paths.APT_CONF, *drop_ins}


def _is_whole(host: Host, last: Settings, services: Services) -> bool:
    needed = _needed(services)
    return needed <= set(last.files) and all(host.modified(path) is not None for path in needed)


@functools.lru_cache(maxsize=None)
def _programs() -> dict[str, str]:
    alone = {f"{paths.PROGRAMS}/{file.name}": file.read_text() for file in _PACKAGE.glob("programs/*.py")}
    return {paths.JOBS: _archive().decode(errors="surrogateescape"), **dict(sorted(alone.items()))}


def _archive() -> bytes:
    """Return the program for the jobs, as a zip file.

    It has the whole package, so that no module can be missing. It is one file, so that a refresh replaces it at once.
    """
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as jobs:
        jobs.writestr(
            zipfile.ZipInfo("__main__.py"), f"from {_PACKAGE.name}.machine.jobs import main\nmain()\n"
        )
        for source in sorted(_PACKAGE.rglob("*.py")):
            jobs.writestr(zipfile.ZipInfo(str(source.relative_to(_PACKAGE.parent))), source.read_bytes())
    return archive.getvalue()


def _service_conf(project: Project, service: str, jobs: str) -> str:
    from ..render import render

    environment = None if service == APACHE else paths.environment(project)
    return render("service.conf.j2", project=project, service=service, jobs=jobs, environment=environment)


def uninstall(host: Host, keep: Sequence[Project]) -> list[str]:
    """Remove all our files except the pins of the projects in `keep`. Return the files that those pins are in."""
    host.remove(paths.APT_CONF)
    host.remove(paths.SETTINGS)
    # A job that outlived us would write its files again.
    host.run(["systemctl", "stop", "nova-rpc-pin-*"], 120)
    left = []
    for project in PROJECTS.values():
        if project in keep:
            left += _leave_only_the_pin(host, project)
        else:
            pins.clear(host, project)
            _remove_drop_ins(host, project, _with_drop_in(host, project))
    directories.remove_those_we_made(host)
    systemd.control(host, "daemon-reload")
    for directory in (paths.PROGRAMS, paths.JOB_LOG, paths.CACHE, paths.RUN, paths.LOCAL_UNITS, paths.ETC):
        for name in host.names(directory):
            if f"{directory}/{name}" not in left:
                host.remove(f"{directory}/{name}")
        host.remove(directory)
    logger.info(
        "Removed the charm's files, and restarted nothing, because its last unit has left this machine."
    )
    return left


def _leave_only_the_pin(host: Host, project: Project) -> list[str]:
    """Remove all of a project's files but its pin, and return what stays.

    A pin outside the main configuration file needs each daemon's drop-in, which sets the daemon's environment.
    """
    services = _with_drop_in(host, project)
    if host.modified(paths.environment(project)) is None:
        _remove_drop_ins(host, project, services)
        return [paths.conf(project)]
    _remove_drop_ins(host, project, [name for name in services if name == APACHE])
    daemons = {paths.service_conf(project, name): name for name in services if name != APACHE}
    for path, name in daemons.items():
        store.put(host, path, _service_conf(project, name, jobs=""))
    return [paths.drop_in(project), paths.environment(project), *daemons]


def _with_drop_in(host: Host, project: Project) -> list[str]:
    names = (*DAEMONS[project.name], APACHE)
    return [name for name in names if host.modified(paths.service_conf(project, name)) is not None]


def _remove_drop_ins(host: Host, project: Project, services: Sequence[str]) -> None:
    for name in services:
        host.remove(paths.service_conf(project, name))
