"""The problems that `explain` can find in a log, one class for each. A field is None if the log does not show it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar

from ..openstack.table import FURTHER_PINS
from ..openstack.versions import Version
from . import apis
from .apis import RpcApi
from .known_errors import Category, KnownError

# When `explain` finds nothing, it prints this list of what it looked for.
LOOKED_FOR = {
    Category.RPC_TOO_NEW: "an RPC version that the receiver refuses (UnsupportedVersion)",
    Category.RPC_ARGUMENTS: "an RPC call with unexpected or missing arguments (TypeError)",
    Category.OBJECT_TOO_NEW: "an object version that a service cannot read (IncompatibleObjectVersion)",
    Category.OBJECT_FIELD: "an object that lacks a field of victoria or zed (pcpuset, encryption_secret_uuid)",
    Category.PIN_LEFT_ON: "a pin that is too low for a call (RPCVersionCapError)",
    Category.BAD_PIN: "a pin whose value cannot be read",
    Category.SERVICE_TOO_OLD: "a service or its record that is too old (ServiceTooOld, TooOldComputeService)",
    Category.SCHEMA: "a database schema that does not match the code (Unknown column)",
    Category.REMOVED: "a scheduler filter that was removed",
    Category.MICROVERSION: "a microversion that an API does not offer (HTTP 406)",
}
_MAJOR_VERSIONS = {"nova": 2, "ironic": 1, "placement": 1, "cinder": 3}


@dataclass(frozen=True)
class LogProblem:
    CATEGORY: ClassVar[Category]

    project: str | None  # The OpenStack project that the error belongs to.

    def category(self) -> Category:
        return Category.OTHER_PROJECT if self.is_foreign() else self.CATEGORY

    def is_foreign(self) -> bool:
        return self.project in apis.OTHERS

    def is_certain(self) -> bool:
        """Return whether the log shows all that the explanation rests on."""
        return self.project is not None

    def pin_cures(self) -> bool:
        """Return whether setting a pin cures the problem. This is false for a problem that a pin causes."""
        return False

    def says_more_than(self, other: LogProblem) -> bool:
        """Return whether `other` is the same problem with fewer details, as in the log of the call's other side."""
        if type(other) is not type(self) or other == self:
            return False
        return all(value in (None, getattr(self, name)) for name, value in vars(other).items())


@dataclass(frozen=True)
class RpcProblem(LogProblem):
    api: RpcApi | None
    wanted: Version | None

    def is_certain(self) -> bool:
        return self.api is not None or self.is_foreign()

    def likely_api(self) -> RpcApi | None:
        """Return the API that the log shows, or else the only one that has this version."""
        fitting = apis.candidates(self.wanted, self.project)
        return self.api or (fitting[0] if len(fitting) == 1 else None)


@dataclass(frozen=True)
class RefusedCall(RpcProblem):
    CATEGORY = Category.RPC_TOO_NEW

    wanted: Version
    unlisted_method: bool | None = None  # True if the log names a method that `apis` does not list.

    def likely_api(self) -> RpcApi | None:
        return self.api if self.unlisted_method else super().likely_api()

    def scheduler_pin(self) -> tuple[str, str] | None:
        """Return the old release and its cap, for the one upgrade in which the scheduler may be pinned."""
        for (old, _), pins in FURTHER_PINS.items():
            cap = Version.parse(pins.get("scheduler", ""))
            if self.api is apis.SCHEDULER and cap and self.wanted == (cap.major, cap.minor + 1):
                return old, str(cap)
        return None

    def pin_cures(self) -> bool:
        return self.likely_api() in (apis.COMPUTE, apis.IRONIC) or self.scheduler_pin() is not None


@dataclass(frozen=True)
class UnreadCall(LogProblem):
    """A call has timed out, and is one that a newer sender puts on a queue which older computes do not read."""

    CATEGORY = Category.RPC_TOO_NEW

    sender: int | None  # The sender's release.

    def is_certain(self) -> bool:
        return False

    def pin_cures(self) -> bool:
        return True


@dataclass(frozen=True)
class CappedCall(RpcProblem):
    CATEGORY = Category.PIN_LEFT_ON

    cap: Version | None

    def is_unowned(self) -> bool:
        """Return whether nothing shows whose call it is, and its version is not one of the compute API."""
        return self.project is None and not apis.COMPUTE.has(self.wanted)

    def category(self) -> Category:
        return Category.OTHER_PROJECT if self.is_unowned() else super().category()


class Flaw(enum.Enum):
    EMPTY = enum.auto()
    UNKNOWN_NAME = enum.auto()
    NOT_A_NUMBER = enum.auto()
    NO_MINOR = enum.auto()
    NOT_AN_RPC_VERSION = enum.auto()
    TOO_HIGH = enum.auto()
    NOT_A_CHOICE = enum.auto()


@dataclass(frozen=True)
class BadPin(LogProblem):
    CATEGORY = Category.BAD_PIN

    api: RpcApi | None
    flaw: Flaw
    # The pin's value is kept only if it is a number or a release's name. Anything else in nova.conf may be a secret.
    value: str | None

    def says_more_than(self, other: LogProblem) -> bool:
        names_no_cap = isinstance(other, CappedCall) and other.cap is None
        return (names_no_cap and other.project in (None, self.project)) or super().says_more_than(other)


@dataclass(frozen=True)
class UnknownObject(LogProblem):
    CATEGORY = Category.OBJECT_TOO_NEW

    name: str | None
    wanted: Version | None
    highest: Version | None
    by_conductor: bool | None = None  # The error came back from a call to nova-conductor.

    def is_certain(self) -> bool:
        return self.project is not None and self.wanted is not None


class Owner(enum.Enum):
    """Whether a service tried to save its own service record or another service's."""

    ITSELF = enum.auto()
    ANOTHER = enum.auto()


@dataclass(frozen=True)
class OlderThanPeers(LogProblem):
    """Nova refused to save a service record whose version is below that of all the others."""

    CATEGORY = Category.SERVICE_TOO_OLD

    level: int | None  # `level` and `needed` are values of `services.version`.
    needed: int | None
    owner: Owner | None = None
    by_conductor: bool | None = None  # nova-conductor saved the record for the service that called it.

    def is_certain(self) -> bool:
        return self.owner is not None or self.is_foreign()


@dataclass(frozen=True)
class OldPeers(LogProblem):
    CATEGORY = Category.SERVICE_TOO_OLD

    level: int | None
    needed: int | None


@dataclass(frozen=True)
class Microversion(LogProblem):
    CATEGORY = Category.MICROVERSION

    service: str | None  # The API that received the request.
    wanted: Version | None
    lowest: Version | None
    highest: Version | None
    drops_filter: bool | None = None  # Nova goes on without its filter for Ironic's nodes.

    def is_certain(self) -> bool:
        return self.service is not None

    def other_major(self) -> int | None:
        """Return the API's major version if the client asked for another, which no upgrade of the API would offer."""
        major = self.highest.major if self.highest else _MAJOR_VERSIONS.get(self.service or "")
        return major if self.wanted and self.wanted.major != major else None


@dataclass(frozen=True)
class Known(LogProblem):
    error: KnownError
    api: RpcApi | None = None  # The RPC API, if the error is in an RPC call.

    def category(self) -> Category:
        return Category.OTHER_PROJECT if self.is_foreign() else self.error.category
