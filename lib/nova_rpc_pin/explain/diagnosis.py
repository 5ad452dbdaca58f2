"""Decide which problem a sighting shows. The result holds none of the log's free text, which may be secret."""

from __future__ import annotations

import re
from typing import Callable, NamedTuple

from ..openstack.releases import LATEST
from ..openstack.table import RELEASES
from ..openstack.versions import Version
from . import apis, mismatches
from .known_errors import Evidence, KnownError
from .mismatches import Flaw, LogProblem, Owner
from .sightings import Sighting
from .wordings import CAP_NAMES, LogEvent

_RELEASE_NUMBER = re.compile(r"[0-9]{1,4}\.[0-9]{1,2}(\.[0-9]{1,2})?|[0-9]{1,2}")
_FIRST_WITH_SECOND_QUEUE = min(r.number for r in RELEASES if r.compute_rpc >= apis.SECOND_QUEUE)
# The lowest microversion that an API offers tells which API it is.
_API_SERVICES = {Version(2, 0): "manila", Version(2, 1): "nova", Version(3, 0): "cinder"}
# A service goes through one of these functions when it compares its own version with the others'.
_OWN_RECORD = {
    *("_create_service_ref", "_update_service_ref", "_setup_service", "create"),
    *("_report_state", "_set_host_enabled", "_determine_version_cap", "_object_dispatch"),
}
# An API or nova-manage goes through one of these when it saves the record of another service.
_OTHERS_RECORD = {"service_update", "service_update_by_host_and_binary", "_update_by_id", "_from_db_object"}
_REQUEST_LOGGERS = ("nova.api.openstack.wsgi", "nova.api.openstack.extensions")
_DISPATCH = {"_do_dispatch", "_dispatch"}


class LoggingProcess(NamedTuple):
    """What earlier lines have shown about the process that wrote a record."""

    project: str | None = None
    release: int | None = None


