"""One hook's work for Nova or Ironic on this machine: keep the pin, take a turn, run assignments, and report."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Iterator

from ..errors import InputError
from ..openstack.projects import NOVA
from ..openstack.releases import name_of
from ..protocol import follower
from ..protocol.order import Assignment, Order
from ..protocol.report import Census, Report, UnitData
from ..text import printable
from .background import census_job, ironic_api, migrations
from .observe import Observer
from .pinning import guard, pins
from .restart import drain, fence, harms, hold, maintenance, turns
from .restart.pause import Reason, Services
from .system import packages
from .system.host import HostError
from .system.packages import Installed
from .system.store import Settings


class Installation:
    """Nova or Ironic on this machine, during one hook.

    `seen` is the latest observation of the machine. Each step that changes the machine refreshes it.
    """

    def __init__(
        self, observer: Observer, seen: Report, order: Order, published: UnitData | None, fault: str
    ) -> None:
        self.project, self.seen, self.fault = observer.project, seen, fault
        self._host, self._observer, self._order = observer.host, observer, order
        self._services = Services(self._host, self.project)
        self._last = published.of(self.project.name) if published else None
        self._last_census = published.census if published else None
        self._in_mid_turn = self._is_being_watched = False
        self.census: Census | None = None  # The census to publish, if this machine is assigned to take it.

    def act(self, settings: Settings | None) -> None:
        """Do what the order asks of this machine, and record any failure in `fault`.

        `settings` is None if the charm's own files could not be installed. Even after a failure, the steps that start a
        stopped service or enable a disabled compute still run.
        """
        with self._noting_faults():
            if settings and (installed := packages.installed(self._host, self.project)):
                self._keep_pin(settings, installed)
                self._lift_pin_if_allowed(settings, installed)
                self._start_what_a_dead_hook_stopped()
                self._take_turn()
                self._run_assignments()
        if self.fault:
            with self._noting_faults():
                self._start_what_a_dead_hook_stopped()
        if self.project is NOVA:
            with self._noting_faults():
                hold.follow(self._host, self.seen, self._order)
            with self._noting_faults():
                self._give_up_needless_drain()
                self._take_census()
            if not self._is_being_watched:  # During a turn, the watcher job lifts the fence.
                with self._noting_faults():
                    fence.tend(self._host, self.seen)

    def _keep_pin(self, settings: Settings, installed: Installed) -> None:
        if guard.guard(self._host, self.project, settings, installed, self._order, self.seen.services):
            self._look_again()

    def _lift_pin_if_allowed(self, settings: Settings, installed: Installed) -> None:
        if self.seen.pin and follower.may_lift(self.seen, self._order, self._host.now()):
            why = f"the leader has seen everything run {name_of(self.seen.release)}"
            pins.write(self._host, self.project, settings, installed, None, why)
            self._look_again()

    def _start_what_a_dead_hook_stopped(self) -> None:
        if self._services.recover():
            self._look_again()

    def _take_turn(self) -> None:
        reported = self._last.turn if self._last else None
        grant = follower.grant_for(self.seen, self._order, self._host.now())
        already_answered = grant and reported and reported.serial == grant.serial
        draining = False
        if grant and not already_answered:
            draining = not turns.take(self._host, self.project, grant)
            self._look_again()

        turn = turns.collect(self._host, self.project)
        self._is_being_watched = turn is not None and turn.outcome is None
        self._in_mid_turn = draining or self._is_being_watched
        self.seen = replace(self.seen, turn=turns.outcome_for_the_leader(turn) or reported)
        if self._order.roll is None and not self._in_mid_turn:
            self._services.forget(Reason.UNPROVEN)

    def _run_assignments(self) -> None:
        if self._last_report_stands():
            return
        host, seen, asked = self._host, self.seen, self._if_ours(self._order.migration)
        self.seen = replace(
            seen,
            heard=self._order.exclusion(seen.unit, seen.host),
            migration=migrations.progress(host, self.project, asked) if asked else None,
            ironic_api=ironic_api.offered(host, self.project, seen),
        )

    def _take_census(self) -> None:
        if asked := self._if_ours(self._order.census):
            self.census = census_job.latest(self._host, asked, self._last_census)

    def report(self) -> Report:
        """Return the report to publish. The fields added here are filled in even if the packages cannot be read."""
        report = self._last if self._last and self._last_report_stands() else self.seen
        with self._noting_faults():
            report = replace(
                report,
                paused=bool(self._services.noted(Reason.OPERATOR)),
                left_disabled=self.project is NOVA and drain.left_disabled(self._host),
                drained=maintenance.current(self._host).drained,
                still_starting=turns.last_progress(self._host, self.project) if self._in_mid_turn else 0,
            )
            if self.project is NOVA and not self._last_report_stands():
                left_locked = fence.left_locked(self._host, report)
                report = replace(report, left_locked=left_locked, harmed=harms.to_report(self._host))
        report = replace(report, problem=report.problem or printable(self.fault))
        if report.problem and self._last:
            report = replace(report, role=self._last.role, host=self._last.host)
        return self._dated(report)

    def _last_report_stands(self) -> bool:
        """Return whether to keep publishing the previous report, because a turn is under way.

        Every databag write wakes every peer, so a turn is reported only once, when it is over.
        """
        if not self._in_mid_turn or self._last is None:
            return False
        return self._last.installed == self.seen.installed and not self.seen.problem

    def _give_up_needless_drain(self) -> None:
        drained = drain.current(self._host)
        if drained is None:
            return
        turn = turns.current(self._host, NOVA)
        if turn and turn.serial >= drained.serial:
            needed = turn.outcome is None  # The turn's watcher job will enable the compute.
        else:
            granted = follower.standing_turn(self.seen, self._order, self._host.now())
            needed = granted is not None and granted.serial == drained.serial and not drained.given_up
        if not needed:
            drain.give_up(self._host)

    def _dated(self, report: Report) -> Report:
        """Return the report with its `changed` time set.

        The time advances only if the leader has something new to read.
        """
        last, now = self._last, int(self._host.now())
        if last is None:
            return replace(report, changed=now)
        if replace(report, changed=last.changed) == last and not self._has_news_for_halt(last):
            return last
        return replace(report, changed=max(now, last.changed + 1))

    def _has_news_for_halt(self, report: Report) -> bool:
        """Return whether this machine halted the roll, and has since come back or been repaired.

        Its report may be identical to the one it had before, so only a newer `changed` time can tell the leader.
        """
        roll = self._order.roll
        blamed = (
            next((turn for turn in roll.blamed if turn.machine == report.machine), None) if roll else None
        )
        if roll is None or blamed is None or not roll.halted or report.changed > roll.halted:
            return False
        with contextlib.suppress(HostError):
            turn = turns.current(self._host, self.project)
            if turn is None or turn.serial != blamed.serial:
                return True  # The machine missed its turn, and is now running hooks again.
            return turn.outcome is not None and turns.restarted_since(
                self._host, self.project, report.services
            )
        return False

    def _if_ours(self, asked: Assignment | None) -> Assignment | None:
        return asked if asked and asked.machine == self.seen.machine else None

    def _look_again(self) -> None:
        self.seen = self._observer.observe() or self.seen

    @contextlib.contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (HostError, InputError) as error:
            self.fault = str(error)
