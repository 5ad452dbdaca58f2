"""What we assume of Juju, asked of the stand-in and of the real thing alike. Where they differ, the stand-in is wrong.

The probes share one model with no Nova, and each leaves it as it found it.
"""

import asyncio
import json
import os
import re
import time
from dataclasses import replace

import pytest

from nova_rpc_pin.cli import status_document
from nova_rpc_pin.cli.upgrade.juju.client import Juju
from nova_rpc_pin.cli.upgrade.juju.workstation import Workstation
from nova_rpc_pin.cli.upgrade.stops import Stopped
from nova_rpc_pin.plan.steps import Action
from rigs.cloud import Layout
from rigs.lab.cloud import lab_cloud
from rigs.lab.system.shell import LabError, wait_for
from rigs.probe import PRINCIPAL, SUBORDINATE, finish, probing

ON = ("lab",)
LAYOUT = Layout("antelope", "antelope", controllers=0, computes=0)
EACH_STANDS_ALONE = True
LEADER, OTHER, THIRD = UNITS = [f"main/{number}" for number in range(3)]
PEERS = '-r "$(relation-ids peers)"'


@pytest.fixture(scope="module", params=["3.6", "2.9"])
def cloud(request, judges):
    layout = replace(LAYOUT, juju=request.param)
    if judges.juju and judges.version[0] != layout.juju[0]:
        pytest.skip(f"JUJU is {judges.version}")
    with lab_cloud(judges.adapt(layout), judges=judges) as running:
        yield running


@pytest.fixture(scope="module")
def probe(cloud):
    with probing(cloud) as found, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(found.directory), prepend=os.pathsep)
        for channel in ("1/stable", "2/stable"):
            cloud.agents.publish("main", channel, found.pack(PRINCIPAL))
        found.principals.deploy_units("main", "main", len(UNITS), "--channel=1/stable")
        found.principals.deploy_charm(found.pack(SUBORDINATE), "sub")
        found.principals.integrate("sub:host", "main")
        cloud.settle()
        found.first_hooks = {unit: found.hooks(unit) for unit in UNITS}
        cloud.elect(LEADER)
        yield found


@pytest.fixture(autouse=True)
def _at_rest(probe):
    probe.cloud.settle()
    probe.forget_hooks(*UNITS)


@pytest.fixture
def commands_client(probe):
    """The client of `nova-rpc-pin upgrade`."""
    client = Juju(Workstation(), print)
    asyncio.run(client.connect(None))
    return client


@pytest.fixture
def real_juju(judges):
    if not judges.juju:
        pytest.skip("the stand-in has nothing of the kind, and no test in CI needs it")


def beside(probe, principal):
    (subordinate,) = probe.unit(principal)["subordinates"]
    return subordinate


def word_of(probe, unit):
    """As the leader reads it, once it has been told."""
    probe.cloud.settle()
    return probe.output(LEADER, f"relation-get {PEERS} word {unit}")


def without_routine(hooks):
    return [hook for hook in hooks if hook != "update-status"]


def task_id(reply):
    return re.search(r'(?:with task|id:) "?(\d+)', reply.out + reply.err)[1]


def queue(probe, unit, script):
    """Start an action without waiting for it, and return its task's ID."""
    verb = ["run-action"] if probe.is_juju_2 else ["run", "--background"]
    return task_id(probe.juju(*verb, unit, "script", f"text={json.dumps(script)}"))


def task_status(probe, task):
    verb = "show-action-output" if probe.is_juju_2 else "show-task"
    return json.loads(probe.juju(verb, task, "--format=json").out)["status"]


# Hooks and databags.


def test_a_new_unit_is_installed_and_started_before_it_meets_another(probe):
    for hooks in probe.first_hooks.values():
        own = [hook for hook in without_routine(hooks) if "relation" not in hook]
        first_meeting = next(at for at, hook in enumerate(hooks) if "relation-joined" in hook)

        assert own[0] == "install" and own[1] in ("leader-elected", "leader-settings-changed")
        assert own[2:4] == ["config-changed", "start"]
        assert (
            hooks.index("peers-relation-created") < hooks.index(own[1]) < hooks.index("start") < first_meeting
        )


