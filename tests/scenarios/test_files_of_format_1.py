"""Today's charm on machines and with databags that hold what was written in format 1."""

import dataclasses
import json

import pytest

from format_1 import recorded, story
from nova_rpc_pin.history.events import History
from nova_rpc_pin.juju.keys import HISTORY, ORDER, REPORT
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.openstack.projects import NOVA
from nova_rpc_pin.protocol import leader, requests, wire
from nova_rpc_pin.protocol.fleet import FleetData, FleetState
from nova_rpc_pin.protocol.inputs import Inputs
from nova_rpc_pin.protocol.options import Options
from nova_rpc_pin.protocol.order import Orders, PauseAfter
from nova_rpc_pin.protocol.report import UnitData
from nova_rpc_pin.protocol.rollout import hosts
from rigs.operator import APP, CONTROLLER, LEADER
from rigs.principals.charms import Ironic


@pytest.fixture
def operator(stock, monkeypatch):
    # The story has an ironic.conf that is kept by hand.
    monkeypatch.setattr(Ironic, "renders_in_every_hook", False)
    return stock(**dataclasses.asdict(story.LAYOUT))


def boot_from_its_files(cloud):
    for unit, files in recorded("cloud/pinned")["files"].items():
        for path, text in files.items():
            if not path.startswith("/run/"):
                cloud.write(unit, path, text)
        cloud.machine(unit).systemd.systemctl(["daemon-reload"])
    cloud.machine(story.PAUSED).systemd.systemctl(["mask", "nova-compute"])
    for unit in story.UNITS:
        cloud.power_off(unit)
        cloud.power_on(unit)


def test_its_pins_hold_and_are_lifted_and_what_it_paused_resumes(operator):
    cloud = operator.cloud
    operator.upgrade_all()
    boot_from_its_files(cloud)
    story.deploy(operator)
    operator.tick()
    assert operator.status().endswith("run unpin-rpc")
    assert operator.caps(CONTROLLER, story.IN_PLACE) == {"6.4"}
    assert operator.caps(story.CONDUCTOR, story.API) == {"29.0"}
    assert operator.caps(story.PAUSED) == set()

    operator.run("resume", operator.ours(story.PAUSED))
    assert operator.caps(story.PAUSED) == {"6.4"}

    operator.run("unpin-rpc")
    assert operator.pins() == {None} and operator.in_force() == {"6.5"}
    assert operator.caps(story.CONDUCTOR, story.API) <= {None, ""}
    for unit, (path, text) in story.BY_HAND.items():
        assert cloud.read(unit, path) == text


@pytest.mark.parametrize("moment", ["pinned", "old-unit-added"])
def test_the_same_order_leaves_the_uniform_file_as_it_was(operator, moment):
    """Its time says which running `auto` can be trusted, so a new spelling would cost restarts."""
    cloud, files = operator.cloud, recorded(f"cloud/{moment}")["files"][story.API]
    story.deploy(operator)

    cloud.model.write_bag(operator.peers, cloud.model.app(APP), {ORDER: files[paths.ORDERS]})
    cloud.step(operator.agent(story.API))

    assert cloud.read(story.API, paths.UNIFORM) == files[paths.UNIFORM]


def test_the_leader_plans_from_the_reports_that_it_remembered(operator):
    cloud = operator.cloud
    story.deploy(operator)
    path = paths.report_cache(cloud.model.unit(LEADER).name)
    remembered = recorded("cloud/pinned")["files"][CONTROLLER][path]
    cloud.write(CONTROLLER, path, remembered)
    changed = operator.agent(story.API)

    cloud.model.write_bag(operator.peers, changed, {**operator.peers.bags[changed.name], "other": "news"})
    cloud.step(cloud.model.unit(LEADER))

    kept = json.loads(cloud.read(CONTROLLER, path))
    fresh = {f"{operator.peers.id}:{changed.name}": operator.peers.bags[changed.name][REPORT]}
    assert kept == {**json.loads(remembered), **fresh}


C0, C1, C2, C3, C4, C5 = (f"nova-compute/{number}" for number in range(6))
# At each moment of 6b15226's unpin: the state of each host that its order names, and the waves that are then left.
ROLLS = {
    "rolling": ({C1: "busy", C3: "draining", C4: "draining"}, [[C3, C4], [C5], [C1]]),
    "halted": ({C1: "failed", C2: "draining"}, [[C1], [C3, C4], [C5]]),
    "held-over": ({C1: "draining", C2: "unfinished"}, [[C1], [C2], [C3], [C4], [C5]]),
    "stuck": ({C1: "stuck"}, [[C1]]),
    "paused": ({}, [[C0], [C1], [C2], [C3], [C4], [C5]]),
    "stopped": ({C1: "draining", C2: "draining"}, [[C2], [C3, C4], [C5]]),
}


@pytest.mark.parametrize("moment", ROLLS)
def test_a_roll_of_the_last_release_goes_on_from_where_it_was(moment):
    stored = recorded(f"rolls/{moment}")
    bags, now = stored["databags"], stored["now"]
    units = [wire.decode(UnitData, bag[REPORT]) for bag in bags.values() if REPORT in bag]
    order, (states, waves) = wire.decode(Orders, bags[APP][ORDER]).nova, ROLLS[moment]
    data = FleetData(NOVA, tuple(unit.nova for unit in units), next(u.census for u in units if u.census))
    names = {report.machine: report.unit for report in data.reports}
    assert {names[turn.machine]: turn.state.value for turn in order.roll.turns} == states
    assert wire.decode(History, bags[APP][HISTORY]).events

    order = leader.next_order(order, data, Options(), now, requests.Unpin())

    ahead = hosts.waves(order, order.roll, Inputs(FleetState(data, order), Options(), now, order.serial))
    assert [sorted(report.unit for report in wave) for wave in ahead] == waves
    assert order.roll.pause_after is PauseAfter.NONE and bool(order.roll.anyway) == (moment == "stopped")
