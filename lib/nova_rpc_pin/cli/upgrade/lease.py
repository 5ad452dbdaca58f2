"""One run at a time for each cloud, by a lease that our leader keeps and this run renews."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import socket
from typing import Any, Callable, Mapping

from ...plan.steps import Action
from ...text import printable
from .client import Juju, Stopped

RENEW_SECONDS = 20
EXPIRY_SECONDS = 60
_LOOK_SECONDS = 5


class Taken(Stopped):
    """Another run has the lease."""


class Lease:
    def __init__(self, juju: Juju, leader: str, note: Callable[[str], None]) -> None:
        self._juju, self._leader, self._note = juju, leader, note
        who = re.sub(r"[^\w.@-]", "", f"{os.environ.get('USER', '')}@{socket.gethostname()}", flags=re.ASCII)
        self._holder = f"run-{secrets.token_hex(4)}-by-{who[:80]}"
        self._renewed = 0.0
        self._asking = False

    def keep(self) -> None:
        """Take it, or renew it if that is due. Raises if another run is alive."""
        if self._asking or self._juju.now() < self._renewed + RENEW_SECONDS:
            return
        self._asking = True  # The wait for this very call would ask again.
        try:
            self._take()
        finally:
            self._asking = False
        self._renewed = self._juju.now()

    def keep_if_possible(self) -> None:
        """In the middle of a wave, which must not be left half done because the leader is changing."""
        try:
            self.keep()
        except Taken:
            raise
        except Stopped as error:
            self._note(f"The lease could not be renewed: {error}")
            self._renewed = self._juju.now()

    def _take(self) -> None:
        """An action waits while the leader's machine is being upgraded, so age alone proves no run dead.

        A live run's renewal is then waiting too, ahead of our second question, which names the renewal that we saw.
        """
        first = found = self._ask()
        if found["holder"] != self._holder and int(found["age"]) < EXPIRY_SECONDS:
            self._note(
                f"{printable(found['holder'])} has the lease. Waiting up to a minute, to see if it is alive"
            )
        while found["holder"] != self._holder:
            if found["renewal"] != first["renewal"]:
                raise Taken(f"another upgrade of this cloud is under way: {printable(found['holder'])}")
            if int(found["age"]) >= EXPIRY_SECONDS:
                found = self._ask(replaces=first["renewal"])
            else:
                self._juju.sleep(_LOOK_SECONDS)
                found = self._ask()

    def give_back(self) -> None:
        """If that fails, it expires."""
        self._asking = True
        with contextlib.suppress(Stopped):
            self._ask(end="true")

    def _ask(self, **params: str) -> Mapping[str, Any]:
        return self._juju.ask(
            Action("upgrade-lease", (self._leader,), (("holder", self._holder), *params.items()))
        )
