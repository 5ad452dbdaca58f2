"""Work out which value of an option a service would really load.

A daemon reads `nova.conf.d`, then `nova.conf`, then for nova-compute `nova-compute.conf`, and the last value wins.
Under WSGI the directory is read last. The same is true of the stock charm's ironic-conductor, which has its own
directory in place of `ironic.conf.d`. The environment overrides every file, but apache2 is never given the charm's
environment file, because a reload would run new code with the old environment.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from ...conf import parser, pinfile
from ...errors import InputError
from ...openstack.projects import IRONIC, IRONIC_CONDUCTOR_DIR, Project
from ...openstack.releases import BY_NAME
from ...openstack.table import FIRST_TO_READ_ENVIRONMENT
from ...text import printable
from . import paths
from .host import Host
from .services import APACHE
from .systemd import SystemdUnit

COMPUTE_CONF = "/etc/nova/nova-compute.conf"


class Value(NamedTuple):
    text: str
    where: str


def named_files(host: Host, project: Project, service: str) -> list[str]:
    """Return the files that a daemon is given with `--config-file`."""
    also = service == "nova-compute" and host.modified(COMPUTE_CONF) is not None
    return [paths.conf(project), *[COMPUTE_CONF] * also]


def _files_in(host: Host, directory: str) -> list[str]:
    return [f"{directory}/{n}" for n in host.names(directory) if n.endswith(".conf") and n[0] != "."]


def _files_of_stock_conductor(host: Host) -> list[str] | None:
    """Return the files that ironic-conductor reads if it is started as the stock charm starts it, or else None."""
    if f"--config-dir={IRONIC_CONDUCTOR_DIR}" not in (host.read("/etc/default/ironic-conductor") or ""):
        return None
    return [paths.conf(IRONIC), *_files_in(host, IRONIC_CONDUCTOR_DIR)]


class Configuration:
    """A snapshot of a project's configuration files. Creating it raises InputError if a file cannot be parsed."""

    def __init__(self, host: Host, project: Project) -> None:
        self._host, self._project = host, project
        self._directory = _files_in(host, paths.conf_dir(project))
        self._named = named_files(host, project, f"{project.name}-compute")
        self._of_conductor = _files_of_stock_conductor(host) if project is IRONIC else None
        every = (*self._directory, *self._named, *(self._of_conductor or ()))
        self._texts = {path: host.read(path) or "" for path in every}
        for path, text in self._texts.items():
            try:
                parser.parse(text)
            except InputError as error:
                raise InputError(f"{printable(path)}: {error}") from None

    def _files(self, service: str) -> list[str]:
        if service == APACHE:
            return [self._named[0], *self._directory]
        if service == "ironic-conductor" and self._of_conductor:
            return self._of_conductor
        return [*self._directory, *(self._named if service == "nova-compute" else self._named[:1])]

    def option(self, service: str, section: str, key: str) -> str | None:
        found = (parser.parse(self._texts[path]).get(section, key) for path in reversed(self._files(service)))
        return next((setting.value for setting in found if setting), None)

    def first_of(self, service: str, names: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
        """Return the file and value of an option that has several names. Within one file, the first name wins."""
        for path in reversed(self._files(service)):
            for section, key in names:
                if setting := parser.parse(self._texts[path]).get(section, key):
                    return path, setting.value
        return None

    def keys(self, section: str) -> Iterator[tuple[str, str]]:
        """Yield the `file:line` and the key of every setting in this section, in all the files."""
        for path, text in self._texts.items():
            for setting in parser.parse(text).settings:
                if setting.section == section:
                    yield f"{path}:{setting.lines.start + 1}", setting.key

    def is_maintained_by_juju(self, path: str) -> bool:
        return parser.maintained_by_juju(self._texts[path])

    def word(self, service: str, section: str, key: str) -> str | None:
        """Return the value of an option that may be shown to the operator. Raise InputError if it has several words.

        A wrongly indented line after the option becomes part of its value, and may hold a password.
        """
        value = self.option(service, section, key)
        if value and value.split() != [value]:
            raise InputError(f"{service}'s [{section}] {key} is more than one word")
        return value

    def cap(self, unit: SystemdUnit, release: int, ours_before: float = float("inf")) -> Value | None:
        """Return the value of the pinning option that the service would load, and where it is set.

        The charm's own edits count only in files that were last modified before the time `ours_before`.
        """
        project = self._project

        def counts(path: str) -> bool:
            return (self._host.modified(path) or 0) < ours_before

        if release >= BY_NAME[FIRST_TO_READ_ENVIRONMENT].number:
            path = paths.environment(project)
            ours = (self._host.read(path) or "").splitlines() if unit.name != APACHE and counts(path) else []
            for where, words in ((path, ours), (f"the environment of {unit.name}", unit.environment)):
                for name, _, value in (word.partition("=") for word in reversed(words)):
                    if name == project.variable:
                        return Value(value, where)
        for path in reversed(self._files(unit.name)):
            text = self._texts[path] if counts(path) else pinfile.unpinned(self._texts[path], project)
            setting = parser.parse(text).get(project.section, project.option)
            if setting:
                return Value(setting.value, f"{path}:{setting.lines.start + 1}")
        return None
