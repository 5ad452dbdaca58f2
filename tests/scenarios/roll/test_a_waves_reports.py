"""The leader takes in a wave's good reports without starting Python. Any other news gets a whole hook at once."""

from dataclasses import replace

import pytest

from nova_rpc_pin.juju.keys import REPORT
from nova_rpc_pin.juju.wave_reports import with_digest
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.openstack.versions import Level, Version
from nova_rpc_pin.protocol import wire
from nova_rpc_pin.protocol.report import Census, Outcome, UnitData
from rigs.operator import CONTROLLER, LEADER

FIRST, SECOND, LAST = (f"nova-compute/{number}" for number in (1, 2, 3))


@pytest.fixture
def waiting(upgraded, request):
    """In a wave of three, of which none has reported. The last is busy for a minute."""
    if request.config.getoption("--without-shortcuts"):
        pytest.skip("this is about a shortcut")
    operator = upgraded(computes=4, options={"batch_size": "3"})
    operator.cloud.operations.begin("snapshot", LAST, seconds=60)
    operator.unpin_until_restarted(SECOND)
    return operator


def leaders_hook_for(operator, unit, meddle=lambda data: data):
    """`meddle` may change what the unit says next."""
    agent, leader = operator.agent(unit), operator.cloud.model.unit(LEADER)
    bags = operator.peers.bags
    operator.until(lambda: '"turn"' in bags[agent.name][REPORT])
    data = meddle(replace(wire.decode(UnitData, bags[agent.name][REPORT]), digest=""))
    operator.cloud.model.write_bag(operator.peers, agent, {REPORT: wire.encode(with_digest(data))})
    while (context := operator.cloud.step(leader)).hook.remote_unit != agent.name:
        pass
    return context


def saying(**news):
    return lambda data: replace(data, nova=replace(data.nova, **news))


def test_only_the_last_report_of_a_wave_starts_python(waiting):
    hooks = [leaders_hook_for(waiting, unit) for unit in (FIRST, SECOND, LAST)]

    assert [hook.without_ops for hook in hooks] == [True, True, False]
    assert waiting.status() == "active: gazpacho on 5 units, not pinned"


def test_a_fault_halts_the_roll_before_the_rest_of_its_wave_has_reported(waiting):
    def on_fire(data):
        return saying(turn=replace(data.nova.turn, fault="it is on fire"))(data)

    leaders_hook_for(waiting, FIRST, on_fire)

    assert waiting.status().startswith(f"blocked: {FIRST}: it is on fire") and LAST not in waiting.restarted()


NEWS = {
    "a problem": saying(problem="dpkg hangs"),
    "a downgrade": saying(installed=Level(31, Version(6, 4))),
    "another turn": saying(turn=Outcome(1)),
    "a census": lambda data: replace(data, census=Census(1, 1)),
}


@pytest.mark.parametrize("news", NEWS)
def test_other_news_gets_a_whole_hook(waiting, news):
    assert not leaders_hook_for(waiting, FIRST, NEWS[news]).without_ops


def test_what_was_ticked_off_is_read_before_the_next_decision(waiting):
    services = wire.decode(UnitData, waiting.peers.bags[waiting.agent(LAST).name][REPORT]).nova.services

    assert leaders_hook_for(waiting, FIRST, saying(services=services)).without_ops
    leaders_hook_for(waiting, SECOND)
    leaders_hook_for(waiting, LAST)

    assert waiting.status().startswith(f"blocked: {FIRST}")


@pytest.mark.parametrize("text", ["", "[]", "\n", "0123\n"])
def test_a_damaged_file_only_costs_time(waiting, text):
    waiting.cloud.write(CONTROLLER, paths.report_cache(waiting.cloud.model.unit(LEADER).name), text)
    waiting.cloud.write(CONTROLLER, paths.awaited(waiting.agent(LAST).name), text)

    waiting.cloud.settle()

    assert waiting.status() == "active: gazpacho on 5 units, not pinned"
