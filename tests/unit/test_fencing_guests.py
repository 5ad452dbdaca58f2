"""The rules of `programs/fence_guests.py`, over plain records in place of Nova's. `K=fence` runs it on real Nova."""

import contextlib
import copy
import datetime
import importlib
import sys
from pathlib import Path
from types import SimpleNamespace as Record

import pytest

import nova_rpc_pin

HOST, STOP, LEASE = "here", 1_800_000_000, 3600


class UnexpectedTaskStateError(Exception):
    pass


def moment(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)


class Copy(Record):
    """A guest as it was read. As in Nova, a save writes all of its system metadata."""

    def save(self, expected_task_state=None):
        if expected_task_state and self.row.task_state not in expected_task_state:
            raise UnexpectedTaskStateError
        changed = {key: value for key, value in vars(self).items() if key in self.read_as}
        vars(self.row).update({key: value for key, value in changed.items() if value != self.read_as[key]})


class Nova:
    """Its object classes, and the clock."""

    VERSION = "1.1"

    def __init__(self):
        self.now, self.rows, self.actions, self.forced_down = STOP, {}, [], False
        self.on_sleep = lambda: None
        self.InstanceList = self.InstanceActionList = self.InstanceActionEventList = self
        self.moves = []
        self.MigrationList = Record(get_by_filters=lambda *_: self.moves)
        self.CellMappingList = Record(get_all=lambda _: ["cell1"])
        self.ServiceList = Record(
            get_by_binary=lambda *_, **__: [Record(host=HOST, forced_down=self.forced_down)]
        )

    def add(self, uuid="g", **fields):
        idle = {"host": HOST, "vm_state": "active", "task_state": None, "deleted": False, "project_id": "p"}
        unlocked = {"locked": False, "locked_by": None, "system_metadata": {"image_os": "linux"}}
        self.rows[uuid] = Record(uuid=uuid, updated_at=moment(0), **{**idle, **unlocked, **fields})
        return self.rows[uuid]

    def add_resized(self):
        """It has left this host, which must still confirm that."""
        self.moves.append(
            Record(instance_uuid="g", source_compute=HOST, status="finished", updated_at=moment(0))
        )
        return self.add(host="there", vm_state="resized")

    def act(self, name, result="Success", ago=0):
        """`result` is None for an event that has not ended, and `none` if there is no event."""
        at = moment(self.now - ago)
        events = [] if result == "none" else [Record(event="compute", finish_time=result and at)]
        message = "Error" if result == "Error" else None
        action = Record(id=len(self.actions), action=name, message=message, events=events)
        vars(action).update(start_time=at, updated_at=at)
        self.actions.append(action)

    def get_by_filters(self, _, filters, expected_attrs):
        def holds(row, key, wanted):
            if isinstance(wanted, dict):
                return wanted.items() <= row.system_metadata.items()
            return getattr(row, key) in (wanted if isinstance(wanted, list) else [wanted])

        found = (row for row in self.rows.values() if all(holds(row, *each) for each in filters.items()))
        return [Copy(row=row, read_as=copy.deepcopy(vars(row)), **copy.deepcopy(vars(row))) for row in found]

    def get_by_instance_uuid(self, _, uuid, limit):
        return self.actions[::-1] if uuid == "g" else []

    def get_by_action(self, _, number):
        return self.actions[number].events

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


@pytest.fixture
def nova():
    return Nova()


