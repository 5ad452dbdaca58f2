"""Describes, as plain data, everything that decides whether a decoder accepts a stored document."""

import dataclasses
import enum
import typing

from format_1.values import DOCUMENTS
from nova_rpc_pin import text
from nova_rpc_pin.openstack.versions import Version
from nova_rpc_pin.protocol import wire

# Class names are not stored, so they may change. This maps each current name to the name in the frozen schema.
_RELEASED_NAMES = {
    "Assignment": "Errand",
    "AutoDrop": "Dip",
    "ForeignPin": "Foreign",
    "GoalState": "Roster",
    "Loaded": "Stamp",
    "LocalTurn": "Turn",
    "LocalUnit": "Tenant",
    "PinRecord": "Record",
    "PinTemplates": "Forms",
    "ServiceRows": "Rows",
    "StoppedService": "Note",
    "StoppedServices": "Notes",
    "Turn": "TurnInARoll",  # Format 1 has no such class, and used this name for `LocalTurn`.
    "UnitData": "Bulletin",
}


def released_name(kind):
    return _RELEASED_NAMES.get(kind.__name__, kind.__name__)


def describe(documents=None):
    """Return each stored class's fields, each enum's values and the size limits, from the code on `sys.path`.

    `documents` lists the classes of the stored documents. Default: those of format 1.
    """
    classes, enums = {}, {}
    waiting = list(documents or map(type, DOCUMENTS.values()))
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if dataclasses.is_dataclass(kind):
            hints = typing.get_type_hints(kind)
            classes[released_name(kind)] = {
                f.name: _field(f, hints[f.name]) for f in dataclasses.fields(kind)
            }
            waiting += hints.values()
        elif isinstance(kind, enum.EnumMeta):
            enums[kind.__name__] = {member.name: member.value for member in kind}
    limits = {"bytes": wire.MAX_BYTES, "text": text.MAX_TEXT}
    return {"classes": classes, "enums": enums, "limits": limits}


def _field(field, hint):
    """Return the field's type, and the default that applies when a document omits the field."""
    if field.default is dataclasses.MISSING:
        return {"type": _spelled(hint)}
    return {"type": _spelled(hint), "default": wire._plain(field.default)}


def _spelled(hint):
    """Return a spelling of the type hint that is the same on every version of Python.

    A named tuple is stored as a list, so only the types of its parts matter.
    """
    if hint is ...:
        return "..."
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return " or ".join(map(_spelled, parts))
    if hasattr(hint, "_fields") and hint is not Version:
        parts = typing.get_type_hints(hint).values()
    return f"[{', '.join(map(_spelled, parts))}]" if parts else released_name(hint)
