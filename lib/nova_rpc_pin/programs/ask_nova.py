"""Query Nova's databases with Nova's own code. nova-rpc-pin runs this under Nova's interpreter, as Nova's user.

The interpreter is whichever the installed Nova needs, so this file keeps to syntax that all of them accept. The answer
is one line of JSON, the last on standard output. An exception is reported by its class name alone, because the message
of a database error can hold a password.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

CELL_TIMEOUT = 15
COUNTED = ("nova-compute", "nova-conductor", "nova-scheduler")
REASONS = {
    "turn": "nova-rpc-pin is restarting this service",
    "maintenance": "nova-rpc-pin drain-host was run: enable-host ends this",
}
# A host is idle only if none of its guests has changed for this long. A script sends one operation after another, so a
# check that fell between two of them would let the host stop during the next.
QUIET_SECONDS = 10
LOOK_TIMEOUT = 30
REPLY_POLL_SECONDS = 0.002
# This allows for the gap between two steps of an operation, as from the scheduler's choice until the guest has its
# host.
SETTLE_SECONDS = 4

# While a migration has one of these statuses, a restart of either of its hosts fails it or leaves it hanging.
MOVING = (
    "accepted",
    "queued",
    "preparing",
    "running",
    "pre-migrating",
    "migrating",
    "post-migrating",
    "confirming",
    "reverting",
)
# nova-compute retries these tasks as it starts, so a restart is the cure if one is stuck.
RETRIED = ("deleting", "powering-off", "powering-on", "reboot_pending", "reboot_pending_hard")
STUCK_SECONDS = 600
# These actions set no task state. Only their events show that they are under way.
TASKLESS = (
    "attach_volume",
    "detach_volume",
    "swap_volume",
    "extend_volume",
    "attach_interface",
    "detach_interface",
    "attach_share",
    "detach_share",
)
# Of the `TASKLESS` actions, only a swap can take longer than this. Checking all older actions would take too many
# calls.
TASKLESS_SECONDS = 3600
# A new guest has no host until its compute has claimed room for it. A guest that has waited longer than this is lost.
CLAIM_SECONDS = 120


class TimedOut(BaseException):
    """The time limit has passed. This is not an Exception, so that no retry loop in the database layer swallows it."""


def start(files):  # type: (list) -> tuple
    """Load Nova with these configuration files, and return its `CONF`, `context` and `objects`."""
    from nova import conf, config, context, objects

    objects.register_all()
    config.parse_args([sys.argv[0]] + ["--config-file=" + path for path in files])
    return conf.CONF, context, objects


def with_timeout(seconds, work, *arguments):  # type: (int, object, *object) -> dict
    """Return `work(*arguments)`, or a dict with `fault` if it raises or takes longer than `seconds`."""

    def expire(*_):  # type: (*object) -> None
        raise TimedOut

    # A process has one alarm, so calls of `with_timeout` must not nest.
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


def described(row, settings):  # type: (object, object) -> dict
    return {
        "host": row.host,
        "binary": row.binary,
        "version": row.version,
        "alive": age(row.last_seen_up or row.created_at) <= max(3 * settings.report_interval, 15),
        "forced_down": bool(row.forced_down),
        "disabled": bool(row.disabled) and row.disabled_reason not in REASONS.values(),
    }


def cell_rows(files, service):  # type: (list, str) -> dict
    """Return the service rows of the cell that this service belongs to."""
    settings, context, objects = start(files)
    if service != "nova-conductor":
        through_a_conductor()

    def read():  # type: () -> dict
        admin = context.get_admin_context()
        found = [objects.ServiceList.get_by_binary(admin, name, include_disabled=True) for name in COUNTED]
        return {"rows": [described(row, settings) for rows in found for row in rows]}

    return with_timeout(CELL_TIMEOUT, read)


def census(files):  # type: (list) -> dict
    settings, context, objects = start(files)
    admin = context.get_admin_context()

    def read(cell):  # type: (object) -> dict
        mapped = {mapping.host for mapping in objects.HostMappingList.get_by_cell_id(admin, cell.id)}
        with context.target_cell(admin, cell) as there:
            answer = {"schema_current": schema_is_current(there)}
            answer["rows"] = [
                dict(described(row, settings), mapped=row.binary != "nova-compute" or row.host in mapped)
                for row in objects.ServiceList.get_all(there)
                if row.binary in COUNTED
            ]
        return answer

    def count(cell):  # type: (object) -> dict
        with context.target_cell(admin, cell) as there:
            return {"guests": sum(node.running_vms or 0 for node in objects.ComputeNodeList.get_all(there))}

    def every_cell():  # type: () -> dict
        aggregates = objects.AggregateList.get_all(admin)
        return {
            "cells": list(objects.CellMappingList.get_all(admin)),
            "aggregates": [{"zone": each.availability_zone, "hosts": each.hosts} for each in aggregates],
        }

    found = with_timeout(CELL_TIMEOUT, every_cell)
    if "fault" in found:
        return found
    cells = [
        dict(with_timeout(CELL_TIMEOUT, read, cell), name=cell.name or cell.uuid) for cell in found["cells"]
    ]
    for answer, cell in zip(cells, found["cells"]):
        # The count is only for display, so a failure to get it is not reported as a fault of the cell.
        if "fault" not in answer:
            answer["guests"] = with_timeout(CELL_TIMEOUT, count, cell).get("guests")
    return dict(found, cells=cells)


def cloud_idle(files, seconds):  # type: (list, str) -> dict
    """On a controller, wait until no guest in any cell has a task, ignoring stuck tasks. On timeout, name a guest."""
    _, context, objects = start(files)
    from nova.compute import task_states

    admin = context.get_admin_context()
    tasks = [value for name, value in vars(task_states).items() if name.isupper() and isinstance(value, str)]

    def look():  # type: () -> dict
        for request in objects.BuildRequestList.get_all(admin):
            if age(request.created_at) < CLAIM_SECONDS:
                return {"busy": "instance %s (on its way to a host)" % request.instance_uuid}
        for cell in objects.CellMappingList.get_all(admin):
            with context.target_cell(admin, cell) as there:
                for filters in ({"task_state": tasks}, {"vm_state": "building"}):
                    found = objects.InstanceList.get_by_filters(
                        there, dict(filters, deleted=False), expected_attrs=[]
                    )
                    for guest in (guest for guest in found if since_last_change(guest) < STUCK_SECONDS):
                        return {"busy": "instance %s (%s)" % (guest.uuid, guest.task_state or "building")}
        return {}

    deadline = time.time() + int(seconds)
    # Give the operations that set no task state time to finish.
    time.sleep(min(SETTLE_SECONDS, int(seconds)))
    while True:
        answer = with_timeout(LOOK_TIMEOUT, look)
        if "busy" not in answer or time.time() >= deadline:
            return answer
        time.sleep(1)


class ShortSleeps:
    """A replacement for the `time` module in oslo.messaging's driver, which shortens its sleeps in this process.

    Since 14.8 (Dalmatian) a caller polls for its reply only twice a second. Checking a host takes a call for each
    guest, so the check would time out on a host with 55 guests.
    """

    def __getattr__(self, name):  # type: (str) -> object
        return getattr(time, name)

    def sleep(self, seconds):  # type: (float) -> None
        time.sleep(min(seconds, REPLY_POLL_SECONDS))


def through_a_conductor():  # type: () -> None
    """Send this process's database calls through a conductor, because a hypervisor has no access to the database."""
    from nova.conductor import rpcapi
    from nova.objects import base

    base.NovaObject.indirection_api = rpcapi.ConductorAPI()
    driver = sys.modules.get("oslo_messaging._drivers.amqpdriver")
    if driver:
        driver.time = ShortSleeps()


