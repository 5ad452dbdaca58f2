"""The charms of a simulated cloud, and each one's class bound to a fake machine."""

from __future__ import annotations

import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import ops

from nova_rpc_pin import RpcPin
from nova_rpc_pin.machine.system.host import Host
from rigs.juju.charms import Charm
from rigs.juju.in_process import Bound
from rigs.monitors import charms as monitors
from rigs.principals import metadata, telemetry
from rigs.principals.charms import CHARMS

from .openstack.nova import SimulatedNova
from .principals import SimulatedComputeApi, SimulatedLibrary
from .releases import RELEASES
from .ubuntu.host import PrincipalHost
from .ubuntu.machine import Machine

CHECKOUT = Path(__file__).parents[3]
EXAMPLE = CHECKOUT / "examples/nova-example"


def _packed(name: str, release: str | None = None) -> Charm:
    """Return a stand-in principal charm. Each release gets its own path, by which the model tells revisions apart."""
    path = CHECKOUT / "tools/rigs/principals" / (release or "")
    return Charm(path, metadata.metadata(name, release), metadata.actions(name), metadata.CONFIG["options"])


def channel(release: str) -> str | None:
    """Return the stock charms' channel for this release, or None after Caracal."""
    found = RELEASES[release]
    return f"{found.identifier or release}/stable" if found <= RELEASES["caracal"] else None


CHARMHUB = {
    name: {track: _packed(name, release) for release in RELEASES if (track := channel(release))}
    for name in (*CHARMS, telemetry.NAME)
}
STORE = {name: _packed(name) for name in CHARMS}
STORE.update(monitors.STORE)


def bind(name: str, machine: Machine, nova: SimulatedNova) -> Bound:
    if name in (*CHARMS, telemetry.NAME):
        doors = {"host": PrincipalHost(machine.host), "api": SimulatedComputeApi(nova)}
        return Bound(_stand_in(name), doors, (machine,))
    if name in monitors.CLASSES:
        return Bound(monitors.CLASSES[name], {}, (machine,))
    return {"nova-rpc-pin": _subordinate, "nova-example": _example}[name](machine)


def _subordinate(machine: Machine) -> Bound:
    return Bound(charm_module(CHECKOUT).NovaRpcPinCharm, {}, (machine.host,))


def _example(machine: Machine) -> Bound:
    door = PrincipalHost(machine.host)

    class Workload(charm_module(EXAMPLE).Workload):
        write, run = door.write, door.run

        def read(self, path: str) -> str:
            return door.read(path) or ""

    return Bound(_example_class(), {"workload": Workload()}, (machine.host,))


@functools.lru_cache(maxsize=None)
def _example_class() -> type[ops.CharmBase]:
    class Example(charm_module(EXAMPLE).NovaExampleCharm):
        def __init__(self, framework: ops.Framework, host: Host) -> None:
            with mock.patch.object(charm_module(EXAMPLE), "RpcPin", functools.partial(RpcPin, host=host)):
                super().__init__(framework)

        @property
        def release(self) -> str:
            return (self.charm_dir / "release").read_text().strip()

    return Example


@functools.lru_cache(maxsize=None)
def _stand_in(name: str) -> type[ops.CharmBase]:
    class StandIn(CHARMS.get(name, telemetry.CeilometerAgent)):
        def __init__(self, framework: ops.Framework, machine: Machine) -> None:
            super().__init__(framework)
            self.library = SimulatedLibrary(self, machine)

    return StandIn


@functools.lru_cache(maxsize=None)
def charm_module(project: Path) -> ModuleType:
    """Import a charm's `src/charm.py`. Every charm's module has that name, so each is named after its directory."""
    spec = importlib.util.spec_from_file_location(f"charm_of_{project.name}", project / "src/charm.py")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "path", [str(project / "src"), *sys.path]):
        spec.loader.exec_module(module)
    return module
