"""Stop and start services, and only ever start what the charm itself stopped.

Each service is recorded on disk before it is masked, so that the next hook after a crash finds it.
"""

from __future__ import annotations

import contextlib
import enum
import logging
from dataclasses import dataclass, replace
from typing import Collection, Tuple

from ...openstack.projects import NOVA, Project
from ..system import paths, services, store, systemd
from ..system.host import Host, HostError
from ..system.services import APACHE
from . import hold, relay_service

logger = logging.getLogger(__name__)


class Reason(str, enum.Enum):
    OPERATOR = "operator"  # The service is down until the `resume` action.
    TURN = "turn"  # The service is down only for a moment. The next hook starts it if this hook cannot.
    WAITING = "waiting"  # The service is due to start, but a principal on this machine is paused.
    UNPROVEN = "unproven"  # The service has been started again, but has not yet passed a health check.


_WHY_STOPPED = {Reason.OPERATOR: "because pause was run", Reason.TURN: "for this machine's turn in the roll"}
_WHY_STARTED = {Reason.OPERATOR: "because resume was run", Reason.TURN: "for this machine's turn in the roll"}


@dataclass(frozen=True)
class StoppedService:
    service: str
    reason: Reason
    enabled: bool = True
    dependants: Tuple[str, ...] = ()  # The running services that systemd stopped along with this one.
    # True if the service failed to come up. systemd forgets that on `reset-failed`, which a repair may include.
    failed: bool = False
    # The principal units on this machine when the service was stopped. A pause of one still counts after our unit has
    # left it.
    principals: Tuple[str, ...] = ()


@dataclass(frozen=True)
class StoppedServices:
    notes: Tuple[StoppedService, ...] = ()


