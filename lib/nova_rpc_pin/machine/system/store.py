"""Read and write the charm's state files on a machine, including those that hooks and jobs share."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Tuple, TypeVar

from ...conf.pinfile import PinTemplates
from ...errors import InputError
from ...openstack.projects import NOVA, Project
from ...protocol import wire
from ...protocol.order import Orders
from . import paths
from .host import Host

T = TypeVar("T")


class Location(str, enum.Enum):
    AUTO = "auto"
    IN_PLACE = "nova.conf"
    DROP_IN = "drop-in"
    # The pin goes in the file itself, and the principal renders the pin's section whenever it regenerates the file.
    TEMPLATE = "template"


@dataclass(frozen=True)
class Settings:
    """The settings that the charm saves for the jobs, which can use neither its options nor Jinja2."""

    location: Location
    nova: PinTemplates
    ironic: PinTemplates
    files: Tuple[str, ...] = ()  # The paths of all the files that were installed with these settings.

    def templates(self, project: Project) -> PinTemplates:
        return self.nova if project is NOVA else self.ironic


@dataclass(frozen=True)
class LocalUnit:
    """One of our units on this machine. There is one for each related principal here."""

    agent: str  # The name of our own unit.
    unit: str  # The name of its principal unit.
    series_upgrade: bool = False


def load(host: Host, path: str, kind: type[T]) -> T | None:
    """Load a state file, or return None if it is missing or damaged. Each caller then falls back to a safe default."""
    text = host.read(path)
    try:
        return wire.decode(kind, text) if text else None
    except InputError:
        return None


def save(host: Host, path: str, value: object | None) -> bool:
    """Save the value, or delete the file if the value is None. Return whether the file changed."""
    if value is not None and load(host, path, type(value)) == value:
        return False
    return put(host, path, None if value is None else wire.encode(value))


def put(host: Host, path: str, text: str | None) -> bool:
    """Write the text to the file, or delete the file if the text is None. Return whether the file changed."""
    if host.read(path) == text:
        return False
    if text is None:
        host.remove(path)
    else:
        host.write(path, text)
    return True


def last_orders(host: Host) -> Orders:
    return load(host, paths.ORDERS, Orders) or Orders()


def local_units(host: Host) -> list[LocalUnit]:
    found = (load(host, f"{paths.LOCAL_UNITS}/{name}", LocalUnit) for name in host.names(paths.LOCAL_UNITS))
    return [unit for unit in found if unit]