def age(moment):  # type: (object) -> float
    from oslo_utils import timeutils

    return timeutils.delta_seconds(timeutils.normalize_time(moment), timeutils.utcnow())


def since_last_change(record):  # type: (object) -> float
    return age(record.updated_at or record.created_at)


def latest_actions(objects, admin, uuid):  # type: (object, object, str) -> list
    """Return a guest's most recent instance actions, newest first."""
    actions = objects.InstanceActionList
    latest = {} if actions.VERSION == "1.0" else {"limit": 10}  # Pike's version of the call takes no `limit`.
    return actions.get_by_instance_uuid(admin, uuid, **latest)


class Compute:
    """One hypervisor's service row, and the operations that are under way on it."""

    def __init__(self, files, host):  # type: (list, str) -> None
        _, context, self.objects = start(files)
        through_a_conductor()
        self.admin, self._host = context.get_admin_context(), host

    def disable(self, reason):  # type: (str) -> dict
        """Disable the service with this reason. If it is already disabled, keep the existing reason."""
        row = self.objects.Service.get_by_compute_host(self.admin, self._host)
        if row.disabled:
            return {}
        row.disabled, row.disabled_reason = True, reason
        row.save()
        return {"changed": True}

    def enable(self, reason):  # type: (str) -> dict
        row = self.objects.Service.get_by_compute_host(self.admin, self._host)
        if not row.disabled or row.disabled_reason != reason:
            return {}
        row.disabled, row.disabled_reason = False, None
        row.save()
        return {"changed": True}

    def tell_placement(self, enabled):  # type: (bool) -> None
        """Update the COMPUTE_STATUS_DISABLED trait, as Nova's API does. If this fails, a periodic task updates it."""
        from nova.compute import rpcapi

        call = rpcapi.ComputeAPI
        with_timeout(
            CELL_TIMEOUT, lambda: call().set_host_enabled(self.admin, host=self._host, enabled=enabled)
        )

    def look(self, uptime):  # type: (float) -> dict
        """Return a dict whose `busy` names an operation that is under way on the host, or an empty dict.

        Reading the actions takes a call for each guest, so the quick checks are repeated afterwards.
        """
        busy = self._quickly() or self._changed() or self._action(uptime) or self._quickly()
        return {"busy": busy} if busy else {}

    def last_look(self, uptime):  # type: (float) -> dict
        """Check as `look` does, once the guests are locked, but ignore recent changes to the guests.

        Locking has just changed every guest, and the locks refuse a script's next operation anyway.
        """
        busy = self._action(uptime) or self._quickly()
        return {"busy": busy} if busy else {}

    def count_guests(self):  # type: () -> dict
        return {"guests": len(self._guests(host=self._host))}

    def _quickly(self):  # type: () -> str | None
        # The checks run in this order so that a build which is claimed between two of them is still seen.
        return self._unclaimed_build() or self._migration() or self._task()

    def _guests(self, **filters):  # type: (**object) -> list
        filters["deleted"] = False
        return self.objects.InstanceList.get_by_filters(self.admin, filters, expected_attrs=[])

    def _unclaimed_build(self):  # type: () -> str | None
        """Describe a new guest that has no host yet, and so may be on its way to this one.

        A guest is ignored if it is so new that the scheduler already knew not to choose this host.
        """
        for guest in self._guests(vm_state="building"):
            if not guest.host and SETTLE_SECONDS <= age(guest.created_at) < CLAIM_SECONDS:
                return "instance %s (on its way to a host)" % guest.uuid
        return None

    def _task(self):  # type: () -> str | None
        for guest in self._guests(host=self._host):
            if guest.task_state in RETRIED and since_last_change(guest) > STUCK_SECONDS:
                continue
            if guest.task_state or guest.vm_state == "building":
                return "instance %s (%s)" % (guest.uuid, guest.task_state or "building")
        return None

    def _changed(self):  # type: () -> str | None
        for guest in self._guests(host=self._host):
            if since_last_change(guest) < QUIET_SECONDS:
                return "instance %s (changed just now)" % guest.uuid
        return None

    def _migration(self):  # type: () -> str | None
        # The `host` filter matches migrations both to and from this host.
        filters = {"host": self._host, "status": list(MOVING) + ["finished"]}
        for move in self.objects.MigrationList.get_by_filters(self.admin, filters):
            if self._is_under_way(move):
                return "instance %s (%s, %s)" % (move.instance_uuid, move.migration_type, move.status)
        return None

    def _is_under_way(self, move):  # type: (object) -> bool
        # The resize is waiting for its user to confirm it, and a restart does not harm that.
        if move.status == "finished":
            return since_last_change(move) < SETTLE_SECONDS
        if since_last_change(move) < STUCK_SECONDS:
            return True
        # Old clouds have many migration records that a failure left open. The guest of such a record has no task.
        return any(guest.task_state for guest in self._guests(uuid=move.instance_uuid))

    def _action(self, uptime):  # type: (float) -> str | None
        for guest in self._guests(host=self._host):
            for action in latest_actions(self.objects, self.admin, guest.uuid):
                if age(action.start_time) >= uptime:
                    # The action began before nova-compute started, so it has already been interrupted.
                    continue
                if self._is_open(action) or self._may_be_frozen(guest, action):
                    return "instance %s (%s)" % (guest.uuid, action.action)
        return None

    def _events(self, action):  # type: (object) -> list
        return self.objects.InstanceActionEventList.get_by_action(self.admin, action.id)

    def _is_open(self, action):  # type: (object) -> bool
        if action.action not in TASKLESS:
            return False
        if action.action != "swap_volume" and age(action.start_time) > TASKLESS_SECONDS:
            return False
        is_new = since_last_change(action) < SETTLE_SECONDS
        return is_new or any(not event.finish_time for event in self._events(action))

    def _may_be_frozen(self, guest, action):  # type: (object, object) -> bool
        """Return whether the guest's disks may be frozen for a snapshot of its root volume.

        The guest agent freezes the disks. nova-compute thaws them when Cinder is done, and does not record that. After
        a restart it would never thaw them.
        """
        if action.action != "createImage" or since_last_change(action) > STUCK_SECONDS:
            return False
        if all(event.event != "api_snapshot_instance" for event in self._events(action)):
            return False
        agent = guest.system_metadata.get("image_hw_qemu_guest_agent", "no")
        return agent.lower() not in ("no", "false", "off", "0")

    def wait_until_idle(self, seconds, started):  # type: (float, float) -> dict
        deadline = time.time() + seconds
        while True:
            answer = with_timeout(LOOK_TIMEOUT, self.look, time.time() - started)
            if "busy" not in answer or time.time() >= deadline:
                return answer
            time.sleep(1)


