"""Ask Nova's databases with Nova's own code. nova-rpc-pin runs this under Nova's interpreter, as its user.

That interpreter is whichever the installed Nova needs, so this file keeps to syntax that all of them take.
The answer is one line of JSON, the last on standard output. A fault is named by its class alone, because the
message of a database error can hold a password.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

CELL_TIMEOUT = 15
COUNTED = ("nova-compute", "nova-conductor", "nova-scheduler")
DRAINED = "nova-rpc-pin is restarting this service"


class TimedOut(BaseException):
    """Not an Exception, so that no retry loop in the database layer swallows it."""


def start(files):  # type: (list) -> tuple
    from nova import conf, config, context, objects

    objects.register_all()
    config.parse_args([sys.argv[0]] + ["--config-file=" + path for path in files])
    return conf.CONF, context, objects


def limited(seconds, work, *arguments):  # type: (int, object, *object) -> dict
    def expire(*_):  # type: (*object) -> None
        raise TimedOut

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        return work(*arguments)
    except TimedOut:
        return {"fault": "no answer in %d s" % seconds}
    except Exception as error:
        return {"fault": type(error).__name__}
    finally:
        signal.alarm(0)


def schema_is_current(cell_context):  # type: (object) -> bool
    import nova.db
    from nova.db import migration

    found = migration.db_version(context=cell_context)
    root = os.path.dirname(nova.db.__file__)
    if os.path.isdir(root + "/main/migrations"):
        from alembic.script import ScriptDirectory

        return found == ScriptDirectory(root + "/main/migrations").get_current_head()
    names = os.listdir(root + "/sqlalchemy/migrate_repo/versions")
    return int(found) == max(int(name[:3]) for name in names if name[:3].isdigit())


def census(files):  # type: (list) -> dict
    settings, context, objects = start(files)
    from oslo_utils import timeutils

    admin = context.get_admin_context()

    def is_alive(row):  # type: (object) -> bool
        seen = row.last_seen_up or row.created_at
        return not timeutils.is_older_than(seen, max(3 * settings.report_interval, 15))

    def read(cell):  # type: (object) -> dict
        mapped = {mapping.host for mapping in objects.HostMappingList.get_by_cell_id(admin, cell.id)}
        with context.target_cell(admin, cell) as there:
            answer = {"schema_current": schema_is_current(there)}
            answer["rows"] = [
                {
                    "host": row.host,
                    "binary": row.binary,
                    "version": row.version,
                    "alive": is_alive(row),
                    "forced_down": bool(row.forced_down),
                    "mapped": row.binary != "nova-compute" or row.host in mapped,
                }
                for row in objects.ServiceList.get_all(there)
                if row.binary in COUNTED
            ]
            answer["busy"] = busy_hosts(there, objects)
        return answer

    def every_cell():  # type: () -> dict
        return {"cells": list(objects.CellMappingList.get_all(admin))}

    found = limited(CELL_TIMEOUT, every_cell)
    if "fault" in found:
        return found
    return {
        "cells": [
            dict(limited(CELL_TIMEOUT, read, cell), name=cell.name or cell.uuid) for cell in found["cells"]
        ]
    }


def busy_hosts(there, objects):  # type: (object, object) -> list
    from nova.compute import task_states

    tasks = [value for name, value in vars(task_states).items() if name.isupper() and isinstance(value, str)]
    guests = objects.InstanceList.get_by_filters(
        there, {"deleted": False, "task_state": tasks}, expected_attrs=[]
    )
    moving = ["accepted", "queued", "preparing", "running", "pre-migrating", "migrating", "post-migrating"]
    moves = objects.MigrationList.get_by_filters(there, {"status": moving})
    hosts = [guest.host for guest in guests] + [h for m in moves for h in (m.source_compute, m.dest_compute)]
    return sorted({host for host in hosts if host})


def through_a_conductor():  # type: () -> None
    """A hypervisor has no database of its own to ask."""
    from nova.conductor import rpcapi
    from nova.objects import base

    base.NovaObject.indirection_api = rpcapi.ConductorAPI()


def disable(files, host, seconds):  # type: (list, str, str) -> dict
    """Take this compute out of scheduling, unless someone else has, and let it finish what it is building."""
    _, context, objects = start(files)
    through_a_conductor()
    admin = context.get_admin_context()

    def mark():  # type: () -> dict
        row = objects.Service.get_by_compute_host(admin, host)
        if not row.disabled:
            row.disabled, row.disabled_reason = True, DRAINED
            row.save()
        return {}

    def wait():  # type: () -> dict
        building = {"deleted": False, "host": host, "vm_state": "building"}
        time.sleep(1)  # For a guest that the scheduler placed a moment ago.
        while objects.InstanceList.get_by_filters(admin, building, expected_attrs=[]):
            time.sleep(1)
        return {}

    return limited(CELL_TIMEOUT, mark) or limited(int(seconds), wait)


def enable(files, host):  # type: (list, str) -> dict
    _, context, objects = start(files)
    through_a_conductor()
    admin = context.get_admin_context()

    def unmark():  # type: () -> dict
        row = objects.Service.get_by_compute_host(admin, host)
        if row.disabled and row.disabled_reason == DRAINED:
            row.disabled, row.disabled_reason = False, None
            row.save()
            # As Nova's API does. Should this fail, a periodic task tells placement within a minute.
            from nova.compute import rpcapi

            limited(
                CELL_TIMEOUT, lambda: rpcapi.ComputeAPI().set_host_enabled(admin, host=host, enabled=True)
            )
        return {}

    return limited(CELL_TIMEOUT, unmark)


def rows_report(files, host, seconds, *binaries):  # type: (list, str, str, *str) -> dict
    """Wait until each of this host's rows has reported once more. Counting reports needs no common clock."""
    _, context, objects = start(files)
    if "nova-compute" in binaries:
        through_a_conductor()

    def count(binary):  # type: (str) -> int
        row = objects.Service.get_by_host_and_binary(context.get_admin_context(), host, binary)
        return row.report_count if row else -1

    def wait():  # type: () -> dict
        before = {binary: count(binary) for binary in binaries}
        while any(count(binary) <= before[binary] for binary in binaries):
            time.sleep(1)
        return {}

    return limited(int(seconds), wait)


def migrate(files, batch):  # type: (list, str) -> dict
    """One batch of online data migrations in every cell, which nova-manage alone does not reach."""
    _, context, objects = start(files)
    codes = {}
    for cell in objects.CellMappingList.get_all(context.get_admin_context()):
        with tempfile.NamedTemporaryFile("w", suffix=".conf") as override, open(os.devnull, "w") as nowhere:
            override.write("[database]\nconnection = %s\n" % cell.database_connection.replace("$", "$$"))
            override.flush()
            command = ["nova-manage"] + ["--config-file=" + path for path in files + [override.name]]
            command += ["db", "online_data_migrations", "--max-count", batch]
            codes[cell.name or cell.uuid] = subprocess.call(command, stdout=nowhere, stderr=nowhere)
    return {"codes": codes}


if __name__ == "__main__":
    questions = (census, rows_report, disable, enable, migrate)
    question = {each.__name__.replace("_", "-"): each for each in questions}[sys.argv[1]]
    answer = question(sys.argv[2].split(","), *sys.argv[3:])
    sys.stdout.write("\n" + json.dumps(answer) + "\n")
    sys.stdout.flush()
    os._exit(0)  # The messaging and database layers can hang in their exit handlers.