def test_a_failed_hook_commits_nothing_and_is_retried(probe):
    probe.on_hook(OTHER, "config-changed", f"relation-set {PEERS} word=retried; test -e /run/repaired")
    probe.juju("config", "main", "word=one")

    wait_for("the hook to fail", lambda: probe.unit(OTHER)["workload-status"]["current"] == "error", 0.2)
    assert probe.unit(OTHER)["workload-status"]["message"] == 'hook failed: "config-changed"'
    assert probe.output(OTHER, f"relation-get {PEERS} word {OTHER}") != "retried"

    probe.cloud.write(OTHER, "/run/repaired", "")
    assert word_of(probe, OTHER) == "retried"
    probe.on_hook(OTHER, "config-changed", "")


def test_an_action_commits_if_it_only_says_that_it_has_failed_and_not_if_it_crashes(probe):
    probe.run(OTHER, f"relation-set {PEERS} word=failed; action-fail")
    probe.run(OTHER, f"relation-set {PEERS} word=crashed; exit 3")

    assert word_of(probe, OTHER) == "failed"


def test_an_action_overtakes_hooks_and_sees_an_old_unit_databag_and_a_fresh_application_databag(probe):
    write = f"relation-set {PEERS} word=WORD; relation-set {PEERS} --app word=WORD"
    read = f"echo $(relation-get {PEERS} word {LEADER}) $(relation-get {PEERS} --app word main)"
    probe.run(LEADER, write.replace("WORD", "old"))
    probe.cloud.settle()
    assert probe.output(OTHER, read) == "old old"

    with probe.occupy(OTHER):
        probe.run(LEADER, write.replace("WORD", "new"))
        time.sleep(probe.cloud.agents.news_seconds)
        queue(probe, OTHER, f"{read} >/run/seen")
        time.sleep(probe.cloud.agents.news_seconds)
    probe.cloud.settle()

    assert probe.cloud.read(OTHER, "/run/seen") == "old new\n"
    assert probe.output(OTHER, read) == "new new"


def test_a_change_of_the_application_databag_names_no_unit_and_wakes_the_leader_too(probe):
    probe.run(LEADER, f"relation-set {PEERS} --app word=news")
    probe.cloud.settle()

    assert without_routine(probe.hooks(OTHER)) == ["peers-relation-changed"]
    assert without_routine(probe.hooks(LEADER)) == ["script", "peers-relation-changed"]


def test_relation_get_prints_one_value_as_it_is(probe):
    value = '{"digest":"a: b","list":[1, 2]}'
    probe.run(OTHER, f"relation-set {PEERS} word='{value}'")

    assert word_of(probe, OTHER) == value


def test_a_databag_takes_a_mebibyte_and_a_result_our_longest_page(probe):
    text = "head --bytes={} /dev/zero | tr '\\0' x"
    bag = f"""printf '{{"large": "%s"}}' "$({text.format(2**20)})" """
    probe.run(OTHER, f"{bag} | relation-set {PEERS} --file -")
    probe.cloud.settle()

    assert probe.output(LEADER, f"relation-get {PEERS} large {OTHER} | wc --bytes") == str(2**20 + 1)
    assert len(probe.output(LEADER, text.format(120_000))) == 120_000
    probe.run(OTHER, f"relation-set {PEERS} large=")


def test_juju_exec_commits_even_if_its_command_fails(probe):
    program = "juju-run" if probe.is_juju_2 else "juju-exec"

    with pytest.raises(LabError, match="exited 4"):
        probe.cloud.machine(OTHER).run([program, OTHER, f"relation-set {PEERS} word=executed; exit 4"])

    assert word_of(probe, OTHER) == "executed"
    assert "from within a hook" in probe.output(OTHER, f"{program} {OTHER} true 2>&1")


def test_the_log_gives_a_lines_unit_level_and_text(probe):
    """Juju 3.6 has been seen to give no line at all of some units. So every unit writes one, and any will do."""
    subordinates = [beside(probe, unit) for unit in UNITS]
    for units in (UNITS, subordinates):
        probe.run(" ".join(units), "juju-log --log-level WARNING 'Mind: the gap'")

    def logged():
        log = probe.juju("debug-log", "--replay", "--no-tail", "--include", "main", "--include", "sub").out
        return [line for line in log.splitlines() if "the gap" in line]

    for line in wait_for("a line", logged, 1, patience=20):
        assert re.fullmatch(
            r"unit-(\w+)-(\d): \d\d:\d\d:\d\d WARNING unit\.\1/\2\.juju-log Mind: the gap", line
        )


# Subordinates.


