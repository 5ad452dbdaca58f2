"""All that the charm stores with an order of format 2 opens whole, from where it was put.

The charm wrote the documents in `tests/fixtures/format-2` on the simulated cloud. Never edit a file there.
"""

import json
from pathlib import Path

import pytest

from format_1 import schema
from nova_rpc_pin.history.events import History
from nova_rpc_pin.juju.monitoring.monitors import Memory
from nova_rpc_pin.machine import joblog, lease
from nova_rpc_pin.machine.background.ironic_api import Probe
from nova_rpc_pin.machine.pinning import loaded, pins
from nova_rpc_pin.machine.restart import (
    drain,
    fence,
    harms,
    hold,
    maintenance,
    neighbour_services,
    pause,
    turns,
)
from nova_rpc_pin.machine.system import directories, paths, store
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.order import Orders
from nova_rpc_pin.protocol.report import Census, GoalState, Outcome, UnitData

FIXTURES = Path(__file__).parents[1] / "fixtures/format-2"
IN_DATABAGS = (GoalState, History, Orders, UnitData)
ON_DISK = (
    *(Census, Memory, Outcome, Probe, directories.Made, drain.Drain, fence.Fence, harms.Harms, hold.Hold),
    *(joblog.Line, lease.Lease, loaded.Loaded, maintenance.Maintenance, neighbour_services.Noted),
    *(pause.StoppedServices, pins.PinRecord, store.LocalUnit, store.Settings, turns.LocalTurn),
)
KINDS = {schema.released_name(kind): kind for kind in (*IN_DATABAGS, *ON_DISK)}
SCHEMA = json.loads((FIXTURES / "schema.json").read_text())
DOCUMENTS = json.loads((FIXTURES / "documents.json").read_text())
TODAYS = schema.describe(KINDS.values())


@pytest.mark.parametrize("name", KINDS)
def test_each_document_opens_and_loses_nothing_when_written_again(name):
    assert DOCUMENTS[name]
    for text in DOCUMENTS[name]:
        assert json.loads(wire.encode(wire.decode(KINDS[name], text))) == json.loads(text)


@pytest.mark.parametrize("name", SCHEMA["classes"])
def test_each_field_has_kept_its_type_and_default_and_any_new_field_has_a_default(name):
    released, todays = SCHEMA["classes"][name], TODAYS["classes"][name]

    assert {field: todays.get(field) for field in released} == released
    assert [field for field in todays.keys() - released if "default" not in todays[field]] == []


def test_no_stored_enum_has_lost_a_value():
    for name, members in SCHEMA["enums"].items():
        assert {*members.values()} <= {*TODAYS["enums"][name].values()}, name


def test_no_state_file_has_moved():
    assert {name: getattr(paths, name) for name in SCHEMA["paths"]} == SCHEMA["paths"]
