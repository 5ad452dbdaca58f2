"""A hypervisor with hundreds of guests is looked at in time, through oslo.messaging as it was released."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.cloud import Layout, Settings
from rigs.lab.system.shell import wait_for

ON = ("lab",)
LAYOUT = Layout(computes=1, settings=Settings.STOCK)
HOST, GUESTS = "nova-compute/0", 300


@pytest.fixture(scope="module")
def guest(cloud):
    """The one that is real. It is the oldest, and so the last that a look comes to."""
    return cloud.nova.boot(HOST)


def test_a_full_host_is_found_idle(operator, cloud, guest):
    operator.deploy()
    cloud.cell("cell1").copy_guest(guest, GUESTS - 1)

    operator.run("drain-host", operator.ours(HOST), wait=60)

    assert len(cloud.nova.guests()) == GUESTS and [*cloud.nova.disabled()] == [HOST]
    operator.run("enable-host", operator.ours(HOST))


def test_one_attach_among_them_all_is_seen(operator, cloud, guest):
    cloud.hold(HOST, "attach_volume")
    with ThreadPoolExecutor() as user:
        attach = user.submit(cloud.nova.attach_volume, guest)
        wait_for("the attach to begin", lambda: attach.done() or cloud.is_held(HOST, "attach_volume"), 0.5)

        refused = operator.ask("drain-host", operator.ours(HOST), wait=0)

        cloud.release(HOST, "attach_volume")
        attach.result()
    assert refused.failed and refused.results["busy"] == f"instance {guest} (attach_volume)"


def test_a_full_host_is_fenced_and_unlocked_in_time(operator, cloud, guest):
    ours, cell = operator.ours(HOST), cloud.cell("cell1")
    began = time.monotonic()

    operator.run("drain-host", ours, stop="if-idle", wait=60)
    assert cell.locked_guests() == GUESTS
    print(f"The drain, the fence and the stop took {time.monotonic() - began:.0f} s.")

    # A nova-compute with this many guests takes minutes to start, and removal unlocks them without it.
    operator.remove("nova-rpc-pin")
    cloud.settle()
    assert cell.locked_guests() == 0
