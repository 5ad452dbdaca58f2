"""What `plan` makes of clouds that are not tidy. Each is tried in every format, under names of its own."""

import json
import re
import subprocess
import sys

import pytest

from rigs.statuses import PAUSED, InventedCloud, of_nova


@pytest.fixture(params=["json", "yaml", "table"])
def plan(request, command):
    def run(cloud, to, *options):
        return command("plan", "--to", to, "--format=json", *options, "-", stdin=cloud.printed(request.param))

    return run


def yoga(computes=3, **how):
    return of_nova(computes, "25.2.1", "yoga/stable", **how)


def commands(done, key="steps"):
    return [line for step in done.json[key] for line in step.splitlines()[1:]]


def targets(done, kind):
    return [step["targets"] for step in done.json["typed_steps"] if step["kind"] == kind]


def warned(done, *words):
    return any(all(word in warning for word in words) for warning in done.json["warnings"])


# Waves.


def test_computes_go_in_waves_inside_one_zone_after_a_canary(plan):
    done = plan(yoga(9), "zed", "--batch-size=2")

    waves = [[int(unit[4:]) for unit in wave] for wave in targets(done, "upgrade") if "kvm" in wave[0]]
    assert waves == [[0], [3, 6], [1, 4], [7], [2, 5], [8]]
    of_a_wave = [step for step in done.json["typed_steps"] if step["targets"] == ["kvm/3", "kvm/6"]]
    assert [(step["kind"], step["done_when"]) for step in of_a_wave] == [
        ("fetch-packages", "command-succeeded"),
        *2 * [("drain", "drained-and-idle")],
        ("pause", "paused"),
        ("upgrade", "release-installed"),
        *2 * [("resume", "resumed")],
        ("check-host", "runs-release-and-healthy"),
        ("enable", "not-drained"),
    ]
    assert {step["runs_beside"] for step in of_a_wave} == {"its-other-targets"}


def test_zones_whose_names_differ_only_after_a_space_stay_apart(plan):
    cloud = yoga(8)
    for number in range(8):
        cloud.machines[str(number)]["hardware"] = f"availability-zone=Rack {number % 2 + 1}"

    done = plan(cloud, "zed", "--batch-size=4")

    waves = [[int(unit[4:]) for unit in wave] for wave in targets(done, "upgrade") if "kvm" in wave[0]]
    assert waves == [[0], [2, 4, 6], [1, 3, 5, 7]]


def test_a_jump_that_the_charms_take_in_two_hops_has_the_steps_of_both(plan):
    done = plan(of_nova(1, "27.1.0", "2023.1/stable"), "caracal")

    origins = [line.rpartition("-")[2] for line in commands(done) if "kvm openstack-origin" in line]
    assert origins == ["bobcat", "caracal"] and targets(done, "unpin") == [["nova"], ["nova"]]


def test_the_texts_are_made_of_the_typed_steps(plan):
    done = plan(yoga(), "zed")

    for number, text in enumerate(done.json["steps"]):
        typed = [step["command"] for step in done.json["typed_steps"] if step["step"] == number]
        assert text.splitlines()[1:] == list(filter(None, typed))


def test_no_wave_mixes_applications(plan):
    cloud = yoga(6).add("gpu", "nova-compute", "25.2.1", "yoga/stable", range(6, 12))

    waves = targets(plan(cloud, "zed", "--batch-size=100%"), "upgrade")

    assert len(waves) == 3 + 8 and all(len({unit.partition("/")[0] for unit in wave}) == 1 for wave in waves)


def test_the_plan_for_300_hosts_deploys_a_hub_and_upgrades_each_host_once(command):
    done = command("plan", "--to=zed", "-", stdin=yoga(300).printed("json"))

    lines = [line for line in done.out.partition("Steps:")[2].splitlines() if line]
    assert lines[2:7] == [
        "juju deploy ./nova-rpc-pin.charm --base ubuntu@22.04",
        "juju integrate nova-rpc-pin:juju-info control",
        "juju deploy ./nova-rpc-pin.charm pin-kvm --base ubuntu@22.04",
        "juju integrate pin-kvm:member nova-rpc-pin:coordinator",
        "juju integrate pin-kvm:juju-info kvm",
    ]
    upgraded = [word for line in lines if line.endswith(" openstack-upgrade") for word in line.split()]
    assert sorted(word for word in upgraded if word.startswith("kvm/")) == sorted(
        f"kvm/{number}" for number in range(300)
    )


