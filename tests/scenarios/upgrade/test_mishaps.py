"""What the command does when something goes wrong, and what it says then."""

import asyncio
import json
import os
import re
import shlex
import signal

import pytest

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from nova_rpc_pin.openstack.releases import BY_NAME
from rigs.operator import CONTROLLER, LEADER
from rigs.principals.charms import POLICY
from rigs.workstation import HANGS

HOSTS = [f"nova-compute/{number}" for number in range(5)]
SECOND, THIRD = "nova-cloud-controller/1", "nova-cloud-controller/2"
NEW = BY_NAME["gazpacho"].number
# Whoever asks Juju for JSON gets an empty document beside any error.
LOST = Reply(1, "{}\n", "ERROR unable to connect to API: dial tcp 192.0.2.1:17070: connection refused\n")


def do_as_it_says(operator, ended):
    commands = paste(operator, ended.err)
    operator.cloud.settle()
    return commands


def paste(operator, said):
    """Run the commands that it has printed, and return them."""
    commands = [shlex.split(line) for line in said.splitlines() if re.match("  (juju|openstack) ", line)]
    for words in commands:
        if words[0] == "juju":
            assert not operator.cloud.command_line(words[1:]).code
        else:
            operator.cloud.nova.force_down(words[-2])
    return commands


def from_then_on(operator, action, unit, answer):
    operator.once(action, unit, lambda: operator.station.observers.append(answer))


# The schemas.


def schemas_of_new_conductors(operator):
    """From now on, each time that an upgraded conductor starts: the releases that the schemas are of."""
    cloud, seen = operator.cloud, []

    def note(effect):
        is_a_conductors_start = (effect.kind, effect.subject) == ("start", "nova-conductor")
        if is_a_conductors_start and effect.machine.apt.installed["nova"].name == "gazpacho":
            seen.append({each.schema for each in (cloud.databases.api, *cloud.databases.cells.values())})

    cloud.world.observers.append(note)
    return seen


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
@pytest.mark.parametrize("command", ["nova-manage db sync", "nova-manage api_db sync"])
def test_no_new_conductor_starts_until_a_sync_that_has_failed_has_been_made_up(cloud, command, juju):
    operator = cloud(computes=1, juju=juju)
    seen = schemas_of_new_conductors(operator)

    with operator.cloud.failing(CONTROLLER, command):
        first, second = operator.go(), operator.go()
        assert (first.code, second.code) == (1, 1) and f"`{command}` exited 1" in second.err
        assert f"Out of service (stopped): {CONTROLLER}\n" in second.err and operator.serves(SECOND)

    assert operator.go().code == 0
    assert seen and all(schemas == {NEW} for schemas in seen)


def test_a_controller_that_its_operator_has_resumed_after_a_failed_sync_takes_over_only_once_synced(cloud):
    operator = cloud(computes=1)
    with operator.cloud.failing(CONTROLLER, "nova-manage db sync"):
        assert operator.go().code == 1
        operator.run("resume", CONTROLLER)

        assert operator.go().code == 1 and operator.serves(SECOND)

    assert operator.go().code == 0 and operator.cloud.cell("cell1").schema == NEW


def test_the_schemas_are_synced_though_the_principals_leader_moves_and_its_action_syncs_nothing(cloud):
    operator = cloud(computes=1)
    seen = schemas_of_new_conductors(operator)
    operator.once("openstack-upgrade", CONTROLLER, lambda: operator.cloud.elect(SECOND))

    assert operator.go().code == 0
    assert seen and all(schemas == {NEW} for schemas in seen)


def test_a_controller_that_was_upgraded_by_hand_has_its_schemas_synced_before_the_last_old_one_stops(cloud):
    operator, schemas = cloud(computes=1), []
    operator.run("pin-rpc")
    operator.cloud.machine(SECOND).apt.upgrade("gazpacho")
    operator.cloud.machine(SECOND).systemd.systemctl(["restart", "apache2"])
    operator.cloud.settle()
    operator.once("pause", CONTROLLER, lambda: schemas.append(operator.cloud.databases.api.schema))

    assert operator.go().code == 0 and schemas == [NEW]


def test_a_cell_whose_database_is_out_of_reach_stops_the_take_over(cloud):
    operator = cloud(computes=1, cell2_computes=1)
    operator.once("openstack-upgrade", CONTROLLER, operator.cloud.cell("cell2").cut_off)

    ended = operator.go()

    assert "exited 1 for the database cell2" in ended.err and operator.serves(SECOND)


# Busy hosts.


def test_an_idle_host_does_not_wait_for_a_busy_one_and_nothing_can_begin_between_its_look_and_its_stop(cloud):
    operator, begun = cloud(), []
    operations = operator.cloud.operations
    operator.once(
        "drain-host", operator.ours(HOSTS[1]), lambda: operations.begin("snapshot", HOSTS[1], seconds=50)
    )

    def snapshot_whenever_it_can(_):
        if HOSTS[2] in operator.cloud.nova.disabled() and operator.cloud.machine(HOSTS[2]).serving(
            "nova-compute"
        ):
            begun.append(operations.begin("snapshot", HOSTS[2], seconds=5))

    operator.station.observers.append(snapshot_whenever_it_can)

    assert operator.go("--batch-size=2", "--pause-after=computes").code == 1
    assert operator.upgraded()[3:5] == [HOSTS[2], HOSTS[1]] and not any(each.ruined for each in begun)


