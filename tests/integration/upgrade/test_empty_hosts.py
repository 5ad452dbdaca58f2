"""`upgrade --empty-hosts` on real Nova and placement, through openstacksdk."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.cloud import Layout
from rigs.lab.nova import FLAVOR, IMAGE
from rigs.lab.system.shell import wait_for
from rigs.tenants.user import ADMIN, TENANT, User
from rigs.terminal import terminal

LAYOUT = Layout(computes=3)
ON = ("lab",)
FIRST, SECOND, THIRD = COMPUTES = [f"nova-compute/{number}" for number in range(3)]


@pytest.fixture(scope="module")
def admin(cloud):
    return User(cloud.nova, ADMIN)


@pytest.fixture(scope="module")
def guests(operator, cloud, admin):
    operator.deploy()
    homes = {"first": FIRST, "second": SECOND, "paused": SECOND, "stopped": SECOND, "third": THIRD}
    found = {name: cloud.nova.boot(unit) for name, unit in homes.items()}
    found["suspended"] = cloud.nova.boot(THIRD)
    cloud.nova.pause(found["paused"])
    cloud.nova.stop(found["stopped"])
    assert admin.act(found["suspended"], {"suspend": None}).status == 202
    found["apart"], found["also apart"] = in_a_group(cloud, "anti-affinity", FIRST, SECOND)
    wait_for("the guests to rest", lambda: not any(admin.state(each).task for each in found.values()), 1)
    return found


def in_a_group(cloud, policy, *units):
    def create(path, body):
        return json.loads(cloud.nova.request_as(ADMIN, "POST", path, body).text)

    group = create("/os-server-groups", {"server_group": {"name": policy, "policy": policy}})["server_group"]
    spec = {"name": "guest", "flavorRef": FLAVOR, "imageRef": IMAGE, "networks": "none"}
    hints = {"os:scheduler_hints": {"group": group["id"]}}
    bodies = ({"server": {**spec, "host": cloud.host_name(unit)}, **hints} for unit in units)
    return [create("/servers", body)["server"]["id"] for body in bodies]


@pytest.fixture(scope="module")
def start(cloud, hop, tmp_path_factory):
    settings = tmp_path_factory.mktemp("openstack") / "clouds.yaml"
    settings.write_text(cloud.clouds_yaml())
    with terminal(cloud) as shell:

        def start(words=""):
            line = f"nova-rpc-pin upgrade --to {hop.new} --yes --empty-hosts --os-cloud lab {words}"
            with cloud.in_the_network():
                return shell.start(f"OS_CLIENT_CONFIG_FILE={settings} exec {line}")

        yield start


def told_by(command):
    with command:
        told = command.stdout.read()
    print(told)
    return told


def hosts(admin, guests):
    return {name: admin.state(server).host for name, server in guests.items()}


def migrations(cloud, server):
    found = json.loads(cloud.nova.request_as(ADMIN, "GET", f"/os-migrations?instance_uuid={server}").text)
    return [(each["migration_type"], each["status"]) for each in reversed(found["migrations"])]


def test_nothing_changes_while_migration_is_off_or_the_cloud_is_full(operator, cloud, guests, start, hop):
    assert "its option enable-live-migration is off" in told_by(start())
    operator.configure("nova-compute", enable_live_migration=True, enable_resize=True)
    for unit in COMPUTES:
        cloud.nova.reserve_memory(unit, leaving=10)

    assert "the zone nova has no room for" in told_by(start())

    assert operator.status() == hop.steady
    for unit in COMPUTES:
        cloud.nova.reserve_memory(unit, leaving=None)


def test_a_dry_run_lists_the_guests_that_cannot_move_live(guests, start):
    told = told_by(start("--dry-run --unmovable cold"))

    assert (
        f"{guests['stopped']} of project {'1' * 32} on {SECOND}: its status is SHUTOFF. It is cold-migrated"
        in told
    )
    assert f"on {THIRD}: its status is SUSPENDED. It stays there" in told
    assert "6 of 8 are live-migrated" in told


def test_a_run_is_killed_in_mid_migration(cloud, admin, guests, start):
    before = hosts(admin, guests)
    cloud.hold(FIRST, "live_migration")

    with start() as command:
        wait_for(
            "a migration", lambda: cloud.is_held(FIRST, "live_migration") or command.poll() is not None, 1
        )
        os.kill(command.pid, signal.SIGKILL)
        print(command.stdout.read())

    assert hosts(admin, guests) == before and list(cloud.nova.disabled()) == [FIRST]
    assert sum(admin.state(server).status == "MIGRATING" for server in guests.values()) == 1


def test_the_next_run_aborts_what_does_not_converge_and_keeps_that_guest_behind_the_fence(
    cloud, admin, guests, start
):
    (held,) = [server for server in guests.values() if admin.state(server).status == "MIGRATING"]

    with start("--abort-after 10 --pause-after canary --reboot") as command, ThreadPoolExecutor(1) as pool:
        telling = pool.submit(command.stdout.read)
        wait_for("the abort", lambda: admin.state(held).status == "ACTIVE" or telling.done(), 0.2)
        cloud.release(FIRST, "live_migration")
        wait_for("the fence", lambda: admin.state(held).locked or telling.done(), 0.5)
        told = telling.result()

    print(told)
    assert (
        f"guest {held} of project {'1' * 32} stays on {FIRST}, since its live migration made no progress"
        in told
    )
    assert (
        f"{FIRST} is not rebooted, since it still has 1 guest" in told and "paused after the canary" in told
    )
    assert migrations(cloud, held) == [("live-migration", "cancelled")]
    assert list(hosts(admin, guests).values()).count(cloud.host_name(FIRST)) == 1


def test_the_other_hosts_are_emptied_and_only_a_guest_that_stays_is_ever_locked(cloud, admin, guests, start):
    statuses = {name: admin.state(server).status for name, server in guests.items()}
    tenant, locked, rebooted = User(cloud.nova, TENANT), set(), []

    with start("--unmovable cold --reboot --pause-after computes") as command, ThreadPoolExecutor(1) as pool:
        telling = pool.submit(command.stdout.read)
        while not telling.done():
            locked |= {name for name, server in guests.items() if tenant.state(server).locked}
            rebooted += [unit for unit in COMPUTES if cloud.finish_reboot(unit)]
            time.sleep(1)

    print(told := telling.result())
    assert "paused after the computes" in told
    assert (locked, rebooted) == ({"suspended"}, [SECOND])
    assert {name: admin.state(server).status for name, server in guests.items()} == statuses
    assert migrations(cloud, guests["stopped"])[0] == ("migration", "confirmed")
    found = hosts(admin, guests)
    assert found["apart"] != found["also apart"] and found["third"] != cloud.host_name(THIRD)


def test_the_unpin_finishes_it(operator, cloud, admin, guests, start, hop):
    assert f"Nova runs {hop.new}, and is not pinned" in told_by(start())

    cloud.settle()
    assert operator.status() == hop.done and cloud.nova.disabled() == {}
    assert not any(admin.state(server).locked for server in guests.values())
