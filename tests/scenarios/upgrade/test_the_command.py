"""`nova-rpc-pin upgrade` on a simulated cloud."""

import io
import json
import os
import signal

import pytest
from rich.console import Console

from nova_rpc_pin.cli.upgrade import command
from nova_rpc_pin.cli.upgrade.bars import Bars
from nova_rpc_pin.cli.upgrade.client import Juju, Reply, Stopped
from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.plan.steps import Action
from rigs.operator import CONTROLLER
from rigs.workstation import Killed, SimulatedWorkstation

GO = ("--to=gazpacho", "--yes")
HOSTS = [f"nova-compute/{number}" for number in range(5)]


@pytest.fixture
def cloud(deployed):
    """The operator, with their `station`."""

    def start(**how):
        operator = deployed(**{"controllers": 2, "computes": 5, "options": {"health_timeout": 10}, **how})
        operator.station = SimulatedWorkstation(operator.cloud)
        return operator

    return start


def assert_finished(operator, release="gazpacho"):
    cloud, units = operator.cloud, operator.principals()
    services = [service for unit in units for service in cloud.services(unit).values()]
    assert {(service.release, service.masked) for service in services} == {(release, False)}
    assert operator.pins() == {None} and operator.in_force() == {str(BY_NAME[release].compute_rpc)}
    assert not any(cell.has_old_data() for cell in cloud.databases.cells.values())
    assert not any(cloud.machine(unit).haproxy.states for unit in operator.principals("nova-cloud"))


def upgraded_together(operator):
    calls = (words for words in operator.station.calls if "openstack-upgrade" in words)
    return [[word for word in words if "/" in word and "=" not in word] for words in calls]


def once(operator, action, unit, then):
    """Just before the first such call."""

    def observe(words):
        if action in words and unit in words:
            operator.station.observers.remove(observe)
            return then()
        return None

    operator.station.observers.append(observe)


def kill():
    raise Killed


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_it_takes_controllers_one_at_a_time_then_a_canary_then_waves_inside_a_zone(cloud, juju):
    operator = cloud(zones=2, juju=juju)

    ended = operator.station.upgrade(*GO, "--batch-size=2")

    assert (ended.code, ended.err) == (0, "")
    assert upgraded_together(operator) == [
        *([CONTROLLER], ["nova-cloud-controller/1"]),
        *([HOSTS[0]], [HOSTS[2], HOSTS[4]], [HOSTS[1], HOSTS[3]]),
    ]
    assert_finished(operator)
    assert operator.cloud.nova.disabled() == {}
    summary = ended.out.rpartition("\n\n")[2].splitlines()
    assert summary[0].startswith("Nova in stand-in:admin/") and len(summary) == 10
    assert summary[5].endswith(
        "epoxy to gazpacho: nova-compute in zone zone1, 2 units: nova-compute/2 nova-compute/4"
    )


def test_it_runs_the_very_actions_that_it_has_shown(cloud):
    operator = cloud(controllers=3, computes=2)

    shown = operator.station.upgrade(*GO).out.splitlines()

    planned = [line.split()[3:] for line in shown if line.startswith("juju run ")]
    own = {"rpc-status", "upgrade-lease"}
    ran = [words[4:] for words in operator.station.calls if words[0] == "run" and not own & {*words}]
    assert [
        [word for word in words if not word.startswith(("wait=", "pause-after="))] for words in ran
    ] == planned


def test_it_points_an_application_at_the_target_though_one_of_its_hosts_is_ahead(cloud):
    operator = cloud(computes=2)
    operator.cloud.machine(HOSTS[0]).apt.upgrade("gazpacho")
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho")
    operator.cloud.machine(CONTROLLER).databases.api.sync(operator.cloud.archive["gazpacho"])
    operator.run("pin-rpc")

    ended = operator.station.upgrade(*GO)

    assert ended.code == 0, ended.err


def test_a_leader_that_cannot_renew_the_lease_does_not_strand_a_wave(cloud):
    operator = cloud(computes=2)
    refusal = Reply(1, "", "ERROR could not determine leader\n")

    def lose_the_leader():
        operator.cloud.world.now += 30
        operator.station.observers.append(lambda words: refusal if "upgrade-lease" in words else None)

    once(operator, "pause", HOSTS[0], lose_the_leader)
    operator.station.upgrade(*GO)

    assert operator.cloud.services(HOSTS[0])["nova-compute"].release == "gazpacho"
    assert operator.cloud.nova.disabled() == {}


