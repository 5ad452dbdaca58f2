"""The interface through which an integration test uses a cloud: simulated, in the lab, or under real Juju.

Everything that an operator would do goes through `juju`. The other methods read the cloud's true state or inject
faults. A `unit` is always a principal unit, such as `nova-compute/0`.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Callable, ContextManager, Protocol

import jubilant


class Settings(Enum):
    """The configuration that the lab's Nova runs with. `rigs.lab.settings` has the values."""

    STOCK = "stock"  # Nova is unpatched, and has its own defaults and the stock charms' values.
    # Nova has one worker, short timeouts and a faster poll for replies, so that more stories fit in CI.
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
    controllers: int = 1  # Each controller runs a haproxy that balances over all the controllers.
    computes: int = 3
    zones: int = 1  # Computes are placed in zone1, zone2 and so on, round-robin.
    examples: int = 0
    cell2_computes: int = 0  # A count above 0 adds a second cell, with its own conductor.
    ironic_conductors: int = 0  # A count above 0 also adds an ironic-api unit.
    ironic_computes: int = 0  # The number of computes that use the Ironic driver.
    ironic_release: str | None = None  # Ironic's release, or None if it is the same as Nova's.
    juju: str = "3.6"
    settings: Settings = Settings.QUICK

    def stock_applications(self) -> list[tuple[str, str, int]]:
        """Return the charm, name and number of units of each stock application that has units."""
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
        """Return the release that this application starts on."""
        return self.ironic_release if self.ironic_release and app.startswith("ironic-") else self.release


@dataclass(frozen=True)
class Service:
    """One service as its machine sees it. apache2 stands for the WSGI applications that it serves."""

    active: bool
    masked: bool
    release: str | None  # The release of the code that the running process loaded.
    run: str | None  # An identifier that changes at every start, and at every reload of apache2.


class OperationFailed(Exception):
    """An operation was refused, failed or did not finish in time. The message has Nova's own words."""


class Nova(Protocol):
    """Nova's API. Every call waits for its result, and never retries."""

    def boot(self, unit: str | None = None) -> str: ...
    def stop(self, server: str) -> None: ...
    def start(self, server: str) -> None: ...
    def attach_volume(self, server: str) -> None: ...
    def snapshot(self, server: str) -> None:
        """Snapshot the server, and fail unless the image becomes active."""

    def live_migrate(self, server: str, unit: str | None = None) -> None:
        """Live-migrate the server. If no unit is given, the scheduler chooses the destination."""

    def cold_migrate(self, server: str, unit: str | None = None) -> None:
        """Cold-migrate the server, and confirm the migration."""

    def resize(self, server: str) -> None:
        """Resize the server to another flavor, and confirm the resize."""

    def delete(self, server: str) -> None: ...
    def force_down(self, unit: str, down: bool = True) -> None: ...
    def delete_service(self, unit: str) -> None: ...
    def disable(self, unit: str, reason: str) -> None: ...

    def disabled(self) -> dict[str, str | None]:
        """Return the `disabled_reason` of each disabled compute, keyed by unit name."""

    def has_disabled_trait(self, unit: str) -> bool:
        """Return whether this compute has the trait COMPUTE_STATUS_DISABLED in placement."""


class Ironic(Protocol):
    """Ironic's API."""

    def offers(self) -> str:
        """Return the highest microversion that the API advertises."""

    def enroll(self) -> None:
        """Once the services have started, create a node, and have a conductor make it available."""


class Cell(Protocol):
    """One cell's database."""

    def cut_off(self) -> None:
        """Make the database unreachable: it neither answers nor refuses connections."""

    def reconnect(self) -> None:
        """Undo `cut_off`, and wait until the cell's services have reported."""

    def rewind_schema(self) -> None:
        """Roll the schema back, as if the last upgrade's `db sync` had missed this cell."""

    def add_old_data(self) -> None:
        """Add data for the online data migrations to migrate. The cell must have a guest."""

    def has_old_data(self) -> bool: ...


class Cloud(Protocol):
    layout: Layout
    juju: jubilant.Juju
    nova: Nova
    ironic: Ironic

    def cell(self, name: str) -> Cell:
        """Return the database of `cell1` or `cell2`."""

    def unmap(self, unit: str) -> None:
        """Delete the host mapping of a compute that has no guest, as if it had never been discovered."""

    def charm(self) -> Path:
        """Return the path of the nova-rpc-pin charm, ready for `juju deploy`."""

    def example_charm(self, release: str) -> Path:
        """Return the path of the example principal's revision that installs this release."""

    def origin(self, release: str) -> str:
        """Return the `openstack-origin` of a release, such as `cloud:noble-epoxy`."""

    def channel(self, release: str) -> str | None:
        """Return the channel that the principals are refreshed to for this release, or None if there is none."""

    def host_name(self, unit: str) -> str:
        """Return the compute's host name in Nova."""

    def juju_program(self, directory: Path) -> ContextManager[object]:
        """Put a `juju` executable that reaches this cloud in `directory`, for the duration of the block."""

    def elect(self, unit: str) -> None:
        """Make this unit, which may be a subordinate, its application's leader."""

    def settle(self, meanwhile: Callable[[], object] = str) -> None:
        """Wait until no hook is due or running, and no `nova-rpc-pin-*` systemd job is at work.

        `meanwhile` is called now and then during the wait.
        """

    def services(self, unit: str) -> dict[str, Service]:
        """Return the unit's installed Nova and Ironic services by name, except those that are masked on purpose."""

    def loaded_caps(self, unit: str) -> dict[str, str | None]:
        """Return the `[upgrade_levels] compute`, or Ironic's pin, that each running service says it has loaded."""

    def read(self, unit: str, path: str) -> str | None:
        """Return the text of a file on the unit's machine, or None if there is no such file."""

    def modified(self, unit: str, path: str) -> float | None:
        """Return the file's modification time, by its machine's clock."""

    def write(self, unit: str, path: str, text: str) -> None: ...

    def power_off(self, unit: str) -> None:
        """Cut the power of the unit's machine.

        In the simulated cloud, or in the lab with quick settings, the next census finds the machine's services dead.
        """

    def power_on(self, unit: str) -> None: ...

    def break_service(self, unit: str, service: str) -> None:
        """Make the service die at once whenever it starts from now on. apache2's applications answer 500 instead."""

    def repair_service(self, unit: str, service: str) -> None:
        """Undo `break_service`. This does not start the service."""

    def failing(self, unit: str, command: str) -> ContextManager[None]:
        """Make a Nova command, such as `nova-manage db sync`, fail on the unit's machine within the block."""

    def kill_hook_once_masked(self, unit: str, service: str) -> None:
        """Kill the next hook that masks this service, before it can unmask it. Juju then retries it."""

    def hooks_killed(self) -> int:
        """Return the number of hooks that `kill_hook_once_masked` has killed."""
