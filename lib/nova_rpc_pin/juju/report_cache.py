"""The leader remembers the databags that it has read, because each read starts a process.

Juju tells a relation hook which databag has changed, so the hook has to read only that one.
"""

from __future__ import annotations

import contextlib
import json

import ops

from ..machine.system import paths
from ..machine.system.host import Host, HostError
from .fleets import Texts
from .keys import GOAL_STATE


class ReportCache:
    def __init__(self, host: Host, unit: str) -> None:
        self._host, self._path = host, paths.report_cache(unit)

    def remember(self, texts: Texts) -> None:
        with contextlib.suppress(HostError):
            self._host.write(self._path, json.dumps(texts))

    def _remembered(self) -> Texts:
        with contextlib.suppress(HostError, ValueError):
            found = json.loads(self._host.read(self._path) or "")
            if isinstance(found, dict) and all(isinstance(text, str) for text in found.values()):
                return found
        return {}

    def still_true(self, changed: ops.Unit | None) -> Texts:
        """Return every remembered text but that of the unit `changed`.

        A hook that names no unit may be about a member's goal state, so then the goal states are left out.
        """
        outdated = f":{changed.name if changed else GOAL_STATE}"
        return {key: text for key, text in self._remembered().items() if not key.endswith(outdated)}
