"""Databags and state files. The literals are what format 1 wrote: never edit one to make a test pass."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nova_rpc_pin.errors import InputError
from nova_rpc_pin.machine.pinning.loaded import Loaded
from nova_rpc_pin.machine.pinning.pins import PinRecord
from nova_rpc_pin.machine.restart.pause import Reason, StoppedService, StoppedServices
from nova_rpc_pin.machine.restart.turns import LocalTurn
from nova_rpc_pin.machine.system.store import LocalUnit
from nova_rpc_pin.openstack.versions import Level, Version
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.order import Assignment, Exclusion, Goal, Order, Orders, Roll, Stage
from nova_rpc_pin.protocol.report import (
    Cell,
    Census,
    GoalState,
    Outcome,
    Report,
    Role,
    Service,
    ServiceRows,
    UnitData,
)
from nova_rpc_pin.protocol.rollout import states

OLD, NEW = Level(31, Version(6, 4)), Level(33, Version(6, 5))
SERVICE = Service("nova-compute", running=True, level=NEW, cap=OLD.cap)
REPORT = """{"format":1,"unit":"c/0","nova":{"unit":"c/0","agent":"p/1","machine":"m","host":"h","role":"compute",
"installed":[33,"6.5"],"services":[{"name":"nova-compute","running":true,"level":[33,"6.5"],"cap":"6.4"}],
"pin":[31,"6.4"],"turn":{"serial":8}},"census":{"serial":7,"taken":9,"cells":[{"name":"cell1"}],
"rows":[{"cell":"cell1","binary":"nova-compute","version":72,"hosts":["h"],"alive":false}]}}"""
STORED = {
    REPORT: UnitData(
        "c/0",
        Report(
            "c/0", "p/1", "m", "h", Role.COMPUTE, installed=NEW, services=(SERVICE,), pin=OLD, turn=Outcome(8)
        ),
        census=Census(
            7, 9, cells=(Cell("cell1"),), rows=(ServiceRows("cell1", "nova-compute", 72, ("h",), False),)
        ),
    ),
    """{"format":1,"nova":{"serial":8,"oldest":[33,"6.5"],"pin":[31,"6.4"],"roll":{"goal":"unpin","release":33,
    "stage":"rolling","serial":7,"deadline":99,"grant":8,"wave":["m"],"cleared":true},
    "census":{"machine":"m","serial":7,"at":6,"release":33},"excluded":[{"name":"h2","serial":3}]}}""": Orders(
        Order(
            serial=8,
            oldest=NEW,
            pin=OLD,
            roll=Roll(
                Goal.UNPIN,
                33,
                Stage.ROLLING,
                7,
                99,
                (states.Turn("m", states.HostState.DRAINING, 8, 99),),
                cleared=True,
            ),
            census=Assignment("m", 7, 6, 33),
            excluded=(Exclusion("h2", 3),),
        )
    ),
    '{"format":1,"serial":7,"units":["c/0"]}': GoalState(7, ("c/0",)),
    '{"format":1,"installed":[33,"6.5"],"pin":[31,"6.4"]}': PinRecord(NEW, OLD),
    '{"format":1,"agent":"p/1","unit":"c/0","series_upgrade":true}': LocalUnit("p/1", "c/0", True),
    '{"format":1,"notes":[{"service":"nova-compute",'
    '"reason":"turn","enabled":false,"dependants":["d"]}]}': StoppedServices(
        (StoppedService("nova-compute", Reason.TURN, False, ("d",)),)
    ),
    '{"format":1,"serial":8,"nova_host":"h","deadline":99,"watched":["w"]}': LocalTurn(8, "h", 99, ("w",)),
    '{"format":1,"run":"r","service":{"name":"nova-compute","running":true,"level":[33,"6.5"],"cap":"6.4"}}': Loaded(
        "r", SERVICE
    ),
}


@pytest.mark.parametrize("text", STORED, ids=[type(value).__name__ for value in STORED.values()])
def test_format_1_always_opens_and_is_what_is_written_of_all_but_orders(text):
    value = STORED[text]

    assert wire.decode(type(value), text) == value
    assert (json.loads(wire.encode(value)) == json.loads(text)) == (type(value) is not Orders)
    assert wire.decode(type(value), wire.encode(value)) == value


def test_unknown_keys_are_ignored_at_any_depth():
    assert wire.decode(UnitData, REPORT.replace("{", '{"later":[{}],')) == STORED[REPORT]


def test_a_newer_format_is_told_from_damage():
    with pytest.raises(wire.NewerFormat):
        wire.decode(UnitData, REPORT.replace('"format":1', '"format":2'))


@pytest.mark.parametrize(
    "sound, damaged, cause",
    [
        ('"format":1', '"format":true', "no format number"),
        ('"host":"h",', "", "host is missing"),
        ('"host":"h"', r'"host":"h\u001b"', "host is not one short line"),
        ('"compute"', '"cook"', "not a known role"),
        ('"cap":"6.4"', '"cap":6.4', "cap is not a version"),
        ('"cap":"6.4"', r'"cap":"6.4\n"', "cap is not a version"),
        ('[31,"6.4"]', "[31]", "pin is not a list of the right length"),
        ('"serial":8', '"serial":-8', "serial is not a count"),
        pytest.param('["h"]', "[" * 100_000, "not valid JSON", id="nested"),
        pytest.param('"m"', f'"{"m" * 2**20}"', "over the limit", id="oversized"),
    ],
)
def test_damage_is_named(sound, damaged, cause):
    with pytest.raises(InputError, match=cause):
        wire.decode(UnitData, REPORT.replace(sound, damaged))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(sorted(Report.__dataclass_fields__)),
    st.sampled_from(
        [None, True, -1, 2**70, 1.5, "", "6.4", "\ud800", [], [[]], [31, "6.4"], {}, {"serial": 1}]
    ),
)
def test_any_value_in_any_field_is_refused_or_survives_a_round_trip(field, value):
    document = json.loads(REPORT)
    document["nova"][field] = value
    try:
        bulletin = wire.decode(UnitData, json.dumps(document))
    except InputError as error:
        assert field in str(error)
    else:
        assert wire.decode(UnitData, wire.encode(bulletin)) == bulletin
