"""`upgrade --empty-hosts` moves each compute's guests away before it stops."""

import json
import math
import random

import pytest

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from nova_rpc_pin.errors import InputError
from rigs.simulated.openstack.guests import Guest

FIRST, SECOND, THIRD = (f"nova-compute/{number}" for number in range(3))
GOING = ("--empty-hosts", "--pause-after=computes")
UPGRADED = "nova-rpc-pin: paused after the computes"


@pytest.fixture
def emptying(cloud):
    """Each compute has two guests of 2 GiB, and room for 32."""

    def start(options=None, **how):
        operator = cloud(options, **{"controllers": 1, "computes": 4, **how})
        for app in {unit.partition("/")[0] for unit in operator.principals("nova-compute")}:
            operator.configure(app, enable_live_migration=True, enable_resize=True)
        operator.left = {}  # The guests that each compute had when it last stopped.

        def observe(effect):
            if (effect.kind, effect.subject) == ("stop", "nova-compute"):
                operator.left[effect.machine.hostname] = operator.cloud.guests.on(effect.machine.hostname)

        operator.cloud.world.observers.append(observe)
        return operator

    return start


def host(unit):
    return unit.replace("/", "-")


def add(operator, unit, name="special", **how):
    return operator.cloud.guests.add(Guest(name, host(unit), **how))


def stayed(operator):
    return [guest for guests in operator.left.values() for guest in guests]


def moves(operator, guest):
    return [(each.kind, each.status) for each in operator.cloud.api.migrations if each.guest is guest]


def when_moving(operator, guest, then):
    operator.once("GET", f"/servers/{guest.name}", then)


def reboots(operator):
    found = []
    operator.cloud.world.observers.append(lambda e: e.kind == "reboot" and found.append(e.machine.hostname))
    return found


def test_every_host_is_empty_when_it_stops_and_only_the_first_hosts_guests_move_twice(emptying):
    operator = emptying(computes=6)

    ended = operator.go(*GOING)

    assert ended.err.startswith(UPGRADED) and "12 of 12 are live-migrated" in ended.out
    assert len(operator.left) == 6 and stayed(operator) == []
    assert [each.status for each in operator.cloud.api.migrations] == ["completed"] * 14
    assert operator.go("--empty-hosts").code == 0
    operator.assert_finished()


@pytest.mark.parametrize(
    "how, reason, allows_cold",
    [
        ({"status": "SHUTOFF"}, "its status is SHUTOFF", True),
        ({"status": "SUSPENDED"}, "its status is SUSPENDED", False),
        ({"status": "VERIFY_RESIZE"}, "its status is VERIFY_RESIZE", False),
        ({"specs": {"pci_passthrough:alias": "gpu:1"}}, "it has a PCI device", True),
        ({"specs": {"hw:tpm_version": "2.0"}}, "it has a vTPM", False),
        ({"specs": {"hw:tpm_version": "2.0"}, "status": "SHUTOFF"}, "its status is SHUTOFF", False),
        ({"specs": {"hw:mem_encryption": "True"}, "status": "PAUSED"}, "its memory is encrypted", False),
    ],
)
@pytest.mark.parametrize("policy", ["keep", "cold"])
def test_a_guest_that_cannot_move_live_is_listed_and_then_kept_or_moved_cold(
    emptying, how, reason, allows_cold, policy
):
    operator = emptying(computes=3)
    guest = add(operator, THIRD, **how)
    status = guest.status

    listed = operator.go(*GOING, f"--unmovable={policy}", "--dry-run")
    assert f"guest special of project tenant-1 on {THIRD}: {reason}." in listed.out
    assert not operator.cloud.api.migrations
    ended = operator.go(*GOING, f"--unmovable={policy}")

    assert ended.err.startswith(UPGRADED) and guest.status == status
    if allows_cold and policy == "cold":
        assert stayed(operator) == [] and moves(operator, guest) == [("migration", "confirmed")]
    else:
        assert stayed(operator) == [guest] and moves(operator, guest) == []
        assert f"kept  The guest special of project tenant-1 stays on {THIRD}, since {reason}." in ended.out


