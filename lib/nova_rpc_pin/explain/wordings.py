"""The wording of each error in the source code since Juno, and a search that finds it even in wrapped text."""

from __future__ import annotations

import enum
import functools
import re
import string
from typing import Iterator, Mapping, NamedTuple

from ..openstack.projects import AUTO
from ..openstack.releases import BY_NAME
from ..openstack.table import OLDER_ALIASES
from . import apis
from .known_errors import KNOWN_ERRORS, KnownError

CAP_NAMES = (*BY_NAME, *OLDER_ALIASES, AUTO)
CAP_PARSER = "version_is_compatible"


class LogEvent(enum.Enum):
    REFUSED = enum.auto()  # A receiver does not have an RPC version.
    CAPPED = enum.auto()  # A sender's own cap forbids a call.
    NOT_A_NUMBER = enum.auto()  # This and NO_MINOR are Python errors, which count only where a cap is parsed.
    NO_MINOR = enum.auto()
    NOT_A_CHOICE = enum.auto()
    OBJECT = enum.auto()
    OLDER_THAN_PEERS = enum.auto()
    OLD_PEERS = enum.auto()
    MICROVERSION = enum.auto()
    TIMEOUT = enum.auto()
    HIDDEN = enum.auto()  # The API names an error's class, and keeps the rest for its log.
    STARTED = enum.auto()  # A service has started. The line shows which release the process runs.
    KNOWN = enum.auto()  # The error has a row in `known_errors.py`.


class Wording(NamedTuple):
    event: LogEvent
    template: str
    implies: Mapping[str, str] = {}  # Fields that follow from the wording, though its text lacks them.
    # A common error is parsed only if one of these lower-case words is near it in the log.
    near: tuple[str, ...] = ()
    known: KnownError | None = None


_NOVA, _IRONIC, _CINDER = ({"project": name} for name in ("nova", "ironic", "cinder"))
_COMPUTE = {**_NOVA, "api": "compute"}
_FILTER = {**_NOVA, "service": "ironic", "filter": "dropped"}

