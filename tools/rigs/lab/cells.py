"""Injects faults into one cell's database, and reads its true contents."""

from __future__ import annotations

from typing import Callable

from .databases import MariaDB
from .system.shell import wait_for

# Nova has no downgrade. This undoes the last migration of Epoxy, to which Gazpacho adds none.
REWIND = """
alter table nova.console_auth_tokens drop column tls_port;
update nova.alembic_version set version_num = 'd60bddf7a903';
"""
# The hypervisor does not know the copied guests. Their power state is 0, since Nova's periodic sync would change any
# other.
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
        """Freeze the database server. It still accepts connections, so a client hangs, as when packets are lost."""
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
        """Copy a guest in the database only, since each real boot takes seconds.

        The check of a host for operations in progress reads nothing but the database.
        """
        self._server.execute(COPY_GUEST.format(guest=guest, copies=copies))

    def locked_guests(self) -> int:
        return int(self._server.execute("select count(*) from nova.instances where locked"))

    def add_old_data(self) -> None:
        """Clear every guest's availability zone, as if the guests dated from before Nova recorded it."""
        self._server.execute("update nova.instances set availability_zone = null")

    def has_old_data(self) -> bool:
        """Return whether any guest still lacks its availability zone.

        Deleted guests are ignored, because the data migrations keep their marker in a deleted guest with no zone.
        """
        query = "select uuid from nova.instances where availability_zone is null and not deleted"
        return bool(self._server.execute(query))
