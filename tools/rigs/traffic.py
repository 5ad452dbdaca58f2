"""Users of a lab's Nova, who send operations steadily and retry none."""

from __future__ import annotations

import copy
import functools
import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

from rigs.cloud import OperationFailed
from rigs.lab.cloud import LabCloud

SHORT_OPERATIONS = ("stop", "start", "pause", "unpause")
LONG_OPERATIONS = ("live_migrate", "snapshot", "cold_migrate")
# Rounds of short operations for each long operation, which costs the lab's host as much as ten short ones.
SHORT_ROUNDS = 4
# More guests than this would only measure the overload of the lab's own host.
GUESTS_AT_ONCE = 6
# One poll costs a fifth as much as a short operation.
SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_UNTIL_LOST = 120


@dataclass(frozen=True)
class Operation:
    name: str
    server: str | None  # The server's id, or None for a boot.
    sent: float  # When the request was sent, in seconds after the traffic began.
    seconds: float
    fault: str


class Traffic:
    """Traffic from short-lived guests, wherever the scheduler puts them.

    When a guest is deleted, the next is booted.
    """

    def __init__(self, cloud: LabCloud, guests: int = GUESTS_AT_ONCE) -> None:
        self.operations: list[Operation] = []
        self._cloud, self._nova = cloud, copy.copy(cloud.nova)
        self._nova.timeout, self._nova.seconds_between_looks = SECONDS_UNTIL_LOST, SECONDS_BETWEEN_LOOKS
        self._long_operations = itertools.cycle(LONG_OPERATIONS)
        self._began, self._over = time.monotonic(), threading.Event()
        self._users = [threading.Thread(target=self._use, daemon=True) for _ in range(guests)]

    def __enter__(self) -> Traffic:
        for user in self._users:
            user.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for user in self._users:
            user.join()

    def now(self) -> float:
        return round(time.monotonic() - self._began, 1)

    def losses(self) -> list[dict[str, Any]]:
        return [asdict(operation) for operation in self.operations if operation.fault]

    def require_nothing_lost(self, logs: Path) -> None:
        """Assert that no operation failed, and that enough were sent for this to mean something.

        After a failure, Nova's logs are saved in `logs`.
        """
        sent = self.summary()
        print(sent)
        if self.losses():
            self._cloud.keep_logs(logs)
        assert not self.losses(), f"{self.losses()}\nNova's logs are in {logs}"
        assert sent["sent"] > 200 and all(sent["by_kind"][name] for name in LONG_OPERATIONS), sent

    def summary(self) -> dict[str, Any]:
        return {
            "sent": len(self.operations),
            "by_kind": Counter(operation.name for operation in self.operations),
            "slowest_seconds": max(operation.seconds for operation in self.operations),
        }

    def _use(self) -> None:
        while not self._over.is_set():
            self.guest()

    def guest(self, compute: str | None = None) -> None:
        """Boot one guest, run its operations, and delete it.

        Once the traffic is over, it is only booted and deleted.
        """
        try:
            server = self._send("boot", None, functools.partial(self._nova.boot, compute))
            for name in self._life():
                self._send(name, server, functools.partial(getattr(self._nova, name), server))
        except OperationFailed:
            # The failure is recorded. Further operations on this guest would fail for the same reason.
            self._over.wait(1)

    def _life(self) -> Iterator[str]:
        """Yield about a minute of operations for one guest.

        The order is random, so that guests do not migrate together.
        """
        steps = [[next(self._long_operations)], *[list(SHORT_OPERATIONS)] * SHORT_ROUNDS]
        for step in random.sample(steps, len(steps)):
            if self._over.is_set():
                break
            yield from step
        yield "delete"

    def _send(self, name: str, server: str | None, operation: Callable[[], Any]) -> Any:
        sent, fault = self.now(), ""
        try:
            return operation()
        except Exception as error:
            fault = " ".join(str(error).split()) or repr(error)
            raise
        finally:
            self.operations.append(Operation(name, server, sent, round(self.now() - sent, 1), fault))