# Neighbours.


def test_what_shares_a_machine_with_nova_goes_after_it(plan):
    cloud = yoga().add("disks", "ceph-osd", "17.2.7", "quincy/stable", [1, 2])
    cloud.add("images", "glance", "24.2.1", "yoga/stable", ["0/lxd/0"])
    cloud.add("volumes", "cinder", "20.3.1", "yoga/stable", ["1/lxd/4"])
    cloud.add("identity", "keystone", "21.0.1", "yoga/stable", ["2/lxd/4"])

    done = plan(cloud, "zed")

    assert warned(done, "disks, images share machines with control, kvm", "only after the controllers")
    assert targets(done, "upgrade-other-services") == [["identity"]]
    assert done.json["typed_steps"][-1]["targets"] == ["disks", "images"] and "volumes" not in str(
        done.json["steps"]
    )


def test_placement_on_a_computes_machine_is_not_upgraded_ahead_of_the_conductors(plan):
    done = plan(yoga().add("inventory", "placement", "7.0.0", "yoga/stable", [1]), "zed")

    assert not any("inventory" in line for line in commands(done))
    assert targets(done, "upgrade-neighbours") == [["inventory"]]


@pytest.mark.parametrize(
    "charm, version", [("ironic-conductor", "20.1.0"), ("nova-cell-controller", "25.2.1")]
)
def test_what_must_go_first_and_is_on_a_computes_machine_blocks(plan, charm, version):
    done = plan(yoga().add("early", charm, version, "yoga/stable", [1]), "zed")

    assert done.code == 1 and done.json["blockers"][0].startswith(
        "early must be upgraded before kvm, but they share a machine"
    )


def test_a_lone_controller_may_share_its_machine_with_a_compute(plan):
    done = plan(yoga().add("control", "nova-cloud-controller", "25.2.1", "yoga/stable", [0]), "zed")

    assert done.code == 0 and warned(done, "control shares its machine with a compute")


def test_a_neighbour_that_waited_for_the_last_upgrade_holds_the_next(plan):
    done = plan(yoga().add("volumes", "cinder", "19.3.0", "xena/stable", [1]), "zed")

    assert "# Upgrade volumes to yoga" in done.out


def test_neutron_and_ceph_may_follow_nova_but_not_be_left_a_release_behind(plan):
    cloud = yoga().add("net", "neutron-api", "20.5.0", "yoga/stable", ["0/lxd/5"])
    assert targets(plan(cloud, "zed"), "upgrade-other-services") == []

    cloud.add("net", "neutron-api", "19.7.0", "xena/stable", ["0/lxd/5"])
    cloud.add("mons", "ceph-mon", "16.2.9", "pacific/stable", ["0/lxd/6"])
    assert "# Upgrade net to yoga, mons to yoga" in plan(cloud, "zed").out


@pytest.mark.parametrize(
    "charm, actions",
    [
        ("mysql-innodb-cluster", ["mysqldump"]),
        (
            "percona-cluster",
            ["set-pxc-strict-mode mode=MASTER", "mysqldump", "set-pxc-strict-mode mode=ENFORCING"],
        ),
    ],
)
def test_the_databases_are_archived_and_backed_up_before_the_pin(plan, charm, actions):
    done = plan(yoga().add("db", charm, "8.0.35", "8.0/stable", ["0/lxd/1"]), "zed")

    assert [line.split(maxsplit=4)[4] for line in done.json["steps"][1].splitlines()[3:-1]] == [
        *("archive-data", *actions, "pre-upgrade-check target=zed", "pin-rpc")
    ] and done.json["steps"][1].endswith(" hold-restarts")


def test_each_placement_unit_is_taken_out_of_haproxy_for_its_turn(plan):
    done = plan(yoga().add("inventory", "placement", "7.0.0", "yoga/stable", ["0/lxd/2", "1/lxd/2"]), "zed")

    assert "juju integrate nova-rpc-pin:juju-info inventory" in commands(done)
    assert targets(done, "drain")[:3] == [["inventory/0"], ["inventory/1"], ["control/0"]]
    assert targets(done, "enable")[:3] == [["inventory/1"], ["inventory/0"], ["inventory/1"]]


# Charms.


def refreshes(done):
    return [line for line in commands(done) if " refresh " in line]


