"""What `plan` makes of all else that a compute's upgrade touches. Each is tried in every format."""

import pytest

from nova_rpc_pin.openstack import neighbours
from rigs.statuses import PAUSED, InventedCloud, of_nova


@pytest.fixture(params=["json", "yaml", "table"])
def plan(request, command):
    def run(cloud, to, *options):
        return command("plan", "--to", to, "--format=json", *options, "-", stdin=cloud.printed(request.param))

    return run


def yoga(computes=3):
    return of_nova(computes, "25.2.1", "yoga/stable")


def commands(done):
    return [step["command"] for step in done.json["typed_steps"] if step["command"]]


def place(done, line):
    return next(at for at, command in enumerate(commands(done)) if command.endswith(line))


def refreshes(done):
    return [line[len("juju refresh ") :] for line in commands(done) if " refresh " in line]


def waves(done):
    steps = done.json["typed_steps"]
    return [step["targets"] for step in steps if step["kind"] == "upgrade" and "kvm" in step["targets"][0]]


def warned(done, *words):
    return any(all(word in warning for word in words) for warning in done.json["warnings"])


def blocked(done, start):
    return done.code == 1 and [line[: len(start)] for line in done.json["blockers"]] == [start]


# Networks.


def with_ovs(api="20.5.0"):
    cloud = yoga().add_beside("switches", "neutron-openvswitch", "kvm", "20.5.0", "yoga/stable")
    return cloud.add("net", "neutron-api", api, "yoga/stable", ["0/lxd/1", "1/lxd/1"])


def with_ovn(version="22.03.3", nova=None):
    cloud = (nova or yoga()).add_beside("edge", "ovn-chassis", "kvm", version, f"{version[:5]}/stable")
    cloud.add("net", "neutron-api", "20.5.0", "yoga/stable", ["0/lxd/1"])
    return cloud.add("core", "ovn-central", version, f"{version[:5]}/stable", ["0/lxd/2"])


def test_with_open_vswitch_neutrons_api_goes_between_the_controllers_and_the_computes(plan):
    done = plan(with_ovs().add_beside("vip", "hacluster", "net"), "zed")

    order = [
        "control/2 openstack-upgrade",
        "vip/0 pause",
        "net/1 openstack-upgrade",
        "kvm/0 openstack-upgrade",
    ]
    assert sorted(order, key=lambda line: place(done, line)) == order
    assert "net --channel zed/stable" in refreshes(done)


def test_an_api_that_has_the_target_is_left_alone(plan):
    assert not any(" net" in line for line in commands(plan(with_ovs("21.1.2"), "zed")))


def test_a_gateway_on_a_computes_host_needs_the_api_first_too(plan):
    cloud = yoga().add("net", "neutron-api", "20.5.0", "yoga/stable", ["0/lxd/1"])

    done = plan(cloud.add("routers", "neutron-gateway", "20.5.0", "yoga/stable", [2]), "zed")

    assert place(done, "net/0 openstack-upgrade") < place(done, "kvm/0 openstack-upgrade")


def test_an_api_that_the_status_lacks_is_warned_of(plan):
    done = plan(yoga().add_beside("switches", "neutron-openvswitch", "kvm", "20.5.0", "yoga/stable"), "zed")

    assert warned(done, "switches", "no version of neutron-api", "before the computes")


def test_with_ovn_the_chassis_go_first_then_its_databases_and_then_neutrons_api(plan):
    done = plan(with_ovn(), "zed")

    order = [
        *("edge --channel 22.09/stable", "kvm/0 openstack-upgrade", "migrate-data"),
        *("core source=cloud:jammy-zed", "net/0 openstack-upgrade"),
    ]
    assert sorted(order, key=lambda line: place(done, line)) == order
    assert warned(done, "edge", "enable-version-pinning")


@pytest.mark.parametrize("version", ["20.03.2", "21.09.0"])
def test_ovn_before_22_03_blocks(plan, version):
    cloud = with_ovn(version, of_nova(2, "24.2.1", "xena/stable", ubuntu="20.04"))

    assert blocked(plan(cloud, "yoga"), f"edge has OVN {version[:5]}, which cuts the guests' networks")


def test_ovn_22_03_stays_on_its_track_until_yoga(plan):
    done = plan(with_ovn(nova=of_nova(2, "22.4.0", "victoria/stable", ubuntu="20.04")), "wallaby")

    assert done.code == 0 and not any(" edge" in line or " core" in line for line in commands(done))


# Ceph.


def with_ceph(nova=None, monitors=("0/lxd/3",), hosts=range(6)):
    cloud = nova or of_nova(6, "27.1.0", "2023.1/stable")
    cloud.add("quorum", "ceph-mon", "17.2.7", "quincy/stable", monitors)
    return cloud.add("disks", "ceph-osd", "17.2.7", "quincy/stable", hosts)