def test_a_subordinate_is_told_of_its_own_principal_and_meets_no_other(probe):
    ours = beside(probe, OTHER)

    assert probe.output(ours, 'echo "$JUJU_PRINCIPAL_UNIT" "${JUJU_AVAILABILITY_ZONE+set}"') == f"{OTHER} set"
    assert probe.output(ours, 'relation-list -r "$(relation-ids host)"') == OTHER


def test_goal_state_gives_a_subordinate_its_principals_pending_and_dying_units(probe):
    def goals():
        found = json.loads(probe.output(beside(probe, LEADER), "goal-state --format=json"))["relations"][
            "host"
        ]
        return {name: goal["status"] for name, goal in found.items() if "/" in name}

    with probe.occupy(THIRD):
        probe.juju("add-unit", "main", "--to", probe.unit(THIRD)["machine"])
        (added,) = {*goals()} - {*UNITS}
        assert goals()[added] == "waiting"
    probe.cloud.settle()
    with probe.occupy(THIRD):
        probe.juju("remove-unit", added, *([] if probe.is_juju_2 else ["--no-prompt"]))
        assert goals()[added] == "dying"
    probe.cloud.settle()

    assert sorted(goals()) == UNITS


def test_a_unit_that_is_removed_by_force_is_announced_as_departed(probe):
    probe.juju("add-unit", "main", "--to", probe.unit(THIRD)["machine"])
    probe.cloud.settle()
    (added,) = {*probe.status()["applications"]["main"]["units"]} - {*UNITS}

    probe.juju("remove-unit", added, "--force", "--no-wait", *([] if probe.is_juju_2 else ["--no-prompt"]))

    wait_for("the hook", lambda: f"peers-relation-departed {added}" in probe.hooks(LEADER), 0.5)


def test_a_subordinate_of_another_base_can_join_a_hub_but_not_a_principal(probe):
    base = "--series=focal" if probe.is_juju_2 else "--base=ubuntu@20.04"
    probe.juju("deploy", probe.pack(SUBORDINATE, "20.04"), "older", base)

    assert probe.juju("relate", "older:member", "sub:coordinator").code == 0
    assert probe.juju("relate", "older:host", "main").code == 1
    probe.juju("remove-application", "older", *([] if probe.is_juju_2 else ["--no-prompt"]))


def test_a_subordinate_can_offer_and_consume(probe, real_juju):
    probe.juju("add-model", "--no-switch", "far")
    probe.juju("deploy", "--model=far", probe.pack(SUBORDINATE), "sub")

    assert probe.juju("offer", "sub:coordinator").code == 0
    assert probe.juju("consume", "--model=far", "openstack.sub", "hub").code == 0
    assert probe.juju("relate", "--model=far", "sub:member", "hub").code == 0


# Charms.


def test_a_refresh_to_a_channel_upgrades_each_unit_once_and_shows_in_status(probe):
    for _ in range(2):
        assert probe.juju("refresh", "main", "--channel=2/stable").code == 0
        probe.cloud.settle()

    assert without_routine(probe.hooks(LEADER)) == ["upgrade-charm", "config-changed"]
    assert without_routine(probe.hooks(OTHER)) == [
        "upgrade-charm",
        "config-changed",
        "leader-settings-changed",
    ]
    app = probe.status()["applications"]["main"]
    assert (app["charm-origin"], app["charm-name"], app["charm-channel"]) == ("charmhub", "main", "2/stable")


def test_a_channel_that_is_not_there_is_refused(probe):
    reply = probe.juju("refresh", "main", "--channel=3/stable")

    assert reply.code == 1 and "3/stable" in reply.err


def test_a_manifest_must_name_real_architectures(probe):
    manifest = {"bases": [{"name": "ubuntu", "channel": "22.04", "architectures": ["all"]}]}

    reply = probe.juju("deploy", probe.pack(SUBORDINATE, manifest=manifest), "anywhere")

    assert reply.code == 1 and 'architecture "all" not valid' in reply.err


def test_only_force_refreshes_to_the_file_of_another_base(probe):
    file = probe.pack(SUBORDINATE, "20.04")
    force = "--force-series" if probe.is_juju_2 else "--force-base"
    probe.principals.deploy_charm(probe.pack(SUBORDINATE), "moving")

    assert probe.juju("refresh", "moving", "--path", file).code == 1
    assert probe.juju("refresh", "moving", "--path", file, force).code == 0


# What the command reads.