def test_only_a_charm_of_the_charm_store_is_switched(plan):
    cloud = of_nova(2, "21.2.4", "ussuri/stable", juju="2.9.45", ubuntu="20.04")
    cloud.add("kvm", "cs:nova-compute", "21.2.4", "stable", [0, 1])

    assert refreshes(plan(cloud, "victoria")) == [
        "juju refresh control --channel victoria/stable",
        "juju refresh kvm --switch ch:nova-compute --channel victoria/stable",
    ]


@pytest.mark.parametrize(
    "cloud, to, channels, warning",
    [
        (of_nova(1, "29.2.0", "latest/edge", ubuntu="24.04"), "dalmatian", [], "No released charm supports"),
        (of_nova(1, "31.0.0", "2024.1/stable", ubuntu="24.04"), "gazpacho", [], "one release at a time"),
        (
            of_nova(1, "19.3.2", "stein/edge", ubuntu="18.04"),
            "train",
            ["train/edge"] * 2,
            "only an edge channel",
        ),
        (
            of_nova(1, "15.1.5", "stable", ubuntu="16.04", juju="2.9.1"),
            "pike",
            [],
            "do not refresh control, kvm",
        ),
        (of_nova(1, "21.2.4", "stable", ubuntu="20.04", juju="2.8.9"), "victoria", [], "do not refresh"),
        (of_nova(1, "25.2.1", ""), "zed", [], "do not refresh control, kvm"),
    ],
    ids=["no-track", "a-skip", "only-edge", "before-any-track", "before-charmhub", "a-local-charm"],
)
def test_only_channels_that_exist_are_named(plan, cloud, to, channels, warning):
    done = plan(cloud, to)

    assert done.code == 0 and [line.split()[-1] for line in refreshes(done)] == channels
    assert warned(done, warning)


def test_sunbeam_is_named(plan):
    cloud = InventedCloud().add("compute", "nova-k8s", "", "2024.1/stable", [0])

    assert plan(cloud, "epoxy").refused("Sunbeam (Canonical OpenStack), which is not supported")


# Ubuntu.


@pytest.mark.parametrize(
    "ubuntu, version, to, cure",
    [
        (
            "23.04",
            "27.0.0",
            "bobcat",
            "interim release, with no cloud archive: upgrade Ubuntu to 23.10, which has",
        ),
        ("23.10", "28.0.0", "caracal", "upgrade Ubuntu to 24.04, which has caracal, or redeploy"),
        ("24.04", "27.0.0", "bobcat", "runs; redeploy on Ubuntu 22.04"),
    ],
)
def test_an_older_ubuntu_is_never_called_an_upgrade(plan, ubuntu, version, to, cure):
    done = plan(of_nova(1, version, "latest/edge", ubuntu=ubuntu), to)

    assert done.code == 1 and cure in done.json["blockers"][0] and done.json["ubuntu_steps"] == []
    assert "upgrade Ubuntu to 22.04" not in done.out


def test_an_upgrade_of_ubuntu_blocks_with_a_link_to_its_procedure(plan):
    done = plan(yoga(2, ubuntu="20.04"), "zed")

    assert (done.code, done.json["steps"]) == (1, [])
    assert (
        "upgrade Ubuntu to 22.04 first, as https://docs.openstack.org/charm-guide/"
        in done.json["blockers"][0]
    )


# Health.


@pytest.mark.parametrize("fault", ["its machine is down", "its agent is lost"])
def test_a_compute_that_cannot_be_reached_is_named_and_left_out(plan, fault):
    cloud = yoga()
    cloud.set_status("kvm/1", "unknown", "lost")
    cloud.machines["1"]["juju-status"]["current"] = "down" if "machine" in fault else "started"

    done = plan(cloud, "zed")

    assert done.code == 0 and warned(done, f"kvm/1: {fault}")
    assert [line for line in commands(done) if "kvm/1" in line] == [
        "juju run --wait=1h nova-rpc-pin/leader pre-upgrade-check target=zed without=kvm/1"
    ]


