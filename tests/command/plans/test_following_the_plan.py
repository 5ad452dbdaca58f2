"""The steps that `plan` prints, pasted into a simulated cloud."""

import collections
from dataclasses import replace

import pytest

from rigs.cloud import Layout
from rigs.juju.charms import load_charm
from rigs.operator import LEADER
from rigs.simulated import simulated_cloud
from rigs.simulated.charms import STORE
from rigs.simulated.witness import Witness
from rigs.terminal import terminal

PLAIN = Layout(controllers=3, computes=5, zones=2)
CELLS_AND_IRONIC = Layout("yoga", "zed", juju="2.9", cell2_computes=1, ironic_conductors=2)
LAYOUTS = pytest.mark.parametrize(
    "layout", [PLAIN, CELLS_AND_IRONIC], ids=["plain", "cells-and-ironic-on-2.9"]
)


def assert_upgraded(operator):
    cloud, units = operator.cloud, operator.principals()
    assert {s.release for unit in units for s in cloud.services(unit).values()} == {cloud.layout.target}
    assert operator.caps(*units) == {None, "auto"}
    assert len(operator.in_force()) == 1 and not any(map(operator.pin_on, units))
    assert operator.status().startswith("active: ") and operator.status().endswith("not pinned")
    assert cloud.nova.disabled() == {}


@pytest.mark.parametrize(
    "layout",
    [Layout(computes=4, zones=2), replace(CELLS_AND_IRONIC, ironic_conductors=1)],
    ids=["plain", "cells-and-ironic-on-2.9"],
)
def test_in_a_real_shell_the_cloud_ends_upgraded_and_unpinned(layout):
    with simulated_cloud(layout) as cloud, terminal(cloud) as shell:
        plan = shell.run(f"juju status --format=json | nova-rpc-pin plan --to {layout.target} -")

        migrations = 0
        for line in shell.commands(plan):
            shell.run(line)
            cloud.settle()
            if line.endswith("enable-host") and "beside nova-compute" in line:
                cloud.nova.live_migrate(cloud.nova.boot("nova-compute/0"), "nova-compute/1")
                migrations += 1
            if line.endswith("enable-host") and "ironic" in line:
                cloud.ironic.enroll()

        assert migrations >= 4
        assert_upgraded(Witness(cloud))


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_the_printed_drain_fails_on_a_host_that_stays_busy(juju):
    with simulated_cloud(Layout(computes=4, juju=juju)) as cloud, terminal(cloud) as shell:
        Witness(cloud).deploy()
        plan = shell.run("juju status --format=json | nova-rpc-pin plan --to gazpacho -")
        drain = next(line for line in shell.commands(plan) if "drain-host stop=if-idle" in line)
        snapshot = cloud.operations.begin("snapshot", "nova-compute/0")

        with pytest.raises(AssertionError, match="still busy with instance guest-1"):
            shell.run(drain)

        assert list(cloud.nova.disabled()) == ["nova-compute/0"]
        assert not snapshot.ruined and cloud.services("nova-compute/0")["nova-compute"].active


@pytest.fixture
def replan(command, tmp_path):
    def run(operator, *options):
        cloud, saved = operator.cloud, tmp_path / "rpc-status"
        if "nova-rpc-pin" in cloud.model.apps and cloud.model.app("nova-rpc-pin").units:
            ask = ("run-action", "--wait") if cloud.model.legacy else ("run",)
            saved.write_text(cloud.juju.cli(*ask, LEADER, "rpc-status", "format=json"))
            options += ("--rpc-status", saved)
        status = cloud.juju.cli("status", "--format=json")
        done = command("plan", "--to", cloud.layout.target, "--format=json", *options, "-", stdin=status)
        assert done.code == 0, done
        return done.json["typed_steps"]

    return run


def what(step):
    return step["kind"], step["action"] and step["action"]["name"]


def by_target(steps):
    """What is done to each target, in order. A drain may be repeated, for a haproxy that has restarted."""
    found = collections.defaultdict(list)
    for step in steps:
        for done in (found[target] for target in step["targets"]):
            if step["kind"] != "drain" or done[-1:] != [what(step)]:
                done.append(what(step))
    return found