def test_skip_host_leaves_the_host_untouched_and_upgrades_all_others(emptying):
    operator = emptying()
    add(operator, FIRST, status="SUSPENDED")

    ended = operator.go(*GOING, "--unmovable=skip-host")

    assert ended.code == 1 and "which cannot move since its status is SUSPENDED" in ended.err
    assert set(operator.left) == {f"nova-compute-{n}" for n in (1, 2, 3)} and operator.serves(FIRST)
    assert not any(each.source == host(FIRST) for each in operator.cloud.api.migrations)
    assert f"--restart-anyway={FIRST}" in ended.err
    assert operator.go("--empty-hosts", "--unmovable=skip-host", f"--restart-anyway={FIRST}").code == 0


@pytest.mark.parametrize(
    "option, words", [("enable_live_migration", ()), ("enable_resize", ("--unmovable=cold",))]
)
def test_nothing_changes_while_migration_is_switched_off(emptying, option, words):
    operator = emptying()
    operator.configure("nova-compute", **{option: False})

    ended = operator.go(*GOING, *words)

    assert ended.code == 1 and f"juju config nova-compute {option.replace('_', '-')}=true" in ended.err
    assert operator.upgraded() == [] and operator.pins() == {None}


def test_a_full_cloud_is_refused_before_anything_changes(emptying):
    operator = emptying()
    operator.cloud.api.memory.default_factory = lambda: 5000

    ended = operator.go(*GOING)

    assert ended.code == 1 and "the zone nova has no room for 2 guests of nova-compute/3" in ended.err
    assert operator.upgraded() == [] and operator.pins() == {None}


def test_hosts_wait_for_room_in_a_cloud_with_just_one_hosts_worth(emptying):
    operator = emptying({"batch_size": "3"}, computes=8)
    operator.cloud.api.memory.default_factory = lambda: 4096
    for guest in operator.cloud.guests.on("nova-compute-7"):
        operator.cloud.guests.remove(guest)

    ended = operator.go(*GOING)

    assert ended.err.startswith(UPGRADED) and stayed(operator) == []
    assert {each.status for each in operator.cloud.api.migrations} == {"completed"}


def test_a_cloud_that_fills_up_meanwhile_keeps_its_other_hosts_in_service(emptying):
    operator = emptying(computes=3)
    memory = operator.cloud.api.memory
    operator.once("check-host", operator.ours(FIRST), lambda: memory.update(dict.fromkeys(memory, 1024)))

    ended = operator.go(*GOING)

    assert ended.code == 1 and "guests that no other host has room for" in ended.err
    assert list(operator.left) == [host(FIRST)] and "No host is out of service." in ended.err
    assert all(map(operator.serves, (FIRST, SECOND, THIRD)))


def test_guests_stay_in_their_zone_and_among_their_own_kind(emptying):
    operator = emptying(computes=6)
    hosts = [f"nova-compute-{number}" for number in range(6)]
    operator.cloud.databases.aggregates += [
        {"zone": "east", "hosts": hosts[0::3]},
        {"zone": None, "hosts": hosts[1::3]},
    ]
    operator.tick()

    assert operator.go(*GOING).err.startswith(UPGRADED)

    assert stayed(operator) == []
    assert all(
        int(each.source[-1]) % 3 == int(each.destination[-1]) % 3 for each in operator.cloud.api.migrations
    )


def test_the_room_of_another_zone_does_not_count(emptying):
    operator, full = emptying(), [host(FIRST), host(SECOND)]
    operator.cloud.databases.aggregates.append({"zone": "east", "hosts": full})
    operator.cloud.api.memory.update(dict.fromkeys(full, 4096))

    assert "the zone east has no room for 2 guests" in operator.go(*GOING).err


