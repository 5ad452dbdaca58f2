"""Lock a hypervisor's guests while it is down, unlock them afterwards, and find out whether any was harmed.

This program is run, and answers, in the same way as `ask_nova.py`. A lock is the one that Nova's API sets for an
administrator, so the API refuses the guest's owner with 409. A mark in the guest's system metadata lets any machine
find the lock again.
"""

import calendar
import time

import ask_nova

REASON_PREFIX = "nova-rpc-pin: "
REASON = (
    REASON_PREFIX + "locked at %s UTC for maintenance of its host, which usually takes under %s minutes. "
    "The server keeps running, and is unlocked afterwards."
)
# Nova finds system metadata only by its exact value, so the mark and its terms are separate keys.
MARK = {"nova_rpc_pin_fence": "locked"}
# The value says when the lock began, when it lapses, and the guest's host.
TERMS = "nova_rpc_pin_fence_terms"
# This key holds the same terms for the source host of an unconfirmed resize, which must confirm or revert it. The
# source host may be down at the same time as the guest's own host.
SOURCE_TERMS = "nova_rpc_pin_fence_source"
# The timeout allows for two calls to the conductor for each guest that is locked, and three for each that is unlocked.
TIMEOUT = 150
# A request that had already passed the API's check of the lock shows as a task within this time.
IN_FLIGHT_SECONDS = 1
# nova-compute is given this long to work through the requests that were queued while it was down.
QUEUE_SECONDS = 20


def seconds_of(moment):  # type: (object) -> int
    return calendar.timegm(moment.utctimetuple())


def terms_of(guest):  # type: (object) -> dict
    """Return the start, expiry and host of each hold on the guest's lock, by metadata key."""
    found = {}
    for key in (key for key in (TERMS, SOURCE_TERMS) if key in guest.system_metadata):
        since, until, host = guest.system_metadata[key].split(" ", 2)
        found[key] = int(since), int(until), host
    return found


def holders_of(guest):  # type: (object) -> list
    return [host for _, _, host in terms_of(guest).values()]


class Guests:
    """Finds, locks and unlocks the guests of one cell."""

    def __init__(self, objects, admin):  # type: (object, object) -> None
        self._objects, self._admin = objects, admin

    def find(self, **filters):  # type: (**object) -> list
        """Return the guests that match the filters. Deleted guests are included unless a filter leaves them out."""
        return list(self._objects.InstanceList.get_by_filters(self._admin, filters, expected_attrs=[]))

    def wait_for_a_report(self, host):  # type: (str) -> dict
        return ask_nova.wait_for_reports(self._objects, self._admin, host, ["nova-compute"])

    def marked(self, **filters):  # type: (**object) -> list
        return self.find(system_metadata=MARK, deleted=False, **filters)

    def depending_on(self, host):  # type: (str) -> list
        """Return the host's own guests, and those whose resize away from it has yet to be confirmed."""
        filters = {"host": host, "status": ["finished", "confirming"]}
        moves = self._objects.MigrationList.get_by_filters(self._admin, filters)
        left = [move.instance_uuid for move in moves if move.source_compute == host]
        resized = self.find(uuid=left, vm_state="resized", deleted=False) if left else []
        return self.find(host=host, deleted=False) + [guest for guest in resized if guest.host != host]

    def read(self, uuid):  # type: (str) -> object | None
        """Return a fresh copy of the guest with its system metadata, or None if it is deleted.

        A save replaces all of a guest's system metadata, so each change must begin with a fresh copy.
        """
        filters = {"uuid": uuid, "deleted": False}
        found = self._objects.InstanceList.get_by_filters(
            self._admin, filters, expected_attrs=["system_metadata"]
        )
        return found[0] if len(found) else None

    def actions(self, uuid):  # type: (str) -> list
        """Return the guest's most recent instance actions, newest first."""
        return list(ask_nova.latest_actions(self._objects, self._admin, uuid))

    def events(self, action):  # type: (object) -> list
        return list(self._objects.InstanceActionEventList.get_by_action(self._admin, action.id))

    def lock(self, uuid, host, terms, reason):  # type: (str, str, str, str) -> bool
        """Lock the guest for this host, and return whether this call did so.

        A guest that has a task is left alone, because the task may save the guest at the same time.
        """
        guest = self.read(uuid)
        if guest is None or guest.task_state:
            return False
        if guest.locked and (not holders_of(guest) or host in holders_of(guest)):
            return False
        if not guest.locked:
            guest.locked, guest.locked_by = True, "admin"
            guest.system_metadata.update(MARK, locked_reason=reason)
        guest.system_metadata[TERMS if guest.host == host else SOURCE_TERMS] = terms
        return save_unless_overtaken(guest, expected_task_state=[None])

    def unlock(self, uuid, host, actions):  # type: (str, str, list) -> bool
        """End this host's hold on the lock, and return whether that has unlocked the guest.

        `actions` are the guest's actions since it was locked. Nova records no action for the charm's own lock, so a
        `lock` action among them is someone else's, and that lock stays.
        """
        guest = self.read(uuid)
        if guest is None:
            return False
        is_ours = guest.locked_by == "admin" and all(action.action != "lock" for action in actions)
        for key, (_, _, holder) in terms_of(guest).items():
            if holder == host:
                del guest.system_metadata[key]
        if is_ours and holders_of(guest):
            save_unless_overtaken(guest)
            return False
        if is_ours:
            guest.locked, guest.locked_by = False, None
        if guest.system_metadata.get("locked_reason", "").startswith(REASON_PREFIX):
            del guest.system_metadata["locked_reason"]
        for key in list(MARK) + [TERMS, SOURCE_TERMS]:
            guest.system_metadata.pop(key, None)
        return save_unless_overtaken(guest) and is_ours

    def actions_since(self, uuid, since):  # type: (str, int) -> list
        return [action for action in self.actions(uuid) if seconds_of(action.start_time) >= since]