def idle(files, host, seconds, started, _="turn"):  # type: (list, str, str, str, str) -> dict
    """Wait until a restart would harm nothing. If the time runs out, name the operation that it would harm.

    `started` is the time at which nova-compute started.
    """
    return Compute(files, host).wait_until_idle(int(seconds), int(started))


def disable(files, host, seconds, started="0", why="turn"):  # type: (list, str, str, str, str) -> dict
    """Take this compute out of scheduling, and then wait as `idle` does."""
    compute = Compute(files, host)
    answer = with_timeout(CELL_TIMEOUT, compute.disable, REASONS[why])
    if "fault" in answer:
        return answer
    if "changed" in answer:
        compute.tell_placement(enabled=False)
        time.sleep(SETTLE_SECONDS)
    return dict(answer, **compute.wait_until_idle(int(seconds), int(started)))


def enable(files, host, why="turn"):  # type: (list, str, str) -> dict
    compute = Compute(files, host)
    answer = with_timeout(CELL_TIMEOUT, compute.enable, REASONS[why])
    if "changed" in answer:
        compute.tell_placement(enabled=True)
    return answer


def guests(files, host):  # type: (list, str) -> dict
    return with_timeout(LOOK_TIMEOUT, Compute(files, host).count_guests)


def rows_report(files, host, seconds, *binaries):  # type: (list, str, str, *str) -> dict
    """Wait until each of these services on this host has reported to Nova's database once more."""
    _, context, objects = start(files)
    if "nova-compute" in binaries:
        through_a_conductor()
    return with_timeout(int(seconds), wait_for_reports, objects, context.get_admin_context(), host, binaries)