def scripted(text):
    return Action("script", (), (("text", json.dumps(text)),))


def test_parameters_are_validated_and_their_defaults_filled_in(probe):
    assert probe.output(OTHER, "action-get number") == "7"
    for wrong in ("number=many", "unknown=1"):
        reply = probe.run(OTHER, "true", wrong)

        assert "validation failed" in reply.out + reply.err
    assert without_routine(probe.hooks(OTHER)) == ["script"]


def test_the_command_gives_jujus_reason_for_an_action_that_was_never_queued(commands_client):
    for action, reason in (
        (Action("script", (OTHER,), (("unknown", "1"),)), "validation failed"),
        (Action("missing", (OTHER,)), 'action "missing" not defined'),
        (Action("script", ("main/99",)), "not found"),
    ):
        with pytest.raises(Stopped, match=reason):
            asyncio.run(commands_client.run(action.units[0], action))


def test_one_call_runs_on_many_units_and_exits_0_though_one_has_failed(probe):
    reply = probe.run(f"{LEADER} {OTHER}", f'[ "$JUJU_UNIT_NAME" = {LEADER} ] || action-fail "not here"')

    assert reply.code == 0
    assert {unit: task["status"] for unit, task in reply.tasks.items()} == {
        LEADER: "completed",
        OTHER: "failed",
    }
    assert reply.tasks[OTHER]["message"] == "not here"


def test_only_juju_2_takes_the_units_of_several_applications_in_one_call(probe):
    reply = probe.run(f"{OTHER} {beside(probe, OTHER)}", "true")

    assert reply.code == (0 if probe.is_juju_2 else 2)
    assert probe.is_juju_2 or "all units must be of the same application" in reply.err


def test_an_action_that_crashes_has_its_cause_only_among_the_results(probe, commands_client):
    script = "echo no space left >&2; exit 3"

    reply = probe.run(OTHER, script)

    results = {key.lower(): value for key, value in reply.task["results"].items()}
    assert reply.code == (0 if probe.is_juju_2 else 1)
    assert (reply.task["status"], reply.task["message"]) == ("failed", "exit status 3")
    assert results["stderr"] == "no space left\n"
    assert ("Stderr" in reply.task["results"]) == probe.is_juju_2
    assert asyncio.run(commands_client.run(OTHER, scripted(script))).fault == "no space left"


def test_a_timeout_loses_the_other_units_results_and_leaves_the_task_queued(probe):
    with probe.occupy(OTHER):
        reply = probe.run(f"{LEADER} {OTHER}", "touch /run/late", wait=f"{probe.cloud.agents.news_seconds}s")
        assert probe.cloud.read(OTHER, "/run/late") is None
    probe.cloud.settle()

    assert reply.code == 1 and re.search("timed out waiting for results|timeout reached", reply.err)
    assert "completed" not in reply.out
    assert probe.cloud.read(OTHER, "/run/late") == ""


def test_the_command_names_a_timeout_and_can_cancel_just_the_task_that_it_has_left(probe, commands_client):
    with probe.occupy(OTHER):
        answer = asyncio.run(commands_client.run(OTHER, scripted("touch /run/left"), seconds=2))
        none = asyncio.run(commands_client.cancel_queued([THIRD], ["script"]))
        one = asyncio.run(commands_client.cancel_queued([OTHER, beside(probe, OTHER)], ["script"]))
    probe.cloud.settle()

    assert (answer.fault, none, one) == ("script did not end within 2 s", 0, 1)
    assert probe.cloud.read(OTHER, "/run/left") is None


def test_a_status_of_some_units_has_just_those_and_their_subordinates(probe, commands_client):
    (app,) = asyncio.run(commands_client.status(OTHER, THIRD)).of_charm("main")

    assert [(unit.name, unit.reachable, len(unit.subordinates)) for unit in app.units] == [
        (OTHER, True, 1),
        (THIRD, True, 1),
    ]


def test_a_json_string_reaches_an_action_as_it_is(commands_client):
    message = '{"format":1,"text":"a: b # c, \\"d\\" é"}'

    answer = asyncio.run(commands_client.run(OTHER, scripted(f"action-set got='{message}'")))

    assert answer.results["got"] == message


