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
# The hypervisor does not know the copies. With any power state but "none", Nova's periodic sync would change them all.
COPY_GUEST = """
use nova;
create temporary table guests select instances.* from instances, seq_1_to_{copies} where uuid = '{guest}';
update guests set id = 0, uuid = uuid(), power_state = 0, updated_at = updated_at - interval 1 hour;
insert into instances select * from guests;
insert into instance_actions (created_at, deleted, action, instance_uuid, request_id, start_time)
    select created_at, 0, 'create', uuid, concat('req-', uuid), created_at from guests;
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

    def copy_guest(self, guest: str, copies: int) -> None:
        """In the database alone, which is all that a look at their host reads. Each real boot takes seconds."""
        self._server.execute(COPY_GUEST.format(guest=guest, copies=copies))

    def locked_guests(self) -> int:
        return int(self._server.execute("select count(*) from nova.instances where locked"))

    def add_old_data(self) -> None:
        """Guests from before Nova recorded their zone."""
        self._server.execute("update nova.instances set availability_zone = null")

    def has_old_data(self) -> bool:
        """The migrations keep their own place in a deleted guest, which has no zone either."""
        query = "select uuid from nova.instances where availability_zone is null and not deleted"
        return bool(self._server.execute(query))