def wait_for_reports(objects, admin, host, binaries):  # type: (object, object, str, list) -> dict
    """Wait until each service's report count has risen. Counting needs no clock shared with the database."""

    def count(binary):  # type: (str) -> int
        row = objects.Service.get_by_host_and_binary(admin, host, binary)
        return row.report_count if row else -1

    before = {binary: count(binary) for binary in binaries}
    while any(count(binary) <= before[binary] for binary in binaries):
        time.sleep(0.5)
    return {}


def network_agent(files, host, binary):  # type: (list, str, str) -> dict
    """Ask Neutron about this host's network agent, with the client that nova-compute uses for ports.

    The agent may be registered under the host's short name.
    """
    _, context, _ = start(files)

    def ask():  # type: () -> dict
        from nova.network import neutron

        client = neutron.get_client(context.get_admin_context(), admin=True)
        found = client.list_agents(binary=binary, host=[host, host.partition(".")[0]])["agents"]
        return {"agents": [{"alive": each["alive"], "heard": each["heartbeat_timestamp"]} for each in found]}

    return with_timeout(LOOK_TIMEOUT, ask)


def manage(files, words):  # type: (list, list) -> int
    """Run nova-manage, and return its exit code. What it prints is dropped, because that can hold a password."""
    command = ["nova-manage"] + ["--config-file=" + path for path in files] + words
    with open(os.devnull, "w") as nowhere:
        return subprocess.call(command, stdout=nowhere, stderr=nowhere)


