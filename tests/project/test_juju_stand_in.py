"""The stand-in for Juju keeps the rules that the other tests rely on.

`tests/integration/contract` holds it to real Juju. These are for its in-process back end, and for the rules that
no probe there reaches.
"""

import inspect
import json
import os
import re
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import jubilant
import ops
import pytest
import yaml

from rigs.juju.as_processes.processes import Directory, Processes
from rigs.juju.charms import load_charm
from rigs.juju.cli import CommandLine
from rigs.juju.client import Juju, juju_program
from rigs.juju.in_process import InProcess
from rigs.juju.model import Model

CHECKOUT = Path(__file__).parents[2]


class Probe(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        framework.observe(self.on.put_action, self.put)
        framework.observe(self.on.look_action, self.look)
        framework.observe(self.on.collect_unit_status, self.report)

    def put(self, event):
        owner = self.app if event.params["app"] else self.unit
        self.model.get_relation(event.params["on"]).data[owner]["word"] = event.params["word"]
        if event.params["then"] == "crash":
            raise RuntimeError("as asked")
        if event.params["then"] == "fail":
            event.fail("as asked")

    def look(self, event):
        relation = self.model.get_relation(event.params["on"])
        seen = {owner.name: relation.data[owner].get("word") for owner in (relation.app, *relation.units)}
        event.set_results({"seen": str(sorted(item for item in seen.items() if item[1]))})

    def report(self, event):
        event.add_status(ops.ActiveStatus(self.config["mood"]))


def write_charm(directory, **metadata):
    on = {"on": {"type": "string", "default": "peers"}}
    put = {"word": {"type": "string"}, "app": {"type": "boolean", "default": False}, "then": {"default": ""}}
    documents = {
        "metadata": {"name": directory.name, "peers": {"peers": {"interface": "p"}}, **metadata},
        "actions": {"put": {"params": {**on, **put}, "additionalProperties": False}, "look": {"params": on}},
        "config": {"options": {"mood": {"type": "string", "default": "calm"}}},
    }
    directory.mkdir()
    for name, document in documents.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(document))
    dispatch = directory / "dispatch"
    dispatch.write_text(f"#!{sys.executable}\nimport ops\n{inspect.getsource(Probe)}\nops.main(Probe)\n")
    dispatch.chmod(0o755)
    return directory


def pack(directory, bases):
    packed = directory.with_suffix(".charm")
    with zipfile.ZipFile(packed, "w") as archive:
        for file in directory.iterdir():
            archive.write(file, file.name)
        archive.writestr("manifest.yaml", yaml.safe_dump({"bases": bases}))
    return packed


@pytest.fixture
def store(tmp_path):
    host = {"host": {"interface": "juju-info", "scope": "container"}, "member": {"interface": "hub"}}
    watched = {"watched": {"interface": "hub", "scope": "container"}}
    return {
        "main": write_charm(tmp_path / "main"),
        "hub": write_charm(tmp_path / "hub", provides={"coordinator": {"interface": "hub"}}),
        "sub": write_charm(tmp_path / "sub", subordinate=True, requires=host),
        "watcher": write_charm(tmp_path / "watcher", subordinate=True, requires=host, provides=watched),
    }


class Rig:
    def __init__(self, store, version="3.6", units=2, **options):
        self.model = Model(version, **options)
        self.hooks = InProcess(self.model, lambda unit: Probe)
        self.juju = Juju(CommandLine(self.hooks, store))
        self.juju.deploy("main", num_units=units)

    def drain(self):
        """Settle, and return each unit's hooks."""
        ran = {}
        while self.model.runnable():
            context = self.hooks.step(self.model.runnable()[0])
            assert context.error is None
            ran.setdefault(context.unit.name, []).append(context.hook.name)
        return ran

    def look(self, unit, on="peers"):
        return self.juju.run(unit, "look", {"on": on}).results["seen"]


@pytest.fixture
def rig(store):
    rig = Rig(store)
    rig.drain()
    return rig


def test_hooks_come_in_jujus_order_through_a_units_life(store):
    rig = Rig(store)
    assert rig.drain()["main/0"] == [
        *("install", "peers-relation-created", "leader-elected", "config-changed", "start"),
        *("peers-relation-joined", "peers-relation-changed"),
    ]
    rig.juju.refresh("main")
    assert rig.drain()["main/0"] == ["upgrade-charm", "config-changed"]
    rig.juju.remove_unit("main/0")
    assert rig.drain() == {
        "main/0": ["peers-relation-departed", "stop", "remove"],
        "main/1": ["peers-relation-departed", "leader-elected"],
    }


