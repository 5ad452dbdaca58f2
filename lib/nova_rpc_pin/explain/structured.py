"""This module turns a line of JSON into the text that its writer would otherwise have logged."""

from __future__ import annotations

import json
from typing import Any, Callable

# A calendar formats seconds since 1970 as `2024-04-03 10:00:00`, in UTC. The core does not import `time` itself.
Calendar = Callable[[int], str]


def as_text(line: str, calendar: Calendar) -> str:
    """Convert a JSON log entry to plain text. Return any other line unchanged, including broken or unknown JSON."""
    # The JSON may follow a prefix, as when oslo.log writes it to syslog.
    start = line.find('{"', 0, 200)
    if start < 0 and line.startswith('{ "'):
        start = 0
    if start < 0:
        return line
    try:
        entry = json.loads(line[start:])
        text = _journal(entry, calendar) or _oslo(entry) or _container(entry)
    except (ValueError, TypeError, RecursionError, OverflowError, OSError):  # Bad times raise the last two.
        return line
    return line[:start] + text if text else line


def _journal(entry: dict[str, Any], calendar: Calendar) -> str | None:
    if "MESSAGE" not in entry or "__REALTIME_TIMESTAMP" not in entry:
        return None
    message = entry["MESSAGE"]
    if isinstance(message, list):
        message = bytes(message).decode(errors="replace")
    time = calendar(int(entry["__REALTIME_TIMESTAMP"]) // 10**6).replace(" ", "T")
    host = f"{entry['_HOSTNAME']} " if "_HOSTNAME" in entry else ""
    return f"{time} {host}{entry.get('SYSLOG_IDENTIFIER', 'journal')}[{entry.get('_PID', 0)}]: {message}"


def _oslo(entry: dict[str, Any]) -> str | None:
    if not {"asctime", "levelname", "name", "message"} <= entry.keys():
        return None
    traceback = entry.get("traceback") or []
    head = f"{entry['asctime']} {entry.get('process', 0)} {entry['levelname']} {entry['name']} [-]"
    summary = f"{head} {entry['message']}: {entry.get('error_summary', '')}".rstrip(": ")
    return "\n".join([summary, *([traceback] if isinstance(traceback, str) else traceback)])


def _container(entry: dict[str, Any]) -> str | None:
    """Return the message of an entry in Docker's JSON format, which Kolla uses, or None."""
    return str(entry["log"]).rstrip("\n") if {"log", "stream"} <= entry.keys() else None
