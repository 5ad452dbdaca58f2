"""The Nagios plugin. It reports the last hook's verdict, with the alerts that are due by now.

Usage: plugin.py VERDICT_FILE
"""

from __future__ import annotations

import json
import math
import sys
import time
from typing import Any

CODES = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}
_MAX_LINE = 1000  # An NRPE packet of version 2 holds 1,023 bytes.


def check(text: str, now: float) -> tuple[int, str]:
    """Return the plugin's exit code and output line for a verdict file with this text."""
    try:
        state, message = _judge(json.loads(text), now)
        return CODES[state], _line(state, message)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return _unknown("the charm's check result is damaged; its next hook writes it again")


def _judge(verdict: dict[str, Any], now: float) -> tuple[str, str]:
    age = abs(now - verdict["written"])
    if age > verdict["stale_after"]:
        return "UNKNOWN", f"the charm has written nothing for {int(age // 60)} minutes; see `juju status`"
    due = [alert for alert in verdict["alerts"] if alert["due"] <= now]
    if due:
        return due[0]["state"], ". ".join(alert["text"] for alert in due)
    if coming := min(verdict["alerts"], key=lambda alert: alert["due"], default=None):
        minutes = math.ceil((coming["due"] - now) / 60)
        return "OK", f"{coming['state']} in {minutes} min, if this lasts: {coming['text']}"
    return "OK", verdict["summary"]


def _line(state: str, message: str) -> str:
    """Return the output as one line of printable ASCII with no `|`.

    Nagios reads what follows a `|` as performance data, and a second line as further output.
    """
    plain = (c if " " <= c <= "~" else "?" for c in f"{state}: {message}".replace("|", "/"))
    return "".join(plain)[:_MAX_LINE]


def _unknown(message: str) -> tuple[int, str]:
    return CODES["UNKNOWN"], _line("UNKNOWN", message)


def main(path: str) -> int:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            code, line = check(file.read(), time.time())
    except OSError as error:
        code, line = _unknown(f"cannot read {path}: {error.strerror}")
    print(line)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