def test_server_groups_are_respected(emptying):
    operator = emptying({"batch_size": "3"}, computes=6)
    units = operator.principals("nova-compute")
    apart = [add(operator, unit, f"apart-{n}") for n, unit in enumerate(units[1:])]
    rather = [add(operator, unit, f"rather-{n}") for n, unit in enumerate(units[2:])]
    together = [add(operator, THIRD, f"together-{n}") for n in range(2)]
    operator.cloud.api.groups += [
        ("anti-affinity", apart),
        ("soft-anti-affinity", rather),
        ("affinity", together),
    ]

    ended = operator.go(*GOING)

    assert ended.err.startswith(UPGRADED) and stayed(operator) == together
    assert len({guest.host for guest in apart}) == 5 and len({guest.host for guest in rather}) == 4
    assert {each.status for each in operator.cloud.api.migrations} == {"completed"}


def test_an_anti_affinity_group_with_no_spare_host_stays(emptying):
    operator = emptying(computes=3)
    apart = [add(operator, unit, f"apart-{n}") for n, unit in enumerate((FIRST, SECOND, THIRD))]
    operator.cloud.api.groups.append(("anti-affinity", apart))

    ended = operator.go(*GOING, "--unmovable=cold")

    assert stayed(operator) == apart and "has a member on every host with room" in ended.out


def test_another_host_is_tried_when_the_scheduler_refuses_one_but_only_three(emptying):
    operator = emptying(computes=6)
    choosy, hopeless = add(operator, "nova-compute/5", "choosy"), add(operator, "nova-compute/5", "hopeless")
    operator.cloud.api.refuses = lambda guest, _: (
        guest is hopeless or (guest is choosy and len(moves(operator, guest)) < 2)
    )

    ended = operator.go(*GOING)

    assert [status for _, status in moves(operator, choosy)] == ["error", "completed"]
    assert stayed(operator) == [hopeless] and len(moves(operator, hopeless)) == 3
    assert "since its live migration has failed: No valid host was found." in ended.out


@pytest.mark.parametrize("policy, then", [("keep", []), ("cold", [("migration", "confirmed")])])
def test_a_migration_is_aborted_only_if_it_makes_no_progress(emptying, policy, then):
    operator = emptying(computes=3)
    slow, restless = add(operator, THIRD, "slow"), add(operator, THIRD, "restless")
    operator.cloud.api.seconds = lambda guest: {slow: 900, restless: math.inf}.get(guest, 30)

    ended = operator.go(*GOING, "--abort-after=120", f"--unmovable={policy}")

    assert ended.err.startswith(UPGRADED) and moves(operator, slow) == [("live-migration", "completed")]
    assert moves(operator, restless) == [("live-migration", "cancelled"), *then]
    assert ("made no progress in 0:02:00" in ended.out) == (policy == "keep")


@pytest.mark.parametrize("outage", [20, 86400])
def test_a_guest_whose_cell_stops_answering_is_not_taken_for_deleted(emptying, outage):
    operator = emptying(computes=3)
    api, restless = operator.cloud.api, add(operator, THIRD, "restless")

    def seconds(guest):
        if guest is restless and not api.cell_down_until:
            api.cell_down_until = operator.cloud.world.now + outage
        return math.inf if guest is restless else 30

    api.seconds = seconds

    ended = operator.go(*GOING, "--abort-after=120")

    if outage == 20:
        assert ended.err.startswith(UPGRADED) and moves(operator, restless) == [
            ("live-migration", "cancelled")
        ]
    else:
        assert "cannot reach the cell of the guest restless" in ended.err and operator.serves(THIRD)


@pytest.mark.parametrize("policy", ["keep", "cold"])
def test_live_migration_that_is_broken_stops_the_rollout_before_any_guest_is_kept_or_restarted(
    emptying, policy
):
    operator = emptying()
    add(operator, FIRST)
    operator.cloud.api.refuses = lambda *_: True

    ended = operator.go(*GOING, f"--unmovable={policy}")

    assert ended.code == 1 and "3 guests in a row could not move" in ended.err and operator.serves(FIRST)
    assert operator.left == {} and {each.kind for each in operator.cloud.api.migrations} == {"live-migration"}
    operator.go(*GOING, f"--restart-anyway={FIRST}")
    assert list(operator.left) == [host(FIRST)]


