"""How each error is worded in the sources, from Juno on, and how to find it in text that was wrapped."""

from __future__ import annotations

import enum
import functools
import re
import string
from typing import Iterator, Mapping, NamedTuple


class Event(enum.Enum):
    REFUSED = enum.auto()  # A receiver does not have an RPC version.
    CAPPED = enum.auto()  # A sender's own cap forbids a call.
    NOT_A_NUMBER = enum.auto()  # These two are Python's errors, and ours only where a cap is parsed.
    NO_MINOR = enum.auto()
    NOT_A_CHOICE = enum.auto()
    OBJECT = enum.auto()
    OLDER_THAN_PEERS = enum.auto()
    OLD_PEERS = enum.auto()
    MICROVERSION = enum.auto()
    TIMEOUT = enum.auto()
    HIDDEN = enum.auto()  # The API names an error's class, and keeps the rest for its log.
    STARTED = enum.auto()  # No error, but it tells which release a process runs.


class Wording(NamedTuple):
    event: Event
    template: str
    implies: Mapping[str, str] = {}  # Fields that the text does not spell out.


_NOVA, _IRONIC, _CINDER = ({"project": name} for name in ("nova", "ironic", "cinder"))
_COMPUTE = {**_NOVA, "api": "compute"}
_FILTER = {**_NOVA, "service": "ironic", "filter": "dropped"}

# fmt: off
WORDINGS = (
    # oslo.messaging. "RPC method" in place of "RPC version" is left out: health probes provoke it on purpose.
    Wording(Event.REFUSED, "Endpoint does not support RPC version {wanted}. Attempted method: {method}"),
    Wording(Event.REFUSED, "Endpoint does not support RPC version {wanted:last}"),
    Wording(Event.CAPPED, "Specified RPC version cap, {cap}, is too low. Needs to be higher than {wanted}."),
    Wording(Event.CAPPED, "Requested message version, {wanted} is too high. It needs to be lower than the "
            "specified version cap {cap}."),
    Wording(Event.CAPPED, "Requested message version, {wanted} is incompatible. It needs to be equal in major "
            "version and less than or equal in minor version as the specified version cap {cap}."),
    Wording(Event.CAPPED, "Requested message version, {wanted} is incompatible."),
    Wording(Event.CAPPED, "RPCVersionCapError"),
    Wording(Event.NOT_A_NUMBER, "invalid literal for int() with base 10: {quoted}"),
    Wording(Event.NO_MINOR, "IndexError: list index out of range"),
    Wording(Event.TIMEOUT, "Timed out waiting for a reply"),

    # oslo.versionedobjects, and before it Nova and Ironic themselves.
    Wording(Event.OBJECT, "Version {wanted} of {name} is not supported, supported version is {highest:last}"),
    Wording(Event.OBJECT, "Version {wanted} of {name} is not supported. The maximum supported version is: "
            "{highest:last}"),
    Wording(Event.OBJECT, "Version {wanted} of {name} is not supported"),
    Wording(Event.OBJECT, "Invalid target version {wanted:last}"),
    Wording(Event.OBJECT, "IncompatibleObjectVersion"),

    # Nova.
    Wording(Event.CAPPED, "Unsupported RPC version for {method}. Required >= {wanted:last}", _COMPUTE),
    Wording(Event.CAPPED, "Compute RPC version does not support reimage_boot_volume",
            {**_COMPUTE, "wanted": "6.1", "method": "rebuild_instance"}),
    Wording(Event.CAPPED, "Compute RPC version pin does not allow cache_images",
            {**_COMPUTE, "wanted": "5.4", "method": "cache_images"}),
    Wording(Event.CAPPED, "Shelve with accelerators is not supported as RPC version is too old",
            {**_COMPUTE, "wanted": "5.13", "method": "shelve_instance"}),
    Wording(Event.CAPPED, "or the compute RPC is pinned to less than {wanted}.", _COMPUTE),
    Wording(Event.CAPPED, "error: Compute too old", _COMPUTE),
    Wording(Event.CAPPED, "not supported in select_destinations() before RPC version {wanted};",
            {**_NOVA, "api": "scheduler", "method": "select_destinations"}),
    Wording(Event.OLDER_THAN_PEERS, "This service is older (v{level}) than the minimum (v{needed}) version", _NOVA),
    Wording(Event.OLD_PEERS, "does not support computes older than {name} but the minimum compute service "
            "level in your {scope} is {level} and the oldest supported service level is {needed}.", _NOVA),
    Wording(Event.TIMEOUT, "Pre live migration failed at{gap}MessagingTimeout",
            {**_COMPUTE, "method": "pre_live_migration"}),
    Wording(Event.HIDDEN, "<class 'oslo_messaging.rpc.client.RemoteError'>"),
    Wording(Event.STARTED, "node (version {package}"),

    # Microversions. `service` is the API that was asked, which need not be the project that logs.
    Wording(Event.MICROVERSION, "Version {wanted} is not supported by the API. Minimum is {lowest} and maximum "
            "is {highest}."),
    # Nova says that only to the client, and logs this.
    Wording(Event.MICROVERSION, '" status: 406 len: {size} microversion: {wanted} time:', {"service": "nova"}),
    Wording(Event.MICROVERSION, "Version {wanted} was requested but the minor version is not supported by this "
            "service. The supported version range is: [{lowest}, {highest}]", {"service": "ironic"}),
    Wording(Event.MICROVERSION, "Requested API version {wanted} is not supported by the server{gap}Supported "
            "version range is {lowest} to {highest:last}", {"service": "ironic"}),
    Wording(Event.MICROVERSION, "Requested API version {wanted} is not supported by the server"),
    Wording(Event.MICROVERSION, "Ironic API version {wanted} is not available to filter nodes", _FILTER),
    Wording(Event.MICROVERSION, "Ironic API version is not available to filter nodes", _FILTER),
    Wording(Event.MICROVERSION, "Ironic API version {wanted} is not available", {**_NOVA, "service": "ironic"}),
    Wording(Event.MICROVERSION, "Cinder API version {wanted} is not available", {**_NOVA, "service": "cinder"}),
    Wording(Event.MICROVERSION, "Placement API version {wanted} needed, you have {highest}.",
            {**_NOVA, "service": "placement"}),
    Wording(Event.MICROVERSION, "Unacceptable version header: {wanted:last}", {"service": "placement"}),
    Wording(Event.MICROVERSION, "Required microversion {wanted} is not supported by the server side"),

    # Ironic.
    Wording(Event.CAPPED, "Cannot send RPC request: requested version {wanted}, maximum allowed version is "
            "{cap:last}", _IRONIC),
    Wording(Event.NOT_A_CHOICE, "Value for option pin_release_version{gap}but found {quoted}", _IRONIC),

    # Cinder.
    Wording(Event.CAPPED, "services is too old to accept {method} request. Required RPC API version is {wanted}.",
            _CINDER),
    Wording(Event.OLDER_THAN_PEERS, "Versioned Objects in DB are capped to unknown version", _CINDER),
    Wording(Event.OLD_PEERS, "Service is too old to fulfil this request", _CINDER),
)
# fmt: on