class Services:
    """Stops and starts one project's services, and keeps the record of those that the charm has stopped."""

    def __init__(self, host: Host, project: Project) -> None:
        self._host, self._project = host, project

    def noted(self, *reasons: Reason) -> list[StoppedService]:
        """Return the records with any of these reasons, or all if none is given, in the services' starting order."""
        found = store.load(self._host, paths.stopped(self._project), StoppedServices) or StoppedServices()
        order = (*services.DAEMONS[self._project.name], APACHE)
        notes = {note.service: note for note in found.notes if note.reason in (reasons or Reason)}
        return [notes[name] for name in order if name in notes]

    def _note(self, service: str, note: StoppedService | None) -> None:
        notes = (*(other for other in self.noted() if other.service != service), *filter(None, [note]))
        store.save(self._host, paths.stopped(self._project), StoppedServices(notes) if notes else None)

    def forget(self, reason: Reason) -> None:
        for note in self.noted(reason):
            self._note(note.service, None)

    def note_failures(self) -> None:
        units = services.find(self._host, self._project)
        for note in self.noted(Reason.UNPROVEN):
            if note.service in units and units[note.service].state in ("failed", "activating"):
                self._note(note.service, replace(note, failed=True))

    def _principals(self) -> tuple[str, ...]:
        beside = {ours.unit for ours in store.local_units(self._host)}
        return tuple(sorted(beside.union(*(note.principals for note in self.noted()))))

    def paused_principals(self) -> list[str]:
        """Return the principal units on this machine that are paused. While there is any, no service is started."""
        return [unit for unit in self._principals() if self._host.principal_paused(unit)]

    def pause(self, names: Collection[str], reason: Reason) -> list[str]:
        """Stop and mask the named services that are running, and return their names.

        apache2 serves more than Nova, so it is not stopped. It is only recorded, for `resume` to reload.
        """
        units = services.find(self._host, self._project)
        due = self._due_to_stop(names, units)
        if due and self._project is NOVA:
            hold.before_a_stop(self._host)
        # The conductor and scheduler stop last, because the other services may need a conductor to finish their work.
        sharing = [unit for unit in due if unit.name in relay_service.TOPICS]
        for unit in due:
            if unit not in sharing:
                self._stop(unit, reason, units)
        with relay_service.diverting(self._host, [unit for unit in sharing if unit.running]):
            for unit in sharing:
                self._stop(unit, reason, units)
        if any(unit.name == "nova-compute" for unit in due):
            hold.after_the_computes_stop(self._host)
        return [unit.name for unit in due if unit.name != APACHE]

    def _due_to_stop(
        self, names: Collection[str], units: dict[str, systemd.SystemdUnit]
    ) -> list[systemd.SystemdUnit]:
        """Return the services to stop, in reverse starting order. Skip any that someone else has stopped or masked."""
        noted = {note.service for note in self.noted()}
        named = [unit for unit in reversed(units.values()) if unit.name in names]
        return [unit for unit in named if unit.name in noted or not (unit.down or unit.masked)]

    def _stop(self, unit: systemd.SystemdUnit, reason: Reason, ours: Collection[str]) -> None:
        others = systemd.show(self._host, [name for name in unit.dependants if name not in ours])
        dependants = {name for name, other in others.items() if not other.down}
        known = {note.service: note for note in self.noted()}
        note = known.get(unit.name) or StoppedService(unit.name, reason, unit.enabled)
        taken_down = tuple(sorted({*dependants, *note.dependants}))
        self._note(
            unit.name, replace(note, reason=reason, dependants=taken_down, principals=self._principals())
        )
        if unit.name == APACHE:
            return
        self._host.pause_service(unit.name)
        after = systemd.show(self._host, [unit.name])[unit.name]
        if after.running or not after.masked:
            raise HostError(f"{unit.name} could not be stopped and masked")
        if unit.running or not unit.masked:
            logger.info("Stopped and masked %s, %s.", unit.name, _WHY_STOPPED[reason])

    def resume(self, reason: Reason) -> list[str]:
        """Start the services that were stopped for this reason, and return their names. Health is checked later."""
        notes = self.noted(reason)
        if notes and (paused := self.paused_principals()):
            for note in notes:
                self._note(note.service, replace(note, reason=Reason.WAITING))
                logger.warning("Did not start %s, because %s is paused.", note.service, ", ".join(paused))
            return []
        before = systemd.show(self._host, [note.service for note in notes])
        for note in notes:
            if note.service == APACHE:
                with (
                    hold.reloading(self._host, APACHE) if self._project is NOVA else contextlib.nullcontext()
                ):
                    self._reload_apache(_WHY_STARTED[reason])
            else:
                self._start(note)
                # The principal may have started the service already.
                if note.service in before and not before[note.service].running:
                    started = ", ".join((note.service, *note.dependants))
                    logger.info("Started %s, %s.", started, _WHY_STARTED[reason])
            self._note(note.service, replace(note, reason=Reason.UNPROVEN, failed=False))
        return [note.service for note in notes]

    def recover(self) -> list[str]:
        """Start the services that a crashed hook left down, and those that were waiting for a principal to resume."""
        started, waiting = self.resume(Reason.TURN), self.noted(Reason.WAITING)
        if not waiting or self.paused_principals():
            return started
        # If the services' own principal has resumed, it has unmasked them. If another principal has, they are masked.
        units = services.find(self._host, self._project)
        for note in waiting:
            if note.service not in units or not units[note.service].masked:
                self._note(note.service, None)
        for note in self.noted(Reason.WAITING):
            self._note(note.service, replace(note, reason=Reason.TURN))
        return started + self.resume(Reason.TURN)

    def restart(self, names: Collection[str]) -> None:
        """Restart the named services, and start again any that an earlier turn left down."""
        again = self._left_down_by_an_earlier_turn()
        if self.paused_principals():
            self.forget(Reason.UNPROVEN)
            return
        try:
            self.pause({*names, *again}, Reason.TURN)
        except HostError:
            self.resume(Reason.TURN)
            raise
        self.resume(Reason.TURN)

    def _left_down_by_an_earlier_turn(self) -> list[str]:
        """Return the services that an earlier turn started and that have failed, and apache2 if it is still unproven.

        A service that has since been masked or removed is no longer the charm's to start, and is forgotten.
        """
        units, found = services.find(self._host, self._project), []
        for note in self.noted(Reason.UNPROVEN):
            unit = units.get(note.service)
            if unit is None or unit.masked:
                self._note(note.service, None)
                continue
            # A service that someone has stopped is left alone, unless it had failed before that.
            has_failed = not unit.running and (note.failed or not unit.was_stopped)
            if has_failed or note.service == APACHE:
                found.append(note.service)
        return found

    def _start(self, note: StoppedService) -> None:
        # systemd refuses to start a service that has failed too often.
        self._host.run(["systemctl", "reset-failed", f"{note.service}.service"])
        hold.tend(self._host)  # The job that lifts the hold of a stopped service may have failed.
        self._host.resume_service(note.service)
        if not note.enabled:
            systemd.control(self._host, "disable", f"{note.service}.service")
        units = systemd.show(self._host, [note.service, *note.dependants])
        if note.service in units and units.pop(note.service).masked:
            raise HostError(f"{note.service} could not be unmasked")
        for dependant in units.values():
            if dependant.down and not dependant.masked:
                # If the dependant does not start, the health check reports that.
                with contextlib.suppress(HostError):
                    systemd.control(self._host, "start", f"{dependant.name}.service")

    def _reload_apache(self, why: str) -> None:
        unit = systemd.show(self._host, [APACHE]).get(APACHE)
        if not unit or not unit.running:
            return
        # `systemctl reload` kills the WSGI daemons after 3 s and moves their socket, which fails requests. On SIGUSR1
        # the daemons finish their requests, within 20 s by default, and new requests wait for the new daemons.
        daemons = services.wsgi_daemons(self._host.family(unit.pid), self._project)
        if daemons and self._host.retire(unit.pid, daemons, 30):
            logger.info("Replaced %s's daemons under %s, %s.", self._project.title, APACHE, why)
        else:
            systemd.control(self._host, "reload", f"{APACHE}.service")
            logger.warning("Reloaded all of %s, %s: its daemons could not be replaced alone.", APACHE, why)
