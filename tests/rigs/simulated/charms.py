"""The charms of a simulated cloud, and each one's class bound to a fake machine."""

from __future__ import annotations

import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import ops

from rigs.juju.charms import Charm
from rigs.principals import metadata
from rigs.principals.charms import CHARMS

from .host import PrincipalHost
from .machine import Machine

CHECKOUT = Path(__file__).parents[3]
EXAMPLE = CHECKOUT / "examples/nova-example"


STORE = {
    name: Charm(
        CHECKOUT / "tests/rigs/principals",
        {"name": name, "peers": {peer: {"interface": f"{name}-{peer}"} for peer in principal.peers}},
        metadata.ACTIONS,
        metadata.CONFIG["options"],
    )
    for name, principal in CHARMS.items()
}


def bind(name: str, machine: Machine) -> type[ops.CharmBase]:
    if name in CHARMS:
        return _stand_in(name, machine)
    return {"nova-rpc-pin": _subordinate, "nova-example": _example}[name](machine)


def _subordinate(machine: Machine) -> type[ops.CharmBase]:
    class Bound(_module(CHECKOUT).NovaRpcPinCharm):
        _nova_rpc_pin_host = machine.host

    return Bound


def _example(machine: Machine) -> type[ops.CharmBase]:
    module, door = _module(EXAMPLE), PrincipalHost(machine.host)

    class Workload(module.Workload):
        write, run = door.write, door.run

        def read(self, path: str) -> str:
            return door.read(path) or ""

    class Bound(module.NovaExampleCharm):
        _nova_rpc_pin_host = machine.host
        workload = Workload()

        @property
        def release(self) -> str:
            return (self.charm_dir / "release").read_text().strip()

    return Bound


def _stand_in(name: str, machine: Machine) -> type[ops.CharmBase]:
    class Bound(CHARMS[name]):
        host = PrincipalHost(machine.host)

        def is_paused(self) -> bool:
            return self.unit.name in machine.paused

        def set_paused(self, paused: bool) -> None:
            (machine.paused.add if paused else machine.paused.discard)(self.unit.name)

    return Bound


@functools.lru_cache(maxsize=None)
def _module(project: Path) -> ModuleType:
    """Every charm's module is named `charm`, so each is loaded under its directory's name."""
    spec = importlib.util.spec_from_file_location(f"charm_of_{project.name}", project / "src/charm.py")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "path", [str(project / "src"), *sys.path]):
        spec.loader.exec_module(module)
    return module
