"""The charm's configuration options, parsed and validated."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Mapping

from ..errors import InputError
from ..findings import Cause, Finding
from ..text import quoted

MAX_EXCLUDED = 200

_BATCH = re.compile(r"([0-9]{1,6}) ?(%?)")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,252}(/[0-9]{1,9})?")


@dataclass(frozen=True)
class Options:
    batch_size: str = "10%"
    max_share: str = "50%"
    auto_unpin: bool = False
    excluded: tuple[str, ...] = ()
    health_timeout: int = 300
    faults: tuple[Finding, ...] = ()  # One finding for each invalid option. Any of them blocks every roll.
    enforce_order: bool = False

    @classmethod
    def parse(cls, options: Mapping[str, object]) -> Options:
        values, faults = {}, []
        for option, field, parse in (
            ("batch-size", "batch_size", parse_batch_size),
            ("max-share", "max_share", parse_share),
            ("auto-unpin", "auto_unpin", lambda text: text == "True"),
            ("enforce-order", "enforce_order", lambda text: text == "True"),
            ("excluded-hosts", "excluded", parse_names),
            ("health-timeout", "health_timeout", _seconds),
        ):
            try:
                if option in options:
                    values[field] = parse(str(options[option]))
            except InputError as error:
                faults.append(Cause.OPTION.of(option, fault=error))
        return cls(**values, faults=tuple(faults))


def parse_batch_size(text: str) -> str:
    match = _BATCH.fullmatch(text.strip())
    if not match or int(match[1]) < 1 or (match[2] and int(match[1]) > 100):
        raise InputError(f"{quoted(text)} is neither a count from 1 nor a percentage from 1% to 100%")
    return f"{int(match[1])}{match[2]}"


def parse_share(text: str) -> str:
    match = _BATCH.fullmatch(text.strip())
    if not match or not match[2] or not 1 <= int(match[1]) <= 100:
        raise InputError(f"{quoted(text)} is not a percentage from 1% to 100%")
    return f"{int(match[1])}%"


def batch_of(size: str, computes: int) -> int:
    """Return how many hosts a count or percentage allows. A percentage rounds down, but never below one."""
    match = _BATCH.fullmatch(size)
    if match is None:
        return 1
    number = int(match[1])
    return max(1, number * computes // 100 if match[2] else number)


def parse_names(text: str) -> tuple[str, ...]:
    # `juju status` marks a leader with a star, which an operator may paste along with the name.
    names = sorted({word.rstrip("*").lower() for word in re.split(r"[\s,;'\"\[\]]+", text) if word})
    if len(names) > MAX_EXCLUDED:
        raise InputError(f"{len(names)} names are over the limit of {MAX_EXCLUDED}")
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"{quoted(name)} is neither a host name nor a unit name")
    return tuple(names)


def _seconds(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 10 <= int(text) <= 86400):
        raise InputError(f"{quoted(text)} is not from 10 to 86400 seconds")
    return int(text)