def diagnose(seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    if seen.wording.known:
        return _known(seen.wording.known, seen, process)
    diagnosis = _DIAGNOSES.get(seen.wording.event)
    return diagnosis(seen, process) if diagnosis else None


def _version(seen: Sighting, field: str) -> Version | None:
    return Version.parse(seen.fields.get(field, ""))


def _project(seen: Sighting, process: LoggingProcess) -> str | None:
    return seen.fields.get("project") or seen.place.project or process.project


def _whose_call(seen: Sighting, process: LoggingProcess) -> tuple[str | None, apis.RpcApi | None]:
    """Return the project and the RPC API of a failed call.

    If only one API has the call's method, that decides. In pasted text the lines around it may be from another log.
    """
    if "api" in seen.fields:
        return "nova", next(api for api in apis.APIS if api.name == seen.fields["api"])
    wanted, project = _version(seen, "wanted"), _project(seen, process)
    api = apis.identify(wanted, seen.method, seen.place.client, project)
    if seen.method and (api is None or seen.method not in api.methods):
        by_method = apis.identify(wanted, seen.method, None, None)
        api = by_method if by_method and (by_method.project in apis.OURS or not project) else api
    if api is None:
        return project, None
    return api.project, api if api.project in apis.OURS else None


def _refused(seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    wanted = _version(seen, "wanted")
    unlisted = "method" in seen.fields and seen.method is None
    return wanted and mismatches.RefusedCall(*_whose_call(seen, process), wanted, unlisted or None)


def _capped(seen: Sighting, process: LoggingProcess) -> LogProblem:
    project, api = _whose_call(seen, process)
    wanted, value = _version(seen, "wanted"), seen.fields.get("cap")
    cap = Version.parse(value or "")
    capped = mismatches.CappedCall(project, api, wanted, cap)
    if value is None or wanted is None or capped.is_unowned():
        return capped
    if project == "nova" and api is None and not apis.COMPUTE.has(wanted):
        api = apis.CONDUCTOR  # No other API of Nova's that takes a cap still has such low versions.
    if cap is None or cap.major > LATEST.compute_rpc.major + 1:
        return mismatches.BadPin(project, api, Flaw.NOT_AN_RPC_VERSION, _showable(value))
    if cap.major > wanted.major:
        return mismatches.BadPin(project, api, Flaw.TOO_HIGH, str(cap))
    return mismatches.CappedCall(project, api, wanted, cap)


def _showable(value: str) -> str | None:
    is_name = value.isascii() and value.lower() in CAP_NAMES
    return value if is_name or _RELEASE_NUMBER.fullmatch(value) else None


def _quoted(seen: Sighting) -> str:
    return seen.fields["quoted"].partition("'")[2][:-1]


def _client(seen: Sighting) -> apis.RpcApi | None:
    return next((api for api in apis.APIS if api.client and api.client == seen.place.client), None)


def _not_a_number(seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    value = _quoted(seen)
    is_name = value.lower() in CAP_NAMES
    if not (seen.place.parses_cap or is_name):
        return None
    flaw = Flaw.UNKNOWN_NAME if is_name else Flaw.NOT_A_NUMBER if value else Flaw.EMPTY
    return mismatches.BadPin(
        _project(seen, process), _client(seen), flaw, _showable(value) if is_name else None
    )


def _no_minor(seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    if not seen.place.parses_cap:
        return None
    return mismatches.BadPin(_project(seen, process), _client(seen), Flaw.NO_MINOR, None)


def _not_a_choice(seen: Sighting, _: LoggingProcess) -> LogProblem:
    return mismatches.BadPin("ironic", apis.IRONIC, Flaw.NOT_A_CHOICE, _showable(_quoted(seen)))


def _object(seen: Sighting, process: LoggingProcess) -> LogProblem:
    name = seen.fields.get("name")
    project = _project(seen, process) or apis.OBJECTS.get(name or "")
    wanted, highest = _version(seen, "wanted"), _version(seen, "highest")
    return mismatches.UnknownObject(
        project, name, wanted, highest, seen.place.client == apis.CONDUCTORS_CLIENT or None
    )


def _levels(seen: Sighting) -> tuple[int | None, int | None]:
    if "level" not in seen.fields:
        return None, None
    return int(seen.fields["level"]), int(seen.fields["needed"])


def _older_than_peers(seen: Sighting, process: LoggingProcess) -> LogProblem:
    by_conductor = "_object_dispatch" in seen.functions or None
    return mismatches.OlderThanPeers(_project(seen, process), *_levels(seen), _owner(seen), by_conductor)


def _owner(seen: Sighting) -> Owner | None:
    """Return whose record was being saved, from the traceback. Nova's message says "this service" of any record."""
    if seen.functions & _OWN_RECORD:
        return Owner.ITSELF
    if seen.functions & _OTHERS_RECORD or (seen.logger in _REQUEST_LOGGERS and "save" in seen.functions):
        return Owner.ANOTHER
    return None


def _old_peers(seen: Sighting, process: LoggingProcess) -> LogProblem:
    return mismatches.OldPeers(_project(seen, process), *_levels(seen))


def _microversion(seen: Sighting, process: LoggingProcess) -> LogProblem:
    wanted, lowest, highest = (_version(seen, field) for field in ("wanted", "lowest", "highest"))
    service = seen.fields.get("service") or (_API_SERVICES.get(lowest) if lowest else None)
    # The error is Nova's or Ironic's if that project sent or received the request, whichever side logged it.
    asker = _project(seen, process)
    project = service if service in apis.OURS else asker or (service if service in apis.OTHERS else None)
    return mismatches.Microversion(project, service, wanted, lowest, highest, "filter" in seen.fields or None)


def _timeout(seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    """Diagnose a timeout, but only if the call may have gone to `compute-alt`, from a sender new enough to use it."""
    method = seen.method or (seen.place.method if seen.place.client == apis.COMPUTE.client else None)
    old_release = process.release is not None and process.release < _FIRST_WITH_SECOND_QUEUE
    old_python = seen.place.python is not None and seen.place.python < apis.SECOND_QUEUE_PYTHON
    if method not in apis.SECOND_QUEUE_CALLS or old_release or old_python:
        return None
    return mismatches.UnreadCall("nova", process.release)


def _known(error: KnownError, seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    if error.evidence is Evidence.DISPATCH:
        return _in_dispatch(error, seen, process)
    if error.evidence is Evidence.NOTHING:
        return mismatches.Known("nova", error)
    table = _quoted(seen).partition(".")[0] if "quoted" in seen.fields else ""
    is_novas = table.rstrip("_0123456789") in apis.NOVAS_TABLES
    return mismatches.Known(_project(seen, process) or ("nova" if is_novas else None), error)


def _in_dispatch(error: KnownError, seen: Sighting, process: LoggingProcess) -> LogProblem | None:
    """Diagnose a Python error, but only if the dispatcher raised it as it called an RPC method.

    If the traceback has entered that method, or has no dispatcher, the error is in a driver's method of the same name.
    """
    is_elsewhere = seen.functions and (seen.method in seen.functions or not seen.functions & _DISPATCH)
    if seen.method is None or is_elsewhere:
        return None
    project, api = _whose_call(seen, process)
    return mismatches.Known(project, error, api)


_DIAGNOSES: dict[LogEvent, Callable[[Sighting, LoggingProcess], LogProblem | None]] = {
    LogEvent.REFUSED: _refused,
    LogEvent.CAPPED: _capped,
    LogEvent.NOT_A_NUMBER: _not_a_number,
    LogEvent.NO_MINOR: _no_minor,
    LogEvent.NOT_A_CHOICE: _not_a_choice,
    LogEvent.OBJECT: _object,
    LogEvent.OLDER_THAN_PEERS: _older_than_peers,
    LogEvent.OLD_PEERS: _old_peers,
    LogEvent.MICROVERSION: _microversion,
    LogEvent.TIMEOUT: _timeout,
}
