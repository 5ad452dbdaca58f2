"""A roll meets users' operations, which the hypervisor holds in flight. Every one of them must end well."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.cloud import Layout
from rigs.lab.system.shell import wait_for
from rigs.operator import CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=3)
SOURCE, DESTINATION, RETIRED = (f"nova-compute/{number}" for number in range(3))
REASON = "ticket 4711: its fans are failing"
OURS = "nova-rpc-pin is restarting this service"


class Users:
    """Each operation has a guest of its own, and a thread that waits for its end."""

    def __init__(self):
        self.guests, self.operations = {}, {}
        self.threads = ThreadPoolExecutor(max_workers=8)

    def begin(self, name, operation, *arguments):
        self.operations[name] = self.threads.submit(operation, self.guests[name], *arguments)

    def see_the_end_of(self, *names):
        for name in names:
            self.operations[name].result()


@pytest.fixture(scope="module")
def users():
    found = Users()
    yield found
    found.threads.shutdown(wait=False)


def until(what, reached):
    wait_for(what, reached, every=0.5, patience=300)


def until_waiting_or_restarted(operator, unit, guest):
    """If it has restarted, the operation's own result shows the harm."""
    before = operator.runs(unit)
    until(f"{unit} to wait", lambda: guest in operator.status_beside(unit) or operator.runs(unit) != before)


def test_the_cloud_is_upgraded_and_has_guests(operator, cloud, users):
    operator.deploy(batch_size="1")
    operator.run("pin-rpc")
    operator.upgrade(CONTROLLER, SOURCE, DESTINATION, RETIRED)
    hosts = {"live": SOURCE, "cold": SOURCE, "resize": SOURCE, "snapshot": DESTINATION, "attach": RETIRED}
    users.guests = {name: cloud.nova.boot(unit) for name, unit in hosts.items()}
    cloud.nova.disable(RETIRED, REASON)

    operator.run("unpin-rpc", pause_after="first")

    assert "paused after wave 1 of 4" in operator.status()
    assert cloud.nova.disabled() == {RETIRED: REASON}


def test_a_compute_whose_turn_has_come_is_disabled_as_novas_api_does_it(operator, cloud, users):
    cloud.hold(SOURCE, "live_migration")
    cloud.hold(SOURCE, "migration")
    users.begin("live", cloud.nova.live_migrate, DESTINATION)
    users.begin("cold", cloud.nova.cold_migrate, DESTINATION)
    users.begin("resize", cloud.nova.resize)
    until("a live migration to begin", lambda: cloud.is_held(SOURCE, "live_migration"))
    until("a cold migration to begin", lambda: cloud.is_held(SOURCE, "migration"))

    assert not operator.ask("unpin-rpc").failed

    until("placement to hear of it", lambda: cloud.nova.has_disabled_trait(SOURCE))
    assert cloud.nova.disabled() == {SOURCE: OURS, RETIRED: REASON}


def test_the_roll_passes_both_ends_of_the_migrations_which_end_well_in_their_last_turn(
    operator, cloud, users
):
    last_turn = f"in turn once idle: {SOURCE}; busy, postponed to the end: {DESTINATION}"
    until(
        "its last turn or the end", lambda: last_turn in (now := operator.status()) or "unpinning" not in now
    )
    status = operator.status()

    cloud.release(SOURCE, "live_migration")
    cloud.release(SOURCE, "migration")

    users.see_the_end_of("live", "cold", "resize")
    assert status.endswith(last_turn)


def test_a_snapshot_that_starts_after_its_host_was_disabled_ends_well(operator, cloud, users):
    cloud.hold(DESTINATION, "snapshot")
    until(f"{DESTINATION} to be disabled", lambda: DESTINATION in cloud.nova.disabled())
    users.begin("snapshot", cloud.nova.snapshot)

    until_waiting_or_restarted(operator, DESTINATION, users.guests["snapshot"])
    cloud.hold(RETIRED, "attach_volume")
    users.begin("attach", cloud.nova.attach_volume)
    until("the attach to begin", lambda: cloud.is_held(RETIRED, "attach_volume"))
    cloud.release(DESTINATION, "snapshot")

    users.see_the_end_of("snapshot")


def test_the_host_that_its_operator_has_disabled_goes_last_and_waits_for_a_volume_attach(
    operator, cloud, users
):
    until_waiting_or_restarted(operator, RETIRED, users.guests["attach"])
    disabled = cloud.nova.disabled()
    cloud.release(RETIRED, "attach_volume")

    users.see_the_end_of("attach")
    assert disabled == {RETIRED: REASON}


def test_the_roll_ends_and_only_the_operators_host_is_disabled(operator, cloud, hop):
    cloud.settle()

    assert operator.status() == f"active: {hop.new} on 4 units, not pinned"
    assert operator.caps(SOURCE, DESTINATION, RETIRED) == {None}
    assert cloud.nova.disabled() == {RETIRED: REASON}
    assert [unit for unit in (SOURCE, DESTINATION) if cloud.nova.has_disabled_trait(unit)] == []
    cloud.nova.boot(SOURCE)