@pytest.mark.parametrize(
    "unit, status, blocker",
    [
        ("control/1", ("unknown", "lost"), "cannot run actions on control/1: its agent is lost"),
        ("control/2", ("maintenance", "idle", PAUSED), "control/2 is paused"),
        ("vip/0", ("maintenance", "idle", PAUSED), "vip/0 is paused"),
        ("kvm/2", ("error", "idle", 'hook failed: "install"'), "a hook has failed on kvm/2"),
        ("pin/1", ("error", "idle", 'hook failed: "start"'), "a hook has failed on pin/1"),
        ("kvm/2", ("active", "failed", "Unit is ready"), "the agent of kvm/2 has failed"),
    ],
)
def test_an_unwell_unit_blocks_by_name(plan, unit, status, blocker):
    cloud = yoga().add_beside("vip", "hacluster", "control").add_beside("pin", "nova-rpc-pin", "kvm")
    cloud.set_status(unit, *status)

    done = plan(cloud, "zed")

    assert done.code == 1 and [line[: len(blocker)] for line in done.json["blockers"]] == [blocker]


@pytest.mark.parametrize("paused", [PAUSED, f"PO: {PAUSED}"], ids=["plain", "with-policy-overrides"])
def test_a_compute_that_its_operator_paused_is_upgraded_last_and_not_resumed(plan, paused):
    cloud = yoga()
    cloud.set_status("kvm/0", "maintenance", "idle", paused)

    done = plan(cloud, "zed")

    assert warned(done, "kvm/0: it is paused") and targets(done, "upgrade")[-1] == ["kvm/0"]
    its_own = [line for line in commands(done) if "kvm/0" in line and "hold-restarts" not in line]
    assert [re.split(r"kvm/0\)? ", line)[1] for line in its_own] == [
        "check-neighbours before=true",
        "openstack-upgrade",
        "check-neighbours",
    ]


# Resuming.


def half_done():
    cloud = of_nova(9, "26.2.2", "zed/stable")
    return cloud.add_beside("pin", "nova-rpc-pin", "control").add_beside("pin", "nova-rpc-pin", "kvm")


def rpc_status(old, **changes):
    names = [f"control/{number}" for number in range(3)] + [f"kvm/{number}" for number in range(9)]
    units = [{"unit": name, "installed": "yoga" if name in old else "zed", "flags": []} for name in names]
    nova = {"summary": "", "status": "active", "pin": {"release": "yoga"}, "roll": None, "units": units}
    return json.dumps(
        {"nova": {**nova, "migration": "owed", "batch-size": "50%", "page": 1, "pages": 1, **changes}}
    )


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / f"page-{len(list(tmp_path.iterdir()))}"
        path.write_text(text)
        return f"--rpc-status={path}"

    return save


def test_status_alone_cannot_show_that_an_upgrade_is_done_and_the_plan_says_so(plan):
    done = plan(half_done(), "zed")

    assert done.code == 0 and warned(done, "control, kvm already shows zed") and warned(done, "--rpc-status")
    assert commands(done)[0] == "juju run --wait=1h pin/leader rpc-status format=json"
    assert len(targets(done, "upgrade")) == 12 and targets(done, "unpin") == [["nova"]]


def test_nor_that_ironics_is(plan):
    cloud = yoga().add("metal", "ironic-conductor", "21.1.0", "zed/stable", ["0/lxd/7", "1/lxd/7"])

    done = plan(cloud, "zed")

    assert warned(done, "metal already shows zed") and targets(done, "unpin") == [["ironic"], ["nova"]]


def test_without_rpc_status_no_plan_takes_down_a_controller_that_has_taken_over(plan):
    cloud = half_done()
    cloud.set_status("pin/1", "maintenance")

    assert "plan with --rpc-status" in plan(cloud, "zed").json["blockers"][0]


def before_nova(cloud, flags=None, ahead=()):
    """Pinned, with every unit but these still on Yoga."""
    page = json.loads(
        rpc_status({*cloud.applications["control"]["units"], *cloud.applications["kvm"]["units"]} - {*ahead})
    )
    for unit in page["nova"]["units"]:
        unit["flags"] = (flags or {}).get(unit["unit"], [])
    page["nova"]["migration"] = "unknown"
    return json.dumps(page)


def test_a_compute_that_was_drained_before_its_turn_blocks(plan, saved):
    done = plan(half_done(), "zed", saved(before_nova(half_done(), {"kvm/4": ["drained"]})))

    assert done.json["blockers"][0].startswith("kvm/4 was drained with drain-host outside this upgrade")


