"""The layer that runs actions on units, and stops waiting for a unit whose agent is lost.

Juju keeps an action for a dead machine queued indefinitely, and runs it whenever the machine returns. So any unit that
keeps a call waiting is checked in `juju status`, and the actions that are queued for a lost unit are cancelled.
"""

from __future__ import annotations

import asyncio
from typing import Callable, Collection

from ....plan.juju_status import Health, JujuStatus, Unit
from ....plan.steps import Action
from ....text import counted, some
from ..stops import Refusal
from .client import ActionAnswer, Juju

LOOK_SECONDS = 15
# Every agent looks lost for a moment after the controller has restarted.
_CONFIRM_SECONDS = 30
# If these actions ran when a lost host returns, they would take it down, or put it back in service unchecked.
_ACTIONS_OF_A_TURN = (
    "drain-host",
    "pause",
    "openstack-upgrade",
    "sync-schemas",
    "reboot-host",
    "resume",
    "enable-host",
)
LOST = "its Juju agent is lost"


class Agents:
    def __init__(self, juju: Juju, status: Callable[[], JujuStatus], note: Callable[[str], None]) -> None:
        self._juju, self._status, self._note = juju, status, note
        self.lost: set[str] = set()  # The principal units whose agents are lost.
        self.watched: Collection[str] = ()  # The units to check even while no call waits for them.
        # Further units to check, while their own turns wait for something other than Juju.
        self.in_turn: set[str] = set()
        self.on_lost: Callable[[], None] = lambda: None
        # The principal unit and the start time of each running call.
        self._calls: dict[asyncio.Future[ActionAnswer], tuple[str, float]] = {}
        self._missing_since: dict[str, float] = {}

    async def run(self, unit: str, action: Action) -> ActionAnswer:
        principal = self._status().principal(unit)
        name = principal.name if principal else unit
        if name in self.lost:
            return ActionAnswer(LOST)
        call = asyncio.ensure_future(self._juju.run(unit, action))
        self._calls[call] = name, self._juju.now()
        try:
            await asyncio.wait([call])
        finally:
            del self._calls[call]
            call.cancel()
        # A call can see its task cancelled, and so fail, before `give_up` gets as far as cancelling the call itself.
        if call.cancelled() or (call.result().fault and name in self.lost):
            return ActionAnswer(LOST)
        return call.result()

    async def watch(self) -> None:
        """Look for lost agents, for as long as the run lasts. This also notices a controller that is out of reach."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self._look()
            except Refusal as error:
                self._note(f"Cannot check the Juju agents: {error}.")

    async def _look(self) -> None:
        now = self._juju.now()
        slow = {name for name, began in self._calls.values() if now - began >= LOOK_SECONDS}
        names = sorted({*slow, *self.watched, *self.in_turn} - self.lost)
        seen = await self._juju.status(*names) if names else None
        missing = [name for name in names if seen and not _is_there(seen.principal(name))]
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        if lost := [name for name in missing if now - self._missing_since[name] >= _CONFIRM_SECONDS]:
            self._note(f"Juju has lost the agent of {some(lost, 5)}.")
            await self.give_up(lost)

    async def give_up(self, principals: Collection[str]) -> None:
        """Mark these units as lost, cancel their and their subordinates' queued turn actions, and end their calls."""
        self.lost.update(principals)
        self.on_lost()
        found = filter(None, map(self._status().unit, principals))
        units = [name for unit in found for name in (unit.name, *(each.name for each in unit.subordinates))]
        try:
            if units and (cancelled := await self._juju.cancel_queued(units, _ACTIONS_OF_A_TURN)):
                self._note(
                    f"Cancelled {counted(cancelled, 'queued action')} of {some(sorted(principals), 5)}."
                )
        finally:
            for call, (name, _) in self._calls.items():
                if name in principals:
                    call.cancel()

    def welcome_back(self) -> bool:
        """Remove from `lost` the units that the status now shows to be back. Return whether there were any."""
        returned = {name for name in self.lost if _is_there(self._status().unit(name))}
        self.lost -= returned
        return bool(returned)


def _is_there(unit: Unit | None) -> bool:
    if unit is None or not unit.reachable:
        return False
    return all(each.health is not Health.AGENT_LOST for each in unit.subordinates)