def test_a_wait_for_a_stuck_host_is_told_of_every_minute_and_ends_with_the_override(cloud):
    operator = cloud(computes=2)
    stuck = operator.cloud.operations.begin("snapshot", HOSTS[0])

    ended = operator.go("--format=json")

    events = [json.loads(line) for line in ended.out.splitlines()]
    times = [
        int(event["time"][11:13]) * 3600 + int(event["time"][14:16]) * 60 + int(event["time"][17:19])
        for event in events
    ]
    assert (
        max(later - earlier for earlier, later in zip(times, times[1:])) < 60 and times[-1] - times[0] > 900
    )
    assert sum(str(stuck) in event["message"] for event in events if event["event"] == "waiting") > 15
    assert f"add --restart-anyway={HOSTS[0]}" in ended.err and "No host is out of service." in ended.err
    assert operator.go(f"--restart-anyway={HOSTS[0]}").code == 0


def test_when_nova_cannot_say_whether_a_host_is_busy_it_goes_back_into_service(cloud):
    operator = cloud()
    hung = operator.cloud.machine(HOSTS[2]).hung
    operator.once("drain-host", operator.ours(HOSTS[2]), lambda: hung.add("ask_nova.py"))
    operator.once("enable-host", operator.ours(HOSTS[2]), hung.clear)

    ended = operator.go()

    assert ended.code == 1 and f"Nova cannot say whether {HOSTS[2]} is busy" in ended.err
    assert all(map(operator.serves, HOSTS)) and HOSTS[2] not in operator.upgraded()


# The backup.


def with_a_database(operator, charm, failing=""):
    """Return the actions that the command runs on a database application, which Juju is made to show."""
    ran = []

    def answer(words):
        if words[0] == "status" and len(words) == 3:
            status = json.loads(operator.cloud.command_line(words).stdout)
            status["applications"]["db"] = {"charm": charm, "units": {"db/0": {}}}
            return Reply(0, json.dumps(status), "")
        if "db/0" not in words:
            return None
        ran.append(" ".join(words[5:]))
        task = {"status": "failed", "message": "no space"} if failing in words else {"status": "completed"}
        return Reply(0, json.dumps({"db/0": task}), "")

    operator.station.observers.append(answer)
    return ran


@pytest.mark.parametrize("pinned_first", [False, True])
def test_the_databases_are_backed_up_once_whether_or_not_the_pin_was_on(cloud, pinned_first):
    operator = cloud(computes=1)
    ran = with_a_database(operator, "mysql-innodb-cluster")
    if pinned_first:
        operator.run("pin-rpc")
    operator.once("pause", CONTROLLER, lambda: ran.append("the first pause"))

    assert operator.go().code == 0 and ran == ["mysqldump", "the first pause"]


def test_novas_databases_are_backed_up_though_ironic_is_ahead(cloud):
    operator = cloud(computes=1, controllers=1, ironic_conductors=1, ironic_release="gazpacho")
    ran = with_a_database(operator, "mysql-innodb-cluster")

    assert operator.go().code == 0 and ran == ["mysqldump"]


def test_it_says_when_it_makes_no_backup(cloud):
    operator = cloud(computes=1)

    assert "none, since this model has no supported database charm" in operator.go("--pause-after=first").out
    assert "none in this run, since the upgrade has already begun" in operator.go().out


def test_a_failed_dump_leaves_percona_strict(cloud):
    operator = cloud(computes=1)
    ran = with_a_database(operator, "percona-cluster", failing="mysqldump")

    ended = operator.go()

    assert ended.code == 1 and "mysqldump failed: no space" in ended.err and operator.pins() == {None}
    assert ran == ["set-pxc-strict-mode mode=MASTER", "mysqldump", "set-pxc-strict-mode mode=ENFORCING"]


def test_a_dump_that_juju_refuses_leaves_percona_strict(cloud):
    operator = cloud(computes=1)
    operator.once("mysqldump", "db/0", lambda: Reply(1, "{}\n", "ERROR permission denied\n"))
    ran = with_a_database(operator, "percona-cluster")

    assert operator.go().code == 1
    assert ran == ["set-pxc-strict-mode mode=MASTER", "set-pxc-strict-mode mode=ENFORCING"]


def test_no_pause_comes_between_placements_units_since_the_next_run_would_begin_them_again(cloud):
    operator, upgraded = cloud(computes=1), []
    idle = {"juju-status": {"current": "idle"}, "workload-status": {"current": "active"}}
    units = {f"placement/{n}": {**idle, "subordinates": {f"nova-rpc-pin/9{n}": idle}} for n in (0, 1)}

    def answer_for_placement(words):
        if words[0] == "status" and (len(words) == 3 or "placement" in words):
            status = json.loads(operator.cloud.command_line(["status", "--format=json"]).stdout)
            version = "15.0.0" if upgraded else "13.0.0"
            status["applications"]["placement"] = {"charm": "placement", "version": version, "units": units}
            status["applications"]["nova-rpc-pin"]["subordinate-to"].append("placement")
            return Reply(0, json.dumps(status), "")
        if not any(word.startswith(("placement", "nova-rpc-pin/9")) for word in words):
            return None
        if words[0] == "config":
            return Reply(0, json.dumps({"settings": {}}), "")
        upgraded.extend(words[4:5] if "openstack-upgrade" in words else ())
        return Reply(0, json.dumps({"any": {"status": "completed"}}), "")

    operator.station.observers.append(answer_for_placement)

    for _ in range(3):
        operator.go("--pause-after=each")

    assert upgraded == list(units) and CONTROLLER in operator.upgraded()


# Dead machines, and a Juju that is out of reach.


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_a_host_that_dies_in_its_turn_holds_up_no_other_and_is_not_paused_when_it_returns(cloud, juju):
    operator, died = cloud(juju=juju), []

    def die():
        operator.cloud.power_off(HOSTS[1])
        died.append(operator.cloud.world.now)

    operator.once("pause", HOSTS[1], die)

    ended = operator.go("--batch-size=2")

    assert (
        ended.code == 1 and f"{HOSTS[1]}: its Juju agent is lost" in ended.err and operator.serves(HOSTS[2])
    )
    assert f"Out of service (lost): {HOSTS[1]}\n" in ended.err and operator.cloud.world.now - died[0] < 120
    operator.cloud.power_on(HOSTS[1])
    operator.cloud.settle()
    assert not operator.cloud.machine(HOSTS[1]).paused
    assert operator.go().code == 0 and operator.cloud.nova.disabled() == {}