def test_ironic_and_cells_go_first_through_two_hops(cloud):
    operator = cloud(release="yoga", target="antelope", computes=1, cell2_computes=1, ironic_conductors=2)

    ended = operator.station.upgrade("--to=2023.1", "--yes")

    assert ended.code == 0 and "Then likewise to antelope." in ended.out
    order = [units[0].partition("/")[0] for units in upgraded_together(operator)]
    assert order == 2 * [
        *("ironic-conductor", "ironic-conductor", "ironic-api", "nova-cell-controller-cell2"),
        *("nova-cloud-controller", "nova-cloud-controller", "nova-compute", "nova-compute-cell2"),
    ]
    assert_finished(operator, "antelope")


def test_a_dry_run_and_a_run_with_nothing_left_change_nothing(cloud):
    operator = cloud(computes=1)

    def changes():
        reads = {"version", "switch", "status", "rpc-status"}
        return [words for words in operator.station.calls if not reads & {*words}]

    assert (
        "openstack-upgrade" in operator.station.upgrade("--to=gazpacho", "--dry-run").out and changes() == []
    )
    operator.station.upgrade(*GO)
    operator.station.calls.clear()
    again = operator.station.upgrade(*GO)
    assert again.code == 0 and "No step remains." in again.out and changes() == []


@pytest.mark.parametrize("answer, code", [("y\n", 0), ("\n", 1), ("", 1)])
def test_it_asks_once(cloud, monkeypatch, answer, code):
    operator, typed = cloud(computes=1), io.StringIO(answer)
    monkeypatch.setattr(typed, "isatty", lambda: True)
    monkeypatch.setattr("sys.stdin", typed)

    ended = operator.station.upgrade("--to=gazpacho")

    assert (ended.code, ended.out.count("[y/N]"), bool(upgraded_together(operator))) == (code, 1, not code)


def test_a_busy_host_goes_last_and_its_operation_is_unharmed(cloud):
    operator, begun = cloud(), []
    operations = operator.cloud.operations
    once(
        operator,
        "drain-host",
        operator.ours(HOSTS[1]),
        lambda: begun.append(operations.begin("snapshot", HOSTS[1], seconds=400)),
    )

    ended = operator.station.upgrade(*GO, "--batch-size=2")

    assert ended.code == 0 and not begun[0].ruined
    assert upgraded_together(operator)[2:] == [[HOSTS[0]], [HOSTS[2]], [HOSTS[3], HOSTS[4]], [HOSTS[1]]]


def test_a_host_that_stays_busy_stops_it_at_the_end_and_stays_in_service(cloud):
    operator = cloud()
    stuck = operator.cloud.operations.begin("snapshot", HOSTS[0])

    ended = operator.station.upgrade(*GO)

    assert ended.code == 1 and f"{HOSTS[0]} with {stuck}" in ended.err
    assert upgraded_together(operator)[2:] == [[host] for host in HOSTS[1:]]
    assert operator.cloud.nova.disabled() == {} and operator.in_force() == {"6.4"}
    stuck.finish()
    assert operator.station.upgrade(*GO).code == 0


def test_what_the_operator_disabled_stays_so(cloud):
    operator = cloud(computes=2)
    operator.run("disable", HOSTS[0])

    assert operator.station.upgrade(*GO).code == 0

    assert_finished(operator)
    assert operator.cloud.nova.disabled() == {HOSTS[0]: None}


def test_an_upgrade_that_completes_and_does_nothing_stops_it_at_the_canary(cloud):
    operator = cloud()
    old = {"openstack-origin": operator.cloud.origin("epoxy")}
    once(operator, "openstack-upgrade", HOSTS[0], lambda: operator.cloud.model.configure("nova-compute", old))

    ended = operator.station.upgrade(*GO)

    assert ended.code == 1 and f"{HOSTS[0]} has epoxy installed, and not gazpacho" in ended.err
    assert ended.err.count("\n") == 1 and upgraded_together(operator)[2:] == [[HOSTS[0]]]


