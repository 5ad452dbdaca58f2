"""Faults in one cell's database, and the truth about what is in it."""

from __future__ import annotations

from typing import Callable

from .databases import MariaDB
from .system.shell import wait_for

# Nova has no downgrade. This undoes the last migration of Epoxy, to which Gazpacho adds none.
REWIND = """
alter table nova.console_auth_tokens drop column tls_port;
update nova.alembic_version set version_num = 'd60bddf7a903';
"""


class LabCell:
    def __init__(self, server: MariaDB, evidence: Callable[[], str]):
        self._server, self._evidence = server, evidence

    def cut_off(self) -> None:
        """A frozen server still accepts connections, so a client hangs, as it does when packets are lost."""
        self._server.signal("STOP")

    def reconnect(self) -> None:
        self._server.signal("CONT")
        silent = "select host from nova.services where last_seen_up < utc_timestamp() - interval 3 second"
        wait_for(
            "the cell's services to report", lambda: not self._server.execute(silent), 0.5, self._evidence
        )

    def rewind_schema(self) -> None:
        self._server.execute(REWIND)

    def add_old_data(self) -> None:
        """Guests from before Nova recorded their zone."""
        self._server.execute("update nova.instances set availability_zone = null")

    def has_old_data(self) -> bool:
        """The migrations keep their own place in a deleted guest, which has no zone either."""
        query = "select uuid from nova.instances where availability_zone is null and not deleted"
        return bool(self._server.execute(query))
