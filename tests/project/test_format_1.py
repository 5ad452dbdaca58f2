"""All that was stored in format 1 opens whole, from where it was put, and means what it meant."""

import dataclasses
import enum
import json

import pytest

from format_1 import FIXTURES, recorded, schema, story
from format_1.values import DOCUMENTS
from nova_rpc_pin.conf import pinfile
from nova_rpc_pin.juju.keys import GOAL_STATE, ORDER, REPORT
from nova_rpc_pin.machine.background.ironic_api import Probe
from nova_rpc_pin.machine.pinning.loaded import Loaded
from nova_rpc_pin.machine.pinning.pins import PinRecord
from nova_rpc_pin.machine.restart.drain import Drain
from nova_rpc_pin.machine.restart.pause import StoppedServices
from nova_rpc_pin.machine.restart.turns import LocalTurn
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.services import APACHE, DAEMONS
from nova_rpc_pin.machine.system.store import LocalUnit, Settings
from nova_rpc_pin.openstack.projects import IRONIC, NOVA
from nova_rpc_pin.openstack.versions import Level, Version
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.order import Orders
from nova_rpc_pin.protocol.report import Census, GoalState, Outcome, UnitData
from rigs.operator import APP, CONTROLLER

SCHEMA = recorded("schema")
MOMENTS = ("pinned", "rolling", "old-unit-added")
AGENTS = [f"{app}/{number}" for app in (APP, story.MEMBER) for number in range(3)]
BAGS = {ORDER: Orders, REPORT: UnitData, GOAL_STATE: GoalState}
# These fields of a roll have become its turns and its count of proven hosts, or were only hints.
MIGRATED = {
    "grant",
    "wave",
    "canary",
    "blamed",
    "held_over",
    "postponed",
    "stuck",
    "wait",
    "first_wave",
    "up_next",
}
PINS = {NOVA: Level(31, Version(6, 4)), IRONIC: Level(31, Version(29, 0))}


def places():
    """What today's code expects at each of its paths. None is for a file that is not one document."""
    kinds = {paths.SETTINGS: Settings, paths.DRAIN: Drain, paths.ORDERS: Orders, paths.CENSUS: Census}
    kinds.update(dict.fromkeys((paths.APT_CONF, paths.UNIFORM, paths.WAKE_DUE)))
    for agent in AGENTS:
        kinds.update({paths.local_unit(agent): LocalUnit, paths.report_cache(agent): None})
    for project in (NOVA, IRONIC):
        kinds[paths.record(project)] = PinRecord
        kinds[paths.stopped(project)] = StoppedServices
        kinds[paths.turn(project)] = LocalTurn
        kinds[paths.verdict(project)] = Outcome
        kinds[paths.migration(project)] = Outcome
        kinds[paths.ironic_api(project)] = Probe
        kinds.update(
            dict.fromkeys(place(project) for place in (paths.conf, paths.drop_in, paths.environment))
        )
        for service in (*DAEMONS[project.name], APACHE):
            kinds.update({paths.loaded(project, service): Loaded, paths.service_conf(project, service): None})
    return kinds


def opened(name):
    return wire.decode(type(DOCUMENTS[name]), (FIXTURES / f"encoded/{name}.json").read_text())


def assert_opens_whole(kind, text):
    stored, again = json.loads(text), json.loads(wire.encode(wire.decode(kind, text)))
    if kind is Orders:
        assert (stored.pop("format"), again.pop("format")) == (1, 2)
        for old, new in ((stored[name].get("roll", {}), again[name].get("roll", {})) for name in stored):
            named = {
                machine
                for name in ("wave", "held_over", "postponed", "stuck")
                for machine in old.get(name, ())
            }
            assert {turn["machine"] for turn in new.pop("turns", ())} == named
            assert bool(new.pop("proven", None)) == old.get("canary", False)
            for name in MIGRATED & {*old}:
                del old[name]
    assert again == stored


def parts(value):
    """The value, and every value inside it."""
    yield value
    inside = vars(value).values() if dataclasses.is_dataclass(value) else ()
    for part in value if isinstance(value, tuple) else inside:
        yield from parts(part)


def every_part():
    return [part for name in DOCUMENTS for part in parts(opened(name))]


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("encoded/*.json")))
def test_each_field_has_its_value_and_none_is_lost_when_written_again(name):
    assert opened(name) == DOCUMENTS[name]
    text = (FIXTURES / f"encoded/{name}.json").read_text()
    assert_opens_whole(type(DOCUMENTS[name]), text)