def save_unless_overtaken(guest, **expected):  # type: (object, **object) -> bool
    """Save the guest. Return False if an operation has begun on it, or has deleted it, since it was read."""
    from nova import exception

    try:
        guest.save(**expected)
    except (exception.UnexpectedTaskStateError, exception.InstanceNotFound):
        return False
    return True


def on_a_hypervisor(files):  # type: (list) -> Guests
    _, context, objects = ask_nova.start(files)
    ask_nova.through_a_conductor()
    return Guests(objects, context.get_admin_context())


def lock(files, host, started, minutes, lease, if_busy):  # type: (list, str, str, str, str, str) -> dict
    """Lock the guests that depend on the host, and check for the last time whether the host is busy.

    Unless `if_busy` is `stay`, a busy host's guests are unlocked again. If the locks stay, the answer has a line for
    each guest, to be passed to `unlock` later: its UUID, followed by whichever of `locked`, `error` and `busy` apply.
    """
    compute = ask_nova.Compute(files, host)
    guests, now = Guests(compute.objects, compute.admin), int(time.time())
    terms = "%d %d %s" % (now, now + int(lease), host)
    reason = REASON % (time.strftime("%Y-%m-%d %H:%M", time.gmtime(now)), minutes)

    def work():  # type: () -> dict
        here = guests.depending_on(host)
        locked = [guest.uuid for guest in here if guests.lock(guest.uuid, host, terms, reason)]
        if locked:
            time.sleep(IN_FLIGHT_SECONDS)
        answer = compute.last_look(time.time() - int(started))
        here = guests.depending_on(host)
        if "busy" in answer and if_busy != "stay":
            for uuid in locked:
                guests.unlock(uuid, host, guests.actions_since(uuid, now))
            return answer
        # An operation may have kept its guest from being locked, and have ended since.
        locked += [g.uuid for g in here if g.uuid not in locked and guests.lock(g.uuid, host, terms, reason)]
        return dict(
            answer, locked=len(locked), guests=[line_of(guest, guest.uuid in locked) for guest in here]
        )

    return ask_nova.with_timeout(TIMEOUT, work)


def line_of(guest, is_locked_by_us):  # type: (object, bool) -> str
    words = (("locked", is_locked_by_us), ("error", guest.vm_state == "error"), ("busy", guest.task_state))
    return " ".join([guest.uuid] + [word for word, holds in words if holds])


