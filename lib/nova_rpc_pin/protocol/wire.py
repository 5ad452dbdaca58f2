"""Convert dataclasses to and from JSON, for databags and for our files on a machine.

Every document carries a format number, which is 1 unless its class has a `FORMAT`. Fields at their default are left
out, and unknown keys are ignored, so adding a field needs no new format. Every decoded value has its declared type, and
every string that is not `Verbatim` is printable.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
import typing
from typing import Any, Callable, TypeVar

from ..errors import InputError
from ..openstack.versions import Version
from ..text import MAX_TEXT, Verbatim

MAX_BYTES = 2**20

T = TypeVar("T")
Decoder = Callable[[Any], Any]


class NewerFormat(InputError):
    """The document was written by a later version of this code, so this version must not overwrite it."""


def format_of(kind: type) -> int:
    return getattr(kind, "FORMAT", 1)


# Caching is safe because the values are frozen, and it pays because they seldom change between calls.
@functools.lru_cache(maxsize=256)
def encode(value: Any) -> str:
    return json.dumps({"format": format_of(type(value)), **_plain(value)}, separators=(",", ":"))


def decode(kind: type[T], text: str) -> T:
    return _decode(kind, text)


# Caching is safe because the results are frozen, and it pays because a hook decodes the same documents repeatedly.
@functools.lru_cache(maxsize=8192)
def _decode(kind: Any, text: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 2**20} MiB")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError("it is not valid JSON") from None
    found = document.get("format") if isinstance(document, dict) else None
    if type(found) is not int or found < 1:
        raise InputError("it has no format number")
    if found > format_of(kind):
        raise NewerFormat(f"it has a newer format than this charm's {format_of(kind)}")
    try:
        for earlier in range(found, format_of(kind)):
            document = getattr(kind, f"from_format_{earlier}")(document)
    except TypeError:
        raise InputError(f"it does not have the shape of format {found}") from None
    try:
        return _decoder(kind)(document)
    except RecursionError:
        raise InputError("it is nested too deeply") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Version):
        return str(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: _plain(item) for field, item in fields if item != field.default}
    return value


def _scalar(holds: Callable[[Any], bool], what: str) -> Decoder:
    def read(value: Any) -> Any:
        if holds(value):
            return value
        raise InputError(f"is not {what}")

    return read


@functools.lru_cache(maxsize=None)
def _version(text: str) -> Version | None:
    return Version.parse(text)


_version_text = _scalar(lambda v: type(v) is str and _version(v) is not None, "a version")
_SCALARS: dict[Any, Decoder] = {
    bool: _scalar(lambda v: type(v) is bool, "true or false"),
    int: _scalar(lambda v: type(v) is int and 0 <= v < 2**35, "a count"),
    str: _scalar(lambda v: type(v) is str and len(v) <= MAX_TEXT and v.isprintable(), "one short line"),
    Verbatim: _scalar(lambda v: type(v) is str, "text"),
    Version: lambda v: _version(_version_text(v)),
}


@functools.lru_cache(maxsize=None)
def _decoder(kind: Any) -> Decoder:
    if kind in _SCALARS:
        return _SCALARS[kind]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        present = _decoder(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        if arguments[-1] is not ...:
            return _row_of(tuple, arguments)
        return _remembering(_list_of(_decoder(arguments[0])))
    if issubclass(kind, enum.Enum):
        known = _scalar(lambda v: v in [member.value for member in kind], f"a known {kind.__name__.lower()}")
        return _remembering(lambda value: kind(known(value)))
    if issubclass(kind, tuple):
        row = _row_of(kind._make, tuple(typing.get_type_hints(kind).values()))  # type: ignore[attr-defined]
        return _remembering(row)
    return _record_of(kind)


def _remembering(decoder: Decoder) -> Decoder:
    """Wrap a decoder in a small cache, since a thousand reports hold the same few roles, levels and services."""
    known: dict[str, Any] = {}

    def read(value: Any) -> Any:
        key = repr(value)
        if key not in known:
            if len(known) >= 256:
                known.clear()
            known[key] = decoder(value)
        return known[key]

    return read


def _list_of(item: Decoder) -> Decoder:
    def read(value: Any) -> Any:
        if type(value) is not list:
            raise InputError("is not a list")
        return tuple(map(item, value))

    return read


def _row_of(build: Decoder, kinds: tuple[Any, ...]) -> Decoder:
    items = [_decoder(kind) for kind in kinds]

    def read(value: Any) -> Any:
        if type(value) is not list or len(value) != len(items):
            raise InputError("is not a list of the right length")
        return build([item(part) for item, part in zip(items, value)])

    return read


def _record_of(kind: Any) -> Decoder:
    fields = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
    required = {field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING}

    def read(value: Any) -> Any:
        if type(value) is not dict:
            raise InputError("is not an object")
        if not required <= value.keys():
            raise InputError(f"{min(required - value.keys())} is missing")
        found = {}
        for name, item in value.items():
            try:
                if name in fields:
                    found[name] = fields[name](item)
            except InputError as error:
                raise InputError(f"{name} {error}") from None
        return kind(**found)

    return read