def test_the_documents_have_every_field_away_from_its_default():
    records = filter(dataclasses.is_dataclass, every_part())
    written = {
        (schema.released_name(type(record)), key)
        for record in records
        for key in json.loads(wire.encode(record))
    }
    fields = {(kind, field) for kind, names in SCHEMA["classes"].items() for field in names}

    assert len(fields) == 139
    assert fields - written == {("Roll", field) for field in MIGRATED if field in SCHEMA["classes"]["Roll"]}


def test_the_documents_have_every_enum_value():
    members = {(type(part).__name__, part.name) for part in every_part() if isinstance(part, enum.Enum)}

    assert members >= {(kind, name) for kind, names in SCHEMA["enums"].items() for name in names}


@pytest.mark.parametrize("name", SCHEMA["classes"])
def test_each_field_has_kept_its_type_and_default_unless_it_is_migrated(name):
    released, todays = dict(SCHEMA["classes"][name]), schema.describe()["classes"][name]
    for field in MIGRATED & {*released} if name == "Roll" else ():
        del released[field]

    assert {field: todays.get(field) for field in released} == released


def test_an_order_with_a_bound_on_auto_opens_as_it_would_without():
    order = {"serial": 7, "pin": [31, "6.4"], "mixed": True}
    plain, bounded = (
        json.dumps({"format": 1, "nova": {**order, **more}}) for more in ({}, {"auto_rose": [33, "6.5"]})
    )

    assert wire.decode(Orders, bounded) == wire.decode(Orders, plain) != Orders()


def test_no_limit_has_shrunk():
    assert all(limit >= SCHEMA["limits"][name] for name, limit in schema.describe()["limits"].items())


@pytest.mark.parametrize("name", SCHEMA["classes"])
def test_a_field_that_was_left_out_has_the_default_that_it_had(name):
    example = next(part for part in every_part() if schema.released_name(type(part)) == name)
    kind, fields, whole = type(example), SCHEMA["classes"][name], json.loads(wire.encode(example))
    required = {key: whole[key] for key in fields if "default" not in fields[key]}
    defaults = {key: fields[key]["default"] for key in fields.keys() - required}

    left_out = wire.decode(kind, json.dumps({"format": 1, **required}))

    assert left_out == wire.decode(kind, json.dumps({"format": 1, **required, **defaults}))


@pytest.mark.parametrize("moment", MOMENTS)
def test_each_file_is_where_it_is_looked_for_and_opens_whole(moment):
    kinds = places()
    for files in recorded(f"cloud/{moment}")["files"].values():
        assert files.keys() - kinds.keys() == set()
        for path in filter(kinds.get, files):
            assert_opens_whole(kinds[path], files[path])


def test_the_machines_have_every_kind_of_file():
    kinds = places()
    machines = [files for moment in MOMENTS for files in recorded(f"cloud/{moment}")["files"].values()]

    assert {kinds[path] for files in machines for path in files} == {
        *(
            None,
            Census,
            Drain,
            StoppedServices,
            Orders,
            Outcome,
            Probe,
            PinRecord,
            Settings,
            Loaded,
            LocalUnit,
            LocalTurn,
        )
    }


@pytest.mark.parametrize("moment", MOMENTS)
def test_each_databag_opens_whole(moment):
    relations = recorded(f"cloud/{moment}")["databags"].values()
    entries = [entry for bags in relations for bag in bags.values() for entry in bag.items()]

    assert {key for key, _ in entries} == BAGS.keys()
    for key, text in entries:
        assert_opens_whole(BAGS[key], text)


@pytest.mark.parametrize(("unit", "project"), [(story.IN_PLACE, NOVA), (story.CONDUCTOR, IRONIC)])
def test_a_pin_in_place_is_read_and_comes_out_without_a_trace(unit, project):
    path, before = story.BY_HAND[unit]
    text = recorded("cloud/pinned")["files"][unit][path]

    assert pinfile.pin_in(text) == PINS[project]
    assert pinfile.unpinned(text, project) == before


@pytest.mark.parametrize(("unit", "project"), [(CONTROLLER, NOVA), (story.API, IRONIC)])
def test_a_pin_beside_the_file_is_read_and_the_saved_forms_still_make_it(unit, project):
    files = recorded("cloud/pinned")["files"][unit]
    forms = wire.decode(Settings, files[paths.SETTINGS]).templates(project)

    for place, form in (paths.drop_in, forms.drop_in), (paths.environment, forms.environment):
        assert pinfile.pin_in(files[place(project)]) == PINS[project]
        assert pinfile.fill(form, PINS[project]) == files[place(project)]
