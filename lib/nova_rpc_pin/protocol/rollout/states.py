"""The states of one host in a roll, and the table of transitions. The enum values are stored, so never rename them."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace


class HostState(str, enum.Enum):
    PENDING = "pending"  # The host has not had its turn.
    # The host has been granted its turn. A unit reports a restart only at the end, so it stays in this state
    # throughout.
    DRAINING = "draining"
    DOWN = "down"  # The host's services are stopped.
    CHECKING = "checking"  # The host's services have started again, and their health is being checked.
    DONE = "done"  # The host is healthy. It keeps its turn until its own report confirms that.
    BUSY = "busy"  # The host was busy in its turn, and gets a longer wait at the end of the roll.
    STUCK = "stuck"  # The host was still busy after the longer wait.
    FAILED = "failed"
    # The host's turn failed or was interrupted, and must be repeated before any other turn.
    UNFINISHED = "unfinished"
    SKIPPED = "skipped"  # The operator left the host out of this upgrade, or Juju cannot reach it.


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
    GIVE_UP = "give-up"  # The host was busy again, for the whole of the longer wait.
    WITHDRAW = "withdraw"  # The roll stopped before the host went down, and the host is back in service.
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
    # A host that only missed its deadline may still pass.
    HostState.FAILED: {Move.PASS: HostState.DONE, Move.RECHECK: HostState.UNFINISHED},
    HostState.UNFINISHED: {Move.GRANT: HostState.DRAINING, Move.SKIP: HostState.SKIPPED},
    HostState.SKIPPED: {},
}


def moved(state: HostState, move: Move) -> HostState:
    """Return the state after `move`.

    A move that is not in the table changes nothing, so a repeated move is harmless.
    """
    return _MOVES[state].get(move, state)


@dataclass(frozen=True)
class Turn:
    """The state of one machine in a roll. A pending or finished machine has no `Turn`: its report shows which it is."""

    machine: str
    state: HostState
    serial: int = 0  # The serial of the grant. An outcome counts only if it has the same serial.
    # The time after which the host is late. In an upgrade, this is set only once the host is DONE.
    deadline: int = 0
    was: HostState = HostState.PENDING  # The host's state when the turn was granted.
    fault: str = ""  # Why the turn failed, or what the host was busy with.

    def after(self, move: Move, fault: str = "") -> Turn:
        """Return the turn after `move`. A host that is postponed for the second time becomes STUCK."""
        if move is Move.POSTPONE and self.was is HostState.BUSY:
            move = Move.GIVE_UP
        state = moved(self.state, move)
        if state is self.state:
            return self
        return replace(
            self, state=state, fault=self.fault if state is HostState.BUSY and not fault else fault
        )
