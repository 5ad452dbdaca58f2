"""Work out whether a configuration file belongs to Nova or to Ironic.

A pin in the wrong file is silently ignored, so a file whose owner is in doubt is refused. The file's name, its
directory and its content may each point to an owner, and must then agree. A file that shows no sign of any owner is
Nova's, since an override may hold nothing but `[DEFAULT]`.
"""

from __future__ import annotations

import re
from typing import Iterable, Iterator, NamedTuple

from ..errors import InputError
from ..openstack.projects import IRONIC, NOVA, Project
from ..text import printable
from .parser import Conf


class _Sign(NamedTuple):
    owner: Project | None  # None stands for a file that neither Nova nor Ironic loads as its configuration.
    seen: str

    def __str__(self) -> str:
        owner = self.owner.name.title() if self.owner else "something other than Nova or Ironic"
        return f"{self.seen} points to {owner}"


_NEIGHBOURS = (
    "aodh|barbican|ceilometer|ceph|cinder|cyborg|designate|glance|gnocchi|heat|keystone|magnum|manila|masakari"
    "|neutron|octavia|placement|swift|trove|watcher|inspector|ironic[-_](?:inspector|python|neutron)"
)
# The first program name found in a file's name decides, because nova-compute-ironic is a Nova service.
_PROGRAM = re.compile(
    rf"^(?:{_NEIGHBOURS})(?![a-z])|(?<![a-z])(?:(?P<nova>nova)|(?P<ironic>ironic))(?![a-z])"
)
_PROGRAM_DIRECTORY = re.compile(rf"{_NEIGHBOURS}|nova|ironic")
_PROJECT_DIRECTORY = re.compile(r"(nova|ironic)(?![a-z])")
_SIDE_FILE = re.compile(r"^(api[-_]paste|rootwrap|logging|policy|api_audit_map)\.|\.(filters|json|ya?ml)$")
_SIDE_DIRECTORY = re.compile(r"(rootwrap|policy|.*\.service)\.d")

# These sections and options (written after their section) each belong to only one owner. Both projects have [api],
# [conductor] and [vnc].
_CONTENT = {
    IRONIC: re.compile(
        r"\[(deploy|dhcp|drac|ilo|inspector|ipmi|irmc|json_rpc|pxe|redfish|service_catalog)\]"
        r"|\[DEFAULT\] (enabled_(drivers|hardware_types|[a-z]+_interfaces)|default_[a-z]+_interface)"
        r"|\[DEFAULT\] pin_release_version|\[conductor\] (automated_clean|conductor_group|deploy_kernel)"
    ),
    NOVA: re.compile(
        r"\[(api_database|cells|filter_scheduler|ironic|libvirt|pci|spice|upgrade_levels|workarounds)\]"
        r"|\[DEFAULT\] (compute_driver|enabled_apis|instances_path|(cpu|disk|ram)_allocation_ratio)"
    ),
    None: re.compile(
        # These belong to Paste, logging, rootwrap, and programs such as systemd, MySQL and uWSGI.
        r"\[(app|composite|filter|pipeline):.*\]|\[(loggers|handlers|formatters|filters)\]"
        r"|\[DEFAULT\] (filters_path|exec_dirs)|\[(global|mysqld|service|unit|uwsgi)\]"
        # These belong to other OpenStack projects.
        r"|\[(backend_defaults|controller_worker|fernet_tokens|glance_store|heat_api|ml2|ovs|processing)\]"
        r"|\[DEFAULT\] (core_plugin|service_plugins|interface_driver|nova_metadata_host)"
        r"|\[DEFAULT\] (enabled_backends|enabled_share_backends|default_volume_type)"
    ),
}


def project_of(paths: Iterable[str], conf: Conf) -> Project:
    """Return the project that loads this file, or raise `InputError` if that is unclear or neither project does.

    `paths` are absolute: the path that was given, and the path that its symlinks resolve to.
    """
    by_path = [sign for path in paths for sign in _in_path(path)]
    by_content = _in_content(conf)
    # If some content confirms the owner that the path suggests, ignore stray options of other owners. The exception is
    # an Ironic option in a Nova path, since Ironic might then get Nova's pin.
    if by_path and by_path[0].owner in {sign.owner for sign in by_content}:
        by_content = [sign for sign in by_content if by_path[0].owner is NOVA and sign.owner is IRONIC]
    first, *others = [*by_path, *by_content] or [_by_default(conf)]
    if against := next((sign for sign in others if sign.owner is not first.owner), None):
        raise InputError(
            f"cannot tell which service this file configures: {first}, but {against}; pin an empty file in "
            "nova.conf.d or ironic.conf.d instead"
        )
    if first.owner is None:
        raise InputError(f"no Nova or Ironic service loads it as its configuration, to judge by {first.seen}")
    return first.owner


def _by_default(conf: Conf) -> _Sign:
    if any(section == "nova" for _, section in conf.headers):  # Other services use [nova] to reach Nova.
        return _Sign(None, "its [nova]")
    return _Sign(NOVA, "")


def _in_content(conf: Conf) -> list[_Sign]:
    """Return the first section or option in the file that points to each owner."""
    names = [f"[{section}]" for _, section in conf.headers]
    names += [f"[{s.section}] {s.key}" for s in conf.settings if s.section in ("DEFAULT", "conductor")]
    found = {owner: next(filter(signs.fullmatch, names), None) for owner, signs in _CONTENT.items()}
    return [_Sign(owner, f"its {printable(name, 60)}") for owner, name in found.items() if name]


def _in_path(path: str) -> Iterator[_Sign]:
    *directories, parent, name = path.lower().split("/")
    if _SIDE_DIRECTORY.fullmatch(parent):
        yield _Sign(None, f"its directory {parent}")
        return
    if parent.endswith("conf.d") and not name.endswith(".conf"):
        raise InputError(f"no service loads it: only names that end in .conf are read from {parent}")
    # A service loads every file in its .d directory, whatever that file is named after.
    for directory in (parent, directories[-1]) if parent.endswith(".d") else ():
        if _PROGRAM.match(directory):
            yield from _in_name(directory, f"its directory {directory}")
            return
    if _SIDE_FILE.search(name):
        yield _Sign(None, f"its name {name}")
        return
    yield from _in_name(name, f"its name {name}")
    if _PROGRAM_DIRECTORY.fullmatch(parent):
        yield from _in_name(parent, f"its directory {parent}")
    elif not _PROGRAM.search(name):
        nearest = next(filter(_PROJECT_DIRECTORY.match, [parent, *reversed(directories)]), "")
        yield from _in_name(nearest, f"its directory {nearest}")


def _in_name(name: str, seen: str) -> Iterator[_Sign]:
    if found := _PROGRAM.search(name):
        yield _Sign(NOVA if found["nova"] else IRONIC if found["ironic"] else None, seen)
