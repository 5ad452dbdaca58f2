"""The migration of one guest, followed to its end. It is aborted if it does not converge, and is never forced."""

from __future__ import annotations

import asyncio
import enum
import math
from typing import Callable, NamedTuple

from ....plan.moves import Guest, Way
from ..telling.display import duration
from .api import NovaApi

_LOOK_SECONDS = 2
_LIVE_TASK = "migrating"
_COLD_TASKS = ("resize_prep", "resize_migrating", "resize_migrated", "resize_finish")
# The time that Nova is given to carry out an abort or a confirmation.
_ENDING_SECONDS = 600
# The time limit for a cold migration, which copies whole disks and shows no progress.
_COLD_SECONDS = 4 * 3600


class MigrationResult(enum.Enum):
    MOVED = enum.auto()
    DELETED = enum.auto()  # The guest's owner deleted it in the meantime.
    REFUSED = enum.auto()  # Nova's API rejected the request at once.
    FAILED = enum.auto()  # The migration failed. The guest is unharmed, on its original host.
    ABORTED = enum.auto()  # We aborted the migration. The guest is unharmed, on its original host.
    DAMAGED = enum.auto()  # The guest is in ERROR, or its migration does not end.


class MigrationOutcome(NamedTuple):
    result: MigrationResult
    cause: str = ""


class GuestMigration:
    def __init__(
        self,
        api: NovaApi,
        guest: str,
        source: str,
        abort_after: int,
        now: Callable[[], float],
        tick: Callable[[], None],
    ) -> None:
        """`tick` is called between polls, and may raise to end the wait."""
        self._api, self._guest, self._source = api, guest, source
        self._abort_after, self._now, self._tick = abort_after, now, tick
        self._least_left = math.inf
        self._progressed = now()
        self._aborted_at: float | None = None

    async def run(self, way: Way, destination: str) -> MigrationOutcome:
        live = {"os-migrateLive": {"host": destination, "block_migration": "auto"}}
        action = live if way is Way.LIVE else {"migrate": {"host": destination}}
        if refusal := await self._api.act(self._guest, action):
            return MigrationOutcome(MigrationResult.REFUSED, refusal)
        return await self.follow()

    async def follow(self) -> MigrationOutcome:
        """Wait until the guest's migration ends, and return the outcome.

        Nova sets the guest's task state before it accepts the request, so the first poll cannot come too early.
        """
        while (guest := await self._api.guest(self._guest)) and _is_moving(guest):
            if guest.task == _LIVE_TASK:
                await self._abort_if_stalled()
            if self._aborted_at is not None and self._now() > self._aborted_at + _ENDING_SECONDS:
                return MigrationOutcome(
                    MigrationResult.DAMAGED, "its live migration makes no progress, and cannot be aborted"
                )
            if self._now() > self._progressed + max(_COLD_SECONDS, self._abort_after + _ENDING_SECONDS):
                return MigrationOutcome(
                    MigrationResult.DAMAGED, f"its migration has not ended, and its task is {guest.task}"
                )
            await self._pause()
        return await self._outcome_for(guest)

    async def _outcome_for(self, guest: Guest | None) -> MigrationOutcome:
        give_up_at = self._now() + _ENDING_SECONDS
        if guest and guest.status == "VERIFY_RESIZE" and await self._is_ours():
            await self._api.act(self._guest, {"confirmResize": None})
            while (guest := await self._api.guest(self._guest)) and guest.status == "VERIFY_RESIZE":
                if self._now() > give_up_at:
                    return MigrationOutcome(
                        MigrationResult.DAMAGED, "its cold migration could not be confirmed"
                    )
                await self._pause()
        if guest is None:
            return MigrationOutcome(MigrationResult.DELETED)
        if guest.status == "ERROR":
            cause = await self._api.cause_of_failure(self._guest)
            return MigrationOutcome(MigrationResult.DAMAGED, f"it is in ERROR after its migration ({cause})")
        if guest.host != self._source:
            return MigrationOutcome(MigrationResult.MOVED)
        if self._aborted_at is not None:
            return MigrationOutcome(
                MigrationResult.ABORTED,
                f"its live migration made no progress in {duration(self._abort_after)}",
            )
        return MigrationOutcome(MigrationResult.FAILED, await self._api.cause_of_failure(self._guest))

    async def _is_ours(self) -> bool:
        """Return whether our account began the guest's pending resize or cold migration.

        The owner may have begun a resize just after our migration ended, and only the owner should confirm that.
        """
        return self._guest in await self._api.own_migrations(self._source)

    async def _abort_if_stalled(self) -> None:
        """Abort the live migration if it has made no progress for `abort_after` seconds.

        It makes progress whenever the number of bytes left to copy reaches a new low.
        """
        progress = await self._api.progress(self._guest)
        if progress and progress.bytes_left is not None and progress.bytes_left < self._least_left:
            self._least_left, self._progressed = progress.bytes_left, self._now()
        elif progress and self._aborted_at is None and self._now() > self._progressed + self._abort_after:
            self._aborted_at = self._now()
            await self._api.abort(self._guest, progress.id)

    async def _pause(self) -> None:
        self._tick()
        await asyncio.sleep(_LOOK_SECONDS)


def _is_moving(guest: Guest) -> bool:
    return guest.status != "ERROR" and guest.task in (_LIVE_TASK, *_COLD_TASKS)
