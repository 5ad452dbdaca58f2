"""The release table, and what the charm reads from installed code, against that code when it is imported.

`make test-lab K=release_table RELEASES=all` adds the releases that need an old Python.
"""

import json
import os

import pytest

from nova_rpc_pin.machine.system import packages
from nova_rpc_pin.machine.system.host import Result
from nova_rpc_pin.openstack import interfaces, releases
from nova_rpc_pin.openstack.projects import PROJECTS
from nova_rpc_pin.openstack.versions import Level, Version
from rigs.lab.building.archive import ARCHIVE_URL
from rigs.lab.building.releases import RELEASES
from rigs.lab.cloud import empty_lab
from rigs.lab.system.machine import Machine

ON = ("lab",)
CHOSEN = [release for release in RELEASES if not release.python or os.environ.get("RELEASES") == "all"]

FACTS = {
    "nova": """
from nova import objects
objects.register_all()
from nova.compute import manager, rpcapi
from nova.api.openstack import api_version_request
from nova.conductor.manager import ComputeTaskManager
from nova.objects import service
from nova.scheduler.manager import SchedulerManager
facts = {
    "interfaces": [
        api_version_request._MAX_API_VERSION, ComputeTaskManager.target.version, SchedulerManager.target.version
    ],
    "rpc": manager.ComputeManager.target.version,
    "aliases": rpcapi.ComputeAPI.VERSION_ALIASES,
    "service_version": service.SERVICE_VERSION,
}
""",
    "ironic": """
from ironic.api.controllers.v1 import versions
from ironic.common import release_mappings as mappings
from ironic.conductor.manager import ConductorManager
facts = {
    "rpc": ConductorManager.RPC_API_VERSION,
    "api": versions.max_version_string(),
    "pins": {pin: mappings.RELEASE_MAPPING[pin]["api"] for pin in mappings.RELEASE_VERSIONS},
}
""",
}


class MachineHost:
    """As much of a `Host` as it takes to read a lab machine's packages."""

    def __init__(self, machine):
        self._machine = machine

    def run(self, argv):
        return Result(0, self._machine.run(argv))

    def read(self, path):
        return self._machine.run(["cat", path])

    def modified(self, path):
        return self._machine.path(path).stat().st_mtime


@pytest.fixture(scope="module")
def machine():
    with empty_lab(CHOSEN, print) as (box, image):
        machine = Machine(box, image, "reader", "noble")
        machine.power_on()
        yield machine


def install(machine, release):
    """What the charm makes of the package, and what its code says of itself."""
    project = PROJECTS[release.project]
    machine.write("/etc/apt/sources.list", f"deb {ARCHIVE_URL} {release.suite} main\n")
    machine.run(["apt-get", "update"])
    package = f"{packages.package_of(project)}={release.package_version}"
    machine.run(["apt-get", "install", "--assume-yes", "--allow-downgrades", package])
    program = f"{FACTS[release.project]}\nimport json; print(json.dumps(facts))"
    facts = json.loads(machine.run([f"{release.prefix}/bin/python", "-c", program]))
    return packages.installed(MachineHost(machine), project), facts


def of(project):
    chosen = [release for release in CHOSEN if release.project == project]
    return pytest.mark.parametrize("release", chosen, ids=lambda release: release.version)


@of("nova")
def test_nova(machine, release):
    row = releases.BY_NAME[release.name]

    installed, code = install(machine, release)

    assert (str(row.compute_rpc), row.service_version) == (code["rpc"], code["service_version"])
    assert installed.level == Level(release.major, Version.parse(code["rpc"]))
    assert installed.service_version == code["service_version"] and row.number == release.major
    meanings = {alias: str(PROJECTS["nova"].meaning(alias)) for alias in code["aliases"]}
    assert meanings == code["aliases"]
    others = (interfaces.NOVA_API, interfaces.CONDUCTOR_TASKS, interfaces.SCHEDULER)
    assert [str(each.highest()[release.name]) for each in others] == code["interfaces"]


@of("ironic")
def test_ironic(machine, release):
    row = releases.BY_NAME[release.name]
    before = releases.BY_NUMBER[row.number - 1]

    installed, code = install(machine, release)

    assert str(row.ironic_api) == code["api"] and release.version.startswith(f"{row.ironic}.")
    assert str(interfaces.IRONIC_CONDUCTOR.highest()[release.name]) == code["rpc"]
    assert installed.level == Level(row.number, row.ironic)
    assert installed.pins == set(filter(None, map(Version.parse, code["pins"])))
    assert code["pins"][str(before.ironic)] == str(before.ironic_api)
    for name in code["pins"].keys() & releases.BY_NAME.keys():
        assert code["pins"][name] == str(releases.BY_NAME[name].ironic_api)