def test_a_task_that_is_cancelled_never_runs_and_its_caller_hears_of_it(probe):
    with probe.occupy(OTHER):
        before = int(queue(probe, LEADER, "true"))
        caller = probe.start(*probe.action_words(OTHER, "touch /run/cancelled"))
        time.sleep(probe.cloud.agents.news_seconds)
        task = before + 2  # Each call takes one number for its operation, and one for each task.
        cancel = probe.juju("cancel-action" if probe.is_juju_2 else "cancel-task", task)
        reply = finish(caller)
    probe.cloud.settle()

    assert cancel.code == 0 and (reply.code, reply.task["status"]) == (0, "cancelled")
    assert probe.cloud.read(OTHER, "/run/cancelled") is None


def test_plan_reads_the_status(probe):
    found = status_document.read(probe.status())

    (app,) = (each for each in found.applications if each.name == "main")
    assert (app.charm, app.series, app.from_charm_store) == ("main", "jammy", False)
    assert app.channel.endswith("/stable") and found.juju[:2] == tuple(
        map(int, probe.cloud.layout.juju.split("."))
    )
    assert [(unit.name, unit.leader, unit.reachable) for unit in app.units] == [
        (unit, unit == LEADER, True) for unit in UNITS
    ]
    assert found.subordinate(app.units[1], "sub").name == beside(probe, OTHER)


def test_a_leader_that_loses_power_keeps_its_lease_and_its_tasks(probe):
    assert probe.output(LEADER, "is-leader") == "True"
    promised = time.monotonic() + 30
    probe.cloud.agents.switch_off(probe.cloud.machine(LEADER))
    left, cancelled = (queue(probe, LEADER, f"touch /root/{name}") for name in ("left", "cancelled"))

    def heir():
        return next((unit for unit in (OTHER, THIRD) if probe.unit(unit).get("leader")), None)

    successor = wait_for("another leader", heir, 1)
    assert time.monotonic() > promised - 1
    assert probe.run("main/leader", "true").tasks.keys() == {successor}

    wait_for("the agent to be lost", lambda: probe.unit(LEADER)["juju-status"]["current"] == "lost", 1)
    unit = probe.unit(LEADER)
    assert (
        unit["workload-status"]["current"] == "unknown" and "agent lost" in unit["workload-status"]["message"]
    )
    assert probe.status()["machines"][unit["machine"]]["juju-status"]["current"] == "down"
    (app,) = (each for each in status_document.read(probe.status()).applications if each.name == "main")
    assert [each.name for each in app.units if not each.reachable] == [LEADER]

    probe.juju("cancel-action" if probe.is_juju_2 else "cancel-task", cancelled)
    assert (task_status(probe, left), task_status(probe, cancelled)) == ("pending", "cancelled")
    probe.cloud.power_on(LEADER)
    probe.cloud.settle()

    assert [probe.cloud.read(LEADER, f"/root/{name}") for name in ("left", "cancelled")] == ["", None]
    assert "start" in probe.hooks(LEADER) and "leader-elected" in probe.hooks(successor)


def test_the_command_waits_for_a_controller_that_restarts(probe, commands_client, real_juju):
    controller, notes = probe.cloud.agents.controller.machine, []
    patient = Juju(Workstation(), notes.append)

    async def restart_in_mid_action():
        await patient.connect(None)
        patient.is_patient = True
        running = asyncio.ensure_future(
            patient.run(OTHER, scripted("[ -e /run/begun ] || { touch /run/begun; sleep 10; }"))
        )
        while probe.cloud.read(OTHER, "/run/begun") is None:
            await asyncio.sleep(0.2)
        controller.run(["systemctl", "restart", "jujud-machine-0"])
        return await running

    assert not asyncio.run(restart_in_mid_action()).fault
    assert notes and "Trying again" in notes[0]


def test_no_hook_runs_while_ubuntu_is_being_upgraded(probe):
    """It comes last, since it leaves a machine on another base."""
    if probe.is_juju_2:
        pytest.skip("Juju 2.9 knows no Ubuntu after this model's 22.04")
    machine = probe.unit(THIRD)["machine"]
    prepared = probe.juju("upgrade-machine", machine, "prepare", "ubuntu@24.04", "--yes", "--force")
    assert prepared.code == 0, prepared

    probe.juju("config", "main", "word=two")
    time.sleep(probe.cloud.agents.news_seconds)
    assert without_routine(probe.hooks(THIRD)) == ["pre-series-upgrade"]

    probe.juju("upgrade-machine", machine, "complete")
    probe.cloud.settle()
    assert {"post-series-upgrade", "config-changed"} <= {*probe.hooks(THIRD)}