def test_a_compute_that_is_ahead_skips_nothing_that_goes_before_the_controllers(plan, saved):
    cloud = half_done().add("identity", "keystone", "21.0.1", "yoga/stable", ["0/lxd/3"])
    cloud.add("inventory", "placement", "7.0.0", "yoga/stable", ["0/lxd/2"])

    done = plan(cloud, "zed", saved(before_nova(cloud, ahead=["kvm/4"])))

    assert targets(done, "upgrade-other-services") == [["identity"]] and targets(done, "upgrade")[0] == [
        "inventory/0"
    ]


def test_a_compute_with_only_some_service_stopped_is_drained_like_any_other(plan, saved):
    done = plan(half_done(), "zed", saved(before_nova(half_done(), {"kvm/0": ["stopped"]})))

    assert ["kvm/0"] in targets(done, "drain")


def test_a_placement_unit_that_was_left_paused_is_resumed(plan, saved):
    cloud = half_done().add("inventory", "placement", "8.0.0", "zed/stable", ["0/lxd/2"])
    cloud.set_status("inventory/0", "maintenance", "idle", PAUSED)

    done = plan(cloud, "zed", saved(before_nova(cloud)))

    assert commands(done)[4] == "juju run --wait=1h inventory/0 resume"  # After the preparations.


SAVED = {
    "bare": lambda page: page,
    "juju-3": lambda page: (
        f"Running operation 1 with 1 task\n\nWaiting for task 2...\nstatus: '{page}'\n\n$ "
    ),
    "juju-3-json": lambda page: json.dumps({"pin/0": {"status": "completed", "results": {"status": page}}}),
    "juju-2": lambda page: (
        f"$ juju run-action\nunit-pin-0:\n  results:\n    status: '{page}'\n  status: completed\n"
    ),
    "from-a-web-page": lambda page: f"unit-pin-0:\r  results:\r    status:\xa0'{page}'\r",
    "from-windows": lambda page: f"\ufeffstatus: '{page}'\r\n\r\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_with_rpc_status_only_the_remaining_units_get_steps(plan, saved, how):
    done = plan(half_done(), "zed", saved(SAVED[how](rpc_status(["kvm/2", "kvm/5", "kvm/7"]))))

    assert done.json["from"] == "yoga" and targets(done, "upgrade") == [["kvm/7"], ["kvm/2", "kvm/5"]]
    assert commands(done)[1] == "juju run --wait=1h pin/10 drain-host stop=if-idle"


@pytest.mark.parametrize(
    "old, blocker",
    [
        (["kvm/2"], "kvm/2 runs yoga, behind the rest on zed"),
        ([], "the upgrade of Nova to zed is unfinished"),
    ],
)
def test_the_next_hop_is_blocked_until_this_one_is_finished(plan, saved, old, blocker):
    done = plan(half_done(), "antelope", saved(rpc_status(old)))

    assert done.code == 1 and done.json["blockers"][0].startswith(blocker)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "it is empty"),
        ("nova: |-\n  zed on 12 units\n", "not the output of `rpc-status format=json`"),
        (rpc_status([])[:200], "cut short"),
        (rpc_status([], pages=2), "`page=2` is missing"),
        (rpc_status([], units=[7]), "not the output"),
        (rpc_status([], roll={"goal": "?"}), "not the output"),
        ('{"nova": {"summary": "", "units": []}}', "earlier revision"),
    ],
    ids=range(7),
)
def test_an_rpc_status_that_cannot_be_used_is_refused_in_one_line(command, saved, text, cause):
    assert command("plan", "--to=zed", saved(text), "-", stdin=half_done().printed("json")).refused(cause)


def test_beside_names_our_units(command):
    status = half_done().printed("table")

    assert command("beside", "kvm/0*", "kvm/8", stdin=status).out == "pin/3 pin/11\n"
    assert command("beside", "kvm/9", stdin=status).refused("no unit of nova-rpc-pin beside 'kvm/9'")


@pytest.mark.parametrize(
    "line, cause",
    [
        ("plan --to zed --from yoga >/dev/full", "standard output: No space left on device"),
        ("plan --to zed --from yoga >&-", "standard output: it is closed"),
        ("plan --to zed - <&-", "standard input: it is closed"),
    ],
)
def test_a_stream_that_is_full_or_closed_is_named_in_one_line(request, line, cause):
    script = f"cd {request.config.rootpath}/lib && {sys.executable} -m nova_rpc_pin {line}"

    done = subprocess.run(["sh", "-c", script], stderr=subprocess.PIPE, text=True)

    assert (done.returncode, done.stderr) == (2, f"nova-rpc-pin: {cause}\n")
