"""The controller that takes the census dies. The leader is on a compute, and its check must notice."""

import time

from nova_rpc_pin.machine.background import REFRESH_SECONDS
from nova_rpc_pin.machine.system import paths
from rigs.cloud import Layout

ON = ("lab",)
LAYOUT = Layout(controllers=2, computes=1)
# Nova's services report every 10 s at most, and a row counts as dead after three missed reports.
ROW_DIES_SECONDS = 35


def test_an_old_census_passes_while_its_controller_lives(operator, cloud, hop):
    operator.deploy()
    cloud.elect(operator.ours("nova-compute/0"))
    cloud.settle()
    time.sleep(REFRESH_SECONDS + 5)

    assert operator.run("pre-upgrade-check", target=hop.new)["result"].startswith("safe to upgrade")


def test_the_check_fails_once_that_controller_is_dead(operator, cloud, hop):
    controllers = operator.units("nova-cloud-controller")
    taker = max(controllers, key=lambda unit: cloud.modified(unit, paths.CENSUS) or 0)
    cloud.power_off(taker)
    time.sleep(ROW_DIES_SECONDS)

    result = operator.ask("pre-upgrade-check", target=hop.new)

    assert result.failed and f"{taker} last read Nova's services table" in result.message
