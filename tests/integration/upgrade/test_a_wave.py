"""Two real computes restart together, and the leader's real `dispatch` ticks off the first to report."""

import pytest

from rigs.cloud import Layout
from rigs.operator import CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=3)
COMPUTES = [f"nova-compute/{number}" for number in range(3)]


def test_the_roll_ends_with_a_wave_of_two(operator, cloud, hop):
    operator.deploy(batch_size="2")
    operator.run("pin-rpc")
    operator.upgrade(CONTROLLER, *COMPUTES)

    operator.run("unpin-rpc")

    assert operator.status() == f"active: {hop.new} on 4 units, not pinned"
    assert "Wave 3 ended, with 2 units healthy" in operator.history()
    assert operator.caps(*COMPUTES) == {None} and cloud.nova.disabled() == {}


def test_only_the_waves_last_report_has_started_python(cloud, judges):
    if judges.juju:
        pytest.skip("real Juju keeps no record of the tools that a hook has called")

    ticked_off = [hook for hook in cloud.agents.records if hook.calls == {"is-leader": 1, "relation-get": 1}]
    assert len(ticked_off) == 1