@pytest.mark.parametrize("seed", range(4))
def test_kills_at_random_moments_leave_every_guest_as_it_was_and_every_host_rebooted_once(emptying, seed):
    rng, operator = random.Random(seed), emptying({"batch_size": "3"}, computes=6, controllers=2)
    units, rebooted = operator.principals("nova-compute"), reboots(operator)
    statuses = {
        add(operator, rng.choice(units), f"guest-{n}", status=status): status
        for n, status in enumerate(rng.choices(("ACTIVE", "PAUSED", "SHUTOFF"), k=12))
    }
    operator.cloud.api.seconds = lambda _: rng.uniform(5, 200)
    operator.station.observers.append(lambda _: operator.station.kill() if rng.random() < 0.004 else None)

    while (ended := operator.go(*GOING, "--unmovable=cold", "--reboot")).code is None:
        operator.station.let_actions_end()
        operator.cloud.pass_time(300)  # A run that begins in a host's reboot takes that host for dead.

    assert ended.err.startswith(UPGRADED), ended.err
    assert stayed(operator) == [] and sorted(rebooted) == list(map(host, units))
    assert {guest: guest.status for guest in statuses} == statuses and operator.cloud.nova.disabled() == {}


def test_a_guest_that_a_migration_damages_is_named_and_stops_the_rollout(emptying):
    operator = emptying()
    operator.cloud.api.ruins.add(add(operator, FIRST))

    ended = operator.go(*GOING)

    said = (
        "guest special of project tenant-1 needs attention: it is in ERROR after its migration (libvirtError)"
    )
    assert ended.code == 1 and said in ended.err and "guest special" in operator.status()
    assert operator.left == {} and operator.serves(FIRST)


def test_a_guest_that_is_busy_or_on_its_way_is_waited_for_and_then_moved(emptying):
    operator = emptying(computes=3)

    def arrive():
        operator.cloud.operations.begin("spawning", THIRD, seconds=40).guest = add(operator, THIRD).name

    operator.once("drain-host", operator.ours(THIRD), arrive)

    assert operator.go(*GOING).err.startswith(UPGRADED) and stayed(operator) == []


def test_a_host_that_stays_busy_goes_back_in_service_and_last(emptying):
    operator = emptying(computes=3)
    guest = add(operator, FIRST)

    def snapshot():
        operator.cloud.operations.begin("snapshot", FIRST, seconds=400).guest = guest.name

    operator.once("drain-host", operator.ours(FIRST), snapshot)

    assert operator.go(*GOING).err.startswith(UPGRADED) and stayed(operator) == []
    assert operator.upgraded()[-1] == FIRST


@pytest.mark.parametrize(
    "status, done", [("ACTIVE", ("live-migration", "completed")), ("SHUTOFF", ("migration", "confirmed"))]
)
@pytest.mark.parametrize("later", [0, 600])
def test_a_run_that_is_killed_in_mid_migration_is_continued(emptying, status, done, later):
    operator = emptying(computes=3)
    guest = add(operator, THIRD, status=status)
    operator.cloud.api.seconds = lambda each: 300 if each is guest else 30
    when_moving(operator, guest, operator.station.kill)
    assert operator.go(*GOING, "--unmovable=cold").code is None
    operator.cloud.pass_time(later)

    ended = operator.go(*GOING, "--unmovable=cold")

    assert ended.err.startswith(UPGRADED) and stayed(operator) == []
    assert moves(operator, guest) == [done] and guest.status == status


def test_someone_elses_cold_migration_is_not_confirmed(emptying):
    operator = emptying(computes=3)
    guest = add(operator, THIRD)
    operator.once(
        "drain-host",
        operator.ours(THIRD),
        lambda: operator.cloud.api.begin(guest, "migration", host(FIRST), "another-admin"),
    )

    assert operator.go(*GOING, "--unmovable=cold").err.startswith(UPGRADED)
    assert guest.status == "VERIFY_RESIZE"


def test_stop_roll_lets_the_migration_end_and_puts_the_host_back(emptying):
    operator = emptying(computes=3)
    guest = operator.cloud.guests.on(host(FIRST))[0]
    operator.cloud.api.seconds = lambda _: 120
    when_moving(operator, guest, lambda: operator.ask("stop-roll"))

    ended = operator.go(*GOING)

    assert ended.code == 1 and "No host is out of service." in ended.err and operator.serves(FIRST)
    assert [each.status for each in operator.cloud.api.migrations] == ["completed"]


