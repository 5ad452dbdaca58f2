"""A compute's turn in which its guests are moved away before it stops, and in which it may be rebooted.

The host first waits, still in service, until other hosts have room for its guests. It is then disabled in Nova, and its
guests leave one at a time. The rest is an ordinary compute's turn, so any guest that has stayed is locked by the fence.
"""

from __future__ import annotations

import asyncio
from typing import Callable, Sequence

from ....plan import moves
from ....plan.juju_status import Application
from ....plan.moves import Attempts, Group, Guest, MovePlan, Obstacle, Unmovable, Way
from ....plan.planner import Plan
from ....plan.progress import Flag, UnitState
from ....plan.steps import Step, StepKind
from ....protocol.rollout.messages import Granted
from ....protocol.rollout.states import Move
from ....text import counted
from ..context import Context
from ..juju.agents import LOST
from ..runner import LOOK_SECONDS, StepFailed
from ..stops import LostControl, Stopped
from ..turn import DRAIN_SECONDS, Ending, EndsEarly, UpgradeTurn
from . import checks
from .migration import GuestMigration, MigrationOutcome, MigrationResult
from .room import Room

_REBOOT_SECONDS = 1800
_ASK_SECONDS = 60
_MOST_IN_A_ROW = 3


class EmptyingTurn(UpgradeTurn):
    def __init__(
        self,
        context: Context,
        plan: Plan,
        granted: Granted,
        report: Callable[[Move], None],
        should_withdraw: Callable[[], bool],
    ) -> None:
        super().__init__(context, plan, granted, report, should_withdraw)
        assert context.room is not None
        self._room: Room = context.room
        self._groups: Sequence[Group] = ()
        self._attempts = Attempts(context.run_options.unmovable)
        self._staying: dict[Guest, str] = {}  # The guests that stay on the host, each with the reason.
        self._may_reboot = context.run_options.reboot

    @property
    def _state(self) -> UnitState:
        return self.upgrade.progress.unit(self.name) or UnitState(self.name, 0)

    @property
    def _is_stopped(self) -> bool:
        return Flag.STOPPED in self._state.flags

    @property
    def _is_past_emptying(self) -> bool:
        is_down = self._is_stopped and self.upgrade.is_drained(self.unit)
        return is_down or not self.upgrade.needs_restart(self.app, self.unit)

    async def take(self, point: Callable[[Application], asyncio.Future[None]]) -> Ending:
        try:
            return await super().take(point)
        except LostControl:
            raise
        except Stopped:
            # Nova's API has failed. That must not leave a host disabled that could serve.
            if self.name in self._context.unfinished and not self._is_stopped and await self.put_back():
                self._context.unfinished.discard(self.name)
            raise
        finally:
            self._room.booked.pop(self._state.host, None)

    async def _before_host(self) -> None:
        if self._is_past_emptying:
            # Book nothing, but count as under way: this host will soon offer room to others.
            self._book((), MovePlan())
        else:
            what = f"room for the guests of {self.name}"
            with self._context.display.waiting_for(self, what, fallback=True):
                async with self._room.queue:
                    await self._wait_for_room()
        await super()._before_host()

    async def _upgrade(self) -> None:
        display, watched = self._context.display, self._context.agents.in_turn
        is_hypervisor = self._state.host in (self._room.providers or ())
        if is_hypervisor and not self._is_past_emptying and not self._is_stopped:
            step = Step(StepKind.EMPTY, (self.name,))
            display.step(step)
            watched.add(self.name)
            try:
                with display.waiting_for(step):
                    await self._empty(step)
            finally:
                watched.discard(self.name)
        for guest, reason in self._staying.items():
            display.guest_kept(self.name, guest, reason)
        if self._may_reboot and self.upgrade.stopped_by_others(self.unit):
            display.not_rebooted(self.name, "someone has paused it")
        await super()._upgrade()

    # Waiting for room.

    async def _wait_for_room(self) -> None:
        room = self._room
        room.api.is_patient = True
        self._withdraw_if_asked()
        if room.providers is None:
            await checks.survey(self._context, room, self.upgrade)
        while True:
            self._groups = await room.api.groups()
            guests = list(await self._guests_to_move())
            found = await self._assign(guests)
            if not room.is_worth_waiting(self._state.host, found):
                self._book(guests, found)
                return
            under_way = set(room.booked)
            # Wait until one of the turns that are under way has ended.
            while under_way <= room.booked.keys():
                self._withdraw_if_asked()
                await asyncio.sleep(1)

    async def _assign(self, guests: Sequence[Guest]) -> MovePlan:
        return await self._room.assign(
            self.upgrade, self._state, guests, self._groups, self._attempts.refused
        )

    def _book(self, guests: Sequence[Guest], found: MovePlan) -> None:
        if found.without_room and not self._granted.even_if_busy:
            count = counted(len(found.without_room), "guest")
            raise EndsEarly(Move.POSTPONE, f"{count} that no other host has room for")
        self._attempts.note_unplaced(found)
        self._room.book(self._state.host, guests, found)

    async def _guests_to_move(self) -> dict[Guest, Way]:
        """Return the guests that must still leave the host, and record the guests that stay."""
        guests = await self._room.guests_on(self._state.host)
        leaving, self._staying = self._attempts.split_leaving_and_staying(guests, self._groups)
        if self._is_stopped:
            leaving, self._staying = {}, dict.fromkeys(guests, moves.HOST_IS_STOPPED.reason)
        if self._context.run_options.unmovable is Unmovable.SKIP_HOST and not self._granted.even_if_busy:
            for guest, reason in self._staying.items():
                raise EndsEarly(Move.POSTPONE, f"{guest}, which cannot move since {reason}")
        return leaving

    # Emptying the host.

    async def _empty(self, step: Step) -> None:
        now = self._context.juju.now
        was_interrupted = self.upgrade.is_drained(self.unit)
        busy = await self._disable(step, 1)
        await self._require_same_cloud()
        await self._see_earlier_moves_through(step)
        if was_interrupted:
            await self._require_no_damage_by_earlier_moves(step)
        until, has_waited = now() + self._granted.wait, False
        while True:
            self._withdraw_if_asked()
            due = await self._guests_to_move()
            if ready := [guest for guest in due if not guest.is_busy]:
                await self._move(step, min(ready, key=lambda guest: due[guest] is Way.COLD), due)
                until, has_waited = now() + self._granted.wait, False
            elif not busy and (has_waited or not due):
                return
            elif has_waited and now() >= until:
                if self._granted.even_if_busy:
                    return
                raise EndsEarly(Move.POSTPONE, busy)
            else:
                self._context.display.follow(step, f"{self.name} to finish with {busy or 'an operation'}")
                busy, has_waited = await self._disable(step, DRAIN_SECONDS), True

    async def _disable(self, step: Step, wait: int) -> str:
        """Disable the host in Nova, wait up to `wait` seconds, and return what it is still busy with, if anything.

        An example is a new guest that is still on its way to the host.
        """
        try:
            await self._runner.act(step, self.upgrade.our_action("drain-host", [self.unit], wait=str(wait)))
        except StepFailed as failure:
            if not failure.answer.results.get("busy"):
                raise
            return str(failure.answer.results["busy"])
        return ""

    async def _require_same_cloud(self) -> None:
        """Raise `Stopped` unless the API shows the host as disabled, which `drain-host` has just made it.

        This catches credentials for another cloud, such as a test copy, whose hosts have the same names.
        """
        service = (await self._room.api.services()).get(self._state.host)
        if service is None or service.is_enabled:
            why = (
                f"{self.name} was disabled in Nova, but the cloud that these OpenStack credentials reach does "
                "not show it as disabled"
            )
            raise Stopped(why, "Use the credentials of the cloud in this Juju model.")

    async def _see_earlier_moves_through(self, step: Step) -> None:
        """Follow to its end any migration from this host that a killed run has left under way."""
        for guest_id in await self._room.api.own_migrations(self._state.host):
            guest = await self._room.api.guest(guest_id)
            if guest and guest.status in ("MIGRATING", "RESIZE", "VERIFY_RESIZE"):
                way = Way.LIVE if guest.status == "MIGRATING" else Way.COLD
                self._note_outcome(guest, way, "", await self._migration(step, guest).follow())

    async def _require_no_damage_by_earlier_moves(self, step: Step) -> None:
        """Fail the turn if a migration has left its guest in ERROR, and a killed run was not there to see that.

        The failure puts the host back in service, so the next run does not report the guest again.
        """
        for guest_id in await self._room.api.own_failed_migrations(self._state.host):
            guest = await self._room.api.guest(guest_id)
            if guest and guest.status == "ERROR":
                self._note_outcome(guest, Way.LIVE, "", await self._migration(step, guest).follow())

    async def _move(self, step: Step, guest: Guest, due: dict[Guest, Way]) -> None:
        room, host = self._room, self._state.host
        booking = room.booked[host].get(guest.id)
        if booking is None or booking.destination in room.booked:
            self._book(list(due), await self._assign(list(due)))
            self._require_working_migration()
            return
        try:
            outcome = await self._migration(step, guest).run(due[guest], booking.destination)
        except Stopped as stop:
            stop.advice.append(
                f"The {guest} was being migrated. Keep --empty-hosts, so that the next run finishes that."
            )
            raise
        del room.booked[host][guest.id]
        self._note_outcome(guest, due[guest], booking.destination, outcome)
        self._require_working_migration()

    def _require_working_migration(self) -> None:
        """Fail the turn if several guests in a row could not be migrated.

        Otherwise, if live migration is broken, `--unmovable` would be applied to every guest in the cloud.
        """
        failed, self._attempts.failed = self._attempts.failed, []
        self._room.failed_in_a_row += len(failed)
        if failed and self._room.failed_in_a_row >= _MOST_IN_A_ROW and not self._granted.even_if_busy:
            why = (
                f"{self._room.failed_in_a_row} guests in a row could not move. The last failure: {failed[-1]}"
            )
            raise EndsEarly(Move.FAIL, f"{why}. To continue anyway, add --restart-anyway={self.name}")

    def _migration(self, step: Step, guest: Guest) -> GuestMigration:
        context = self._context

        def require_host() -> None:
            if self.name in context.agents.lost:
                raise EndsEarly(Move.FAIL, LOST)

        context.display.follow(step, f"guest {guest.id} to leave {self.name}")
        abort_after, now = context.run_options.abort_after, context.juju.now
        return GuestMigration(self._room.api, guest.id, self._state.host, abort_after, now, require_host)

    def _note_outcome(self, guest: Guest, way: Way, destination: str, outcome: MigrationOutcome) -> None:
        if outcome.result is MigrationResult.DAMAGED:
            raise EndsEarly(Move.FAIL, f"{guest} needs attention: {outcome.cause}")
        # The API refuses what it knows to be unsafe, such as a vTPM that the guest's image has asked for.
        allows_cold = (
            way is Way.LIVE and outcome.result is not MigrationResult.REFUSED and moves.can_move_cold(guest)
        )
        if outcome.result is MigrationResult.MOVED:
            self._context.display.guest_moved(self.name, guest, way)
            if way is Way.LIVE:
                self._room.failed_in_a_row = 0
        elif outcome.result is MigrationResult.ABORTED:
            self._attempts.give_up(guest, Obstacle(outcome.cause, allows_cold))
        elif outcome.result is not MigrationResult.DELETED:
            why = Obstacle(f"its {way.value} migration has failed: {outcome.cause}", allows_cold)
            self._attempts.note_failure(guest, destination, why)

    # Rebooting the host.

    async def _run_step(self, step: Step) -> None:
        if step.kind is StepKind.RESUME and self._may_reboot:
            self._may_reboot = False
            await self._reboot()
        await super()._run_step(step)

    async def _reboot(self) -> None:
        """Reboot the host and wait until it is back. The unit itself refuses unless the host is empty.

        Its agent is down during the reboot, so the wait bypasses the watch for lost agents.
        """
        context, action = self._context, self.upgrade.our_action("reboot-host", [self.unit])
        step = Step(StepKind.REBOOT, (self.name,), action)
        context.display.step(step)
        with context.display.waiting_for(step):
            try:
                answer = await self._runner.act(step, action)
            except StepFailed as failure:
                if "not-empty" not in failure.answer.results:
                    raise
                context.display.not_rebooted(self.name, str(failure.answer.results["not-empty"]))
                return
            give_up_at = context.juju.now() + _REBOOT_SECONDS
            while answer.results.get("reboot") != "done":
                if context.juju.now() > give_up_at:
                    await context.agents.give_up([self.name])
                    raise EndsEarly(Move.FAIL, "it has not come back within 30 minutes of its reboot")
                await asyncio.sleep(2 * LOOK_SECONDS)
                answer = await context.juju.run(action.units[0], action, _ASK_SECONDS)
