"""A speed shortcut: the leader remembers the databags that it has read, since each read starts a process.

Juju names the one that has changed. To take the shortcut out, have `still_true` return nothing.
"""

from __future__ import annotations

import contextlib
import json

import ops

from ..machine.system import paths
from ..machine.system.host import Host, HostError
from . import wave_reports
from .fleets import Texts
from .keys import GOAL_STATE


class ReportCache:
    def __init__(self, host: Host, unit: str) -> None:
        self._host, self._path = host, paths.report_cache(unit)

    def remember(self, texts: Texts) -> None:
        with contextlib.suppress(HostError):
            self._host.write(self._path, json.dumps(texts))

    def still_true(self, changed: ops.Unit | None) -> Texts:
        """All but what has changed. A hook that names no unit may be about a member's goal state."""
        with contextlib.suppress(HostError, ValueError):
            outdated = {changed.name if changed else GOAL_STATE, *wave_reports.ticked_off(self._host)}
            found = json.loads(self._host.read(self._path) or "")
            if isinstance(found, dict) and all(isinstance(text, str) for text in found.values()):
                return {key: text for key, text in found.items() if key.partition(":")[2] not in outdated}
        return {}