def test_a_host_that_dies_while_it_is_emptied_is_noticed(emptying):
    operator = emptying(computes=3)
    when_moving(operator, operator.cloud.guests.on(host(FIRST))[0], lambda: operator.cloud.power_off(FIRST))

    ended = operator.go(*GOING)

    assert ended.code == 1 and f"Out of service (lost): {FIRST}" in ended.err


@pytest.mark.parametrize(
    "status, said", [(401, "refuses these credentials"), (503, "the compute API has failed")]
)
def test_an_api_that_fails_leaves_no_host_disabled(emptying, status, said):
    operator = emptying(computes=3)
    api = operator.cloud.api
    api.fails_with = status
    assert said in operator.go(*GOING).err and operator.upgraded() == []
    api.fails_with = 0
    when_moving(
        operator, operator.cloud.guests.on(host(FIRST))[0], lambda: setattr(api, "fails_with", status)
    )

    ended = operator.go(*GOING)

    assert ended.code == 1 and said in ended.err and operator.serves(FIRST)
    api.fails_with = 0
    assert operator.go(*GOING).err.startswith(UPGRADED) and stayed(operator) == []


def test_no_guest_moves_in_another_cloud_whose_hosts_have_the_same_names(emptying):
    operator, other = emptying(computes=3), emptying(computes=3)
    operator.cloud.api = other.cloud.api

    ended = operator.go(*GOING)

    assert ended.code == 1 and "these OpenStack credentials reach does not show it as disabled" in ended.err
    assert other.cloud.api.migrations == [] and operator.serves(FIRST)


def test_a_run_goes_on_although_the_api_is_down_with_a_controller_that_was_left_half_done(emptying):
    operator = emptying(computes=3)
    operator.once("openstack-upgrade", "nova-cloud-controller/0", operator.station.kill)
    assert operator.go(*GOING).code is None

    assert operator.go(*GOING).err.startswith(UPGRADED) and stayed(operator) == []


def test_each_empty_host_is_rebooted_once_and_one_with_a_guest_is_not(emptying):
    operator = emptying(computes=3)
    operator.lead_from(FIRST)
    add(operator, THIRD, status="SUSPENDED")
    rebooted = reboots(operator)

    ended = operator.go("--empty-hosts", "--reboot")

    assert ended.code == 0 and rebooted == [host(FIRST), host(SECOND)]
    assert f"{THIRD} is not rebooted, since it still has 1 guest." in ended.out
    operator.assert_finished()


def test_a_domain_that_nova_does_not_know_of_prevents_the_reboot(emptying):
    operator = emptying(computes=3)
    operator.cloud.write(FIRST, "/run/libvirt/qemu/instance-0000002a.xml", "")
    rebooted = reboots(operator)

    ended = operator.go(*GOING, "--reboot")

    assert host(FIRST) not in rebooted and "since libvirt still runs 1 domain there" in ended.out


def test_a_run_that_is_killed_in_a_reboot_does_not_repeat_it(emptying):
    operator = emptying(computes=3)
    rebooted = reboots(operator)
    operator.cloud.world.observers.append(
        lambda e: e.kind == "reboot" and not rebooted[1:] and operator.station.kill()
    )
    assert operator.go(*GOING, "--reboot").code is None
    operator.cloud.pass_time(600)

    assert operator.go(*GOING, "--reboot").err.startswith(UPGRADED)
    assert rebooted == [host(FIRST), host(SECOND), host(THIRD)]


def test_a_host_that_does_not_come_back_from_its_reboot_stops_the_rollout(emptying):
    operator = emptying(computes=3)
    operator.cloud.boot_seconds = 86400

    ended = operator.go(*GOING, "--reboot")

    assert ended.code == 1 and f"{FIRST}: it has not come back within 30 minutes" in ended.err
    assert list(operator.left) == [host(FIRST)]


