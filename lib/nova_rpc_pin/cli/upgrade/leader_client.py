"""The client for the charm's leader: its actions, the lease that keeps a second run out, and the turns."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import secrets
import socket
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

from ...errors import InputError
from ...plan.progress import Progress
from ...plan.steps import Action
from ...protocol import wire
from ...protocol.rollout import messages
from ...protocol.rollout.harm import Harm
from ...protocol.rollout.messages import Message, News, Wish
from ...text import printable
from .. import rpc_status
from .juju.client import ActionAnswer, Juju
from .stops import FIX_THEN_AGAIN, LostControl, Stopped

RENEW_SECONDS = 20
EXPIRY_SECONDS = 60
_LOOK_SECONDS = 5
# An action stays queued on the unit that led at the time. If that unit has died, only a new call reaches the new
# leader, so each call waits only this long.
_WAIT_SECONDS = 60
_SILENCE_SECONDS = 900
_LEADER_HAS_MOVED = re.compile(
    "only the leader does this|is not the leader|did not end within|terminated|exit status|cancelled"
)


class Leader:
    def __init__(self, juju: Juju, unit: str, note: Callable[[str], None]) -> None:
        self._juju, self.unit, self._note = juju, unit, note
        address = "@".join(filter(None, (os.environ.get("USER"), socket.gethostname())))
        who = re.sub(r"[^\w.@-]", "", address, flags=re.ASCII)
        self.holder = f"run-{secrets.token_hex(4)}-by-{who[:80]}"
        # A host in its turn may be the leader's own machine, and the leader's actions then wait.
        self.has_hosts_in_turn: Callable[[], bool] = lambda: False
        self.on_stop_roll: Callable[[], None] = lambda: None
        self.on_harm: Callable[[Sequence[tuple[str, Harm]]], None] = lambda _: None
        self._renewed = 0.0
        self._speaking = asyncio.Lock()
        # The template for messages about the open upgrade, or None if none is open.
        self._subject: Message | None = None

    async def run(self, action: Action) -> ActionAnswer:
        """Run an action on the current leader, and retry if the leader changes or does not answer."""
        give_up_at = self._juju.now() + _SILENCE_SECONDS
        while _LEADER_HAS_MOVED.search(
            (answer := await self._juju.run(self.unit, action, _WAIT_SECONDS)).fault
        ):
            if self.has_hosts_in_turn():
                give_up_at = self._juju.now() + _SILENCE_SECONDS
            if self._juju.now() > give_up_at:
                why = f"{self.unit} has not run {action.name} for 15 minutes: {answer.fault}"
                raise LostControl(
                    why, "See `juju status`. Once that unit answers, run the same command again."
                )
            await asyncio.sleep(_LOOK_SECONDS)
        return answer

    async def ask(self, action: Action) -> Mapping[str, Any]:
        """Return the results of an action that must succeed."""
        answer = await self.run(action)
        if answer.fault:
            raise Stopped(f"{action.name} failed on {self.unit}: {answer.fault}", FIX_THEN_AGAIN)
        return answer.results

    async def progress(self) -> Progress:
        first = await self._page(1)
        others = [await self._page(number) for number in range(2, rpc_status.count(first) + 1)]
        return self._heard(rpc_status.read([first, *others]))

    async def glance(self) -> Progress:
        """Return the leader's view of the cloud from a single call. The result lists only some of the units."""
        return self._heard(rpc_status.read_first(await self._page(1)))

    def _heard(self, progress: Progress) -> Progress:
        for state in progress.projects.values():
            self.on_harm(state.harmed)
        return progress

    async def _page(self, number: int) -> rpc_status.Page:
        results = await self.ask(Action("rpc-status", (), (("format", "json"), ("page", str(number)))))
        return rpc_status.page_in(str(results.get("status")))

    # The lease.

    async def take_lease(self) -> None:
        """Take the lease, or raise `LostControl` if another live run holds it.

        A lease's age alone does not prove that its holder is dead, because actions wait while the leader's machine is
        being upgraded. A live holder's renewal would then be queued ahead of our second request. So that request names
        the renewal that we saw, and replaces the lease only if there has been no other since.
        """
        first = found = await self._lease()
        if found["holder"] != self.holder and int(found["age"]) < EXPIRY_SECONDS:
            self._note(
                f"Another run of this command, {printable(found['holder'])}, holds the upgrade lease. Waiting up "
                "to a minute to see if it is still alive. If it was killed, this run takes over."
            )
        while found["holder"] != self.holder:
            if found["renewal"] != first["renewal"]:
                raise _taken_by(found["holder"])
            if int(found["age"]) >= EXPIRY_SECONDS:
                found = await self._lease(replaces=first["renewal"])
            else:
                await asyncio.sleep(_LOOK_SECONDS)
                found = await self._lease()

    async def keep_lease(self) -> None:
        """Renew the lease regularly for as long as the run lasts. A message to the leader also counts as a renewal."""
        while True:
            await asyncio.sleep(max(1, self._renewed + RENEW_SECONDS - self._juju.now()))
            if self._juju.now() >= self._renewed + RENEW_SECONDS:
                await self.tell(Wish.WAIT)

    async def give_lease_back(self) -> None:
        """Release the lease. A failure is ignored, since the lease then expires by itself."""
        params = (("holder", self.holder), ("end", "true"))
        with contextlib.suppress(Stopped):
            await self._juju.run(self.unit, Action("upgrade-lease", (), params), _WAIT_SECONDS)

    async def _lease(self, **params: str) -> Mapping[str, Any]:
        """Request or renew the lease.

        While any host is in its turn, retry every failure except `LostControl`, so that no host is left half upgraded.
        """
        while True:
            try:
                return await self._ask_for_lease(params)
            except Stopped as error:
                if isinstance(error, LostControl) or not self.has_hosts_in_turn():
                    raise
                self._note(f"The lease could not be renewed: {error}.")
                await asyncio.sleep(RENEW_SECONDS)

    async def _ask_for_lease(self, params: Mapping[str, str]) -> Mapping[str, Any]:
        found = await self.ask(Action("upgrade-lease", (), (("holder", self.holder), *params.items())))
        if not ({"holder", "renewal"} <= found.keys() and str(found.get("age")).isdigit()):
            raise Stopped(
                f"{self.unit} did not return an upgrade lease",
                "Refresh the charm to this command's revision.",
            )
        self._renewed = self._juju.now()
        if "stopped" in found:
            self.on_stop_roll()
        return found

    async def note_switched_on(self, apps: Sequence[str]) -> None:
        """Have the leader store the applications whose `action-managed-upgrade` must be switched off again."""
        params = {"switched-on": json.dumps(",".join(apps))}
        async with self._speaking:
            await self._as_holder(params)

    async def _as_holder(self, params: Mapping[str, str]) -> Mapping[str, Any]:
        """Send these parameters with a renewal of the lease, and take the lease again if it was lost.

        A new leader starts with no lease, and a run that has since died may have taken the lease from it first.
        """
        while (found := await self._lease(**params))["holder"] != self.holder:
            await self.take_lease()
        return found

    # The turns.

    def open(self, project: str, release: int, start: messages.Start) -> None:
        """Make every later message refer to this upgrade. The first such message begins or continues the upgrade."""
        self._subject = Message(project, release, self.holder, Wish.WAIT, start)

    async def tell(self, wish: Wish, news: Sequence[News] = (), reason: str = "") -> messages.Answer:
        """Renew the lease and, if an upgrade is open, send a message with the renewal."""
        async with self._speaking:
            subject = self._subject
            message = subject and replace(subject, wish=wish, news=tuple(news), reason=printable(reason, 250))
            # Juju parses a parameter as YAML, so quote the message as a JSON string to keep it a single string.
            params = {"message": json.dumps(wire.encode(message))} if message else {}
            found = await self._as_holder(params)
            return self._answer_in(found, subject) if subject else messages.Answer()

    def _answer_in(self, found: Mapping[str, Any], subject: Message) -> messages.Answer:
        if "refusal" in found:
            raise LostControl(f"{self.unit} refuses: {printable(str(found['refusal']))}")
        try:
            answer = wire.decode(messages.Answer, str(found.get("answer")))
        except InputError as error:
            raise LostControl(
                f"the answer of {self.unit} is unreadable: {error}", "See `juju debug-log`."
            ) from None
        if self._subject is subject:
            self._subject = replace(subject, start=None) if answer.stage else None
        return answer


def _taken_by(holder: str) -> LostControl:
    return LostControl(
        f"another upgrade of this cloud is under way: {printable(holder)}", "Let that run finish."
    )
