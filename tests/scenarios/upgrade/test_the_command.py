"""`nova-rpc-pin upgrade` on a simulated cloud."""

import io
import json

import pytest
from rich.console import Console

from nova_rpc_pin.cli.upgrade import command
from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from nova_rpc_pin.cli.upgrade.telling.bars import Bars
from nova_rpc_pin.errors import InputError
from rigs.operator import CONTROLLER
from rigs.workstation import SimulatedWorkstation

GO = ("--to=gazpacho", "--yes")
HOSTS = [f"nova-compute/{number}" for number in range(5)]


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_it_takes_controllers_one_at_a_time_then_a_canary_then_waves_inside_a_zone(cloud, juju):
    operator = cloud(zones=2, juju=juju)

    ended = operator.station.upgrade(*GO, "--batch-size=2")

    assert (ended.code, ended.err) == (0, "")
    order = operator.upgraded()
    assert order[:3] == [CONTROLLER, "nova-cloud-controller/1", HOSTS[0]]
    assert (sorted(order[3:5]), sorted(order[5:])) == (HOSTS[2::2], HOSTS[1::2])
    operator.assert_finished()
    assert operator.cloud.nova.disabled() == {}
    summary = ended.out.rpartition("\n\n")[2].splitlines()
    assert summary[0].startswith("Nova in stand-in:admin/") and len(summary) == 10
    assert summary[4].endswith(
        "epoxy to gazpacho: nova-compute in zone zone2, 2 units: nova-compute/1 nova-compute/3"
    )


def test_it_runs_the_very_actions_that_the_plan_shows(cloud):
    operator = cloud(controllers=3, computes=2)
    shown = operator.station.upgrade("--to=gazpacho", "--dry-run").out.splitlines()

    operator.go()

    planned = []
    for words in (line.split()[3:] for line in shown if line.startswith("juju run ")):
        units = [word for word in words if "/" in word and "=" not in word]
        planned += [[unit, *words[len(units) :]] for unit in units]
    # The plan holds the computes again before their refresh, and a run that has done so need not.
    del planned[
        (again := max(at for at, words in enumerate(planned) if "hold-restarts" in words)) - 1 : again + 1
    ]
    own = {"rpc-status", "upgrade-lease"}
    ran = [words[4:] for words in operator.station.calls if words[0] == "run" and not own & {*words}]
    ran = [
        [word for word in words if not word.startswith(("wait=", "pause-after=", "max-"))] for words in ran
    ]
    # Before the unpin it makes sure of the schemas again, and of each of three APIs in each haproxy.
    assert [ran.pop(-12)[1], *(ran.pop(-3)[1] for _ in range(9))] == ["sync-schemas", *9 * ["enable-host"]]
    assert sorted(ran) == sorted(planned) and [words[1:] for words in ran] == [words[1:] for words in planned]


def test_it_points_an_application_at_the_target_though_one_of_its_hosts_is_ahead(cloud):
    operator = cloud(computes=2)
    operator.cloud.machine(HOSTS[0]).apt.upgrade("gazpacho")
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho")
    operator.cloud.machine(CONTROLLER).databases.api.sync(operator.cloud.archive["gazpacho"])
    operator.run("pin-rpc")

    ended = operator.station.upgrade(*GO)

    assert ended.code == 0, ended.err


def test_ironic_and_cells_go_first_through_two_hops(cloud):
    operator = cloud(release="yoga", target="antelope", computes=1, cell2_computes=1, ironic_conductors=2)

    ended = operator.station.upgrade("--to=2023.1", "--yes")

    assert ended.code == 0 and "It then goes on to antelope." in ended.out
    order = [unit.partition("/")[0] for unit in operator.upgraded()]
    assert order == 2 * [
        *("ironic-conductor", "ironic-conductor", "ironic-api", "nova-cell-controller-cell2"),
        *("nova-cloud-controller", "nova-cloud-controller", "nova-compute", "nova-compute-cell2"),
    ]
    operator.assert_finished("antelope")


def test_a_dry_run_and_a_run_with_nothing_left_change_nothing(cloud):
    operator = cloud(computes=1)

    def reads_options(words):
        return words[0] == "config" and "--format=json" in words

    def changes():
        reads = {"version", "switch", "status", "rpc-status"}
        return [
            words for words in operator.station.calls if not reads & {*words} and not reads_options(words)
        ]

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

    assert (ended.code, ended.out.count("[y/N]"), bool(operator.upgraded())) == (code, 1, not code)


def test_what_the_operator_disabled_stays_so(cloud):
    operator = cloud(computes=2)
    operator.run("disable", HOSTS[0])

    assert operator.station.upgrade(*GO).code == 0

    operator.assert_finished()
    assert operator.cloud.nova.disabled() == {HOSTS[0]: None}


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
        waves.append(len(operator.upgraded()))

    assert waves == [2, 3, 4, 4, 4, 4]  # The last three are the unpin's.
    operator.assert_finished()