def delay_the_answer_to_a_cancellation(operator, seconds):
    async def slow_to_return(words, juju=operator.station.juju):
        reply = await juju(words)
        await asyncio.sleep(seconds if words[0] == "cancel-task" else 0)
        return reply

    operator.station.juju = slow_to_return


@pytest.mark.parametrize("delay", [0, 5])
def test_an_old_controller_serves_again_when_the_new_one_dies_in_the_middle_of_its_take_over(cloud, delay):
    operator = cloud(computes=1)
    operator.lead_from(HOSTS[0])
    operator.once("enable-host", operator.ours(CONTROLLER), lambda: operator.cloud.power_off(CONTROLLER))
    delay_the_answer_to_a_cancellation(operator, delay)

    ended = operator.go()

    assert operator.serves(SECOND) and SECOND not in ended.err and "could not be put back" not in ended.out


@pytest.mark.parametrize("action, unit", [("pin-rpc", LEADER), ("openstack-upgrade", CONTROLLER)])
def test_a_host_that_was_down_at_the_start_and_comes_back_is_upgraded_by_the_same_run(cloud, action, unit):
    operator = cloud(computes=2)
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(120)
    operator.once(action, unit, lambda: operator.cloud.power_on(HOSTS[1]))

    ended = operator.go()

    assert ended.code == 0, ended.err
    operator.assert_finished()


def test_each_dropped_connection_of_a_long_action_has_its_own_five_minutes(cloud):
    operator, drops = cloud(computes=1), [60, 400]
    operator.station.upgrade_seconds = lambda unit: 600 if unit == HOSTS[0] and drops else 60

    async def dropping(words, juju=operator.station.juju):
        is_dropped = drops and "openstack-upgrade" in words and HOSTS[0] in words
        try:
            return await asyncio.wait_for(juju(words), drops.pop(0) if is_dropped else None)
        except asyncio.TimeoutError:
            return Reply(1, "{}\n", "ERROR connection is shut down\n")

    operator.station.juju = dropping

    assert operator.go().code == 0 and not drops


@pytest.mark.parametrize("action", ["pin-rpc", "upgrade-lease", "unpin-rpc"])
def test_an_action_that_crashes_because_its_unit_has_ceased_to_lead_is_run_again(cloud, action):
    operator = cloud(computes=1)
    results = {"stderr": "ops.model.ModelError: ERROR this unit is not the leader"}
    task = {"status": "failed", "message": "exit status 1", "results": results}
    operator.once(action, LEADER, lambda: Reply(1, json.dumps({"nova-rpc-pin/0": task}), ""))

    assert operator.go().code == 0


def test_a_host_that_someone_drains_after_its_turn_is_not_put_back_in_silence(cloud):
    operator = cloud(computes=4)
    drain = ["run", operator.ours(HOSTS[1]), "drain-host"]
    operator.once("openstack-upgrade", HOSTS[2], lambda: operator.cloud.command_line.begin(drain))

    ended = operator.go("--batch-size=1")

    assert f"someone has run drain-host on {HOSTS[1]}" in ended.err and not operator.serves(HOSTS[1])
    assert f"Out of service (drained): {HOSTS[1]}\n" in ended.err and operator.go().code == 0


def test_a_dead_host_is_called_lost_though_its_call_hears_of_the_cancellation_first(cloud):
    operator = cloud(computes=2)
    operator.once("pause", HOSTS[1], lambda: operator.cloud.power_off(HOSTS[1]))
    delay_the_answer_to_a_cancellation(operator, 5)

    assert operator.go().err.startswith(f"nova-rpc-pin: {HOSTS[1]}: its Juju agent is lost\n")


def test_what_a_killed_run_had_queued_for_a_dead_host_is_cancelled_by_the_next(cloud):
    operator = cloud(computes=2)
    operator.once("pause", HOSTS[1], lambda: operator.cloud.power_off(HOSTS[1]))
    operator.once("status", HOSTS[1], operator.station.kill)
    assert operator.go().code is None

    assert f"Cancelled 1 queued action of {HOSTS[1]}" in operator.go().out


def test_a_controller_that_dies_just_before_the_unpin_is_named(cloud):
    operator = cloud(computes=2)
    operator.once("unpin-rpc", LEADER, lambda: operator.cloud.power_off(SECOND))

    assert f"Out of service (lost): {SECOND}\n" in operator.go().err


def test_nobody_is_advised_to_give_up_a_cells_only_conductor(cloud):
    operator, conductor = cloud(computes=2, controllers=1, cell2_computes=1), "nova-cell-controller-cell2/0"
    operator.lead_from(HOSTS[0])
    operator.once("openstack-upgrade", HOSTS[0], lambda: operator.cloud.power_off(conductor))

    said = operator.go().err

    assert f"{conductor}: its Juju agent is lost" in said and "excluded-hosts" not in said


def test_no_ironic_compute_is_restarted_once_ironics_conductor_has_died(cloud):
    operator = cloud(computes=2, controllers=1, ironic_conductors=1, ironic_computes=1)
    operator.lead_from(HOSTS[0])
    operator.once("openstack-upgrade", CONTROLLER, lambda: operator.cloud.power_off("ironic-conductor/0"))

    assert "ironic-conductor/0: its Juju agent is lost" in operator.go().err
    assert "nova-compute-ironic/0" not in operator.upgraded()