def renew(files, host, lease):  # type: (list, str, str) -> dict
    """Extend this host's locks, because its machine is alive and nova-compute is still down."""
    guests = on_a_hypervisor(files)

    def work():  # type: () -> dict
        for guest in filter(None, (guests.read(each.uuid) for each in guests.depending_on(host))):
            for key, (since, _, holder) in terms_of(guest).items():
                if holder == host:
                    guest.system_metadata[key] = "%d %d %s" % (since, time.time() + int(lease), host)
                    save_unless_overtaken(guest, expected_task_state=[None])
        return {}

    return ask_nova.with_timeout(TIMEOUT, work)


def unlock(files, host, since, *lines):  # type: (list, str, str, *str) -> dict
    """Unlock the guests that `lock` locked, even if they have moved, and report any harm to them since then."""
    return unlock_these(on_a_hypervisor(files), host, since, lines)


def unlock_once_back(files, seconds, host, since, *lines):  # type: (list, str, str, str, *str) -> dict
    """Wait for nova-compute's next report, and then unlock. Until that report, the API treats the host as dead."""
    guests = on_a_hypervisor(files)
    waited = ask_nova.with_timeout(int(seconds), guests.wait_for_a_report, host)
    return {"silent": True} if "fault" in waited else unlock_these(guests, host, since, lines)


def unlock_these(guests, host, since, lines):  # type: (Guests, str, str, tuple) -> dict
    before = {line.split()[0]: line.split()[1:] for line in lines}

    def work():  # type: () -> dict
        found = guests.depending_on(host) + (guests.find(uuid=list(before)) if before else [])
        ours = {guest.uuid for guest in guests.marked(uuid=[each.uuid for each in found])} if found else set()
        ours.update(uuid for uuid in before if "locked" in before[uuid])
        windows, unlocked = [], 0
        for guest in {guest.uuid: guest for guest in found}.values():
            window = Window(guests, guest, before.get(guest.uuid), int(since))
            windows.append(window)
            unlocked += guest.uuid in ours and guests.unlock(guest.uuid, host, window.actions)
        deadline = time.time() + QUEUE_SECONDS
        harms = [window.harm(deadline) for window in windows]
        return {"unlocked": unlocked, "harmed": [harm for harm in harms if harm]}

    return ask_nova.with_timeout(TIMEOUT + QUEUE_SECONDS, work)