@pytest.fixture
def program(nova, monkeypatch):
    monkeypatch.syspath_prepend(Path(nova_rpc_pin.__file__).parent / "programs")
    errors = Record(UnexpectedTaskStateError=UnexpectedTaskStateError, InstanceNotFound=KeyError)
    monkeypatch.setitem(sys.modules, "nova", Record(exception=errors))
    module = importlib.import_module("fence_guests")
    context = Record(get_admin_context=str, target_cell=lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(module.ask_nova, "start", lambda _: (None, context, nova))
    monkeypatch.setattr(module.ask_nova, "through_a_conductor", str)
    monkeypatch.setattr(module.ask_nova, "with_timeout", lambda _, work, *arguments: work(*arguments))
    monkeypatch.setattr(module.ask_nova, "age", lambda at: nova.now - at.timestamp())
    clock = Record(**{**vars(module.time), "time": lambda: nova.now, "sleep": nova.sleep})
    monkeypatch.setattr(module, "time", clock)
    return module


@pytest.fixture
def lock(program):
    return lambda if_busy="unlock": program.lock([], HOST, "0", "10", str(LEASE), if_busy)


@pytest.fixture
def unlock(program, nova):
    def run(locked):
        nova.now += 10
        return program.unlock([], HOST, str(STOP), *locked["guests"])

    return run


def is_as_new(guest):
    return (guest.locked, guest.locked_by, guest.system_metadata) == (False, None, {"image_os": "linux"})


def test_a_lock_gives_its_reason_and_leaves_no_trace(nova, lock, unlock):
    guest = nova.add()

    locked = lock()
    assert (guest.locked, guest.locked_by) == (True, "admin")
    assert "locked at 2027-01-15 08:00 UTC" in guest.system_metadata["locked_reason"]
    assert HOST not in guest.system_metadata["locked_reason"]

    assert unlock(locked) == {"unlocked": 1, "harmed": []} and is_as_new(guest)


@pytest.mark.parametrize("by", ["owner", "admin"])
def test_a_lock_that_was_there_stays_as_it_was(nova, lock, unlock, by):
    guest = nova.add(locked=True, locked_by=by, system_metadata={"locked_reason": "mine"})

    unlock(lock())

    assert (guest.locked, guest.locked_by, guest.system_metadata) == (True, by, {"locked_reason": "mine"})


def test_an_admins_lock_from_within_the_window_stays_without_our_reason(nova, lock, unlock):
    guest = nova.add()
    locked = lock()
    nova.act("lock")

    unlock(locked)

    assert guest.locked and guest.system_metadata == {"image_os": "linux"}


@pytest.mark.parametrize("lost", ["its mark", "our note", "its host"])
def test_a_guest_is_unlocked_though_one_way_to_find_it_is_lost(nova, lock, unlock, lost):
    guest = nova.add()
    locked = lock()
    if lost == "its mark":
        guest.system_metadata = {"image_os": "linux"}
    elif lost == "our note":
        locked["guests"] = []
    else:
        guest.host = "there"

    unlock(locked)

    assert is_as_new(guest)


def test_a_task_that_begins_as_the_lock_does_has_every_guest_unlocked_again(nova, lock):
    guest, other = nova.add(), nova.add("other")
    nova.on_sleep = lambda: setattr(guest, "task_state", "resize_prep")

    assert lock() == {"busy": "instance g (resize_prep)"} and is_as_new(guest) and is_as_new(other)


def test_a_guest_whose_task_ends_during_the_locking_is_locked_too(nova, lock):
    guest = nova.add(task_state="pausing")
    nova.add("other")
    nova.on_sleep = lambda: setattr(guest, "task_state", None)

    assert lock()["locked"] == 2 and guest.locked


def test_a_guest_whose_resize_away_is_unconfirmed_is_locked_for_as_long_as_its_source_is_down(
    nova, program, lock, unlock
):
    guest = nova.add_resized()
    locked = lock()
    nova.now += LEASE - 10
    program.renew([], HOST, str(LEASE))
    nova.now += LEASE - 10
    program.sweep([], "forsaken")
    assert guest.locked

    assert unlock(locked) == {"unlocked": 1, "harmed": []} and is_as_new(guest)


@pytest.mark.parametrize("first, second", [(HOST, "there"), ("there", HOST)])
def test_it_stays_locked_until_both_of_its_hosts_are_back(nova, program, first, second):
    guest = nova.add_resized()
    locked = {host: program.lock([], host, "0", "10", str(LEASE), "unlock") for host in (HOST, "there")}

    program.unlock([], first, str(STOP), *locked[first]["guests"])
    assert guest.locked

    program.unlock([], second, str(STOP), *locked[second]["guests"])
    assert is_as_new(guest)


def test_an_admins_confirmation_that_the_source_has_lost_is_named(nova, lock, unlock):
    nova.add_resized()
    locked = lock()
    nova.act("confirmResize", "none")

    (harm,) = unlock(locked)["harmed"]

    assert (harm["action"], harm["outcome"]) == ("confirmResize", "stuck")


# The action in the window and its result, the guest afterwards, and then the outcome and the task that is left.
WINDOWS = {
    "a reboot that came late": ("reboot", "Success", {}, None, None),
    "a dropped snapshot": ("createImage", "Error", {}, "failed", None),
    "a ruined resize": ("resize", "Error", {"vm_state": "error", "task_state": "resize_prep"}, "error", None),
    "a task left on a live guest": ("pause", "Error", {"task_state": "pausing"}, "stuck", "pausing"),
    "a snapshot that is at work": (
        "createImage",
        None,
        {"task_state": "image_uploading"},
        None,
        "image_uploading",
    ),
    "a delete by its host": ("delete", "Success", {"deleted": True}, None, None),
    "a delete by the API alone": ("delete", "none", {"deleted": True}, "deleted", None),
}


@pytest.mark.parametrize("case", WINDOWS)
def test_what_a_window_has_done(nova, lock, unlock, case):
    action, result, afterwards, outcome, task = WINDOWS[case]
    guest = nova.add()
    locked = lock()
    nova.act(action, result)
    vars(guest).update(afterwards)

    harmed = unlock(locked)["harmed"]

    expected = {"guest": "g", "project": "p", "action": action, "outcome": outcome, "was_busy": False}
    assert harmed == ([expected] if outcome else []) and guest.task_state == task


@pytest.mark.parametrize("noted", [True, False])
def test_what_was_wrong_before_is_not_blamed_on_the_window(nova, lock, unlock, noted):
    nova.add(vm_state="error")
    nova.act("resize", "Error", ago=60)

    locked = lock()

    assert unlock(locked if noted else {"guests": []})["harmed"] == []


def test_an_operation_that_the_stop_has_interrupted_is_named(nova, lock, unlock):
    guest = nova.add(task_state="image_uploading")
    nova.act("createImage", None, ago=60)
    locked = lock("stay")
    guest.task_state = None

    (harm,) = unlock(locked)["harmed"]

    assert (harm["action"], harm["outcome"], harm["was_busy"]) == ("createImage", "failed", True)


def test_a_controller_leaves_a_lock_for_as_long_as_its_host_renews_it(nova, program, lock):
    guest = nova.add()
    lock()
    nova.now += LEASE - 10
    program.renew([], HOST, str(LEASE))

    nova.now += LEASE - 10
    assert program.sweep([], "forsaken")["unlocked"] == 0 and guest.locked

    nova.now += 20
    assert program.sweep([], "forsaken")["unlocked"] == 1 and is_as_new(guest)


@pytest.mark.parametrize("why", ["forced down", "evacuated", "all"])
def test_a_controller_unlocks_at_once(nova, program, lock, why):
    guest = nova.add()
    lock()
    nova.forced_down = why == "forced down"
    guest.host = "there" if why == "evacuated" else HOST

    program.sweep([], "all" if why == "all" else "forsaken")

    assert is_as_new(guest)