def test_an_unhealthy_host_stops_it_while_the_rest_of_its_wave_finishes(cloud):
    operator = cloud()
    operator.cloud.break_service(HOSTS[1], "nova-compute")

    ended = operator.station.upgrade(*GO, "--batch-size=2")

    assert ended.code == 1 and f"{HOSTS[1]} is not running nova-compute" in ended.err
    assert list(operator.cloud.nova.disabled()) == [HOSTS[1]] and len(upgraded_together(operator)) == 4
    operator.cloud.repair_service(HOSTS[1], "nova-compute")
    operator.run("resume", HOSTS[1])
    assert operator.station.upgrade(*GO).code == 0 and operator.cloud.nova.disabled() == {}
    assert_finished(operator)


def test_a_first_controller_that_does_not_come_back_leaves_the_others_serving(cloud):
    operator = cloud()
    operator.cloud.break_service(CONTROLLER, "nova-scheduler")

    ended = operator.station.upgrade(*GO)

    assert ended.code == 1 and CONTROLLER in ended.err
    assert all(service.active for service in operator.cloud.services("nova-cloud-controller/1").values())
    assert list(operator.cloud.machine("nova-cloud-controller/1").haproxy.states) == [
        "nova-cloud-controller-0"
    ]


def test_when_nova_cannot_say_whether_a_wave_is_busy_it_goes_back_into_service(cloud):
    operator = cloud()
    hung = operator.cloud.machine(HOSTS[2]).hung
    once(operator, "drain-host", operator.ours(HOSTS[2]), lambda: hung.add("ask_nova.py"))
    once(operator, "enable-host", operator.ours(HOSTS[2]), hung.clear)

    ended = operator.station.upgrade(*GO, "--batch-size=2")

    assert ended.code == 1 and f"Nova cannot say whether {HOSTS[2]} is busy" in ended.err
    assert operator.cloud.nova.disabled() == {} and len(upgraded_together(operator)) == 3


def test_a_failed_check_changes_nothing(cloud):
    operator = cloud()
    operator.cloud.unmap(HOSTS[3])
    operator.tick()

    ended = operator.station.upgrade(*GO)

    assert ended.code == 1 and "run discover-hosts" in ended.err and operator.pins() == {None}


def test_pause_after_never_leaves_the_controllers_half_done(cloud):
    operator, waves = cloud(computes=2), []

    while (ended := operator.station.upgrade(*GO, "--pause-after=each")).code:
        assert "paused after" in ended.err and operator.cloud.nova.disabled() == {}
        waves.append(len(upgraded_together(operator)))

    assert waves == [2, 3, 4, 4, 4, 4]  # The last three are the unpin's.
    assert_finished(operator)


@pytest.mark.parametrize(
    "action, unit", [("pause", HOSTS[1]), ("pause", CONTROLLER), ("rpc-status", "page=1")]
)
def test_ctrl_c_lets_the_wave_finish_and_says_how_to_go_on(cloud, action, unit):
    operator = cloud()

    def arm():
        once(operator, action, unit, lambda: os.kill(os.getpid(), signal.SIGINT))

    once(operator, "unpin-rpc" if action == "rpc-status" else "pin-rpc", "nova-rpc-pin/leader", arm)

    ended = operator.station.upgrade(*GO, "--batch-size=2")
    operator.cloud.settle()

    assert ended.code == 1 and "interrupted" in ended.err and "run the same command" in ended.err
    assert len(upgraded_together(operator)) == {HOSTS[1]: 4, CONTROLLER: 2, "page=1": 5}[unit]
    assert all(s.active for each in operator.principals() for s in operator.cloud.services(each).values())
    assert operator.cloud.nova.disabled() == {} and "not pinned" not in operator.status()
    assert operator.station.upgrade(*GO).code == 0


def test_a_second_run_refuses_while_the_first_is_alive_and_takes_over_once_it_is_dead(cloud):
    operator = cloud()
    other = SimulatedWorkstation(operator.cloud)
    once(operator, "openstack-upgrade", HOSTS[1], kill)
    assert operator.station.upgrade(*GO).code is None
    renewal = next(words for words in operator.station.calls if "upgrade-lease" in words)

    other.observers.append(lambda _: operator.cloud.command_line(renewal) and None)
    refused = other.upgrade(*GO)
    assert refused.code == 1 and "another upgrade of this cloud is under way: run-" in refused.err
    assert not any("openstack-upgrade" in words for words in other.calls)

    other.observers.clear()
    assert other.upgrade(*GO).code == 0 and operator.cloud.nova.disabled() == {}
    assert_finished(operator)


