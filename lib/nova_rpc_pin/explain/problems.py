"""What can be wrong, as values. A field is None where the log does not tell."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ..openstack.table import FURTHER_PINS
from ..openstack.versions import Version
from . import apis
from .apis import Api


class Kind(enum.Enum):
    RPC_TOO_NEW = "rpc-too-new"
    OBJECT_TOO_NEW = "object-too-new"
    PIN_LEFT_ON = "pin-left-on"
    BAD_PIN = "bad-pin"
    SERVICE_TOO_OLD = "service-too-old"
    MICROVERSION = "microversion"
    OTHER_PROJECT = "other-project"


@dataclass(frozen=True)
class Problem:
    project: str | None  # Whose error it is.

    def is_foreign(self) -> bool:
        return self.project in apis.OTHERS

    def is_certain(self) -> bool:
        """Whether the log shows all that the explanation rests on."""
        return self.project is not None

    def pin_cures(self) -> bool:
        """Whether the cure is to set a pin. It is not where a pin is the cause."""
        return False

    def says_more_than(self, other: Problem) -> bool:
        """Whether `other` is this one with details missing, as a first line or the other side's log has it."""
        if type(other) is not type(self) or other == self:
            return False
        return all(value in (None, getattr(self, name)) for name, value in vars(other).items())


@dataclass(frozen=True)
class RpcProblem(Problem):
    api: Api | None
    wanted: Version | None

    def is_certain(self) -> bool:
        return self.api is not None or self.is_foreign()

    def likely_api(self) -> Api | None:
        """The one that the log shows, or else the only one of ours that has this version."""
        fitting = apis.candidates(self.wanted, self.project)
        return self.api or (fitting[0] if len(fitting) == 1 else None)


@dataclass(frozen=True)
class RefusedCall(RpcProblem):
    wanted: Version
    unlisted_method: bool | None = None  # The log names a method, and it is none that we know.

    def likely_api(self) -> Api | None:
        return self.api if self.unlisted_method else super().likely_api()

    def scheduler_pin(self) -> tuple[str, str] | None:
        """The old release and its cap, for the one upgrade in which the scheduler may be pinned."""
        for (old, _), pins in FURTHER_PINS.items():
            cap = Version.parse(pins.get("scheduler", ""))
            if self.api is apis.SCHEDULER and cap and self.wanted == (cap.major, cap.minor + 1):
                return old, str(cap)
        return None

    def pin_cures(self) -> bool:
        return self.likely_api() in (apis.COMPUTE, apis.IRONIC) or self.scheduler_pin() is not None


@dataclass(frozen=True)
class UnreadCall(Problem):
    """A timeout of a call that newer senders put on a queue which older computes do not read."""

    sender: int | None  # Its release.

    def is_certain(self) -> bool:
        return False

    def pin_cures(self) -> bool:
        return True


@dataclass(frozen=True)
class CappedCall(RpcProblem):
    cap: Version | None


class Flaw(enum.Enum):
    EMPTY = enum.auto()
    UNKNOWN_NAME = enum.auto()
    NOT_A_NUMBER = enum.auto()
    NO_MINOR = enum.auto()
    NOT_AN_RPC_VERSION = enum.auto()
    TOO_HIGH = enum.auto()
    NOT_A_CHOICE = enum.auto()


@dataclass(frozen=True)
class BadPin(Problem):
    api: Api | None
    flaw: Flaw
    value: str | None  # Only a number or a release's name. Anything else in nova.conf may be a secret.

    def says_more_than(self, other: Problem) -> bool:
        names_no_cap = isinstance(other, CappedCall) and other.cap is None
        return (names_no_cap and other.project in (None, self.project)) or super().says_more_than(other)


@dataclass(frozen=True)
class UnknownObject(Problem):
    name: str | None
    wanted: Version | None
    highest: Version | None
    by_conductor: bool | None = None  # The error came back from a call to nova-conductor.

    def is_certain(self) -> bool:
        return self.project is not None and self.wanted is not None


@dataclass(frozen=True)
class OlderThanPeers(Problem):
    level: int | None  # As in `services.version`.
    needed: int | None


@dataclass(frozen=True)
class OldPeers(Problem):
    level: int | None
    needed: int | None


@dataclass(frozen=True)
class Microversion(Problem):
    service: str | None  # The API that was asked.
    wanted: Version | None
    lowest: Version | None
    highest: Version | None
    drops_filter: bool | None = None  # Nova goes on without its filter for Ironic's nodes.

    def is_certain(self) -> bool:
        return self.service is not None


_KINDS = {
    RefusedCall: Kind.RPC_TOO_NEW,
    UnreadCall: Kind.RPC_TOO_NEW,
    CappedCall: Kind.PIN_LEFT_ON,
    BadPin: Kind.BAD_PIN,
    UnknownObject: Kind.OBJECT_TOO_NEW,
    OlderThanPeers: Kind.SERVICE_TOO_OLD,
    OldPeers: Kind.SERVICE_TOO_OLD,
    Microversion: Kind.MICROVERSION,
}


def kind_of(problem: Problem) -> Kind:
    return Kind.OTHER_PROJECT if problem.is_foreign() else _KINDS[type(problem)]
