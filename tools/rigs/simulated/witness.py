"""An operator of a simulated cloud, who can also see what its machines really did."""

from __future__ import annotations

import itertools
import re
from typing import Callable, Collection, Sequence

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from rigs.juju.entities import Relation, Unit
from rigs.operator import APP, LEADER, Operator
from rigs.workstation import Ended, SimulatedWorkstation

from .cloud import SimulatedCloud
from .releases import RELEASES

CONF = "/etc/nova/nova.conf"
DROP_IN = "/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"
_UPGRADE_ORDER = ("ironic-conductor", "ironic-api", "nova-cell", "nova-cloud", "nova-")


class Witness(Operator):
    cloud: SimulatedCloud

    def principals(self, prefix: str = "") -> list[str]:
        """Return the principal units whose names have this prefix, in an order in which it is safe to upgrade them."""
        names = [name for name, unit in self.cloud.model.units.items() if not unit.principal]
        ordered = (name for start in _UPGRADE_ORDER for name in names if name.startswith(start))
        return [name for name in dict.fromkeys(ordered) if name.startswith(prefix)]

    def upgrade_all(self, release: str | None = None, but: str = "") -> None:
        self.upgrade(*(unit for unit in self.principals() if unit != but), release=release)

    def in_force(self, *units: str) -> set[str]:
        """Return the highest RPC versions that these units' Nova services really send, with `auto` resolved."""
        found = (self.cloud.machine(unit).processes() for unit in units or self.principals("nova"))
        return {"{}.{}".format(*process.cap) for processes in found for process in processes.values()}

    def pin_on(self, unit: str) -> str | None:
        """Return the version that is pinned in any of the unit's configuration files, or None."""
        files = self.cloud.machine(unit).disk.files
        text = "\n".join(files[path] for path in files if path.startswith(("/etc/nova/", "/etc/ironic/")))
        found = re.search(r"^(?:compute|pin_release_version) = ([0-9.]+)$", text, re.MULTILINE)
        return found and found[1]

    def pins(self) -> set[str | None]:
        return set(map(self.pin_on, self.principals()))

    def files_of_ours(self, unit: str) -> list[str]:
        """Return the paths of nova-rpc-pin's files and directories on the unit's machine."""
        return [path for path in self.cloud.machine(unit).disk.times if APP in path]

    def waves(self) -> list[list[str]]:
        """Return the units whose services the charm has stopped, grouped by the second of the stop."""
        stops = (e for e in self.cloud.world.service_log if (e.kind, e.cause) == ("stop", "charm"))
        return [
            sorted({"/".join(stop.machine.hostname.rsplit("-", 1)) for stop in wave})
            for _, wave in itertools.groupby(stops, lambda stop: int(stop.time))
        ]

    def restarted(self) -> list[str]:
        return [unit for wave in self.waves() for unit in wave]

    def starts(self, unit: str, release: str) -> set[str | None]:
        """Return every value of the pinning option that this release's code has started with on the unit."""
        started = (e for e in self.cloud.world.service_log if e.kind in ("start", "reload"))
        processes = (e.process for e in started if e.machine is self.cloud.machine(unit))
        return {p.option for p in processes if p.release and p.release.name == release}

    def until(self, reached: Callable[[], object]) -> None:
        """Run hooks and jobs one at a time, and stop as soon as `reached()` is true."""
        cloud = self.cloud
        while not reached():
            if unit := cloud.model.next_runnable():
                cloud.step(unit)
                continue
            due = cloud.jobs.next_due()
            assert due is not None, f"the cloud came to rest first: {self.status()}"
            cloud.world.now = max(cloud.world.now, due)
            cloud.jobs.step(cloud.jobs.due()[0])

    def unpin_until_restarted(self, unit: str, **params: object) -> None:
        """Begin an unpin, and run it only until the charm has stopped a service of this unit."""
        assert not self.ask("unpin-rpc", **params).failed
        self.until(lambda: unit in self.restarted())

    def agent(self, unit: str) -> Unit:
        return next(each for each in self.cloud.model.unit(unit).subordinates if each.charm.name == APP)

    def lead_from(self, unit: str) -> None:
        self.cloud.model.elect(self.agent(unit))
        self.cloud.settle()

    @property
    def peers(self) -> Relation:
        return next(relation for relation in self.cloud.model.unit(LEADER).app.relations if relation.peer)

    def append(self, unit: str, text: str, path: str = CONF) -> None:
        """Append text to a file as an operator would, and wait for the next `update-status`."""
        self.cloud.write(unit, path, f"{self.cloud.read(unit, path) or ''}\n{text}")
        self.tick()

    def tick(self) -> None:
        self.cloud.pass_time(300)
        self.cloud.settle()

    def logs(self) -> str:
        return self.juju.cli("debug-log", "--replay")


class Upgrader(Witness):
    """An operator who upgrades the cloud with `nova-rpc-pin upgrade`."""

    def __init__(self, cloud: SimulatedCloud) -> None:
        super().__init__(cloud)
        self.station = SimulatedWorkstation(cloud)

    def go(self, *words: str) -> Ended:
        return self.station.upgrade(f"--to={self.cloud.layout.target}", "--yes", *words)

    def once(self, action: str, unit: str, then: Callable[[], object]) -> None:
        """Call `then` just before the command's first `juju` call that names both the action and the unit.

        If `then` returns a `Reply`, the command gets that reply and the call never reaches Juju.
        """

        def observe(words: Sequence[str]) -> Reply | None:
            if action not in words or unit not in words:
                return None
            self.station.observers.remove(observe)
            reply = then()
            return reply if isinstance(reply, Reply) else None

        self.station.observers.append(observe)

    def upgraded(self) -> list[str]:
        """Return the unit of each `openstack-upgrade` that the command has run."""
        return [words[4] for words in self.station.calls if "openstack-upgrade" in words]

    def serves(self, unit: str) -> bool:
        is_running = all(service.active for service in self.cloud.services(unit).values())
        return is_running and unit not in self.cloud.nova.disabled()

    def assert_finished(self, release: str | None = None, but: Collection[str] = ()) -> None:
        cloud, release = self.cloud, release or self.cloud.layout.target
        units = [unit for unit in self.principals() if unit not in but]
        services = [service for unit in units for service in cloud.services(unit).values()]
        assert {(service.release, service.masked) for service in services} == {(release, False)}
        assert set(map(self.pin_on, units)) == {None}
        assert self.in_force(*(u for u in units if u.startswith("nova"))) == {
            "{}.{}".format(*RELEASES[release].rpc)
        }
        assert not any(cell.has_old_data() for cell in cloud.databases.cells.values())
        assert not any(cloud.machine(unit).haproxy.states for unit in units if unit.startswith("nova-cloud"))
