"""The charm under `ops.testing`, which is ops' own account of Juju. Only the machine is ours."""

import json
from dataclasses import replace

import pytest
import yaml
from ops import testing

from nova_rpc_pin.juju.keys import ORDER, REPORT
from nova_rpc_pin.machine.system.host import Result
from rigs.cloud import Layout
from rigs.simulated import simulated_cloud
from rigs.simulated.charms import CHECKOUT, charm_module
from rigs.simulated.witness import DROP_IN

COMPUTE = "nova-compute/0"
PEERS = testing.PeerRelation("peers")
PRINCIPAL = testing.SubordinateRelation("juju-info", remote_app_name="nova-compute")
ALONE = testing.State(leader=True, relations={PEERS, PRINCIPAL})


@pytest.fixture
def machine(monkeypatch):
    """With Nova Epoxy running. ops.testing has no `goal-state`, so that is answered here."""
    monkeypatch.setenv("JUJU_PRINCIPAL_UNIT", COMPUTE)
    with simulated_cloud(Layout(computes=1)) as cloud:
        found = cloud.machine(COMPUTE)
        goal_state = json.dumps({"relations": {"juju-info": {COMPUTE: {}}}})
        monkeypatch.setattr(found, "hook_tool", lambda _: Result(0, goal_state))
        yield found


@pytest.fixture
def context(machine):
    class Charm(charm_module(CHECKOUT).NovaRpcPinCharm):
        def __init__(self, framework):
            super().__init__(framework, machine.host)

    files = {"meta": "metadata", "actions": "actions", "config": "config"}
    specs = {key: yaml.safe_load((CHECKOUT / f"{name}.yaml").read_text()) for key, name in files.items()}
    specs["actions"]["unpin-rpc"]["params"]["batch-size"]["type"] = (
        "string"  # ops.testing takes only one type.
    )
    return testing.Context(Charm, **specs)


def test_it_reports_its_machine_and_shows_the_release(context):
    state = context.run(context.on.install(), ALONE)

    assert json.loads(state.get_relation(PEERS.id).local_unit_data[REPORT])["nova"]["installed"] == [
        31,
        "6.4",
    ]
    assert state.unit_status == testing.ActiveStatus("epoxy, not pinned")
    assert state.app_status == testing.ActiveStatus("epoxy on 1 unit, not pinned")


def test_pin_rpc_writes_an_order_and_the_next_hook_acts_on_it(context, machine):
    state = context.run(context.on.action("pin-rpc"), ALONE)
    assert context.action_results == {"result": "pinned to epoxy (6.4); no restart is needed"}
    assert DROP_IN not in machine.disk.files

    context.run(context.on.update_status(), state)

    assert "compute = 6.4" in machine.disk.files[DROP_IN]


def test_a_follower_writes_no_order_and_refuses_the_leaders_action(context):
    with pytest.raises(testing.ActionFailed, match="juju run nova-rpc-pin/leader pin-rpc") as failure:
        context.run(context.on.action("pin-rpc"), replace(ALONE, leader=False))

    assert ORDER not in failure.value.state.get_relation(PEERS.id).local_app_data


def test_a_peer_that_has_not_reported_holds_the_pin(context):
    with_peer = replace(ALONE, relations={testing.PeerRelation("peers", peers_data={1: {}}), PRINCIPAL})

    with pytest.raises(testing.ActionFailed, match="nova-rpc-pin/1 has not reported"):
        context.run(context.on.action("unpin-rpc"), with_peer)


def test_an_invalid_option_blocks(context):
    state = context.run(context.on.config_changed(), replace(ALONE, config={"batch-size": "many"}))

    assert state.unit_status.name == "blocked" and "batch-size: 'many'" in state.unit_status.message