def test_a_host_whose_guests_could_not_be_listed_does_not_count_as_empty(emptying):
    operator = emptying(computes=3)
    operator.cloud.machine(FIRST).hung.add("fence_guests.py")
    operator.run("drain-host", operator.ours(FIRST), stop="anyway")

    assert "Nova could not say which guests it has" in operator.refused("reboot-host", operator.ours(FIRST))


def test_a_reboot_is_refused_for_a_machine_that_has_other_units_and_for_one_that_serves(emptying):
    operator = emptying(computes=3)
    assert "run drain-host stop=if-idle first" in operator.refused("reboot-host", operator.ours(FIRST))

    def with_a_container(words):
        if words[0] != "status":
            return None
        status = json.loads(operator.cloud.command_line(words).stdout)
        machine = status["applications"]["nova-compute"]["units"][SECOND]["machine"]
        status["machines"][machine]["containers"] = {f"{machine}/lxd/0": {}}
        status["applications"]["vault"] = {
            "charm": "vault",
            "units": {"vault/0": {"machine": f"{machine}/lxd/0"}},
        }
        return Reply(0, json.dumps(status), "")

    operator.station.observers.append(with_a_container)
    ended = operator.go(*GOING, "--reboot")

    assert f"--reboot would also take down vault/0 (beside {SECOND})" in ended.err
    assert operator.upgraded() == []


@pytest.mark.parametrize("flag", ["--reboot", "--unmovable=cold", "--abort-after=60", "--os-cloud=admin"])
def test_its_options_mean_nothing_without_it(cloud, flag):
    with pytest.raises(InputError, match="needs --empty-hosts"):
        cloud(controllers=1, computes=1).go(flag)


def test_the_events_name_each_guest(emptying):
    operator = emptying(computes=3)
    add(operator, THIRD, status="SUSPENDED")

    events = [json.loads(line) for line in operator.go(*GOING, "--format=json").out.splitlines()]

    assert [e["way"] for e in events if e["event"] == "guest-moved"] == ["live"] * len(
        operator.cloud.api.migrations
    )
    assert [(e["unit"], e["guest"]) for e in events if e["event"] == "guest-kept"] == [(THIRD, "special")]


def test_the_question_says_how_many_guests_are_locked_and_for_how_long(cloud):
    operator = cloud(controllers=1, computes=4)

    whole, part = operator.go("--dry-run").out, operator.go("--dry-run", f"--only={FIRST}").out

    assert whole.count("About 8 guests on 4 hosts are locked, each for about 10 minutes") == 2
    assert "Guests:        About 2 guests on 1 host are locked" in part


def test_the_number_of_guests_follows_the_cloud(cloud):
    operator = cloud(controllers=1, computes=1)
    add(operator, FIRST)
    operator.tick()
    operator.tick()

    assert "About 3 guests on 1 host are locked" in operator.go("--dry-run").out


def test_a_guest_that_a_migration_ruins_after_a_kill_fails_its_host_once(emptying):
    operator = emptying()
    guest = add(operator, FIRST)
    operator.cloud.api.ruins.add(guest)
    when_moving(operator, guest, operator.station.kill)
    operator.go(*GOING)
    operator.cloud.pass_time(600)

    assert "guest special of project tenant-1 needs attention: it is in ERROR" in operator.go(*GOING).err
    assert operator.go(*GOING).err.startswith(UPGRADED)


def test_a_stop_in_the_middle_of_a_migration_names_the_guest(emptying):
    operator = emptying()
    when_moving(operator, add(operator, FIRST), lambda: setattr(operator.cloud.api, "fails_with", 503))

    assert "guest special of project tenant-1 was being migrated" in operator.go(*GOING).err


def test_room_in_another_cell_does_not_count(emptying):
    operator = emptying(computes=2, cell2_computes=1)

    ended = operator.go(*GOING)

    assert "in the cell cell2 has no room for 2 guests of nova-compute-cell2/0" in ended.err
    assert operator.upgraded() == []


def test_a_paused_host_is_not_counted_as_emptied_or_rebooted(emptying):
    operator = emptying()
    operator.run("pause", SECOND)

    ended = operator.go(*GOING, "--reboot")

    assert "6 of 8 are live-migrated" in ended.out
    assert f"{SECOND} is not rebooted, since someone has paused it" in ended.out