# fmt: off
WORDINGS = (
    # These are oslo.messaging's. Its refusal of an "RPC method" is left out, since health probes provoke that.
    Wording(LogEvent.REFUSED, "Endpoint does not support RPC version {wanted}. Attempted method: {method}"),
    Wording(LogEvent.REFUSED, "Endpoint does not support RPC version {wanted:last}"),
    Wording(LogEvent.CAPPED, "Specified RPC version cap, {cap}, is too low. Needs to be higher than {wanted}."),
    Wording(LogEvent.CAPPED, "Requested message version, {wanted} is too high. It needs to be lower than the "
            "specified version cap {cap}."),
    Wording(LogEvent.CAPPED, "Requested message version, {wanted} is incompatible. It needs to be equal in major "
            "version and less than or equal in minor version as the specified version cap {cap}."),
    Wording(LogEvent.CAPPED, "Requested message version, {wanted} is incompatible."),
    Wording(LogEvent.CAPPED, "RPCVersionCapError"),
    Wording(LogEvent.NOT_A_NUMBER, "invalid literal for int() with base 10: {quoted}",
            near=(CAP_PARSER, *(f"10:{u}{name}" for name in CAP_NAMES for u in ("", "u")))),
    Wording(LogEvent.NO_MINOR, "IndexError: list index out of range", near=(CAP_PARSER,)),
    Wording(LogEvent.TIMEOUT, "Timed out waiting for a reply", near=tuple(apis.SECOND_QUEUE_CALLS)),

    # These are from oslo.versionedobjects, and before it from Nova and Ironic themselves.
    Wording(LogEvent.OBJECT, "Version {wanted} of {name} is not supported, supported version is {highest:last}"),
    Wording(LogEvent.OBJECT, "Version {wanted} of {name} is not supported. The maximum supported version is: "
            "{highest:last}"),
    Wording(LogEvent.OBJECT, "Version {wanted} of {name} is not supported"),
    Wording(LogEvent.OBJECT, "Invalid target version {wanted:last}"),
    Wording(LogEvent.OBJECT, "IncompatibleObjectVersion"),

    # These are Nova's.
    Wording(LogEvent.CAPPED, "Unsupported RPC version for {method}. Required >= {wanted:last}", _COMPUTE),
    Wording(LogEvent.CAPPED, "Compute RPC version does not support reimage_boot_volume",
            {**_COMPUTE, "wanted": "6.1", "method": "rebuild_instance"}),
    Wording(LogEvent.CAPPED, "Compute RPC version pin does not allow cache_images",
            {**_COMPUTE, "wanted": "5.4", "method": "cache_images"}),
    Wording(LogEvent.CAPPED, "Shelve with accelerators is not supported as RPC version is too old",
            {**_COMPUTE, "wanted": "5.13", "method": "shelve_instance"}),
    Wording(LogEvent.CAPPED, "or the compute RPC is pinned to less than {wanted}.", _COMPUTE),
    Wording(LogEvent.CAPPED, "error: Compute too old", _COMPUTE),
    Wording(LogEvent.CAPPED, "not supported in select_destinations() before RPC version {wanted};",
            {**_NOVA, "api": "scheduler", "method": "select_destinations"}),
    Wording(LogEvent.OLDER_THAN_PEERS, "This service is older (v{level}) than the minimum (v{needed}) version", _NOVA),
    Wording(LogEvent.OLDER_THAN_PEERS, "<class 'nova.exception.ServiceTooOld'>", _NOVA),
    Wording(LogEvent.OLD_PEERS, "does not support computes older than {name} but the minimum compute service "
            "level in your {scope} is {level} and the oldest supported service level is {needed}.", _NOVA),
    # In the table of `nova-status` that takes three lines, of which grep may have kept one.
    Wording(LogEvent.OLD_PEERS, "does not support computes older than", _NOVA),
    Wording(LogEvent.OLD_PEERS, "the minimum compute service level in your", _NOVA),
    Wording(LogEvent.TIMEOUT, "Pre live migration failed at{gap}MessagingTimeout",
            {**_COMPUTE, "method": "pre_live_migration"}, near=("messagingtimeout",)),
    Wording(LogEvent.HIDDEN, "<class 'oslo_messaging.rpc.client.RemoteError'>"),
    Wording(LogEvent.STARTED, "node (version {package}"),

    # These are about microversions. `service` is the API that was asked, which need not be the project that logs.
    Wording(LogEvent.MICROVERSION, "Version {wanted} is not supported by the API. Minimum is {lowest} and maximum "
            "is {highest}."),
    # Nova says that only to the client, and logs this.
    Wording(LogEvent.MICROVERSION, '" status: 406 len: {size} microversion: {wanted} time:', {"service": "nova"}),
    Wording(LogEvent.MICROVERSION, "Version {wanted} was requested but the minor version is not supported by this "
            "service. The supported version range is: [{lowest}, {highest}]", {"service": "ironic"}),
    Wording(LogEvent.MICROVERSION, "Requested API version {wanted} is not supported by the server{gap}Supported "
            "version range is {lowest} to {highest:last}", {"service": "ironic"}),
    Wording(LogEvent.MICROVERSION, "Requested API version {wanted} is not supported by the server"),
    Wording(LogEvent.MICROVERSION, "Ironic API version {wanted} is not available to filter nodes", _FILTER),
    Wording(LogEvent.MICROVERSION, "Ironic API version is not available to filter nodes", _FILTER),
    Wording(LogEvent.MICROVERSION, "Ironic API version {wanted} is not available", {**_NOVA, "service": "ironic"}),
    Wording(LogEvent.MICROVERSION, "Cinder API version {wanted} is not available", {**_NOVA, "service": "cinder"}),
    Wording(LogEvent.MICROVERSION, "Cinder API {wanted} or greater is required", {**_NOVA, "service": "cinder"}),
    Wording(LogEvent.MICROVERSION, "Placement API version {wanted} needed, you have {highest}.",
            {**_NOVA, "service": "placement"}),
    Wording(LogEvent.MICROVERSION, "Unacceptable version header: {wanted:last}", {"service": "placement"}),
    Wording(LogEvent.MICROVERSION, "Required microversion {wanted} is not supported by the server side"),

    # These are Ironic's.
    Wording(LogEvent.CAPPED, "Cannot send RPC request: requested version {wanted}, maximum allowed version is "
            "{cap:last}", _IRONIC),
    Wording(LogEvent.NOT_A_CHOICE, "Value for option pin_release_version{gap}but found {quoted}", _IRONIC),

    # These are Cinder's.
    Wording(LogEvent.CAPPED, "services is too old to accept {method} request. Required RPC API version is {wanted}.",
            _CINDER),
    Wording(LogEvent.OLDER_THAN_PEERS, "Versioned Objects in DB are capped to unknown version", _CINDER),
    Wording(LogEvent.OLD_PEERS, "Service is too old to fulfil this request", _CINDER),

    *(Wording(LogEvent.KNOWN, text, known=row) for row in KNOWN_ERRORS for text in row.templates),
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
    "plural": "s?",
    "gap": r"(?s:.{0,2000}?)",
    "path": r'[^"]{1,300}',
    **dict.fromkeys(("line", "size"), r"[0-9\n]{1,8}"),
}
# This matches a version at the end of a message. Digits on the next line belong to it only if they fill that line.
_LAST_VERSION = rf"{_VERSION}(?=\n|$)|[0-9]{{1,4}}\n?\.\n?[0-9]{{1,4}}"


