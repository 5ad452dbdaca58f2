"""Find the installed release. Its numbers are read from the code, so a release newer than our table still pins."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...errors import InputError
from ...openstack import releases
from ...openstack.projects import NOVA, Project
from ...openstack.versions import Level, Version
from ...text import quoted
from .host import Host, HostError

_CODE = "/usr/lib/python3/dist-packages"
_TARGET = re.compile(r"""^    target = messaging\.Target\(version=['"]([0-9.]+)['"]""", re.MULTILINE)
_SERVICE_VERSION = re.compile(r"^SERVICE_VERSION = ([0-9]{1,4})$", re.MULTILINE)
_IRONIC_PIN = re.compile(r"""(?:^    |RELEASE_MAPPING\[)['"]([0-9]+\.[0-9]+)['"]""", re.MULTILINE)


@dataclass(frozen=True)
class Installed:
    package: str
    level: Level
    unpacked: float
    service_version: int = 0
    # The pin values that Ironic accepts. It refuses to start with any other. None for Nova.
    pins: frozenset[Version] | None = None

    def accepts(self, pin: Level) -> bool:
        return self.pins is None or pin.cap in self.pins


def package_of(project: Project) -> str:
    return f"python3-{project.name}"


def unpacked_at(host: Host, project: Project) -> float | None:
    """Return when the project's package was unpacked, or None if it is absent.

    The package's own files carry their build time, so this uses dpkg's list of them, which is written on unpacking.
    """
    return host.modified(f"/var/lib/dpkg/info/{package_of(project)}.list")


def installed(host: Host, project: Project) -> Installed | None:
    """Return what is installed of the project, or None if it is not on this machine."""
    name, unpacked = package_of(project), unpacked_at(host, project)
    if unpacked is None:
        return None
    result = host.run(["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}", name])
    state, _, package = result.out.strip().partition(" ")
    if state in ("not-installed", "config-files"):
        return None
    if result.code or state == "half-installed":
        raise HostError(f"dpkg has not finished with {name}")
    upstream = releases.Upstream.parse(package)
    return (_nova if project is NOVA else _ironic)(host, package, upstream, unpacked)


def _nova(host: Host, package: str, upstream: releases.Upstream, unpacked: float) -> Installed:
    manager = host.read(f"{_CODE}/nova/compute/manager.py") or ""
    start = manager.find("\nclass ComputeManager(")
    target = _TARGET.search(manager, start) if start >= 0 else None
    rpc = Version.parse(target[1]) if target else None
    service = _SERVICE_VERSION.search(host.read(f"{_CODE}/nova/objects/service.py") or "")
    number = releases.nova_release(upstream.version)
    if number is None:
        raise InputError(f"Nova {quoted(package)} does not belong to a known release")
    if rpc is None or service is None:
        raise InputError(f"cannot find the RPC version in the code of Nova {quoted(package)}")
    known = releases.BY_NUMBER.get(number)
    if upstream.snapshot and known and int(service[1]) > known.service_version:
        number += 1
    return Installed(package, Level(number, rpc), unpacked, int(service[1]))


def _ironic(host: Host, package: str, upstream: releases.Upstream, unpacked: float) -> Installed:
    mappings = host.read(f"{_CODE}/ironic/common/release_mappings.py") or ""
    pins = frozenset(filter(None, map(Version.parse, _IRONIC_PIN.findall(mappings))))
    number = releases.ironic_release(upstream.version)
    if number is not None and pins:
        return Installed(package, Level(number, releases.BY_NUMBER[number].ironic), unpacked, pins=pins)
    named = [releases.number_of_id(pin) or 0 for pin in pins]
    if max(named, default=0) < releases.LATEST.number:
        raise InputError(f"cannot find the release in the code of Ironic {quoted(package)}")
    # Ironic's mappings do not always list their own release. It is then taken to be the one after the last they list.
    number = max(*named, releases.LATEST.number + 1)
    return Installed(package, Level(number, upstream.version), unpacked, pins=pins)


def leaves_release(project: Project, current: Installed, incoming: str) -> bool:
    """Return whether the package version about to be unpacked may be of a later release. If in doubt, return True."""
    if incoming == current.package:
        return False
    try:
        upstream = releases.Upstream.parse(incoming)
    except InputError:
        return True
    number = project.release_of(upstream.version)
    return number is None or number + upstream.snapshot > current.level.release