def test_the_status_of_a_halted_upgrade_counts_a_dead_host_as_out_of_service(cloud):
    operator = cloud(computes=2, controllers=1)
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(900)

    operator.go()

    assert f"({HOSTS[1]} out of service)" in operator.status()


def test_the_run_goes_on_when_our_leaders_machine_dies(cloud):
    operator = cloud(computes=3)
    operator.lead_from(HOSTS[2])
    operator.once("openstack-upgrade", HOSTS[0], lambda: operator.cloud.power_off(HOSTS[2]))

    ended = operator.go()

    assert (
        operator.serves(HOSTS[0]) and operator.serves(HOSTS[1]) and f"{HOSTS[2]}: its Juju agent" in ended.err
    )


def test_an_old_controller_serves_again_when_the_only_new_one_dies_during_the_seconds_upgrade(cloud):
    operator, conductors = cloud(controllers=3, computes=1), []
    operator.station.upgrade_seconds = lambda unit: 600 if unit == SECOND else 60
    operator.once("openstack-upgrade", SECOND, lambda: operator.cloud.power_off(CONTROLLER))
    operator.once(
        "resume", SECOND, lambda: conductors.append(operator.cloud.services(THIRD)["nova-conductor"])
    )

    ended = operator.go()

    assert conductors[0].active and conductors[0].release == "epoxy"
    assert operator.serves(SECOND) and not operator.cloud.services(THIRD)["nova-conductor"].active
    assert f"Out of service (lost): {CONTROLLER}\nOut of service (stopped): {THIRD}\n" in ended.err


@pytest.mark.parametrize("reply", [LOST, HANGS], ids=["refused", "silent"])
def test_a_controller_that_stays_out_of_reach_ends_it_in_about_five_minutes(cloud, reply):
    operator, cut = cloud(computes=2), []
    operator.once("resume", HOSTS[1], lambda: cut.append(operator.cloud.world.now))
    from_then_on(operator, "resume", HOSTS[1], lambda _: reply)

    ended = operator.go()

    assert ended.code == 1 and 270 < operator.cloud.world.now - cut[0] < 360
    assert (
        f"Out of service (stopped): {HOSTS[1]}\n" in ended.err and "Once `juju status` answers" in ended.err
    )


@pytest.mark.parametrize("error", [LOST.err, 'ERROR could not determine leader for "nova-rpc-pin"\n'])
@pytest.mark.parametrize("action", ["rpc-status", "pin-rpc", "upgrade-lease"])
def test_an_error_that_passes_is_tried_again(cloud, action, error):
    operator = cloud(computes=1)
    operator.once(action, "nova-rpc-pin/leader", lambda: Reply(1, "{}\n", error))

    assert operator.go().code == 0


def test_a_leader_that_cannot_renew_the_lease_strands_no_host(cloud):
    operator = cloud(computes=2)
    refusal = Reply(1, "{}\n", "ERROR permission denied\n")
    from_then_on(operator, "pause", HOSTS[0], lambda words: refusal if "upgrade-lease" in words else None)

    assert operator.go().code == 1

    assert operator.cloud.services(HOSTS[0])["nova-compute"].release == "gazpacho" and operator.serves(
        HOSTS[0]
    )


def test_a_lease_with_no_results_is_an_error_of_a_few_lines(cloud):
    operator = cloud(computes=1)
    empty = Reply(0, '{"nova-rpc-pin/0": {"status": "completed"}}', "")
    operator.once("upgrade-lease", "nova-rpc-pin/leader", lambda: empty)

    ended = operator.go()

    assert ended.code == 1 and ended.err.startswith(
        "nova-rpc-pin: nova-rpc-pin/leader did not return an upgrade lease\n"
    )


# Signals, and runs that are abandoned.


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)
@pytest.mark.parametrize("unit, upgraded", [(HOSTS[1], 5), (CONTROLLER, 2)])
def test_a_signal_lets_the_hosts_that_are_down_finish_and_shows_in_status(cloud, number, unit, upgraded):
    operator = cloud()
    operator.once("openstack-upgrade", unit, lambda: os.kill(os.getpid(), number))

    ended = operator.go("--batch-size=2")
    operator.cloud.settle()

    assert (
        ended.err
        == "nova-rpc-pin: interrupted\nNo host is out of service.\nTo go on, run the same command again.\n"
    )
    assert len(operator.upgraded()) == upgraded and all(map(operator.serves, operator.principals()))
    assert (
        operator.status().startswith("blocked")
        and "run nova-rpc-pin upgrade --to gazpacho" in operator.status()
    )
    assert operator.go().code == 0


def test_a_signal_during_the_unpin_stops_its_roll(cloud):
    operator = cloud()
    operator.once("unpin-rpc", "nova-rpc-pin/leader", lambda: os.kill(os.getpid(), signal.SIGHUP))

    ended = operator.go()
    operator.cloud.settle()

    assert ended.code == 1 and "stopped by stop-roll" in operator.status() and operator.go().code == 0


def test_a_signal_does_not_wait_for_agents_that_are_slow_over_their_new_options(cloud):
    operator, signalled = cloud(computes=1), []

    def never_idle(words):
        if [words[0], *words[2:]] != ["status", "--format=json", "nova-compute"]:
            return None
        if not signalled:
            signalled.append(operator.cloud.world.now)
            os.kill(os.getpid(), signal.SIGINT)
        return Reply(0, operator.cloud.command_line(words).stdout.replace('"idle"', '"executing"'), "")

    operator.station.observers.append(never_idle)

    assert operator.go().err.startswith("nova-rpc-pin: interrupted\nNo host is out of service.")
    assert operator.cloud.world.now - signalled[0] < 30


