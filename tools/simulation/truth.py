"""Queries of a simulated machine's true state. None of them calls the product's code."""

from __future__ import annotations

import re

from rigs.juju.entities import Unit
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.ubuntu.processes import APACHE

HUB = "nova-rpc-pin"  # The name of the application that leads, whether or not it has members.
PROJECTS = ("nova", "ironic")


def is_ours(unit: Unit) -> bool:
    return unit.charm.name == HUB


def ours_beside(unit: Unit) -> list[Unit]:
    return list(filter(is_ours, unit.subordinates))


def project_of(service: str) -> str | None:
    name = "nova" if service == APACHE else service.partition("-")[0]
    return name if name in PROJECTS else None


def daemons(machine: Machine, project: str) -> list[str]:
    return [
        name
        for name in machine.systemd.services
        if project_of(name) == project and name != "nova-api-os-compute"
    ]


def stopped(machine: Machine, project: str) -> list[str]:
    return [name for name in daemons(machine, project) if not machine.systemd.services[name].process]


def role(machine: Machine, project: str) -> str:
    """Return the machine's role. Machines with the same role can replace each other, unless they are computes."""
    names = daemons(machine, project)
    if project == "ironic":
        return min(names)
    if machine.top_level:
        return "controller"
    return f"conductor of {machine.cell}" if "nova-conductor" in names else "compute"


def oldest_release(machine: Machine, project: str) -> int:
    """Return the number of the project's oldest release that is installed or running on the machine."""
    running = (p.release.number for p in machine.processes().values() if p.project == project)
    return min([machine.apt.installed[project].number, *running])


def pin_files(project: str) -> list[str]:
    """Return the files that may hold the pin.

    The pin is in the main file for as long as the package's version of that file has replaced the principal's.
    """
    return [f"/etc/{project}/{project}.conf.d/zz-nova-rpc-pin.conf", f"/etc/{project}/{project}.conf"]


def pin_on_disk(machine: Machine, project: str) -> tuple[int, int] | None:
    text = "\n".join(machine.disk.files.get(path, "") for path in pin_files(project))
    found = re.search(r"^\w+ = (\d+)\.(\d+)$", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None


def our_files(machine: Machine) -> list[str]:
    return sorted(path for path in machine.disk.files if "nova-rpc-pin" in path)


def noted_as_stopped(machine: Machine, service: str) -> bool:
    return f'"{service}"' in machine.disk.files.get(
        f"/etc/nova-rpc-pin/{project_of(service)}-stopped.json", ""
    )