@functools.lru_cache(maxsize=None)
def pattern(template: str) -> re.Pattern[str]:
    """Compile a template. Any space may match a line break or nothing, and a line may break inside a word."""
    parts = []
    for literal, field, form, _ in string.Formatter().parse(template):
        parts += [r"\s*" if piece.isspace() else _word(piece) for piece in re.findall(r"\s+|\S+", literal)]
        if field:
            parts.append(f"(?P<{field}>{_LAST_VERSION if form == 'last' else _FIELDS[field]})")
    # A field that comes first must begin a word, or a long word would be tried from each of its letters.
    return re.compile((r"\b" if template.startswith("{") else "") + "".join(_joined(parts)))


def _word(word: str) -> str:
    return r"\n?".join(map(re.escape, word))


def _joined(parts: list[str]) -> Iterator[str]:
    yield parts[0]
    for before, part in zip(parts, parts[1:]):
        yield part if r"\s*" in (before, part) else rf"\n?{part}"


# Wrapping, a table's borders, quoting in a mail and escaping may add or remove any of these.
IGNORED = " \t\r\n\N{NO-BREAK SPACE}|>\\'\""
_WITHOUT_IGNORED = str.maketrans("", "", IGNORED)


def squashed(text: str) -> str:
    return text.translate(_WITHOUT_IGNORED)


def signature(wording: Wording) -> str:
    """Return the longest fixed text before any gap. It is far quicker to look for than the pattern."""
    if wording.known and wording.known.signature:
        return wording.known.signature
    literals = (text for text, *_ in string.Formatter().parse(wording.template.partition("{gap}")[0]))
    return max(literals, key=len).strip(" <")  # Docker's JSON escapes the angle bracket.


def _by_clue() -> dict[str, list[Wording]]:
    """Group the wordings by clue. A clue is a wording's signature without the characters in `IGNORED`."""
    clues = [squashed(signature(wording)) for wording in WORDINGS]
    found: dict[str, list[Wording]] = {}
    for wording, clue in zip(WORDINGS, clues):
        # Fewer clues are quicker to search for, so a clue that contains a shorter one is replaced by it.
        found.setdefault(min((other for other in clues if other in clue), key=len), []).append(wording)
    return found


BY_CLUE = _by_clue()


def has_clue(text: str) -> bool:
    letters = squashed(text)
    return any(clue in letters for clue in BY_CLUE)


def search(text: str) -> list[tuple[re.Match[str], Wording]]:
    """Return the matches in the text. Where several begin at one place, the first in the table is the most specific."""
    letters = squashed(text)
    likely = [wording for clue, rows in BY_CLUE.items() if clue in letters for wording in rows]
    found: dict[int, tuple[re.Match[str], Wording]] = {}
    for wording in sorted(likely, key=WORDINGS.index):
        for match in pattern(wording.template).finditer(text):
            found.setdefault(match.start(), (match, wording))
    return list(found.values())