def test_a_second_ctrl_c_ends_it_at_once_and_names_what_is_down(cloud):
    operator = cloud()
    for action in ("pause", "openstack-upgrade"):
        operator.once(action, HOSTS[0], lambda: os.kill(os.getpid(), signal.SIGINT))

    ended = operator.go()

    assert ended.code == 1 and f"Out of service (stopped): {HOSTS[0]}\n" in ended.err


def test_an_upgrade_whose_units_are_all_excluded_is_not_recorded_as_complete(cloud):
    operator = cloud()
    operator.go("--pause-after=canary")

    operator.configure(excluded_hosts=",".join(operator.units("nova-cloud-controller", "nova-compute")))

    assert "Ended the upgrade, because every unit is gone or excluded" in operator.history()


def test_a_run_that_was_killed_shows_in_status_and_in_the_history(cloud):
    operator = cloud()
    operator.once("resume", HOSTS[0], operator.station.kill)
    operator.go()

    operator.cloud.pass_time(1500)

    assert operator.status() == (
        f"blocked: the upgrade command has stopped responding, with {HOSTS[0]} out of service; "
        "run nova-rpc-pin upgrade --to gazpacho"
    )
    assert (
        operator.history()[-1]
        == f"Halted: the upgrade command has stopped responding, while it was upgrading: {HOSTS[0]}"
    )


def test_a_run_that_was_killed_at_the_very_end_of_a_turn_still_runs_the_operators_check(cloud):
    operator = cloud(computes=1)
    operator.station.shell_answers = lambda _, of: (
        (of["NOVA_RPC_PIN_UNIT"] == HOSTS[0] and operator.station.kill()) or Reply(0, "", "")
    )
    assert operator.go("--after-host=check").code is None
    operator.station.shell_answers = lambda *_: Reply(0, "", "")
    operator.station.shell_calls.clear()

    again = operator.go("--after-host=check")
    assert again.code == 0 and "Waiting for the upgrade lease" in again.out
    assert [of["NOVA_RPC_PIN_UNIT"] for _, of in operator.station.shell_calls] == [HOSTS[0]]


# Hosts that are broken, dead or late.


def test_a_broken_host_is_given_up_as_it_says_and_one_more_run_finishes(cloud):
    operator = cloud()
    operator.cloud.break_service(HOSTS[1], "nova-compute")
    ended = operator.go()
    assert f"{HOSTS[1]}: resume failed: nova-compute did not come back" in ended.err

    assert len(do_as_it_says(operator, ended)) == 2
    ended = operator.go()

    assert ended.code == 0 and f"Left out, as excluded-hosts asks: {HOSTS[1]}" in ended.out
    operator.assert_finished(but=[HOSTS[1]])


def test_with_a_host_that_is_dead_from_the_start_it_upgrades_the_rest_and_gives_every_command_at_once(cloud):
    operator = cloud()
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(900)

    ended = operator.go()

    assert (
        f"unless {HOSTS[1]} is back or has been excluded" in ended.out and "service delete" not in ended.err
    )
    assert len(operator.upgraded()) == 6 and do_as_it_says(operator, ended) and operator.go().code == 0


def test_a_host_that_is_dead_from_the_start_takes_one_run_with_the_commands_that_it_gives_at_once(cloud):
    operator = cloud()
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(900)
    said = operator.go("--dry-run").out.rpartition("at any time before the unpin:")[2]
    operator.once("openstack-upgrade", HOSTS[4], lambda: paste(operator, said))

    ended = operator.go()

    assert ended.code == 0 and said in ended.out, ended.err
    operator.assert_finished(but=[HOSTS[1]])


def test_a_host_that_its_operator_has_disabled_is_named_after_its_upgrade_too(cloud):
    operator = cloud(computes=2)
    operator.cloud.nova.disable(HOSTS[0], "for repairs")

    assert f"Out of service (disabled in Nova): {HOSTS[0]}\n" in operator.go().out


def test_a_run_that_only_finishes_an_upgrade_names_no_release_that_the_cloud_never_had(cloud):
    operator = cloud(computes=1)
    operator.once("migrate-data", LEADER, operator.station.kill)
    operator.go()

    ended = operator.go()

    assert (
        ended.code == 0 and "Finishing the upgrade to gazpacho." in ended.out and "flamingo" not in ended.out
    )


@pytest.mark.parametrize(
    "layout, pinned, unseen, later",
    [
        ({}, "nova", "nova-cloud-controller", HOSTS[0]),
        ({"cell2_computes": 1}, "nova", "nova-cell-controller-cell2", CONTROLLER),
        ({"ironic_conductors": 1}, "ironic", "ironic-conductor", "ironic-api/0"),
    ],
)
def test_no_host_goes_ahead_of_a_conductor_that_the_leader_has_lost_sight_of(
    cloud, layout, pinned, unseen, later
):
    operator = cloud(controllers=1, computes=1, **layout)
    model = operator.cloud.model
    model.elect(model.unit(operator.ours(HOSTS[0])))
    operator.cloud.settle()
    calls = []

    def cut_before_the_first_turn(words):
        if not calls and any(word.startswith("message=") for word in words):
            calls.append(words)
            model.remove_relation("nova-rpc-pin:juju-info", unseen)
            operator.cloud.settle()
            operator.tick()

    operator.station.observers.append(cut_before_the_first_turn)

    ended = operator.go()

    assert operator.cloud.machine(later).apt.installed[pinned].name == "epoxy"
    assert ended.code == 1 and f"{unseen}/0 must be upgraded before {later}" in ended.err
    operator.integrate("nova-rpc-pin:juju-info", unseen)
    assert operator.go().code == 0