# Whoever asks Juju for JSON gets an empty document beside any error.
LOST = Reply(
    1, "{}\n", "ERROR unable to connect to API: dial tcp 192.0.2.1:17070: connect: connection refused\n"
)


def test_a_passing_error_is_tried_again_and_a_lasting_one_ends_it_in_one_line(cloud):
    operator = cloud(computes=2)
    once(operator, "resume", HOSTS[0], lambda: LOST)
    once(operator, "resume", HOSTS[1], lambda: operator.station.observers.append(lambda _: LOST) or LOST)

    ended = operator.station.upgrade(*GO)

    assert operator.cloud.services(HOSTS[0])["nova-compute"].active
    assert ended.code == 1 and ended.err.count("\n") == 1 and "unable to connect to API" in ended.err


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
@pytest.mark.parametrize("units", [["nova-compute/9"], [HOSTS[0], "nova-compute/9"]], ids=["all", "some"])
def test_it_gives_jujus_reason_for_an_action_that_was_never_queued(cloud, juju, units):
    client = Juju(cloud(computes=1, juju=juju).station, None, print)

    try:
        *others, fault = (
            answer.fault for answer in client.run(Action("instance-count", tuple(units))).values()
        )
    except Stopped as error:
        others, fault = [], str(error)

    assert 'unit "nova-compute/9" not found' in fault and others == [""] * (len(units) - 1)


def test_a_controller_whose_status_hides_its_pause_is_resumed_by_the_next_run(cloud):
    operator = cloud(computes=1)
    once(operator, "resume", CONTROLLER, kill)
    assert operator.station.upgrade(*GO).code is None
    assert operator.cloud.model.unit(CONTROLLER).status.message == "Running nova db migration"

    assert operator.station.upgrade(*GO).code == 0
    assert_finished(operator)


def schemas_of_new_conductors(operator):
    """From now on, each time that an upgraded conductor starts: the releases that the schemas are of."""
    cloud, seen = operator.cloud, []

    def note(effect):
        is_a_conductors_start = (effect.kind, effect.subject) == ("start", "nova-conductor")
        if is_a_conductors_start and effect.machine.apt.installed["nova"].name == "gazpacho":
            seen.append({each.schema for each in (cloud.databases.api, cloud.cell("cell1"))})

    cloud.world.observers.append(note)
    return seen


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
@pytest.mark.parametrize("command", ["nova-manage db sync", "nova-manage api_db sync"])
def test_no_new_conductor_starts_until_a_sync_that_has_failed_has_been_made_up(cloud, command, juju):
    operator = cloud(computes=1, juju=juju)
    seen = schemas_of_new_conductors(operator)

    with operator.cloud.failing(CONTROLLER, command):
        assert [operator.station.upgrade(*GO).code for _ in range(2)] == [1, 1]
        assert operator.cloud.services("nova-cloud-controller/1")["nova-conductor"].active

    assert operator.station.upgrade(*GO).code == 0
    assert seen and all(schemas == {BY_NAME["gazpacho"].number} for schemas in seen)


def test_a_controller_that_its_operator_has_resumed_after_a_failed_sync_takes_over_only_once_synced(cloud):
    operator = cloud(computes=1)
    with operator.cloud.failing(CONTROLLER, "nova-manage db sync"):
        assert operator.station.upgrade(*GO).code == 1
        operator.run("resume", CONTROLLER)

        assert operator.station.upgrade(*GO).code == 1
        assert operator.cloud.services("nova-cloud-controller/1")["nova-conductor"].active

    assert operator.station.upgrade(*GO).code == 0
    assert operator.cloud.cell("cell1").schema == BY_NAME["gazpacho"].number


def test_the_schemas_are_synced_though_the_principals_leader_moves_and_its_action_syncs_nothing(cloud):
    operator = cloud(computes=1)
    seen = schemas_of_new_conductors(operator)
    once(operator, "openstack-upgrade", CONTROLLER, lambda: operator.cloud.elect("nova-cloud-controller/1"))

    assert operator.station.upgrade(*GO).code == 0
    assert seen and all(schemas == {BY_NAME["gazpacho"].number} for schemas in seen)


