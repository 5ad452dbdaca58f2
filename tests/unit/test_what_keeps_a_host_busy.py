"""The rules of `programs/ask_nova.py`, over plain records in place of Nova's. Each time is an age in seconds."""

from types import SimpleNamespace as Record

import pytest

from nova_rpc_pin.programs import ask_nova

UPTIME = 86_400
AGENT = {"image_hw_qemu_guest_agent": "True"}


def guest(*actions, age=9000, **fields):
    idle = {"uuid": "g", "host": "here", "vm_state": "active", "task_state": None, "system_metadata": {}}
    return Record(**{**idle, **fields}, created_at=age, updated_at=age, actions=actions)


def action(name, age, event="compute", finished=True):
    events = [Record(event=event, finish_time=finished or None)]
    return Record(id=events, action=name, start_time=age, created_at=age, updated_at=age)


def unclaimed(age):
    return guest(host=None, vm_state="building", age=age)


class Nova:
    """Its object classes, which count their calls."""

    VERSION = "1.1"

    def __init__(self, guests):
        self.guests, self.calls = guests, 0
        self.InstanceList = self.InstanceActionList = self.InstanceActionEventList = self
        self.MigrationList = Record(get_by_filters=lambda *_: [])

    def get_by_filters(self, _, filters, expected_attrs):
        wanted = filters.items() - {("deleted", False)}
        return [found for found in self.guests if all(getattr(found, key) == value for key, value in wanted)]

    def get_by_instance_uuid(self, _, uuid, limit):
        self.calls += 1
        return next(found.actions for found in self.guests if found.uuid == uuid)

    def get_by_action(self, _, events):
        self.calls += 1
        return events


@pytest.fixture
def look(monkeypatch):
    monkeypatch.setattr(ask_nova, "age", float)
    monkeypatch.setattr(ask_nova, "through_a_conductor", str)

    def at(nova):
        monkeypatch.setattr(ask_nova, "start", lambda _: (None, Record(get_admin_context=str), nova))
        return ask_nova.Compute([], "here").look(UPTIME)

    return at


BUSY = {
    "a task": guest(task_state="image_snapshot"),
    "an attach under way": guest(action("attach_volume", 60, finished=False)),
    "a swap that has taken hours": guest(action("swap_volume", 20_000, finished=False)),
    "a build that no host has claimed yet": unclaimed(10),
    "a volume's snapshot, which the agent has frozen it for": guest(
        action("createImage", 60, "api_snapshot_instance"), system_metadata=AGENT
    ),
}
IDLE = {
    "a task elsewhere": guest(host="there", task_state="image_snapshot"),
    "a delete that is stuck": guest(task_state="deleting"),
    "a finished attach": guest(action("attach_volume", 60)),
    "an attach that was left open hours ago": guest(action("attach_volume", 20_000, finished=False)),
    "a swap from before nova-compute started": guest(action("swap_volume", UPTIME + 1, finished=False)),
    "a build that was scheduled after the host was disabled": unclaimed(1),
    "a build that was lost on its way": unclaimed(300),
    "a volume's snapshot with no agent": guest(action("createImage", 60, "api_snapshot_instance")),
    "an old one": guest(action("createImage", 900, "api_snapshot_instance"), system_metadata=AGENT),
    "a finished snapshot of a local disk": guest(action("createImage", 60), system_metadata=AGENT),
}


@pytest.mark.parametrize("case", BUSY)
def test_busy(look, case):
    assert look(Nova([BUSY[case]]))["busy"].startswith("instance g (")


@pytest.mark.parametrize("case", IDLE)
def test_idle(look, case):
    assert look(Nova([IDLE[case]])) == {}


def test_a_history_of_attaches_costs_no_more_calls(look):
    history = [action("attach_volume", 7200)] * 10
    nova = Nova([guest(*history, uuid=number) for number in range(60)])

    assert look(nova) == {} and nova.calls == 60


def test_the_gap_between_two_operations_of_a_script_is_not_idle(look):
    assert look(Nova([guest(age=3)])) == {"busy": "instance g (changed just now)"}
    assert look(Nova([guest(age=11)])) == {}
