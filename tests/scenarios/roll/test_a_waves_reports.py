"""The leader takes in a wave's good reports without loading ops. Any other news gets a whole hook at once."""

import json

import pytest

from nova_rpc_pin.juju.keys import REPORT
from nova_rpc_pin.machine.system import paths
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


def leaders_hook_for(operator, unit, meddle=lambda report: None):
    """`meddle` may change the unit's next report before the leader reads it."""
    agent, leader = operator.agent(unit), operator.cloud.model.unit(LEADER)
    bags = operator.peers.bags
    operator.until(lambda: '"turn"' in bags[agent.name][REPORT])
    data = json.loads(bags[agent.name][REPORT])
    meddle(data["nova"])
    operator.cloud.model.write_bag(operator.peers, agent, {REPORT: json.dumps(data)})
    while (context := operator.cloud.step(leader)).hook.remote_unit != agent.name:
        pass
    return context


def test_only_the_last_report_of_a_wave_loads_ops(waiting):
    hooks = [leaders_hook_for(waiting, unit) for unit in (FIRST, SECOND, LAST)]

    assert [hook.without_ops for hook in hooks] == [True, True, False]
    assert hooks[-1].calls["relation-get"] <= 4  # It has remembered the other two.
    assert waiting.status() == "active: gazpacho on 5 units, not pinned"


def test_a_fault_halts_the_roll_before_the_rest_of_its_wave_has_reported(waiting):
    leaders_hook_for(waiting, FIRST, lambda report: report["turn"].update(fault="it is on fire"))

    assert waiting.status().startswith(f"blocked: {FIRST}: it is on fire") and LAST not in waiting.restarted()


@pytest.mark.parametrize(
    "news",
    [{"problem": "dpkg hangs"}, {"installed": [31, "6.4"]}, {"turn": {"serial": 1}}, {"turn": []}],
    ids=str,
)
def test_other_news_gets_a_whole_hook(waiting, news):
    assert not leaders_hook_for(waiting, FIRST, lambda report: report.update(news)).without_ops


@pytest.mark.parametrize("path", [paths.awaited, paths.report_cache])
@pytest.mark.parametrize("text", ["", "[]", '{"agents": 7}'])
def test_a_damaged_file_only_costs_time(waiting, path, text):
    waiting.cloud.write(CONTROLLER, path(waiting.cloud.model.unit(LEADER).name), text)

    waiting.cloud.settle()

    assert waiting.status() == "active: gazpacho on 5 units, not pinned"