def test_a_second_run_refuses_while_the_first_is_alive_and_takes_over_once_it_is_dead(cloud):
    operator = cloud()
    other = SimulatedWorkstation(operator.cloud)
    operator.once("openstack-upgrade", HOSTS[1], operator.station.kill)
    assert operator.station.upgrade(*GO).code is None
    renewal = next(words for words in operator.station.calls if "upgrade-lease" in words)

    other.observers.append(lambda _: operator.cloud.command_line(renewal) and None)
    refused = other.upgrade(*GO)
    assert refused.code == 1 and "another upgrade of this cloud is under way: run-" in refused.err
    assert not any("openstack-upgrade" in words for words in other.calls)

    other.observers.clear()
    assert other.upgrade(*GO).code == 0 and operator.cloud.nova.disabled() == {}
    operator.assert_finished()


def test_a_controller_whose_status_hides_its_pause_is_resumed_by_the_next_run(cloud):
    operator = cloud(computes=1)
    operator.once("resume", CONTROLLER, operator.station.kill)
    assert operator.station.upgrade(*GO).code is None
    assert operator.cloud.model.unit(CONTROLLER).status.message == "Running nova db migration"

    assert operator.station.upgrade(*GO).code == 0
    operator.assert_finished()


AGENT_FAILED = {"juju-status": {"current": "failed", "message": "resolver loop error"}}
HOOK_FAILED = {"workload-status": {"current": "error", "message": 'hook failed: "upgrade-charm"'}}


@pytest.mark.parametrize(
    "shown, seconds, complaint",
    [
        ({**AGENT_FAILED, "upgrading-from": "ch:amd64/nova-compute-1"}, 600, None),
        (AGENT_FAILED, 600, None),
        (AGENT_FAILED, 86400, "has been busy for an hour"),
        (HOOK_FAILED, 20, None),
        (HOOK_FAILED, 600, f"a hook has failed on {HOSTS[0]}"),
    ],
    ids=["fetching", "waiting for the lock", "failed for good", "a hook is retried", "a hook keeps failing"],
)
def test_a_failure_after_a_refresh_stops_the_run_only_if_it_lasts(cloud, shown, seconds, complaint):
    """Juju 3 tells the agents of a refresh before its controller has the charm, and they fail until it does."""
    operator, until = cloud(computes=1), []

    def while_failing(words):
        if words[-1] != "nova-compute" or words[0] != "status" or operator.cloud.world.now > until[0]:
            return None
        status = json.loads(operator.cloud.command_line(words).stdout)
        status["applications"]["nova-compute"]["units"][HOSTS[0]].update(shown)
        return Reply(0, json.dumps(status), "")

    def begin():
        until.append(operator.cloud.world.now + seconds)
        operator.station.observers.append(while_failing)

    operator.once("action-managed-upgrade=true", "nova-compute", begin)

    ended = operator.station.upgrade(*GO)

    assert ended.code == (1 if complaint else 0) and (complaint or "") in ended.err


def test_a_wrong_model_is_bad_input(cloud):
    with pytest.raises(InputError, match="model stand-in:admin/other not found"):
        cloud(computes=1).station.upgrade(*GO, "--model=other")


def test_without_the_charm_it_says_so(stock):
    ended = SimulatedWorkstation(stock().cloud).upgrade(*GO)

    assert (ended.code, ended.out) == (1, "") and "charm is not deployed" in ended.err


def test_it_stops_before_a_hop_that_needs_another_ubuntu(cloud):
    operator = cloud(release="xena", target="zed", series="focal", computes=1)

    ended = operator.station.upgrade("--to=zed", "--yes")

    assert ended.code == 1 and "upgrade Ubuntu to 22.04 first" in ended.err and "charm-guide" in ended.err
    operator.assert_finished("yoga")


def test_it_waits_for_keystone_and_goes_on_once_that_is_done(cloud):
    operator, keystone = cloud(computes=1), ["27.0.0"]

    def with_keystone(words):
        if words[0] != "status" or len(words) > 3:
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

    assert ended.code == 1 and "nova-example/0 is in another model or does not run a stock charm" in ended.err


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
    operator.once("openstack-upgrade", HOSTS[2], photograph)

    assert operator.station.upgrade(*GO, "--batch-size=2").code == 0
    assert shown[0].startswith("epoxy to gazpacho, about 0:") and shown[1:4] == [
        "nova-cloud-controller 2/2",
        "nova-compute in zone zone1 1/3",
        "nova-compute in zone zone2 0/2",
    ]
    assert shown[4].startswith("upgrade of nova-compute/2")