def test_peers_cost_two_hooks_for_each_pair_unless_they_start_formed(store):
    slow, quick = Rig(store, units=5), Rig(store, units=5)
    slow.drain()
    with quick.model.forming("main"):
        quick.drain()
        quick.juju.run("main/4", "put", {"word": "early"})
        quick.drain()

    assert slow.model.hooks["relation-joined"] + slow.model.hooks["relation-changed"] == 2 * 5 * 4
    assert quick.model.hooks["relation-joined"] + quick.model.hooks["relation-changed"] == 0
    assert "early" in quick.look("main/0")


def test_in_process_an_action_overtakes_hooks_which_coalesce(rig):
    assert rig.look("main/1") == "[]"
    rig.juju.run("main/0", "put", {"word": "one"})
    rig.juju.run("main/0", "put", {"word": "two"})
    rig.juju.run("main/0", "put", {"word": "order", "app": True})

    assert rig.look("main/1") == "[('main', 'order')]"
    assert rig.drain() == {"main/0": ["peers-relation-changed"], "main/1": ["peers-relation-changed"] * 2}
    assert rig.look("main/1") == "[('main', 'order'), ('main/0', 'two')]"


@pytest.mark.parametrize(("then", "seen"), [("crash", "[]"), ("fail", "[('main/0', 'x')]")])
def test_only_a_clean_exit_commits(rig, then, seen):
    task = rig.model.run_action("main/0", "put", {"word": "x", "then": then})
    rig.hooks.step(rig.model.unit("main/0"))
    rig.drain()
    assert (task.status, rig.look("main/1")) == ("failed", seen)


def test_a_hook_that_loses_leadership_commits_nothing_and_is_retried(rig):
    rig.juju.config("main", {"mood": "tense"})
    context = rig.model.begin(rig.model.unit("main/0"))
    context.relation_set(0, {"word": "late"}, app=True)
    rig.model.elect(rig.model.unit("main/1"))
    rig.model.finish(context, 0)

    assert rig.juju.status().apps["main"].units["main/0"].is_error
    assert rig.drain()["main/0"][0] == "config-changed"
    assert rig.look("main/1") == "[]"


def test_subordinates_follow_their_principals_and_share_the_machines_lock(rig):
    rig.juju.add_unit("main", to="0")
    rig.juju.deploy("sub")
    rig.juju.integrate("sub", "main")
    rig.drain()
    assert len(rig.model.machines["0"].units) == 4

    rig.model.update_status()
    context = rig.model.begin(rig.model.unit("sub/0"))
    assert {unit.machine.id for unit in rig.model.runnable()} == {"1"}
    assert context.relation_list(context.relation_ids("host")[0]) == [context.unit.principal.name]
    rig.juju.add_unit("main")
    rig.juju.remove_unit("main/1")
    goals = context.goal_state()["relations"]["host"]
    assert (goals["main/1"]["status"], goals["main/3"]["status"]) == ("dying", "waiting")
    rig.model.finish(context, 0)

    rig.juju.remove_relation("sub", "main")
    assert rig.drain()["sub/0"][-3:] == ["host-relation-broken", "stop", "remove"]
    assert sorted(rig.model.units) == ["main/0", "main/2", "main/3"]


def test_two_subordinates_meet_only_under_one_principal_unit_and_make_no_units(rig):
    rig.juju.deploy("main", "other")
    rig.juju.add_unit("other", to="0")
    for app in ("sub", "watcher"):
        rig.juju.deploy(app)
        rig.juju.integrate(f"{app}:host", "main")
    rig.drain()
    rig.juju.integrate("sub:host", "other")
    rig.drain()
    units = set(rig.model.units)

    rig.juju.integrate("sub:member", "watcher:watched")
    ran = rig.drain()
    for name in ("watcher/0", "watcher/1"):
        rig.juju.run(name, "put", {"on": "watched", "word": "here"})
    rig.drain()

    assert set(rig.model.units) == units and ran["sub/2"] == ran["sub/3"] == ["member-relation-created"]
    assert rig.look("sub/1", "member") == "[('watcher/1', 'here')]"
    rig.juju.remove_relation("sub:host", "main")
    rig.drain()
    assert sorted(rig.model.app("sub").units) == ["sub/2", "sub/3"]


