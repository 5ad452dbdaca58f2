"""Put our programs, apt hook and systemd drop-ins on a machine, and take them off. Neither restarts anything."""

from __future__ import annotations

import functools
import importlib.util
import io
import marshal
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Mapping, Sequence

from ..core.projects import IRONIC, NOVA, PROJECTS, Project
from . import directories, paths, pins, store, systemd
from .host import Host
from .services import APACHE, DAEMONS
from .store import Location, Settings

_PACKAGE = Path(__file__).parent.parent
_JOBS = " ".join(paths.RUN_JOB)


def _compiled(name: str, source: bytes) -> bytes:
    """An unchecked .pyc, for a quick start. Another Python, as after an upgrade of Ubuntu, takes the source."""
    code = compile(source, name, "exec", dont_inherit=True)
    return importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8) + marshal.dumps(code)


@functools.lru_cache(maxsize=None)
def _programs() -> dict[str, str]:
    """The jobs go in one archive outside the charm, so that a refresh replaces them all at once."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as jobs:
        main = f"from {_PACKAGE.name}.machine.jobs import main\nmain()\n"
        jobs.writestr(zipfile.ZipInfo("__main__.py"), main)
        for pattern in ("__init__.py", "files.py", "core/*.py", "machine/*.py"):
            for source in sorted(_PACKAGE.glob(pattern)):
                name, text = str(source.relative_to(_PACKAGE.parent)), source.read_bytes()
                jobs.writestr(zipfile.ZipInfo(name), text)
                jobs.writestr(zipfile.ZipInfo(f"{name}c"), _compiled(name, text))
    for_nova = {
        f"{paths.PROGRAMS}/{program.name}": program.read_text()
        for program in sorted(_PACKAGE.glob("templates/*.py"))
    }
    return {paths.JOBS: archive.getvalue().decode(errors="surrogateescape"), **for_nova}


def _service_conf(project: Project, service: str, jobs: str) -> str:
    from ..render import render

    return render(
        "service.conf.j2",
        project=project,
        service=service,
        jobs=jobs,
        environment=None if service == APACHE else paths.environment(project),
    )


def install(
    host: Host, location: Location, services: Mapping[Project, Sequence[str]], renew: bool
) -> Settings:
    """Costs a few `stat` calls when all is in place. `renew` renders everything again regardless."""
    drop_ins = {paths.service_conf(p, name): (p, name) for p, names in services.items() for name in names}
    wanted = {paths.JOBS, paths.ASK_NOVA, paths.APT_CONF, *drop_ins}
    last = store.load(host, paths.SETTINGS, Settings)
    intact = last and wanted <= {*last.files} and all(host.modified(path) is not None for path in wanted)
    if last and intact and last.location is location and not renew:
        return last

    from ..render import forms, render  # Jinja2 takes longer to import than the rest of a hook takes to run.

    files = {**_programs(), paths.APT_CONF: render("apt.conf.j2", jobs=_JOBS)}
    files.update({path: _service_conf(project, name, _JOBS) for path, (project, name) in drop_ins.items()})
    settings = Settings(location, forms(NOVA), forms(IRONIC))
    if not intact or any(host.read(path) != text for path, text in files.items()):
        # The list of files is saved only once systemd has read them, so a hook that dies here starts over.
        store.save(host, paths.SETTINGS, settings)
        for path in drop_ins:
            directories.note_if_missing(host, path)
        for path, text in files.items():
            store.put(host, path, text)
        systemd.control(host, "daemon-reload")
    settings = replace(settings, files=tuple(sorted(wanted)))
    store.save(host, paths.SETTINGS, settings)
    return settings


def uninstall(host: Host, keep: Sequence[Project]) -> list[str]:
    """Remove all but the pins of the projects to `keep`. Returns the files that still hold something of ours."""
    host.remove(paths.APT_CONF)
    host.remove(paths.SETTINGS)
    host.run(
        ["systemctl", "stop", "nova-rpc-pin-*"], 120
    )  # A job that outlived us would write its files again.
    left = []
    for project in PROJECTS.values():
        if project not in keep:
            pins.clear(host, project)
        beside = host.modified(paths.environment(project)) is not None
        if project in keep:
            left += [paths.drop_in(project), paths.environment(project)] if beside else [paths.conf(project)]
        for service in (*DAEMONS[project.name], APACHE):
            path = paths.service_conf(project, service)
            if host.modified(path) is not None and beside and service != APACHE:
                store.put(host, path, _service_conf(project, service, jobs=""))
                left.append(path)
            elif host.modified(path) is not None:
                host.remove(path)
    directories.remove_those_we_made(host)
    systemd.control(host, "daemon-reload")
    for directory in (paths.PROGRAMS, paths.CACHE, paths.RUN, paths.TENANTS, paths.ETC):
        for name in host.names(directory):
            if f"{directory}/{name}" not in left:
                host.remove(f"{directory}/{name}")
        host.remove(directory)
    return left
