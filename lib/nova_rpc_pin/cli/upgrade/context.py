"""The state that all the parts of one run share."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field

from ...plan.steps import Action, Step
from .. import rpc_status
from .cloud import Cloud
from .emptying.room import Room
from .juju.agents import Agents
from .juju.client import ActionAnswer, Juju
from .juju.workstation import Workstation
from .leader_client import Leader
from .run_options import RunOptions
from .telling.display import Display


@dataclass
class Context:
    run_options: RunOptions
    workstation: Workstation
    juju: Juju
    agents: Agents
    leader: Leader
    cloud: Cloud
    display: Display
    room: Room | None = None  # The bookkeeping of free capacity. None unless --empty-hosts is given.
    interrupted: str = ""  # The reason why the run must stop, once a signal or `stop-roll` has asked it to.
    # This event is set when there is something new to act on.
    news: asyncio.Event = field(default_factory=asyncio.Event)
    unfinished: set[str] = field(default_factory=set)  # The units that this run may have left out of service.
    # The units in `unfinished` whose last known state may be out of date.
    unseen: set[str] = field(default_factory=set)
    # The units that were in their turn when a rolling restart was paused or stopped.
    restarting: set[str] = field(default_factory=set)
    # The units that have failed their turn in a rolling restart.
    unhealthy: set[str] = field(default_factory=set)
    # The computes that are healthy, and have failed their turn only because of their guests.
    failed_for_guests: set[str] = field(default_factory=set)
    # The units for which --before-host has run, and --after-host has not.
    announced: set[str] = field(default_factory=set)
    # The controllers that are down for their turn. Their machine locks may be taken, so no other step waits for them.
    occupied: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)  # Our units that have run `hold-restarts` in this hop.
    # The refresh steps that have run. They are remembered because two applications may share a subordinate.
    refreshed: set[Step] = field(default_factory=set)
    # A sentence for each change that this run has made to a charm or an option.
    changes: list[str] = field(default_factory=list)
    # This lock is held while a take-over, or its reversal, changes which controllers serve.
    handing_over: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, action: Action) -> list[ActionAnswer]:
        """Run an action on all of its units at once.

        Each unit gets its own `juju` call, so that no unit's answer waits for a dead unit.
        """
        if action.units == (self.leader.unit,):
            return [await self.leader.run(action)]
        answers = await asyncio.gather(*(self.agents.run(unit, action) for unit in action.units))
        for answer in answers:
            self.cloud.take_in(answer)
            if unfinished := answer.results.get("unfinished"):
                self.display.note(
                    f"Stopping the only controller, although the cloud is still busy with {unfinished}."
                )
            if warning := answer.results.get("warning"):
                self.display.note(f"{warning}.")
            self.display.name_harmed(rpc_status.harms(json.loads(answer.results.get("harmed", "[]"))))
        return list(answers)

    def interrupt(self, why: str) -> None:
        if not self.interrupted:
            self.interrupted = why
            self.display.note(
                "Stopping. Any host that is already down finishes its upgrade or restart first. Pressing "
                "Ctrl-C now ends the command at once, and may leave that host down."
            )
            self.news.set()

    async def wait_for_news(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.news.wait(), seconds)
        except asyncio.TimeoutError:
            return
        self.news.clear()