class Window:
    """The actions on one guest while its host was down. They are read before the guest is unlocked."""

    def __init__(self, guests, guest, words, since):  # type: (Guests, object, list | None, int) -> None
        """Read the guest's actions. `words` are those from `line_of`, or None if it was not recorded at the stop."""
        self._guests, self._guest, self._since = guests, guest, since
        every = guests.actions(guest.uuid)
        self.actions = [action for action in every if seconds_of(action.start_time) >= since]
        self._was_busy = "busy" in (words or ())
        self._was_in_error = not self.actions if words is None else "error" in words
        self._interrupted = every[len(self.actions) :][:1] if self._was_busy else []

    def harm(self, deadline):  # type: (float) -> dict | None
        """Return how the guest was harmed, or None. Wait until `deadline` at most for its queued operations."""
        if self._guest.deleted:
            return self._harm_of_deletion()
        if self.actions:
            self._wait_for_its_task(deadline)
        if self._unconfirmed():
            return self._told(self._unconfirmed()[0], "stuck")
        failed, is_stuck = self._failed_action(), False
        is_in_error = self._guest.vm_state == "error" and not self._was_in_error
        if failed and self._guest.task_state and not self._was_busy:
            is_stuck = self._has_ended(failed) and not self._clear_task()
        if is_stuck or is_in_error:
            return self._told(failed, "stuck" if is_stuck else "error")
        return self._told(failed, "failed") if failed else None

    def _harm_of_deletion(self):  # type: () -> dict | None
        """Return the harm if the guest was deleted only in the database, or None if nova-compute deleted it.

        The API deletes a guest by itself if it treats the host as dead, and then no event is recorded.
        """
        deletes = [action for action in self.actions + self._interrupted if action.action == "delete"]
        if any(self._guests.events(action) for action in deletes):
            return None
        return dict(self._told(None, "deleted"), action="delete")

    def _wait_for_its_task(self, deadline):  # type: (float) -> None
        while True:
            self._guest = self._guests.read(self._guest.uuid) or self._guest
            asked = {action.id for action in self.actions}
            self.actions = [action for action in self._guests.actions(self._guest.uuid) if action.id in asked]
            if not (self._guest.task_state or self._unconfirmed()) or time.time() >= deadline:
                return
            time.sleep(1)

    def _unconfirmed(self):  # type: () -> list
        """Return the latest action, in a list, if it confirms a resize and has not taken effect.

        A confirmation sets no task. If it is lost, the guest stays resized, and the API refuses another confirmation.
        """
        asked = [action for action in self.actions[:1] if action.action == "confirmResize"]
        return asked if self._guest.vm_state == "resized" else []

    def _failed_action(self):  # type: () -> object | None
        """Return an action that failed in the window or that the stop interrupted, or None.

        An interrupted action is recognised by an event that never finishes.
        """
        for action in self.actions + self._interrupted:
            if (
                action.message == "Error"
                and seconds_of(action.updated_at or action.start_time) >= self._since
            ):
                return action
        for action in self._interrupted:
            if any(not event.finish_time for event in self._guests.events(action)):
                return action
        return None

    def _has_ended(self, action):  # type: (object) -> bool
        """Return whether this action is the guest's latest and has ended, so that nothing is working on its task."""
        is_latest = self._guests.actions(self._guest.uuid)[0].id == action.id
        ends = [event.finish_time for event in self._guests.events(action)]
        return is_latest and all(end and ask_nova.age(end) >= ask_nova.SETTLE_SECONDS for end in ends)

    def _clear_task(self):  # type: () -> bool
        """Clear the task of a guest in ERROR, as `reset-state` would, and return whether that was done.

        The guest stays in ERROR, but its owner can now reboot or delete it.
        """
        guest, task = self._guest, self._guest.task_state
        if guest.vm_state != "error":
            return False
        guest.task_state = None
        return save_unless_overtaken(guest, expected_task_state=[task])

    def _told(self, action, outcome):  # type: (object, str) -> dict
        return {
            "guest": self._guest.uuid,
            "project": self._guest.project_id,
            "action": action.action if action else "",
            "outcome": outcome,
            "was_busy": self._was_busy,
        }


def sweep(files, which):  # type: (list, str) -> dict
    """On a controller, unlock guests in every cell.

    If `which` is `all`, unlock every guest that the charm has locked. If it is `forsaken`, unlock those whose lock has
    lapsed, who have left their host, or whose host has been forced down.
    """
    _, context, objects = ask_nova.start(files)
    admin = context.get_admin_context()

    def of_cell(cell):  # type: (object) -> dict
        with context.target_cell(admin, cell) as there:
            guests = Guests(objects, there)
            marked = guests.marked()
            rows = (
                objects.ServiceList.get_by_binary(there, "nova-compute", include_disabled=True)
                if marked
                else ()
            )
            dead = {row.host for row in rows if row.forced_down}
            unlocked = 0
            for guest in filter(None, (guests.read(each.uuid) for each in marked)):
                for key, (since, until, host) in (terms_of(guest) or {TERMS: (0, 0, "")}).items():
                    has_left = host != guest.host if key == TERMS else guest.vm_state != "resized"
                    if which == "all" or until < time.time() or has_left or host in dead:
                        unlocked += guests.unlock(guest.uuid, host, guests.actions_since(guest.uuid, since))
        return {"unlocked": unlocked}

    found = ask_nova.with_timeout(
        ask_nova.CELL_TIMEOUT, lambda: {"cells": objects.CellMappingList.get_all(admin)}
    )
    if "fault" in found:
        return found
    answers = [ask_nova.with_timeout(2 * ask_nova.CELL_TIMEOUT, of_cell, cell) for cell in found["cells"]]
    return {
        "unlocked": sum(answer.get("unlocked", 0) for answer in answers),
        "unfinished": any("fault" in answer for answer in answers),
    }


if __name__ == "__main__":
    ask_nova.answer_one_of(lock, renew, unlock, unlock_once_back, sweep)