def test_a_paused_host_that_has_no_report_is_named_as_out_of_service(cloud):
    operator = cloud(computes=2)
    operator.run("pause", HOSTS[1])
    operator.cloud.model.remove_relation("nova-rpc-pin:juju-info", "nova-compute")
    operator.tick()

    assert f"Out of service (stopped): {HOSTS[1]}\n" in operator.go().err


def given_up(operator):
    """Do what status says of a dead host, and upgrade."""
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(900)
    assert f"add {HOSTS[1]} to excluded-hosts and run `openstack" in operator.status()
    operator.configure(excluded_hosts=HOSTS[1])
    operator.cloud.nova.force_down(HOSTS[1])
    return operator.go()


def excluded_after_the_others_were_upgraded(operator):
    operator.cloud.power_off(HOSTS[1])
    operator.cloud.pass_time(900)
    assert operator.go().code == 1
    operator.configure(excluded_hosts=HOSTS[1])


def take_back(operator):
    operator.configure(excluded_hosts="")
    operator.cloud.nova.force_down(HOSTS[1], down=False)


def test_a_dead_host_that_was_given_up_as_status_says_takes_one_run(cloud):
    assert given_up(cloud()).code == 0


def test_an_old_host_that_has_halted_the_unpin_by_coming_back_is_upgraded_in_one_run(cloud):
    operator = cloud(computes=3)
    excluded_after_the_others_were_upgraded(operator)
    operator.cloud.nova.force_down(HOSTS[1])
    operator.run("unpin-rpc", pause_after="first")
    operator.cloud.power_on(HOSTS[1])
    take_back(operator)
    operator.tick()

    ended = operator.go()

    assert ended.code == 0, ended.err
    operator.assert_finished()


def test_a_host_that_was_forced_down_after_the_last_look_at_nova_holds_nothing_up(cloud):
    operator = cloud(computes=3)
    excluded_after_the_others_were_upgraded(operator)
    operator.cloud.nova.force_down(HOSTS[1])

    assert operator.go().code == 0


def test_a_host_whose_service_was_deleted_is_not_to_be_forced_down(cloud):
    operator = cloud(computes=3)
    excluded_after_the_others_were_upgraded(operator)
    del operator.cloud.databases.cells["cell1"].rows["nova-compute-1", "nova-compute"]

    assert operator.go().code == 0


def test_an_excluded_host_that_nova_still_lists_stops_the_unpin_with_the_command_for_that(cloud):
    operator = cloud(computes=3)
    excluded_after_the_others_were_upgraded(operator)

    ended = operator.go()

    assert ended.code == 1 and "compute service set --down nova-compute-1 nova-compute" in ended.err
    operator.cloud.nova.force_down(HOSTS[1])
    assert operator.go().code == 0


def test_a_database_that_cannot_tell_what_is_forced_down_is_named_as_the_cause(cloud):
    operator = cloud(computes=3)
    excluded_after_the_others_were_upgraded(operator)
    operator.cloud.nova.force_down(HOSTS[1])
    operator.cloud.databases.cells["cell1"].reachable = False
    operator.cloud.pass_time(900)

    ended = operator.go()

    assert ended.code == 1 and "the database cell1" in ended.err and "--down" not in ended.err


@pytest.mark.parametrize("is_still_excluded", [False, True])
def test_a_host_that_returns_late_and_old_is_upgraded_in_one_run_which_restarts_no_other_compute(
    cloud, is_still_excluded
):
    operator = cloud()
    given_up(operator)
    others = operator.runs(HOSTS[0], *HOSTS[2:])
    operator.cloud.power_on(HOSTS[1])
    if not is_still_excluded:
        take_back(operator)
    operator.tick()
    assert "`nova-rpc-pin upgrade --to gazpacho` upgrades just the old host" in operator.status()

    ended = operator.go()

    assert ended.code == 0, ended.err
    assert operator.runs(HOSTS[0], *HOSTS[2:]) == others and operator.serves(HOSTS[1])
    assert ("Left out" in ended.out) == is_still_excluded
    operator.assert_finished(but=HOSTS[1:2] * is_still_excluded)


def test_a_host_that_returns_old_and_paused_needs_its_resume_and_no_pin(cloud):
    operator = cloud()
    operator.run("pause", HOSTS[1])
    operator.cloud.power_off(HOSTS[1])
    operator.configure(excluded_hosts=HOSTS[1])
    operator.cloud.nova.force_down(HOSTS[1])
    operator.cloud.pass_time(900)
    assert operator.go().code == 0
    others = operator.runs(HOSTS[0], *HOSTS[2:])
    operator.cloud.power_on(HOSTS[1])
    take_back(operator)
    operator.tick()

    ended = operator.go()

    for said in (ended.err, operator.status()):
        assert f"resume it with `juju run {HOSTS[1]} resume`" in said and "run pin-rpc" not in said
    operator.run("resume", HOSTS[1])
    assert operator.go().code == 0 and operator.runs(HOSTS[0], *HOSTS[2:]) == others
    operator.assert_finished()


@pytest.mark.parametrize("how", ["breaks", "dies"])
def test_a_host_that_was_given_up_in_its_turn_is_finished_by_one_run_once_it_is_back(cloud, how):
    operator = cloud(computes=3)
    if how == "breaks":
        operator.cloud.break_service(HOSTS[1], "nova-compute")
    else:
        operator.once("openstack-upgrade", HOSTS[1], lambda: operator.cloud.power_off(HOSTS[1]))
    do_as_it_says(operator, operator.go())
    assert operator.go().code == 0
    if how == "breaks":
        operator.cloud.repair_service(HOSTS[1], "nova-compute")
    else:
        operator.cloud.power_on(HOSTS[1])
    take_back(operator)
    operator.tick()

    ended = operator.go()

    assert ended.code == 0, ended.err
    assert operator.serves(HOSTS[1])
    operator.assert_finished()