def test_cephs_monitors_go_before_computes_that_have_osds(plan):
    done = plan(with_ceph(), "bobcat")

    assert place(done, "quorum --channel reef/stable") < place(done, "quorum source=cloud:jammy-bobcat")
    assert place(done, "quorum source=cloud:jammy-bobcat") < place(done, "kvm/0 openstack-upgrade")


@pytest.mark.parametrize(
    "cloud, to",
    [(with_ceph(yoga(6)), "zed"), (with_ceph(hosts=[7, 8]), "bobcat")],
    ids=["same-ceph", "own-hosts"],
)
def test_otherwise_they_need_not(plan, cloud, to):
    done = plan(cloud, to)

    assert done.code == 0 and not any("quorum" in line for line in commands(done))


def test_a_monitor_that_must_go_first_and_is_on_a_computes_host_blocks(plan):
    assert blocked(
        plan(with_ceph(monitors=[1]), "bobcat"),
        "quorum must be upgraded before kvm, but they share a machine",
    )


def test_hosts_with_osds_go_one_at_a_time(plan):
    done = plan(
        with_ceph(of_nova(12, "27.1.0", "2023.1/stable"), hosts=[1, 4, 7]), "bobcat", "--batch-size=4"
    )

    assert max(map(len, waves(done))) > 1
    assert max(len({"kvm/1", "kvm/4", "kvm/7"}.intersection(wave)) for wave in waves(done)) == 1


def test_an_osd_that_is_down_blocks(plan):
    cloud = with_ceph(hosts=[0, 1, 9])
    cloud.set_status("disks/2", "unknown", "lost")

    assert blocked(
        plan(cloud, "bobcat"), "disks/2 is lost, and a compute's upgrade may take down further OSDs"
    )


# What Nova rests on.


@pytest.mark.parametrize(
    "charm, status, fault",
    [
        ("vault", ("blocked", "idle", "Unit is sealed"), "blocked"),
        ("rabbitmq-server", ("error", "idle", 'hook failed: "cluster"'), "in error"),
        ("rabbitmq-server", ("maintenance", "idle", PAUSED), "paused"),
        ("mysql-innodb-cluster", ("unknown", "lost"), "lost"),
    ],
)
def test_what_nova_rests_on_blocks_by_name_when_it_is_unwell(plan, charm, status, fault):
    cloud = yoga().add("base", charm, "1.0", "latest/stable", ["0/lxd/4", "1/lxd/4"])
    assert plan(cloud, "zed").code == 0

    cloud.set_status("base/1", *status)
    assert blocked(plan(cloud, "zed"), f"base/1 is {fault}, and Nova depends on it")


def test_a_broker_that_nova_does_not_use_is_no_matter(command):
    cloud = yoga().add("base", "rabbitmq-server", "3.9", "3.9/stable", ["0/lxd/4"])
    cloud.set_status("base/0", "blocked")
    codes = []
    for user in ("dns", "kvm"):
        cloud.applications["base"]["relations"] = {"amqp": [{"related-application": user}]}
        codes.append(command("plan", "--to=zed", "-", stdin=cloud.printed("json")).code)

    assert codes == [0, 1]


def test_a_blocked_router_of_a_controller_blocks(plan):
    cloud = yoga().add_beside("router", "mysql-router", "control")
    cloud.set_status("router/1", "blocked")

    assert blocked(plan(cloud, "zed"), "router/1 is blocked, and Nova depends on it")


@pytest.mark.parametrize("charm", ["ovn-chassis", "ntp"])
def test_a_failed_hook_on_any_subordinate_blocks(plan, charm):
    cloud = yoga().add_beside("extra", charm, "kvm")
    cloud.set_status("extra/2", "error")

    assert blocked(plan(cloud, "zed"), "a hook has failed on extra/2")


# Charms and origins.


def test_openstacks_subordinates_are_refreshed_once_under_the_hold_and_no_others(plan):
    cloud = yoga().add("gpu", "nova-compute", "25.2.1", "yoga/stable", [5])
    for principal in ("kvm", "gpu"):
        cloud.add_beside("meters", "ceilometer-agent", principal, "18.1.0", "yoga/stable")
        cloud.add_beside("clock", "ntp", principal, "4.2", "latest/stable")

    done = plan(cloud, "zed")

    assert sorted(line.split()[0] for line in refreshes(done)) == ["control", "gpu", "kvm", "meters"]
    assert place(done, "hold-restarts") < place(done, "meters --channel zed/stable")
    assert place(done, "meters --channel zed/stable") < place(done, "gpu/0 openstack-upgrade")


@pytest.mark.parametrize("channel", ["2024.1/stable", "zed/edge", "latest/edge", "edge"])
def test_no_charm_is_refreshed_to_an_earlier_track(plan, channel):
    cloud = of_nova(2, "25.2.1", channel).add_beside("meters", "ceilometer-agent", "kvm", "18.1.0", channel)
    cloud.add_beside("edge", "ovn-chassis", "kvm", "22.03.3", "24.03/stable")

    assert refreshes(plan(cloud, "zed")) == []


