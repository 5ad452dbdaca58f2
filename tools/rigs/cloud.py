"""What an integration test may ask of a cloud, whether it is simulated, in the lab or under real Juju.

Everything that an operator would do goes through `juju`. The rest is the truth that a test judges by, and
the faults that it causes. A `unit` is always a principal's unit, such as `nova-compute/0`.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Callable, ContextManager, Protocol

import jubilant


class Settings(Enum):
    """What the lab's Nova runs with. `rigs.lab.settings` has the values."""

    STOCK = "stock"  # Unpatched, with the values of Nova and the stock charms.
    # One worker, short timeouts and a quicker poll for replies, so that more stories fit in CI.
    QUICK = "quick"


@dataclass(frozen=True)
class Layout:
    """The cloud that a test starts from: deployed, serving, and without nova-rpc-pin.

    The applications are `nova-cloud-controller`, `nova-compute`, `nova-example` (the example principal),
    `nova-cell-controller-cell2`, `nova-compute-cell2`, `nova-compute-ironic`, `ironic-api` and `ironic-conductor`.
    Every unit has a machine of its own, which is named after it. With no units at all, the lab has only Juju.
    """

    release: str = "epoxy"
    target: str = "gazpacho"
    controllers: int = 1  # Each has a haproxy in front of them all.
    computes: int = 3
    zones: int = 1  # Computes take zone1, zone2, ... in turn.
    examples: int = 0
    cell2_computes: int = 0  # Any at all bring a second cell, with its own conductor.
    ironic_conductors: int = 0  # Any at all bring an ironic-api unit.
    ironic_computes: int = 0  # Computes whose driver is Ironic's.
    ironic_release: str | None = None  # If it is not Nova's.
    juju: str = "3.6"
    settings: Settings = Settings.QUICK

    def stock_applications(self) -> list[tuple[str, str, int]]:
        """The charm, name and number of units of each."""
        every = (
            ("nova-cloud-controller", "nova-cloud-controller", self.controllers),
            ("nova-compute", "nova-compute", self.computes),
            ("nova-cell-controller", "nova-cell-controller-cell2", min(1, self.cell2_computes)),
            ("nova-compute", "nova-compute-cell2", self.cell2_computes),
            ("ironic-api", "ironic-api", min(1, self.ironic_conductors)),
            ("ironic-conductor", "ironic-conductor", self.ironic_conductors),
            ("nova-compute", "nova-compute-ironic", self.ironic_computes),
        )
        return [application for application in every if application[2]]

    def release_of(self, app: str) -> str:
        """The one that it starts on."""
        return self.ironic_release if self.ironic_release and app.startswith("ironic-") else self.release


@dataclass(frozen=True)
class Service:
    """One service as its machine sees it. apache2 stands for the WSGI applications that it serves."""

    active: bool
    masked: bool
    release: str | None  # Of the code that the running process loaded.
    run: str | None  # Differs after every start, and after every reload of apache2.


class OperationFailed(Exception):
    """An operation was refused, failed or did not finish in time. The message has Nova's own words."""


class Nova(Protocol):
    """Nova's API. Every call waits for its result, and never retries."""

    def boot(self, unit: str | None = None) -> str: ...
    def stop(self, server: str) -> None: ...
    def start(self, server: str) -> None: ...
    def attach_volume(self, server: str) -> None: ...
    def snapshot(self, server: str) -> None:
        """It fails unless the image ends active."""

    def live_migrate(self, server: str, unit: str | None = None) -> None:
        """Without a unit, the scheduler chooses."""

    def cold_migrate(self, server: str, unit: str | None = None) -> None:
        """And confirm it."""

    def resize(self, server: str) -> None:
        """To another flavor, and confirm it."""

    def delete(self, server: str) -> None: ...
    def force_down(self, unit: str, down: bool = True) -> None: ...
    def delete_service(self, unit: str) -> None: ...
    def disable(self, unit: str, reason: str) -> None: ...

    def disabled(self) -> dict[str, str | None]:
        """The reason of each compute that is disabled, by its unit."""

    def has_disabled_trait(self, unit: str) -> bool:
        """Whether placement has COMPUTE_STATUS_DISABLED on this compute."""


class Ironic(Protocol):
    """Ironic's API."""

    def offers(self) -> str:
        """The highest microversion that it advertises."""

    def enroll(self) -> None:
        """Once the services have started, create a node, and have a conductor make it available."""


class Cell(Protocol):
    """One cell's database."""

    def cut_off(self) -> None:
        """From now on it neither answers nor refuses."""

    def reconnect(self) -> None:
        """Undo `cut_off`, and wait until the cell's services have reported."""

    def rewind_schema(self) -> None:
        """As if the last upgrade's `db sync` had not reached it."""

    def add_old_data(self) -> None:
        """Give its online data migrations something to do. It must have a guest."""

    def has_old_data(self) -> bool: ...


class Cloud(Protocol):
    layout: Layout
    juju: jubilant.Juju
    nova: Nova
    ironic: Ironic

    def cell(self, name: str) -> Cell:
        """`cell1` or `cell2`."""

    def unmap(self, unit: str) -> None:
        """Delete the host mapping of a compute that has no guest, as if it had never been discovered."""

    def charm(self) -> Path:
        """Our charm, ready for `juju deploy`."""

    def example_charm(self, release: str) -> Path:
        """The revision of the example principal that brings this release."""

    def origin(self, release: str) -> str:
        """The `openstack-origin` of a release, such as `cloud:noble-epoxy`."""

    def channel(self, release: str) -> str | None:
        """The channel that the principals are refreshed to for this release, if there is one."""

    def host_name(self, unit: str) -> str:
        """What Nova calls this compute."""

    def juju_program(self, directory: Path) -> ContextManager[object]:
        """Within the block, `directory` has a `juju` executable that reaches this cloud."""

    def elect(self, unit: str) -> None:
        """Make this unit, which may be a subordinate, its application's leader."""

    def settle(self, meanwhile: Callable[[], object] = str) -> None:
        """Wait until no hook is due or running, and no `nova-rpc-pin-*` systemd job is at work.

        `meanwhile` is called now and then during the wait.
        """

    def services(self, unit: str) -> dict[str, Service]:
        """The unit's installed Nova and Ironic services by name, without those masked on purpose."""

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        """For each running service, its own account of `[upgrade_levels] compute` (or of Ironic's pin)."""

    def read(self, unit: str, path: str) -> str | None:
        """A file on the unit's machine, or None if it is not there."""

    def modified(self, unit: str, path: str) -> float | None:
        """When that file was last written, by its machine's clock."""

    def write(self, unit: str, path: str, text: str) -> None: ...

    def power_off(self, unit: str) -> None:
        """When simulated, or in the lab on quick settings, the next census finds its services dead."""

    def power_on(self, unit: str) -> None: ...

    def break_service(self, unit: str, service: str) -> None:
        """From its next start on, the service dies at once. For apache2, its applications answer 500."""

    def repair_service(self, unit: str, service: str) -> None:
        """Undo `break_service`. Starts nothing."""

    def failing(self, unit: str, command: str) -> ContextManager[None]:
        """Within the block this command of Nova's fails on the unit's machine, as in `nova-manage db sync`."""

    def kill_hook_once_masked(self, unit: str, service: str) -> None:
        """Kill the next hook that masks this service, before it can unmask it. Juju then retries it."""

    def hooks_killed(self) -> int:
        """How many hooks `kill_hook_once_masked` has killed."""