def test_a_host_that_the_operator_has_drained_after_the_upgrade_stays_so(cloud):
    operator = cloud(computes=2)
    operator.go()
    operator.run("drain-host", operator.ours(HOSTS[1]))

    assert "outside this upgrade" in operator.go().err and not operator.serves(HOSTS[1])


@pytest.mark.parametrize("unit, service", [(HOSTS[1], "nova-compute"), (SECOND, "nova-conductor")])
def test_a_host_that_fails_in_the_unpin_is_named_as_out_of_service(cloud, unit, service):
    operator = cloud(computes=2)
    operator.go("--pause-after=computes")
    operator.cloud.break_service(unit, service)

    assert f"Out of service (unhealthy): {unit}\n" in operator.go().err


def test_a_controller_that_was_left_paused_on_new_packages_by_hand_is_to_be_synced_before_it_is_resumed(
    cloud,
):
    operator = cloud(computes=1)
    operator.run("pin-rpc")
    operator.run("pause", CONTROLLER)
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho")
    operator.tick()

    assert f"{operator.ours(CONTROLLER)} sync-schemas`, and only once that succeeds" in operator.go().err


@pytest.mark.parametrize(
    "action, unit, upgraded", [("pin-rpc", LEADER, 0), ("openstack-upgrade", HOSTS[1], 4)]
)
def test_stop_roll_is_heard_before_the_first_turn_and_in_the_last(cloud, action, unit, upgraded):
    operator = cloud(computes=2)
    operator.once(action, unit, lambda: operator.cloud.command_line.begin(["run", LEADER, "stop-roll"]))

    ended = operator.go()

    assert ended.err.startswith("nova-rpc-pin: stopped by stop-roll") and len(operator.upgraded()) == upgraded
    assert not any("unpin-rpc" in words for words in operator.station.calls) and operator.go().code == 0


def test_a_signal_during_the_operators_own_command_spares_the_host(cloud):
    operator = cloud(computes=1)

    def answer(_, of):
        if of["NOVA_RPC_PIN_UNIT"] == HOSTS[0]:
            os.kill(os.getpid(), signal.SIGTERM)
        return Reply(0, "", "")

    async def slowly(command, of, shell=operator.station.shell):
        reply = await shell(command, of)
        await asyncio.sleep(120)
        return reply

    operator.station.shell, operator.station.shell_answers = slowly, answer

    assert operator.go("--before-host=wait").code == 1 and HOSTS[0] not in operator.upgraded()


def test_hosts_that_were_put_back_after_a_failure_keep_to_the_budget_in_the_next_run(cloud):
    operator, out = cloud(), []
    with operator.cloud.failing(HOSTS[1], "apt-get"), operator.cloud.failing(HOSTS[2], "apt-get"):
        assert operator.go("--batch-size=2").code == 1
    operator.cloud.nova.disable(HOSTS[4], "for repairs")
    operator.tick()
    operator.station.observers.append(lambda _: out.append(len(operator.cloud.nova.disabled())))

    assert operator.go("--batch-size=2").code == 0 and max(out) == 2


def test_when_the_only_new_controller_dies_between_runs_its_advice_brings_the_old_one_back(cloud):
    operator = cloud(computes=1)
    operator.station.shell_answers = lambda *_: Reply(1, "", "")
    assert operator.go("--after-host=false").code == 1
    operator.cloud.power_off(CONTROLLER)
    operator.cloud.pass_time(900)

    ended = operator.go()
    do_as_it_says(operator, ended)

    assert f"Out of service (stopped): {SECOND}\n" in ended.err
    assert operator.go().code == 0 and operator.serves(SECOND)


def test_a_controller_that_dies_in_the_data_migrations_is_noticed_and_another_takes_them(cloud):
    operator = cloud(computes=1)
    operator.lead_from(HOSTS[0])
    operator.once("migrate-data", LEADER, lambda: operator.cloud.power_off(CONTROLLER))

    ended = operator.go()
    do_as_it_says(operator, ended)

    assert f"{CONTROLLER}: its Juju agent is lost" in ended.err and operator.go().code == 0


def test_a_haproxy_that_has_missed_the_take_over_is_put_right_by_the_next_run(cloud):
    operator = cloud(controllers=3, computes=1)
    operator.lead_from(HOSTS[0])
    operator.once("openstack-upgrade", CONTROLLER, lambda: operator.cloud.power_off(THIRD))
    assert f"{THIRD}: its Juju agent is lost" in operator.go().err
    operator.cloud.power_on(THIRD)
    operator.cloud.settle()

    assert operator.go().code == 0
    operator.assert_finished()


def test_a_host_that_dies_is_not_stopped_anyway(cloud):
    operator = cloud(computes=1)
    operator.lead_from(CONTROLLER)
    operator.once("drain-host", operator.ours(HOSTS[0]), lambda: operator.cloud.power_off(HOSTS[0]))

    assert f"{HOSTS[0]}: its Juju agent is lost" in operator.go(f"--restart-anyway={HOSTS[0]}").err


def test_a_compute_that_is_ahead_does_not_stand_in_for_the_canary(cloud):
    operator = cloud()
    assert operator.go("--pause-after=first").code == 1
    operator.upgrade(HOSTS[4])
    operator.cloud.break_service(HOSTS[0], "nova-compute")

    operator.go("--batch-size=2")

    assert operator.upgraded()[2:] == [HOSTS[0]]


def test_a_compute_that_its_operator_has_stopped_by_hand_is_upgraded_and_not_started(cloud):
    operator = cloud(computes=2)
    operator.cloud.machine(HOSTS[0]).systemd.systemctl(["stop", "nova-compute"])
    operator.cloud.settle()

    ended = operator.go()

    assert operator.upgraded()[2:] == [HOSTS[1], HOSTS[0]] and operator.starts(HOSTS[0], "gazpacho") == set()
    assert f"`juju run {HOSTS[0]} resume`" in ended.err