@LAYOUTS
def test_after_any_step_a_new_plan_gives_just_those_that_remain(replan, layout):
    """Between two commands of one numbered step, it may offer again those of that step that leave no trace.

    The archive, the backup and the hold are offered until the first unit of Nova is drained. The waves may differ,
    since each new plan begins with a canary.
    """
    traceless = {"archive", "check-cloud", "configure", "set-origin", "drain", "sync-schema", "check-host"}
    traceless |= {"check-package-archive", "fetch-packages", "hold-computes", "hold-controllers", "end-hold"}
    with simulated_cloud(layout) as cloud:
        operator = Witness(cloud)
        for step in replan(operator):
            if step["kind"] == "deploy":
                operator.paste(step["command"])
        whole = steps = replan(operator, "--batch-size=2")

        for at, step in enumerate(whole):
            of_this_one = [earlier for earlier in whole[:at] if earlier["step"] == step["step"]]
            drained = [earlier["targets"][0] for earlier in whole[:at] if earlier["kind"] == "drain"]
            if not any(unit.startswith("nova") for unit in drained):
                of_this_one += [
                    each for each in whole[:at] if each["kind"].endswith(("archive", "hold-computes"))
                ]
            remaining, planned, done = by_target(whole[at:]), by_target(steps), by_target(of_this_one)
            for target in {*remaining, *planned}:
                again = planned[target][: max(0, len(planned[target]) - len(remaining[target]))]
                assert planned[target] == again + remaining[target], step
                assert all(each in done[target] and each[0] in traceless for each in again), step
            operator.paste(step["command"])
            if step["kind"] in ("pause", "resume"):
                operator.tick()  # Where that stops or starts no service, nothing else wakes our unit.
            steps = replan(operator, "--batch-size=2")

        assert len(whole) > 50 and steps == []
        assert_upgraded(operator)


def test_old_and_new_controllers_never_serve_side_by_side_and_no_request_meets_a_stopped_api(replan):
    with simulated_cloud(PLAIN) as cloud:
        operator = Witness(cloud)
        operator.deploy()
        controllers = [cloud.machine(unit) for unit in operator.principals("nova-cloud")]

        for step in replan(operator):
            operator.paste(step["command"])

            # The stock `resume` starts its haproxy with every server in, and only the next step can change that.
            is_fresh = step["command"].endswith("nova-cloud-controller/0 resume")
            balancers = list(filter(None, (machine.running_haproxy for machine in controllers[is_fresh:])))
            served = [m for m in controllers if any(m.hostname not in each.states for each in balancers)]
            apis = [machine.serving("apache2") for machine in served]
            conductors = list(filter(None, (machine.serving("nova-conductor") for machine in controllers)))
            assert apis and all(apis) and conductors, step
            assert max(api.release.number for api in apis) <= min(c.release.number for c in conductors), step


@pytest.mark.parametrize("juju", ["2.9", "3.6"])
def test_computes_on_another_ubuntu_get_a_member_of_their_own(command, monkeypatch, juju):
    with simulated_cloud(Layout("bobcat", "caracal", computes=2, juju=juju)) as cloud:
        controllers = cloud.model.app("nova-cloud-controller")
        controllers.base = cloud.model.unit(f"{controllers.name}/0").machine.base = "ubuntu@24.04"
        for file, base in (("nova-rpc-pin", "ubuntu@24.04"), ("nova-rpc-pin-jammy", "ubuntu@22.04")):
            monkeypatch.setitem(STORE, f"./{file}.charm", replace(load_charm(cloud.charm()), bases=(base,)))

        def first_step():
            status = cloud.juju.cli("status", "--format", "json")
            done = command("plan", "--to", "caracal", "--format", "json", "-", stdin=status)
            return done.json["steps"][0].splitlines()

        for line in first_step()[1:]:
            cloud.juju.cli(*line.split()[1:])
        cloud.settle()

        assert Witness(cloud).status() == "active: bobcat on 3 units, not pinned"
        assert "nova-rpc-pin/leader pre-upgrade-check" in first_step()[-3]
