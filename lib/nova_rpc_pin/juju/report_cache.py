"""A speed shortcut: the leader remembers the databags that it has read, since each read starts a process.

Juju names the one that has changed. To take the shortcut out, have `still_true` return nothing.
"""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING

from ..machine.system import paths
from ..machine.system.host import Host, HostError
from .keys import GOAL_STATE

if TYPE_CHECKING:  # `wave_reports.py` uses this before ops is loaded.
    import ops

    from .fleets import Texts


class ReportCache:
    def __init__(self, host: Host, unit: str) -> None:
        self._host, self._path = host, paths.report_cache(unit)

    def remember(self, texts: Texts) -> bool:
        """Says whether it could."""
        try:
            self._host.write(self._path, json.dumps(texts))
        except HostError:
            return False
        return True

    def still_true(self, changed: ops.Unit | None) -> Texts:
        """All but this unit's report. A hook that names no unit may be about a member's goal state."""
        outdated = f":{changed.name if changed else GOAL_STATE}"
        return {key: text for key, text in self.load().items() if not key.endswith(outdated)}

    def load(self) -> Texts:
        with contextlib.suppress(HostError, ValueError):
            found = json.loads(self._host.read(self._path) or "")
            if isinstance(found, dict) and all(isinstance(text, str) for text in found.values()):
                return found
        return {}
