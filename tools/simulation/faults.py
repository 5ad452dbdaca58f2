"""The faults that a run injects.

Each returns a description of what it did, or a false value if it cannot happen now.
"""

from __future__ import annotations

import random
from typing import Callable, Collection

from rigs.juju.in_process import Killed
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.ubuntu.machine import Machine
from rigs.simulated.world import Effect

from . import truth
from .ledger import Ledger
from .truth import HUB

# Each of these groups of applications can be removed and still leave a working cloud.
_DISPENSABLE = (("ironic-api", "ironic-conductor"), ("nova-compute-cell2",))


class Faults:
    def __init__(self, cloud: SimulatedCloud, ledger: Ledger, rng: random.Random, say: Callable[[str], None]):
        self._cloud, self._model, self._ledger = cloud, cloud.model, ledger
        self._rng, self._say = rng, say
        self._death_rate = rng.choice((0, 0.01, 0.04, 0.1))
        self._cut_links: list[str] = []
        self._dead_for_good: Collection[Machine] = ()
        # The names of our application and its principal, while their relation is removed.
        self._unrelated: tuple[str, str] | None = None
        cloud.world.observers.append(self._maybe_die)

    def _maybe_die(self, effect: Effect) -> None:
        """At random, kill our hook or cut its machine's power, after any of the hook's side effects."""
        if not (effect.context and truth.is_ours(effect.context.unit) and effect.machine.powered):
            return
        # The moments between a pause and its resume are few and the most dangerous, so they get a higher rate.
        rate = self._death_rate * (3 if effect.kind in ("stop", "mask", "unmask") else 0.5)
        if self._rng.random() < rate:
            self._say(f"fault: the hook dies after {effect.kind} {effect.subject}")
            if self._rng.random() < 0.1:
                self._cloud.power_off(effect.context.unit.name)
            else:
                raise Killed

    def strike(self) -> None:
        faults = [
            *[self._power_loss, self._power_back, self._power_back, self._leader_moves, self._leader_moves],
            *[
                self._state_is_wiped,
                self._service_breaks,
                self._service_is_repaired,
                self._cell_comes_or_goes,
            ],
            *[
                self._leader_vanishes,
                self._report_is_garbled,
                self._command_hangs,
                self._hub_link_comes_or_goes,
                self._principal_relation_comes_or_goes,
                self._application_is_removed,
            ],
        ]
        if what := self._rng.choice(faults)():
            self._say(f"fault: {what}")

    def cease(self, but: Collection[Machine] = ()) -> None:
        """Stop killing hooks, and undo the faults that can be undone. The machines in `but` stay dead."""
        self._death_rate, self._dead_for_good = 0, but
        while self._power_back() or self._service_is_repaired() or self._hub_link_returns():
            pass
        self._principal_relation_returns()
        for machine in self._cloud.world.machines.values():
            machine.hung.clear()
        for cell in self._cloud.databases.cells.values():
            cell.reachable = True

    def _any(self, able: Callable = lambda unit: unit.machine.powered):
        units = [
            unit
            for unit in self._model.units.values()
            if truth.is_ours(unit) and not unit.dying and able(unit)
        ]
        return self._rng.choice(units) if units else None

    def _power_loss(self) -> str | None:
        if unit := self._any():
            self._cloud.power_off(unit.name)
        return unit and f"{unit.machine.hostname} loses power"

    def _power_back(self) -> str | None:
        units = [unit for unit in self._model.units.values() if not unit.machine.powered]
        units = [unit for unit in units if self._cloud.machine(unit.name) not in self._dead_for_good]
        if not units:
            return None
        unit = self._rng.choice(units)
        machine = self._cloud.machine(unit.name)
        if machine in self._ledger.excluded:
            self._ledger.arrived[machine] = float("inf")
        self._cloud.power_on(unit.name)
        return f"{machine} has power again"

    def _leader_moves(self) -> str | None:
        if unit := self._any():
            self._model.elect(unit)
        return unit and f"{unit} becomes leader"

    def _leader_vanishes(self) -> str | None:
        def is_spare_leader(unit) -> bool:
            app = unit.principal.app
            return unit.is_leader and app.name == "nova-compute" and len(app.units) > 2

        if unit := self._any(is_spare_leader):
            machine = self._cloud.machine(unit.name)
            self._cloud.power_off(unit.name)
            for principal in [other for other in unit.machine.units if not other.principal]:
                self._model.remove_unit(principal.name, force=True)
            self._ledger.forget(machine)
        return unit and f"the leader {unit} is removed by force"

    def _state_is_wiped(self) -> str | None:
        if unit := self._any():
            machine = self._cloud.machine(unit.name)
            machine.disk.remove_tree("/var/lib/nova-rpc-pin")
            self._ledger.forget(machine)
        return unit and f"the state of {unit} is wiped"

    def _service_breaks(self) -> str | None:
        unit = self._any()
        machine = self._cloud.machine(unit.name) if unit else None
        names = [name for p in truth.PROJECTS for name in truth.daemons(machine, p)] if machine else []
        if names:
            machine.systemd.broken.add(name := self._rng.choice(names))
        return names and f"{name} will not start on {machine}"

    def _service_is_repaired(self) -> str | None:
        broken = [machine for machine in self._cloud.world.machines.values() if machine.systemd.broken]
        if broken:
            broken[0].systemd.broken.clear()
        return broken and f"the services of {broken[0]} can start again"

    def _cell_comes_or_goes(self) -> str:
        cell = self._rng.choice(list(self._cloud.databases.cells.values()))
        cell.reachable = not cell.reachable
        return f"the database of {cell.name} is {'back' if cell.reachable else 'gone'}"

    def _command_hangs(self) -> str | None:
        if unit := self._any():
            command = self._rng.choice(("ask_nova.py", "nova-status", "goal-state"))
            self._cloud.machine(unit.name).hung.symmetric_difference_update({command})
        return unit and f"{command} hangs, or no longer, beside {unit}"

    def _report_is_garbled(self) -> str | None:
        unit = self._any()
        for view in unit.views.values() if unit else ():
            if "nova-rpc-pin-report" in view.relation.bags.get(unit.name, {}):
                self._model.write_bag(view.relation, unit, {"nova-rpc-pin-report": '{"format":1,"unit":'})
                return f"the report of {unit} is garbled"
        return None

    def _hub_link_comes_or_goes(self) -> str | None:
        if self._cut_links:
            return self._hub_link_returns()
        links = [r for r in self._model.relations.values() if not r.dying and self._member_of(r)]
        if not links or HUB not in self._model.apps or self._model.app(HUB).dying:
            return None
        member = self._member_of(self._rng.choice(links))
        self._model.remove_relation(f"{member}:member", f"{HUB}:coordinator")
        self._cut_links.append(member)
        return f"the relation of {member} to the hub is removed"

    def _hub_link_returns(self) -> str | None:
        still_going = {self._member_of(relation) for relation in self._model.relations.values()}
        member = next((name for name in self._cut_links if name not in still_going), None)
        if member:
            self._cut_links.remove(member)
        if member in self._model.apps and HUB in self._model.apps and not self._model.app(HUB).dying:
            self._model.integrate(f"{member}:member", f"{HUB}:coordinator")
        return member and f"{member} is related to the hub again"

    def _principal_relation_comes_or_goes(self) -> str | None:
        if self._unrelated:
            return self._principal_relation_returns()
        if self._rng.random() < 0.5 or not (unit := self._any()) or unit.principal.app.dying:
            return None
        ours, principal = self._unrelated = unit.app.name, unit.principal.app.name
        self._model.remove_relation(f"{ours}:juju-info", principal)
        self._ledger.lose_sight_of(principal)
        return f"the relation of {ours} to {principal} is removed"

    def _principal_relation_returns(self) -> str | None:
        if self._unrelated is None:
            return None
        (ours, principal), apps = self._unrelated, self._model.apps
        if principal not in apps or apps[principal].dying:
            self._unrelated = None
            return None
        if ours in apps and any(apps[ours] in relation.ends for relation in apps[principal].relations):
            return None  # The old relation is still being removed.
        self._model.integrate(f"{ours}:juju-info", principal)
        self._unrelated = None
        return f"{ours} is related to {principal} again"

    def _application_is_removed(self) -> str | None:
        apps = self._model.apps
        names = [name for name in self._rng.choice(_DISPENSABLE) if name in apps and not apps[name].dying]
        if not names or any(unit.machine.units[2:] for name in names for unit in apps[name].units.values()):
            return None  # The application shares a machine, on which its packages would stay.
        for name in names:
            self._ledger.lose_sight_of(name)
            self._model.remove_application(name)
        return f"{' and '.join(names)} is removed"

    @staticmethod
    def _member_of(relation) -> str | None:
        return next((app.name for app, end in relation.ends.items() if end.name == "member"), None)
