"""What every part of one run shares."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, field

from ...plan.steps import Action, Step
from .. import rpc_status
from .cloud import Cloud
from .emptying.room import Room
from .juju.agents import Agents
from .juju.client import Answer, Juju
from .juju.workstation import Workstation
from .leader_client import Leader
from .telling.display import Display
from .wishes import Wishes


@dataclass
class Context:
    wishes: Wishes
    workstation: Workstation
    juju: Juju
    agents: Agents
    leader: Leader
    cloud: Cloud
    display: Display
    room: Room | None = None  # With --empty-hosts.
    interrupted: str = ""  # Why the run is to stop, once a signal or `stop-roll` has asked it to.
    news: asyncio.Event = field(default_factory=asyncio.Event)  # Set when there is something to act on.
    unfinished: set[str] = field(default_factory=set)  # The units that this run may have left out of service.
    unseen: set[str] = field(default_factory=set)  # Those of them whose last known state may be out of date.
    restarting: set[str] = field(default_factory=set)  # Those that had their turn when it stopped a restart.
    unhealthy: set[str] = field(default_factory=set)  # Those that have failed their turn in a restart.
    # Those that have had --before-host, and not --after-host.
    announced: set[str] = field(default_factory=set)
    # The controllers that are down for their turn. Their machines may be locked, so no other step waits for them.
    occupied: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)  # Our units that have taken `hold-restarts` in this hop.
    refreshed: set[Step] = field(default_factory=set)  # Two applications may share a subordinate.
    changes: list[str] = field(default_factory=list)  # What this run has done to charms and options.
    # Held while a take-over or its undoing changes which controllers serve.
    handing_over: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, action: Action) -> list[Answer]:
        """Run an action on all its units at once. Each has a call of its own, so that none waits for a dead one."""
        if action.units == (self.leader.unit,):
            return [await self.leader.run(action)]
        answers = await asyncio.gather(*(self.agents.run(unit, action) for unit in action.units))
        for answer in answers:
            self.cloud.take_in(answer)
            if unfinished := answer.results.get("unfinished"):
                self.display.note(
                    f"The only controller stops though the cloud is still busy with {unfinished}."
                )
            self.display.name_harmed(rpc_status.harms(json.loads(answer.results.get("harmed", "[]"))))
        return list(answers)

    def interrupt(self, why: str) -> None:
        if not self.interrupted:
            self.interrupted = why
            self.display.note(
                "Stopping once the hosts that are down are back. Ctrl-C now leaves them as they are."
            )
            self.news.set()

    async def wait_for_news(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.news.wait(), seconds)
        except asyncio.TimeoutError:
            return
        self.news.clear()
