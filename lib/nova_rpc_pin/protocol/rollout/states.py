"""The state of one host in a roll, and the one table of every move. The values are stored, so they keep their names."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace


class HostState(str, enum.Enum):
    PENDING = "pending"  # It has not had its turn.
    # It has the turn. A unit reports a restart only at its end, so it stays here until then.
    DRAINING = "draining"
    DOWN = "down"  # Its services are stopped.
    CHECKING = "checking"  # Its services have started again.
    DONE = "done"  # It is healthy. It keeps its turn until its own report agrees.
    BUSY = "busy"  # It was busy at its turn, and gets a longer wait at the end.
    STUCK = "stuck"  # It was still busy then.
    FAILED = "failed"
    UNFINISHED = "unfinished"  # Its turn failed or was interrupted, and is to be repeated before any other.
    SKIPPED = "skipped"  # The operator left it out of this upgrade, or Juju cannot reach it.


AT_WORK = frozenset({HostState.DRAINING, HostState.DOWN, HostState.CHECKING})
IN_TURN = AT_WORK | {HostState.DONE}
WAITING = frozenset({HostState.PENDING, HostState.BUSY, HostState.UNFINISHED})


class Move(str, enum.Enum):
    GRANT = "grant"
    STOP = "stop"
    START = "start"
    PASS = "pass"
    FAIL = "fail"
    POSTPONE = "postpone"  # The host was busy for the whole of its wait.
    GIVE_UP = "give-up"  # It was busy again, for the whole of the longer wait.
    WITHDRAW = "withdraw"  # The roll stopped before the host did, and the host is back in service.
    RECHECK = "recheck"  # The roll checks the cloud again, as it does whenever it is continued.
    SKIP = "skip"


_MOVES = {
    HostState.PENDING: {
        Move.GRANT: HostState.DRAINING,
        Move.FAIL: HostState.FAILED,
        Move.SKIP: HostState.SKIPPED,
    },
    HostState.DRAINING: {
        Move.STOP: HostState.DOWN,
        Move.START: HostState.CHECKING,
        Move.PASS: HostState.DONE,
        Move.FAIL: HostState.FAILED,
        Move.POSTPONE: HostState.BUSY,
        Move.GIVE_UP: HostState.STUCK,
        Move.WITHDRAW: HostState.PENDING,
        Move.RECHECK: HostState.UNFINISHED,
    },
    HostState.DOWN: {
        Move.START: HostState.CHECKING,
        Move.PASS: HostState.DONE,
        Move.FAIL: HostState.FAILED,
        Move.RECHECK: HostState.UNFINISHED,
    },
    HostState.CHECKING: {
        Move.PASS: HostState.DONE,
        Move.FAIL: HostState.FAILED,
        Move.RECHECK: HostState.UNFINISHED,
    },
    HostState.DONE: {Move.FAIL: HostState.FAILED, Move.RECHECK: HostState.UNFINISHED},
    HostState.BUSY: {Move.GRANT: HostState.DRAINING, Move.SKIP: HostState.SKIPPED},
    HostState.STUCK: {Move.RECHECK: HostState.BUSY},
    # A host that was only late may yet come through.
    HostState.FAILED: {Move.PASS: HostState.DONE, Move.RECHECK: HostState.UNFINISHED},
    HostState.UNFINISHED: {Move.GRANT: HostState.DRAINING, Move.SKIP: HostState.SKIPPED},
    HostState.SKIPPED: {},
}


def moved(state: HostState, move: Move) -> HostState:
    """Return the state that follows. A move that the table lacks changes nothing, so repeated news does no harm."""
    return _MOVES[state].get(move, state)


@dataclass(frozen=True)
class Turn:
    """What a roll stores of one machine. It stores nothing of one that is pending or finished: the report tells."""

    machine: str
    state: HostState
    serial: int = 0  # The number of the grant. An outcome counts only if it has this number.
    deadline: int = 0  # The time after which the host is late. An upgrade has one only once it is done.
    was: HostState = HostState.PENDING  # The state in which it was granted.
    fault: str = ""  # Why it failed, or what it was busy with.

    def after(self, move: Move, fault: str = "") -> Turn:
        if move is Move.POSTPONE and self.was is HostState.BUSY:
            move = Move.GIVE_UP
        state = moved(self.state, move)
        if state is self.state:
            return self
        return replace(
            self, state=state, fault=self.fault if state is HostState.BUSY and not fault else fault
        )
