"""The flags with which an operator fits an upgrade to their own windows and checks, and what they read meanwhile."""

import datetime
import json

import pytest

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from nova_rpc_pin.errors import InputError
from rigs.operator import CONTROLLER

HOSTS = [f"nova-compute/{number}" for number in range(5)]


def at(operator, seconds):
    moment = datetime.datetime.fromtimestamp(operator.cloud.world.now + seconds, datetime.timezone.utc)
    return f"{moment:%Y-%m-%dT%H:%M:%S}Z"


@pytest.mark.parametrize(
    "flags, taken",
    [
        (["--only=zone2"], HOSTS[1::2]),
        (["--only", f" {HOSTS[3]}*, Nova-Compute-4"], [HOSTS[4], HOSTS[3]]),
        (["--only=nova-compute", "--skip=zone1", f"--skip={HOSTS[1]}"], [HOSTS[3]]),
        (["--only=nova-cloud-controller"], []),
    ],
)
def test_it_takes_the_controllers_and_just_the_computes_that_are_chosen_and_keeps_the_pin(
    cloud, flags, taken
):
    operator = cloud(zones=2)

    ended = operator.go(*flags)
    operator.cloud.settle()

    assert operator.upgraded()[2:] == taken and ended.code == 1 and "the pin stays on" in ended.err
    assert operator.status().startswith("active") and "the upgrade is paused" in operator.status()
    assert operator.go().code == 0


@pytest.mark.parametrize(
    "flag, cause",
    [
        ("--skip=nova-compute/9", "matches no compute in this model"),
        (f"--skip={CONTROLLER}", "the control plane cannot be left out"),
        ("--only=zone9", "is not a Nova unit, host, application or zone"),
        ("--only= ,", "names nothing"),
        ("--restart-anyway=$(reboot)", "matches no compute in this model"),
        ("--until=tonight", "is not a time"),
        ("--until=25:00", "is not a time"),
        ("--until=2020-01-01T00:00Z", "has passed"),
        ("--max-failures=-1", "is not a count"),
    ],
)
def test_a_choice_that_cannot_be_meant_changes_nothing(cloud, flag, cause):
    operator = cloud(computes=1)

    with pytest.raises(InputError, match=cause):
        operator.go(flag)

    assert operator.pins() == {None}


def test_no_host_begins_that_would_end_after_the_given_time(cloud):
    operator = cloud()
    operator.station.upgrade_seconds = lambda _: 500
    end = operator.cloud.world.now + 2400

    ended = operator.go(f"--until={at(operator, 2400)}")

    assert len(operator.upgraded()) == 4 and operator.cloud.world.now < end and "after --until" in ended.err
    assert "same command" not in ended.err and all(map(operator.serves, HOSTS))


@pytest.mark.parametrize("seconds_ago", [300, 3 * 3600])
def test_a_time_of_day_that_has_just_passed_is_not_taken_for_tomorrow(cloud, seconds_ago):
    operator = cloud(computes=1)

    with pytest.raises(InputError, match="has passed"):
        operator.go(f"--until={at(operator, -seconds_ago)[11:16]}Z")

    assert operator.go(f"--until={at(operator, 19 * 3600)[11:16]}Z").code == 0


def test_hosts_that_failed_before_they_were_touched_get_a_canary_in_the_next_run(cloud):
    operator = cloud(controllers=1, computes=8)
    operator.station.shell_answers = lambda _, of: Reply(int("compute" in of["NOVA_RPC_PIN_UNIT"]), "", "")
    assert operator.go("--before-host=silence", "--max-failures=3", "--batch-size=4").code == 1
    operator.cloud.settle()

    operator.go("--pause-after=canary", "--batch-size=4")

    assert len(operator.upgraded()) == 2


def test_the_controllers_are_not_begun_unless_all_of_them_fit(cloud):
    operator = cloud()

    assert operator.go(f"--until={at(operator, 900)[11:16]}Z").code == 1 and operator.upgraded() == []


@pytest.mark.parametrize("auto_unpin", [False, True])
def test_it_can_stop_before_the_unpin(cloud, auto_unpin):
    operator = cloud({"auto_unpin": auto_unpin}, computes=2)

    ended = operator.go("--pause-after=computes")
    operator.tick()

    assert "run the command without --pause-after" in ended.err
    assert operator.status() == "active: all 4 units run gazpacho: run unpin-rpc" and operator.go().code == 0


def test_the_operators_commands_run_before_a_host_is_drained_and_once_it_is_back(cloud):
    operator, seen = cloud(controllers=1, computes=1), []

    def answer(command, of):
        unit = of["NOVA_RPC_PIN_UNIT"]
        release = operator.cloud.machine(unit).apt.installed["nova"].name
        seen.append((command, of["NOVA_RPC_PIN_HOST"], release, operator.serves(unit)))
        return Reply(0, "", "")

    operator.station.shell_answers = answer

    assert operator.go("--before-host=silence", "--after-host=check").code == 0
    assert seen == [
        (command, host, release, True)
        for host in ("nova-cloud-controller-0", "nova-compute-0")
        for command, release in (("silence", "epoxy"), ("check", "gazpacho"))
    ]