# A terminal breaks a line anywhere, even inside a number.
_NUMBER = r"[0-9](?:\n?[0-9]){0,3}"
_VERSION = rf"{_NUMBER}\n?\.\n?{_NUMBER}"
_FIELDS = {
    **dict.fromkeys(("wanted", "lowest", "highest", "package"), _VERSION),
    **dict.fromkeys(("level", "needed"), _NUMBER),
    "cap": rf"{_NUMBER}(?:\n?\.\n?{_NUMBER}){{0,2}}",
    "name": r"[A-Z](?:\n?[A-Za-z0-9]){1,40}",
    "scope": r"[a-z\n]{1,10}",
    "method": r"[a-z_0-9]{1,80}(?:\n[a-z_0-9]{1,80})?",
    "quoted": r"(?:u\n?)?'[^']{0,200}'",
    "gap": r"(?s:.{0,2000}?)",
    "path": r'[^"]{1,300}',
    **dict.fromkeys(("line", "size"), r"[0-9\n]{1,8}"),
}
# No fixed word follows a version that ends a message. So the next line's digits are its own only if they are alone.
_LAST_VERSION = rf"{_VERSION}(?=\n|$)|[0-9]{{1,4}}\n?\.\n?[0-9]{{1,4}}"


@functools.lru_cache(maxsize=None)
def pattern(template: str) -> re.Pattern[str]:
    """Any space may be a line break or be missing, and a line may break inside a word."""
    parts = []
    for literal, field, form, _ in string.Formatter().parse(template):
        parts += [r"\s*" if piece.isspace() else _word(piece) for piece in re.findall(r"\s+|\S+", literal)]
        if field:
            parts.append(f"(?P<{field}>{_LAST_VERSION if form == 'last' else _FIELDS[field]})")
    return re.compile("".join(_joined(parts)))


def _word(word: str) -> str:
    return r"\n?".join(map(re.escape, word))


def _joined(parts: list[str]) -> Iterator[str]:
    yield parts[0]
    for before, part in zip(parts, parts[1:]):
        yield part if r"\s*" in (before, part) else rf"\n?{part}"


def squashed(text: str) -> str:
    """Without all that wrapping, or quoting in a mail, may have added or taken."""
    return "".join(text.split()).replace(">", "")


def _clue(template: str) -> str:
    """The longest fixed text before any gap. It is far quicker to look for than the pattern."""
    literals = (literal for literal, *_ in string.Formatter().parse(template.partition("{gap}")[0]))
    return max(map(squashed, literals), key=len)


_BY_CLUE = [(_clue(wording.template), wording) for wording in WORDINGS]
CLUES = frozenset(clue for clue, _ in _BY_CLUE)


def search(text: str) -> list[tuple[re.Match[str], Wording]]:
    """Of the wordings that begin at one place, the first in the table is taken, as it says the most."""
    letters = squashed(text)
    found: dict[int, tuple[re.Match[str], Wording]] = {}
    for wording in (wording for clue, wording in _BY_CLUE if clue in letters):
        for match in pattern(wording.template).finditer(text):
            found.setdefault(match.start(), (match, wording))
    return list(found.values())