@pytest.mark.parametrize(
    "channel, is_refreshed",
    [("20.03/stable", True), ("latest/stable", True), ("23.06/stable", False), ("25/stable", False)],
)
def test_an_unknown_track_is_refreshed_only_if_it_is_behind(plan, channel, is_refreshed):
    cloud = of_nova(2, "25.2.1", "zed/stable").add_beside("edge", "ovn-chassis", "kvm", "22.03.3", channel)

    assert refreshes(plan(cloud, "zed")) == (["edge --channel 22.09/stable"] if is_refreshed else [])


def test_a_subordinate_with_no_track_for_the_target_is_named(plan, monkeypatch):
    ends_at_yoga = neighbours.BY_CHARM["ovn-chassis"]._replace(tracks=neighbours.OVN[:1])
    monkeypatch.setitem(neighbours.BY_CHARM, "ovn-chassis", ends_at_yoga)
    cloud = of_nova(2, "25.2.1", "yoga/stable").add_beside(
        "edge", "ovn-chassis", "kvm", "22.03.3", "22.03/stable"
    )

    assert warned(plan(cloud, "zed"), "do not refresh edge, since no channel is known for zed")


def test_nor_in_the_first_of_two_hops(plan):
    assert refreshes(plan(of_nova(1, "27.1.0", "2024.1/stable"), "caracal")) == []


def test_a_private_mirror_is_warned_of_and_can_be_given(plan):
    mirror = "deb [arch=amd64] http://mirror.example/cloud {series}-updates/{release} main|5EDB1B62EC4926EA"
    assert warned(plan(yoga(), "zed"), "private mirror", "--origin")

    done = plan(yoga(), "zed", f"--origin={mirror}")

    filled = mirror.format(series="jammy", release="zed")
    assert f"juju config kvm 'openstack-origin={filled}'" in commands(done)
    assert not any("cloud:jammy" in line for line in commands(done)) and not warned(done, "private mirror")


@pytest.mark.parametrize(
    "origin, cause",
    [
        ("deb https://nova:s3cret@mirror.example jammy-updates/zed main", "must not hold a password"),
        ("deb http://mirror.example zed main; reboot", "origin must be"),
        ("http://mirror.example", "origin must be"),
    ],
)
def test_an_origin_that_cannot_be_used_is_refused(plan, origin, cause):
    done = plan(yoga(), "zed", f"--origin={origin}")

    assert done.refused(cause) and "s3cret" not in done.err


def test_an_origin_of_another_release_blocks(plan):
    done = plan(yoga(), "zed", "--origin=deb http://mirror.example jammy-updates/yoga main")

    assert done.code == 1 and done.json["blockers"][0].startswith("--origin does not name zed")


# Statuses that mislead.


def test_a_status_without_computes_is_warned_of(plan):
    cloud = InventedCloud().add("control", "nova-cloud-controller", "25.2.1", "yoga/stable", [0])

    assert warned(plan(cloud, "zed"), "no nova-compute", "another model")


@pytest.mark.parametrize("to", ["zed", "antelope", "caracal"])
def test_computes_far_ahead_of_their_controllers_get_one_answer_for_every_target(plan, to):
    done = plan(yoga().add("kvm", "nova-compute", "29.2.0", "2024.1/stable", range(3)), to)

    assert blocked(
        done, "kvm runs caracal, which is ahead of the control plane on yoga; no pin covers that gap"
    )


def test_computes_one_hop_ahead_are_sent_to_a_target_that_is_allowed(plan):
    cloud = yoga().add("kvm", "nova-compute", "27.1.0", "2023.1/stable", range(3))

    assert "plan with `--to antelope`" in plan(cloud, "zed").json["blockers"][0]
    assert plan(cloud, "antelope").code == 0


def test_pinned_cpus_are_warned_of_from_ussuri_alone(plan):
    assert warned(plan(of_nova(2, "21.2.4", "ussuri/stable", ubuntu="20.04"), "victoria"), "LP 2097359")
    assert not warned(plan(of_nova(2, "22.4.0", "victoria/stable", ubuntu="20.04"), "wallaby"), "LP 2097359")


@pytest.mark.parametrize(
    "words, charm", [("process monitor", "masakari-monitors"), ("cinder-api last", "cinder")]
)
def test_a_neighbours_warning_appears_only_where_it_is_deployed(plan, words, charm):
    assert not warned(plan(yoga(), "zed"), words)
    assert warned(plan(yoga().add_beside("extra", charm, "kvm"), "zed"), words, "extra")


def test_a_plain_cloud_gets_few_warnings(plan):
    assert len(plan(of_nova(2, "28.0.1", "2023.2/stable"), "caracal").json["warnings"]) <= 4
