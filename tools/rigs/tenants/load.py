"""A steady load on random guests, and bursts of every kind of operation at each host while its nova-compute is down."""

from __future__ import annotations

import contextlib
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from http.client import HTTPException
from typing import Any, Sequence

from rigs.lab.cloud import LabCloud
from rigs.lab.hosts import host_name

from .user import ADMIN, KINDS, TENANT, Outcome, User

MEAN_GAP_SECONDS = 2.5
# This link exists while the service has a process, and systemd changes its target at each start.
_INVOCATION = "/run/systemd/units/invocation:nova-compute.service"
_VOLLEYS_IN_A_WINDOW, _SECONDS_BETWEEN_VOLLEYS = 3, 1
# A volley may still begin this long after nova-compute has started. Loading takes longer than this plus a volley.
_LOADING_SECONDS = 2
# A refused request frees its guest within this time, so the volley's next request can use that guest.
_REFUSAL_SECONDS = 0.5


@dataclass(frozen=True)
class Operation:
    kind: str
    server: str
    aimed: bool  # True if the request was sent while the guest's host had no nova-compute that could answer.
    sent: str
    outcome: Outcome
    detail: str


class Load:
    """The tenants' load, which runs within a `with` block.

    No guest has two operations at once. A deleted guest is replaced by a new one, on any host the scheduler picks.
    """

    def __init__(self, cloud: LabCloud, computes: Sequence[str], seed: int) -> None:
        self.operations: list[Operation] = []
        self._cloud, self._computes, self._random = cloud, computes, random.Random(seed)
        self._tenant, self._admin = User(cloud.nova, TENANT), User(cloud.nova, ADMIN)
        self._guests: list[str] = []
        # The host and status of each guest that has no operation under way.
        self._free: dict[str, tuple[str | None, str]] = {}
        self._choosing, self._over = threading.Lock(), threading.Event()
        self._threads: list[threading.Thread] = []

    def boot_guests(self, for_each_host: int) -> None:
        self._admin.lift_quota()
        with ThreadPoolExecutor(len(self._computes)) as pool:
            for server in pool.map(self._cloud.nova.boot, [*self._computes] * for_each_host):
                self.adopt(server)

    def adopt(self, server: str) -> None:
        self._guests.append(server)
        self._set_free(server)

    def __enter__(self) -> Load:
        self._start(self._steadily)
        for unit in self._computes:
            self._start(self._aim_at, unit)
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for thread in self._threads:
            thread.join()

    def _start(self, work, *arguments) -> threading.Thread:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _steadily(self) -> None:
        while not self._over.wait(self._random.expovariate(1 / MEAN_GAP_SECONDS)):
            with self._choosing:
                if not self._free:
                    continue
                server = self._random.choice(sorted(self._free))
                _, status = self._free.pop(server)
                kind = self._random.choice([name for name, kind in KINDS.items() if kind.needs == status])
            self._start(self._operate, kind, server, False)

    def _aim_at(self, unit: str) -> None:
        link = self._cloud.machine(unit).path(_INVOCATION)

        def invocation() -> str | None:
            with contextlib.suppress(OSError):
                return os.readlink(link)
            return None

        def age() -> float:
            with contextlib.suppress(OSError):
                return time.time() - os.lstat(link).st_mtime
            return 0

        last = invocation()
        while not self._over.wait(0.2):
            if invocation() == last:
                continue
            for _ in range(_VOLLEYS_IN_A_WINDOW):
                self._volley(host_name(unit))
                if self._over.wait(_SECONDS_BETWEEN_VOLLEYS) or age() > _LOADING_SECONDS:
                    break
            while not (last := invocation()) and not self._over.wait(0.2):
                pass

    def _volley(self, host: str) -> None:
        for name, kind in KINDS.items():
            with self._choosing:
                server = next((each for each, at in self._free.items() if at == (host, kind.needs)), None)
                self._free.pop(server, None)
            if server:
                self._start(self._operate, name, server, True).join(_REFUSAL_SECONDS)

    def _operate(self, kind: str, server: str, aimed: bool) -> None:
        sent = time.strftime("%H:%M:%S", time.gmtime())
        outcome, detail = self._tenant.perform(kind, server)
        self.operations.append(Operation(kind, server, aimed, sent, outcome, detail))
        if kind == "delete" and outcome is Outcome.DONE:
            self._replace()
        else:
            self._set_free(server)

    def _replace(self) -> None:
        sent = time.strftime("%H:%M:%S", time.gmtime())
        server, outcome, detail = self._tenant.boot()
        self.operations.append(Operation("boot", server, False, sent, outcome, detail))
        if server:
            self.adopt(server)

    def _set_free(self, server: str) -> None:
        """Wait until the guest has no task, then make it available for another operation.

        The API may be down, or the guest may still be busy with a request that got no answer.
        """
        while True:
            with contextlib.suppress(OSError, HTTPException):
                state = self._admin.state(server)
                if not state.task:
                    break
            if self._over.wait(2):
                return
        if any(kind.needs == state.status for kind in KINDS.values()):
            with self._choosing:
                self._free[server] = state.host, state.status

    def judge(self, told: str) -> dict[str, Any]:
        """Return a summary of the operations and of any harm done. `told` is all the output that the operator saw."""
        states = {server: self._admin.state(server) for server in self._guests}
        damaged = {server for server, state in states.items() if state.status == "ERROR" or state.task}
        damaged |= {each.server for each in self._with(Outcome.DAMAGED)}
        lines = told.splitlines()
        unreported = [
            asdict(each)
            for each in self._with(Outcome.DROPPED)
            if not any(
                each.server in line and (KINDS[each.kind].action if each.kind in KINDS else "create") in line
                for line in lines
            )
        ]
        return {
            "sent": len(self.operations),
            "aimed": Counter(each.kind for each in self.operations if each.aimed),
            "outcomes": Counter(each.outcome.value for each in self.operations),
            "guests_damaged": sorted(damaged),
            "dropped_unreported": unreported,
            "locks_left": [server for server, state in states.items() if state.locked or state.reason],
            "failures": [
                asdict(each) for each in self._with(Outcome.UNANSWERED, Outcome.DROPPED, Outcome.DAMAGED)
            ],
        }

    def _with(self, *outcomes: Outcome) -> list[Operation]:
        return [each for each in self.operations if each.outcome in outcomes]