@pytest.mark.parametrize("refreshing, code", [({"upgrading-from": "ch:amd64/nova-compute-1"}, 0), ({}, 1)])
def test_an_agent_that_fails_while_juju_fetches_its_new_charm_is_waited_for(cloud, refreshing, code):
    """Juju 3 tells the agents of a refresh before its controller has the charm, and they fail until it does."""
    operator, looks = cloud(computes=1), [1, 2]

    def while_fetching(words):
        if words[0] != "status" or not looks:
            return None
        looks.pop()
        status = json.loads(operator.cloud.command_line(words).stdout)
        failed = {"juju-status": {"current": "failed", "message": "resolver loop error"}, **refreshing}
        status["applications"]["nova-compute"]["units"][HOSTS[0]].update(failed)
        return Reply(0, json.dumps(status), "")

    once(operator, "config", "nova-compute", lambda: operator.station.observers.append(while_fetching))

    assert operator.station.upgrade(*GO).code == code


def test_a_wrong_model_is_bad_input(cloud):
    with pytest.raises(InputError, match="model stand-in:admin/other not found"):
        cloud(computes=1).station.upgrade(*GO, "--model=other")


def test_without_the_charm_it_says_so(stock):
    ended = SimulatedWorkstation(stock().cloud).upgrade(*GO)

    assert (ended.code, ended.out) == (1, "") and "charm is not deployed" in ended.err


def test_it_stops_before_a_hop_that_needs_another_ubuntu(cloud):
    operator = cloud(release="xena", target="zed", series="focal", computes=1)

    ended = operator.station.upgrade("--to=zed", "--yes")

    assert ended.code == 1 and "upgrade Ubuntu to 22.04 first" in ended.err and "plan --to zed" in ended.err
    assert_finished(operator, "yoga")


def test_it_waits_for_keystone_and_goes_on_once_that_is_done(cloud):
    operator, keystone = cloud(computes=1), ["27.0.0"]

    def with_keystone(words):
        if words[0] != "status":
            return None
        app = f'"identity": {{"charm": "keystone", "version": "{keystone[0]}", "units": {{"identity/0": {{}}}}}}, '
        status = operator.cloud.command_line(words).stdout
        return Reply(0, status.replace('"applications": {', f'"applications": {{{app}'), "")

    operator.station.observers.append(with_keystone)

    ended = operator.station.upgrade(*GO)
    assert ended.code == 1 and "Upgrade identity to gazpacho" in ended.err and operator.pins() == {None}
    keystone[0] = "29.0.0"
    assert operator.station.upgrade(*GO).code == 0


def test_a_unit_that_it_cannot_upgrade_is_refused_before_anything_changes(stock):
    operator = stock(examples=1)
    operator.deploy()
    operator.integrate("nova-example:member", "nova-rpc-pin:coordinator")
    operator.cloud.settle()

    ended = SimulatedWorkstation(operator.cloud).upgrade(*GO)

    assert ended.code == 1 and "nova-example/0 is in another model, or is of no stock charm" in ended.err


def test_on_a_terminal_each_phase_and_zone_has_a_bar(cloud, monkeypatch):
    operator, console = cloud(zones=2), Console(file=io.StringIO(), width=120)
    bars = Bars(operator.station.now, console)
    monkeypatch.setattr(command, "_display", lambda _: bars)

    def photograph():
        with console.capture() as capture:
            console.print(bars.picture())
        shown.extend(
            " ".join(line.replace("━", "").replace("╸", "").split()) for line in capture.get().splitlines()
        )

    shown = []
    once(operator, "openstack-upgrade", HOSTS[2], photograph)

    assert operator.station.upgrade(*GO, "--batch-size=2").code == 0
    assert shown[0].startswith("epoxy to gazpacho, about 0:0") and shown[1:] == [
        "archive, check-cloud, pin 1/1",
        "nova-cloud-controller 2/2",
        "nova-compute in zone zone1 1/3",
        "nova-compute in zone zone2 0/2",
        "unpin 0/1",
        "migrate-data 0/1",
        "upgrade: nova-compute/2, nova-compute/4",
    ]