def test_another_model_is_masked_and_siblings_are_unreadable(rig):
    rig.juju.deploy("hub")
    rig.juju.deploy("sub")
    rig.juju.integrate("sub", "main")
    relation = rig.model.integrate("sub:member", "hub", cross_model=True)
    rig.drain()
    rig.juju.run("sub/0", "put", {"on": "member", "word": "hello"})
    rig.drain()
    assert rig.look("hub/0", "coordinator") == str([(relation.alias("sub/0"), "hello")])

    rig.model.update_status()
    context = rig.model.begin(rig.model.unit("sub/1"))
    assert "member" not in context.goal_state()["relations"]
    for name, app in (("sub/0", False), ("sub", True)):
        with pytest.raises(Exception, match="permission denied"):
            context.relation_get(relation.id, name, app)


def test_a_series_upgrade_freezes_a_unit_and_holds_its_leadership(rig):
    machine = rig.model.machines["0"]
    rig.juju.cli("upgrade-machine", "0", "prepare", "ubuntu@24.04", "--yes")
    with pytest.raises(TimeoutError):
        rig.look("main/0")
    rig.model.power_off(machine)
    rig.hooks.settle()
    assert rig.model.unit("main/leader").name == "main/0"

    rig.model.power_on(machine)
    rig.juju.cli("upgrade-machine", "0", "complete")
    rig.model.power_off(machine)
    rig.hooks.settle()
    assert rig.model.unit("main/leader").name == "main/1"


def test_each_version_refuses_the_others_spellings(store, rig):
    old = Rig(store, "2.9")
    old.drain()
    reply = json.loads(old.juju.cli("run-action", "--wait", "main/leader", "put", "word=x", "--format=json"))
    assert reply["unit-main-0"]["status"] == "completed"
    assert old.juju.status().apps["main"].is_active
    for juju, args, complaint in (
        (old.juju, ("integrate", "a", "b"), "not a juju command"),
        (rig.juju, ("run-action", "main/0", "look"), "not a juju command"),
    ):
        with pytest.raises(jubilant.CLIError, match=complaint):
            juju.cli(*args)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"architectures": ["all"]}, 'architecture "all" not valid'),
        ({"architectures": ["amd64", "sparc"]}, 'architecture "sparc" not valid'),
        ({"name": "debian"}, 'os "debian" not valid'),
        ({"name": ""}, "base without name not valid"),
        ({"channel": ""}, "channel not valid"),
    ],
)
def test_a_manifest_with_one_unknown_base_is_refused(store, rig, fault, complaint):
    sound = {"name": "ubuntu", "channel": "24.04", "architectures": ["amd64"]}
    packed = pack(store["main"], [sound, {**sound, **fault}])

    with pytest.raises(jubilant.CLIError, match=complaint):
        rig.juju.cli("deploy", str(packed), "other")
    with pytest.raises(jubilant.CLIError, match=complaint):
        rig.juju.cli("refresh", "main", "--path", str(packed))

    assert list(rig.model.apps) == ["main"] and rig.drain() == {}


@pytest.mark.parametrize("project", [".", "examples/nova-example"])
def test_every_platform_that_we_pack_for_is_accepted(store, project):
    platforms = yaml.safe_load((CHECKOUT / project / "charmcraft.yaml").read_text())["platforms"]
    targets = [target for platform in platforms.values() for target in platform["build-for"]]
    bases = [
        {"name": name, "channel": channel, "architectures": [architecture]}
        for name, channel, architecture in (re.split("[@:]", target) for target in targets)
    ]

    charm = load_charm(pack(store["main"], bases))

    assert set(charm.bases) == {"ubuntu@20.04", "ubuntu@22.04", "ubuntu@24.04", "ubuntu@26.04"}


def packed_for(version, directory):
    charm = pack(directory, [{"name": "ubuntu", "channel": version, "architectures": ["amd64"]}])
    return str(charm.rename(charm.with_name(f"{version}.charm")))


def test_a_subordinate_must_list_the_base_that_it_is_deployed_on_and_its_principals(store, rig):
    jammy = packed_for("22.04", store["sub"])

    with pytest.raises(jubilant.CLIError, match=r'base "ubuntu@24.04" not supported'):
        rig.juju.cli("deploy", jammy, "--base", "ubuntu@24.04")
    rig.juju.cli("deploy", jammy)
    with pytest.raises(jubilant.CLIError, match=r'base "ubuntu@24.04" not supported'):
        rig.juju.integrate("sub", "main")


def test_a_forced_refresh_to_the_next_bases_charm_lets_ubuntu_be_upgraded(store, rig):
    rig.juju.cli("deploy", packed_for("24.04", store["sub"]))
    rig.juju.integrate("sub", "main")
    rig.drain()
    refresh = ("refresh", "sub", "--path", packed_for("26.04", store["sub"]))
    prepare = ("upgrade-machine", "0", "prepare", "ubuntu@26.04", "--yes")
    for refused in (refresh, prepare):
        with pytest.raises(jubilant.CLIError, match="not supported"):
            rig.juju.cli(*refused)

    rig.juju.cli(*refresh, "--force-base")
    rig.juju.cli(*prepare)

    assert rig.model.unit("sub/0").frozen


