"""Two real computes restart together, unless they are all of one of Nova's aggregates."""

from rigs.cloud import Layout
from rigs.operator import CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=3)
COMPUTES = [f"nova-compute/{number}" for number in range(3)]


def test_the_roll_ends_with_a_wave_of_two(operator, cloud, hop):
    operator.deploy(batch_size="2", max_share="100%")
    operator.run("pin-rpc")
    operator.upgrade(CONTROLLER, *COMPUTES)

    operator.run("unpin-rpc")

    assert operator.status() == f"active: {hop.new} on 4 units, not pinned"
    assert f"Began a wave of the unpin on: {COMPUTES[1]}, {COMPUTES[2]}" in operator.history()
    assert operator.caps(*COMPUTES) == {None} and cloud.nova.disabled() == {}
