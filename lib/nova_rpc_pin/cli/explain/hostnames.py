"""This module tells which host a file came from, by its place in a sosreport or a juju-crashdump."""

from __future__ import annotations

import re

from ...text import by_unit, some

# sos names a report `sosreport-HOST[-LABEL][-CASE]-DATE-RANDOM`, and formerly `sosreport-HOST[.CASE]-TIME`.
_SOSREPORT = re.compile(
    r"sosreport-([A-Za-z0-9][\w-]*?)(?:-[0-9]{4}-[0-9]{2}-[0-9]{2}-[a-z]+|(?:\.[\w-]+)?-[0-9]{14})(?=[./]|$)"
)
_HOSTNAME_FILE = re.compile(r"(.*?)(?:(?:^|/)(?:sos_commands/(?:host|general)|etc)/hostname)")
_HOSTNAME = re.compile(rb"([A-Za-z0-9][A-Za-z0-9.-]{0,252})\s*")
# juju-crashdump has a directory for each machine, such as `3/baremetal` or `3/lxd/1`.
_MACHINE = re.compile(r"(?:^|/)(?:([0-9]+)/baremetal|([0-9]+/(?:lxd|kvm)/[0-9]+))$")
# It also has a link to that directory for each unit, such as `nova-compute_0`.
_UNIT_LINK = re.compile(r"(?:^|/)([a-z][a-z0-9-]*)_([0-9]+)$")


class Hosts:
    """The host of each file. Call `of` only after reading everything, as an archive may name its host last."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._units: dict[str, set[str]] = {}

    def note_file(self, name: str, start: bytes) -> None:
        place = _HOSTNAME_FILE.fullmatch(name)
        if place and (hostname := _HOSTNAME.fullmatch(start)):
            self._names.setdefault(place[1], hostname[1].decode())

    def note_link(self, name: str, target: str) -> None:
        if (unit := _UNIT_LINK.search(name)) and _MACHINE.search(target):
            self._units.setdefault(target, set()).add(f"{unit[1]}/{unit[2]}")

    def of(self, name: str) -> str | None:
        """Return the host of this file. The nearest directory decides, as a crashdump may hold sosreports."""
        directory = name
        while directory := directory.rpartition("/")[0]:
            if host := self._names.get(directory) or self._machine(directory) or _in_name(directory):
                return host
        return None if name.startswith("/") else self._names.get("")

    def _machine(self, directory: str) -> str | None:
        found = _MACHINE.search(directory)
        if not found:
            return None
        units = sorted(self._units.get(directory, ()), key=lambda unit: (not _is_novas(unit), by_unit(unit)))
        return f"machine {found[1] or found[2]}" + (f" ({some(units)})" if units else "")


def _is_novas(unit: str) -> bool:
    return unit.startswith(("nova-", "ironic-")) and not unit.startswith("nova-rpc-pin")


def _in_name(directory: str) -> str | None:
    found = _SOSREPORT.search(directory.rpartition("/")[2])
    return found[1] if found else None