def test_a_unit_that_is_held_back_keeps_its_charm_until_it_catches_up(rig):
    late = rig.model.unit("main/1")
    old = late.charm
    rig.model.hold_back(late)

    rig.juju.refresh("main")
    rig.juju.run("main/0", "put", {"word": "new"})

    assert rig.drain()["main/1"] == ["peers-relation-changed"]
    assert late.charm is old and rig.model.unit("main/0").charm is not old

    rig.model.catch_up(late)

    assert rig.drain() == {"main/1": ["upgrade-charm", "config-changed", "leader-settings-changed"]}
    assert late.charm is late.app.charm


@pytest.mark.parametrize(
    ("ending", "committed"),
    [("false", True), ("sh -c 'kill -KILL $$'", True), ("kill -KILL $$", False)],
    ids=["the command fails", "the command is killed", "the shell is killed"],
)
def test_juju_exec_commits_whenever_its_shell_exits(store, tmp_path, ending, committed):
    Path(store["main"], "dispatch").write_text("#!/bin/sh\n")
    model = Model()
    with Processes(model, lambda machine: Directory(tmp_path / machine.id)) as agents:
        Juju(CommandLine(agents, store)).deploy("main")
        agents.start()
        agents.settle(30)

        command = f"relation-set -r peers:0 woken=yes; {ending}"
        done = subprocess.run([tmp_path / "0/usr/bin/juju-exec", "main/0", command], capture_output=True)

    assert done.returncode != 0
    assert ("woken" in model.relations[0].bags.get("main/0", {})) == committed


def test_real_processes_get_the_same_rules(store, tmp_path):
    model = Model()
    with Processes(model, lambda machine: Directory(tmp_path / machine.id), retry_delay=0) as agents:
        agents.start()
        with juju_program(CommandLine(agents), tmp_path / "bin") as program:
            juju = jubilant.Juju(cli_binary=program)
            with model.forming("main"):
                juju.deploy(store["main"], num_units=2, config={"mood": "real"})
                agents.settle()
            juju.run("main/1", "put", {"word": "two\nlines é"})
            wake_up = [tmp_path / "1/usr/bin/juju-exec", "main/1", "relation-set -r peers:0 woken=yes"]
            subprocess.run(wake_up, check=True)
            nested = subprocess.run(wake_up, env={**os.environ, "JUJU_CONTEXT_ID": "x"}, capture_output=True)
            agents.settle()

            assert juju.run("main/0", "look").results == {"seen": str([("main/1", "two\nlines é")])}
            assert juju.status().apps["main"].units["main/1"].workload_status.message == "real"
            assert model.relations[0].bags["main/1"]["woken"] == "yes"
            assert b"within a hook" in nested.stderr
            assert all(record.peak_rss and not record.code for record in agents.records)


def test_a_hook_that_a_shutdown_has_stopped_does_not_keep_its_machine_from_halting(store, tmp_path):
    Path(store["main"], "dispatch").write_text("#!/bin/sh\nkill -STOP $$\n")
    with Processes(Model(), lambda machine: Directory(tmp_path / machine.id)) as agents:
        Juju(CommandLine(agents, store)).deploy("main")
        agents.start()
        agents.settle(30)

    assert {record.code for record in agents.records} == {0}


@pytest.mark.parametrize("fault", ["kill", "power"])
def test_a_real_hook_that_is_cut_short_is_retried(store, tmp_path, fault):
    os.mkfifo(tmp_path / "running")
    script = f"#!/bin/sh\n[ -e tried ] && exit\ntouch tried\necho > {tmp_path}/running\nsleep 60\n"
    Path(store["main"], "dispatch").write_text(script)
    model = Model()
    with Processes(model, lambda machine: Directory(tmp_path / machine.id), retry_delay=0, lease=0) as agents:
        Juju(CommandLine(agents, store)).deploy("main")
        agents.start()
        reader = threading.Thread(target=(tmp_path / "running").read_text, daemon=True)
        reader.start()
        reader.join(30)
        if fault == "kill":
            agents.kill_hook(model.machines["0"])
        else:
            agents.power_off(model.machines["0"])
            agents.power_on(model.machines["0"])
        agents.settle(30)

    attempts = [(record.hook, record.code) for record in agents.records[:2]]
    assert attempts == [("install", -signal.SIGKILL), ("install", 0)]