# Packages.


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_a_lone_controller_whose_apt_fails_is_put_back_without_the_policy_and_the_cause_is_given(cloud, juju):
    operator = cloud(controllers=1, computes=1, juju=juju)

    with operator.cloud.failing(CONTROLLER, "apt-get"):
        ended = operator.go()

    assert f"{CONTROLLER}: openstack-upgrade failed: E: You don't have enough" in ended.err
    assert operator.serves(CONTROLLER) and operator.cloud.read(CONTROLLER, POLICY) is None
    assert "No host is out of service." in ended.err and operator.cloud.nova.boot()
    assert operator.go().code == 0


def test_before_the_point_of_no_return_unpin_rpc_ends_a_failed_upgrade_and_restarts_nothing(cloud):
    operator = cloud(computes=1)
    with operator.cloud.failing(CONTROLLER, "apt-get"):
        assert operator.go().code == 1
    runs = operator.runs(*operator.principals())

    operator.run("unpin-rpc")

    assert operator.status() == "active: epoxy on 3 units, not pinned"
    assert operator.runs(*operator.principals()) == runs


def test_status_counts_neither_among_the_upgraded_nor_among_the_awaited_a_host_that_is_excluded(cloud):
    operator = cloud()
    operator.cloud.power_off(HOSTS[1])
    operator.configure(excluded_hosts=HOSTS[1])

    operator.go("--pause-after=canary")
    operator.tick()

    assert f"3/6 run gazpacho; waiting for {HOSTS[2]} and 2 more" in operator.status()


def test_a_policy_of_the_operators_own_stays(cloud):
    operator = cloud(computes=1)
    operator.cloud.write(HOSTS[0], POLICY, "#!/bin/sh\n# nova-compute is ours to start\nexit 0\n")

    assert operator.go().code == 0 and operator.cloud.read(HOSTS[0], POLICY)


def test_each_host_whose_apt_fails_has_its_own_cause_and_is_back_in_service(cloud):
    operator = cloud()
    for unit in HOSTS[1:3]:
        operator.cloud.machine(unit).failing.add("apt-get")

    ended = operator.go("--batch-size=2")

    for unit in HOSTS[1:3]:
        assert f"{unit}: openstack-upgrade failed: E: You don't have enough free space" in ended.err
    assert all(map(operator.serves, HOSTS)) and f"--skip={HOSTS[1]},{HOSTS[2]}" in ended.err


def test_an_old_controller_whose_apt_fails_stays_out_beside_a_new_one(cloud):
    operator = cloud(computes=1)
    operator.cloud.machine(SECOND).failing.add("apt-get")

    ended = operator.go()

    assert f"Out of service (stopped): {SECOND}\n" in ended.err and operator.serves(CONTROLLER)


def test_an_upgrade_that_completes_and_does_nothing_stops_it_at_the_canary(cloud):
    operator = cloud()
    old = {"openstack-origin": operator.cloud.origin("epoxy")}
    operator.once("openstack-upgrade", HOSTS[0], lambda: operator.cloud.model.configure("nova-compute", old))

    ended = operator.go()

    assert ended.code == 1 and f"{HOSTS[0]} has epoxy installed, and not gazpacho" in ended.err
    assert operator.upgraded()[2:] == [HOSTS[0]] and operator.serves(HOSTS[0])


def test_a_first_controller_that_does_not_come_back_leaves_the_others_serving(cloud):
    operator = cloud()
    operator.cloud.break_service(CONTROLLER, "nova-scheduler")

    ended = operator.go()

    assert ended.code == 1 and CONTROLLER in ended.err and operator.serves(SECOND)
    assert list(operator.cloud.machine(SECOND).haproxy.states) == ["nova-cloud-controller-0"]


def test_a_stock_resume_that_fails_over_a_subordinates_service_does_not_fail_a_healthy_host(cloud):
    operator = cloud(computes=1)

    def resume_and_fail():
        operator.run("resume", HOSTS[0])
        task = {
            "status": "failed",
            "message": "Couldn't resume: Services not running: ceilometer-agent-compute",
        }
        return Reply(0, json.dumps({HOSTS[0]: task}), "")

    operator.once("resume", HOSTS[0], resume_and_fail)

    assert operator.go().code == 0


def test_no_password_of_a_mirror_is_shown(cloud):
    operator = cloud(computes=1)
    stderr = "E: Failed to fetch https://nova:s3cret@mirror.example/pool/nova.deb  401 Unauthorized\n"
    task = {"status": "failed", "results": {"traceback": "CalledProcessError", "stderr": stderr}}
    operator.once("openstack-upgrade", HOSTS[0], lambda: Reply(0, json.dumps({HOSTS[0]: task}), ""))

    ended = operator.go()

    assert "https://mirror.example/pool" in ended.err
    assert "s3cret" not in ended.out + ended.err + operator.status() + operator.logs()


def test_a_host_whose_last_actions_have_crashed_is_not_taken_to_be_in_service(cloud):
    operator = cloud(controllers=1, computes=2)
    ours, crashed = operator.ours("nova-compute/0"), []

    def crash_after_the_work(words):
        if ours not in words or not (crashed or "drain-host" in words):
            return None
        crashed.append(operator.cloud.command_line(words))
        return Reply(1, json.dumps({ours: {"status": "failed", "message": "exit status 137"}}), "")

    operator.station.observers.append(crash_after_the_work)
    ended = operator.go()

    assert not operator.serves("nova-compute/0")
    assert "Out of service (in mid-turn): nova-compute/0" in ended.err