def manage_every_cell(files, words):  # type: (list, list) -> list
    """Run nova-manage against each cell's database, and return each cell's name and exit code.

    By itself, nova-manage reaches only cell0 and the cell that it is configured for.
    """
    _, context, objects = start(files)
    codes = []
    for cell in objects.CellMappingList.get_all(context.get_admin_context()):
        with tempfile.NamedTemporaryFile("w", suffix=".conf") as override:
            override.write("[database]\nconnection = %s\n" % cell.database_connection.replace("$", "$$"))
            override.flush()
            codes.append((cell.name or cell.uuid, manage(files + [override.name], words)))
    return codes


def migrate(files, batch):  # type: (list, str) -> dict
    """Run one batch of online data migrations in every cell."""
    return {"codes": dict(manage_every_cell(files, ["db", "online_data_migrations", "--max-count", batch]))}


def sync(files, scope):  # type: (list, str) -> dict
    """Sync the schema of this conductor's own cell, or for the scope `cloud` that of the API and of every cell."""
    of_api, of_cell = ["api_db", "sync"], ["db", "sync", "--local_cell"]
    if scope == "cell":
        done = [("of this cell", of_cell, manage(files, of_cell))]
    else:
        done = [("api", of_api, manage(files, of_api))]
        if not done[0][2]:  # The cells are listed in the API database, so its sync must have succeeded.
            done += [(name, of_cell, code) for name, code in manage_every_cell(files, of_cell)]
    return {
        "synced": [
            {"name": name, "command": " ".join(["nova-manage"] + words), "code": code}
            for name, words, code in done
        ]
    }


def answer_one_of(*questions):  # type: (*object) -> None
    """Call the function that the command line names, print its answer as JSON, and exit."""
    # Garbage collection otherwise takes a fifth of the time that Nova needs to load.
    gc.set_threshold(100000)
    words = sys.argv[1:]
    question = {each.__name__.replace("_", "-"): each for each in questions}[words[0]]
    answer = question(words[1].split(","), *words[2:])
    sys.stdout.write("\n" + json.dumps(answer) + "\n")
    sys.stdout.flush()
    os._exit(0)  # The messaging and database layers can hang in their exit handlers.


if __name__ == "__main__":
    answer_one_of(
        census,
        cloud_idle,
        cell_rows,
        rows_report,
        idle,
        disable,
        enable,
        guests,
        network_agent,
        migrate,
        sync,
    )
