"""While a compute is down its guests are fenced, no lock of ours outlives that, and all harm is named."""

import json

import pytest

from rigs.cloud import Layout
from rigs.lab.system.shell import wait_for
from rigs.operator import CONTROLLER
from rigs.tenants.load import Load
from rigs.tenants.user import ADMIN, KINDS, OTHER_ADMIN, TENANT, Outcome, State, User
from rigs.terminal import terminal

LAYOUT = Layout(computes=3)
ON = ("lab",)
HOST, DYING, LAST = (f"nova-compute/{number}" for number in range(3))
PAST_A_LOCK = ("snapshot", "console")


@pytest.fixture(scope="module")
def tenant(cloud):
    return User(cloud.nova, TENANT)


@pytest.fixture(scope="module")
def admin(cloud):
    return User(cloud.nova, OTHER_ADMIN)


@pytest.fixture(scope="module")
def guests(operator, cloud):
    operator.deploy()
    names = ("plain", "owners", "admins", "relocked", "snapshot", "resized", "deleted")
    return {name: cloud.nova.boot(HOST) for name in names}


def stop(operator, unit):
    operator.run("drain-host", operator.ours(unit), stop="if-idle", wait=120)


def locks(user, guests):
    return {name: state.reason for name, server in guests.items() if (state := user.state(server)).locked}


def test_a_stopped_hosts_guests_refuse_their_owner_and_say_why(operator, tenant, admin, guests):
    assert tenant.act(guests["owners"], {"lock": {"locked_reason": "my database"}}).status == 202
    assert admin.act(guests["admins"], {"lock": None}).status == 202

    stop(operator, HOST)

    plain = guests["plain"]
    answers = {kind: tenant.send(kind, plain)[0] for kind in KINDS if kind not in PAST_A_LOCK}
    assert {kind: reply.status for kind, reply in answers.items() if "is locked" not in reply.text} == {}
    assert tenant.act(plain, {"unlock": None}).status == 403
    assert "for maintenance of its host, which usually takes under 30 minutes" in tenant.state(plain).reason


def test_what_gets_past_the_lock_is_named_and_damage_fails_the_check_once(
    operator, cloud, tenant, admin, guests, hop
):
    ours = operator.ours(HOST)
    assert tenant.send("snapshot", guests["snapshot"])[0].status == 202
    assert admin.send("resize", guests["resized"])[0].status == 202
    assert admin.act(guests["relocked"], {"lock": {"locked_reason": "under investigation"}}).status == 202
    wait_for("Nova to take the host for dead", lambda: not cloud.nova.is_up(HOST), 1)
    assert admin.send("delete", guests["deleted"])[0].status == 204

    assert not operator.ask("resume", ours).failed
    check = operator.ask("check-host", ours, release=hop.old)

    harmed = {
        each["guest"]: (each["action"], each["outcome"]) for each in json.loads(check.results["harmed"])
    }
    assert harmed == {
        guests["snapshot"]: ("createImage", "failed"),
        guests["resized"]: ("resize", "error"),
        guests["deleted"]: ("delete", "deleted"),
    }
    assert check.failed and check.message.endswith("and 1 more")
    assert check.results["result"].endswith("fix that, then run check-host again")
    operator.run("check-host", ours, release=hop.old)
    operator.run("enable-host", ours)
    history = operator.run("rpc-status", format="history")["history"]
    assert all(f"While {HOST} was down, guest {server} of project {'1' * 32}" in history for server in harmed)


def test_only_our_locks_are_gone_and_the_stuck_task_is_cleared(cloud, tenant, guests):
    assert locks(tenant, guests) == {
        "owners": "my database",
        "admins": None,
        "relocked": "under investigation",
    }
    assert tenant.state(guests["plain"]) == State("ACTIVE", flavor="tiny")
    assert tenant.state(guests["resized"]) == State("ERROR", flavor="tiny")
    cloud.nova.delete(guests.pop("resized"))


def test_a_controller_unlocks_the_guests_of_a_dead_host_once_that_is_forced_down(operator, cloud, tenant):
    guest = cloud.nova.boot(DYING)
    stop(operator, DYING)
    cloud.power_off(DYING)

    operator.run("discover-hosts")  # It asks for the census that would otherwise take five minutes.
    assert tenant.state(guest).locked
    cloud.nova.force_down(DYING)
    operator.run("discover-hosts")

    assert tenant.state(guest) == State("ACTIVE", flavor="tiny")
    cloud.power_on(DYING)
    cloud.nova.force_down(DYING, down=False)
    operator.run("resume", operator.ours(DYING))
    operator.run("enable-host", operator.ours(DYING))


def test_a_compute_that_is_started_by_other_means_unlocks_its_guests(operator, cloud, tenant):
    guest = cloud.nova.boot(LAST)
    stop(operator, LAST)
    assert tenant.state(guest).locked

    operator.run("resume", operator.ours(LAST))

    assert not tenant.state(guest).locked
    operator.run("enable-host", operator.ours(LAST))


def test_a_resize_cannot_be_confirmed_while_its_source_is_down(operator, cloud, tenant, guests):
    guest = cloud.nova.boot(LAST)
    assert tenant.perform("resize", guest)[0] is Outcome.DONE
    stop(operator, LAST)

    assert tenant.send("confirm", guest)[0].status == 409

    operator.run("resume", operator.ours(LAST))
    operator.run("enable-host", operator.ours(LAST))
    assert tenant.perform("confirm", guest)[0] is Outcome.DONE


def test_a_rebuild_succeeds_while_the_only_scheduler_is_down(operator, cloud, tenant):
    """As a lone controller restarts, its conductor may be back before its scheduler."""
    guest, ours = cloud.nova.boot(LAST), operator.ours(CONTROLLER)
    operator.run("pause", ours)
    cloud.machine(CONTROLLER).run(
        ["sh", "-c", "systemctl unmask nova-conductor && systemctl start nova-conductor"]
    )

    outcome, _ = tenant.perform("rebuild", guest)

    operator.run("resume", ours)
    assert outcome is Outcome.DONE


def test_an_upgrade_and_its_unpin_damage_no_guest_of_tenants_who_aim_at_every_window(
    operator, cloud, guests, hop
):
    for name in ("owners", "admins", "relocked"):
        User(cloud.nova, OTHER_ADMIN).act(guests[name], {"unlock": None})
    load = Load(cloud, hop.computes, seed=1)
    for server in cloud.nova.guests():
        load.adopt(server)
    load.boot_guests(for_each_host=2)

    with terminal(cloud) as shell, load, shell.start(f"nova-rpc-pin upgrade --to {hop.new} --yes") as command:
        told = command.stdout.read()
    cloud.settle()

    found = load.judge(told)
    print(told, json.dumps(found, indent=1))
    assert (found["guests_damaged"], found["dropped_unreported"], found["locks_left"]) == ([], [], [])
    assert command.returncode == 0 and operator.status() == hop.done
    assert found["aimed"]["resize"] >= len(hop.computes) and found["outcomes"]["done"] >= 20


def test_removal_unlocks_the_guests_of_a_host_that_is_still_down(operator, cloud):
    admin = User(cloud.nova, ADMIN)
    guest = cloud.nova.boot(HOST)
    stop(operator, HOST)
    assert admin.state(guest).locked

    operator.remove("nova-rpc-pin")
    cloud.settle()

    assert not any(admin.state(server).locked for server in cloud.nova.guests())