@pytest.mark.parametrize(
    "flag, upgraded, state", [("--before-host", 2, "No host is"), ("--after-host", 3, "(drained)")]
)
def test_their_failure_is_the_hosts_and_the_next_run_asks_again(cloud, flag, upgraded, state):
    operator = cloud()
    failure = Reply(3, "", "ping: guest 7 does not answer\n")
    operator.station.shell_answers = lambda _, of: (
        failure if of["NOVA_RPC_PIN_UNIT"] == HOSTS[0] else Reply(0, "", "")
    )

    for _ in range(2):
        ended = operator.go(f"{flag}=check")
        assert (
            f"{HOSTS[0]}: {flag} exited 3: ping: guest 7 does not answer" in ended.err and state in ended.err
        )
        assert len(operator.upgraded()) == upgraded

    assert operator.go().code == 0 and operator.cloud.nova.disabled() == {}


def test_every_controller_is_announced_while_it_still_serves_and_can_veto_the_take_over(cloud):
    operator, seen = cloud(controllers=3, computes=1), []
    last = "nova-cloud-controller/2"

    def answer(_, of):
        seen.append(operator.serves(of["NOVA_RPC_PIN_UNIT"]))
        return Reply(int(len(seen) == 3), "", "")

    operator.station.shell_answers = answer

    vetoed = operator.go("--before-host=silence")
    assert f"--before-host for {last} exited 1" in vetoed.err and "No host is out" in vetoed.err
    assert operator.go("--before-host=silence").code == 0 and seen == 7 * [True]


def test_a_stop_names_each_busy_or_failed_host_and_those_that_are_left_silenced(cloud):
    operator = cloud(computes=3)
    operator.cloud.operations.begin("snapshot", HOSTS[1])
    operator.cloud.machine(HOSTS[2]).failing.add("apt-get")

    said = operator.go("--max-failures=1", "--before-host=silence", "--after-host=unsilence").err

    assert f"{HOSTS[2]}: openstack-upgrade failed" in said and f"{HOSTS[1]} is still busy with" in said
    assert f"--restart-anyway={HOSTS[1]}" in said and f"has not, for: {HOSTS[1]} {HOSTS[2]}\n" in said


def test_the_unpin_does_not_restart_an_upgraded_host_that_is_left_out(cloud):
    operator = cloud(computes=2)
    operator.go("--pause-after=computes")
    runs = operator.runs(HOSTS[1])

    ended = operator.go(f"--skip={HOSTS[1]}")

    assert f"the pin stays on, since {HOSTS[1]} was left out" in ended.err and operator.runs(HOSTS[1]) == runs


def test_what_is_left_out_is_named_before_it_advises_to_give_up_a_dead_host(cloud):
    operator = cloud(zones=2)
    operator.cloud.power_off(HOSTS[1])

    said = operator.go("--only=zone1").err

    assert f"since {HOSTS[3]} was left out" in said and "excluded-hosts" not in said
    assert f"Out of service (lost): {HOSTS[1]}" in said


def test_a_summary_of_at_most_ten_lines_comes_first_and_each_host_has_its_number_and_an_estimate(cloud):
    operator = cloud(computes=8, zones=2)
    operator.cloud.nova.disable(HOSTS[3], "for repairs")
    operator.tick()

    lines = operator.go("--batch-size=4", "--skip=nova-compute/7").out.splitlines()

    summary = lines[: next(at for at, line in enumerate(lines) if "Upgrading from" in line)]
    assert 7 <= len(summary) <= 10 and f"Not serving:   {HOSTS[3]}." in "\n".join(summary)
    begun = [line for line in lines if "  Host " in line]
    assert [line.split()[3:6] for line in begun] == [[str(number), "of", "9:"] for number in range(1, 10)]
    assert all(line.endswith("is left, including the unpin.") for line in begun[1:])


def test_in_json_every_line_is_one_event_and_the_last_says_how_it_ended(cloud):
    operator = cloud(computes=2)
    operator.cloud.break_service(HOSTS[1], "nova-compute")

    events = [json.loads(line) for line in operator.go("--format=json").out.splitlines()]

    assert all({"time", "event", "message"} <= event.keys() for event in events)
    assert [event["unit"] for event in events if event["event"] == "host-done"][-1] == HOSTS[0]
    assert (events[-1]["event"], events[-1]["out_of_service"]) == ("stopped", {HOSTS[1]: "stopped"})
    operator.cloud.repair_service(HOSTS[1], "nova-compute")
    assert json.loads(operator.go("--format=json").out.splitlines()[-1])["event"] == "finished"


def test_a_terminal_that_vanishes_at_the_question_is_a_no(cloud, monkeypatch):
    def vanished(_):
        raise OSError(5, "Input/output error")

    operator = cloud(computes=1)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", vanished)

    assert operator.station.upgrade("--to=gazpacho").err == "nova-rpc-pin: nothing was changed\n"
